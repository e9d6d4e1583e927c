"""Run one test on a real or virtual board, and find which tests a board's bitstream can run."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from bittrue.backends.selection import core_of, split
from bittrue.base.progress import Status
from bittrue.bringup.contact import ProgrammableCoreError, identity_at
from bittrue.bringup.dut import climb_dut, played_on, sized_board
from bittrue.bringup.ladder import climb
from bittrue.bringup.programmable import climb_programmable, compile_for_board, description_at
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
from bittrue.rtlgen.board.boards import load_board
from bittrue.rtlgen.board.design import (
    LEAST_CLOCKS_PER_BIT,
    BoardDesign,
    BoardTop,
    Wiring,
    generate_board,
)
from bittrue.rtlgen.board.player import MAX_STEPS, generate_player
from bittrue.rtlgen.board.programmable import Description, programmable_for
from bittrue.rtlgen.board.protocol import Identity
from bittrue.rtlgen.board.sdram import generate_controller
from bittrue.rtlgen.synth.sizing import may_go_external
from bittrue.tb.board.port import BoardError
from bittrue.tb.dut.design import Dut

_DEFAULT_SDRAM_BOARD = "ulx3s"


def run(test: Test, place: Place, given: Given, status: Status) -> Result:
    if isinstance(dut := test.settings.source, Dut):
        return _run_dut(test, dut, place, given, status)
    if test.settings.rtl.memory == "external":
        return _run_programmable(test, place, given, status)
    board = _generated(test, place)
    with _connected(lambda: board, test, place, status) as (port, checks):
        climbed = climb(board, test.graph, port, vectors=given, random=test.random, status=status)
    if isinstance(climbed.error, ProgrammableCoreError) and _takes_any_core(test):
        return _run_programmable(test, place, given, status)
    timing = Timing.of(test.graph, board.plan) if climbed.passed else None
    return _result(test, checks, climbed).having(timing=timing)


def _run_programmable(test: Test, place: Place, given: Given, status: Status) -> Result:
    """A real board runs the model on whichever core it holds. A virtual one gets the test's."""
    core, options = core_of(split("rtl", test.graph)), test.settings.rtl

    def generated() -> BoardTop:
        sdram = place.sdram or load_board(_DEFAULT_SDRAM_BOARD).sdram
        assert sdram
        controller = generate_controller(sdram, round(sdram.mhz * 1e6))
        return programmable_for(core, options, controller, _wiring(place))[0]

    with _connected(generated, test, place, status) as (port, checks):
        climbed = climb_programmable(
            test.graph, core, port, place.baud, vectors=given, random=test.random, status=status
        )
    result = _result(test, checks, climbed)
    if place.port and climbed.passed:
        note = "it ran on the core that the board holds, whatever its own lanes and options"
        return result.having(notes=(note,))
    return result


def _takes_any_core(test: Test) -> bool:
    is_dut, options = isinstance(test.settings.source, Dut), test.settings.rtl
    return not is_dut and (options.memory == "external" or may_go_external(options))


def _result(test: Test, checks: Sequence[Check], climbed: Climb) -> Result:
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
    )


def _run_dut(test: Test, dut: Dut, place: Place, given: Given, status: Status) -> Result:
    """Simulate a DUT and then replay that run on the board, so the simulation must pass first."""
    own = played_on(test.graph, dut)
    found = simulated.run(test, place, given, status)
    if found.exit_code:
        return found.having(notes=("it fails in simulation, so the board was not tried",))
    with DutCheck(test.graph, dut, test.settings.seed) as check:
        board = sized_board(test.graph, check.backend, own, _wiring(place))
        with _connected(lambda: board, test, place, status) as (port, built):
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
    generate: Callable[[], BoardTop], test: Test, place: Place, status: Status
) -> Iterator[tuple[str, list[Check]]]:
    """Yield the port, and the check of a virtual board's build."""
    if place.port is not None:
        yield place.port, []
        return
    from bittrue.tb.board.virtual import VirtualBoard  # a real board needs no simulator

    status("building the virtual board")
    started = time.perf_counter()
    with VirtualBoard(generate(), seed=test.settings.seed) as virtual:
        yield virtual.port, [Check("build", Verdict.PASS, time.perf_counter() - started)]


def unsuited(tests: Sequence[Test], place: Place) -> dict[str, str]:
    """Return why each test that does not match the board's bitstream cannot run.

    At least one test is always left to run, so that its bring-up sequence says what is wrong.
    """
    assert place.port
    try:
        found = identity_at(place.port, place.baud)
        described = description_at(place.port, place.baud) if found.is_programmable else None
    except BittrueError:
        return {test.name: "the board did not say what it holds" for test in tests[1:]}
    if described:
        reasons = dict(filter(None, (_refused_by(described, test) for test in tests)))
    else:
        external = [test.name for test in tests if test.settings.rtl.memory == "external"]
        reasons = _other_designs(
            [test for test in tests if test.name not in external], place, found
        )
        reasons |= dict.fromkeys(
            external, f"the board holds {found.name!r}, with no external memory"
        )
    if len(reasons) == len(tests):
        del reasons[tests[0].name]
    return reasons


def _refused_by(description: Description, test: Test) -> tuple[str, str] | None:
    if not _takes_any_core(test):
        return test.name, "the board holds a programmable core"
    try:
        with suppress(InputError):
            compile_for_board(description, core_of(split("rtl", test.graph)))
    except BoardError as error:
        return test.name, str(error)
    return None


def _other_designs(tests: Sequence[Test], place: Place, found: Identity) -> dict[str, str]:
    """If the board holds none of these tests' designs, the nearest is left out."""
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
