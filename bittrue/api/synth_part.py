"""Synthesize a design for a bare FPGA, with no pins and no bitstream."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import structs

from bittrue.api.synth_report import OnBoard
from bittrue.backends.dut import weight_images
from bittrue.backends.dut_target import tensor_specs
from bittrue.base.progress import Status
from bittrue.check.dut import DutCheck
from bittrue.check.dut_inputs import Inputs
from bittrue.errors import ExecutionError
from bittrue.golden.graph import Graph
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.external.design import ExternalDesign
from bittrue.rtlgen.external.folder import stored_files
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Options, as_flags
from bittrue.rtlgen.synth import nextpnr, yosys
from bittrue.rtlgen.synth.parts import WITHOUT_OUTPUT_PINS, WITHOUT_STREAM_PINS, Part, usage
from bittrue.rtlgen.synth.sizing import options_for_part
from bittrue.tb.dut.design import Dut
from bittrue.tb.dut.synthesis import for_yosys


@dataclass(frozen=True)
class Built:
    cycles: int | None
    lanes: int | None
    mapped: yosys.Mapped
    routed: nextpnr.Routed | None
    board: OnBoard | None = None
    notes: Sequence[str] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)  # for --out, beside the tools' own
    clock_mhz: float | None = None  # if the design has chosen another than the board's


def for_part(core: Graph, options: Options, part: Part, mhz: float | None, status: Status) -> Built:
    def counted_by_yosys(asked: Options) -> int:
        mapped, _ = _implemented(generate(core, asked), part, None, status)
        return usage(mapped.cells, part.family.mapped)["bram"]

    fitted = options_for_part(part, core, options, count_block_rams=counted_by_yosys)
    design = generate(core, fitted)
    implemented = _implemented(design, part, mhz, status)
    notes = [*lut_lane_notes(options, fitted, part), *_memory_notes(options, fitted)]
    stored = stored_files(design) if isinstance(design, ExternalDesign) else {}
    return Built(design.cycles, options.multipliers, *implemented, notes=notes, files=stored)


def dut_for_part(graph: Graph, dut: Dut, part: Part, mhz: float | None, status: Status) -> Built:
    core = Inputs(graph).core
    design = for_yosys(dut.bind(tensor_specs(core), weight_images(core), packed=True))
    with DutCheck(graph, dut, seed=0) as check:
        cycles = simulated_cycles(check)
    return Built(cycles, None, *_implemented(design, part, mhz, status))


def simulated_cycles(check: DutCheck) -> int | None:
    """Count a DUT's cycles by simulating one sample, as it has no cycle model."""
    inputs = Inputs(check.graph)
    result = check.run(inputs.golden([inputs.draw("uniform", 0, 0)]), effort=0)
    if not result.passed:
        raise result.error or ExecutionError(f"{check.dut.top} is wrong: {result.mismatch}")
    return result.cycles


def lut_lane_notes(asked: Options, fitted: Options, part: Part) -> Iterator[str]:
    if (count := fitted.lut_lanes) != asked.lut_lanes:
        yield (
            f"the FPGA has {part.capacity['dsp']} DSPs, so some lanes multiply in LUTs, "
            f"as with --option lut_lanes={count}"
        )


def _memory_notes(asked: Options, fitted: Options) -> Iterator[str]:
    if structs.replace(fitted, lut_lanes=asked.lut_lanes) != asked:
        what = "the model" if asked.memory is None else "the default buffers"
        yield f"the FPGA has no room for {what}, so it is built with {shlex.join(as_flags(fitted))}"


def _implemented(
    design: Design | yosys.Sources, part: Part, mhz: float | None, status: Status
) -> tuple[yosys.Mapped, nextpnr.Routed | None]:
    has_bus = isinstance(design, ExternalDesign)  # whose ports outnumber any package's pins
    ending = WITHOUT_OUTPUT_PINS if has_bus and part.family.router else part.family.without_pins
    if isinstance(design, Design) and design.stream_bytes > 1 and part.family.router:
        ending += WITHOUT_STREAM_PINS
    mapped = yosys.map_design(design, part.family.script + ending, status)
    routed = nextpnr.place_and_route(mapped, part, ["--freq", str(mhz)], status) if mhz else None
    return mapped, routed
