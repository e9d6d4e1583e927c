"""Holds generated RTL to the golden model and to the cycle model."""

import numpy as np

from bittrue.golden.graph import Graph, Node
from bittrue.golden.ops.base import Layer
from bittrue.golden.reference import evaluate_graph
from bittrue.rtlgen.generate import generate
from bittrue.tb.simulator import Simulator
from bittrue.tb.verilator.lint import lint


def as_graph(model):
    if not isinstance(model, Layer):
        return model
    shapes = dict(enumerate([*model.input_shapes, model.output_shape]))
    *inputs, output = shapes
    node = Node(0, model, tuple(inputs), output)
    return Graph(model.name, shapes, (node,), tuple(inputs), (output,))


def check(simulator, design, *operands):
    """Every tensor must match, for the given inputs or else for random ones."""
    graph, random = design.streams.program.graph, np.random.default_rng(2)
    operands = operands or [
        random.integers(-128, 128, graph.shapes[t], np.int8) for t in graph.inputs
    ]
    inputs = {tensor: x[None] for tensor, x in zip(graph.inputs, operands, strict=True)}
    given = design.streams.input(inputs, samples=1)
    run = simulator.run(given, design)
    got = design.streams.tensors(given, run.probed, run.outputs)
    for tensor, expected in evaluate_graph(graph, inputs).items():
        np.testing.assert_array_equal(got[tensor], expected, f"tensor {tensor}")
    np.testing.assert_equal(run.cycles[0], design.cycles)


def check_kernel(model, options, *operands):
    design = generate(as_graph(model), options)
    assert lint(design) == ""
    with Simulator(design) as simulator:
        check(simulator, design, *operands)
    return design
