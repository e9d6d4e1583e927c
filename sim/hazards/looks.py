"""Finds the loads that race by the memory models, but whose stale values can do no harm.

Such a look only saves work: it seeds a compare-and-swap, decides whether to try an atomic that
tests the value again, or decides whether to store a mark that is the same whoever stores it.
"""

from bittrue.sim.hazards.analysis import Analysis
from bittrue.sim.hazards.dependence import VARYING, Influence, union
from bittrue.sim.microcode.microops import Flag, Op

_EFFECTS = (Op.STORE, Op.BARRIER, Op.FENCE, Op.TRAP)


def mark_looks(analysis: Analysis, raced: tuple[int, int] | None = None) -> None:
    """Makes them strong. `raced` is a load and a store that a run has seen at one address."""
    flow = analysis.flow
    steering = union(analysis.uses.steers.values()) | union(analysis.uses.expected.values())
    for load in raced[:1] if raced else flow.steps_with(Op.LOAD):
        if flow.flags(load) & Flag.STRONG or not steering & analysis.uses.bits[load]:
            continue
        stores = analysis.places.stores_over(load) | {*(raced or ())[1:]}
        if stores and _is_look(analysis, load, stores):
            flow.mark(load, Flag.STRONG, Op.LOAD)
    if raced and _tests_a_signal(analysis, *raced):
        flow.mark(raced[0], Flag.STRONG, Op.LOAD)


def _is_look(analysis: Analysis, load: int, stores: set[int]) -> bool:
    flow, uses = analysis.flow, analysis.uses
    atomics = {store for store in stores if flow.flags(store) & Flag.UPDATE}
    swaps = (step for step in atomics if uses.expected[step])
    # Compilers may put the first attempt before the loop.
    retried = any(step in flow.reached_from(flow.after(step)) for step in swaps)
    if retried and any(uses.expected[step] & uses.bits[load] for step in atomics):
        return True
    controlled = analysis.controlled_by(load, uses)
    # An atomic sum does not test the value again, so a look before it may let in too many.
    if any(not uses.stored[step] & uses.bits[step] << 1 for step in atomics & controlled):
        return True
    upper = flow.upper_halves()
    lower = {step - (step in upper) for step in stores & controlled - atomics}
    marks = lower | {step + 1 for step in lower} & upper  # one instruction, in a wave of any size
    if len(lower) != 1 or not _only_marks(analysis, load, marks, controlled):
        return False
    for step in marks:
        flow.mark(step, Flag.STRONG, Op.STORE)
    return True


def _only_marks(analysis: Analysis, load: int, marks: set[int], controlled: set[int]) -> bool:
    """Whether two threads that both take the branch do just what one would, and cannot tell."""
    flow, uses = analysis.flow, analysis.uses
    effects = {step for op in _EFFECTS for step in flow.steps_with(op)} & controlled
    for step in effects:
        varying = uses.stored[step] | (0 if step in marks else uses.addressed[step])
        if step not in uses.stored or flow.flags(step) & Flag.UPDATE or varying & VARYING:
            return False
    if Influence(flow, analysis.places, controlled, analysis.lane_masks, marks).is_used_elsewhere():
        return False
    return not (union(uses.stored.values()) | union(uses.addressed.values())) & uses.bits[load]


def _tests_a_signal(analysis: Analysis, load: int, store: int) -> bool:
    """Whether a volatile load decides a branch, and meets a store that it does not answer.

    That store must be atomic, or of a value that no thread has computed for itself.
    """
    flow, uses = analysis.flow, analysis.uses
    if not flow.flags(load) & Flag.VOLATILE or not flow.flags(store) & Flag.STRONG:
        return False
    if not union(uses.steers.values()) & uses.bits[load]:
        return False
    if not flow.flags(store) & Flag.VOLATILE:
        return True
    own = store in analysis.places.stores_over(load) and store in flow.reached_from([load])
    return not own and not uses.stored[store] & (VARYING | uses.bits[load])
