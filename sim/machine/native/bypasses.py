"""Tells a thread that went round barriers from one that returned early, once it has exited.

Both leave the next barrier a thread short. But one bypass more than the others have made is all
that a return takes, even from a function whose caller then returns too.
"""

from bittrue.sim.machine.native.builder import Word
from bittrue.sim.machine.native.core import Core
from bittrue.sim.microcode.layout import THREAD_MASK, Note, State, Stop, Wave
from bittrue.sim.microcode.microops import Flag, Row

_THREADS = THREAD_MASK + 1


class Bypasses:
    def __init__(self, core: Core) -> None:
        self.core, self.code = core, core.code

    def count(self, taken: Word) -> None:
        """At a branch or a barrier, which the running lanes take or do not."""
        core, counts = self.core, self.core.row(Row.BYPASSED)
        with self.code.when(core.flag(Flag.BYPASS_IF_TAKEN | Flag.BYPASS_UNLESS_TAKEN)):
            lanes = core.flag(Flag.BYPASS_IF_TAKEN).choose(taken, core.running.get() & ~taken)
            counts.set(counts.get() + lanes.as_lanes().as_number())

    def _raise(self, name: State, lanes: Word, row: Word) -> None:
        most = lanes.as_lanes().choose(row, 0).largest()
        self.core.state(name).set(most.at_least(self.core[name]))

    def leave(self, lanes: Word) -> None:
        core = self.core
        with self.code.when(core[State.INTERLEAVED].differs(0)):
            threads, counts = core.thread(self.code.lane_numbers()), core.row(Row.BYPASSED).get()
            self._raise(State.LEAVER, lanes, (counts + 1) * _THREADS + threads)

    def arrive(self, lanes: Word) -> None:
        """At a barrier of the whole block."""
        counts = self.core.row(Row.BYPASSED)
        self._raise(State.STAYERS, lanes, counts.get())
        counts.set(lanes.as_lanes().choose(0, counts.get()))

    def complete(self, first_wave: Word) -> None:
        core, leaver = self.core, self.core[State.LEAVER]
        with self.code.rarely(leaver.differs(0)):
            with self.code.when(core[State.STAYERS] + 2 < leaver // _THREADS):
                core.state(State.WAVE).set(first_wave)
                core.rows.set(core.wave(Wave.ROWS).get())
                core.micro_op.set(core.wave(Wave.MICRO_OP).get())
                core.stop(Stop.BYPASSED_BARRIER, ~core.exited(), leaver % _THREADS)
            core.note(Note.EARLY_EXIT)
        for name in (State.LEAVER, State.STAYERS):
            core.state(name).set(0)
