"""The table of SASS instructions, and the words it is written in.

An entry is found by its whole mnemonic, so no modifier can pass unnoticed, and by its number of
operands, because cuobjdump leaves out the predicates that an instruction does not write.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, partial
from itertools import islice, product
from typing import Any, NamedTuple, TypeVar

from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import BOOL, U8, U32, U64, Type, Value

Function = Callable[..., Any]


class Role(Enum):
    VALUE = auto()  # a register or, as a source, an immediate or a constant
    UNIFORM = auto()  # a uniform register, in an instruction that is not itself uniform
    ADDEND = auto()  # 32 bits, widened so that negating them can carry
    CONDITION = auto()  # a predicate, or the sign of a register
    PREDICATES = auto()  # PR: all of them, as the bits of a number
    HALVES = auto()  # two 16-bit floats in a word
    HIGH_WORD = auto()  # of a double
    FRAGMENT = auto()  # a lane's share of a matrix
    SPECIAL = auto()  # SR_TID.X and its kin
    GLOBAL = auto()  # the three kinds of address, which the function is given as generic ones
    SHARED = auto()
    LOCAL = auto()
    CLUSTER = auto()  # shared memory, of any block of the cluster
    LABEL = auto()
    TABLE = auto()  # a truth table, which the function is given first, as a Python integer
    SHIFTED = auto()  # its prefix applies after a shift, so the function is first told of it
    ZEROS = auto()  # not in the listing: the address of 16 zero bytes
    GROUP = auto()  # not in the listing: the lanes that execute the instruction together


UNWRITTEN = (Role.ZEROS, Role.GROUP)


class Parameter(NamedTuple):
    type: Type
    role: Role = Role.VALUE
    prefixes: str = ""  # those that it may have
    keeps_sign: bool = False  # whether the function sees the sign that |bars| would remove
    length: int = 0  # if any, it is a list of this many values, in consecutive registers

    @property
    def words(self) -> int:
        """How many registers it takes."""
        is_pair = self.type.bits == 64 and self.role is not Role.ADDEND
        return (self.length or 1) * (1 + is_pair)


def negatable(type: Type) -> Parameter:
    return Parameter(type, prefixes="-")


def invertible(type: Type) -> Parameter:
    return Parameter(type, prefixes="~")


def floating(type: Type) -> Parameter:
    return Parameter(type, prefixes="-|")


def vector(length: int, type: Type = U32) -> Parameter:
    return Parameter(type, length=length)


PREDICATE = Parameter(BOOL, prefixes="!")
ADDEND = Parameter(U64, Role.ADDEND, "-")
TABLE = Parameter(U8, Role.TABLE)
LABEL = Parameter(U64, Role.LABEL)
UNIFORM = Parameter(U32, Role.UNIFORM)
GLOBAL, SHARED, LOCAL = (Parameter(U64, role) for role in (Role.GLOBAL, Role.SHARED, Role.LOCAL))
CLUSTER = Parameter(U64, Role.CLUSTER)

Parameters = tuple[Type | Parameter, ...]


@dataclass(frozen=True, eq=False)
class Entry:
    function: Function
    src: tuple[Parameter, ...]
    dst: tuple[Parameter, ...]


@cache
def _interned(each: Type | Parameter) -> Parameter:
    return Parameter(each) if isinstance(each, Type) else each


def entry(src: Parameters, dst: Parameters, function: Function) -> Entry:
    return Entry(function, tuple(map(_interned, src)), tuple(map(_interned, dst)))


@cache
def definition(entry: Entry, *first: object) -> Definition:
    """The machine knows no lists, so they are flattened on the way in and out."""
    src = [each for each in entry.src if each.role is not Role.TABLE]

    def function(*values: Value) -> list[Value]:
        rest = iter(values)
        grouped = (list(islice(rest, each.length)) if each.length else next(rest) for each in src)
        return _flat(entry.function(*first, *grouped))

    return Definition(function, _types(src), _types(entry.dst))


def _types(parameters: Sequence[Parameter]) -> tuple[Type, ...]:
    return tuple(each.type for each in parameters for _ in range(each.length or 1))


def _flat(results: Value | Sequence[Any] | None) -> list[Value]:
    if isinstance(results, Value):
        return [results]
    return [value for result in results or () for value in _flat(result)]


# With a U in front, these do the same on the uniform registers and predicates.
_ON_BOTH_DATAPATHS = (
    *("BMSK", "BREV", "FLO", "IADD3", "IMAD", "ISETP", "LDC", "LEA", "LOP3", "MOV", "PLOP3"),
    *("POPC", "PRMT", "SEL", "SGXT", "SHF"),
)
UNIFORM_OPCODES = {f"U{name}": name for name in _ON_BOTH_DATAPATHS} | {
    "UP2UR": "P2R",
    "UR2UP": "R2P",
}

Choice = str | Mapping[str, Any]
Builder = Callable[..., Entry | Sequence[Entry]]
_B = TypeVar("_B", bound=Builder)
_DEFINED: dict[str, list[Entry]] = defaultdict(list)
_FAMILIES: dict[str, list[tuple[Builder, tuple[Choice, ...]]]] = defaultdict(list)


def define(mnemonic: str, src: Parameters, dst: Parameters, function: Function) -> None:
    _DEFINED[mnemonic].append(entry(src, dst, function))


def family(name: str, *modifiers: Choice) -> Callable[[_B], _B]:
    """Defines each spelling that takes one key from every mapping, when it is first looked up.

    The builder is given those keys' values, and returns the forms that the spelling has.
    """

    def register(builder: _B) -> _B:
        _FAMILIES[name.partition(".")[0]].append((builder, (name, *modifiers)))
        return builder

    return register


def flag(modifier: str) -> dict[str, bool]:
    return {"": False, modifier: True}


@cache
def _spellings(opcode: str) -> dict[str, Callable[[], Entry | Sequence[Entry]]]:
    spellings: dict[str, Callable[[], Entry | Sequence[Entry]]] = {}
    for builder, choices in _FAMILIES.get(opcode, ()):
        for keys in product(*([each] if isinstance(each, str) else each for each in choices)):
            picked = zip(choices, keys, strict=True)
            values = (each[key] for each, key in picked if not isinstance(each, str))
            spellings["".join(keys)] = partial(builder, *values)
    return spellings


@cache
def forms(mnemonic: str) -> dict[int, Entry]:
    """By the number of operands in the listing. It is empty if there is no such instruction."""
    build = _spellings(mnemonic.partition(".")[0]).get(mnemonic)
    built = build() if build else _DEFINED.get(mnemonic, ())
    return {
        sum(parameter.role not in UNWRITTEN for parameter in each.src + each.dst): each
        for each in ([built] if isinstance(built, Entry) else built)
    }


def mnemonics() -> Iterator[str]:
    yield from _DEFINED
    for opcode in _FAMILIES:
        yield from filter(forms, _spellings(opcode))
