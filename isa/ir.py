"""The kernel IR: structured statements over words, floats and predicates, common to every ISA.

An ISA's instruction selector implements these operations and no others. The builder expresses
everything else (division, 64-bit integers, clamps) in terms of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

MAX_OFFSET_BYTES = 2047  # the largest that every ISA's loads can hold as an immediate
RESIDENT_POINTERS = 16  # where registers are finite, later arguments are read at each use


class FastEnum(Enum):
    """An Enum that hashes by identity. Enum's own hash is a Python function, and slow."""

    __hash__ = object.__hash__


class Type(FastEnum):
    WORD = auto()  # 32 bits; the operation says whether they are signed
    PREDICATE = auto()
    FLOAT = auto()  # float32. A constant in its place is its bits
    HALF = auto()  # float16 and bfloat16 come only from an Intrinsic, on their way to a Store
    BFLOAT = auto()


@dataclass(eq=False, slots=True)
class Var:
    """Assigned once and before any use, unless it is `mutable`."""

    type: Type
    name: str
    uniform: bool = False  # the same in every thread of a block; never true of a predicate
    mutable: bool = False


Operand = Var | int  # a constant is in the range of int32


class Op(FastEnum):
    """Arithmetic wraps. A shift count must be 0 to 31: the ISAs disagree beyond that."""

    THREAD = auto()  # the thread's index in its block
    BLOCK = auto()  # the block's index in the grid
    MOV = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    MUL_HIGH = auto()  # the upper word of the signed product
    MUL_HIGH_UNSIGNED = auto()
    MAC = auto()  # a * b + c, where a and b must fit in 24 signed bits
    AND = auto()
    OR = auto()
    XOR = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()  # arithmetic
    SHIFT_RIGHT_UNSIGNED = auto()
    FUNNEL = auto()  # (high, low, count): the lower word of high:low >> count
    MIN = auto()
    MAX = auto()
    SELECT = auto()  # (predicate, if true, if false)
    EQUAL = auto()
    NOT_EQUAL = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    LESS_UNSIGNED = auto()
    DOT4 = auto()  # (a, b, c): c plus the four products of a's and b's signed bytes
    FLOAT_ADD = auto()  # each float operation rounds once, to nearest even
    FLOAT_MUL = auto()
    FLOAT_FMA = auto()
    FLOAT_MAX = auto()  # passes over a NaN, and takes +0 to be above -0


COMPARISONS = frozenset({Op.EQUAL, Op.NOT_EQUAL, Op.LESS, Op.LESS_EQUAL, Op.LESS_UNSIGNED})


class Element(FastEnum):
    """How a buffer stores a value. Integer loads extend the sign, and integer stores truncate."""

    INT8 = 1, Type.WORD
    INT16 = 2, Type.WORD
    INT32 = 4, Type.WORD
    FLOAT32 = 4, Type.FLOAT
    FLOAT16 = 2, Type.HALF
    BFLOAT16 = 2, Type.BFLOAT

    def __init__(self, size: int, type: Type) -> None:
        self.size, self.type = size, type


@dataclass(frozen=True)
class Array:
    """A buffer in global memory, which is an argument of the kernel, or a block's shared memory.

    Either starts on a multiple of 16 bytes.
    """

    name: str
    element: Element
    writable: bool = False
    shared_bytes: int = 0  # 0 for an argument


class Compute(NamedTuple):
    result: Var
    op: Op
    sources: tuple[Operand, ...]


@dataclass(frozen=True)
class Load:
    """results[n] = array[index + offsets[n]], so that one address serves several loads.

    The index is never negative, and an offset is 0 to MAX_OFFSET_BYTES once scaled to bytes.
    """

    results: tuple[Var, ...]
    array: Array
    index: Operand
    offsets: tuple[int, ...]


@dataclass(frozen=True)
class Store:
    array: Array
    index: Operand
    value: Operand


@dataclass(frozen=True)
class LoadWords:
    """One, two or four words from array[index + offset] on, an address aligned to their size."""

    results: tuple[Var, ...]
    array: Array
    index: Operand
    offset: int  # in elements, and within MAX_OFFSET_BYTES


@dataclass(frozen=True)
class StoreWords:
    """The reverse of LoadWords."""

    array: Array
    index: Operand
    offset: int
    values: tuple[Operand, ...]


@dataclass(frozen=True)
class Barrier:
    """Waits for the whole block, whose shared stores are then visible. Never in a When."""


@dataclass(frozen=True)
class Intrinsic:
    """An instruction that only some ISAs have, such as a matrix product. It is never dropped.

    Its results may be mutable variables that are among its sources too.
    """

    name: str
    results: tuple[Var, ...] = ()
    sources: tuple[Operand, ...] = ()
    arrays: tuple[Array, ...] = ()


@dataclass(frozen=True)
class When:
    """Runs `body` in the threads where `condition` holds."""

    condition: Var
    body: tuple["Statement", ...]


@dataclass(frozen=True)
class Loop:
    """counter = 0; do { body; counter += step } while (counter < stop). The counter is uniform."""

    counter: Var
    stop: int
    step: int
    body: tuple["Statement", ...]


Statement = Compute | Load | Store | LoadWords | StoreWords | Barrier | Intrinsic | When | Loop


@dataclass(frozen=True)
class Kernel:
    name: str
    arrays: tuple[Array, ...]  # in argument order
    blocks: int  # the grid and its blocks are one-dimensional
    block_size: int
    body: tuple[Statement, ...]
    shared: tuple[Array, ...] = ()


def walk(body: Sequence[Statement]) -> Iterator[Statement]:
    """Yield every statement, nested ones included, in the order they are written."""
    for statement in body:
        yield statement
        if isinstance(statement, (When, Loop)):
            yield from walk(statement.body)


def reads(statement: Statement) -> tuple[Operand, ...]:
    """Return the statement's own operands, without those of its body."""
    match statement:
        case Compute() | Intrinsic():
            return statement.sources
        case Load() | LoadWords():
            return (statement.index,)
        case Store():
            return statement.index, statement.value
        case StoreWords():
            return statement.index, *statement.values
        case When():
            return (statement.condition,)
        case Loop() | Barrier():
            return ()
