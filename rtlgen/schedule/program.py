"""A graph as a list of tasks, with a place in activation memory for every tensor."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.graph import Graph, Node
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import Constant, Reshape, View
from bittrue.rtlgen.schedule import matmul
from bittrue.rtlgen.schedule.copies import constant, copy, copy_view, run_of, zeros
from bittrue.rtlgen.schedule.lowering import lower
from bittrue.rtlgen.schedule.nest import Loop, merged
from bittrue.rtlgen.schedule.passes import FormulaPass, Pass, SoftmaxPass, Transfer
from bittrue.rtlgen.schedule.place import Place, Strided
from bittrue.rtlgen.schedule.task import Task
from bittrue.rtlgen.split import Split


@dataclass(frozen=True)
class Entry:
    task: Task
    layer: int | None  # the tensor that its layer writes; None for a pass that is no layer's
    loads: int | None = None  # the graph input that arrives during this pass
    sends: int | None = None  # the graph output that its results are


class Schedule:
    """The input stream is the graph's inputs, one after another, and the output stream likewise.

    State is given its first value before the layers, and its next one just before the outputs go.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.sizes = {t: math.prod(s) * graph.dtype(t).itemsize for t, s in graph.shapes.items()}
        self._spare_numbers = itertools.count(min(0, *self.sizes) - 1, -1)
        self._same: dict[int, int] = {}  # each reshape's first form
        self._slices: dict[int, tuple[int, int]] = {}  # the tensor that holds each, and its offset
        self._views: dict[int, Strided] = {}  # those that no pass has had to copy
        self._scalars: dict[int, Constant] = {}  # likewise
        self.entries = [
            Entry(replace(constant(each.initial, each.tensor), is_initial=True), None)
            for each in graph.state
        ]
        self._add_layers()
        self._add_endings()
        self.entries = self._with_inputs(self.entries)
        self.addresses = allocate(self.sizes, self._lifetimes())
        self.activation_bytes = max(at + self.sizes[t] for t, at in self.addresses.items())

    def passes(self, split: Split) -> list[Pass]:
        return [self._pass(entry, split) for entry in self.entries]

    def home(self, tensor: int) -> tuple[int, int]:
        """The tensor whose bytes this one shares, and its offset in them."""
        tensor = self._same.get(tensor, tensor)
        return self._slices.get(tensor, (tensor, 0))

    def layer_name(self, entry: int) -> str:
        """Say what an entry works on, for a message."""
        return self._layer_names.get(
            self.entries[entry].layer, "the transfer of an input or output"
        )

    @cached_property
    def _layer_names(self) -> dict[int | None, str]:
        return {node.output: str(node) for node in self.graph.nodes}

    def _add_layers(self) -> None:
        refused, absorbed = defaultdict(list), _absorbed_transposes(self.graph)
        skipped = set(absorbed.values())
        for node in (node for node in self.graph.nodes if node.output not in skipped):
            try:
                self._add_layer(node, absorbed.get(node.output))
            except InputError as error:
                refused[str(error)].append(str(node))
        if refused:
            reasons = (f"{', '.join(nodes)}: {reason}" for reason, nodes in refused.items())
            raise InputError(f"the RTL backend cannot run {'; '.join(reasons)}")

    def _add_layer(self, node: Node, transposed: int | None) -> None:
        operands = tuple(self._same.get(tensor, tensor) for tensor in node.inputs)
        if isinstance(node.layer, Reshape):
            self._same[node.output] = operands[0]
        elif isinstance(node.layer, View):
            self._add_view(node.layer, self._stored(operands[0]), node.output)
        elif isinstance(node.layer, Constant) and node.layer.codes.size == 1:
            self._scalars[node.output] = node.layer
        else:
            output = node.output if transposed is None else transposed
            at = Place(operands, output, self._temporary, self._stored, self._views, self._scalars)
            if isinstance(node.layer, MatMul) and transposed is not None:
                tasks = list(matmul.lower_transposed(node.layer, at))
            else:
                tasks = list(lower(node.layer, at))  # which may first add the copies of some views
            self.entries += [Entry(task, output) for task in tasks]

    def _add_view(self, layer: View, source: int, output: int) -> None:
        size = layer.input_dtype.itemsize
        strides = (stride * size for stride in layer.strides)
        axes = merged(list(map(Loop, layer.output_shape, strides)))
        if all(axis.address == size for axis in axes) and len(axes) <= 1:
            home, offset = self.home(source)
            self._slices[output] = home, offset + layer.offset * size
        else:
            self._views[output] = Strided(source, layer.offset * size, axes)

    def _stored(self, tensor: int) -> int:
        tensor = self._same.get(tensor, tensor)
        if view := self._views.pop(tensor, None):
            task = copy_view(view, self.graph.dtype(tensor).itemsize, tensor)
            self.entries.append(Entry(task, tensor))
        if scalar := self._scalars.pop(tensor, None):
            self.entries.append(Entry(constant(scalar.codes, tensor), tensor))
        return tensor

    def _add_endings(self) -> None:
        """Update the state, then send the outputs."""
        graph = self.graph
        sources = [self._outside_state(tensor) for tensor in graph.outputs]
        updates = [self._outside_state(each.update) for each in graph.state]
        for each, source in zip(graph.state, updates, strict=True):
            self._add_copy(source, each.tensor)
        last = self.entries[-1].task if self.entries else None
        if last and [last.output] == sources and last.can_send:
            self.entries[-1] = replace(self.entries[-1], sends=graph.outputs[0])
            return
        for tensor, source in zip(graph.outputs, sources, strict=True):
            self._add_copy(source, self._temporary(self.sizes[tensor]), sends=tensor)

    def _outside_state(self, tensor: int) -> int:
        """The tensor with these bytes, or a copy if an update of the state would overwrite them."""
        source = self._stored(tensor)
        if all(self.home(source)[0] != each.tensor for each in self.graph.state):
            return source
        self._add_copy(source, aside := self._temporary(self.sizes[source]))
        return aside

    def _add_copy(self, source: int, output: int, sends: int | None = None) -> None:
        task = copy(run_of(self.sizes[output]), source, output)
        self.entries.append(Entry(task, None, sends=sends))

    def _with_inputs(self, entries: list[Entry]) -> list[Entry]:
        """A pass loads one tensor, so each input before the last gets a pass that does no more."""
        if not self.graph.inputs:
            return entries
        *early, last = self.graph.inputs
        idle = [Entry(zeros(1, self._temporary(1)), None, loads=tensor) for tensor in early]
        return [*idle, replace(entries[0], loads=last), *entries[1:]]

    def _temporary(self, size: int) -> int:
        self.sizes[tensor := next(self._spare_numbers)] = size
        return tensor

    def _lifetimes(self) -> dict[int, range]:
        lifetimes: dict[int, range] = {}
        for n, entry in enumerate(self.entries):
            stored = entry.task.output if entry.sends is None else None
            for tensor in (entry.loads, *entry.task.sources, stored):
                if tensor is not None:
                    home, _ = self.home(tensor)
                    lifetimes[home] = range(lifetimes.get(home, range(n, n)).start, n + 1)
        return lifetimes | {each.tensor: range(len(self.entries)) for each in self.graph.state}

    def _pass(self, entry: Entry, split: Split) -> Pass:
        task, nest = entry.task, entry.task.nest(split)
        homes = map(self.home, task.sources)
        sources = tuple(self.addresses[home] + offset for home, offset in homes) or (0,)
        kind = FormulaPass if task.formula else SoftmaxPass if task.is_softmax else Pass
        if len(sources) == 2 and not task.formula:
            nest = replace(nest, loops=(Loop(2, sources[1] - sources[0]), *nest.loops[1:]))
        return kind(
            task,
            nest,
            split,
            sources,
            destination=self.addresses.get(task.output, 0) + task.offset,
            load=self._transfer(entry.loads),
            send=self._transfer(entry.sends),
        )

    def _transfer(self, tensor: int | None) -> Transfer | None:
        if tensor is None:
            return None
        stored = self.graph.stored.get(tensor)
        unsigned = stored is not None and stored.unsigned
        return Transfer(tensor, self.addresses.get(tensor, 0), self.sizes[tensor], unsigned)


def _absorbed_transposes(graph: Graph) -> dict[int, int]:
    """The transposed tensor, for each matrix product that is needed only in that form."""
    readers = Counter(tensor for node in graph.nodes for tensor in node.inputs)
    readers.update([*graph.outputs, *(each.update for each in graph.state)])
    products = {node.output: node.layer for node in graph.nodes if isinstance(node.layer, MatMul)}
    return {
        tensor: node.output
        for node in graph.nodes
        for tensor in node.inputs
        if tensor in products and readers[tensor] == 1
        if matmul.transposes(node.layer, products[tensor])
    }


def allocate(
    sizes: Mapping[int, int], lifetimes: Mapping[int, range], limit: float = math.inf
) -> dict[int, int]:
    """Give each tensor, largest first, the lowest address that is free for as long as it lives.

    A tensor that would end past `limit` is left out.
    """
    order = sorted(lifetimes, key=lambda tensor: -sizes[tensor])
    starts, stops = (
        np.array([(lifetimes[t].start, lifetimes[t].stop) for t in order]).reshape(-1, 2).T
    )
    spans: list[tuple[int, int]] = []
    for n, tensor in enumerate(order):
        address, together = 0, np.flatnonzero((starts[:n] < stops[n]) & (starts[n] < stops[:n]))
        for first, end in sorted(spans[other] for other in together.tolist()):
            if first < address + sizes[tensor]:
                address = max(address, end)
        spans.append((address, end) if (end := address + sizes[tensor]) <= limit else (-1, -1))
    return {t: first for t, (first, _) in zip(order, spans, strict=True) if first >= 0}
