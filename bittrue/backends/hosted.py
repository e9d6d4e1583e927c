"""Run a whole model: the backend computes its part, and the host computes the rest.

The golden model does the host's work, so that work is not checked.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from bittrue.backends import selection
from bittrue.backends.base import Execution, Settings
from bittrue.backends.table import BACKENDS
from bittrue.golden import arrays, reference
from bittrue.golden.graph import Graph, Tensors
from bittrue.golden.partition import Parts
from bittrue.rtlgen.emit import manifest

HOST_WORK = "host-work.txt"


class Hosted:
    """Runs a whole model. Only the tensors of `core` come from the backend."""

    def __init__(self, name: str, graph: Graph, settings: Settings) -> None:
        parts = _split(name, graph, settings)
        self.core, self._after = selection.core_of(parts), parts.after
        self.backend = selection.module(name).create(name, self.core, settings)
        offsets = not BACKENDS[name].carries_uint8
        self.host_work = (
            *_conversions(graph, "input", graph.inputs, offsets),
            *map(str, (*parts.before, *parts.after)),
            *_conversions(graph, "output", graph.outputs, offsets),
        )

    def files(self, golden: Tensors) -> Mapping[str, bytes]:
        contents = dict(self.backend.files(golden))
        if self.host_work:
            listed = "".join(f"- {work}\n" for work in self.host_work)
            heading = "The files here are not the whole model. This work is left to the host:\n"
            contents[HOST_WORK] = (heading + listed).encode()
        return contents

    def checked(self, execution: Execution) -> list[int]:
        """Return the tensors that came from the backend."""
        written = (node.output for node in self.core.nodes if node.output in execution.tensors)
        return [t for t in written if not execution.outputs_only or t in self.core.outputs]

    def run(self, golden: Tensors) -> Execution:
        execution = self.backend.run(golden)
        checked = {tensor: execution.tensors[tensor] for tensor in self.checked(execution)}
        unseen = {node.output for node in self.core.nodes} - checked.keys()
        tensors = {t: values for t, values in golden.items() if t not in unseen} | checked
        for node in (node for node in self._after if node.output in golden):
            shape, operands = golden[node.output].shape, [tensors[t] for t in node.inputs]
            tensors[node.output] = reference.evaluate_node(node, operands, shape[0]).reshape(shape)
        return replace(execution, tensors=tensors)


def _split(name: str, graph: Graph, settings: Settings) -> Parts:
    if name == "rtl" and settings.has_dut:
        return selection.split_for_dut(graph)
    parts = selection.split(name, graph)
    if name == "rtl" and settings.folder:  # an earlier release left a final softmax to the host
        earlier = selection.split(name, graph, host_softmax=True)
        shorter = earlier.core if earlier.after != parts.after else None
        if shorter and manifest.is_for(settings.folder, shorter):
            return earlier
    return parts


def _conversions(graph: Graph, word: str, ports: tuple[int, ...], offsets: bool) -> Iterator[str]:
    for key, tensor in arrays.keys(word, ports).items():
        stored = graph.as_stored(tensor)
        order = [axis for axis in stored.axes or () if graph.shapes[tensor][axis] > 1]
        if order != sorted(order):
            yield f"the layout of {key}"
        if stored.unsigned and offsets:
            yield f"the uint8 offset of {key}"
