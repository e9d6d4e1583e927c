"""The control flow of a linked program, from step to step."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from bittrue.sim.microcode.microops import ACCESSES, Flag, MicroOp, Op, column, has_result
from bittrue.sim.microcode.program import Image


class Flow:
    def __init__(self, image: Image) -> None:
        self.image, self.size = image, len(image.entries)
        self.targets: dict[int, int | None] = {}  # of each branch; None if it is computed
        self.dead_ends: set[int] = set()  # the branches that every lane takes
        for step in self.steps_with(Op.BRANCH):
            *before, branch = self.ops(step)
            written = {op.dst for op in before if has_result(op.op)}
            self.targets[step], taken = (
                int(image.constants[row]) if row < 0 and row not in written else None
                for row in (branch.a, branch.b)
            )
            if taken == 1 and all(op.op != Op.GUARD for op in before):
                self.dead_ends.add(step)

    def steps_with(self, op: Op, flags: int = 0) -> list[int]:
        """The steps that have such a micro-op, with one of the flags if any are given."""
        code = self.image.code
        found = code[:, column("op")] == op
        if flags:
            found &= code[:, column("flags")] & flags != 0
        steps: list[int] = np.unique(code[found, column("step")]).tolist()
        return steps

    def upper_halves(self) -> set[int]:
        """The accesses that repeat the one before for lanes 32 to 63 of a wave."""
        return {step for op in ACCESSES for step in self.steps_with(op, Flag.UPPER)}

    def span(self, step: int) -> range:
        """The indices of a step's micro-ops."""
        entries = self.image.entries
        end = entries[step + 1] if step + 1 < self.size else len(self.image.code)
        return range(entries[step], end)

    def ops(self, step: int) -> list[MicroOp]:
        span = self.span(step)
        return [MicroOp(*fields) for fields in self.image.code[span.start : span.stop].tolist()]

    def flags(self, step: int) -> int:
        """Those of a step's accesses, as they are now."""
        found = 0
        for op in self.ops(step):
            found |= op.flags * (op.op in ACCESSES)
        return found

    def mark(self, step: int, flags: int, *ops: Op) -> None:
        """Adds flags to a step's micro-ops of these kinds, by default its accesses."""
        for index, op in zip(self.span(step), self.ops(step), strict=True):
            if op.op in (ops or ACCESSES):
                self.image.code[index, column("flags")] |= flags

    @cached_property
    def all_ops(self) -> list[list[MicroOp]]:
        """Those of each step, without the flags that were added later."""
        ops = list(map(MicroOp._make, self.image.code.tolist()))
        starts = [*self.image.entries.tolist(), len(ops)]
        return [ops[start:end] for start, end in pairwise(starts)]

    @cached_property
    def returns(self) -> list[int]:
        """Where a computed jump may lead: to the steps that nothing else does."""
        return sorted({step + 1 for step in self.dead_ends} - set(self.targets.values()))

    def after(self, step: int) -> list[int]:
        following = [] if step in self.dead_ends else [step + 1]
        if step in self.targets:
            target = self.targets[step]
            following += self.returns if target is None else [target]
        return [each for each in following if each < self.size]

    def reached_from(self, starts: Iterable[int], avoiding: Collection[int] = ()) -> set[int]:
        reached, pending = set(), list(starts)
        while pending:
            if (step := pending.pop()) not in reached and step not in avoiding:
                reached.add(step)
                pending += self.after(step)
        return reached

    def leading_to(self, ends: Iterable[int], avoiding: Collection[int] = ()) -> set[int]:
        """The steps from which fixed jumps can lead to one of `ends`, which are included."""
        jumps_to = defaultdict(list)
        for step, target in self.targets.items():
            jumps_to[target].append(step)
        leading, pending = set(), list(ends)
        while pending:
            step = pending.pop()
            while step >= 0 and step not in leading and step not in avoiding:
                leading.add(step)
                pending += jumps_to.get(step, ())
                step = -1 if step - 1 in self.dead_ends else step - 1
        return leading

    def loops(self) -> Iterator[list[int]]:
        """The steps of each loop, from its head on."""
        latches = defaultdict(list)
        for step, head in self.targets.items():
            if head is not None and head <= step:
                latches[head].append(step)
        for head, ends in latches.items():
            if body := self.leading_to(ends, avoiding={head}) & self.reached_from([head]):
                yield [head, *sorted(body, key=lambda step: (step < head, step))]
            elif head in ends:
                yield [head]
