"""Detects divergent barriers: marks the accesses after the last barrier, where counts are compared.

A thread that has exited is excused from a barrier, so an early return is accepted. But threads that
meet at one of these accesses took no separate way out, and must have passed equally many barriers.
"""

import numpy as np

from bittrue.sim.hazards.flow import Flow
from bittrue.sim.microcode.microops import ACCESSES, Flag, Op, column, has_result


def mark_tails(flow: Flow) -> None:
    """Marks the accesses that lead to no barrier, nor to a return, after which one may come."""
    code = flow.image.code
    returns = [step for step, target in flow.targets.items() if target is None]
    returns += flow.steps_with(Op.BRANCH, Flag.DISPATCH)
    leading = list(flow.leading_to(flow.steps_with(Op.BARRIER) + returns))
    tails = np.isin(code[:, column("op")], ACCESSES) & ~np.isin(code[:, column("step")], leading)
    code[tails, column("flags")] |= Flag.TAIL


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
