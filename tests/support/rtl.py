"""Holds generated RTL to the golden model and to the cycle model."""

import numpy as np

from bittrue.golden.graph import Graph, Node, State
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import CODES, Lookup
from bittrue.golden.ops.expression import operand
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import Concat, Constant, Reshape, Transpose, View, view
from bittrue.golden.ops.softmax import Softmax
from bittrue.golden.ops.weighted import Linear, RawSums
from bittrue.golden.quant.rounding import Requant
from bittrue.golden.reference import evaluate_graph
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Options
from bittrue.tb.simulator import Simulator
from bittrue.tb.verilator.lint import lint

ARRANGEMENTS = [
    (Options(1), "float32"),
    (Options(7, requantisers=4), "float64"),
    (Options(24, in_lanes=8, requantisers=1), "float32"),
    (Options(128, in_lanes=1, requantisers=8), None),
]


class Wiring:
    """Builds a graph. Tensors are numbered from the given sources on."""

    def __init__(self, *sources):
        self.shapes, self.nodes = dict(enumerate(sources)), []

    def __call__(self, layer, *inputs):
        self.shapes[len(self.shapes)] = layer.output_shape
        self.nodes.append(Node(len(self.nodes), layer, inputs, len(self.shapes) - 1))
        return self.nodes[-1].output

    def graph(self, name, inputs, outputs, state=()):
        return Graph(name, self.shapes, tuple(self.nodes), inputs, outputs, state=state)


def attention(tokens, heads, depth):
    """Self-attention with its four projections."""
    random, width = np.random.default_rng(4), heads * depth
    add, split = Wiring((tokens, width)), (tokens, heads, depth)

    def scale(terms):
        return Requant.from_scale(0.01 / np.sqrt(terms))

    def project(x):
        weights = random.integers(-127, 128, (width, width))
        return add(Linear((tokens, width), weights, scale(width), input_zero_point=3), x)

    q, k, v = (
        add(Transpose(split, axes), project(0)) for axes in [(1, 0, 2), (1, 2, 0), (1, 0, 2)]
    )
    x = add(MatMul([add.shapes[q], add.shapes[k]], (2, -5), scale(depth)), q, k)
    x = add(Softmax(add.shapes[x], 0.1), x)
    x = add(MatMul([add.shapes[x], add.shapes[v]], (-128, 4), scale(8)), x, v)
    x = add(Transpose(add.shapes[x], (1, 0, 2)), x)
    return add.graph("attention", (0,), (project(x),))


def streaming():
    """A sliding window, a running total, and two states that swap places at every frame."""
    add = Wiring((1, 3), (4, 3), (1, 3), (2,), (2,))
    window = add(Concat([(4, 3), (1, 3)], 0), 1, 0)
    newest = add(view((5, 3), lambda x: x[1:]), window)
    weights = np.random.default_rng(6).integers(-128, 128, (3, 15))
    sums = add(RawSums(Linear((1, 15), weights, Requant.from_scale(1))), window)
    terms = [operand(n, (1, 3), np.int32) for n in range(2)]
    running = add(Formula(terms[0] + terms[1], np.int32), sums, 2)
    swapped = add(Lookup((2,), CODES[::-1]), 3)
    state = (
        State(1, newest, np.full((4, 3), -9, np.int8)),
        State(2, running, np.int32([[1, -70000, 3]])),
        State(3, add(Reshape((2,), (2,)), 4), np.int8([5, 6])),
        State(4, add(Reshape((2,), (2,)), 3), np.int8([7, 8])),
    )
    return add.graph("streaming", (0,), (running, swapped), state)


def as_graph(model):
    if not isinstance(model, Layer):
        return model
    shapes = dict(enumerate([*model.input_shapes, model.output_shape]))
    *inputs, output = shapes
    node = Node(0, model, tuple(inputs), output)
    return Graph(model.name, shapes, (node,), tuple(inputs), (output,))


def random_inputs(graph, samples):
    """Wide values come in every magnitude."""
    random, inputs = np.random.default_rng(2), {}
    for tensor in graph.inputs:
        limits, shape = np.iinfo(graph.dtype(tensor)), (samples, *graph.shapes[tensor])
        values = random.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)
        inputs[tensor] = values >> random.integers(0, limits.bits - 7, shape, limits.dtype)
    return inputs


def check(simulator, design, *operands):
    """Every stored tensor must match, for the given inputs or else for random ones."""
    graph = design.streams.program.graph
    samples = 4 if graph.state else 1
    inputs = random_inputs(graph, samples)
    if operands:
        inputs = {tensor: x[None] for tensor, x in zip(graph.inputs, operands, strict=True)}
    given = design.streams.input(inputs, samples)
    run = simulator.run(given, design)
    got, expected = (
        design.streams.tensors(given, run.probed, run.outputs),
        evaluate_graph(graph, inputs),
    )
    for tensor in {
        *got,
        *(
            n.output
            for n in graph.nodes
            if not isinstance(n.layer, View | Reshape | Constant | MatMul)
        ),
    }:
        np.testing.assert_array_equal(got[tensor], expected[tensor], f"tensor {tensor}")
    np.testing.assert_equal(set(run.cycles), {design.cycles})


def check_kernel(model, options, *operands):
    design = generate(as_graph(model), options)
    assert lint(design) == ""
    with Simulator(design) as simulator:
        check(simulator, design, *operands)
    return design
