"""Run one test of a suite. This is the task that a worker is given."""

import time

from bittrue.backends.dut_target import block_of
from bittrue.base import files, interrupts
from bittrue.base.progress import Status, silent
from bittrue.check import expectation
from bittrue.check.chunks import over_chunks
from bittrue.check.result import BackendResult
from bittrue.check.run import gathered
from bittrue.check.stimulus import Stimulus
from bittrue.errors import BittrueError, ToolError
from bittrue.golden.arrays import Named
from bittrue.golden.importers.load import match_notes
from bittrue.regression import on_board, simulated
from bittrue.regression.place import Place
from bittrue.regression.results import Check, Result, as_check, broken
from bittrue.regression.suite import Test


def run_test(test: Test, place: Place, show: Status | None) -> Result:
    """Run a test, and return any error in its result, so that the other tests still run."""

    def status(text: str) -> None:
        interrupts.check()
        (show or silent)(f"{test.name}: {text}")

    started = time.perf_counter()
    expected: list[tuple[str, BackendResult]] = []
    try:
        status("running the golden model")
        given = [(each.label, Stimulus(test.graph, each.input, 0)) for each in test.recorded]
        for each, (_, samples) in zip(test.recorded, given, strict=True):
            if each.expect is not None:
                with files.blaming(each.expect_label):
                    result = _expectation(each.expect, samples)
                expected.append((f"expect {each.expect_label}", result))
        run = on_board.run if place.is_board else simulated.run
        found = run(test, place, given, status)
        seeded = (
            [] if block_of(test.graph) else [("", Stimulus(test.graph, None, test.settings.seed))]
        )
        for _, samples in given or seeded:
            found = found.having(remarks=samples.whole_remarks() | found.remarks)
    except Exception as error:
        known = (
            error if isinstance(error, BittrueError) else ToolError(f"internal error, {error!r}")
        )
        found = Result(test.name, (broken("run", known, time.perf_counter() - started),))
    notes = match_notes(test.graph)
    checks = (_as_check(name, result) for name, result in expected)
    return found.having(
        checks=(*checks, *found.checks),
        notes=(*notes, *found.notes),
        remarks=gathered(found.remarks, dict(expected)),
    )


def _expectation(expect: Named, samples: Stimulus) -> BackendResult:
    with expectation.opened(samples.graph, expect, samples.count) as expected:
        return expected.explained(over_chunks(samples, expected.check), samples)


def _as_check(name: str, found: BackendResult) -> Check:
    wrong = "".join(f"\n  {note}" for note in found.notes)
    return as_check(name, found, "; ".join([*found.unchecked, *found.notes]), wrong)
