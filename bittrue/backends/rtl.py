"""The RTL backend: one accelerator runs the whole graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bittrue.backends.base import Backend, Execution, Folder, Generated, Netlist, Settings
from bittrue.errors import ExecutionError
from bittrue.golden.graph import Graph, Tensors
from bittrue.golden.quant.rounding import FLOAT_RULES
from bittrue.rtlgen.configure.features import FEATURES
from bittrue.rtlgen.configure.plan import Plan
from bittrue.rtlgen.emit import manifest
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.emit.standalone import standalone_files
from bittrue.rtlgen.external import core
from bittrue.rtlgen.external.abi import REFERENCE_LATENCY
from bittrue.rtlgen.external.compiler import Compiled, compile_for
from bittrue.rtlgen.external.design import ExternalDesign, external_design
from bittrue.rtlgen.external.features import TILING_FEATURES
from bittrue.rtlgen.external.folder import check_core_id, folder_files
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Capacity
from bittrue.rtlgen.schedule.program import Schedule


def create(name: str, graph: Graph, settings: Settings) -> Backend:
    if isinstance(settings.source, Generated | Folder | Netlist):
        return RtlBackend(graph, settings)
    from bittrue.backends.dut import DutBackend

    return DutBackend(graph, settings.source, settings)


def bins(name: str) -> list[str]:
    return [*FEATURES, *TILING_FEATURES]


@dataclass
class RtlBackend:
    graph: Graph
    settings: Settings

    def __post_init__(self) -> None:
        self._no_probe = "the probe's signals, mask_q and bytes_i in u_core.u_results, are gone"
        folder = self.settings.folder
        self.design = self._read(folder) if folder else self._generate()
        self._streams = self.design.streams

    def files(self, golden: Tensors) -> dict[str, bytes]:
        design = self.design
        upload = {}
        if design.upload is not None and not isinstance(design, ExternalDesign):
            upload = {"upload.mem": design.upload.hex("\n") + "\n"}
            if design.interface == "memory":
                return {name: text.encode() for name, text in (design.files | upload).items()}
        sends = (run.send for run in self._streams.passes if run.send)
        samples = self._samples(golden)
        expected = [
            np.frombuffer(golden[send.tensor].tobytes(), np.int8).reshape(samples, -1)
            ^ send.sign_flip
            for send in sends
        ]
        given = self._streams.input(golden, samples)
        if isinstance(design, ExternalDesign):
            return folder_files(design, given, np.concatenate(expected, axis=1))
        texts = standalone_files(design, given, np.concatenate(expected, axis=1), upload) | upload
        files = {name: text.encode() for name, text in texts.items()}
        if not upload:  # `sim --rtl` would not read an edited upload
            files[manifest.NAME] = manifest.describe(self.graph, self.settings.rtl, design)
        return files

    def run(self, golden: Tensors) -> Execution:
        from bittrue.tb.dut.netlist import netlist_design

        design, streams, settings = self.design, self._streams, self.settings
        blind = None if design.probe else self._no_probe  # why only the outputs can be seen
        if isinstance(settings.source, Netlist):
            how = settings.source.part.family.simulation
            assert how
            design = netlist_design(design, how, settings.status)
            blind = f"this is Yosys's netlist, {how.extent}"
            settings.status("rtl: building and running the netlist")
        given = streams.input(golden, self._samples(golden))
        with settings.simulator(design) as simulator:
            run = simulator.run(given, design, settings.stress)
        if settings.simulator_name:
            blind = f"this ran in {settings.simulator_name}, through its ports"
        computed = streams.result_bytes
        if settings.folder and not blind and set(map(len, run.probed)) != {computed}:
            blind = f"the probe did not see the {computed:,} bytes that the layers compute"
        cycles, notes = max(run.cycles), []
        plan: Plan | Compiled | None = design.plan
        if isinstance(design, ExternalDesign):
            plan = design.compiled
            notes.append(
                f"compiled for core {plan.core.id:08x}, with external memory; the cycles are for "
                f"{8 * design.bus_bytes} bits a cycle and a latency of {REFERENCE_LATENCY}"
            )
        elif cycles != design.cycles or settings.folder:
            plan = None
        if not blind:
            tensors = streams.tensors(given, run.probed, run.outputs)
            if design.plan and not settings.folder:  # external memory has only an estimate
                _check_cycles(design, run.cycles)
            return Execution(
                tensors, cycles, notes=tuple(notes), plan=plan, features=design.features
            )
        if settings.simulator_name and not settings.folder and design.interface == "memory":
            _check_cycles(design, run.cycles)
        notes.append(f"{blind}; only the outputs were compared")
        outputs = streams.outputs(run.outputs)
        return Execution(outputs, cycles, notes=tuple(notes), plan=plan, outputs_only=True)

    def _generate(self) -> Design:
        source = self.settings.source
        if (source.of if isinstance(source, Netlist) else source) != Generated(writable=True):
            return generate(self.graph, self.settings.rtl)
        rules = {node.layer.requant.rule for node in self.graph.nodes if node.layer.requant}
        capacity = Capacity(float_rule=min(rules & {*FLOAT_RULES}, default=None))
        return generate(self.graph, self.settings.rtl, capacity)

    def _read(self, folder: Path) -> Design:
        from bittrue.tb.dut.edited import read_design

        if (folder / core.FILE).is_file():  # a programmable core, which runs any model
            compiled = compile_for(core.read_core(folder), Schedule(self.graph))
            design = read_design(folder, external_design(compiled))
            check_core_id(folder, compiled.core, design.sources)
            return design
        found = manifest.read(folder, self.graph)
        design = generate(replace(self.graph, name=found.target), found.options)
        if manifest.design_digest(design) != found.design:
            self._no_probe = "this bittrue would lay the model out differently"
            design = replace(design, probe=None, pass_signal=None)
        return read_design(folder, design)

    def _samples(self, golden: Tensors) -> int:
        return len(golden[self.graph.outputs[0]])


def _check_cycles(design: Design, cycles: Sequence[int]) -> None:
    """Check simulated cycles against the cycle model, which synthesis and board tests rely on."""
    if wrong := set(cycles) - {design.cycles}:
        raise ExecutionError(
            f"{design.top} took {wrong.pop():,} cycles, and the cycle model says {design.cycles:,}"
        )
