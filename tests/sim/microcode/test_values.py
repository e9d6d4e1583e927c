"""The value builder and the native loop, against Python's integers and numpy's floats."""

import operator
import random

import numpy as np
import pytest

from bittrue.isa.launch import Buffer, Launch
from bittrue.sim.machine.kernel import LoadedKernel
from bittrue.sim.microcode import functions
from bittrue.sim.microcode.operands import BLOCK_ID, LANE_ID, LANE_MASK, PRESENT, UNIFORM, pair
from bittrue.sim.microcode.program import EXIT, Definition, Program, move
from bittrue.sim.microcode.values import (
    BOOL,
    F16,
    F32,
    I8,
    I16,
    I32,
    I64,
    U8,
    U32,
    U64,
    Type,
    ballot,
)
from bittrue.sim.semantics import floats
from support.lanes import INDEX, STORE, address, evaluate, wrap

TYPES = [BOOL, U8, I8, I16, Type(24, signed=True), U32, I32, U64, I64]


def operands(type):
    """Edges and random numbers, with junk above the type's bits."""
    rng = random.Random(type.bits)
    edges = [0, 1, 2, -1, -2, 7, 31, 32, 63, 64, 65, type.min, type.max, type.min + 1]
    values = edges + [
        rng.getrandbits(rng.randrange(1, 65)) * rng.choice((1, -1)) for _ in range(20)
    ]
    return [value & type.mask | rng.getrandbits(64) << type.bits for value in values]


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else -1


BINARY = {
    name: (getattr(operator, name), lambda a, b, t, name=name: getattr(operator, name)(a, b))
    for name in ["add", "sub", "mul", "and_", "or_", "xor", "eq", "ne", "lt", "le", "gt", "ge"]
} | {
    "div": (operator.floordiv, lambda a, b, t: quotient(a, b)),
    "rem": (operator.mod, lambda a, b, t: a - quotient(a, b) * b),
    "shl": (operator.lshift, lambda a, b, t: a << min(b & t.mask, 64)),
    "shr": (operator.rshift, lambda a, b, t: a >> min(b & t.mask, 64)),
    "min": (functions.minimum, lambda a, b, t: min(a, b)),
    "mul_high": (functions.mul_high, lambda a, b, t: (a * b) >> t.bits),
    "clz": (
        lambda a, b: functions.leading_zeros(a),
        lambda a, b, t: t.bits - (a & t.mask).bit_length(),
    ),
    "popcount": (lambda a, b: functions.popcount(a), lambda a, b, t: (a & t.mask).bit_count()),
    "reverse": (
        lambda a, b: functions.reverse_bits(a),
        lambda a, b, t: int(f"{a & t.mask:0{t.bits}b}"[::-1], 2),
    ),
}


@pytest.mark.parametrize("name", BINARY)
def test_operators_are_total_and_exact_at_every_width(name):
    function, model = BINARY[name]
    for type in TYPES:
        a, b = zip(*((a, b) for a in operands(type) for b in operands(type)), strict=True)
        pairs = [(wrap(x, type), wrap(y, type)) for x, y in zip(a, b, strict=True)]
        expected = [wrap(model(x, y, type), type) for x, y in pairs]
        assert evaluate(function, (type, type), type, a, b) == expected, type


@pytest.mark.parametrize("source", TYPES, ids=str)
def test_conversions_wrap_or_saturate(source):
    raw = operands(source)
    values = [wrap(value, source) for value in raw]
    for to in TYPES:
        wrapped = evaluate(lambda a, to=to: a.to(to), (source,), I64, raw)
        assert wrapped == [wrap(wrap(value, to), I64) for value in values]
        clamped = evaluate(lambda a, to=to: functions.saturate(a, to), (source,), to, raw)
        assert clamped == [min(max(value, to.min), to.max) for value in values]


def test_every_truth_table():
    for table in range(256):
        function = lambda a, b, c, table=table: functions.truth_table(a, b, c, table)  # noqa: E731
        assert evaluate(function, (U8,) * 3, U8, [0xF0], [0xCC], [0xAA]) == [table]


def as_floats(bits):
    return np.array(bits, np.uint32).view(np.float32)


FLOATS = np.array([0, 0.3, 0.5, 1.5, 2.5, 127.9, 128, 3e9, 1e19, 2e19, 1e-42, np.inf], np.float32)
FLOATS = np.concatenate([FLOATS, -FLOATS])


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "lt", "ge", "ne"])
def test_float_operators(name):
    function = getattr(operator, name)
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.append(FLOATS, np.float32("nan"))] * 2))
    with np.errstate(all="ignore"):
        expected = function(a, b)
    if expected.dtype != bool:
        expected = np.where(np.isnan(expected), 0x7FFF_FFFF, expected.view(np.uint32))
    results = evaluate(function, (F32, F32), U32, a.view(np.uint32), b.view(np.uint32))
    assert results == expected.tolist()


def test_fma_rounds_once():
    a, c = np.array([1 + 2**-12, -(1 + 2**-11)], np.float32).view(np.uint32)
    assert as_floats(evaluate(floats.fma, (F32,) * 3, U32, [a], [a], [c])) == [2**-24]


def test_every_half_converts():
    halves = np.arange(1 << 16, dtype=np.uint16)
    exact = halves.view(np.float16).astype(np.float32)
    expected = np.where(np.isnan(exact), 0x7FFF_FFFF, exact.view(np.uint32))
    assert evaluate(lambda a: floats.convert(a, F32), (F16,), U32, halves) == expected.tolist()


def lanes_after(steps, threads=32):
    """Register "r" in all 32 lanes."""
    p = Program(Launch("k", (1, 1, 1), (threads, 1, 1), (Buffer("y"),)), whole_waves=True)
    steps(p, p.register("r"))
    p.emit(INDEX, [p.register("index")], [BLOCK_ID[0], LANE_ID])
    p.emit(STORE, [], [address(p, 0), p.register("index"), p.register("r")])
    p.emit(EXIT)
    return LoadedKernel(p).run({"y": np.zeros(32, np.uint64)}).buffers["y"].tolist()


def test_sources_are_read_before_destinations_are_written():
    def steps(p, r):
        low, high = p.register("low"), p.register("high")
        p.emit(move(U64), [pair(low, high)], [p.constant(0x1_0000_0002)])
        p.emit(Definition(lambda a, b: (b, a), (U32, U32), (U32, U32)), [low, high], [low, high])
        p.emit(move(U64), [r], [pair(low, high)])

    assert lanes_after(steps) == [0x2_0000_0001] * 32


def test_a_lane_mask_guards_vector_writes_and_is_itself_uniform():
    def steps(p, r):
        mask, compared = p.register("exec"), p.register("vcc")
        guard = mask.seen_as(LANE_MASK)
        p.emit(Definition(ballot, (BOOL,), (U32,)), [mask.seen_as(UNIFORM)], [PRESENT])
        p.emit(move(BOOL), [compared.seen_as(LANE_MASK)], [LANE_ID], guard)  # odd lanes
        p.emit(move(U32), [r], [compared])
        p.emit(move(U32), [r], [mask], guard)

    assert lanes_after(steps, threads=5) == [0b11111] * 5 + [0b01010] * 27
