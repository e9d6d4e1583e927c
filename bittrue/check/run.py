"""Run a backend and compare it with the golden model. Every command checks through here."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from bittrue.backends.base import Settings
from bittrue.backends.hosted import Hosted
from bittrue.check.compare import first_mismatch
from bittrue.check.layers import Timing, layer_statuses
from bittrue.check.result import BackendResult
from bittrue.check.stimulus import as_computed_by
from bittrue.check.verdict import NO_REMARKS, Remarks
from bittrue.errors import BittrueError
from bittrue.golden.graph import Graph, Tensors


class BackendCheck:
    """One backend for one model, generated on first use."""

    def __init__(self, name: str, graph: Graph, settings: Settings) -> None:
        self.name, self.graph, self.settings = name, graph, settings

    @cached_property
    def hosted(self) -> Hosted:
        self.settings.status(f"{self.name}: generating")
        return Hosted(self.name, self.graph, self.settings)

    def files(self, golden: Tensors) -> Mapping[str, bytes]:
        return self.hosted.files(as_computed_by(self.name, self.graph, golden))

    def run(self, golden: Tensors, remarks: Remarks = NO_REMARKS) -> BackendResult:
        """Whatever goes wrong in the backend is in the result, beside the model's `remarks`."""
        started, graph = time.perf_counter(), self.graph
        golden = as_computed_by(self.name, graph, golden)
        try:
            hosted = self.hosted
            self.settings.status(f"{self.name}: building and running")
            execution = hosted.run(golden)
            mismatch = first_mismatch(hosted.core, golden, execution)
        except BittrueError as error:
            return BackendResult(time.perf_counter() - started, error=error, remarks=remarks)
        return BackendResult(
            time.perf_counter() - started,
            compared=sum(golden[tensor].size for tensor in hosted.checked(execution)),
            cycles=execution.cycles,
            instructions=execution.instructions,
            mismatch=mismatch,
            host=hosted.host_work,
            notes=execution.notes,
            by_layer=tuple(layer_statuses(graph, hosted, execution, mismatch)),
            timing=Timing.of(graph, execution.plan) if execution.plan else None,
            remarks=remarks | on_host(hosted.host_work) | Remarks(tuple(execution.warnings)),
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
