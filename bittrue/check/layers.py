"""The status of each layer in a backend's run, and each layer's cycles on the RTL."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bittrue.backends.base import Execution
from bittrue.backends.hosted import Hosted
from bittrue.check.compare import Mismatch
from bittrue.golden.graph import Graph
from bittrue.rtlgen.configure.plan import Plan
from bittrue.rtlgen.external.compiler import Compiled

LayerStatus = Literal["pass", "fail", "downstream", "not compared", "fused", "hidden", "host"]


@dataclass(frozen=True)
class LayerRow:
    index: int
    kind: str
    shape: tuple[int, ...]
    macs: int


@dataclass(frozen=True)
class Timing:
    """The cycles of one sample, according to the cycle model."""

    multipliers: int
    cycles: int
    by_layer: tuple[int, ...]  # the rest go to loading and sending
    is_estimate: bool = False  # with external memory

    @classmethod
    def of(cls, graph: Graph, planned: Plan | Compiled) -> "Timing":
        split, cycles = planned.hardware.split, planned.layer_cycles
        by_layer = tuple(cycles.get(node.output, 0) for node in graph.nodes)
        lanes = split.out_lanes * split.in_lanes
        return cls(lanes, planned.cycles, by_layer, isinstance(planned, Compiled))


def layer_rows(graph: Graph) -> tuple[LayerRow, ...]:
    return tuple(
        LayerRow(node.index, node.layer.kind, graph.as_stored(node.output).shape, node.layer.macs)
        for node in graph.nodes
    )


def layer_statuses(
    graph: Graph, hosted: Hosted, execution: Execution, mismatch: Mismatch | None
) -> Iterator[LayerStatus]:
    """Yield each node's status. No node passes after the first mismatch, where comparing stops."""
    ran, checked = {node.output for node in hosted.core.nodes}, set(hosted.checked(execution))
    spoilt, is_past = _reached_from(graph, mismatch.tensor) if mismatch else set(), False
    for node in graph.nodes:
        if node.output not in ran:
            yield "host"
        elif mismatch and node.output == mismatch.tensor:
            is_past = True
            yield "fail"
        elif node.output in spoilt:
            yield "downstream"
        elif node.output not in checked:
            yield "hidden" if execution.outputs_only else "fused"
        else:
            yield "not compared" if is_past or (spoilt and graph.state) else "pass"


def _reached_from(graph: Graph, tensor: int) -> set[int]:
    """Return the tensors that depend on `tensor`, in the same frame or a later one."""
    reached, size = {tensor}, 0
    while size < (size := len(reached)):
        for node in graph.nodes:
            if reached.intersection(node.inputs):
                reached.add(node.output)
        reached.update([each.tensor for each in graph.state if each.update in reached])
    return reached
