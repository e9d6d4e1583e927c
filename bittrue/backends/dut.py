"""A user's own RTL in the place of the generated design."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bittrue.backends.base import Execution, Settings
from bittrue.base.files import PathLike
from bittrue.errors import InputError
from bittrue.golden.graph import Graph, Tensor, Tensors
from bittrue.golden.importers.load import Target
from bittrue.golden.importers.toml import layer_file
from bittrue.golden.importers.toml.ports import Ports
from bittrue.golden.ops.weighted import WeightedLayer
from bittrue.golden.quant import packing, validate
from bittrue.tb.dut.design import Dut, read_rtl

Sources = PathLike | Sequence[PathLike]

_CYCLES_A_STEP = 32  # for each MAC and each byte moved: enough for a bit-serial multiplier
_SPARE_CYCLES = 100_000


def source_paths(dut: Sources | None) -> list[Path]:
    return [Path(dut)] if isinstance(dut, str | os.PathLike) else list(map(Path, dut or ()))


def read_dut(target: Target, dut: Sources | None, top: str | None, max_cycles: int | None) -> Dut:
    if not (paths := source_paths(dut)):
        raise InputError("your own design needs its sources: add --dut")
    top = paths[0].stem if top is None else top
    if max_cycles is not None:
        validate.integer("max cycles", max_cycles, (1, 2**62))
    ports = Ports()
    if isinstance(target, str | os.PathLike) and Path(target).suffix.lower() == ".toml":
        ports = getattr(layer_file.parse(Path(target)), "ports", ports)
    return replace(read_rtl(paths, top, ports), max_cycles=max_cycles)


def weight_images(graph: Graph) -> dict[str, str]:
    """The constants of a model's one weighted layer, a hex word a line."""
    layers = [node.layer for node in graph.nodes if isinstance(node.layer, WeightedLayer)]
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


class DutBackend:
    def __init__(self, graph: Graph, dut: Dut, settings: Settings) -> None:
        self.graph, self._dut, self._settings = graph, dut, settings
        inputs, outputs = (
            [math.prod(graph.shapes[t]) * graph.dtype(t).itemsize for t in tensors]
            for tensors in (graph.inputs, graph.outputs)
        )
        generous = _CYCLES_A_STEP * (graph.macs + sum(inputs) + sum(outputs)) + _SPARE_CYCLES
        self._images = weight_images(graph)
        self.design = dut.design(inputs, outputs, self._images, dut.max_cycles or generous)

    def files(self, golden: Tensors) -> dict[str, bytes]:
        return {name: text.encode() for name, text in self._images.items()}

    def run(self, golden: Tensors) -> Execution:
        graph, design = self.graph, self.design
        given = [
            np.ascontiguousarray(golden[t]).reshape(len(golden[t]), -1).view(np.int8)
            ^ self._flip(t)
            for t in graph.inputs
        ]
        with self._settings.simulator(design) as simulator:
            run = simulator.run(np.concatenate(given, axis=1), stress=self._settings.stress)
        parts = np.split(run.outputs, np.cumsum(design.output_packets)[:-1], axis=1)
        tensors = {
            t: (part ^ self._flip(t)).view(graph.dtype(t)).reshape(-1, *graph.shapes[t])
            for t, part in zip(graph.outputs, parts, strict=True)
        }
        protocol = "AXI4-Stream" if design.interface == "axis" else "the memory ports"
        notes = [f"this is {design.module}, on {protocol}"]
        if kept := [name for name in self._images if name not in design.images]:
            notes.append(f"your own files stood for the target's {', '.join(kept)}")
        lint = self._dut.warnings
        return Execution(tensors, max(run.cycles), notes=notes, warnings=lint, outputs_only=True)

    def _flip(self, tensor: int) -> np.int8:
        """The ports carry a uint8 tensor as it is."""
        return np.int8(-128 if self.graph.as_stored(tensor).unsigned else 0)
