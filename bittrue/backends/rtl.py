"""The RTL backend: one accelerator runs the whole graph."""

from dataclasses import dataclass

from bittrue.backends import Execution, Settings
from bittrue.golden.graph import Graph, Tensors
from bittrue.rtlgen.generate import generate


@dataclass
class RtlBackend:
    graph: Graph
    settings: Settings

    def __post_init__(self) -> None:
        self._design = generate(self.graph, self.settings.rtl)

    def files(self, golden: Tensors) -> dict[str, bytes]:
        return {name: text.encode() for name, text in self._design.files.items()}

    def run(self, golden: Tensors) -> Execution:
        from bittrue.tb.simulator import Simulator  # generating does not need cocotb

        streams = self._design.streams
        assert streams is not None
        given = streams.input(golden, samples=len(golden[self.graph.outputs[0]]))
        with Simulator(self._design, seed=self.settings.seed, waves=self.settings.waves) as live:
            run = live.run(given)
        return Execution(streams.tensors(given, run.probed, run.outputs), cycles=max(run.cycles))
