"""The properties of a generated design, and those of a DUT."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bittrue.backends.base import Settings
from bittrue.backends.dut import weight_images
from bittrue.backends.dut_target import block_of, tensor_specs
from bittrue.backends.rtl import RtlBackend
from bittrue.base import files
from bittrue.base.progress import Status
from bittrue.check import vectors
from bittrue.check.dut_inputs import Inputs
from bittrue.check.result import BackendResult
from bittrue.check.run import BackendCheck
from bittrue.check.verdict import Verdict
from bittrue.errors import InputError
from bittrue.golden import arrays
from bittrue.golden.graph import Graph, Tensors
from bittrue.proof import replay
from bittrue.proof.engines.induction import prove_protocol
from bittrue.proof.engines.monitor import Monitor
from bittrue.proof.logic.circuit import Circuit
from bittrue.proof.logic.netlist import Module, Netlist
from bittrue.proof.logic.solver import Solver, UndecidedError
from bittrue.proof.properties import dut_ports, fifo, protocols, ranges, wide_streams
from bittrue.proof.properties.bursts import ReadBursts, WriteBursts
from bittrue.proof.properties.dut_requantizer import prove_dut_requantizer
from bittrue.proof.properties.dut_streams import DutStreams
from bittrue.proof.properties.macs import prove_macs
from bittrue.proof.properties.read_data import ReadData
from bittrue.proof.properties.registers import RegisterPort
from bittrue.proof.properties.requantizer import prove_requantizer, rules
from bittrue.proof.properties.write_data import WriteData
from bittrue.proof.result import Finding, Standing
from bittrue.rtlgen.configure.plan import Plan
from bittrue.rtlgen.emit.images import memory_images
from bittrue.rtlgen.external.design import ExternalDesign
from bittrue.rtlgen.synth.yosys import Sources
from bittrue.tb.dut.design import Dut
from bittrue.tb.dut.verilog import Parameters

Goal = Callable[[Solver, Path], Finding]  # given the folder for a counterexample
Prover = Callable[[Circuit, Solver], Finding]

_RESETS = ("rst_i", "aresetn")
_RANGE_CHECKS = ("read", "load", "store", "weight", "scale", "pass")


def _protocol(monitor: Callable[[Circuit], Monitor]) -> Prover:
    return lambda circuit, solver: prove_protocol(monitor(circuit), solver)


def _proved(module: Module, prover: Prover, solver: Solver) -> Finding:
    try:
        return prover(Circuit(module, "aclk" if "aclk" in module.inputs else "clk_i"), solver)
    except KeyError as error:
        raise UndecidedError(f"{module.name} has no port {error}") from None


def _worst(findings: Iterable[Finding]) -> Finding:
    return min(findings, key=lambda each: list(Standing).index(each.standing))


class Generated:
    """The properties of a generated design. `core` is the part of the model that the RTL runs."""

    def __init__(self, core: Graph, settings: Settings) -> None:
        self._core, self._settings = core, settings
        self.design = design = RtlBackend(core, settings).design
        plan = design.compiled if isinstance(design, ExternalDesign) else design.plan
        assert plan
        self._plan = plan
        sources = Sources(design.top, design.sources, design.images)
        self._netlist = Netlist(sources, settings.status, hierarchy=True)

    def goals(self) -> Iterator[tuple[str, Goal]]:
        hardware, design = self._plan.hardware, self.design
        for rule in rules(hardware.arithmetic.multiplier_bits, hardware.arithmetic.float_bits):
            requantizer = partial(prove_requantizer, name=rule)
            yield f"requantizer, {rule}", self._of("bt_requant", requantizer)
        macs = partial(prove_macs, hardware=hardware)
        yield "multiply-accumulate", self._of("bt_mac_array", macs)
        yield "accumulators", self._accumulators
        if isinstance(design, ExternalDesign):
            yield "register port", self._of("bt_dma", _protocol(RegisterPort))
            yield "read bursts", self._of("bt_dma", _protocol(ReadBursts))
            yield "read data", self._of("bt_dma_reader", _protocol(ReadData))
            yield "write bursts", self._of("bt_dma", _protocol(WriteBursts))
            yield "write data", self._of("bt_dma_packer", _protocol(WriteData))
            yield "fifos", self._fifos
            return
        yield "addresses", self._addresses
        yield "start and done", self._of("bt_control", _protocol(protocols.StartAndDone))
        yield "output queue", self._of("bt_output_queue", _protocol(protocols.OutputQueue))
        if design.interface == "axis":
            monitor = partial(protocols.AxisPorts, packets=design.input_packets)
            yield "stream ports", self._of("bt_axis_ports", _protocol(monitor))
            for name, (module, kind) in wide_streams.MONITORS.items():
                if f"{module}.sv" in design.sources:
                    yield name, self._of(module, _protocol(kind))
        else:
            yield "memory ports", self._of("bt_memory_ports", _protocol(protocols.MemoryPorts))

    def _instances(self, name: str) -> list[Module]:
        if not (found := self._netlist.instances(name)):
            raise UndecidedError(f"the design has no {name}")
        return found

    def _of(self, name: str, prover: Prover) -> Goal:
        def goal(solver: Solver, folder: Path) -> Finding:
            worst = _worst(_proved(each, prover, solver) for each in self._instances(name))
            return self._replayed(worst, name, None, folder)

        return goal

    def _fifos(self, solver: Solver, folder: Path) -> Finding:
        """Prove each FIFO for its own margin. A shallow one overflows soonest, so it goes first."""
        known, found = replay.parameters_of(self.design, "bt_fifo"), []
        fifos = [(each, *fifo.matching(each, known)) for each in self._instances("bt_fifo")]
        for module, parameters, depth, margin in sorted(fifos, key=lambda each: each[2]):
            prover = _protocol(partial(fifo.Fifo, depth=depth, margin=margin))
            found.append(_proved(module, prover, solver))
            if found[-1].counterexample:
                return self._replayed(found[-1], "bt_fifo", parameters, folder)
        return _worst(found)

    def _replayed(
        self, found: Finding, name: str, parameters: Parameters | None, folder: Path
    ) -> Finding:
        if not found.counterexample:
            return found
        parameters = parameters or replay.parameters_of(self.design, name)[0]
        resets = [port for port in found.counterexample.inputs[0] if port in _RESETS]
        with replay.module_of(self.design, name, parameters, resets) as alone:
            return replay.replayed(found.counterexample, alone, folder, as_yosys=True)

    def _simulated(self, golden: Tensors, folder: Path) -> tuple[BackendResult, list[str]]:
        """Simulate a sample. Waves need their own build, so only a failure is rerun for them."""
        result = BackendCheck("rtl", self._core, replace(self._settings, stress=False)).run(golden)
        if result.error and result.verdict is Verdict.ERROR:
            raise result.error
        return result, [] if result.passed else self._kept(golden, folder)

    def _kept(self, golden: Tensors, folder: Path) -> list[str]:
        core, given, waves = self._core, folder / "input.npz", folder / replay.WAVES
        keys = arrays.keys("input", core.inputs).items()
        files.write(given, files.npz({k: core.as_stored(t).outward(golden[t]) for k, t in keys}))
        BackendCheck("rtl", core, replace(self._settings, stress=False, waves=waves)).run(golden)
        return [str(given), str(waves)]

    def _accumulators(self, _: Solver, folder: Path) -> Finding:
        array, requantizers = self._instances("bt_mac_array")[0], self._instances("bt_requant")
        accumulator_bits = len(array.outputs["sums_o"]) * 8 // len(array.inputs["weight_zeros_i"])
        sum_bits = min(len(each.inputs["sum_i"]) for each in requantizers)
        if self._settings.folder and not self._has_generated_images():
            raise UndecidedError("its memory images are not those of the model's weights")
        found, room = ranges.overflows(self._plan, accumulator_bits, sum_bits)
        for node, what, given in found:
            inputs = [
                t for t in self._core.inputs if vectors.first_reader(self._core, t)[0] is node
            ]
            if given is not None and inputs:
                values = {t: np.zeros(self._core.shapes[t]) for t in self._core.inputs}
                golden = vectors.vector_of(self._core, "", values | {inputs[0]: given}).golden
                result, kept = self._simulated(golden, folder)
                seen = (
                    result.mismatch
                    or result.error
                    or "its outputs equal the golden model's all the same"
                )
                return Finding(
                    Standing.FAILED,
                    f"{what}\nin simulation, {seen}",
                    files=kept or self._kept(golden, folder),
                )
        if found:
            raise UndecidedError(
                f"{found[0].what}, but no input of the model is known to get there"
            )
        return Finding(Standing.PROVED, f"every input: the sums need {room}")

    def _has_generated_images(self) -> bool:
        if not isinstance(self._plan, Plan):  # a programmable core holds no weights
            return True
        made = memory_images(self._plan)
        ours = {f"_{suffix}.mem": image.hex().split() for suffix, image in made.items()}
        return all(
            text.lower().split() == words
            for name, text in self.design.images.items()
            for ending, words in ours.items()
            if name.endswith(ending)
        )

    def _addresses(self, _: Solver, folder: Path) -> Finding:
        text = "".join(self.design.sources.values())
        if lost := [name for name in _RANGE_CHECKS if f"{name}_in_range: assert" not in text]:
            raise UndecidedError(
                f"the assertion {lost[0]}_in_range is gone, so a run shows nothing"
            )
        independent = ranges.check_independent(self._instances(self.design.top)[0])
        result, kept = self._simulated(next(vectors.random(self._core, 1, 0)).golden, folder)
        if result.error:
            return Finding(Standing.FAILED, str(result.error), files=kept)
        if result.mismatch:  # an address that wraps round stays in range
            why = "an address wraps round, or some other fault is to blame"
            detail = f"the run that visits them is wrong, so {why}:\n{result.mismatch}"
            return Finding(Standing.FAILED, detail, files=kept)
        return Finding(Standing.PROVED, f"{independent}, and the run that visits them all is right")

    @property
    def unchecked(self) -> str:
        joined = "how these modules are joined and scheduled is only tested, as are the other units"
        if isinstance(self.design, ExternalDesign):
            return f"{joined}, the on-chip addresses and which addresses a burst is for"
        if self.design.upload is not None:
            return f"{joined}, and how an upload fills the memories"
        return joined


class UserDesign:
    """The properties of a DUT."""

    def __init__(self, graph: Graph, dut: Dut, status: Status) -> None:
        core = Inputs(graph).core
        self._bind = partial(dut.bind, tensor_specs(core), weight_images(core))
        self._ports = dut_ports.read_ports(self._bind(packed=True), status)
        block = block_of(graph)
        self._block = block if block and block.kind == "requantize" else None
        self._has_streams = len({each.is_output for each in self._ports.streams}) == 2
        if not (self._block or self._has_streams):
            raise InputError('proofs need a target of kind "requantize", or streams in and out')

    def goals(self) -> Iterator[tuple[str, Goal]]:
        if block := self._block:
            prover = partial(prove_dut_requantizer, dut=self._ports, block=block)
            yield f"requantizer, {block.layer.requant.rule}", partial(self._goal, prover)
        if self._has_streams:
            yield "streams", partial(self._goal, _protocol(partial(DutStreams, dut=self._ports)))

    def _goal(self, prover: Prover, solver: Solver, folder: Path) -> Finding:
        found = prover(Circuit(self._ports.module, dut_ports.CLOCK), solver)
        if not found.counterexample:
            return found
        return replay.replayed(found.counterexample, self._bind(), folder, as_yosys=False)

    @property
    def unchecked(self) -> str:
        if self._block:
            return "its values under stalls are only tested" if self._has_streams else ""
        return "the values that it computes are only tested"
