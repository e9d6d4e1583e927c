"""Decide which tensors stay on chip, and give the others places in external memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from bittrue.rtlgen.descriptor import Unit
from bittrue.rtlgen.schedule.nest import ceil_div
from bittrue.rtlgen.schedule.program import Entry, Schedule, allocate

TENSOR_ALIGNMENT = 16  # the widest bus word


class Lives:
    """The passes that a programmable core runs, and when each tensor is in use.

    Constants and the first values of state are bytes of the image, so they need no pass.
    """

    def __init__(self, program: Schedule) -> None:
        self.program, graph = program, program.graph
        self.state = {each.tensor: each.initial.tobytes() for each in graph.state}
        self.constants: dict[int, bytes] = {}
        self.steps: dict[int, int] = {}  # by entry; the two passes of a matrix product share one
        self.lifetimes: dict[int, range] = {}  # in steps, of the tensors that passes make
        step = -1
        for n, entry in enumerate(program.entries):
            if _is_constant(entry):
                if not entry.task.is_initial:
                    data = np.broadcast_to(entry.task.bias, program.sizes[entry.task.output])
                    self.constants[entry.task.output] = data.astype(np.int8).tobytes()
                continue
            self.steps[n] = step = step + (entry.task.matrix != "reads")
            stored = [entry.task.output] if entry.sends is None else []
            for home, _ in map(program.home, (*entry.task.sources, *stored)):
                if not (home in graph.inputs or home in self.state or home in self.constants):
                    born = self.lifetimes.get(home, range(step, step)).start
                    self.lifetimes[home] = range(born, step + 1)


@dataclass(frozen=True)
class Placement:
    on_chip: Mapping[int, int]  # addresses in activation memory
    workspace: Mapping[int, int]  # offsets of the inputs, and of other tensors that are not on chip
    outputs: Mapping[int, int]  # by entry, the offset of the output that it sends
    workspace_bytes: int
    staging: Mapping[int, range]  # by step, the longest run of activation memory that is free


def place(lives: Lives, capacity: int, limit: int) -> Placement:
    """Keep on chip the tensors that fit in its first `limit` bytes."""
    program, lifetimes = lives.program, lives.lifetimes
    on_chip = allocate(program.sizes, lifetimes, limit)
    sizes = {t: ceil_div(n, TENSOR_ALIGNMENT) * TENSOR_ALIGNMENT for t, n in program.sizes.items()}
    sends = {n: each.sends for n, each in enumerate(program.entries) if each.sends is not None}
    inputs = program.graph.inputs
    *starts, end = accumulate((sizes[t] for t in (*inputs, *sends.values())), initial=0)
    scratch = allocate(sizes, {t: life for t, life in lifetimes.items() if t not in on_chip})

    taken: dict[int, list[range]] = {step: [] for step in lives.steps.values()}
    for tensor, address in on_chip.items():
        for step in lifetimes[tensor]:
            taken[step].append(range(address, address + program.sizes[tensor]))
    return Placement(
        on_chip,
        dict(zip(inputs, starts, strict=False)) | {t: end + at for t, at in scratch.items()},
        dict(zip(sends, starts[len(inputs) :], strict=True)),
        end + max((at + sizes[t] for t, at in scratch.items()), default=0),
        {step: _longest_gap(spans, capacity) for step, spans in taken.items()},
    )


def _is_constant(entry: Entry) -> bool:
    return entry.task.unit is Unit.ZERO and not entry.task.formula and entry.sends is None


def _longest_gap(taken: list[range], capacity: int) -> range:
    taken = sorted(taken, key=lambda span: span.start)
    starts, stops = [0, *(span.stop for span in taken)], [*(span.start for span in taken), capacity]
    return max(map(range, starts, stops), key=len)
