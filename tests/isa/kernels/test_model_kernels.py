"""The kernels of whole models' other layers, against the golden model and before the judges."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings

from bittrue.errors import InputError
from bittrue.golden.ops.elementwise import Lookup
from bittrue.golden.ops.float_softmax import FloatSoftmax
from bittrue.golden.ops.movement import Concat
from bittrue.golden.ops.reductions import AveragePool, Mean
from bittrue.golden.ops.softmax import Softmax
from bittrue.golden.ops.weighted import Linear
from bittrue.golden.quant.rounding import FLOAT_RULES, Requant
from bittrue.isa.compile import compile_layer
from bittrue.strategies.operators import KINDS, codes, with_operands
from support.programs import check_layer, every_target


@every_target
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "weighted"])
def test_random_layers(kind, target):
    seen = []

    @settings(max_examples=6, phases=[Phase.generate])
    @given(KINDS[kind])
    def run(case):
        seen.append(case)
        check_layer(*case, target, judged=len(seen) == 3)

    run()


def sums_beside_ties(rule):
    """(sum, scale) whose product is within a few units in the last place of a tie."""
    random, float_type = np.random.default_rng(1), np.dtype(rule).type
    count = 6000
    sums = np.exp2(random.uniform(0, 31, count)).astype(np.int64) * random.choice([-1, 1], count)
    sums[::5] = sums[::5] >> 7 << 7 | 64  # ties of the sum's own rounding, above 2**30
    ties = np.floor(np.exp2(random.uniform(0, 7, count))) - 0.5
    scales = float_type(ties / np.abs(sums))
    return sums, scales + np.spacing(scales) * random.integers(-2, 3, count).astype(float_type)


@every_target
@pytest.mark.parametrize("rule", FLOAT_RULES)
def test_float_rules_beside_ties(rule, target):
    sums, scales = sums_beside_ties(rule)
    layer = Linear(
        (3, 1), np.ones((len(sums), 1), int), Requant.from_scale(scales, rule), bias=sums
    )
    program = check_layer(layer, [np.int8([[0], [1], [-1]])], target, judged=True)
    assert "multiplier" not in program.constants


@every_target
def test_a_float32_product_only_just_too_large_to_become_a_tie(target):
    sums = np.arange(2**23 + 9, 2**23 + 2**20, 257)
    multipliers = (2**47 + 2**23) // sums + 1
    layer = Linear(
        (1, 1), np.ones((len(sums), 1), int), Requant(multipliers, 24, "float32"), bias=sums
    )
    check_layer(layer, [np.int8([[0]])], target)


@every_target
def test_a_proved_stand_in_replaces_the_float_rule(target):
    layer = Linear((256, 1), [[1], [3]], Requant.from_scale([0.37109, 0.1234567], "float64"))
    program = check_layer(layer, [np.arange(-128, 128, dtype=np.int8)[:, None]], target)
    assert "multiplier" in program.constants


@every_target
def test_a_mean_whose_sums_pass_24_bits(target):
    layer = Mean((8, 70_000), [1], Requant.from_scale(6.1e-6, "float32"), -128)
    lowest = np.array([-128, 0, 100, 110, 115, 120, 125, 127])[:, None]
    x = np.random.default_rng(0).integers(lowest, 128, layer.input_shape).astype(np.int8)
    check_layer(layer, [x], target)


@every_target
def test_an_average_rounds_ties_away_from_zero(target):
    x = np.zeros((1, 2, 3, 256), np.int8)
    x[0, 0, 0] = np.arange(-128, 128)
    check_layer(AveragePool(x.shape, (2, 3), padding="same"), [x], target)


@every_target
def test_a_concat_of_more_operands_than_there_are_registers(target):
    random, count = np.random.default_rng(0), 29 if target == ("air",) else 140
    tables = [codes(random, 256) if n % 3 else None for n in range(count)]
    layer = Concat([(2, 1 + n % 4, 3) for n in range(count)], 1, tables)
    check_layer(*with_operands(random, layer), target, judged=True)


def test_more_buffers_than_metal_can_bind_are_refused():
    with pytest.raises(InputError, match="needs 32 buffers, over the limit of 31 in air"):
        compile_layer(Concat([(1,)] * 31, 0), "air")


@every_target
def test_an_operators_name_reaches_no_file(target):
    def files(kind):
        return compile_layer(Lookup((4,), np.zeros(256, int), kind), *target).files()

    assert files('a"\n; ret') == files("tanh")


SOFTMAXES = {
    "fixed": Softmax((3000, 10), 0.06),
    "fixed-steep": Softmax((2, 70, 3), 1.9),
    "fixed-one": Softmax((1, 1), 0.1),
    "fixed-saturated-sum": Softmax((40, 5000), 0.02),
    "float": FloatSoftmax((3000, 10), 0.06, 1 / 256, -128),
    "float-denormal": FloatSoftmax((2, 200, 2), 0.9, 1 / 255, -128),
    "float-one": FloatSoftmax((1, 1), 0.1, 1 / 256, -100),
    "float-ties": FloatSoftmax((200, 6), 0.1, 1 / 64.5, 0),
    "float-long": FloatSoftmax((300, 700), 0.01, 2**-16, -128),
}


def softmax_input(shape):
    """Rows that range from all equal to widely spread."""
    random = np.random.default_rng(0)
    spread = random.choice([1, 2, 20, 256], (*shape[:-1], 1))
    return (127 - random.integers(0, spread, shape)).astype(np.int8)


@every_target
@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax(name, target):
    layer = SOFTMAXES[name]
    check_layer(
        layer, [softmax_input(layer.input_shape)], target, judged=name in ("fixed", "float")
    )


@every_target
def test_every_rounding_of_a_float_softmaxs_sum_counts(target):
    """In a row of equal codes only the sum's rounding errors decide a tie."""
    for length in (6, 10, 14, 22, 30):
        layer = FloatSoftmax((1, length), 0.1, 1 / (length * 3 // 2 + 0.5), 0)
        check_layer(layer, [np.zeros(layer.input_shape, np.int8)], target)


@pytest.mark.parametrize("kind", [Softmax, FloatSoftmax])
def test_a_softmax_is_linear_in_its_row(kind):
    from bittrue.sim.run import run

    def instructions(length):
        layer = kind((1, length), 0.1) if kind is Softmax else kind((1, length), 0.1, 1 / 256, 0)
        program, x = compile_layer(layer, "ptx"), softmax_input((1, length))
        buffers = {**program.constants, "x": x, "y": x.copy()}
        return run(program.text, "ptx", program.launch, buffers).instructions

    assert instructions(1000) <= 10 * instructions(100)
