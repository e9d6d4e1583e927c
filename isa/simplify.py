"""Simplify the IR: constant folding, dead code elimination and copy propagation."""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from bittrue.isa.ir import Compute, Loop, Op, Operand, Statement, Var, When, reads, walk


def signed(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31


def unsigned(value: int) -> int:
    return value % 2**32


MEANING: dict[Op, Callable[..., int]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.MUL_HIGH: lambda a, b: (a * b) >> 32,
    Op.MUL_HIGH_UNSIGNED: lambda a, b: (unsigned(a) * unsigned(b)) >> 32,
    Op.MAC: lambda a, b, c: a * b + c,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHIFT_LEFT: operator.lshift,
    Op.SHIFT_RIGHT: operator.rshift,
    Op.SHIFT_RIGHT_UNSIGNED: lambda a, count: unsigned(a) >> count,
    Op.FUNNEL: lambda high, low, count: (high << 32 | unsigned(low)) >> count,
    Op.MIN: min,
    Op.MAX: max,
    Op.EQUAL: operator.eq,
    Op.NOT_EQUAL: operator.ne,
    Op.LESS: operator.lt,
    Op.LESS_EQUAL: operator.le,
    Op.LESS_UNSIGNED: lambda a, b: unsigned(a) < unsigned(b),
}

COMMUTATIVE = frozenset(
    {Op.ADD, Op.MUL, Op.MUL_HIGH, Op.MUL_HIGH_UNSIGNED, Op.AND, Op.OR, Op.XOR, Op.MIN, Op.MAX}
    | {Op.EQUAL, Op.NOT_EQUAL}
)
SHIFTS = frozenset({Op.SHIFT_LEFT, Op.SHIFT_RIGHT, Op.SHIFT_RIGHT_UNSIGNED, Op.FUNNEL})
_ZERO_IS_IDENTITY = frozenset({Op.ADD, Op.SUB, Op.OR, Op.XOR})
_ZERO_GIVES_ZERO = frozenset({Op.MUL, Op.MUL_HIGH, Op.MUL_HIGH_UNSIGNED, Op.AND, Op.LESS_UNSIGNED})


def fold(op: Op, sources: tuple[Operand, ...]) -> tuple[Op, tuple[Operand, ...]]:
    """Return the simplest equal operation: a MOV if the result is a constant or one of the sources.

    A commutative operation comes back with its constant, if it has one, last.
    """
    constants = [source for source in sources if isinstance(source, int)]
    if not constants:
        return op, sources
    if op in SHIFTS and isinstance(sources[-1], int) and not 0 <= sources[-1] < 32:
        raise ValueError(f"a shift count must be 0 to 31, not {sources[-1]}")
    if op in MEANING and len(constants) == len(sources):
        return Op.MOV, (signed(MEANING[op](*sources)),)
    if op in COMMUTATIVE and isinstance(sources[0], int):
        sources = sources[::-1]
    first, last = sources[0], sources[-1]
    if op is Op.SELECT and isinstance(first, int):
        return Op.MOV, (sources[1] if first else last,)
    if last == 0 and (op in SHIFTS or op in _ZERO_IS_IDENTITY):
        return Op.MOV, (sources[-2],)
    if last == 0 and op in _ZERO_GIVES_ZERO:
        return Op.MOV, (0,)
    if op is Op.MUL and isinstance(last, int) and last > 0 and last.bit_count() == 1:
        return fold(Op.SHIFT_LEFT, (first, last.bit_length() - 1))
    return op, sources


def tidy(body: tuple[Statement, ...]) -> tuple[Statement, ...]:
    """Drop unused results, and compute straight into a variable instead of copying into it."""
    uses = Counter(source for statement in walk(body) for source in reads(statement))
    return _tidy(body, uses)


def _tidy(body: Sequence[Statement], uses: Counter[Operand]) -> tuple[Statement, ...]:
    kept: list[Statement] = []  # backwards, so that dropping a result can free its sources
    for statement in reversed(body):
        if isinstance(statement, (When, Loop)):
            statement = replace(statement, body=_tidy(statement.body, uses))
        elif isinstance(statement, Compute):
            if not uses[statement.result]:
                uses.subtract(statement.sources)
                continue
            if kept and uses[statement.result] == 1 and (target := _copied(statement, kept[-1])):
                kept.pop()
                statement = statement._replace(result=target)
        kept.append(statement)
    return tuple(reversed(kept))


def _copied(first: Compute, second: Statement) -> Var | None:
    """Return the variable that `second` copies the result of `first` into, if it is such a copy."""
    match second:
        case Compute(target, Op.MOV, (source,)) if source is first.result:
            return None if first.result.mutable else target
    return None
