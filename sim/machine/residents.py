"""Runs a launch's blocks one after another, and several in turns when one waits for another."""

from collections.abc import Callable

from bittrue.errors import InputError
from bittrue.sim.machine.processor import Processor
from bittrue.sim.machine.setup import MAX_BYTES
from bittrue.sim.microcode.layout import State, Stop

_IDLE_WORK = (
    1 << 26
)  # instructions without a change to memory, after which blocks may be deadlocked


class Residents:
    def __init__(self, first: Processor, run: Callable[[Processor], Stop]) -> None:
        """`run` advances a processor until it does more than pause."""
        self.present, self._run = first, run
        self.waiting: list[Processor] = []
        self._counted: dict[Processor, int] = {}  # their instructions so far
        self.instructions = 0

    def finish(self) -> Stop:
        """Gives DONE, or why `present` cannot go on."""
        idle_since, stop = 0, self._turn(self.present)
        while self.waiting and stop in (Stop.DONE, Stop.WAITING):
            changes = self.present[State.CHANGES]
            if self.instructions - idle_since > _IDLE_WORK:
                self._refuse_if_too_large()
                # One runs on alone, until it gets somewhere or is found to loop forever.
                self.waiting[0].give({State.ALONE_UNTIL: changes + 1})
            stop = self._round()
            if self.present[State.CHANGES] != changes:
                idle_since = self.instructions
        return stop

    def _round(self) -> Stop:
        """Lets in as many new blocks as are waiting, then gives those that were another turn."""
        earlier, self.waiting, stop = self.waiting, [], Stop.WAITING
        for _ in earlier:
            if not (self.unstarted and len(earlier) + len(self.waiting) < self._room()):
                break
            if (stop := self._turn(self.present.sibling())) not in (Stop.DONE, Stop.WAITING):
                return stop
        for index, processor in enumerate(earlier):
            others = self.waiting or index + 1 < len(earlier) or self.unstarted
            processor.give({State.MAY_WAIT: bool(others)})
            if (stop := self._turn(processor)) not in (Stop.DONE, Stop.WAITING):
                break
        return stop

    def _turn(self, processor: Processor) -> Stop:
        if processor is not self.present:
            processor.take_over(self.present)
            self.present = processor
        stop = self._run(processor)
        self.instructions += processor[State.COUNT] - self._counted.pop(processor, 0)
        if stop is Stop.WAITING:
            self.waiting.append(processor)
            self._counted[processor] = processor[State.COUNT]
        return stop

    @property
    def unstarted(self) -> int:
        return self.present.plan.blocks - self.present[State.NEXT_BLOCK]

    def _room(self) -> int:
        plan = self.present.plan
        return min(plan.most_resident, 4 * MAX_BYTES // plan.bytes)

    def _refuse_if_too_large(self) -> None:
        if self.unstarted and self._room() < self.present.plan.most_resident:
            raise InputError(
                f"more than {self._room():,} blocks wait for each other, and their registers and "
                f"local memory would take over {4 * MAX_BYTES >> 20:,} MiB to simulate"
            )
