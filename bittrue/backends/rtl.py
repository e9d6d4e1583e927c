"""The RTL backend. A lone layer is its own kernel; several take turns in one writable design."""

from collections.abc import Sequence
from dataclasses import dataclass

from bittrue.backends import Execution, Settings
from bittrue.errors import ExecutionError, InputError
from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.layers import Conv2d, Linear
from bittrue.rtlgen.generate import capacity_for, generate
from bittrue.rtlgen.options import Options


@dataclass
class RtlBackend:
    graph: Graph
    settings: Settings

    def __post_init__(self) -> None:
        options = Options(lanes=self.settings.lanes)
        layers = {node.index: _supported(node) for node in self.graph.nodes}
        capacity = capacity_for(list(layers.values()), options) if len(layers) > 1 else None
        self._designs = {n: generate(layer, options, capacity) for n, layer in layers.items()}
        self._built = self._designs[self.graph.nodes[0].index]

    def files(self, golden: Tensors) -> dict[str, bytes]:
        contents = {name: text.encode() for name, text in self._built.files.items()}
        for index, design in self._designs.items():
            if design.upload is not None:
                contents[f"layer{index}_upload.mem"] = (design.upload.hex("\n") + "\n").encode()
        return contents

    def run(self, golden: Tensors) -> Execution:
        from bittrue.tb.simulator import Simulator  # generating does not need cocotb

        cycles = 0

        def step(node: Node, operands: Sequence[Tensor]) -> Tensor:
            nonlocal cycles
            (samples,) = operands
            try:
                result = simulator.run(samples.reshape(len(samples), -1), self._designs[node.index])
            except ExecutionError as error:
                raise ExecutionError(f"{node}: {error}") from None
            cycles += max(result.cycles)
            return result.outputs

        with Simulator(
            self._built, seed=self.settings.seed, waves=self.settings.waves
        ) as simulator:
            tensors = self.graph.propagate(golden, step)
        return Execution(tensors, cycles=cycles)


def _supported(node: Node) -> Conv2d | Linear:
    if not isinstance(node.layer, Conv2d | Linear):
        raise InputError(f"there is no RTL for {node}")
    return node.layer
