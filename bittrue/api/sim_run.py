"""Run all the rows of one `sim`, a chunk of samples at a time."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from bittrue.backends.base import Settings
from bittrue.base import files, output_folder, progress
from bittrue.check.outputs import OutputSpool
from bittrue.check.result import BackendResult, Totals
from bittrue.check.run import BackendCheck
from bittrue.check.stimulus import Stimulus
from bittrue.errors import BittrueError, ToolError
from bittrue.golden import arrays
from bittrue.golden.graph import Tensors
from bittrue.listing.device.card import ISAS, Card

WAVES = "waves.fst"


class SimRun:
    def __init__(self, samples: Stimulus, settings: Settings, force: bool) -> None:
        # The checks of the golden model itself. Each takes a chunk and its first sample's number.
        self.references: dict[str, Callable[[Tensors, int], BackendResult]] = {}
        self._samples, self._settings, self._force = samples, settings, force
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
        graph, total, totals = self._samples.graph, self._samples.count, self._totals
        with ExitStack() as stack, progress.bar() as advance:
            for check, _, _ in self._rows.values():
                stack.enter_context(check)
            for start, golden in self._samples.chunks():
                count = len(golden[graph.inputs[0]])
                if count < total:
                    advance(start / total)
                self._outputs.add(arrays.outputs(graph, golden, "golden"))
                for row, reference in self.references.items():
                    if not totals.has_ended(row):
                        totals.add(row, reference(golden, start), count)
                for row, (check, _, _) in self._rows.items():
                    if not totals.has_ended(row):
                        totals.add(row, self._run(row, golden), count)
                    if start + count == total:
                        check.close()  # so that a short run holds one backend at a time
        unfinished = {
            key
            for row in filter(totals.has_ended, totals)
            for key in arrays.keys(row, graph.outputs)
        }
        outputs = {key: y for key, y in self._outputs.finish().items() if key not in unfinished}
        shared = self._samples.remarks
        return {row: replace(r, remarks=shared | r.remarks) for row, r in totals.items()}, outputs

    def _run(self, row: str, golden: Tensors) -> BackendResult:
        (check, folder, waves), started = self._rows[row], time.perf_counter()
        card = check.settings.card
        if card and self._totals.has_ended(check.name):  # what hangs the interpreter hangs a GPU
            stopped = ToolError(f"not run, as {check.name} did not finish in the interpreter")
            return BackendResult(0, error=stopped, card=card.name)
        if folder and row not in self._totals:
            if waves:
                draft = check.enter_context(self._keeping_waves(folder))
                check.settings = replace(check.settings, waves=draft)
            if error := self._write(check, folder, golden):
                return BackendResult(time.perf_counter() - started, error=error)
        result = check.run(golden)
        if result.execution:
            self._outputs.add(arrays.outputs(check.graph, result.execution.tensors, row))
        return replace(
            result,
            seconds=time.perf_counter() - started,
            folder=(check.name == "rtl" and check.settings.folder) or folder,
            card=card.name if card else None,
        )

    def _write(self, check: BackendCheck, folder: Path, golden: Tensors) -> BittrueError | None:
        """Return the generator's error. A bad folder is no fault of the backend's, and raises."""
        if check.name == "rtl" and check.settings.folder:
            return None
        try:
            contents = check.files(golden)
        except BittrueError as error:
            return error
        output_folder.write(folder, check.name, contents, self._force)
        if (folder / WAVES).exists():
            output_folder.write(folder, WAVES, {})  # an earlier run's would mislead
        return None

    @contextmanager
    def _keeping_waves(self, folder: Path) -> Iterator[Path]:
        """A file for the simulator to write, which then goes to `folder` as generated files do."""
        with tempfile.TemporaryDirectory() as scratch:
            yield (draft := Path(scratch, WAVES))
            if draft.exists():
                output_folder.write(folder, WAVES, {WAVES: draft.read_bytes()}, self._force)
