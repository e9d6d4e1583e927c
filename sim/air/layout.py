"""Orders a function's blocks so that lanes which part meet again as early as they can.

The machine runs the lanes with the lowest program counter first. So a block must come after all
that lead to it, and a loop must be in one piece, before its exits. LLVM keeps no such order.
"""

from typing import NamedTuple

Graph = dict[str, tuple[str, ...]]


class Latch(NamedTuple):
    """The end of a loop, where lanes gather before they go round again."""

    header: str


def layout(successors: Graph) -> list[str | Latch]:
    """The blocks that the first one leads to, with a latch after each loop."""
    order: list[str | Latch] = []
    pending: list[list[str] | Latch] = [list(successors)]
    while pending:
        region = pending.pop()
        if isinstance(region, Latch):
            order.append(region)
            continue
        header = region[0]
        order.append(header)
        if any(header in successors[block] for block in region):
            pending.append(Latch(header))
        pending += reversed(_components(successors, header, set(region[1:])))
    return order


def _components(successors: Graph, header: str, inside: set[str]) -> list[list[str]]:
    """Kosaraju's strongly connected components, in topological order, each led by an entry."""
    finished: list[str] = []
    sources: dict[str, list[str]] = {}
    stack = [(header, reversed(successors[header]))]
    while stack:
        block, targets = stack[-1]
        target = next(targets, None)
        if target is None:
            finished.append(stack.pop()[0])
        elif target in inside:
            if target not in sources:
                stack.append((target, reversed(successors[target])))
            sources.setdefault(target, []).append(block)
    components, placed = [], {header}
    for entry in reversed(finished):
        if entry not in placed:
            placed.add(entry)
            component = [entry]
            for block in component:
                fresh = [s for s in dict.fromkeys(sources[block]) if s not in placed]
                placed.update(fresh)
                component += fresh
            components.append(component)
    return components
