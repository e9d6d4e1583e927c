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
        if how := self.settings.netlist:
            from bittrue.tb.netlist import netlist_design, sent_tensors

            netlist = netlist_design(self._design, how, self.settings.status)
            self.settings.status("rtl: building and running the netlist")
            with Simulator(netlist, seed=self.settings.seed, waves=self.settings.waves) as live:
                run = live.run(given)
            note = f"this is Yosys's netlist, {how.extent}; only the outputs were compared"
            return Execution(sent_tensors(streams, run.outputs), max(run.cycles), notes=[note])
        with Simulator(self._design, seed=self.settings.seed, waves=self.settings.waves) as live:
            run = live.run(given)
        return Execution(streams.tensors(given, run.probed, run.outputs), cycles=max(run.cycles))
