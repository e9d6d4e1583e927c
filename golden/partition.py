"""Split a model into the layers that the host runs at its edges, and the core between them."""

from dataclasses import dataclass

from bittrue.golden.graph import Graph, Node
from bittrue.golden.ops.conversions import Conversion, HostSoftmax
from bittrue.golden.ops.float_softmax import AnySoftmax
from bittrue.golden.ops.floats import FloatLayer
from bittrue.golden.ops.movement import Reshape, View


@dataclass(frozen=True)
class Parts:
    before: tuple[Node, ...]
    core: Graph | None  # None if the host has it all
    after: tuple[Node, ...]


def split_at_edges(graph: Graph, host_softmax: bool = False) -> Parts:
    """Give the host the float conversions, the layout changes outside them, and any softmax.

    A final softmax goes to the host only with `host_softmax`.
    """
    before: list[Node] = []
    given = set(graph.inputs)
    for node in graph.nodes:
        converts = node.layer.input_dtype.kind == "f" and not isinstance(node.layer, FloatLayer)
        if converts and node.inputs and given >= set(node.inputs):
            before.append(node)
            given.add(node.output)

    # First find what could follow the core, then keep only what has to.
    trailing: set[int] = set()
    needed_inside = {each.update for each in graph.state}
    for node in reversed(graph.nodes):
        may_leave = _must_leave(node, host_softmax) or isinstance(node.layer, Reshape | View)
        if may_leave and node.output not in needed_inside:
            trailing.add(node.output)
        else:
            needed_inside.update(node.inputs)
    after: list[Node] = []
    inside: list[Node] = []
    outside: set[int] = set()
    for node in (node for node in graph.nodes if node.output not in given):
        if node.output in trailing and (
            _must_leave(node, host_softmax) or outside & {*node.inputs}
        ):
            after.append(node)
            outside.add(node.output)
        else:
            inside.append(node)

    written = {node.output for node in inside}
    wanted = dict.fromkeys([*graph.outputs, *(tensor for node in after for tensor in node.inputs)])
    outputs = tuple(tensor for tensor in wanted if tensor in written)
    return Parts(tuple(before), graph.part(inside, outputs) if inside else None, tuple(after))


def _must_leave(node: Node, host_softmax: bool) -> bool:
    is_float = isinstance(node.layer, Conversion | HostSoftmax)
    return is_float or (host_softmax and isinstance(node.layer, AnySoftmax))
