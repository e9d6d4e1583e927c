import numpy as np
import pytest

from bittrue.golden.ops.weighted import Conv2d
from bittrue.golden.quant.rounding import Requant
from bittrue.golden.reference import evaluate
from bittrue.isa.builder import Builder
from bittrue.isa.compile import compile_layer, compile_plan
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import KernelPlan
from bittrue.isa.sass.cubin import write_cubin
from bittrue.isa.sass.parse import parse_function
from bittrue.sim.run import run
from support.kernel_cases import CASES, build
from support.sass_paths import faults
from support.sass_tools import READERS, inspect, meaning


@pytest.mark.parametrize("case", CASES)
def test_the_listing_is_safely_scheduled_and_assembles_to_the_cubin(case):
    program = compile_layer(build(case)[0], "sass")
    parsed = parse_function(program.text, program.launch.kernel)
    assert faults(parsed) == set()
    assert write_cubin(parsed, program.launch) == program.files()["kernel.cubin"]


@pytest.mark.parametrize(
    ("case", "reader"),
    [("same", "cuobjdump"), ("ternary", "nvdisasm"), ("scale-near-one", "cuobjdump")],
)
def test_nvidias_listing_of_the_cubin_is_ours_and_computes_the_layer(case, reader):
    layer, x = build(case)
    program = compile_layer(layer, "sass")
    name = program.launch.kernel
    theirs = inspect(program.files()["kernel.cubin"], *READERS[reader])
    assert meaning(parse_function(theirs, name)) == meaning(parse_function(program.text, name))
    buffers = {**program.constants, "x": x, "y": np.zeros(layer.output_shape, np.int8)}
    outcome = run(theirs, "sass", program.launch, buffers)
    np.testing.assert_array_equal(outcome.buffers["y"], evaluate(layer, x))


@pytest.mark.parametrize("path", ["tensor", "tiled", "dot"])
def test_each_tuned_path_is_safely_scheduled_and_read_back_by_nvdisasm(path):
    weights = np.random.default_rng(0).integers(-128, 128, (32, 3, 3, 32))
    layer = Conv2d((1, 16, 16, 32), weights, Requant.from_scale(0.001), padding=1)
    program = compile_layer(layer, "sass", path=path)
    ours = parse_function(program.text, program.launch.kernel)
    assert faults(ours) == set()
    theirs = inspect(program.files()["kernel.cubin"], *READERS["nvdisasm"])
    assert meaning(parse_function(theirs, program.launch.kernel)) == meaning(ours)


def test_guards_nest_whichever_block_computed_the_condition():
    k = Builder("nest", threads=32)
    x, y = k.array("x", Element.INT32), k.array("y", Element.INT32, writable=True)
    with k.each_thread() as index:
        total, odd = k.variable("total", 100), (index & 1).equals(1)
        with k.when(index < 20):
            with k.when(odd), k.loop(3):
                total.set(total + k.load(x, index))
            with k.when(index > 9):
                total.set(total + 1000)
        k.store(y, index, total)
    program = compile_plan(KernelPlan(k.finish(), {}), "sass")
    assert faults(parse_function(program.text, "nest")) == set()
    buffers = {"x": np.arange(20, dtype=np.int32), "y": np.zeros(32, np.int32)}
    expected = [100 + (n < 20) * (n % 2 * 3 * n + (n > 9) * 1000) for n in range(32)]
    assert run(program.text, "sass", program.launch, buffers).buffers["y"].tolist() == expected
