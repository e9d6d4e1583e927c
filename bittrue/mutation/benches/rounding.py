"""Benches of the requantizer and its parts."""

import math
from fractions import Fraction

import numpy as np

from bittrue.golden.quant.rounding import FLOAT_RULES, FRACTION_BITS, SHIFTS, Requant, rescale
from bittrue.mutation.benches.bench import Bench
from bittrue.mutation.benches.script import Script, wrapped

_HALF = Fraction(1, 2)


def _to_significand(value: Fraction, bits: int) -> Fraction:
    """Round as a float with that many significant bits does: to the nearest, ties to even."""
    exponent = abs(value.numerator).bit_length() - value.denominator.bit_length()
    unit = Fraction(2) ** (exponent + 1 - bits)  # the denominator is a power of two
    return round(value / unit) * unit


def _multiply(s: Script) -> None:
    for _ in range(1000):
        value, bits = s.signed(s.parameters["ValueBits"]), s.parameters["FactorBits"]
        factor = s.signed(bits) % 2**bits
        s.expect(3, product_o=value * factor)
        s.tick(value_i=value, factor_i=factor)


def _shift_down(s: Script) -> None:
    given, kept = s.parameters["InBits"], s.parameters["OutBits"]
    for _ in range(4000):
        value, places = s.signed(given), s.bits(6)
        result = value >> places
        s.expect(
            3, value_o=result, overflow_o=wrapped(result, kept) != result, negative_o=value < 0
        )
        s.tick(value_i=value, places_i=places)


def _round_sum(s: Script) -> None:
    for _ in range(3000):
        value = s.signed(s.parameters["Width"])
        if (lost := abs(value).bit_length() - 24) > 0 and s.chance(0.6):  # on or beside a tie
            value = (value >> lost << lost) + 2 ** (lost - 1) + s.random.randint(-1, 1)
            value = wrapped(value, s.parameters["Width"])
        s.expect(value_o=int(np.float32(value)))
        s.tick(value_i=value)


def _round_float(s: Script) -> None:
    width, point, bits = (s.parameters[each] for each in ("ProductBits", "Point", "FloatBits"))
    for _ in range(6000):
        places = s.random.randint(0, SHIFTS[1] - SHIFTS[0])
        tie = s.signed(9) + _HALF
        last_place = Fraction(2) ** (math.frexp(tie)[1] - bits)
        near = tie + last_place * Fraction(s.random.randint(-6, 6), 4)
        near += s.random.choice([0, 0, 0, -1, 1]) * Fraction(1, 2 ** s.random.randint(2, 80))
        product = math.floor(near * 2 ** (point + places)) + s.random.choice([0, 0, -1, 1])
        if wrapped(product, width) != product:
            continue
        exact = Fraction(product, 2 ** (point + places))
        value = _to_significand(exact, bits)
        away = math.floor(abs(value) + _HALF) * (1 if value > 0 else -1)
        s.expect(5, up_o=(round(value) if bits == 24 else away) - math.floor(exact))
        s.tick(product_i=product, places_i=places)


def _near_a_tie(s: Script, width: int, bits: int, reach: range) -> tuple[int, int, int]:
    """Return an accumulator, a multiplier and a shift. Most products lie at a rounding boundary."""
    total, shift = s.signed(width), s.random.randint(*SHIFTS)
    multiplier = s.signed(bits) % 2**bits
    if s.chance(0.15):
        return total, multiplier, shift
    tie = (s.random.choice(reach) if s.chance(0.8) else s.signed(12)) + _HALF
    if s.chance(0.3):  # an exact tie needs a power of two
        near = int(tie * 2 ** Fraction(shift + 1)) + s.random.randint(-2, 2)
        return wrapped(near, width), 2 ** (bits - 1), shift
    total = wrapped(abs(total or 1) * (1 if tie > 0 else -1), width)
    shift = min(max(-math.frexp(tie / total)[1] - s.bits(1), SHIFTS[0]), SHIFTS[1])
    tie += s.random.randint(-1, 1) * Fraction(1, 2 ** (max(shift, 0) + 1))  # the first rounding's
    multiplier = math.floor(tie / total * 2 ** (bits + shift)) + s.random.randint(-1, 2)
    return total, min(max(multiplier, 0), 2**bits - 1), shift


def _requant(s: Script) -> None:
    width, wide, floats = (s.parameters[k] for k in ("SumBits", "MultiplierBits", "FloatBits"))
    rules = ["q0.15"] if wide == 15 else ["q0.31", "single"]
    rules += [rule for rule in FLOAT_RULES if FRACTION_BITS[rule] == floats] * 2
    for rule in rules * (24 // len(rules)):
        bits, zero_point = FRACTION_BITS[rule], s.signed(8)
        low, high = sorted(s.signed(8) for _ in "lh") if s.chance(0.4) else (-128, 127)
        s.set(zero_point_i=zero_point, low_i=low, high_i=high)
        reach = range(low - zero_point - 2, high - zero_point + 2)
        drawn = [_near_a_tie(s, width, bits, reach) for _ in range(250)]
        totals, multipliers, shifts = np.array(drawn).T
        results = rescale(totals, Requant(multipliers, shifts, rule)) + zero_point
        for (total, multiplier, shift), result in zip(drawn, results.clip(low, high), strict=True):
            bias, is_float = s.signed(width), rule in FLOAT_RULES
            flags = is_float << 7 | (rule.startswith("q") and shift > 0) << 6
            s.expect(12 if floats else 10, value_o=int(result))
            if not is_float:
                s.expect(5 if floats else 4, product_o=total * multiplier >> bits - 15)
            s.set(multiplier_i=multiplier << wide - bits, shift_i=flags | shift - SHIFTS[0])
            s.tick(sum_i=total - bias, bias_i=bias)
        s.tick(12)


BENCHES = [
    *(
        Bench("bt_requant", _requant, {"SumBits": width, "MultiplierBits": wide, "FloatBits": bits})
        for width, wide, bits in [(32, 31, 24), (32, 31, 0), (32, 53, 53), (18, 15, 0)]
    ),
    *(
        Bench("bt_multiply", _multiply, {"ValueBits": value, "FactorBits": factor})
        for value, factor in [(33, 53), (17, 15)]
    ),
    *(
        Bench("bt_shift_down", _shift_down, {"InBits": given, "OutBits": kept})
        for given, kept in [(102, 10), (48, 35)]
    ),
    Bench("bt_round_sum", _round_sum, {"Width": 32}),
    Bench("bt_round_float", _round_float, {"ProductBits": 64, "Point": 17, "FloatBits": 24}),
    Bench("bt_round_float", _round_float, {"ProductBits": 86, "Point": 39, "FloatBits": 53}),
]
