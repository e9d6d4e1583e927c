"""Hands a suite's tests to workers, and saves each result as it arrives."""

import os
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from pathlib import Path

from bittrue.backends.dut_target import Sources, source_paths
from bittrue.base import files, interrupts
from bittrue.base.progress import Status, showing
from bittrue.base.workers import MAX_JOBS, workers
from bittrue.bringup.contact import identity_at
from bittrue.check import replay
from bittrue.check.verdict import Remarks, Verdict
from bittrue.errors import BittrueError, InputError, ToolError
from bittrue.golden.quant import validate
from bittrue.regression import baseline as baselines
from bittrue.regression import on_board
from bittrue.regression.one_test import run_test
from bittrue.regression.place import Place, read_place
from bittrue.regression.report import RegressReport
from bittrue.regression.results import Check, Result, Store, broken, fingerprint
from bittrue.regression.suite import Entry, Test, read_suite
from bittrue.rtlgen.board.boards import load_board


def regress(
    suite: files.PathLike | None = None,
    *,
    port: files.PathLike | None = None,
    virtual: bool = False,
    board: files.PathLike | None = None,
    baud: int | None = None,
    netlist: bool = False,
    part: str | None = None,
    layer: int | None = None,
    match: str | None = None,
    lanes: int | None = None,
    options: Mapping[str, object] | None = None,
    dut: Sources | None = None,
    top: str | None = None,
    max_cycles: int | None = None,
    simulator: str | None = None,
    only: str | Sequence[str] = (),
    failed: bool = False,
    baseline: files.PathLike | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    out: files.PathLike | None = None,
    progress: bool = False,
) -> RegressReport:
    """Runs a suite, or one target, on the simulated backends or on a board.

    Bad arguments and files raise InputError; whatever goes wrong in a test is in the report.
    Each result is saved in `out` as its test ends, and `failed` reuses the passes found there.
    """
    chosen = None if board is None else load_board(board)
    place = read_place(
        None if port is None else os.fspath(port), virtual, baud, netlist, part, chosen
    )
    validate.integer("jobs", jobs, (1, MAX_JOBS))
    if place.port and (jobs > 1 or scheduler):
        raise InputError("a board runs one test at a time, so --port takes no workers")
    if failed and out is None:
        raise InputError("rerunning what failed needs the folder of results, `out`")
    counts = None if baseline is None else baselines.read(Path(baseline))
    flags: dict[str, object] = {"layer": layer, "match": match, "lanes": lanes}
    sources = source_paths(dut) or None
    flags |= {"dut": sources, "top": top, "max-cycles": max_cycles, "simulator": simulator}
    flags["option"] = replay.option_flag(options)
    flags |= {"port": place.port, "virtual": virtual, "board": board, "baud": baud}
    flags |= {"netlist": netlist, "part": part, "baseline": baseline}

    started = time.monotonic()
    with showing(progress) as status, interrupts.raised():
        status("reading the suite")
        bare = Entry(
            layer=layer,
            match=match,
            lanes=lanes,
            options=dict(options or {}) or None,
            dut=sources and list(map(str, sources)),
            top=top,
            max_cycles=max_cycles,
            simulator=simulator,
        )
        names = [only] if isinstance(only, str) else only
        tests = read_suite(suite, bare, names, chosen)
        _check_has_rtl(tests, place, baseline, counts)
        store = Store(
            None if out is None else Path(out), f"{suite and Path(suite).resolve()} {place}"
        )
        run = _Run(tests, place, store, status)
        run.complete(failed, jobs, scheduler)

    results, whole = {}, len(tests) == 1 and not names
    for name, result in run.results.items():
        again = replay.command("regress", suite, {**flags, "only": None if whole else name})
        result = result.having(replay=again)
        results[name] = result if counts is None else baselines.checked(counts, result)
    title = "the default suite" if suite is None else os.fspath(suite)
    seconds = time.monotonic() - started
    remarks = Remarks.of((name, result.remarks) for name, result in results.items())
    if run.unsaved:
        remarks |= Remarks(warnings=(f"results were not saved for --failed: {run.unsaved}",))
    return RegressReport(title, str(place), seconds, results, run.interrupted, run.error, remarks)


def _check_has_rtl(
    tests: Sequence[Test], place: Place, baseline: object, counts: Mapping[str, int] | None
) -> None:
    """Refuse a board, netlist or baseline that applies to no test, as it would check nothing."""
    names = {test.name for test in tests if "rtl" in test.backends}
    if place.is_board and any(t.settings.simulator_name for t in tests):
        raise InputError("--simulator does not apply to a board")
    if not names and (place.is_board or place.netlist_part):
        raise InputError("no test has the rtl backend, which a board and a netlist need")
    if counts is not None and not names & counts.keys():
        raise InputError(f"{baseline} has no cycle count for any of these tests that has RTL")


class _Run:
    def __init__(self, tests: Sequence[Test], place: Place, store: Store, status: Status) -> None:
        waiting = (Check("run", Verdict.NOT_RUN, detail="the run ended first"),)
        self.results = {test.name: Result(test.name, waiting) for test in tests}
        self.interrupted = False
        self.error: str | None = None  # what ended it early
        self.unsaved: str | None = None  # why results could not be saved
        self._tests, self._place, self._store, self._status = tests, place, store, status
        self._fingerprints = {test.name: fingerprint(test, place) for test in tests}

    def complete(self, failed: bool, jobs: int, scheduler: str | None) -> None:
        try:
            pending = self._pending(failed)
            for test in pending:
                with self._saving():
                    self._store.forget(test.name)
            if pending:
                self._share_out(deque(pending), jobs, scheduler)
        except KeyboardInterrupt:
            self.interrupted = True

    def _pending(self, failed: bool) -> list[Test]:
        pending = []
        for test in self._tests:
            if self._place.is_board and "rtl" not in test.backends:
                reason = "it has no rtl backend"
                check = Check("board", Verdict.SKIPPED, detail=reason)
                remarks = Remarks(unchecked=(f"not run on the board, as {reason}",))
                self.results[test.name] = Result(test.name, (check,), remarks=remarks)
            elif failed and (kept := self._store.passed(test.name, self._fingerprints[test.name])):
                self.results[test.name] = kept
            else:
                pending.append(test)
        if not self._place.port or len(pending) == 1:
            return pending
        self._status("asking the board what it holds")
        if not pending:  # saved passes do not show that the board is still there
            try:
                identity_at(self._place.port, self._place.baud)
            except BittrueError as error:
                self.error = f"the board does not answer: {error}"
            return []
        unsuited = on_board.unsuited(pending, self._place)
        for name, reason in unsuited.items():
            if failed and (earlier := self._store.failure(name)):
                note = f"it failed earlier and was not run again, as {reason}"
                self.results[name] = earlier.having(notes=(*earlier.notes, note))
            else:
                check = Check(
                    "board", Verdict.NOT_RUN, detail=reason, exit_code=ToolError.exit_code
                )
                self.results[name] = Result(name, (check,))
        return [test for test in pending if test.name not in unsuited]

    def _share_out(self, pending: deque[Test], jobs: int, scheduler: str | None) -> None:
        here, total = jobs == 1 and not scheduler, len(pending)
        running: dict[Future[Result], Test] = {}

        def show(text: str) -> None:
            self._status(f"{total - len(pending) - len(running)} of {total} done; {text}")

        with workers(jobs, scheduler) as (executor, room):
            try:
                while pending or running:
                    while pending and len(running) < max(room(), 1):
                        test = pending[0]
                        future = executor.submit(
                            run_test, test, self._place, show if here else None
                        )
                        running[future] = pending.popleft()
                    show(", ".join(test.name for test in running.values()))
                    for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                        self._finish(running.pop(future), future)
                    room()  # raises if the scheduler has gone
            except Exception as error:  # a pool or a cluster has many ways to say that it is gone
                if here:
                    raise
                self.error = f"the workers were lost: {error!r}"

    def _finish(self, test: Test, future: Future[Result]) -> None:
        if error := future.exception():
            died = ToolError(f"its worker died: {error!r}")
            result = Result(test.name, (broken("run", died),))
        else:
            result = future.result()
        self.results[test.name] = result
        with self._saving():
            self._store.save(result, self._fingerprints[test.name])

    @contextmanager
    def _saving(self) -> Iterator[None]:
        """Note a failure to save results, and carry on testing."""
        try:
            yield
        except InputError as error:
            self.unsaved = self.unsaved or str(error)
