"""Run every backend and reference of one `sim`, a chunk of samples at a time.

Each is a row of the report's table.
"""

import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from bittrue.backends.base import Folder, Generated, Settings
from bittrue.base import files, output_folder, progress
from bittrue.base.background import Background
from bittrue.base.collector import collecting_rarely
from bittrue.check.chunks import Check, Started, Totals
from bittrue.check.outputs import OutputSpool
from bittrue.check.result import BackendResult
from bittrue.check.run import BackendCheck
from bittrue.check.stimulus import Stimulus
from bittrue.errors import BittrueError, ToolError
from bittrue.golden import arrays
from bittrue.golden.graph import Tensors
from bittrue.isa.plans import SharedPlans
from bittrue.listing.device.card import ISAS, Card

WAVES = "waves.fst"
_RTL_STATUS = "rtl: building and running"


class SimRun:
    def __init__(self, samples: Stimulus, settings: Settings, force: bool) -> None:
        # The checks of the golden model itself. Each takes a chunk and its first sample's number.
        self.references: dict[str, Check] = {}
        self._samples, self._force = samples, force
        self._settings = replace(settings, plans=SharedPlans())
        self._rows: dict[str, tuple[BackendCheck, Path | None, bool]] = {}
        self._totals, self._outputs = Totals(), OutputSpool()

    def add_backend(self, name: str, folder: Path | None, waves: bool, card: Card | None) -> None:
        graph, settings = self._samples.graph, self._settings
        self._rows[name] = BackendCheck(name, graph, settings), folder, waves
        if card and name in ISAS:
            on_card = BackendCheck(name, graph, replace(settings, card=card))
            self._rows[f"{name}-device"] = on_card, None, False

    def complete(self) -> tuple[dict[str, BackendResult], files.Arrays]:
        """Return each row's result, and the outputs of the rows that finished."""
        graph, totals = self._samples.graph, self._totals
        with ExitStack() as stack, progress.bar() as advance:
            stack.enter_context(collecting_rarely())
            for check, _, _ in self._rows.values():
                stack.enter_context(check)
            checks: dict[str, Check] = {row: partial(self._run, row) for row in self._rows}
            if self._overlaps_rtl:
                checks["rtl"] = partial(self._start_rtl, stack.enter_context(Background()))
            chunks = self._chunks(advance)
            totals.run(chunks, {**self.references, **checks})
            deque(chunks, maxlen=0)  # the golden outputs are wanted even if every row has ended
        unfinished = {
            key
            for row in filter(totals.has_ended, totals)
            for key in arrays.keys(row, graph.outputs)
        }
        spooled = self._outputs.finish()
        keys = (key for row in ("golden", *self._rows) for key in arrays.keys(row, graph.outputs))
        outputs = {key: spooled[key] for key in keys if key in spooled and key not in unfinished}
        shared = self._samples.remarks
        return {row: replace(r, remarks=shared | r.remarks) for row, r in totals.items()}, outputs

    @property
    def _overlaps_rtl(self) -> bool:
        """Tell whether Verilator should run beside the other rows, which are run in this thread.

        Yosys and other simulators can take minutes to stop, so they do not run in the background.
        """
        settings = self._settings
        plain = isinstance(settings.source, Generated | Folder) and not settings.simulator_name
        return plain and "rtl" in self._rows and len(self._rows) > 1

    def _chunks(self, advance: Callable[[float], None]) -> Iterator[Tensors]:
        graph, total = self._samples.graph, self._samples.count
        for start, golden in self._samples.chunks():
            if len(golden[graph.inputs[0]]) < total:
                advance(start / total)
            self._outputs.add(arrays.outputs(graph, golden, "golden"))
            yield golden

    def _run(self, row: str, golden: Tensors, start: int) -> BackendResult:
        started = time.perf_counter()
        if refusal := self._prepare(row, golden, start):
            return refusal
        return self._finish(row, golden, start, self._timed(row, golden, started))

    def _start_rtl(
        self, background: Background, golden: Tensors, start: int
    ) -> BackendResult | Started:
        started, check = time.perf_counter(), self._rows["rtl"][0]
        if refusal := self._prepare("rtl", golden, start):
            return refusal
        check.settings = replace(check.settings, status=progress.silent)
        running = background.start(_RTL_STATUS, partial(self._timed, "rtl", golden, started))

        def wait() -> BackendResult:
            self._settings.status("")
            return self._finish("rtl", golden, start, running.result())

        return wait

    def _prepare(self, row: str, golden: Tensors, start: int) -> BackendResult | None:
        """Write a row's files before its first chunk. Return a result if the row cannot run."""
        (check, folder, waves), started = self._rows[row], time.perf_counter()
        card = check.settings.card
        if card and self._totals.has_ended(check.name):  # a kernel that hangs here would hang a GPU
            stopped = ToolError(f"not run, as {check.name} did not finish in the interpreter")
            return BackendResult(0, error=stopped, card=card.name)
        if folder and start == 0:
            if waves:
                draft = check.enter_context(self._keeping_waves(folder))
                check.settings = replace(check.settings, waves=draft)
            if error := self._write(check, folder, golden):
                return BackendResult(time.perf_counter() - started, error=error)
        return None

    def _timed(self, row: str, golden: Tensors, started: float) -> BackendResult:
        result = self._rows[row][0].run(golden)
        return replace(result, seconds=time.perf_counter() - started)

    def _finish(
        self, row: str, golden: Tensors, start: int, result: BackendResult
    ) -> BackendResult:
        check, folder, _ = self._rows[row]
        if result.execution:
            self._outputs.add(arrays.outputs(check.graph, result.execution.tensors, row))
        if start + len(golden[check.graph.inputs[0]]) == self._samples.count:
            check.close()  # so that a short run holds one GPU backend at a time
        card = check.settings.card
        return replace(
            result,
            folder=(check.name == "rtl" and check.settings.folder) or folder,
            card=card.name if card else None,
        )

    def _write(self, check: BackendCheck, folder: Path, golden: Tensors) -> BittrueError | None:
        """Write the backend's files, and return the generator's error if it had one.

        A folder that cannot be written is not the backend's fault, so that raises.
        """
        if check.name == "rtl" and check.settings.folder:
            return None
        try:
            contents = check.files(golden)
        except BittrueError as error:
            return error
        output_folder.write(folder, check.name, contents, self._force)
        if (folder / WAVES).exists():
            output_folder.write(folder, WAVES, {})  # remove an earlier run's waveform
        return None

    @contextmanager
    def _keeping_waves(self, folder: Path) -> Iterator[Path]:
        """Yield a temporary path for the waveform, and afterwards copy the file into `folder`."""
        with tempfile.TemporaryDirectory() as scratch:
            yield (draft := Path(scratch, WAVES))
            if draft.exists():
                output_folder.write(folder, WAVES, {WAVES: draft.read_bytes()}, self._force)
