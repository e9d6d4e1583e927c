"""The steps of a correctly rounded division, and the digits of 2/pi for reducing angles.

The manual's pseudocode scales in the wrong direction in two places. These follow its prose: they
are what makes the compilers' sequence give the IEEE quotient.
"""

from bittrue.sim.microcode.functions import maximum
from bittrue.sim.microcode.values import BOOL, F16, F32, F64, I32, U32, U64, Value, constant, select
from bittrue.sim.rdna.floats import FORMATS, finish, floating, fma
from bittrue.sim.rdna.mode import FloatMode
from bittrue.sim.rdna.table import MASK, Parameter, Role, vector
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.floats import Nan

_STEP = {F32: 2.0**64, F64: 2.0**128}
_NEAR_OVERFLOW = {F32: 96, F64: 768}  # as a difference of exponents


def exponent(a: Value) -> Value:
    return floats.bits(a).field(a.type.fraction, a.type.exponent).to(I32)


def scale(a: Value, d: Value, n: Value, *, mode: FloatMode | None = None) -> tuple[Value, Value]:
    """Scales `a`, which is the denominator or the numerator, and says if the quotient changes."""
    assert mode is not None
    a, d, n = map(mode.operand, (a, d, n))
    real, step = a.type, _STEP[a.type]
    smallest = 2.0 ** (1 - real.bias)
    up, down = a * step, a * (1 / step)
    huge_quotient = exponent(n) - exponent(d) >= _NEAR_OVERFLOW[real]
    huge_denominator = (abs(d) > 1 / smallest) & floats.is_finite(d)
    tiny_quotient = (abs(n) * (1 / smallest) < abs(d)) & floats.is_finite(d)
    cases = [
        ((n == 0) | (d == 0), a.like(float("nan"))),
        (huge_quotient, select(a == d, up, a)),
        (floats.is_subnormal(d), up),
        (huge_denominator & tiny_quotient, select(a == d, down, a)),
        (huge_denominator, down),
        (tiny_quotient, select(a == n, up, a)),
        (exponent(n) <= (23 if real == F32 else 53), up),
    ]
    for condition, value in reversed(cases):
        a = select(condition, value, a)
    return a, (huge_quotient | tiny_quotient) & (n != 0) & (d != 0)


def fma_and_unscale(
    a: Value,
    b: Value,
    c: Value,
    scaled: Value,
    *,
    mode: FloatMode | None = None,
    clamp: bool = False,
) -> Value:
    """Rounds only once, even when the result is subnormal."""
    assert mode is not None
    real, step, total = a.type, _STEP[a.type], fma(a, b, c, mode)
    half_unit = step * 2.0**-real.bias * 2.0**-real.fraction
    error = floats.fma(a, b, c - total)
    false_tie = (abs(total * (1 / step) * step - total) == half_unit) & (error != 0)
    nudged = select(false_tie, total + floats.copysign(total.like(half_unit), error), total)
    unscaled = select(exponent(c) > real.bias, total * step, nudged * (1 / step))
    return finish(select(scaled, unscaled, total), mode, clamp)


def fix_up(quotient: Value, d: Value, n: Value, _: FloatMode) -> Value:
    real, zero, infinite = quotient.type, floats.is_zero, floats.is_infinite
    magnitude = abs(quotient)
    if real != F16:
        magnitude = select(floats.is_finite(quotient), magnitude, float("inf"))
        magnitude = select(exponent(n) - exponent(d) < -real.bias - real.fraction, 0.0, magnitude)
    magnitude = select(infinite(d) | zero(n), 0.0, magnitude)
    magnitude = select(zero(d) | infinite(n), float("inf"), magnitude)
    result = select(floats.is_negative(d) ^ floats.is_negative(n), -magnitude, magnitude)
    invalid = zero(d) & zero(n) | infinite(d) & infinite(n) | floats.is_nan(d) | floats.is_nan(n)
    return floats.with_nan(select(invalid, float("nan"), result), Nan.PROPAGATE, n, d)


for suffix, real in FORMATS.items():
    three = (real,) * 3
    floating(f"v_div_fixup_{suffix}", three, real, fix_up)
    if real != F16:
        vector(f"v_div_scale_{suffix}", three, (real, MASK), scale)
        vector(
            f"v_div_fmas_{suffix}", (*three, Parameter(BOOL, Role.VCC)), (real,), fma_and_unscale
        )


def _two_over_pi(bits: int) -> int:
    """Its first bits after the point, by Machin's formula."""
    one = 1 << (bits + 64)

    def arccotangent(x: int) -> int:
        return sum((-1) ** k * (one // x ** (2 * k + 1) // (2 * k + 1)) for k in range(bits // 4))

    return ((2 * one) << bits) // (16 * arccotangent(5) - 4 * arccotangent(239))


def digits_of_two_over_pi(a: Value, segment: Value, mode: FloatMode) -> Value:
    """53 of them, from where they matter to the product with `a`."""
    shift = (segment & 31).to(I32) * 53 + maximum(exponent(a) - 1077, 0)
    table, window = _two_over_pi(1201) << 15, constant(0, U64)
    for index in range(19):
        word, distance = constant(table >> (64 * (18 - index)), U64), shift - 64 * index
        window |= word << distance | word >> -distance
    power = select(exponent(a) >= 1968, 75 - shift, -53 - shift)
    return floats.ldexp(floats.to_float(window >> 11, type=F64), power, mode.arithmetic(F64))


floating("v_trig_preop_f64", (F64, U32), F64, digits_of_two_over_pi)
