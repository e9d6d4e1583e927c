"""Symbolic bit vectors. Wiring costs nothing, constants fold, and equal expressions are shared."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

Bit = int | tuple["Node", int]
Word = tuple[Bit, ...]  # the lowest bit first


class Run(NamedTuple):
    """Neighbouring bits of a node, one bit repeated, or a constant."""

    node: "Node | None"
    first: int  # a constant's value
    count: int  # type: ignore[assignment]
    repeated: bool = False


class Node:
    """A variable, an operation, or an array. An array's words have `width` bits."""

    _serials = itertools.count()

    def __init__(
        self, op: str, width: int, args: tuple[Word, ...] = (), array: "Node | None" = None
    ) -> None:
        self.op, self.width, self.args, self.array = op, width, args, array
        self.serial = next(self._serials)  # greater than that of any operand
        self.span: tuple[int, int] | None = None  # the values that a variable may take
        self.index_bits: int = array.index_bits if array else 0

    @property
    def bits(self) -> Word:
        return tuple((self, n) for n in range(self.width))

    @cached_property
    def runs(self) -> list[list[Run]]:
        return [runs(each) for each in self.args]


def signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


def _quotient(a: int, b: int, bits: int) -> int:
    a, b = signed(a, bits), signed(b, bits) or 1
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


# Each takes two operands and their width. The caller must handle a divisor of 0.
BINARY: dict[str, Callable[[int, int, int], int]] = {
    "add": lambda a, b, _: a + b,
    "sub": lambda a, b, _: a - b,
    "mul": lambda a, b, _: a * b,
    "udiv": lambda a, b, _: a // (b or 1),
    "sdiv": _quotient,
    "and": lambda a, b, _: a & b,
    "or": lambda a, b, _: a | b,
    "xor": lambda a, b, _: a ^ b,
    "shl": lambda a, b, bits: a << min(b, bits),
    "shr": lambda a, b, bits: a >> min(b, bits),
    "ashr": lambda a, b, bits: signed(a, bits) >> min(b, bits),
    "eq": lambda a, b, _: a == b,
    "ult": lambda a, b, _: a < b,
    "slt": lambda a, b, bits: signed(a, bits) < signed(b, bits),
}
COMPARISONS = ("eq", "ult", "slt")

_shared: WeakValueDictionary[object, Node] = WeakValueDictionary()


def _node(op: str, width: int, *args: Word, array: Node | None = None) -> Node:
    if (found := _shared.get(key := (op, args, array))) is None:
        found = _shared[key] = Node(op, width, args, array)
    return found


def constant(value: int, width: int) -> Word:
    return tuple(value >> n & 1 for n in range(width))


def variable(width: int, span: tuple[int, int] | None = None) -> Word:
    node = Node("variable", width)
    node.span = span
    return node.bits


def known(word: Word) -> int | None:
    """Return a word's value if it is a constant, and otherwise None."""
    value = 0
    for n, bit in enumerate(word):
        if not isinstance(bit, int):
            return None
        value |= bit << n
    return value


def resized(word: Word, width: int, is_signed: bool = False) -> Word:
    return word[:width] + (word[-1] if is_signed and word else 0,) * (width - len(word))


def shortest(word: Word) -> Word:
    """Drop the copies of the sign."""
    end = len(word)
    while end > 1 and word[end - 1] == word[end - 2]:
        end -= 1
    return word[:end]


def apply(op: str, a: Word, b: Word) -> Word:
    width, x, y = 1 if op in COMPARISONS else len(a), known(a), known(b)
    if x is not None and y is not None:
        return constant(BINARY[op](x, y, len(a)), width)
    for mask, other in ((a, b), (b, a)) if op == "and" and width > 1 else ():
        if len(set(mask)) == 1:  # as a choice, algebra can expand it
            return choose(mask[:1], other, constant(0, width))
    if op in ("and", "or", "xor"):
        folded = [_gate(op, p, q) for p, q in zip(a, b, strict=True)]
        rest = _node(op, width, a, b).bits if None in folded else a
        return tuple(rest[n] if bit is None else bit for n, bit in enumerate(folded))
    if y is not None and op in ("shl", "shr", "ashr"):
        places = min(y, width)
        moved = (0,) * places + a if op == "shl" else a[places:] or (a[-1] if op == "ashr" else 0,)
        return resized(moved, width, op == "ashr")
    if op == "eq" and (a == b or any({p, q} == {0, 1} for p, q in zip(a, b, strict=True))):
        return (int(a == b),)
    if op == "mul" and 0 in (x, y):
        return constant(0, width)
    if (y == 0 and op in ("add", "sub")) or (x == 0 and op == "add"):
        return b if x == 0 else a
    return _node(op, width, a, b).bits


def _gate(op: str, p: Bit, q: Bit) -> Bit | None:
    if isinstance(p, int) and isinstance(q, int):
        return BINARY[op](p, q, 1)
    if p == q:
        return 0 if op == "xor" else p
    for fixed, other in ((p, q), (q, p)):
        if fixed == int(op == "and"):
            return other
        if isinstance(fixed, int) and op != "xor":
            return fixed
    return None


def inverted(word: Word) -> Word:
    return apply("xor", word, (1,) * len(word))


def nonzero(word: Word) -> Word:
    rest = tuple(dict.fromkeys(bit for bit in word if bit != 0)) or (0,)
    return inverted(apply("eq", rest, (0,) * len(rest))) if rest[1:] else rest


def choose(condition: Word, yes: Word, no: Word) -> Word:
    if (value := known(condition)) is not None:
        return yes if value else no
    yes, no = _given(condition, yes, branch=1), _given(condition, no, branch=2)
    return yes if yes == no else _node("choose", len(yes), condition, yes, no).bits


def _given(condition: Word, word: Word, branch: int) -> Word:
    """Return that branch of `word`, if `word` is itself a choice on `condition`."""
    node = next(nodes_of(word[:1]), None)
    if node and node.op == "choose" and node.args[0] == condition and word == node.bits:
        return node.args[branch]
    return word


def new_array(index_bits: int, width: int) -> Node:
    node = Node("array", width)
    node.index_bits = index_bits
    return node


def stored(array: Node, index: Word, value: Word) -> Node:
    return _node("store", array.width, index, value, array=array)


def selected(array: Node, index: Word) -> Word:
    while array.array and (same := known(apply("eq", index, array.args[0]))) is not None:
        if same:
            return array.args[1]
        array = array.array
    return _node("select", array.width, index, array=array).bits


def runs(word: Word) -> list[Run]:
    found: list[Run] = []
    for bit in word:
        node, index = (None, bit) if isinstance(bit, int) else bit
        last = found[-1] if found and found[-1].node is node else None
        if last and not node:
            found[-1] = Run(None, last.first | index << last.count, last.count + 1)
        elif last and index == last.first + last.count and not last.repeated:
            found[-1] = Run(node, last.first, last.count + 1)
        elif last and index == last.first and (last.repeated or last.count == 1):
            found[-1] = Run(node, index, last.count + 1, repeated=True)
        else:
            found.append(Run(node, index, 1))
    return found


def nodes_of(*words: Word) -> Iterator[Node]:
    return (bit[0] for word in words for bit in word if not isinstance(bit, int))


def cone(words: Iterable[Word], stops: Iterable[Node] = ()) -> list[Node]:
    """Return the nodes that the words depend on, operands first, without going past `stops`."""
    found, ends = set(nodes_of(*words)), set(stops)
    pending = list(found)
    for node in pending:
        if node not in ends:
            operands = {run.node for each in node.runs for run in each} | {node.array}
            pending += (new := [each for each in operands if each and each not in found])
            found.update(new)
    return sorted(found, key=lambda node: node.serial)
