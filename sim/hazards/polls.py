"""Finds the loads through which a kernel synchronises, where the listing does not say so.

A volatile load may read a flag, which is fine, or data that needed a barrier. An unmarked one may
have been atomic in the source. What tells them apart is the use that is made of the value.
"""

from bittrue.sim.hazards.analysis import Analysis
from bittrue.sim.hazards.dependence import PossibleDependence, union
from bittrue.sim.hazards.flow import Flow
from bittrue.sim.microcode.microops import ACCESSES, Flag, Op, has_result, sources

_CANDIDATES = Flag.VOLATILE | Flag.UNMARKED | Flag.STRONG
_FLAG = Flag.STRONG | Flag.TESTED


def mark_polls(analysis: Analysis) -> None:
    """Makes the loads that wait for other threads strong, and marks them as tested."""
    flow, polls = analysis.flow, _Polls(analysis)
    for step in polls.uses.bits:
        flags = flow.flags(step)
        if flags & Flag.UPDATE:
            flow.mark(step, polls.of_update(step))
        elif flags & Flag.STRONG:
            flow.mark(step, Flag.TESTED * polls.decides(step), Op.LOAD)
        elif flags & Flag.VOLATILE:
            flow.mark(step, polls.of_volatile(step), Op.LOAD)
        else:
            flow.mark(step, polls.of_unmarked(step), Op.LOAD)


class _Polls:
    """Gives the flags that each kind of load deserves."""

    def __init__(self, analysis: Analysis) -> None:
        flow, places = analysis.flow, analysis.places
        self._analysis, self._flow = analysis, flow
        loads = flow.steps_with(Op.LOAD, _CANDIDATES)
        uses = self.uses = PossibleDependence(flow, places, loads, analysis.lane_masks)
        self._steering, self._addressing = (
            union(uses.steers.values()),
            union(uses.addressed.values()),
        )
        self._ending_loops = 0
        self._spins: set[int] = set()  # the places that a loop does nothing but read
        for loop in flow.loops() if self._steering else ():
            inside = set(loop)
            leaving = (s for s in flow.targets.keys() & inside if not inside >= {*flow.after(s)})
            exits = union(uses.steers[step] for step in leaving)
            self._ending_loops |= exits
            for step in _fixed_loads(flow, loop) if exits else ():
                if exits & uses.bits.get(step, 0):
                    self._spins |= places.read_by(step)
        others = {step for op in (*ACCESSES, Op.BARRIER) for step in flow.steps_with(op)}
        others -= flow.upper_halves()  # which are no further instructions
        # The steps from which an acquire can be the next thing to concern memory.
        self._fenced = flow.leading_to(flow.steps_with(Op.FENCE, Flag.ACQUIRE), avoiding=others)

    def _steers(self, step: int) -> bool:
        return bool(self._steering & self.uses.bits[step])

    def _acquires(self, step: int) -> bool:
        return step + 1 in self._fenced

    def decides(self, step: int) -> bool:
        return self._steers(step) or self._acquires(step)

    def of_update(self, step: int) -> int:
        tested = (self.uses.compared | self._ending_loops) & self.uses.bits[step]
        if self._retries(step):
            tested = 0
        acquires = self._acquires(step)
        return (
            Flag.TESTED * bool(tested or (acquires and self._steers(step)))
            | Flag.ACQUIRE * acquires
        )

    def _retries(self, step: int) -> bool:
        """Whether a swap expects what it last found, and so waits for no particular value."""
        if self._analysis.has_stack or not self.uses.expected[step] & self.uses.bits[step]:
            return False  # unoptimised code passes the expected value where it gets the found one
        return bool(self._analysis.uses.expected[step] & self._analysis.uses.bits[step])

    def of_unmarked(self, step: int) -> int:
        if self._steers(step) and self._spins & self._analysis.places.read_by(step):
            return _FLAG
        return (Flag.STRONG | Flag.IF_UNIFORM) * self._acquires(step)

    def of_volatile(self, step: int) -> int:
        """A flag is waited for, tested for a value, or followed by a fence and a decision."""
        bit = self.uses.bits[step]
        if self._ending_loops & bit and self._is_repeated(step):
            return 0 if _is_a_lock(self._analysis, step) else _FLAG
        compared = bool(self.uses.compared & bit)
        if self._acquires(step):
            is_flag = compared or self._steers(step) or bool(self._addressing & bit)
        else:
            stores = self._analysis.places.stores_over(step)
            updated = any(self.uses.stored[store] & bit for store in stores)
            is_flag = compared and self._steers(step) and not updated
        return (_FLAG | Flag.IF_UNIFORM) * is_flag

    def _is_repeated(self, step: int) -> bool:
        """Compilers may put a loop's first test before it."""
        flow = self._flow
        spun_on = self._spins & self._analysis.places.read_by(step)
        return bool(spun_on) or step in flow.reached_from(flow.after(step))


def _is_a_lock(analysis: Analysis, wait: int) -> bool:
    """Whether the waiting thread's next access sets the flag, and a later one sets it back.

    Without an atomic, two threads can both find such a lock free.
    """
    flow, upper = analysis.flow, analysis.flow.upper_halves()
    own_half = upper if wait in upper else {*flow.steps_with(Op.STORE)} - upper
    stores = analysis.places.stores_over(wait) & own_half
    if len(stores) < 2 or any(flow.flags(store) & Flag.UPDATE for store in stores):
        return False
    others = own_half.intersection(flow.steps_with(Op.STORE))
    others |= {*flow.steps_with(Op.BARRIER), *flow.steps_with(Op.FENCE)}
    takes = {s for s in stores if s in flow.reached_from([wait], avoiding=others - {s})}
    return bool(takes and (stores - takes) & flow.reached_from(takes, avoiding={wait}))


def _fixed_loads(flow: Flow, loop: list[int]) -> list[int]:
    """The loads whose address is the same every time round a loop that only waits."""
    ops = [op for step in loop for op in flow.all_ops[step]]
    if any(op.op == Op.BARRIER or (op.op == Op.STORE and op.flags & Flag.UNMARKED) for op in ops):
        return []
    varying, fixed = {op.dst for op in ops if has_result(op.op)}, []
    for op in ops:
        varies = not varying.isdisjoint(sources(op))
        if op.op == Op.LOAD and not varies:
            fixed.append(op.step)
        if has_result(op.op):
            (varying.add if varies or op.op == Op.LOAD else varying.discard)(op.dst)
    return fixed
