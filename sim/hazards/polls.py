"""Finds the loads through which a kernel synchronises, where the listing does not say so.

A volatile load may read a flag, which is fine, or data that needed a barrier. An unmarked one may
have been atomic in the source. What tells them apart is the use that is made of the value.
"""

from collections import defaultdict
from heapq import heappop, heappush

from bittrue.sim.hazards.cas_loads import Walk
from bittrue.sim.hazards.flow import Flow
from bittrue.sim.microcode.microops import ACCESSES, Flag, MicroOp, Op, column, has_result

_CANDIDATES = Flag.VOLATILE | Flag.UNMARKED | Flag.UPDATE
_MEMORY = 1 << 40  # a row that stands for everything that plain stores have written

Sources = dict[int, int]  # for each row, a bit set of the steps whose loads its value comes from


class _Uses:
    """Follows each candidate's value along every path, and notes what it decides."""

    def __init__(self, flow: Flow, loads: list[int], kept: list[int]) -> None:
        """Of these steps' values, only the `kept` ones are followed through unmarked stores."""
        self._flow, self._steps = flow, flow.all_ops
        self.bits = {step: 1 << n for n, step in enumerate(loads)}
        self._kept = sum(self.bits[step] for step in kept)
        self.expected: dict[int, int] = defaultdict(int)  # by step: what its atomic compares with
        self.steers: dict[int, int] = defaultdict(int)  # by step: the loads in its guard or branch
        self.compared = 0  # for equality
        self._follow()

    def _follow(self) -> None:
        flow = self._flow
        heads = {to for step in flow.targets for to in flow.after(step)} | self.bits.keys()
        arriving: dict[int, Sources] = {step: {} for step in self.bits}
        queue, queued = sorted(arriving), set(arriving)
        while queue:
            step = heappop(queue)
            queued.remove(step)
            sources = dict(arriving[step])
            self._visit(step, sources)
            while sources and flow.after(step) == [step + 1] and step + 1 not in heads:
                step += 1
                self._visit(step, sources)
            for to in flow.after(step) if sources else ():
                known = arriving.setdefault(to, {})
                news = {row: bits for row, bits in sources.items() if bits & ~known.get(row, 0)}
                known |= {row: bits | known.get(row, 0) for row, bits in news.items()}
                if news and to not in queued:
                    queued.add(to)
                    heappush(queue, to)

    def _visit(self, step: int, sources: Sources) -> None:
        guarded = in_atomic = False
        for op in self._steps[step][1:]:
            bits = sources.get(op.a, 0) | sources.get(op.b, 0) | sources.get(op.c, 0)
            if op.op in (Op.GUARD, Op.BRANCH):
                self.steers[step] |= bits
                guarded = True
            elif op.op in (Op.FIRST_LANE, Op.NEXT_LANE):
                in_atomic = op.op == Op.FIRST_LANE
            elif op.op == Op.EQUAL and in_atomic:
                self.expected[step] |= bits
            elif op.op in (Op.EQUAL, Op.UNEQUAL) and not in_atomic:
                self.compared |= bits
            elif op.op == Op.LOAD:
                bits = 0 if op.flags & (Flag.STRONG | Flag.VOLATILE) else sources.get(_MEMORY, 0)
                bits |= self.bits.get(step, 0)
            elif op.op == Op.STORE and not op.flags & Flag.STRONG:
                kept = self._kept if op.flags & Flag.UNMARKED else -1
                if stored := sources.get(op.c, 0) & kept:
                    sources[_MEMORY] = sources.get(_MEMORY, 0) | stored
            if has_result(op.op):
                bits |= sources.get(op.dst, 0) if guarded and not op.force else 0
                if bits:
                    sources[op.dst] = bits
                else:
                    sources.pop(op.dst, None)
        for op in self._steps[step]:
            if op.dst < 0:  # temporaries do not outlive their step
                sources.pop(op.dst, None)


def mark_polls(flow: Flow) -> None:
    """Makes the loads that wait for other threads strong, and marks them as tested."""
    code, walk = flow.image.code, Walk(flow)
    steps = flow.all_ops
    uses = _Uses(flow, flow.steps_with(Op.LOAD, _CANDIDATES), flow.steps_with(Op.LOAD, Flag.UPDATE))
    steering = ending_loops = 0
    for bits in uses.steers.values():
        steering |= bits
    spins = set()  # the addresses that a loop does nothing but read
    for loop in flow.loops() if steering else ():
        exits, inside = 0, set(loop)
        for step in flow.targets.keys() & inside:
            if not inside.issuperset(flow.after(step)):
                exits |= uses.steers[step]
        ending_loops |= exits
        if exits:
            fixed = _fixed_loads(flow, steps, loop)
            spins |= {walk.addresses.get(i) for step, i in fixed if exits & uses.bits.get(step, 0)}
    # The steps from which an acquire can be the next thing to concern memory.
    others = {step for op in (*ACCESSES, Op.BARRIER) for step in flow.steps_with(op)}
    before_fence = flow.leading_to(flow.steps_with(Op.FENCE, Flag.ACQUIRE), avoiding=others)

    for step, bit in uses.bits.items():
        for index, op in zip(flow.span(step), steps[step], strict=True):
            steers, added = bool(steering & bit), 0
            acquires = step + 1 in before_fence
            if op.op in ACCESSES and op.flags & Flag.UPDATE:
                tested = (uses.compared | ending_loops) & bit
                added = (
                    Flag.TESTED * bool(tested or (acquires and steers)) | Flag.ACQUIRE * acquires
                )
            elif op.op == Op.LOAD and op.flags & Flag.VOLATILE and not op.flags & Flag.STRONG:
                if steers or acquires:
                    added = Flag.STRONG | (0 if ending_loops & bit else Flag.IF_UNIFORM)
            elif op.op == Op.LOAD and op.flags & Flag.UNMARKED:
                if steers and walk.addresses.get(index) in spins - {None}:
                    added = Flag.STRONG
                elif acquires:
                    added = Flag.STRONG | Flag.IF_UNIFORM
            code[index, column("flags")] |= added
    code[walk.guesses(), column("flags")] |= Flag.STRONG


def mark_seed_of_swap(flow: Flow, load: int, swap: int) -> bool:
    """Makes a load strong if a repeated compare-and-swap, seen at its address, expects its value.

    This serves unoptimised code, in which `Walk` cannot tell that the two addresses are one.
    """
    repeats = swap in flow.reached_from(flow.after(swap))
    if found := repeats and bool(_Uses(flow, [load], [load]).expected[swap]):
        flow.image.code[flow.span(load), column("flags")] |= Flag.STRONG
    return found


def _fixed_loads(flow: Flow, steps: list[list[MicroOp]], loop: list[int]) -> list[tuple[int, int]]:
    """The step and index of each load whose address is the same every time round a waiting loop."""
    ops = [pair for step in loop for pair in zip(flow.span(step), steps[step], strict=True)]
    if any(
        op.op == Op.BARRIER or (op.op == Op.STORE and op.flags & Flag.UNMARKED) for _, op in ops
    ):
        return []
    varying, fixed = {op.dst for _, op in ops if has_result(op.op)}, []
    for index, op in ops:
        varies = not varying.isdisjoint((op.a, op.b, op.c))
        if op.op == Op.LOAD and not varies:
            fixed.append((op.step, index))
        if has_result(op.op):
            (varying.add if varies or op.op == Op.LOAD else varying.discard)(op.dst)
    return fixed
