"""One test on a real or a virtual board, and which tests a real one's bitstream can run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

from bittrue.backends.selection import core_of, split
from bittrue.base.progress import Status
from bittrue.bringup.contact import identity_at
from bittrue.bringup.ladder import climb
from bittrue.bringup.report import Climb
from bittrue.check.layers import Timing, layer_rows
from bittrue.check.run import on_host
from bittrue.check.stimulus import Stimulus
from bittrue.check.verdict import Remarks, Verdict
from bittrue.errors import BittrueError, InputError
from bittrue.regression.place import Place
from bittrue.regression.results import Check, Result, broken
from bittrue.regression.suite import Test
from bittrue.rtlgen.board.design import LEAST_CLOCKS_PER_BIT, BoardDesign, Wiring, generate_board


def run(test: Test, place: Place, given: Sequence[tuple[str, Stimulus]], status: Status) -> Result:
    started, board, checks = time.perf_counter(), _design(test, place), []
    with ExitStack() as stack:
        if (port := place.port) is None:
            from bittrue.tb.board.virtual import VirtualBoard  # a real board needs no simulator

            status("building the virtual board")
            port = stack.enter_context(VirtualBoard(board, seed=test.settings.seed)).port
            checks.append(Check("build", Verdict.PASS, time.perf_counter() - started))
        climbed = climb(board, test.graph, port, vectors=given, random=test.random, status=status)
    remarks = on_host(climbed.unchecked)
    if test.settings.rtl.interface == "axis":
        adapter = "the AXI4-Stream adapter is not on the board, so it was not checked"
        remarks |= Remarks(unchecked=(adapter,))
    return Result(
        test.name,
        (*checks, *_rungs(climbed)),
        climbed.cycles if climbed.passed else None,
        climbed.retries,
        remarks=remarks,
        ladder=str(climbed),
        model=layer_rows(test.graph),
        timing=Timing.of(test.graph, board.plan) if climbed.passed else None,
    )


def unsuited(tests: Sequence[Test], place: Place) -> dict[str, str]:
    """Why each test cannot run. One always remains, for the ladder to say what is wrong."""
    assert place.port
    try:
        found = identity_at(place.port, place.baud)
    except BittrueError:
        return {test.name: "the board did not say what it holds" for test in tests[1:]}
    wanted = {}
    for test in tests:
        with suppress(InputError):  # that test then runs, and reports the error as its own
            wanted[test.name] = _design(test, place).identity
    others = {name: each for name, each in wanted.items() if not each.matches(found)}
    if others and len(others) == len(wanted):
        likeness = {
            n: (i.name == found.name, i.hardware == found.hardware) for n, i in others.items()
        }
        del others[max(likeness, key=likeness.__getitem__)]
    build = {found.name: "another build of "}
    return {n: f"the board holds {build.get(i.name, '')}{found.name!r}" for n, i in others.items()}


def _design(test: Test, place: Place) -> BoardDesign:
    """A real board's clock and pins play no part in its identity or its memories."""
    core = core_of(split("rtl", test.graph))
    wiring = Wiring(clock_hz=LEAST_CLOCKS_PER_BIT * place.baud, baud=place.baud)
    return generate_board(core, test.settings.rtl, wiring)


def _rungs(climbed: Climb) -> Iterator[Check]:
    for rung in climbed.rungs:
        if rung.verdict == Verdict.PASS:
            yield Check(rung.name, Verdict.PASS, rung.seconds, rung.detail)
        elif not climbed.error:
            yield Check(rung.name, Verdict.SKIPPED, detail="the test has none")
        elif rung.verdict == Verdict.FAIL:
            check = broken(rung.name, climbed.error, rung.seconds, f"\nNext: {rung.advice}")
            yield check.having(heat=climbed.mismatch and climbed.mismatch.heat)
        else:
            yield Check(rung.name, Verdict.NOT_RUN, detail="an earlier rung failed")
