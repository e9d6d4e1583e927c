"""Every kind of layer, alone and in graphs, in every arrangement of the datapath."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bittrue import Conv2d, InputError, Linear, Requant
from bittrue.golden.graph import Graph, Node, Stored
from bittrue.golden.ops.elementwise import CODES, Add, Lookup, Mul, PairLookup
from bittrue.golden.ops.movement import Concat, Constant, Pad, Reshape, Transpose
from bittrue.golden.ops.reductions import ArgMax, AveragePool, MaxPool, Mean
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Capacity, Options
from bittrue.rtlgen.schedule.program import Schedule, allocate
from bittrue.strategies import cases
from bittrue.strategies.operators import any_layer
from bittrue.tb.simulator import Simulator
from bittrue.tb.verilator.lint import lint
from support.rtl import ARRANGEMENTS, Wiring, as_graph, check, check_kernel
from support.slow import long


def everything():
    """Two inputs, three outputs, a skip connection and every unit."""
    random, shape = np.random.default_rng(0), (1, 6, 5, 7)
    add = Wiring(shape, (1, 1, 5, 1))
    shapes = add.shapes
    weights, half = random.integers(-128, 128, (7, 3, 3, 7)), Requant.from_scale(0.47)
    x = add(Conv2d(shape, weights, Requant.from_scale(0.001), padding="same"), 0)
    x = add(Mul([shape, shapes[1]], (3, -4), Requant.from_scale(0.01)), x, 1)
    x = add(Lookup(shape, random.permutation(CODES)), x)
    x = add(Add([shape, shape], [CODES * 2, -CODES], half), x, 0)
    scalars = add(Constant(random.integers(-128, 128, 7)))
    x = add(PairLookup([shape, (7,)], random.integers(-128, 128, (256, 256))), x, scalars)
    largest = add(MaxPool(shape, 3, padding="same"), x)
    average = add(AveragePool(shape, (2, 3), padding="same"), x)
    x = add(Concat([shape, shape], 2, [None, CODES[::-1]]), largest, average)
    x = add(Pad(shapes[x], [(0, 0), (1, 0), (0, 2), (2, 1)], fill=-9), x)
    x = add(Transpose(shapes[x], (0, 3, 1, 2)), x)
    x = add(Mean(shapes[x], [2], Requant.from_scale(1 / 7), 5, -3), x)
    x = add(Reshape(shapes[x], (10, 12)), x)
    index = add(ArgMax(shapes[x], 1, np.int64), x)
    stored = {t: Stored(t, shapes[t], unsigned=True) for t in (1, largest)}
    return Graph("everything", shapes, tuple(add.nodes), (0, 1), (index, largest, x), stored)


@pytest.mark.parametrize(
    ("options", "float_rule"),
    [each if each[0].lanes == 24 else long(*each) for each in ARRANGEMENTS],  # a build for each
    ids=repr,
)
def test_every_arrangement_gives_the_golden_bits_in_the_predicted_cycles(options, float_rule):
    capacity = Capacity(float_rule=float_rule)
    first = generate(everything(), options, capacity)
    assert lint(first) == ""
    with Simulator(first) as simulator:
        check(simulator, first)

        @settings(max_examples=80)
        @given(any_layer() | cases().map(lambda case: (case.layer, [case.input])))
        def agrees(case):
            layer, operands = case
            rule = layer.requant.rule if layer.requant else ""
            if operands and (rule == float_rule or "float" not in rule):
                check(simulator, generate(as_graph(layer), options, capacity), *operands)

        agrees()


@pytest.mark.parametrize("lanes", [1, 12])
def test_a_graph_with_every_unit_as_a_fixed_design(lanes):
    check_kernel(everything(), Options(lanes))


def test_unsigned_tensors_cross_the_ports_as_the_model_stores_them():
    stored = {tensor: Stored(tensor, (1, 3), unsigned=True) for tensor in (0, 1)}
    relu = Node(0, Lookup((1, 3), np.maximum(CODES, 0)), (0,), 1)
    design = generate(
        Graph("relu", {0: (1, 3), 1: (1, 3)}, (relu,), (0,), (1,), stored), Options(1)
    )
    with Simulator(design) as simulator:
        run = simulator.run(np.uint8([[5, 128, 250]]).view(np.int8))
    assert run.outputs.view(np.uint8).tolist() == [[128, 128, 250]]


@pytest.mark.parametrize("rule", ["float32", "float64"])
def test_float_rules_are_exact_on_both_sides_of_every_tie(rule):
    """Each channel's sums straddle a tie, which some scales hit within a float's last place."""
    random = np.random.default_rng(3)
    ties = random.choice([*range(-128, 127), *[-2, -1, 0, 1] * 30], 1500) + 0.5
    sums = np.copysign(np.rint(2 ** random.uniform(0, 30.9, ties.size)), ties)
    unit = 2.0 ** {"float32": -24, "float64": -53}[rule]
    scales = ties / sums * (1 + unit * random.integers(-2, 3, ties.size))
    weights, requant = np.ones((ties.size, 1), int), Requant.from_scale(scales, rule)
    layer = Linear((256, 1), weights, requant, bias=sums.astype(int))
    design = check_kernel(layer, Options(2), CODES.astype(np.int8)[:, None])
    assert f".FloatBits({requant.fraction_bits})" in design.sources["linear_kernel.sv"]


def test_a_float_rule_that_is_proved_equal_to_an_integer_one_costs_no_hardware():
    layer = Linear((1, 4), np.ones((2, 4), int), Requant.from_scale(0.0123, "float64"))
    assert ".FloatBits(0)" in check_kernel(layer, Options(2)).sources["linear_kernel.sv"]


def test_a_layer_with_too_many_axes_is_refused_by_name():
    layer = Mean((2,) * 8, [0, 2, 4, 6], Requant.from_scale(1 / 16), 0, 0)
    with pytest.raises(InputError, match=r"cannot run layer 0 \(mean\): its axes need more"):
        generate(layer, Options())


@given(st.lists(st.tuples(st.integers(1, 50), st.integers(0, 9), st.integers(1, 5)), min_size=1))
def test_tensors_that_live_together_never_share_a_byte(tensors):
    sizes = {n: size for n, (size, _, _) in enumerate(tensors)}
    lifetimes = {n: range(born, born + span) for n, (_, born, span) in enumerate(tensors)}
    addresses = allocate(sizes, lifetimes)
    for time in range(15):
        live = [n for n in sizes if time in lifetimes[n]]
        held = [addresses[n] + byte for n in live for byte in range(sizes[n])]
        assert len(held) == len(set(held))


def test_a_chain_reuses_the_memory_of_dead_tensors():
    layer = Lookup((1, 100), CODES)
    assert Schedule(Graph.chain(*[layer] * 9)).activation_bytes == 200
