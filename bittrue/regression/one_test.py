"""The task that a worker is given."""

import time

from bittrue.base import files, interrupts
from bittrue.base.progress import Status, silent
from bittrue.check import expectation
from bittrue.check.run import over_chunks
from bittrue.check.stimulus import Stimulus
from bittrue.errors import BittrueError, ToolError
from bittrue.golden.importers.load import matching
from bittrue.regression import on_board, simulated
from bittrue.regression.place import Place
from bittrue.regression.results import Check, Result, as_check, broken
from bittrue.regression.suite import Recorded, Test


def run_test(test: Test, place: Place, show: Status | None) -> Result:
    """Whatever goes wrong is in the result, so that the other tests still run."""

    def status(text: str) -> None:
        interrupts.check()
        (show or silent)(f"{test.name}: {text}")

    started, expected = time.perf_counter(), []
    try:
        status("running the golden model")
        given = [(each.label, Stimulus(test.graph, each.input, 0)) for each in test.recorded]
        for each, (_, samples) in zip(test.recorded, given, strict=True):
            expected += _expectation(each, samples)
        run = on_board.run if place.is_board else simulated.run
        found = run(test, place, given, status)
        for _, samples in given or [("", Stimulus(test.graph, None, test.settings.seed))]:
            found = found.having(remarks=samples.whole_remarks() | found.remarks)
    except Exception as error:
        known = (
            error if isinstance(error, BittrueError) else ToolError(f"internal error, {error!r}")
        )
        found = Result(test.name, (broken("run", known, time.perf_counter() - started),))
    notes = (matching("litert"),) if test.graph.match == "litert" else ()
    return found.having(checks=(*expected, *found.checks), notes=(*notes, *found.notes))


def _expectation(recorded: Recorded, samples: Stimulus) -> list[Check]:
    if recorded.expect is None:
        return []
    with (
        files.blaming(recorded.expect_label),
        expectation.opened(samples.graph, recorded.expect, samples.count) as expected,
    ):
        found = expected.explained(over_chunks(samples, expected.check), samples)
    detail = "; ".join([*found.unchecked, *found.notes])
    wrong = "".join(f"\n  {note}" for note in found.notes)
    return [as_check(f"expect {recorded.expect_label}", found, detail, wrong)]
