"""The backend for a DUT: the user's own RTL, run in place of the generated design."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bittrue.backends.base import Execution, Settings
from bittrue.backends.dut_target import block_of, tensor_names, tensor_specs, value_range
from bittrue.base.cache import digest
from bittrue.errors import ExecutionError, InputError
from bittrue.golden.graph import Graph, Tensor, Tensors
from bittrue.golden.ops.weighted import WeightedLayer
from bittrue.golden.quant import packing, seeded
from bittrue.tb.dut.design import Dut
from bittrue.tb.dut.neighbours import neighbours
from bittrue.tb.dut.simulator import DutSimulator
from bittrue.tb.dut_bench.job import Recording, Step
from bittrue.tb.interfaces.base import Sample

_CYCLES_A_STEP = 32  # for each MAC and each byte moved: enough for a bit-serial multiplier
_SPARE_CYCLES = 100_000
_LEAST_STRESSED = 3  # samples; what one run leaves behind shows only in a run on other data


def weight_images(graph: Graph) -> dict[str, str]:
    """Return `.mem` files with the constants of a model's only weighted layer."""
    layers = [node.layer for node in graph.nodes if isinstance(node.layer, WeightedLayer)]
    if (block := block_of(graph)) and block.is_layer:
        layers = [block.layer]
    if len(layers) != 1:
        return {}
    layer, name = layers[0], re.sub(r"\W", "_", graph.name, flags=re.ASCII)
    tables: dict[str, tuple[Tensor, int]] = {
        "w": (packing.pack(layer.weights.reshape(-1), layer.weight_bits), 2),
        "b": (layer.bias, 8),
        "m0": (layer.requant.multiplier, layer.requant.fraction_bits // 4 + 1),
        "sh": (layer.requant.shift, 2),
    }
    return {
        f"weights/{name}_{key}.mem": "".join(f"{v % 16**n:0{n}x}\n" for v in values.tolist())
        for key, (values, n) in tables.items()
    }


def _agree(outputs: Tensors, golden: Tensors) -> bool:
    return all(np.array_equal(values, golden[t][: len(values)]) for t, values in outputs.items())


class DutBackend:
    """Runs a DUT.

    Until `restart`, its runs are chunks of one long run, and the first is stressed.
    """

    def __init__(self, graph: Graph, dut: Dut, settings: Settings) -> None:
        self.graph, self._dut, self._seed = graph, dut, settings.seed
        self._names, self._images = tensor_names(graph), weight_images(graph)
        self.design = dut.bind(tensor_specs(graph), self._images)
        moved = sum(math.prod(graph.shapes[tensor]) for tensor in self._names.values())
        generous = _CYCLES_A_STEP * (graph.macs + moved) + _SPARE_CYCLES
        limit = dut.max_cycles or generous
        self.simulator = DutSimulator(self.design, limit, settings.waves, bool(graph.state))
        self._has_failed = False
        self.restart(float(settings.stress))

    def restart(self, effort: float) -> None:
        """Number samples from 0 again.

        `effort` is the fraction of the full stress test to apply.
        """
        self._done, self._effort = 0, effort

    def files(self, golden: Tensors) -> dict[str, bytes]:
        return {name: text.encode() for name, text in self._images.items()}

    def run(self, golden: Tensors) -> Execution:
        count = len(golden[self.graph.inputs[0]])
        first, effort = self._done, self._effort
        self._done, self._effort = first + count, 0
        samples = self._samples(golden, count)
        seed = self._data_seed(golden)
        if effort and count < _LEAST_STRESSED:
            samples += self._fillers(_LEAST_STRESSED - count)
        numbers = range(first, first + count)
        try:
            plain = self.simulator.run(samples, numbers, seed)
            tensors = self._outputs(plain.outputs[:count])
        except ExecutionError as error:
            if hints := self._hints(golden):
                raise ExecutionError(f"{error} Yet {hints[0]}.") from None
            raise
        notes = self._notes()
        # Wrong values say more than whatever stress would make of the same bug.
        if not _agree(tensors, golden):
            self.simulator.keep_waves()
            notes += self._hints(golden)
        elif effort:
            self.simulator.run(samples, numbers, seed, plain, effort)
        lint = self._dut.found.warnings
        return Execution(tensors, plain.cycles, notes=notes, warnings=lint, outputs_only=True)

    def _hints(self, golden: Tensors) -> list[str]:
        """After the first failure, look for one change to the design file that would fix it."""
        dut, tried, self._has_failed = self._dut, self._has_failed, True
        if tried or not dut.origin or dut.simulator != Dut.simulator or self.design.harness.handles:
            return []
        samples = self._samples(golden, len(golden[self.graph.inputs[0]]))
        for change, file in neighbours(dut.file, self.design.harness, self._names):
            with suppress(ExecutionError, InputError):
                harness = replace(dut, file=file).bind(tensor_specs(self.graph), {}).harness
                trials = (samples[:2], samples)  # most are ruled out at little cost
                runs = (self.simulator.run_as(harness, each).outputs for each in trials)
                if all(_agree(self._outputs(outputs), golden) for outputs in runs):
                    return [f"these samples are right with {change} in {dut.origin}"]
        return []

    def aside(self, golden: Tensors) -> Tensors:
        """Return the outputs for extra samples, which are not counted as part of the run."""
        count = len(golden[self.graph.inputs[0]])
        return self._outputs(self.simulator.run(self._samples(golden, count), range(0), "").outputs)

    def record(self, golden: Tensors, recording: Recording) -> Sequence[Step]:
        """Return the steps of a run that gives the golden outputs, or none if it is too long."""
        count = len(golden[self.graph.inputs[0]])
        result = self.simulator.record(
            self._samples(golden, count), self._data_seed(golden), recording
        )
        if result.steps and not _agree(self._outputs(result.outputs), golden):
            raise ExecutionError(f"{self._dut.top} gave wrong values {recording.pace.name}.")
        return result.steps

    def _data_seed(self, golden: Tensors) -> str:
        """Derive a seed from the inputs, so that timing varies and each failure replays alone."""
        return digest(str(self._seed), *(golden[tensor].tobytes() for tensor in self.graph.inputs))

    def _outputs(self, samples: Sequence[Sample]) -> Tensors:
        return {
            t: self._tensor(n, samples) for n, t in self._names.items() if t in self.graph.outputs
        }

    def _notes(self) -> list[str]:
        dut, design = self._dut, self.design
        titles = list(dict.fromkeys(each.title for each in design.harness.interfaces))
        what = f"Yosys's netlist of {dut.top}" if dut.netlist else dut.top
        where = "" if dut.simulator == Dut.simulator else f", in {dut.simulator}"
        notes = [f"this is {what}, on {' and '.join(titles)}{where}"]
        if kept := [name for name in self._images if name not in design.images]:
            notes.append(f"your own files stood for the target's {', '.join(kept)}")
        return notes

    def _samples(self, golden: Tensors, count: int) -> list[Sample]:
        rows = {
            name: golden[tensor].reshape(count, -1).astype(np.int64) + self._offset(tensor)
            for name, tensor in self._names.items()
            if tensor in self.graph.inputs
        }
        return [{name: values[n] for name, values in rows.items()} for n in range(count)]

    def _fillers(self, count: int) -> list[Sample]:
        graph = self.graph
        inputs = {
            t: seeded.integers(
                f"filler {t}", self._seed, (count, *graph.shapes[t]), value_range(graph, t)
            )
            for t in graph.inputs
        }
        return self._samples(inputs, count)

    def _tensor(self, name: str, outputs: Sequence[Sample]) -> Tensor:
        tensor = self._names[name]
        wide = np.stack([sample[name] for sample in outputs]) - self._offset(tensor)
        values = wide.astype(self.graph.dtype(tensor))
        if (outside := wide[wide != values]).size:
            raise ExecutionError(
                f"{self._dut.top} gave {outside[0] + self._offset(tensor)} in {name}, "
                f"which is {self.graph.stored_dtype(tensor)}."
            )
        return values.reshape(-1, *self.graph.shapes[tensor])

    def _offset(self, tensor: int) -> int:
        """Return what to add to a tensor at the ports: 128 for uint8, which is int8 inside."""
        return 128 * self.graph.as_stored(tensor).unsigned
