"""Detects divergent barriers: marks the places that show that a thread did not return early.

A thread that has exited is excused from a barrier, so an early return is accepted. But threads that
meet at an access after the last barrier took no separate way out, and must have passed equally many
barriers. Nor has a thread returned if it goes round one barrier and then round another.
"""

import numpy as np

from bittrue.sim.hazards.analysis import Analysis
from bittrue.sim.hazards.flow import Flow
from bittrue.sim.microcode.microops import ACCESSES, Flag, MicroOp, Op, column, has_result

_COMPARISONS = {Op.EQUAL, Op.UNEQUAL, Op.LESS, Op.LESS_SIGNED, Op.FLOAT_EQUAL, Op.FLOAT_LESS}


def mark_tails(flow: Flow) -> None:
    """Marks the accesses that lead to no barrier, nor to a return, after which one may come."""
    code = flow.image.code
    returns = [step for step, target in flow.targets.items() if target is None]
    returns += flow.steps_with(Op.BRANCH, Flag.DISPATCH)
    leading = list(flow.leading_to(flow.steps_with(Op.BARRIER) + returns))
    tails = np.isin(code[:, column("op")], ACCESSES) & ~np.isin(code[:, column("step")], leading)
    code[tails, column("flags")] |= Flag.TAIL


def mark_bypasses(analysis: Analysis) -> None:
    """Marks the guards and branches that lead round a barrier, to where another may follow."""
    flow = analysis.flow
    barriers = set(flow.steps_with(Op.BARRIER))
    leading = flow.leading_to(barriers)
    for step in barriers:
        if step + 1 in leading:
            flow.mark(step, Flag.BYPASS_UNLESS_TAKEN, Op.BARRIER)
    if flow.dead_ends >= flow.targets.keys() & leading:
        return
    branches = analysis.branches
    for step in branches.conditional():
        if (rejoin := branches.rejoin(step)) not in leading:
            continue
        taken, untaken = (
            any(not barriers.isdisjoint(block) for block in branches.between(edge, rejoin))
            for edge in branches.edges[step]
        )
        if taken == untaken:
            continue
        # Where masks do the branching, a wave that has returned goes round all that is left too.
        block = branches.block_ending_in(step)
        if not analysis.lane_masks or any(_compares_lanes(flow.ops(each)) for each in block):
            flag = Flag.BYPASS_IF_TAKEN if untaken else Flag.BYPASS_UNLESS_TAKEN
            flow.mark(step, flag, Op.BRANCH)


def _compares_lanes(ops: list[MicroOp]) -> bool:
    kinds = {op.op for op in ops}
    return Op.BALLOT in kinds and not _COMPARISONS.isdisjoint(kinds)


def mark_merged_tails(flow: Flow, barrier: int, *, has_shared: bool) -> bool:
    """Excuses the waves that skip a barrier, if a compiler may have merged their early return.

    The sign of that is a common tail which uses a value from the barrier's own arm.
    """
    if any(op.op == Op.GUARD for op in flow.ops(barrier)):
        return False
    beyond = flow.reached_from([barrier])
    common = beyond & flow.reached_from([0], avoiding={barrier})
    start = max((step + 1 for step in flow.targets if step < barrier), default=0)
    arm = beyond - common | set(range(start, barrier))
    if not has_shared and arm.isdisjoint(flow.steps_with(Op.STORE)):
        return False  # the arm has no use for a barrier of its own
    from_arm = {op.dst for step in arm for op in flow.ops(step) if has_result(op.op) and op.dst > 0}
    merged = False
    for op in (op for step in sorted(common) for op in flow.ops(step)):
        uses = not from_arm.isdisjoint((op.a, op.b, op.c))
        merged |= uses and op.op in ACCESSES and bool(op.flags & Flag.TAIL)
        if has_result(op.op):
            (from_arm.add if uses else from_arm.discard)(op.dst)
    if merged:
        code = flow.image.code
        tails = np.isin(code[:, column("step")], list(common))
        code[tails & (code[:, column("flags")] & Flag.TAIL != 0), column("flags")] |= Flag.MERGED
    return merged
