"""AIR's kernel on asynchronous copies, against the golden model and LLVM's verifier."""

import re
from dataclasses import replace

import numpy as np
import pytest

from bittrue.errors import ExecutionError, InputError
from bittrue.golden.importers.load import load
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant.rounding import FLOAT_RULES, FRACTION_BITS, Requant
from bittrue.golden.reference import accumulators, evaluate
from bittrue.isa.compile import compile_layer
from bittrue.sim.run import run
from support.programs import execute, judge

RULES = sorted({*FRACTION_BITS, *FLOAT_RULES})


def build(kind, input_shape, weight_shape, seed=0, rule="q0.31", bits=8, **options):
    """A layer and an input. Its scales keep most outputs off the clamp."""
    rng, limit = np.random.default_rng(seed), 2 ** (bits - 1)
    weights = rng.integers(-limit, limit, weight_shape)
    x = rng.integers(-128, 128, input_shape, np.int8)
    options = {"input_zero_point": -7, "weight_bits": bits, **options}
    options["bias"] = rng.integers(-40 * limit, 40 * limit, len(weights))
    sums = accumulators(kind(input_shape, weights, Requant(1, 0), **options), x)
    scales = 50 / max(abs(sums).mean(), 1) * rng.uniform(0.3, 1.2, len(weights))
    return kind(input_shape, weights, Requant.from_scale(scales, rule), **options), x


def check(layer, x):
    program, expected = compile_layer(layer, "air", path="async"), evaluate(layer, x)
    judge(program.text, "air")
    np.testing.assert_array_equal(execute(program, "air", expected, x=x), expected)
    return program


@pytest.mark.parametrize("seed", range(45))
def test_a_random_convolution_equals_the_golden_model(seed):
    rng = np.random.default_rng(seed)
    depth, outputs = 4 * rng.choice([1, 2, 3, 4, 8]), rng.integers(1, 45)
    bits = (8, 4, 2)[seed % 3]
    limit = 2 ** (bits - 1)
    layer, x = build(
        Conv2d,
        (rng.integers(1, 3), *rng.integers(5, 12, 2), depth),
        (outputs, *rng.integers(1, 4, 2), depth),
        seed,
        RULES[seed // 3 % len(RULES)],
        bits,
        stride=rng.integers(1, 4, 2),
        dilation=rng.integers(1, 3, 2),
        padding=rng.integers(0, 4, 4),
        input_zero_point=int(rng.choice([-128, -7, 0, 127])),
        weight_zero_point=rng.integers(-limit, limit, outputs) * (seed % 2),
        output_zero_point=int(rng.integers(-20, 20)),
    )
    check(layer, x)


@pytest.mark.parametrize(
    ("kind", "input_shape", "weight_shape", "copies"),
    [
        (Linear, (19, 40), (70, 40), 2),
        (Linear, (1, 64), (530, 64), 1),  # one pixel has nobody to share its weights with
        (Linear, (5, 8000), (6, 8000), 1),  # a smaller tile, and no room for the weights
        (Linear, (2, 32768), (3, 32768), 1),
        (Conv2d, (3, 3, 3, 4), (1, 3, 3, 4), 1),
    ],
)
def test_weights_are_staged_when_shared_and_small(kind, input_shape, weight_shape, copies):
    program = check(*build(kind, input_shape, weight_shape, weight_zero_point=-128))
    assert len(re.findall("call .*async_copy_2d", program.text)) == copies


@pytest.mark.parametrize("step", ["wait_simdgroup_events", "wg.barrier"])
def test_the_hazard_checks_miss_neither_the_wait_nor_the_barrier(step):
    layer, x = build(Conv2d, (1, 8, 8, 8), (32, 3, 3, 8), padding="same")
    program = check(layer, x)
    listing = replace(program.listing, text=re.sub(f".*call void @air.{step}.*", "", program.text))
    with pytest.raises(ExecutionError):
        execute(replace(program, listing=listing), "air", evaluate(layer, x), x=x)


@pytest.mark.parametrize(
    ("isa", "depth", "groups"), [("ptx", 8, 1), ("air", 6, 1), ("air", 8, 2), ("air", 32772, 1)]
)
def test_a_layer_that_does_not_suit_is_refused(isa, depth, groups):
    layer, _ = build(Conv2d, (1, 2, 2, depth), (4, 1, 1, depth // groups), groups=groups)
    with pytest.raises(InputError, match="the async path does not suit"):
        compile_layer(layer, isa, path="async")


def test_a_large_layer_takes_it_and_needs_under_half_the_plain_loops_instructions():
    layer, x = build(Conv2d, (1, 32, 32, 32), (32, 3, 3, 32), padding="same")
    expected, counts = evaluate(layer, x), {}
    for path in (None, "plain"):
        program = compile_layer(layer, "air", path=path)
        buffers = {**program.constants, "x": x, "y": ~expected}
        result = run(program.text, "air", program.launch, buffers)
        np.testing.assert_array_equal(result.buffers["y"], expected)
        counts[program.path] = result.instructions
    assert 2 * counts["async"] <= counts["plain"]


def test_the_built_in_convolution_takes_it():
    assert compile_layer(load("conv2d").nodes[0].layer, "air").path == "async"
