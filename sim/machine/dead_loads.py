"""Excuses a race whose load is made by threads that never use what they read.

Compilers do that: Triton lets the spare threads of a small tile load copies, and stores from one.
So the launch is run again with the load's value undefined in every thread, and left out of the
history. A thread that turns out to use it gets the real load back, until none does.
"""

import numpy as np

from bittrue.sim.machine.processor import Processor
from bittrue.sim.machine.race_report import Access, Race
from bittrue.sim.machine.setup import LaunchSetup
from bittrue.sim.microcode.layout import FROM_MEMORY, ORIGIN_STEP, RACES, UNDEFINED, State, Stop
from bittrue.sim.microcode.microops import ALL_LANES

MOST_RUNS = 256


class DeadLoads:
    def __init__(self, plan: LaunchSetup) -> None:
        self._sites = {step: site for site, step in enumerate(plan.image.sites.tolist())}
        self._suspects: set[int] = set()
        self.lanes = np.zeros((len(self._sites), len(plan.waves)), np.uint64)  # the dead ones

    def suspect_one(self, load: Access) -> None:
        """Takes one thread's load to be dead. For a real race, a single run refutes that."""
        self.lanes[self._sites[load.step], load.wave] = 1 << load.lane

    def learn(self, processor: Processor, stop: Stop) -> bool:
        """Says whether the fault has changed which loads are taken to be dead."""
        if stop in RACES:
            load = Race(processor, stop).load
            if load is None or (site := self._sites[load.step]) in self._suspects:
                return False
            self._suspects.add(site)
            self.lanes[site] = ALL_LANES
            return True
        origin = processor[State.STOP_DETAIL]
        if stop not in UNDEFINED or not origin & FROM_MEMORY:
            return False
        site = self._sites[(origin % FROM_MEMORY >> ORIGIN_STEP) - 1]
        users = int(self.lanes[site, processor[State.WAVE]]) & processor[State.STOP_LANES]
        self.lanes[site, processor[State.WAVE]] ^= users
        return bool(users) and bool(self.lanes[site].any())

    def each_has_a_user(self) -> bool:
        """No compiler leaves a load that is dead in every thread, so that one was meant."""
        return all((self.lanes[site] != ALL_LANES).any() for site in self._suspects)
