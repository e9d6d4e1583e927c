"""Finds what each conditional branch controls: the steps between it and where its arms rejoin."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from heapq import heappop, heappush
from itertools import pairwise

from bittrue.sim.hazards.flow import Flow
from bittrue.sim.microcode.microops import Flag, Op, has_result

_MOST_INLINED = 8  # times the listing's own length


class Branches:
    """Basic blocks, named by their first steps. A call leads to the step after it."""

    def __init__(self, flow: Flow) -> None:
        self._flow, self.end = flow, flow.size
        dispatches = set(flow.steps_with(Op.BRANCH, Flag.DISPATCH))
        resumed = {*flow.returns, *(flow.targets[step] for step in dispatches)}
        self.calls = {
            step: target
            for step, target in flow.targets.items()
            if step + 1 in resumed and step in flow.dead_ends and self._may_call(step)
        }
        self.edges: dict[int, list[int]] = {}  # from each branch: taken, then not taken
        for step, target in flow.targets.items():
            taken = self.end if target is None or step in dispatches else min(target, self.end)
            self.edges[step] = [taken] if step in flow.dead_ends else [taken, step + 1]
        self.edges |= {step: [step + 1] for step in self.calls}
        starts = {0, self.end, *(to for edges in self.edges.values() for to in edges)}
        starts |= {step + 1 for step in self.edges}
        starts |= {target for target in self.calls.values() if target is not None}
        ordered = sorted(starts)
        self.blocks = {start: range(start, stop) for start, stop in pairwise(ordered)}
        self._block_of = {block[-1]: start for start, block in self.blocks.items()}

    def _may_call(self, step: int) -> bool:
        """Whether it is no exit and no return. A computed call keeps its return address."""
        if any(op.op in (Op.TRAP, Op.REPORT) for op in self._flow.ops(step + 1)):
            return False  # that only ends a function
        if (target := self._flow.targets[step]) is None:
            return any(has_result(op.op) and op.dst > 0 for op in self._flow.ops(step))
        return target < self.end

    def _after(self, start: int) -> list[int]:
        block = self.blocks[start]
        return self.edges.get(block[-1], [block.stop])

    @cached_property
    def _post_dominators(self) -> dict[int, int]:
        """The immediate ones, found as Cooper, Harvey and Kennedy do. Endless loops have none."""
        before = defaultdict(list)
        for start in self.blocks:
            for to in self._after(start):
                before[to].append(start)
        rank: dict[int, int] = {}  # in a post-order walk back from the end
        path, seen = [self.end], {self.end}
        while path:
            if not before[path[-1]]:
                rank[path.pop()] = len(rank)
            elif (start := before[path[-1]].pop()) not in seen:
                seen.add(start)
                path.append(start)
        found, changed = {self.end: self.end}, True
        while changed:
            changed = False
            for start in list(reversed(rank))[1:]:
                common, *others = (to for to in self._after(start) if to in found)
                for other in others:
                    while common != other:
                        if rank[common] < rank[other]:
                            common = found[common]
                        else:
                            other = found[other]
                changed |= found.get(start) != common
                found[start] = common
        return found

    def conditional(self) -> list[int]:
        return [step for step, edges in self.edges.items() if len(edges) == 2]

    def block_ending_in(self, branch: int) -> range:
        return self.blocks[self._block_of[branch]]

    def rejoin(self, branch: int) -> int:
        """The first step that every way on from a branch comes to, or `end`."""
        return self._post_dominators.get(self._block_of[branch], self.end)

    def between(self, start: int, stop: int, *, calls: bool = True) -> Iterator[range]:
        """The blocks that can run from one on, until `stop`, with those of the functions called.

        Each comes after one that leads to it, and otherwise in listing order.
        """
        pending, seen = [start], {stop, self.end}
        while pending:
            if (start := heappop(pending)) not in seen:
                seen.add(start)
                yield self.blocks[start]
                for to in self._after(start):
                    heappush(pending, to)
                if calls and (callee := self.calls.get(self.blocks[start][-1])) is not None:
                    heappush(pending, callee)

    def inlined(self) -> Iterator[int]:
        """Every step in listing order, with a function's after each call of it, within reason."""
        room, seen, bodies = _MOST_INLINED * self.end, set[int](), dict[int, list[int]]()

        def body(start: int) -> Iterator[int]:
            if start not in bodies:
                blocks = self.between(start, self.end, calls=False)
                bodies[start] = [step for block in blocks for step in block]
            return iter(bodies[start])

        stack = {0: body(0)}
        while stack:
            if (step := next(stack[next(reversed(stack))], None)) is None:
                stack.popitem()
                continue
            yield step
            seen.add(step)
            room -= 1
            if (callee := self.calls.get(step)) is not None and callee not in stack and room > 0:
                stack[callee] = body(callee)
        yield from (step for step in range(self.end) if step not in seen)

    def controlled_by(self, step: int) -> set[int]:
        """The steps whose running depends on this one's guard or condition."""
        if len(edges := self.edges.get(step, ())) < 2:
            return {step}
        arms = (self.between(edge, self.rejoin(step)) for edge in edges)
        return {each for arm in arms for block in arm for each in block}
