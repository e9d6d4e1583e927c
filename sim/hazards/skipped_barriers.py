"""Finds the stores that lie beyond every barrier, where threads that skipped one show up.

A thread that has exited is excused from a barrier, so an early return is accepted. But threads that
meet at one of these stores took no separate way out, and must have passed equally many barriers.
"""

from collections import defaultdict

import numpy as np

from bittrue.sim.microcode.microops import Flag, MicroOp, Op, column
from bittrue.sim.microcode.program import Image


def mark_tails(image: Image) -> None:
    """Marks the stores that lead to no barrier, nor to a return, after which one may come."""
    code, count = image.code, len(image.entries)
    ops, steps = code[:, column("op")], code[:, column("step")]
    pending = steps[ops == Op.BARRIER].tolist()
    jumps_to, dead_ends = defaultdict(list), set()
    for index in np.flatnonzero(ops == Op.BRANCH).tolist():
        step = int(steps[index])
        target, always = _jump(image, code[image.entries[step] : index + 1].tolist())
        if target is None:
            pending.append(step)
        else:
            jumps_to[target].append(step)
        if always:
            dead_ends.add(step)
    leads_on = [False] * count
    while pending:
        step = pending.pop()
        while step >= 0 and not leads_on[step]:
            leads_on[step] = True
            pending += jumps_to.get(step, ())
            step = -1 if step - 1 in dead_ends else step - 1
    code[(ops == Op.STORE) & ~np.array(leads_on)[steps], column("flags")] |= Flag.TAIL


def _jump(image: Image, step: list[list[int]]) -> tuple[int | None, bool]:
    """Where a step's branch goes, if that is fixed, and whether every lane takes it."""
    *before, branch = (MicroOp(*fields) for fields in step)
    written = {op.dst for op in before}
    target, taken = (
        int(image.constants[row]) if row < 0 and row not in written else None
        for row in (branch.a, branch.b)
    )
    return target, taken == 1 and all(op.op != Op.GUARD for op in before)
