"""Reading a design's tensors back out of the bytes that it computed and sent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import ExecutionError
from bittrue.rtlgen.schedule.nest import PIXEL
from bittrue.rtlgen.schedule.passes import Pass
from bittrue.rtlgen.schedule.program import Schedule

Bytes = NDArray[np.int8]  # [sample][byte]


@dataclass(frozen=True)
class Streams:
    """The layout of a design's input, its output, and its probe: every result of every pass."""

    program: Schedule
    passes: Sequence[Pass]

    @property
    def result_bytes(self) -> int:
        return sum(run.result_bytes for run in self.passes)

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
        for run in self.passes:
            if run.load:
                part, given = np.split(given, [run.load.size], axis=1)
                found[run.load.tensor] = part ^ run.load.sign_flip
            part, probed = np.split(probed, [run.result_bytes], axis=1)
            if (task := run.task).matrix != "writes":
                empty = np.zeros((len(sent), program.sizes[task.output]), np.int8)
                found.setdefault(task.output, empty)[:, _places(run)] = part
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


def _places(run: Pass) -> NDArray[np.int64]:
    result, task = np.arange(run.result_bytes), run.task
    pixels = result // (run.result_bytes // run.nest.turns(PIXEL)) if task.skip else 0
    return task.offset + result + pixels * task.skip
