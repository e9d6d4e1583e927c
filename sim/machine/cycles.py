"""Ends an endless loop early, where all that decides the kernel's path keeps coming round again.

A loop that will end has something that moves on, such as a counter. So while a block reaches no new
address, the registers behind its branches are sampled at each pause.
"""

from bittrue.sim.hazards.flow import Flow
from bittrue.sim.machine.processor import Processor
from bittrue.sim.microcode.layout import YIELDED, State
from bittrue.sim.microcode.microops import Flag, Op, Row, has_result

_FIRST_SAMPLE = 1 << 20  # instructions without a new address
_LEAST_SAMPLES, _MOST_STATES = 64, 1 << 16
_DECIDING = (Op.BRANCH, Op.GUARD, Op.BARRIER, Op.TRAP, Op.REPORT)


class Cycles:
    def __init__(self) -> None:
        self._flow: Flow | None = None
        self._rows: dict[int, list[int]] = {}  # the deciding ones, for the loop that a step is in
        self._seen: set[int] = set()
        self._idle = self._idle_when_new = self._repeats = 0

    def watch(self, cpu: Processor) -> None:
        """Takes a sample. If none has been new for a whole budget, it leaves the wave none."""
        idle = cpu.effort - cpu[State.LAST_REACH]
        if idle < self._idle:
            self._seen.clear()
        self._idle = idle
        if idle < _FIRST_SAMPLE or not cpu[State.PATIENCE] or cpu.waits_for_others:
            self._idle_when_new, self._repeats = idle, 0
            return
        state = self._sample(cpu)
        self._repeats += 1
        if state not in self._seen:
            self._idle_when_new, self._repeats = idle, 0
            if state is not None and len(self._seen) < _MOST_STATES:
                self._seen.add(state)
        if self._repeats >= _LEAST_SAMPLES and idle - self._idle_when_new >= cpu[State.BUDGET]:
            cpu.give({State.BUDGET: 0, State.PATIENCE: 1, State.TURN_END: 1})

    def _sample(self, cpu: Processor) -> int | None:
        step = int(cpu.row(Row.PC).min()) % YIELDED
        if step >= len(cpu.image.entries):  # the wave has just exited
            return None
        if step not in self._rows:
            self._flow = self._flow or Flow(cpu.plan.image)
            self._find_rows(self._flow, step)
        rows = b"".join(cpu.row(row).tobytes() for row in (Row.PC, *self._rows[step]))
        return hash((cpu[State.BLOCK], cpu[State.WAVE], rows, cpu.local_memory()))

    def _find_rows(self, flow: Flow, start: int) -> None:
        """Works back from the decisions in all the loops around a step, to what they depend on."""
        steps = flow.reached_from([start]) & flow.leading_to([start])
        if None in flow.targets.values() or flow.steps_with(Op.BRANCH, Flag.DISPATCH):
            steps = set(range(flow.size))  # it may be in a function that a loop calls
        ops = [op for step in sorted(steps, reverse=True) for op in reversed(flow.ops(step))]
        needed, count = set[int](), -1
        while count < len(needed):
            count = len(needed)
            for op in ops:
                if op.op in _DECIDING or (has_result(op.op) and op.dst in needed):
                    if has_result(op.op) and op.dst < 0:  # other steps have the same temporaries
                        needed.remove(op.dst)
                    needed |= {op.a, op.b, op.c}
        self._rows |= dict.fromkeys(steps, sorted(row for row in needed if row >= 0))
