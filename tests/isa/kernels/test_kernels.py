"""The generated kernels, against the golden model and before the outside judges."""

import numpy as np
import pytest

from bittrue.errors import InputError
from bittrue.golden.ops.base import NoAccumulator
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant.rounding import FRACTION_BITS, SHIFTS, Requant
from bittrue.golden.reference import evaluate
from bittrue.isa.compile import compile_layer
from support.judges import RejectedError
from support.kernel_cases import CASES, build
from support.programs import every_target, every_text_target, execute, judge


def check(layer, x, target):
    expected = evaluate(layer, x)
    got = execute(compile_layer(layer, *target), target[0], expected, x=x)
    np.testing.assert_array_equal(got, expected)


@every_target
@pytest.mark.parametrize("name", CASES)
def test_a_kernel_equals_the_golden_model(name, target):
    check(*build(name), target)


def boundary_channels(rule, shifts):
    """(sum, multiplier, shift) with the sum near a rounding step or an end of int32."""
    bits = FRACTION_BITS[rule]
    for shift in shifts:
        for multiplier in (0, 1, 2 ** (bits - 1), 2**bits * 5 // 7, 2**bits - 1):
            steps = [int(y * 2 ** (bits + shift) / max(multiplier, 1)) for y in (-3.5, 0.5, 99.5)]
            for total in [*steps, -(2**31), 2**31 - 1, 2**29 + 12345]:
                yield max(-(2**31), min(total, 2**31 - 1)), multiplier, shift


def around_each_sum(sums, requant):
    """A layer and an input that add -3 to 3 to each sum, so those at the ends wrap."""
    x = np.arange(-3, 4, dtype=np.int8)[:, None]
    weights = np.ones((len(sums), 1), int)
    return Linear(x.shape, weights, requant, bias=sums, output_zero_point=-9), x


@every_target
@pytest.mark.parametrize("rule", FRACTION_BITS)
@pytest.mark.parametrize("span", [SHIFTS, (SHIFTS[0], 0), (0, SHIFTS[1])])
def test_per_channel_rounding_at_ties_and_far_outside_int32(rule, span, target):
    sums, multipliers, shifts = np.array([*boundary_channels(rule, range(span[0], span[1] + 1))]).T
    check(*around_each_sum(sums, Requant(multipliers, shifts, rule)), target)


@every_target
@pytest.mark.parametrize("rule", FRACTION_BITS)
@pytest.mark.parametrize("shift", [SHIFTS[0], -1, 0, 1, SHIFTS[1]])
def test_per_tensor_rounding_with_its_constants_folded(rule, shift, target):
    sums, multipliers, _ = np.array([*boundary_channels(rule, [shift])]).T
    for multiplier in np.unique(multipliers):
        check(*around_each_sum(sums, Requant(multiplier, shift, rule)), target)


@every_text_target
@pytest.mark.parametrize("name", CASES)
def test_the_judge_accepts_a_kernel(name, target):
    judge(compile_layer(build(name)[0], *target).text, *target)


@pytest.mark.parametrize(
    ("target", "right", "wrong"),
    [
        (("ptx",), "mad.lo.s32", "mad.s32"),
        (("ptx",), ".reg .b64 %rd", ".reg .b32 %rd"),
        (("rdna", "gfx1100"), "s[0:1], 0x8", "s[1:2], 0x8"),
        (("rdna", "gfx1100"), ".kernarg_segment_align: 8", ".kernarg_segment_align: wide"),
        (("rdna", "gfx1030"), "global_load_sbyte", "global_load_i8"),
        (("rdna", "gfx1030"), "offset:7", "offset:2048"),
        (("air",), "[ 0, %entry ]", "[ 0, %loop.0 ]"),
        (("air",), "sext i8", "sext i16"),
    ],
)
def test_the_judge_rejects_a_broken_kernel(target, right, wrong):
    text = compile_layer(build("same")[0], *target, path="plain").text
    assert right in text
    with pytest.raises(RejectedError):
        judge(text.replace(right, wrong), *target)


@pytest.mark.parametrize("bits", [8, 4, 2])
def test_depthwise_weights_stay_packed(bits):
    weights = np.ones((16, 3, 3, 1), int)
    layer = Conv2d((1, 4, 4, 16), weights, Requant(1, 0), groups=16, weight_bits=bits)
    assert compile_layer(layer, "ptx").constants["w"].nbytes == weights.size * bits // 8


@every_target
@pytest.mark.parametrize(
    ("input_shape", "weight_shape"),
    [((1, 8192, 8192, 1), (1, 1, 1, 1)), ((1, 31, 31, 1023), (3, 31, 31, 1023))],
)
def test_a_huge_layer_has_short_code_and_a_legal_grid(input_shape, weight_shape, target):
    layer = Conv2d(input_shape, np.ones(weight_shape, np.int8), Requant(1, 0))
    program = compile_layer(layer, *target)
    assert program.text.count("\n") < 500
    assert program.launch.grid[0] * program.launch.block[0] < 2**31
    assert program.launch.grid[1:] == (1, 1)


@every_target
def test_a_layers_name_reaches_no_file(target):
    def files(name):
        return compile_layer(Linear((1, 2), [[1, 2]], Requant(1, 0), name=name), *target).files()

    assert files('a/b"\n; ret é') == files("plain")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (("spirv",), "the ISA must be one of ptx, sass, rdna, air, not 'spirv'"),
        (("rdna", "gfx900"), "unknown arch 'gfx900'"),
    ],
)
def test_an_unknown_target_is_refused(target, message):
    with pytest.raises(InputError, match=message):
        compile_layer(build("linear")[0], *target)


def test_a_layer_without_a_kernel_is_refused():
    class Sort(NoAccumulator):
        kind = "sort"

    with pytest.raises(InputError, match="there is no plain GPU kernel for a sort layer"):
        compile_layer(Sort(), "ptx")
