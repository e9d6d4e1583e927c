"""Split a concatenation into levels, if it has more operands than a GPU kernel can take."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from bittrue.golden.graph import Graph, Node
from bittrue.golden.ops.movement import Concat

_MOST_OPERANDS = 29  # with the output and the tables, Metal's 31 buffers


def with_short_joins(graph: Graph) -> Graph:
    spare = count(max(*graph.shapes, *graph.stored) + 1)
    nodes = tuple(part for node in graph.nodes for part in _in_groups(node, spare))
    shapes = {node.output: node.layer.output_shape for node in nodes} | dict(graph.shapes)
    return graph if len(nodes) == len(graph.nodes) else replace(graph, nodes=nodes, shapes=shapes)


def _in_groups(node: Node, spare: Iterator[int]) -> Iterator[Node]:
    layer = node.layer
    if not isinstance(layer, Concat) or len(node.inputs) <= _MOST_OPERANDS:
        yield node
        return
    groups = []
    for first in range(0, len(node.inputs), _MOST_OPERANDS):
        own = slice(first, first + _MOST_OPERANDS)
        part = Concat(layer.input_shapes[own], layer.axis, layer.tables[own], layer.input_dtype)
        groups.append(Node(node.index, part, node.inputs[own], next(spare)))
    yield from groups
    joined = Concat([g.layer.output_shape for g in groups], layer.axis, dtype=layer.input_dtype)
    yield from _in_groups(
        replace(node, layer=joined, inputs=tuple(g.output for g in groups)), spare
    )
