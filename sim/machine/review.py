"""Analyses the code behind what a run has met, and says whether the launch should start again.

The analyses are slow beside a short run, so each waits until a run gives a reason for it.
"""

from functools import partial

import numpy as np

from bittrue.sim.hazards.collisions import mark_elections, mark_increment, mark_wave_sums
from bittrue.sim.hazards.looks import mark_looks
from bittrue.sim.hazards.skipped_barriers import mark_merged_tails
from bittrue.sim.machine.faults import Fault
from bittrue.sim.machine.processor import Processor
from bittrue.sim.machine.race_report import Race, step_of
from bittrue.sim.machine.setup import LaunchSetup
from bittrue.sim.microcode.layout import RACES, UNDEFINED, State, Stop
from bittrue.sim.microcode.microops import Flag, Op
from bittrue.sim.microcode.model import Lost


def must_restart(processor: Processor, stop: Stop) -> bool:
    plan = processor.plan
    if stop is Stop.DONE:
        return _find_increments(plan)
    if stop is Stop.UNRECORDED:
        plan.recorded.add(processor[State.STOP_DETAIL])
        return True
    if stop is Stop.SKIPPED_BARRIER:
        return _excuse_merged_return(plan, Fault(processor).skipped_barrier())
    if stop in (*RACES, *UNDEFINED, Stop.RUNAWAY) and plan.find_polls():
        return True
    return stop in RACES and _excuse_race(plan, Race(processor, stop))


def _find_increments(plan: LaunchSetup) -> bool:
    found = False
    for site in np.flatnonzero(plan.rewrites).tolist():
        store, load = int(plan.image.sites[site]), step_of(plan.image, int(plan.rewrites[site]))
        if plan.is_new("increment", store):
            found |= plan.revise(partial(mark_increment, store=store, load=load))
    return found


def _excuse_merged_return(plan: LaunchSetup, barrier: int | None) -> bool:
    if barrier is None or not plan.is_new("merged return", barrier):
        return False
    has_shared = plan.program.memory.shared.size > 0
    return mark_merged_tails(plan.analysis.flow, barrier, has_shared=has_shared)


def _excuse_race(plan: LaunchSetup, race: Race) -> bool:
    if race.load:
        raced = race.load.step, race.store.step
        if plan.is_new("looks") and plan.revise(mark_looks):
            return True
        return plan.is_new("look", raced) and plan.revise(partial(mark_looks, raced=raced))
    sums = race.is_within_one_store and plan.has(Op.READ_LANE) and plan.is_new("wave sums")
    if sums and plan.revise(mark_wave_sums):
        return True
    unmarked = race.own.flags & race.other.flags & Flag.UNMARKED and plan.analysis.lane_masks
    if unmarked and plan.is_new("elections") and plan.revise(mark_elections):
        plan.program.lost.add(Lost.ATOMIC_STORES)
        return True
    return False
