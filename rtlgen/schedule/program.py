"""A graph as a list of tasks, with a place in activation memory for every tensor."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.golden.ops.movement import Reshape
from bittrue.rtlgen.schedule.lowering import Place, copy, lower, run_of, zeros
from bittrue.rtlgen.schedule.nest import Loop
from bittrue.rtlgen.schedule.passes import Pass, Transfer
from bittrue.rtlgen.schedule.task import Task
from bittrue.rtlgen.split import Split


@dataclass(frozen=True)
class Entry:
    task: Task
    layer: int | None  # the tensor that its layer writes; None for a pass that only loads or sends
    loads: int | None = None  # the graph input that arrives during this pass
    sends: int | None = None  # the graph output that its results are


class Schedule:
    """The input stream is the graph's inputs, one after another, and the output stream likewise."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.sizes = {t: math.prod(s) * graph.dtype(t).itemsize for t, s in graph.shapes.items()}
        self.homes = {tensor: tensor for tensor in graph.shapes}  # a reshape shares its input's
        self.entries = self._with_inputs(self._with_outputs(self._layers()))
        self.addresses = allocate(self.sizes, self._lifetimes())
        self.activation_bytes = max(at + self.sizes[t] for t, at in self.addresses.items())

    def passes(self, split: Split) -> list[Pass]:
        return [self._pass(entry, split) for entry in self.entries]

    def _layers(self) -> list[Entry]:
        entries, refused = [], defaultdict(list)
        for node in self.graph.nodes:
            inputs = tuple(self.homes[tensor] for tensor in node.inputs)
            if isinstance(node.layer, Reshape):
                self.homes[node.output] = inputs[0]
                continue
            try:
                tasks = list(lower(node.layer, Place(inputs, node.output, self._temporary)))
                entries += [Entry(task, node.output) for task in tasks]
            except InputError as error:
                refused[str(error)].append(str(node))
        if refused:
            reasons = (f"{', '.join(nodes)}: {reason}" for reason, nodes in refused.items())
            raise InputError(f"the RTL backend cannot run {'; '.join(reasons)}")
        return entries

    def _with_outputs(self, entries: list[Entry]) -> list[Entry]:
        first, *rest = self.graph.outputs
        last = entries[-1].task if entries else None
        if last and not rest and last.output == self.homes[first] and not last.skip:
            return [*entries[:-1], replace(entries[-1], sends=first)]
        for tensor in self.graph.outputs:
            size = self.sizes[tensor]
            task = copy(run_of(size), self.homes[tensor], self._temporary(size))
            entries.append(Entry(task, None, sends=tensor))
        return entries

    def _with_inputs(self, entries: list[Entry]) -> list[Entry]:
        """A pass loads one tensor, so each input before the last gets a pass that does no more."""
        if not self.graph.inputs:
            return entries
        *early, last = self.graph.inputs
        idle = [Entry(zeros(1, self._temporary(1)), None, loads=tensor) for tensor in early]
        return [*idle, replace(entries[0], loads=last), *entries[1:]]

    def _temporary(self, size: int) -> int:
        tensor = min(0, *self.sizes) - 1
        self.sizes[tensor] = size
        return tensor

    def _lifetimes(self) -> dict[int, range]:
        lifetimes: dict[int, range] = {}
        for n, entry in enumerate(self.entries):
            stored = entry.task.output if entry.sends is None else None
            for tensor in (entry.loads, *entry.task.sources, stored):
                if tensor is not None:
                    lifetimes[tensor] = range(lifetimes.get(tensor, range(n, n)).start, n + 1)
        return lifetimes

    def _pass(self, entry: Entry, split: Split) -> Pass:
        task, nest = entry.task, entry.task.nest(split)
        sources = [self.addresses[tensor] for tensor in task.sources] or [0]
        if len(sources) == 2:
            nest = replace(nest, loops=(Loop(2, sources[1] - sources[0]), *nest.loops[1:]))
        return Pass(
            task,
            nest,
            split,
            source=sources[0],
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


def allocate(sizes: Mapping[int, int], lifetimes: Mapping[int, range]) -> dict[int, int]:
    """Largest first, each tensor at the lowest address that is free for as long as it lives."""
    addresses: dict[int, int] = {}
    for tensor in sorted(lifetimes, key=lambda tensor: -sizes[tensor]):
        life, address = lifetimes[tensor], 0
        for other in sorted(addresses, key=addresses.__getitem__):
            together = lifetimes[other].start < life.stop and life.start < lifetimes[other].stop
            if together and addresses[other] < address + sizes[tensor]:
                address = max(address, addresses[other] + sizes[other])
        addresses[tensor] = address
    return addresses
