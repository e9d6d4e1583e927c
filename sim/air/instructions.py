"""LLVM's scalar integer instructions, after its Language Reference.

LLVM's integers have no sign: each operation says how it reads them. Where LLVM leaves a result open
(a broken nsw promise, a shift past the width, a division by zero) the machine's result stands.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from bittrue.sim.program import Definition
from bittrue.sim.values import BOOL, U8, U64, Type, Value, branch, load, select, store


class Operation(NamedTuple):
    function: Callable[..., Value]
    signed: bool = False


BINARY = {
    "add": Operation(operator.add),
    "sub": Operation(operator.sub),
    "mul": Operation(operator.mul),
    "udiv": Operation(operator.floordiv),
    "sdiv": Operation(operator.floordiv, signed=True),
    "urem": Operation(operator.mod),
    "srem": Operation(operator.mod, signed=True),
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

# Whether each cast extends the sign. Registers hold no poison, so freeze only copies.
CASTS = {
    "trunc": False,
    "zext": False,
    "sext": True,
    "bitcast": False,
    "ptrtoint": False,
    "inttoptr": False,
    "freeze": False,
}


@cache
def binary(opcode: str, bits: int) -> Definition:
    function, signed = BINARY[opcode]
    type = Type(bits, signed)
    return Definition(function, src=(type, type), dst=(type,))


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
def extract_element(index_bits: int, count: int, bits: int) -> Definition:
    def extract(index: Value, *elements: Value) -> Value:
        result = elements[0]
        for position, element in enumerate(elements[1:], 1):
            result = select(index.to(U64) == position, element, result)
        return result

    return Definition(extract, src=(Type(index_bits), *[Type(bits)] * count), dst=(Type(bits),))


class Term(NamedTuple):
    """One index of a getelementptr."""

    bits: int
    stride: int


@cache
def element_pointer(terms: tuple[Term, ...]) -> Definition:
    def advance(address: Value, *indices: Value) -> Value:
        for index, term in zip(indices, terms, strict=True):
            address += index.to(U64) if term.stride == 1 else index.to(U64) * term.stride
        return address

    signed_indices = [Type(term.bits, signed=True) for term in terms]
    return Definition(advance, src=(U64, *signed_indices), dst=(U64,))


def _is_one_access(type: Type) -> bool:
    return type.size in (1, 2, 4, 8)


@cache
def load_from(bits: int, alignment: int) -> Definition:
    type = Type(bits)

    def read(address: Value) -> Value:
        if _is_one_access(type):
            return load(address, type, align=alignment)
        value = load(address, U8, align=alignment).to(type)
        for offset in range(1, type.size):
            value |= load(address, U8, offset).to(type) << 8 * offset
        return value

    return Definition(read, src=(U64,), dst=(type,))


@cache
def store_to(bits: int, alignment: int) -> Definition:
    type = Type(bits)

    def write(value: Value, address: Value) -> None:
        if _is_one_access(type):
            store(address, value, align=alignment)
            return
        for offset in range(type.size):
            store(address, (value >> 8 * offset).to(U8), offset, 1 if offset else alignment)

    return Definition(write, src=(type, U64))


@cache
def edge(phis: int, jumps: bool) -> Definition:
    """Enters a block. Its phis all take their values at once, so they may exchange them."""

    def enter(target: Value, *values: Value) -> tuple[Value, ...]:
        if jumps:
            branch(target)
        return values

    return Definition(enter, src=(U64,) * (1 + phis), dst=(U64,) * phis)
