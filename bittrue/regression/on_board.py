"""Run one test on a real or virtual board, and find which tests a board's bitstream can run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from bittrue.backends.selection import core_of, split
from bittrue.base.progress import Status
from bittrue.bringup.contact import identity_at
from bittrue.bringup.dut import climb_dut, played_on, sized_board
from bittrue.bringup.ladder import climb
from bittrue.bringup.report import Climb
from bittrue.check.dut import DutCheck
from bittrue.check.layers import Timing, layer_rows
from bittrue.check.run import on_host
from bittrue.check.verdict import Remarks, Verdict
from bittrue.errors import BittrueError, InputError
from bittrue.regression import simulated
from bittrue.regression.place import Place
from bittrue.regression.results import Check, Result, broken
from bittrue.regression.simulated import Given
from bittrue.regression.suite import Test
from bittrue.rtlgen.board.design import (
    LEAST_CLOCKS_PER_BIT,
    BoardDesign,
    BoardTop,
    Wiring,
    generate_board,
)
from bittrue.rtlgen.board.player import MAX_STEPS, generate_player
from bittrue.tb.dut.design import Dut


def run(test: Test, place: Place, given: Given, status: Status) -> Result:
    if isinstance(dut := test.settings.source, Dut):
        return _run_dut(test, dut, place, given, status)
    board = _generated(test, place)
    with _connected(board, test, place, status) as (port, checks):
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


def _run_dut(test: Test, dut: Dut, place: Place, given: Given, status: Status) -> Result:
    """Simulate a DUT and then replay that run on the board, so the simulation must pass first."""
    own = played_on(test.graph, dut)
    found = simulated.run(test, place, given, status)
    if found.exit_code:
        return found.having(notes=("it fails in simulation, so the board was not tried",))
    with DutCheck(test.graph, dut, test.settings.seed) as check:
        board = sized_board(test.graph, check.backend, own, _wiring(place))
        with _connected(board, test, place, status) as (port, built):
            vectors = simulated.vectors_of(test, given)
            climbed = climb_dut(board, check.backend, port, vectors, status)
    return found.having(
        checks=(*found.checks, *built, *_rungs(climbed)),
        cycles=found.cycles if climbed.passed else None,
        retries=climbed.retries,
        ladder=str(climbed),
    )


@contextmanager
def _connected(
    board: BoardTop, test: Test, place: Place, status: Status
) -> Iterator[tuple[str, list[Check]]]:
    """Yield the port, and the check of a virtual board's build."""
    if place.port is not None:
        yield place.port, []
        return
    from bittrue.tb.board.virtual import VirtualBoard  # a real board needs no simulator

    status("building the virtual board")
    started = time.perf_counter()
    with VirtualBoard(board, seed=test.settings.seed) as virtual:
        yield virtual.port, [Check("build", Verdict.PASS, time.perf_counter() - started)]


def unsuited(tests: Sequence[Test], place: Place) -> dict[str, str]:
    """Return why each test that does not match the board's bitstream cannot run.

    At least one test is always left to run, so that its bring-up sequence says what is wrong.
    """
    assert place.port
    try:
        found = identity_at(place.port, place.baud)
    except BittrueError:
        return {test.name: "the board did not say what it holds" for test in tests[1:]}
    wanted = {}
    for test in tests:
        with suppress(InputError):  # that test then runs, and reports the error as its own
            wanted[test.name] = _design(test, place)
    others = {name: each.identity for name, each in wanted.items() if not each.is_in(found)}
    if others and len(others) == len(wanted):
        likeness = {
            n: (i.name == found.name, i.hardware == found.hardware) for n, i in others.items()
        }
        del others[max(likeness, key=likeness.__getitem__)]
    build = {found.name: "another build of "}
    return {n: f"the board holds {build.get(i.name, '')}{found.name!r}" for n, i in others.items()}


def _design(test: Test, place: Place) -> BoardTop:
    if isinstance(dut := test.settings.source, Dut):
        return generate_player(played_on(test.graph, dut), MAX_STEPS)
    return _generated(test, place)


def _generated(test: Test, place: Place) -> BoardDesign:
    return generate_board(core_of(split("rtl", test.graph)), test.settings.rtl, _wiring(place))


def _wiring(place: Place) -> Wiring:
    """Return placeholder wiring: clock and pins affect neither the identity nor the memories."""
    return Wiring(clock_hz=LEAST_CLOCKS_PER_BIT * place.baud, baud=place.baud)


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
            yield Check(rung.name, Verdict.NOT_RUN, detail="an earlier step failed")
