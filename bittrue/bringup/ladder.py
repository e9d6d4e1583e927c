"""The rungs in order. Each relies only on those below it, so the first to fail names the cause."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain

from bittrue.base.progress import Status, silent
from bittrue.base.text import counted
from bittrue.bringup import contact, memories
from bittrue.bringup.report import Climb, Rung
from bittrue.bringup.runs import Runs
from bittrue.check import vectors as make
from bittrue.check.stimulus import Stimulus
from bittrue.check.verdict import Verdict
from bittrue.golden.graph import Graph
from bittrue.rtlgen.board.design import BoardDesign
from bittrue.tb.board.link import Link
from bittrue.tb.board.port import BoardError, Port

RUNGS = (
    "link",
    "identity",
    "memory test",
    "ROM checksums",
    "directed vectors",
    "random vectors",
    "cycle count",
    "first vector again",
)

# Given the link and the board's version, yields what each rung found, or None if it had no work.
Details = Callable[[Link, int], Iterator[str | None]]


def climb_rungs(
    names: Sequence[str], port: str, baud: int, details: Details, status: Status
) -> Climb:
    """Open the link, which is the first rung, and go on until one fails."""
    link: Link | None = None

    def from_the_link(stack: ExitStack) -> Iterator[str | None]:
        nonlocal link
        link = Link(stack.enter_context(closing(Port(port, baud))))
        version = contact.greet(link)
        yield f"{link.port.name} at {baud:,} baud"
        yield from details(link, version)

    rungs, error = [], None
    with ExitStack() as stack:
        steps = from_the_link(stack)
        for name in names:
            status(name)
            started = time.perf_counter()
            try:
                detail = next(steps)
            except BoardError as failure:
                error, seconds = failure, time.perf_counter() - started
                rungs.append(Rung(name, Verdict.FAIL, seconds, str(failure), failure.advice))
                break
            seconds = time.perf_counter() - started
            rungs.append(Rung(name, Verdict.PASS, seconds, detail) if detail else Rung(name))
    every = (*rungs, *map(Rung, names[len(rungs) :]))
    return Climb(every, error, retries=link.retries if link else 0)


def run_all(
    check: Callable[[make.Vector], None], chosen: Iterable[make.Vector], status: Status
) -> str | None:
    count = 0
    for vector in chosen:
        status(f"running {vector.label}")
        check(vector)
        count += 1
    return counted(count, "vector") if count else None


def on_the_host(graph: Graph, core: Graph) -> list[str]:
    on_board = {node.output for node in core.nodes}
    return [str(node) for node in graph.nodes if node.output not in on_board]


def climb(
    board: BoardDesign,
    graph: Graph,
    port: str,
    *,
    baud: int | None = None,
    vectors: Sequence[tuple[str, Stimulus]] = (),
    random: int = 8,
    seed: int = 0,
    status: Status = silent,
) -> Climb:
    """`graph` is the whole model. Whatever is wrong with the port or the board is in the result."""
    core = board.plan.program.graph
    runs: Runs | None = None

    def details(link: Link, version: int) -> Iterator[str | None]:
        nonlocal runs
        yield contact.identify(link, version, board)
        yield memories.check_rams(link, board, status)
        yield memories.check_roms(link, board, status)
        runs, directed = Runs(link, board), make.as_frames(core, make.directed(core))
        first = next(directed)
        ran = run_all(runs.check, chain([first], directed, make.given(core, vectors)), status)
        status(f"running {first.label}, layer by layer")
        runs.check_hidden_layers(first)
        yield ran
        yield run_all(runs.check, make.as_frames(core, make.random(core, random, seed)), status)
        yield runs.check_cycles()
        runs.check(first)
        runs.check_cycles()
        yield f"the same output and cycles, {'after a' if core.state else 'with no'} reset"

    climbed = climb_rungs(RUNGS, port, board.wiring.baud if baud is None else baud, details, status)
    return replace(
        climbed,
        mismatch=runs.mismatch if runs else None,
        cycles=next(iter(runs.cycles), None) if runs else None,
        vectors=runs.passed if runs else 0,
        unchecked=on_the_host(graph, core),
    )
