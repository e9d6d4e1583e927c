"""Reading a design's tensors back out of the bytes that it computed and sent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import ExecutionError
from bittrue.rtlgen.schedule.passes import Pass, Results
from bittrue.rtlgen.schedule.program import Schedule

Bytes = NDArray[np.int8]  # [sample][byte]


@dataclass(frozen=True)
class Streams:
    """The layout of a design's input, its output, and its probe: every result of every pass."""

    program: Schedule
    passes: Sequence[Pass]
    pieces: Sequence[Results] | None = None  # what really runs, if the passes are tiled

    @property
    def results(self) -> Sequence[Results]:
        return [run.results for run in self.passes] if self.pieces is None else self.pieces

    @property
    def result_bytes(self) -> int:
        return sum(each.size for each in self.results)

    def input(self, tensors: Mapping[int, NDArray[Any]], samples: int) -> Bytes:
        loads = (run.load for run in self.passes if run.load)
        parts = [_bytes(tensors[load.tensor]) ^ load.sign_flip for load in loads]
        return np.concatenate([np.empty((samples, 0), np.int8), *parts], axis=1)

    def tensors(
        self, given: Bytes, traces: Sequence[bytes], sent: Bytes
    ) -> dict[int, NDArray[Any]]:
        """Every tensor that lay in memory, but state. Outputs are what the design really sent."""
        program = self.program
        if wrong := {len(trace) for trace in traces} - {self.result_bytes}:
            raise ExecutionError(
                f"the design computed {wrong.pop():,} bytes, not {self.result_bytes:,}"
            )
        probed = np.stack([np.frombuffer(trace, np.int8) for trace in traces])
        found: dict[int, Bytes] = {}
        for load in (run.load for run in self.passes if run.load):
            part, given = np.split(given, [load.size], axis=1)
            found[load.tensor] = part ^ load.sign_flip
        for each in self.results:
            part, probed = np.split(probed, [each.size], axis=1)
            if each.tensor is None:
                continue
            if each.tensor not in found:
                found[each.tensor] = np.zeros((len(sent), program.sizes[each.tensor]), np.int8)
            if each.runs == 1:
                found[each.tensor][:, each.offset : each.offset + each.size] = part
            else:
                places = each.starts[:, None] + np.arange(each.run_bytes)
                found[each.tensor][:, places.ravel()] = part
        seen = found.keys() - {each.tensor for each in program.graph.state}
        homes = {tensor: program.home(tensor) for tensor in program.graph.shapes}
        return {
            tensor: self._typed(tensor, found[home][:, offset : offset + program.sizes[tensor]])
            for tensor, (home, offset) in homes.items()
            if home in seen
        } | self.outputs(sent)

    def outputs(self, sent: Bytes) -> dict[int, NDArray[Any]]:
        outputs = {}
        for send in (run.send for run in self.passes if run.send):
            part, sent = np.split(sent, [send.size], axis=1)
            outputs[send.tensor] = self._typed(send.tensor, part ^ send.sign_flip)
        return outputs

    def _typed(self, tensor: int, data: Bytes) -> NDArray[Any]:
        graph = self.program.graph
        return (
            np.ascontiguousarray(data).view(graph.dtype(tensor)).reshape(-1, *graph.shapes[tensor])
        )


def _bytes(tensor: NDArray[Any]) -> Bytes:
    return np.ascontiguousarray(tensor).reshape(len(tensor), -1).view(np.int8)
