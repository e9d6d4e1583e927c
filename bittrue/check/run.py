"""Run a backend and compare it with the golden model. Every command checks through here."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from bittrue.backends.base import Settings
from bittrue.backends.hosted import Hosted
from bittrue.base.text import counted
from bittrue.check.compare import first_mismatch
from bittrue.check.layers import Timing, layer_statuses
from bittrue.check.result import BackendResult
from bittrue.check.stimulus import as_computed_by
from bittrue.check.verdict import Remarks
from bittrue.errors import BittrueError
from bittrue.golden.graph import Graph, Tensors
from bittrue.rtlgen.emit.design import Design

if TYPE_CHECKING:
    from bittrue.check.confirmation import DutConfirmation
    from bittrue.tb.portable import Portable
    from bittrue.tb.simulator import Simulator


class BackendCheck(ExitStack):
    """One backend for one model, generated on first use.

    Within `with`, one simulator serves every run, and the runs count as chunks of one.
    """

    def __init__(self, name: str, graph: Graph, settings: Settings) -> None:
        super().__init__()
        self.name, self.graph, self.settings = name, graph, settings
        self._simulator: Simulator | Portable | None = None
        self._confirmation: DutConfirmation | None = None

    def __enter__(self) -> Self:
        self.settings = replace(self.settings, live=self._held_simulator)
        self.callback(vars(self).pop, "hosted", None)  # which frees the generated code
        return self

    def _held_simulator(self, design: Design) -> "Simulator | Portable":
        if self._simulator is None:
            simulator = self.settings.new_simulator(design, chunked=True)
            self.enter_context(simulator)
            self._simulator = simulator
        return self._simulator

    @cached_property
    def hosted(self) -> Hosted:
        self.settings.status(f"{self.name}: generating")
        hosted = Hosted(self.name, self.graph, self.settings)
        if self.name == "rtl" and self.settings.has_dut:
            from bittrue.check.confirmation import DutConfirmation

            self._confirmation = self.enter_context(DutConfirmation(self.graph, hosted))
        return hosted

    def files(self, golden: Tensors) -> Mapping[str, bytes]:
        return self.hosted.files(as_computed_by(self.name, self.graph, golden))

    def run(self, golden: Tensors, confirm: bool = True) -> BackendResult:
        """Run the backend on one chunk, and compare. Its errors are returned in the result.

        With `confirm`, a DUT's diagnosis names only the bug patterns that fit fresh inputs too.
        """
        started, graph = time.perf_counter(), self.graph
        golden = as_computed_by(self.name, graph, golden)
        try:
            hosted = self.hosted
            self.settings.status(f"{self.name}: building and running")
            execution = hosted.run(golden)
            mismatch = first_mismatch(hosted.core, golden, execution)
            if mismatch and confirm and self._confirmation:
                mismatch = self._confirmation.confirmed(mismatch, golden)
        except BittrueError as error:
            return BackendResult(time.perf_counter() - started, error=error)
        statuses = tuple(layer_statuses(graph, hosted, execution, mismatch))
        remarks = on_host(hosted.host_work) | Remarks(tuple(execution.warnings))
        if hidden := statuses.count("hidden"):
            inner = (
                f"not seen, so checked only through the outputs: {counted(hidden, 'inner tensor')}"
            )
            remarks |= Remarks(unchecked=(inner,))
        return BackendResult(
            time.perf_counter() - started,
            compared=sum(golden[tensor].size for tensor in hosted.checked(execution)),
            cycles=execution.cycles,
            instructions=execution.instructions,
            mismatch=mismatch,
            host=hosted.host_work,
            notes=execution.notes,
            by_layer=statuses,
            timing=Timing.of(graph, execution.plan) if execution.plan else None,
            remarks=remarks,
            execution=execution,
        )


def on_host(work: Sequence[str]) -> Remarks:
    return Remarks(unchecked=(f"on the host, not checked: {', '.join(work)}",) if work else ())


def gathered(shared: Remarks, results: Mapping[str, BackendResult]) -> Remarks:
    """Join the remarks of several backends, and name the backend of whatever is unchecked."""
    for name, result in results.items():
        named = tuple(f"{name}: {line}" for line in result.unchecked)
        shared |= replace(result.remarks, unchecked=named)
    return shared
