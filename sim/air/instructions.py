"""LLVM's integer, vector and pointer instructions, after its Language Reference.

LLVM's integers have no sign: each operation says how it reads them. Where LLVM leaves a result open
(a broken nsw promise) the machine's result stands, but that of a division by zero is undefined.
"""

import operator
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from bittrue.isa.air import syntax
from bittrue.sim.microcode.functions import divided
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import (
    BF16,
    BOOL,
    F16,
    F32,
    U64,
    Type,
    Value,
    branch,
    defined,
    select,
)

_FLOATS = {"half": F16, "bfloat": BF16, "float": F32}
_FLOAT_SUFFIXES = {"f16": (16, "half"), "bf16": (16, "bfloat"), "f32": (32, "float")}


def machine_type(type: syntax.Type, signed: bool = False) -> Type:
    assert isinstance(type, syntax.Number)
    return _FLOATS[type.name] if isinstance(type, syntax.Float) else Type(type.bits, signed)


def named_type(suffix: str) -> syntax.Type | None:
    """The type that a suffix such as i32 or v4f16 stands for."""
    found = re.fullmatch(r"(?:v([1-9][0-9]{0,3}))?(?:i([1-9][0-9]?)|(f16|bf16|f32))", suffix)
    if found is None or int(found[2] or 0) > 64:
        return None
    scalar = syntax.Int(int(found[2])) if found[2] else syntax.Float(*_FLOAT_SUFFIXES[found[3]])
    return syntax.Vector(int(found[1]), scalar) if found[1] else scalar


class Operation(NamedTuple):
    function: Callable[..., Value]
    signed: bool = False


BINARY = {
    "add": Operation(operator.add),
    "sub": Operation(operator.sub),
    "mul": Operation(operator.mul),
    "udiv": Operation(lambda a, b: divided(a // b, b)),
    "sdiv": Operation(lambda a, b: divided(a // b, b), signed=True),
    "urem": Operation(lambda a, b: divided(a % b, b)),
    "srem": Operation(lambda a, b: divided(a % b, b), signed=True),
    "shl": Operation(operator.lshift),
    "lshr": Operation(operator.rshift),
    "ashr": Operation(operator.rshift, signed=True),
    "and": Operation(operator.and_),
    "or": Operation(operator.or_),
    "xor": Operation(operator.xor),
}

PREDICATES = {
    "eq": Operation(operator.eq),
    "ne": Operation(operator.ne),
    "ult": Operation(operator.lt),
    "ule": Operation(operator.le),
    "ugt": Operation(operator.gt),
    "uge": Operation(operator.ge),
    "slt": Operation(operator.lt, signed=True),
    "sle": Operation(operator.le, signed=True),
    "sgt": Operation(operator.gt, signed=True),
    "sge": Operation(operator.ge, signed=True),
}

FREEZE = Definition(defined, src=(U64,), dst=(U64,))


@cache
def binary(opcode: str, bits: int) -> Definition:
    function, signed = BINARY[opcode]
    type = Type(bits, signed)
    return Definition(function, src=(type, type), dst=(type,))


@cache
def shift_or_poison(opcode: str, bits: int) -> Definition:
    """The last source is the result for a count of the width or more."""
    function, signed = BINARY[opcode]
    type = Type(bits, signed)
    return Definition(
        lambda value, count, poison: select(count < bits, function(value, count), poison),
        src=(type, type.unsigned, type),
        dst=(type,),
    )


@cache
def compare(predicate: str, bits: int) -> Definition:
    function, signed = PREDICATES[predicate]
    return Definition(function, src=(Type(bits, signed),) * 2, dst=(BOOL,))


@cache
def cast(source: Type, bits: int) -> Definition:
    return Definition(lambda value: value, src=(source,), dst=(Type(bits, source.signed),))


@cache
def choose(bits: int) -> Definition:
    return Definition(select, src=(BOOL, Type(bits), Type(bits)), dst=(Type(bits),))


@cache
def copy(count: int) -> Definition:
    return Definition(lambda *values: values, src=(U64,) * count, dst=(U64,) * count)


@cache
def regroup(count: int, before: int, after: int) -> Definition:
    """A bitcast of `count` elements from one width to another. The first holds the lowest bits."""

    def gather(start: int, elements: Sequence[Value]) -> Value:
        first, shift = divmod(start, before)
        result = elements[first].to(U64) >> shift if shift else elements[first].to(U64)
        for n in range(first + 1, (start + after - 1) // before + 1):
            result |= elements[n].to(U64) << (n * before - start)
        return result

    starts = range(0, count * before, after)
    return Definition(
        lambda *elements: [gather(start, elements) for start in starts],
        src=(Type(before),) * count,
        dst=(Type(after),) * len(starts),
    )


@cache
def extract_element(index_bits: int, count: int) -> Definition:
    def extract(index: Value, result: Value, *elements: Value) -> Value:
        for position, element in enumerate(elements):
            result = select(index.to(U64) == position, element, result)
        return result

    return Definition(extract, src=(Type(index_bits), U64, *[U64] * count), dst=(U64,))


@cache
def insert_element(index_bits: int, count: int) -> Definition:
    def insert(index: Value, new: Value, *elements: Value) -> list[Value]:
        return [select(index.to(U64) == n, new, old) for n, old in enumerate(elements)]

    return Definition(insert, src=(Type(index_bits), U64, *[U64] * count), dst=(U64,) * count)


class Term(NamedTuple):
    """One index of a getelementptr."""

    bits: int
    stride: int


def element_offset(
    indexed: syntax.Type, indices: Sequence[syntax.Operand]
) -> tuple[int, tuple[Term, ...], list[syntax.Operand]]:
    """What the constant indices add up to, then a term for each other index, and those indices."""
    offset, terms, variable, type = 0, [], [], indexed
    for position, index in enumerate(indices):
        assert isinstance(index.type, syntax.Int)
        known = index.value if isinstance(index, syntax.Constant) else None
        if position and isinstance(type, syntax.Struct):
            assert known is not None
            offset, type = offset + type.offsets[known], type.fields[known]
            continue
        if position:
            assert isinstance(type, syntax.Repeated)
            type = type.element
        if known is None:
            terms.append(Term(index.type.bits, type.size))
            variable.append(index)
        else:
            sign = 1 << (index.type.bits - 1)
            offset += ((known ^ sign) - sign) * type.size
    return offset, tuple(terms), variable


@cache
def element_pointer(terms: tuple[Term, ...], has_offset: bool) -> Definition:
    def advance(address: Value, *indices: Value) -> Value:
        for index, term in zip(indices[:-1], terms, strict=True):
            address += index.to(U64) if term.stride == 1 else index.to(U64) * term.stride
        return address + indices[-1] if has_offset else address

    signed_indices = [Type(term.bits, signed=True) for term in terms]
    return Definition(advance, src=(U64, *signed_indices, U64), dst=(U64,))


@cache
def edge(phis: int, jumps: bool) -> Definition:
    """Enters a block. Its phis all take their values at once, so they may exchange them."""

    def enter(target: Value, *values: Value) -> tuple[Value, ...]:
        if jumps:
            branch(target)
        return values

    return Definition(enter, src=(U64,) * (1 + phis), dst=(U64,) * phis)
