"""Tells a wave that is getting somewhere from one that spins, or that will never finish."""

from bittrue.sim.machine.native.builder import Word
from bittrue.sim.machine.native.core import Core, entry
from bittrue.sim.microcode.layout import LOCAL_REGION, REGION_SHIFT, Reach, State, Stop, Wave

SPIN_POLLS, SPIN_COST = 8, 256
MOST_SPINS = 64  # after which a block gives way, though some of its waves are not spinning
LONGEST_WAIT = 4096  # in spins
MIX = 0x9E37_79B9_7F4A_7C15


class Progress:
    def __init__(self, core: Core) -> None:
        self.core, self.code = core, core.code

    def reach(self, address: Word, index: Word) -> None:
        """Count an access as progress if it is beyond any that the wave has made at its site."""
        core, code = self.core, self.code
        block, low, high = (entry(core[State.REACHES], index, field) for field in Reach)
        first = block.get().differs(core[State.BLOCK] + 1)
        with code.when(first | (address < low.get()) | (high.get() < address)):
            block.set(core[State.BLOCK] + 1)
            low.set((first | (address < low.get())).choose(address, low.get()))
            high.set(first.choose(address, high.get().at_least(address)))
            core.state(State.LAST_REACH).set(self.effort())

    def effort(self) -> Word:
        return self.core.work() + self.core[State.SLOWNESS]

    def charge(self, instructions: Word | int) -> None:
        """Slow work uses up the block's patience sooner, so that an endless loop ends in time."""
        self.core.state(State.SLOWNESS).add(instructions)

    def change(self) -> None:
        """Memory has changed, so a spinning wave may now get further."""
        self.core.state(State.CHANGES).add(1)
        self.forget_spins()

    def let_others_see(self) -> None:
        """Ends the turn after a flag is set. A later value would order more, and so hide races."""
        core = self.core
        core.state(State.TURN_END).set(
            core[State.TURN_END].at_most(core.work() + core[State.GRACE])
        )
        all_started = core[State.NEXT_BLOCK] >= core[State.BLOCKS]
        core.state(State.YIELDING).set(all_started.choose(core[State.MAY_WAIT], 0))

    def forget_spins(self) -> None:
        for name in (State.SPUN, State.SPINS):
            self.core.state(name).set(0)

    def poll(self, address: Word, value: Word) -> None:
        core, polled = self.core, self.core.wave(Wave.POLL)
        polled.set(((polled.get() + address) * MIX + value) * MIX | 1)
        in_cluster = core[State.CHOSEN_BLOCK].differs(0)
        with self.code.when(in_cluster | (address >> REGION_SHIFT >= LOCAL_REGION + 1)):
            core.state(State.POLLS_BUFFER).set(1)

    def _may_wait(self) -> Word:
        core = self.core
        another = (core[State.MAY_WAIT] & core[State.POLLS_BUFFER]).differs(0)
        return another & (core[State.CHANGES] >= core[State.ALONE_UNTIL])

    def spins(self) -> Word:
        """At a jump back after a poll: whether the loop keeps seeing the same values.

        It may poll several places in turn, so this looks for a cycle, by Brent's method.
        """
        core, code = self.core, self.code
        fields = Wave.POLL, Wave.MARKED_POLL, Wave.POLLS, Wave.ITERATIONS
        polled, marked, repeats, iterations = map(core.wave, fields)
        same = polled.get().equals(marked.get())
        with code.when(~same & (iterations.get().population() < 2)):
            marked.set(polled.get())
            repeats.set(0)
            core.state(State.LEAST_SPINS).set(0)
        repeats.add(same.choose(1, 0))
        iterations.add(1)
        polled.set(0)
        spinning = repeats.get() >= SPIN_POLLS
        with code.when(spinning):
            repeats.set(0)
            iterations.set(0)
            core.state(State.OVERHEAD).add(self._may_wait().choose(0, SPIN_COST))
        return spinning

    def give_way_if_all_spin(self) -> None:
        """The present wave can only spin. If so can the rest, they wait for another block.

        A long loop that only glances at a flag looks the same, so each wait gets a longer turn.
        """
        core, least = self.core, self.core.state(State.LEAST_SPINS)
        core.state(State.SPUN).set(core[State.SPUN] | core.wave_bit())
        core.state(State.SPINS).add(1)
        stuck = (core[State.READY] & ~core[State.SPUN]).equals(0)
        stuck |= core[State.SPINS] >= MOST_SPINS
        with self.code.when(stuck & (core[State.SPINS] >= least.get()) & self._may_wait()):
            least.set((least.get() * 2 + 1).at_most(LONGEST_WAIT))
            core.state(State.YIELDING).set(1)
            self.forget_spins()

    def spent(self) -> Word:
        return self.core.wave(Wave.WORK).get() + self.core.work() - self.core[State.TURN_START]

    def stop_if_endless(self, lanes: Word) -> None:
        core = self.core
        idle = self.effort() - core[State.LAST_REACH] >= core[State.PATIENCE]
        with self.code.when(idle & (core[State.BUDGET] < self.spent())):
            core.stop(Stop.RUNAWAY, lanes, self.spent())
