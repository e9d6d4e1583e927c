"""The task that a worker is given."""

import time

from bittrue.base import files, interrupts
from bittrue.base.progress import Status, silent
from bittrue.check import expectation, stimulus
from bittrue.check.warnings import model_remarks
from bittrue.errors import BittrueError, ToolError
from bittrue.golden.graph import Tensors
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
        vectors = []
        for each in test.recorded:
            with files.blaming(each.label):
                golden = stimulus.golden_tensors(test.graph, each.input, test.settings.seed)
            vectors.append((each.label, golden))
            expected += _expectation(test, each, golden)
        run = on_board.run if place.is_board else simulated.run
        found = run(test, place, vectors, status)
        seeded = [("", stimulus.golden_tensors(test.graph, None, test.settings.seed))]
        for _, golden in vectors or seeded:
            found = found.having(remarks=model_remarks(test.graph, golden) | found.remarks)
    except Exception as error:
        known = (
            error if isinstance(error, BittrueError) else ToolError(f"internal error, {error!r}")
        )
        found = Result(test.name, (broken("run", known, time.perf_counter() - started),))
    return found.having(checks=(*expected, *found.checks))


def _expectation(test: Test, recorded: Recorded, golden: Tensors) -> list[Check]:
    if recorded.expect is None:
        return []
    with files.blaming(recorded.expect_label):
        found = expectation.check(test.graph, golden, recorded.expect)
    return [as_check(f"expect {recorded.expect_label}", found, "; ".join(found.notes))]
