"""The float library, against exact rational arithmetic."""

import math
import operator
import random
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from bittrue.sim.microcode.values import (
    BF16,
    BOOL,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    I8,
    I32,
    I64,
    TF32,
    U32,
    U64,
)
from bittrue.sim.semantics import approximate, floats
from bittrue.sim.semantics.floats import Mode, Nan, Rounding
from support.lanes import evaluate

NAMES = {F16: "f16", BF16: "bf16", F32: "f32", F64: "f64", TF32: "tf32", E4M3: "e4m3", E5M2: "e5m2"}
ARITHMETIC = [F16, BF16, F32, F64]
MODES = [Rounding.NEAREST, Rounding.ZERO, Rounding.DOWN, Rounding.UP]
WHOLE = dict(zip(MODES, [round, math.trunc, math.floor, math.ceil], strict=True))
WHOLE[Rounding.AWAY] = lambda x: math.trunc(x + Fraction(1 if x > 0 else -1, 2))
TWO = Fraction(2)


def formats(name, types=ARITHMETIC):
    return pytest.mark.parametrize(name, types, ids=NAMES.get)


def top(type):
    return 0x7F if type == E4M3 else ((1 << type.exponent) - 1) << type.fraction


def value(word, type):
    """A Python float, which holds every format exactly."""
    sign, size = -1.0 if word >> (type.bits - 1) else 1.0, word & type.mask >> 1
    if size >= top(type):
        return sign * math.inf if size == top(type) and type != E4M3 else math.nan
    exponent, fraction = divmod(size, 1 << type.fraction)
    significand = fraction + (bool(exponent) << type.fraction)
    return sign * math.ldexp(significand, max(exponent, 1) - type.bias - type.fraction)


def nearby(exact, type, rounding, flush=False):
    """The Python float that a number rounds to."""
    if isinstance(exact, float) and (exact == 0 or not math.isfinite(exact)):
        return exact
    exact, sign, lowest = Fraction(exact), -1.0 if exact < 0 else 1.0, 1 - type.bias
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < TWO**exponent
    unit = TWO ** ((exponent if flush else max(exponent, lowest)) - type.fraction)
    size, largest = abs(WHOLE[rounding](exact / unit) * unit), value(top(type) - 1, type)
    if size > largest:
        inwards = rounding in (Rounding.ZERO, Rounding.UP if sign < 0 else Rounding.DOWN)
        return sign * (largest if inwards else math.inf)
    return sign * (0.0 if flush and size < TWO**lowest else float(size))


def samples(type, count, seed=0):
    """Edge and random fractions, under edge, middling and random exponents."""
    pick, ones, last = random.Random(seed), (1 << type.fraction) - 1, (1 << type.exponent) - 1
    words = []
    for _ in range(count):
        noise, near = pick.getrandbits(type.fraction), type.bias + pick.randint(-30, 66)
        coarse = noise & ones << pick.randrange(type.fraction)
        fraction = pick.choice([0, 0, 1, ones, ones - 1, noise, coarse, coarse | 1])
        exponent = pick.choice([0, 1, last - 1, last, type.bias - 1, type.bias, near & last])
        exponent = pick.choice([exponent, exponent, pick.randint(0, last)])
        words.append((pick.getrandbits(1) << type.exponent | exponent) << type.fraction | fraction)
    return words


def values(words, type):
    return [value(word, type) for word in words]


def same(words, type, expected):
    assert [number.hex() for number in values(words, type)] == [x.hex() for x in expected]


def exact_sum(a, b, c, rounding):
    """a * b + c, with IEEE's infinities and signed zeros."""
    if not all(map(math.isfinite, (a, b, c))):
        return c if math.isfinite(a) and math.isfinite(b) else a * b + c
    total = Fraction(a) * Fraction(b) + Fraction(c)
    signs = math.copysign(1, a) * math.copysign(1, b), math.copysign(1, c)
    return total or 0.0 * (min if rounding is Rounding.DOWN else max)(signs)


def exact_product(a, b, rounding):
    return Fraction(a) * Fraction(b) if a and b and math.isfinite(a * 0 * b) else a * b


def exact_quotient(a, b, rounding):
    if a and b and math.isfinite(a) and math.isfinite(b):
        return Fraction(a) / Fraction(b)
    with np.errstate(all="ignore"):
        return float(np.divide(a, b))


def exact_root(a, rounding):
    """An irrational root is stood in for by a number that rounds as it does."""
    if not 0 < a < math.inf:
        return math.nan if a < 0 else a
    square = int(Fraction(a) * 4**700)
    root = math.isqrt(square)
    return Fraction(2 * root + (root * root != square), 2**701)


OPERATIONS = {
    floats.add: (2, lambda a, b, rounding: exact_sum(a, 1.0, b, rounding)),
    floats.subtract: (2, lambda a, b, rounding: exact_sum(a, 1.0, -b, rounding)),
    floats.multiply: (2, exact_product),
    floats.divide: (2, exact_quotient),
    floats.fma: (3, exact_sum),
    floats.sqrt: (1, exact_root),
}


@formats("type")
@pytest.mark.parametrize("operation", OPERATIONS)
def test_arithmetic_is_exactly_rounded(type, operation):
    count, model = OPERATIONS[operation]
    columns = [samples(type, 600, seed) for seed in range(count)]
    for mode in [Mode(rounding, flush) for rounding in MODES for flush in (False, True)]:
        if mode.flush and type == F64:
            continue
        least = 2.0 ** (1 - type.bias) * mode.flush
        rows = [
            [x * 0 if abs(x) < least else x for x in values(row, type)]
            for row in zip(*columns, strict=True)
        ]
        words = evaluate(lambda *x, mode=mode: operation(*x, mode), (type,) * count, type, *columns)
        same(words, type, [nearby(model(*row, mode.rounding), type, *mode[:2]) for row in rows])


def test_a_short_fused_sum_is_rounded_once():
    # The product is a tie, which a far smaller addend breaks.
    a, b, addends = [0x3FC0] * 2, [0x3F81] * 2, [0x0001, 0x8001]
    assert evaluate(floats.fma, (BF16,) * 3, BF16, a, b, addends) == [0x3FC2, 0x3FC1]


def test_the_host_is_left_rounding_to_nearest():
    evaluate(lambda a: floats.add(a, a, Mode(Rounding.UP)), (F32,), F32, [1])
    assert operator.add(1.0, 2.0**-60) == 1.0


@formats("source", list(NAMES))
@formats("type", list(NAMES))
def test_conversions(source, type):
    words, finite = samples(source, 300), type == E4M3
    limit = value(top(type) - 1, type) if finite else math.inf
    for rounding in MODES if type in (F32, F64) else Rounding:
        convert = partial(floats.convert, type=type, mode=Mode(rounding), finite=finite)
        got = evaluate(convert, (source,), type, words)
        expected = [nearby(x, type, rounding) for x in values(words, source)]
        same(got, type, [math.copysign(limit, x) if abs(x) > limit else x for x in expected])


@formats("type")
@pytest.mark.parametrize("integer", [I8, I32, U32, I64, U64], ids=str)
@pytest.mark.parametrize("rounding", MODES)
def test_conversions_to_and_from_integers(type, integer, rounding):
    words = samples(type, 300)
    clipped = [0 if x != x else min(max(x, integer.min), integer.max) for x in values(words, type)]
    got = evaluate(lambda a: floats.to_integer(a, integer, rounding), (type,), integer, words)
    assert got == [WHOLE[rounding](x) for x in clipped]
    ties = [(1 << n) + (1 << max(n - type.fraction - 1, 0)) for n in range(integer.bits)]
    near = [sign * (tie + step) for tie in ties for step in (-1, 0, 1) for sign in (1, -1)]
    numbers = [n for n in [0, integer.min, integer.max, *near] if integer.min <= n <= integer.max]
    got = evaluate(lambda a: floats.to_float(a, rounding, type), (integer,), type, numbers)
    same(got, type, [nearby(n, type, rounding) for n in numbers])


@formats("type")
@pytest.mark.parametrize("rounding", Rounding)
def test_rounding_to_a_whole_number(type, rounding):
    words = samples(type, 300)
    expected = [
        math.copysign(WHOLE[rounding](Fraction(x)), x) if math.isfinite(x) else x
        for x in values(words, type)
    ]
    got = evaluate(lambda a: floats.round_to_integral(a, rounding), (type,), type, words)
    same(got, type, expected)


@formats("type")
def test_frexp_and_ldexp(type):
    words = samples(type, 400)
    fractions, exponents = zip(*map(math.frexp, values(words, type)), strict=True)
    same(evaluate(lambda a: floats.frexp(a)[0], (type,), type, words), type, fractions)
    assert evaluate(lambda a: floats.frexp(a)[1], (type,), I32, words) == list(exponents)
    powers = [n * type.bias // 60 for n in range(-200, 200)]
    exact = [
        Fraction(x) * TWO**n if x and math.isfinite(x) else x
        for x, n in zip(values(words, type), powers, strict=True)
    ]
    got = evaluate(floats.ldexp, (type, I32), type, words, powers)
    same(got, type, [nearby(x, type, Rounding.NEAREST) for x in exact])


@formats("type")
def test_order(type):
    a, b = samples(type, 900, 1), samples(type, 900, 2)
    pairs = list(zip(values(a, type), values(b, type), strict=True))
    for name in floats.COMPARISONS:
        ordered = getattr(operator, name[:2], lambda x, y, name=name: name == "num")
        unordered = name == "nan" or name.endswith("u")
        got = evaluate(lambda x, y, name=name: floats.compare(name, x, y), (type,) * 2, BOOL, a, b)
        assert got == [unordered if x != x or y != y else ordered(x, y) for x, y in pairs]
    for function, model in ((floats.minimum, min), (floats.maximum, max)):
        numbers = [[(x, math.copysign(1, x)) for x in pair if x == x] for pair in pairs]
        expected = [model(keys, default=[math.nan])[0] for keys in numbers]
        same(evaluate(function, (type,) * 2, type, a, b), type, expected)


def test_classes():
    words = [0x7C01, 0xFE00, 0xFC00, 0x8400, 0x83FF, 0x8000, 0, 1, 0x7BFF, 0x7C00]
    assert evaluate(floats.classify, (F16,), U32, words) == list(range(10))


@pytest.mark.parametrize(
    ("nan", "expected"),
    [
        (Nan.CANONICAL, [0x7FFF_FFFF] * 2),
        (Nan.QUIET, [0x7FC0_0000] * 2),
        (Nan.PROPAGATE, [0xFFC0_0000, 0x7FC0_0005]),
    ],
)
def test_each_isa_has_its_nan(nan, expected):
    a, b = [0x7F80_0000, 0], [0xFF80_0000, 0x7F80_0005]
    assert evaluate(lambda x, y: floats.add(x, y, Mode(nan=nan)), (F32,) * 2, F32, a, b) == expected


APPROXIMATE = {
    "reciprocal": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp2": np.exp2,
    "log2": np.log2,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "sin_turns": lambda x: np.sin(x * math.tau),
    "cos_turns": lambda x: np.cos(x * math.tau),
}


@pytest.mark.parametrize("name", APPROXIMATE)
def test_approximate_functions_are_within_one_unit(name):
    periodic = name.startswith(("sin", "cos"))
    words = [w for w in samples(F32, 3000) if not (periodic and 999 < abs(value(w, F32)) < 1e39)]
    got = values(evaluate(getattr(approximate, name), (F32,), F32, words), F32)
    with np.errstate(all="ignore"):
        expected = APPROXIMATE[name](np.array(values(words, F32))).astype(np.float32)
    np.testing.assert_allclose(got, expected, rtol=2**-23, atol=1e-12 if periodic else 0)
