"""Runs a launch's blocks one after another, and several in turns when one waits for another."""

from collections.abc import Callable

from bittrue.errors import InputError
from bittrue.sim.machine.processor import Processor
from bittrue.sim.machine.setup import MAX_BYTES
from bittrue.sim.microcode.layout import State, Stop

# Blocks may be deadlocked once they have done this much work without changing memory.
_IDLE_WORK = 1 << 26


class Residents:
    def __init__(self, first: Processor, run: Callable[[Processor], Stop]) -> None:
        """`run` advances a processor until it does more than pause."""
        self.present, self._run = first, run
        self.waiting: list[Processor] = []
        self.instructions = self._effort = 0
        self._stuck = True  # whether the last round finished no block

    def finish(self) -> Stop:
        """Gives DONE, or why `present` cannot go on."""
        idle_since, stop = 0, self._turn(self.present)
        while self.waiting and stop in (Stop.DONE, Stop.WAITING):
            changes = self.present[State.CHANGES]
            if self._effort - idle_since > _IDLE_WORK:
                self._refuse_if_too_large()
                # One runs on alone, until it gets somewhere or is found to loop forever.
                self.waiting[0].give({State.ALONE_UNTIL: changes + 1})
            stop = self._round()
            if self.present[State.CHANGES] != changes:
                idle_since = self._effort
        return stop

    def _round(self) -> Stop:
        """Gives each waiting block a turn, the first first. If none finished, more are let in."""
        earlier = sorted(self.waiting, key=lambda processor: processor[State.BLOCK])
        self.waiting, stop = [], Stop.WAITING
        for _ in earlier if self._stuck else ():
            has_room = len(earlier) + len(self.waiting) < self._room()
            if not (self.unstarted and has_room and self._admits()):
                break
            if (stop := self._turn(self.present.sibling())) not in (Stop.DONE, Stop.WAITING):
                return stop
        self._stuck = True
        for index, processor in enumerate(earlier):
            others, block = self.waiting or index + 1 < len(earlier), processor[State.BLOCK]
            processor.give({State.MAY_WAIT: bool(others or self.unstarted)})
            if (stop := self._turn(processor)) not in (Stop.DONE, Stop.WAITING):
                break
            self._stuck &= stop is Stop.WAITING and processor[State.BLOCK] == block
        return stop

    def _admits(self) -> bool:
        """Whether another block might let the waiting ones go on."""
        return True

    def _turn(self, processor: Processor) -> Stop:
        if processor is not self.present:
            processor.take_over(self.present)
            self.present = processor
        effort, stop = processor.effort, self._run(processor)
        self._effort += processor.effort - effort
        if stop is Stop.WAITING:
            self.waiting.append(processor)
        elif stop is Stop.DONE:
            self.instructions += processor[State.COUNT]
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
