"""PTX warp-wide matrix instructions: mma, ldmatrix and their kin, and wmma."""

from collections.abc import Callable, Sequence
from itertools import product
from operator import and_, xor
from typing import Any, NamedTuple

from bittrue.sim.microcode.values import (
    BOOL,
    E4M3,
    E5M2,
    F64,
    TF32,
    U32,
    U64,
    Type,
    Value,
    constant,
    lane_id,
    load,
    store,
)
from bittrue.sim.ptx.floats import ROUNDINGS, UNSTATED, flag
from bittrue.sim.ptx.table import TYPES, instruction
from bittrue.sim.semantics import matrix
from bittrue.sim.semantics.floats import Rounding, pack, unpack
from bittrue.sim.semantics.matrix import Types

ELEMENTS = TYPES | {"tf32": TF32, "e4m3": E4M3, "e5m2": E5M2, "b1": BOOL}
ELEMENTS |= {"s4": Type(4, signed=True), "u4": Type(4)}
SHARED = "- shared shared::cta"
POPCOUNTS = {"xor.popc": xor, "and.popc": and_}


class Shape(NamedTuple):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"m{self.m}n{self.n}k{self.k}"


def _per_register(name: str) -> int:
    return 1 if name in ("tf32", "f64") else 32 // ELEMENTS[name].bits


def _registers(rows: int, columns: int, name: str) -> int:
    return rows * columns // 32 // _per_register(name)


def _vector(name: str, count: int) -> str:
    return f"{name if name in ('f32', 'f64') else 'b32'}*{count}"


def _padded(shape: Shape, name: str, count: int) -> int:
    """A wmma fragment of f16 factors always has 8 registers, in which its elements repeat."""
    return 8 if name == "f16" and shape.k == 16 else count


def _product(pattern: str, shape: Shape, names: Sequence[str], **choices: str) -> None:
    """Defines one product. B, C and D hold a run of registers for every 8 columns."""
    d, a, b, c = names
    types, groups = Types(*(ELEMENTS[name] for name in names)), shape.n // 8
    a_count, b_count = _registers(shape.m, shape.k, a), _registers(shape.k, shape.n, b)
    c_count, d_count = (_registers(shape.m, shape.n, name) for name in (c, d))
    a_given, b_given = (
        _padded(shape, a, count) if pattern.startswith("wmma") else count
        for count in (a_count, b_count)
    )

    def multiply(
        *words: Value,
        sat: bool = False,
        rounding: Rounding = Rounding.NEAREST,
        op: Callable[[Value, Value], Value] | None = None,
    ) -> list[Value]:
        left, right, totals = words[:a_count], words[a_given:][:b_count], words[-c_count:]
        results = []
        for columns, sums in zip(_runs(right, groups), _runs(totals, groups), strict=True):
            if op:
                results += matrix.count_bits(left, columns, sums, op)
            else:
                results += matrix.mma(left, columns, sums, types, saturating=sat, rounding=rounding)
        return results

    options: dict[str, Any] = {}
    if a == "b1":
        options = {"op": POPCOUNTS}
    elif d == "s32":
        options = {"sat": flag("satfinite")}
    elif d == "f64":
        options = {"rounding": UNSTATED | ROUNDINGS}
    sources = " ".join(map(_vector, (a, b, c), (a_given, b_given, c_count)))
    pattern += "".join(f".{{{field}}}" for field in options)
    instruction(pattern, f"{_vector(d, d_count)} = {sources}", **choices, **options)(multiply)


def _runs(words: Sequence[Value], count: int) -> list[Sequence[Value]]:
    size = len(words) // count
    return [words[start : start + size] for start in range(0, len(words), size)]


# The factors' types, which may be mixed; the accumulators'; and the shapes.
MMA = [
    ("f16", "f16 f32", [(16, 8, 8), (16, 8, 16)]),
    ("bf16", "f32", [(16, 8, 8), (16, 8, 16)]),
    ("tf32", "f32", [(16, 8, 4), (16, 8, 8)]),
    ("e4m3 e5m2", "f16 f32", [(16, 8, 16), (16, 8, 32)]),
    ("f64", "f64", [(8, 8, 4), (16, 8, 4), (16, 8, 8), (16, 8, 16)]),
    ("s8 u8", "s32", [(8, 8, 16), (16, 8, 16), (16, 8, 32)]),
    ("s4 u4", "s32", [(8, 8, 32), (16, 8, 32), (16, 8, 64)]),
    ("b1", "s32", [(8, 8, 128), (16, 8, 128), (16, 8, 256)]),
]
for _factors, _sums, _shapes in MMA:
    for _a, _b, _c, _size in product(_factors.split(), _factors.split(), _sums.split(), _shapes):
        _shape, _names = Shape(*_size), (_c, _a, _b, _c)
        _product(f"mma.sync.aligned.{_shape}.row.col.{'.'.join(_names)}", _shape, _names)


def load_matrices(address: Value, *, count: int, trans: bool) -> list[Value]:
    return matrix.load_matrices(address, count, trans, load)


def store_matrices(address: Value, *words: Value, trans: bool) -> None:
    matrix.store_matrices(address, words, trans, store)


for _count in (1, 2, 4):
    _rest = "sync.aligned.m8n8.{count}.{trans}.{space}.b16"
    _choices: dict[str, Any] = {
        "count": {f"x{_count}": _count},
        "trans": flag("trans"),
        "space": SHARED,
    }
    instruction(f"ldmatrix.{_rest}", f"b32*{_count} = address", **_choices)(load_matrices)
    instruction(f"stmatrix.{_rest}", f"= address b32*{_count}", **_choices)(store_matrices)


@instruction("movmatrix.sync.aligned.m8n8.trans.b16", "b32 = b32")
def transpose(a: Value) -> Value:
    return matrix.transpose(a)


def _fragment(role: str, shape: Shape, name: str) -> None:
    """Defines the load of a wmma fragment, and an accumulator's store, in the layout of mma."""
    per_register, element = _per_register(name), ELEMENTS[name]
    word = U64 if element == F64 else U32
    part = Type(word.bits // per_register)
    rows, length = {"a": (shape.m, shape.k), "b": (shape.n, shape.k), "c": shape[:2]}[role]
    run = 2 if role == "c" else per_register  # the neighbours that one lane holds
    starts = product(range(0, length, 4 * run), range(0, rows, 8), range(0, run, per_register))
    corners = [(row, column + step) for column, row, step in starts]
    if role == "b":
        corners.sort()
    count = len(corners) if role == "c" else _padded(shape, name, len(corners))

    def places(base: Value, stride: Sequence[Value], along: bool) -> list[list[Value]]:
        """For each register, its address, or else those of its elements."""
        lane = lane_id().to(U64)
        pitch = stride[0].to(U64) if stride else constant(length if along else rows, U64)
        down, across = (pitch, 1) if along else (1, pitch)
        first = (lane >> 2) * down + (lane & 3) * run * across
        steps = range(1 if along else per_register)
        return [
            [
                base + (((first + row * down + (column + n) * across) * part.bits) >> 3)
                for n in steps
            ]
            for row, column in corners
        ]

    def read(base: Value, *stride: Value, along: bool) -> list[Value]:
        unit = word if along else part
        with matrix.as_one_wave():
            words = [pack([load(at, unit) for at in each]) for each in places(base, stride, along)]
        return words * (count // len(words))

    def write(base: Value, *operands: Value, along: bool) -> None:
        groups = places(base, operands[count:], along)
        with matrix.as_one_wave():
            for group, data in zip(groups, operands[:count], strict=True):
                for at, value in zip(group, unpack(data, word if along else part), strict=True):
                    store(at, value)

    layouts = {"row": role != "b", "col": role == "b"}
    choices: dict[str, Any] = {
        "along": {key: along for key, along in layouts.items() if along or part.bits >= 8},
        "space": f"global {SHARED}",
    }
    rest, vector = f"sync.aligned.{{along}}.{shape}.{{space}}.{name}", _vector(name, count)
    instruction(f"wmma.load.{role}.{rest}", f"{vector} = address u32?", **choices)(read)
    if role == "c":
        instruction(f"wmma.store.d.{rest}", f"= address {vector} u32?", **choices)(write)


_LARGE = [(16, 16, 16), (8, 32, 16), (32, 8, 16)]
WMMA = [
    ("f16", "f16 f32", _LARGE),
    ("bf16", "f32", _LARGE),
    ("tf32", "f32", [(16, 16, 8)]),
    ("f64", "f64", [(8, 8, 4)]),
    ("s8 u8", "s32", _LARGE),
    ("s4 u4", "s32", [(8, 8, 32)]),
    ("b1", "s32", [(8, 8, 128)]),
]
for _factors, _sums, _shapes in WMMA:
    for _a, _size in product(_factors.split(), _shapes):
        _shape = Shape(*_size)
        for _role, _name in [("a", _a), ("b", _a), *product("c", _sums.split())]:
            _fragment(_role, _shape, _name)
        for _d, _c in product(_sums.split(), repeat=2):
            _names = (_d, _a, _a, _c)
            _product(
                f"wmma.mma.sync.aligned.{{layouts}}.{_shape}."
                + ".".join((_d, _c) if _a == "f16" else _names),
                _shape,
                _names,
                layouts="row.col" if ELEMENTS[_a].bits < 8 else "row.col row.row col.col",
            )
