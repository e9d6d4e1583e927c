"""Views, typed movement, raw sums, formulas, matrix products, softmaxes and state."""

import numpy as np
import pytest

import bittrue
from bittrue import Conv2d, ExecutionError, InputError, Linear, Requant
from bittrue.golden.graph import Graph
from bittrue.golden.ops import expression as ex
from bittrue.golden.ops.elementwise import CODES, Add, Lookup, Mul, PairLookup
from bittrue.golden.ops.fixed_point import rescale
from bittrue.golden.ops.float_softmax import FloatSoftmax, ReciprocalSoftmax
from bittrue.golden.ops.formula import Formula, largest, total
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import Concat, Constant, Pad, Reshape, Transpose, view
from bittrue.golden.ops.reductions import ArgMax, Mean
from bittrue.golden.ops.softmax import Softmax
from bittrue.golden.ops.weighted import RawSums
from bittrue.rtlgen.configure.plan import plan
from bittrue.rtlgen.descriptor import Store
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Capacity, Options
from bittrue.tb.simulator import Simulator
from support.rtl import ARRANGEMENTS, Wiring, as_graph, attention, check, check_kernel, streaming

RANDOM = np.random.default_rng(5)
SCALE = Requant.from_scale(0.002)


def formulas():
    x, y = ex.operand(0, (3, 5, 4), np.int32), ex.operand(1, (5, 1), np.int16)
    wide, small = ex.operand(0, (7,), np.int64), ex.operand(1, (7,))
    by_channel = Requant.from_scale([0.3, 0.001, 2.5, 1e-6])
    yield "requantize", Formula(ex.clip(rescale(x, by_channel) + 3, -32768, 32767), np.int16)
    yield "broadcast", Formula(x * y - (x >> 3) + (y << 20), np.int64)
    yield "wraps", Formula(wide * wide + ex.wrap(wide, 37) - ex.wrap(wide, 1), np.int64)
    yield "shifts", Formula((wide << (small & 63)) - (wide >> (small >> 2 & 63)), np.int64)
    yield "choices", Formula(ex.select(x & 2, 1000, -77) + ex.select(x < y, x, y), np.int32)
    yield "bit length", Formula(ex.bit_length(ex.maximum(wide, 0)), np.int8)
    yield (
        "table",
        Formula(ex.constant(RANDOM.integers(-9999, 9999, 256)).take(small + 128), np.int16),
    )
    yield "gather", Formula(x.take((y & 31) + np.arange(3)), np.int32)
    yield "widens", Formula(small, np.int64)
    yield "sum", total(x * y, [0, 2], np.int32)
    yield "sum of all", total(x, [0, 1, 2], np.int8)
    yield "largest", largest(x, [1])
    yield "least", Formula(ex.minimum(y, ex.previous(np.int16)), np.int16, axes=[0], start=99)
    horner = ex.previous(np.int32) * 31 + x
    yield "in order", Formula(horner, np.int32, axes=[1], start=-5)
    yield "in order, alone", Formula(horner, np.int32, axes=[0, 1, 2], start=7)
    yield "wrapping largest", Formula(ex.maximum(ex.previous(np.int8), x), np.int8, axes=[2])
    yield "last", Formula(x, np.int16, axes=[1])


def others():
    shape = (2, 3, 4, 5)
    yield "reversed", view(shape, lambda x: x[:, ::-1, 1:, ::-2], np.int16)
    yield "tiled", view(shape, lambda x: np.broadcast_to(x[1, :, :1], (3, 6, 5)))
    yield "repeated", view(shape, lambda x: np.broadcast_to(x[..., 2:3], (2, 3, 4, 9)))
    yield "mean of rows", Mean((3, 2, 16), [0, 2], Requant.from_scale(1 / 48), 5, -3)
    yield "slice", view(shape, lambda x: x[1, 1:], np.int32)
    yield "eight axes", Transpose((2,) * 8, range(7, -1, -1), np.int16)
    for fill in (0, -1, 300):
        yield f"pad with {fill}", Pad(shape, [(1, 0), (0, 0), (2, 1), (0, 3)], fill, np.int16)
    yield "arg max with padded indices", ArgMax((3, 300, 2), 1, np.int64)
    yield "concat", Concat([(2, 3, 2), (2, 1, 2)], 1, dtype=np.int32)
    weights, bias = RANDOM.integers(-128, 128, (11, 3, 3, 5)), RANDOM.integers(-(2**30), 2**30, 11)
    conv = Conv2d(shape, weights, SCALE, padding="same", bias=bias, input_zero_point=-7)
    yield "raw convolution", RawSums(conv)
    yield "raw depthwise", RawSums(Conv2d(shape, weights[:5, ..., :1], SCALE, groups=5))
    yield "raw and short", RawSums(Linear((3, 1), RANDOM.integers(-128, 128, (300, 1)), SCALE))
    yield "matmul", MatMul([(3, 5, 9), (3, 9, 11)], (-3, 100), SCALE, 5)
    yield "transposed", MatMul([(4, 16), (8, 16)], (0, 0), SCALE, transposed=True)
    yield "batches", MatMul([(2, 1, 3, 2, 4), (3, 1, 4, 2)], (9, 0), SCALE, clamp=(-20, 90))
    for length in (1, 10, 37):
        yield f"softmax of {length}", Softmax((5, length), 0.05)
    yield "flat softmax", Softmax((2, 700), 0.0001)
    yield "float softmax", FloatSoftmax((6, 19), 0.04, 1 / 256, -128)
    yield "reciprocal softmax", ReciprocalSoftmax((6, 19), 0.6, 1 / 256, adds_half=True)


def shortcuts():
    """Graphs in which a layer takes no pass, as its neighbour does the work."""
    for transposed in (False, True):
        shapes = [(2, 1, 5, 4), (3, 7, 4) if transposed else (3, 4, 7)]
        add = Wiring(*shapes)
        x = add(MatMul(shapes, (-3, 100), SCALE, 5, transposed=transposed), 0, 1)
        x = add(Transpose((2, 3, 5, 7), (0, 1, 3, 2)), x)
        yield f"transposed product {transposed}", add.graph("product", (0, 1), (x,))
    add, shape, outputs = Wiring((3, 7)), (3, 7), []
    for order in (1, -1):
        shapes = [shape, (1,)][::order]
        for layer in (
            Add(shapes, [CODES * 3, -CODES], Requant.from_scale(0.3)),
            Mul(shapes, (3, -40), Requant.from_scale(0.01)),
            PairLookup(shapes, RANDOM.integers(-128, 128, (256, 256))),
        ):
            outputs.append(add(layer, *[0, add(Constant(37))][::order]))
    yield "scalars", add.graph("scalars", (0,), tuple(outputs))


LAYERS = dict([*formulas(), *others()])


@pytest.mark.parametrize(("options", "float_rule"), ARRANGEMENTS, ids=repr)
def test_each_gives_the_golden_bits_in_the_predicted_cycles(options, float_rule):
    graphs = {name: as_graph(layer) for name, layer in LAYERS.items()}
    add = Wiring((1, 2))
    joined = add(Concat([(1, 2)] * 2, 0, dtype=np.int32), 0, add(Constant([[1, -70000]], np.int32)))
    graphs["constant"] = add.graph("constant", (0,), (joined,))
    graphs |= dict(shortcuts())
    graphs |= {"attention": attention(6, 2, 5), "streaming": streaming()}
    designs = {n: generate(g, options, Capacity(float_rule=float_rule)) for n, g in graphs.items()}
    wrong = {}
    with Simulator(designs["attention"]) as simulator:
        for name, design in designs.items():
            try:
                check(simulator, design)
            except AssertionError as error:
                wrong[name] = str(error)
    assert not wrong, "\n".join(f"{name}: {error}" for name, error in wrong.items())


@pytest.mark.parametrize("graph", [attention(6, 2, 5), streaming()], ids=lambda graph: graph.name)
def test_as_a_fixed_design(graph):
    check_kernel(graph, Options(8))


def test_a_formula_engine_is_as_wide_as_its_ranges_need():
    x, y = ex.operand(0, (9,), np.int16), ex.operand(1, (9,))
    design = check_kernel(Formula(x * y + 5 >> 3, np.int32), Options(1, banks=2))
    engine = design.plan.hardware.engine
    assert (engine.formula_bits, engine.factor_bits, engine.instructions) == (24, 8, 4)
    assert not plan(attention(6, 2, 5), Options()).hardware.engine.formula_bits


def test_a_narrow_engine_indexes_a_wide_memory():
    add, x = Wiring((2000,)), ex.operand(0, (9,))
    nine = add(view((2000,), lambda x: x[-9:]), 0)
    looked_up = add(Formula(ex.constant(CODES[::-1]).take(x + 128), np.int8), nine)
    design = check_kernel(add.graph("narrow", (0,), (looked_up,)), Options(1))
    assert design.plan.hardware.engine.formula_bits < design.plan.hardware.pointer_bits


def test_layers_with_equal_constants_share_them():
    def depths(steps):
        layer = Linear((1, 8), np.arange(64).reshape(8, 8), SCALE)
        table = ex.constant(np.arange(256) // 2).take(ex.operand(0, (1, 8), np.int32) & 255)
        step = [RawSums(layer), Formula(table, np.int8), Lookup((1, 8), CODES[::-1])]
        stored = plan(Graph.chain(*step * steps), Options(4, in_lanes=1, banks=4, requantisers=1))
        return {**stored.constants.depths, Store.STRIDE: None}

    assert depths(1) == depths(5)


def test_slices_and_views_that_a_reader_can_follow_take_no_pass():
    add = Wiring((4, 6, 8))
    x = add(view((4, 6, 8), lambda x: x[1:3]), 0)
    x = add(view((2, 6, 8), lambda x: x[:, ::2, 3:7]), x)
    x = add(Linear((2, 3, 4), RANDOM.integers(-128, 128, (4, 4)), SCALE), x)
    x = add(Transpose((2, 3, 4), (2, 0, 1)), x)
    x = add(Reshape((4, 2, 3), (4, 6)), x)
    x = add(Formula(ex.operand(0, (4, 6)) >> 1, np.int8), x)
    x = add(view((4, 6), lambda x: x[::-1]), x)
    x = add(Lookup((4, 6), CODES[::-1]), x)
    design = check_kernel(add.graph("views", (0,), (x,)), Options(4))
    assert len(design.plan.passes) == 3


def test_scalars_and_the_transpose_of_a_product_take_no_pass():
    passes = [len(plan(graph, Options()).passes) for _, graph in shortcuts()]
    assert passes == [1 + 1 + 2 * 2 + 1, 1 + 2 * 2 + 1, 6 + 6]  # with loads and sends


@pytest.mark.parametrize(("tokens", "depth"), [(64, 32), (64, 64), (200, 32), (200, 64)])
def test_attention_keeps_half_of_64_multipliers_busy(tokens, depth):
    graph = attention(tokens, 4, depth)
    assert graph.macs / (64 * plan(graph, Options(64)).cycles) > 0.5


@pytest.mark.long
def test_state_over_the_stream_ports():
    design = generate(streaming(), Options(2, interface="axis"))
    with Simulator(design) as simulator:
        check(simulator, design)


@pytest.mark.parametrize("simulator", ["verilator", "icarus"])
def test_a_model_with_state_passes_as_a_whole(simulator):
    frames = RANDOM.integers(-128, 128, (3, 1, 3), np.int8)
    options = {"lanes": 8, "lut_lanes": 3}
    report = bittrue.simulate(
        streaming(), "rtl", input=frames, options=options, simulator=simulator
    )
    assert report.passed, str(report)


@pytest.mark.long
@pytest.mark.parametrize(
    "graph", [attention(3, 2, 3), as_graph(FloatSoftmax((2, 3), 0.04, 1 / 256, -128))]
)
def test_under_icarus(graph):
    report = bittrue.simulate(graph, "rtl", lanes=4, simulator="icarus")
    assert report.passed, str(report)


@pytest.mark.long
def test_the_bench_sees_a_reset_that_leaves_state_alone():
    design = generate(streaming(), Options(8))
    reset = "after_reset_q <= rst_i || (after_reset_q && !done_o);"
    once = """after_reset_q <= !ran_q;
  logic ran_q = 0;
  always @(posedge clk_i) ran_q <= ran_q || (done_o && !rst_i);"""
    assert reset in design.sources["bt_core.sv"]
    design.sources["bt_core.sv"] = design.sources["bt_core.sv"].replace(reset, once)
    with Simulator(design) as simulator, pytest.raises(ExecutionError, match="after a reset"):
        check(simulator, design)


def test_a_formula_with_too_many_axes_is_refused_by_name():
    odd, even = ex.operand(0, (2, 1) * 5), ex.operand(1, (1, 2) * 5)
    with pytest.raises(InputError, match=r"layer 0 \(formula\): its axes need more than"):
        generate(as_graph(Formula(odd + even, np.int8)), Options())
