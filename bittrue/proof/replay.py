"""Replay a counterexample in Verilator, which shares only the sources with the solver."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from bittrue.base import files
from bittrue.base.text import JSON_FORMAT
from bittrue.errors import ExecutionError
from bittrue.proof.logic import words
from bittrue.proof.logic.circuit import Frame
from bittrue.proof.result import Counterexample, Finding, Standing
from bittrue.rtlgen.emit.design import Design
from bittrue.tb.dut import design, verilog
from bittrue.tb.dut.design import DutDesign
from bittrue.tb.dut.design_file import DesignFile
from bittrue.tb.dut.ports import Port
from bittrue.tb.dut.simulator import DutSimulator
from bittrue.tb.dut.verilog import Parameters
from bittrue.tb.interfaces.script import Script
from bittrue.tb.sources import write_files

INPUTS, WAVES = "counterexample.json", "waves.fst"

_POWER_UPS = 8  # as a fault may show only from some values of registers that have no reset


@contextmanager
def _on_disk(generated: Design) -> Iterator[DesignFile]:
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), generated.sources)
        sources = tuple(str(Path(folder, each)) for each in generated.sources)
        yield DesignFile(sources=sources, top=generated.top, defines={"SYNTHESIS": 1})


def parameters_of(generated: Design, name: str) -> list[Parameters]:
    """Return each set of parameters that a module has in a generated design."""
    with _on_disk(generated) as whole:
        return verilog.parameters_in(whole, name)


@contextmanager
def module_of(
    generated: Design, name: str, parameters: Parameters, resets: list[str]
) -> Iterator[DutDesign]:
    """Yield one module of a generated design alone."""
    with _on_disk(generated) as whole:
        alone = structs.replace(whole, top=name, parameters=parameters, reset=resets)
        yield design.elaborated(alone, None).bind({}, {})


def replayed(found: Counterexample, bound: DutDesign, folder: Path, as_yosys: bool) -> Finding:
    """Simulate a counterexample, and return FAILED only if the simulation fails too.

    With `as_yosys`, the counterexample has an array's first element in the highest bits.
    """
    dut, wires = bound.dut, bound.harness.wires

    def ordered(name: str, value: int) -> int:
        return _reversed(dut.found.ports[name], value) if as_yosys else value

    script = Script(wires, bound.harness.resets)
    scripted = replace(bound, harness=replace(bound.harness, interfaces=[script]))
    pins = {pin.name: pin for pin in (*wires.input_pins, *wires.output_pins)}
    sample = {
        name: np.array([ordered(name, row[name]) for row in found.inputs], object)
        for name in found.inputs[0]
    }
    document = {"format": JSON_FORMAT, "top": dut.top, "cycles": found.inputs}
    files.write(folder / INPUTS, json.dumps(document, indent=2).encode() + b"\n")

    def wrong(seed: int) -> str | None:
        try:
            (seen,) = simulator.run([sample], range(0), str(seed)).outputs
        except ExecutionError as error:
            return str(error).removeprefix(f"{dut.top} ").rstrip(".")
        ports = {**sample, **seen}.items()
        return found.explain(
            [
                Frame(
                    {
                        name: words.constant(ordered(name, each[n]), pins[name].bits)
                        for name, each in ports
                    }
                )
                for n in range(len(found.inputs))
            ]
        )

    kept = str(folder / INPUTS), str(folder / WAVES)
    with DutSimulator(scripted, len(found.inputs) + 1, folder / WAVES) as simulator:
        if what := next(filter(None, map(wrong, range(_POWER_UPS))), None):
            simulator.keep_waves()
            return Finding(Standing.FAILED, f"{dut.top} {what}", files=kept)
    detail = "the solver's counterexample passes in simulation, so it may depend on an X"
    return Finding(Standing.UNDECIDED, detail, files=kept)


def _reversed(port: Port, value: int) -> int:
    elements = [value >> at & (1 << port.bits) - 1 for at in range(0, port.width, port.bits)]
    return sum(each << n * port.bits for n, each in enumerate(reversed(elements)))
