"""The cheap rules, against exhaustive comparison with those that they stand in for."""

import itertools

import numpy as np
import pytest

from bittrue.golden.analysis.equivalence import cheapest_binary, cheapest_rule, division
from bittrue.golden.ops.elementwise import CODES, Add, PairLookup
from bittrue.golden.ops.weighted import Linear
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import FLOAT_RULES, Requant, rescale
from bittrue.golden.reference import evaluate, exact_sums

RESULTS = (-140, 115)


def agree(first, second, sums, results=RESULTS):
    return np.array_equal(
        *(rescale(sums[:, None], rule).clip(*results) for rule in (first, second))
    )


@pytest.mark.parametrize("rule", FLOAT_RULES)
def test_a_stand_in_is_taken_exactly_when_a_nearby_multiplier_is_equal(rule):
    random, taken = np.random.default_rng(0), []
    for _ in range(150):
        scale = random.integers(1, 40) / random.integers(1, 3000)  # fractions make near ties
        exact, (low, high) = Requant.from_scale(scale, rule), np.sort(random.integers(-9e3, 9e3, 2))
        sums, nearest = np.arange(low, high + 1), Requant.from_scale(exact.scale, "single")
        cheap = cheapest_rule(exact, (low, high), RESULTS)
        nearby = [Requant(nearest.multiplier + n, nearest.shift, "single") for n in (-1, 0, 1)]
        taken.append(cheap.rule == "single")
        assert agree(exact, cheap, sums)
        assert taken[-1] == any(agree(exact, other, sums) for other in nearby)
    assert 0 < sum(taken) < len(taken)


@pytest.mark.parametrize("rule", FLOAT_RULES)
def test_a_stand_in_is_equal_on_sums_above_24_bits(rule):
    random, taken = np.random.default_rng(1), []
    for _ in range(150):
        middle = int(2 ** random.uniform(24, 30.9)) * random.choice([-1, 1])
        exact = Requant.from_scale((random.integers(100) + 0.5) / abs(middle), rule)
        sums = np.arange(-1000, 1000) + middle + random.integers(-2000, 2000)
        cheap = cheapest_rule(exact, (sums[0], sums[-1]), RESULTS)
        taken.append(cheap.rule == "single")
        assert agree(exact, cheap, sums)
    assert 0 < sum(taken) < len(taken)


def test_one_channel_with_ties_to_even_keeps_the_exact_rule_for_all():
    scales = np.full(600, 3.0)
    assert cheapest_rule(Requant.from_scale(scales, "float32"), (-9, 9), RESULTS).rule == "single"
    scales[-1] = 0.5
    assert cheapest_rule(Requant.from_scale(scales, "float32"), (-9, 9), RESULTS).rule == "float32"


def test_sums_that_can_wrap_are_proved_over_all_of_int32():
    exact, top = Requant.from_scale(0.5, "float32"), validate.INT32[1]
    assert cheapest_rule(exact, (top - 9, top), RESULTS).rule == "single"
    assert cheapest_rule(exact, (top - 9, top + 1), RESULTS).rule == "float32"


@pytest.mark.parametrize(("multiplier", "shift"), [(0, 0), (1, 31), (1, -14), (2**53 - 1, -14)])
def test_scales_at_the_ends_of_their_range(multiplier, shift):
    exact = Requant(multiplier, shift, "float64")
    cheap = cheapest_rule(exact, validate.INT32, RESULTS)
    assert cheap.rule == "single"
    assert agree(exact, cheap, np.array([*validate.INT32, *range(-9, 9)]))


def test_the_range_of_sums_is_reached():
    weights, options = [[127, -128, 3], [-5, 0, 9]], {"weight_zero_point": [-128, 4]}
    layer = Linear((8, 3), weights, Requant(1, 0), bias=[7, -9], input_zero_point=-3, **options)
    sums = exact_sums(layer, np.int8([*itertools.product(validate.INT8, repeat=3)]))
    np.testing.assert_array_equal(layer.sum_range(), [sums.min(axis=0), sums.max(axis=0)])


def test_division_steps_where_the_quotient_does_for_every_count():
    counts = np.arange(1, 2**16 + 1)
    rule = division(counts)
    for quotient, sign, before in itertools.product((0, 1, 64, 126, 127), (1, -1), (0, 1)):
        sums = sign * (quotient * counts + (counts + 1) // 2 - before)
        assert (rescale(sums, rule) == sign * (quotient + 1 - before)).all()


def added(first, second, offset):
    """An addition in float32, rounded as onnxruntime's fused multiply-adds round it."""
    first, second, offset = (float(np.float32(value)) for value in (first, second, offset))
    inner = np.float32(CODES * second + offset)
    table = np.rint(np.float32(CODES[:, None] * first + inner)).clip(*validate.INT8)
    return PairLookup([(256, 1), (256,)], table.astype(int))


@pytest.mark.parametrize(
    "scales",
    [(0.31337, 0.72119, 3.4567), (1, 1, 0), (41.37, 0.01731, -9.21), (0, 0, 5), (-0.7311, 0, 99)],
)
def test_an_addition_is_separated(scales):
    pairs, codes = added(*scales), CODES.astype(np.int8)
    cheap = cheapest_binary(pairs)
    assert isinstance(cheap, Add)
    np.testing.assert_array_equal(evaluate(cheap, codes[:, None], codes), pairs.table)


def test_a_table_that_is_no_sum_of_two_terms_stays():
    nearly = added(0.31337, 0.72119, 3.4567).table.copy()
    nearly[100, 100] += 2
    for table in (added(0.5, 0.5, 0).table, np.outer(CODES, CODES) >> 8, nearly):
        pairs = PairLookup([(4,), (4,)], table)
        assert cheapest_binary(pairs) is pairs
