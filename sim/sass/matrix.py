"""The tensor cores' products, and the instructions that move their fragments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import and_, xor
from typing import Any

from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.values import (
    BF16,
    F16,
    F32,
    F64,
    I8,
    I32,
    TF32,
    U8,
    U32,
    Type,
    Value,
    load,
    store,
)
from bittrue.sim.sass.floats import ROUNDINGS
from bittrue.sim.sass.table import (
    SHARED,
    Entry,
    Parameter,
    Role,
    define,
    entry,
    family,
    flag,
    vector,
)
from bittrue.sim.semantics import matrix
from bittrue.sim.semantics.floats import Rounding
from bittrue.sim.semantics.matrix import Types

Shape = tuple[int, int]  # M and K, for N is always 8
_BYTES = {".S8": I8, ".U8": U8}
_NIBBLES = {".S4": Type(4, signed=True), ".U4": Type(4)}
_BIT_PRODUCTS = {".AND": and_, ".XOR": xor}
_LAYOUTS = {".M88": False, ".MT88": True}
_COUNTS = {"": 1, ".2": 2, ".4": 4}


def _fragment(elements: int, type: Type) -> Parameter:
    if type == F64:
        return Parameter(F64, Role.FRAGMENT, "-|", length=elements // LANES)
    bits = 32 if type == TF32 else type.bits
    return Parameter(U32, Role.FRAGMENT, length=elements * bits // (32 * LANES))


def _product(shape: Shape, a: Type, b: Type, total: Type, **how: Any) -> Entry:
    (m, k), types = shape, Types(total, a, b, total)
    sums = _fragment(m * 8, total)
    function = partial(matrix.mma, types=types, **how)
    return entry((_fragment(m * k, a), _fragment(k * 8, b), sums), (sums,), function)


def _shapes(spelling: str, *shapes: Shape) -> dict[str, Shape]:
    return {spelling.format(*shape): shape for shape in shapes}


@family("IMMA", _shapes(".{}8{}", (8, 32), (16, 32), (16, 64)), _NIBBLES, _NIBBLES, flag(".SAT"))
@family("IMMA", _shapes(".{}8{}", (8, 16), (16, 16), (16, 32)), _BYTES, _BYTES, flag(".SAT"))
def _integer_product(shape: Shape, a: Type, b: Type, saturating: bool) -> Entry:
    return _product(shape, a, b, I32, saturating=saturating)


@family("BMMA", _shapes(".{}8{}", (8, 128), (16, 128), (16, 256)), _BIT_PRODUCTS, ".POPC")
def _bit_product(shape: Shape, op: Callable[[Value, Value], Value]) -> Entry:
    return replace(
        _product(shape, Type(1), Type(1), I32), function=partial(matrix.count_bits, op=op)
    )


@family("HMMA", _shapes(".{}8{}", (16, 4), (16, 8)), {".F32.TF32": (F32, TF32)})
@family(
    "HMMA",
    _shapes(".{}8{}", (16, 8), (16, 16)),
    {".F16": (F16, F16), ".F32": (F32, F16), ".F32.BF16": (F32, BF16)},
)
def _float_product(shape: Shape, types: Sequence[Type]) -> Entry:
    total, factor = types
    return _product(shape, factor, factor, total)


@family("DMMA", _shapes(".{}x8x{}", (8, 4), (16, 4), (16, 8), (16, 16)), ROUNDINGS)
def _double_product(shape: Shape, rounding: Rounding) -> Entry:
    return _product(shape, F64, F64, F64, rounding=rounding)


@family("LDSM.16", _LAYOUTS, _COUNTS)
def _load_matrices(transposed: bool, count: int) -> Entry:
    function = partial(matrix.load_matrices, count=count, transposed=transposed, load=load)
    return entry((SHARED,), (vector(count),), function)


@family("STSM.16", _LAYOUTS, _COUNTS)
def _store_matrices(transposed: bool, count: int) -> Entry:
    function = partial(matrix.store_matrices, transposed=transposed, store=store)
    return entry((SHARED, vector(count)), (), function)


define("MOVM.16.MT88", (U32,), (U32,), matrix.transpose)
