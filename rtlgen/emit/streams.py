"""Reading a design's tensors back out of the bytes that it computed and sent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import ExecutionError
from bittrue.rtlgen.schedule.nest import PIXEL, Nest
from bittrue.rtlgen.schedule.passes import Pass
from bittrue.rtlgen.schedule.program import Schedule

Bytes = NDArray[np.int8]  # [sample][byte]


@dataclass(frozen=True)
class Streams:
    """The layout of a design's input, its output, and its probe: every result of every pass."""

    program: Schedule
    passes: Sequence[Pass]

    def input(self, tensors: Mapping[int, NDArray[Any]], samples: int) -> Bytes:
        loads = (run.load for run in self.passes if run.load)
        parts = [_bytes(tensors[load.tensor]) ^ load.sign_flip for load in loads]
        return np.concatenate([np.empty((samples, 0), np.int8), *parts], axis=1)

    def tensors(
        self, given: Bytes, traces: Sequence[bytes], sent: Bytes
    ) -> dict[int, NDArray[Any]]:
        """Every tensor of the graph. Its outputs are what the design really sent."""
        program = self.program
        count = sum(run.nest.outputs for run in self.passes)
        if wrong := {len(trace) for trace in traces} - {count}:
            raise ExecutionError(f"the design computed {wrong.pop():,} bytes, not {count:,}")
        probed = np.stack([np.frombuffer(trace, np.int8) for trace in traces])
        found = {t: np.zeros((len(sent), size), np.int8) for t, size in program.sizes.items()}
        for run in self.passes:
            if run.load:
                part, given = np.split(given, [run.load.size], axis=1)
                found[run.load.tensor] = part ^ run.load.sign_flip
            part, probed = np.split(probed, [run.nest.outputs], axis=1)
            found[run.task.output][:, _places(run.nest, run.task.offset, run.task.skip)] = part
        computed = {t: self._typed(t, found[program.homes[t]]) for t in program.graph.shapes}
        return computed | self.outputs(sent)

    def outputs(self, sent: Bytes) -> dict[int, NDArray[Any]]:
        outputs = {}
        for send in (run.send for run in self.passes if run.send):
            part, sent = np.split(sent, [send.size], axis=1)
            outputs[send.tensor] = self._typed(send.tensor, part ^ send.sign_flip)
        return outputs

    def _typed(self, tensor: int, data: Bytes) -> NDArray[Any]:
        graph = self.program.graph
        return data.view(graph.dtype(tensor)).reshape(-1, *graph.shapes[tensor])


def _bytes(tensor: NDArray[Any]) -> Bytes:
    return np.ascontiguousarray(tensor).reshape(len(tensor), -1).view(np.int8)


def _places(nest: Nest, offset: int, skip: int) -> NDArray[np.int64]:
    result = np.arange(nest.outputs)
    return offset + result + result // (nest.outputs // nest.turns(PIXEL)) * skip
