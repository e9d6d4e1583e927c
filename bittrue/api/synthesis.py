"""The API function of `bittrue synth`: run Yosys and nextpnr, for a bare FPGA or for a board."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path

from msgspec import structs

from bittrue.api.synth_report import OnBoard, SynthReport
from bittrue.backends import selection
from bittrue.backends.dut import weight_images
from bittrue.backends.dut_target import (
    Sources,
    graph_for,
    read_dut,
    read_target,
    source_paths,
    tensor_specs,
)
from bittrue.base import files, output_folder
from bittrue.base.progress import Status, showing
from bittrue.base.text import counted
from bittrue.bringup.dut import played_on, sized_board
from bittrue.check.dut import DutCheck
from bittrue.check.dut_inputs import Inputs
from bittrue.check.warnings import caveats
from bittrue.errors import ExecutionError, InputError
from bittrue.golden.graph import Graph
from bittrue.golden.importers.load import Target, cut_at, load, match_notes
from bittrue.golden.quant import validate
from bittrue.rtlgen.board import bitstream
from bittrue.rtlgen.board.boards import MAX_SDRAM_MHZ, Board, load_board
from bittrue.rtlgen.board.bridges import check_baud
from bittrue.rtlgen.board.design import BAUD_RANGE, DEFAULT_BAUD, BoardTop, Wiring, generate_board
from bittrue.rtlgen.board.pll import fastest_below, wiring_for, with_phase
from bittrue.rtlgen.board.programmable import programmable_for
from bittrue.rtlgen.board.sdram import generate_controller
from bittrue.rtlgen.board.sizing import options_for
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.external.design import ExternalDesign, external_design
from bittrue.rtlgen.external.folder import stored_files
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Options, as_flags, read_options
from bittrue.rtlgen.synth import nextpnr, yosys, yowasp
from bittrue.rtlgen.synth.parts import (
    DEFAULT_PART,
    WITHOUT_OUTPUT_PINS,
    WITHOUT_STREAM_PINS,
    Part,
    find_part,
    usage,
)
from bittrue.rtlgen.synth.sizing import may_go_external, options_for_part
from bittrue.tb.dut.design import Dut
from bittrue.tb.dut.synthesis import for_yosys

MHZ_RANGE = (1, 1000)


@dataclass(frozen=True)
class _Built:
    cycles: int | None
    lanes: int | None
    mapped: yosys.Mapped
    routed: nextpnr.Routed | None
    board: OnBoard | None = None
    notes: Sequence[str] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)  # for --out, beside the tools' own
    clock_mhz: float | None = None  # if the design has chosen another than the board's


@dataclass(frozen=True)
class _BoardJob:
    name: str
    board: Board
    mhz: float  # as asked
    wiring: Wiring
    selection: list[str] | None  # the words that name the target on a command line
    mhz_was_given: bool


@dataclass(frozen=True)
class _Out:
    """The user's --out folder, if any. Each step's files are copied into it from the cache."""

    folder: Path | None
    force: bool

    def copy(self, step: str, cached: Path) -> Path:
        """Copy a step's files, and return the folder that now holds them."""
        if self.folder is None:
            return cached
        paths = (path for path in cached.rglob("[!.]*") if path.is_file())
        contents = {path.relative_to(cached).as_posix(): path.read_bytes() for path in paths}
        output_folder.write(self.folder, step, contents, self.force)
        return self.folder

    def write(self, step: str, contents: Mapping[str, bytes]) -> None:
        if self.folder:
            output_folder.write(self.folder, step, contents, self.force)

    def remove(self, *steps: str) -> None:
        for step in steps:
            self.write(step, {})


def synthesize(
    target: Target,
    part: str | None = None,
    *,
    board: files.PathLike | None = None,
    baud: int | None = None,
    layer: int | None = None,
    match: str | None = None,
    lanes: int | None = None,
    options: Mapping[str, object] | None = None,
    dut: Sources | None = None,
    top: str | None = None,
    max_cycles: int | None = None,
    mhz: float | None = None,
    route: bool = True,
    out: files.PathLike | None = None,
    force: bool = False,
    progress: bool = False,
) -> SynthReport:
    """Synthesizes, places and routes the RTL of `target`, aiming for a clock of `mhz`.

    With `board`, a name or a .toml file, the design gets a UART, and `.board.bitstream` is the
    result, or None if timing was missed. A design that does not fit raises InputError. Without
    `route` it stops at Yosys's counts, whether they fit or not. `out` gets the design, Yosys's
    script and netlist, the logs and the bitstream; `force` lets them overwrite your own files.
    """
    is_dut = (dut, top, max_cycles) != (None, None, None)
    if is_dut and (lanes is not None or options):
        raise InputError("--lanes and --option do not apply to --dut")
    if board is None:
        if baud is not None:
            raise InputError("a baud rate needs a board, as only a board's design has a UART")
        job, chosen = None, find_part(DEFAULT_PART if part is None else part)
        goal = _goal(chosen, mhz, route)
    else:
        if part is not None:
            raise InputError("give a part or a board, not both: a board's file names its part")
        flags = {"layer": layer, "match": match, "top": top, "max-cycles": max_cycles}
        job = _board_job(board, mhz, baud, _selection(target, dut, flags))
        chosen, goal = job.board.fpga, job.wiring.clock_hz / 1e6 if route else None
    asked, kept = read_options(lanes, options), _Out(None if out is None else Path(out), force)
    router = chosen.family.router if goal else None
    tools = {tool: yowasp.version(tool) for tool in ("yosys", router) if tool}
    with showing(progress) as status:
        own = read_dut(target, dut, top, max_cycles) if is_dut else None
        graph = (
            graph_for(read_target(target, layer, match), own) if own else load(target, layer, match)
        )
        pieces = selection.split_for_dut(graph) if own else selection.split("rtl", graph)
        core = selection.core_of(pieces)
        status("generating")
        kept.remove("nextpnr", "bitstream")  # so that an earlier run's are not mistaken for new
        if job and own:
            built = _dut_for_board(graph, own, job, route, kept, status)
        elif job:
            built = _for_board(core, asked, job, route, kept, status)
        elif own:
            built = _for_dut(graph, own, chosen, goal, status)
        else:
            built = _for_part(core, asked, chosen, goal, status)
        mapped, routed = built.mapped, built.routed
        kept.write("core", built.files)
        logs = [kept.copy("yosys", mapped.folder) / yosys.LOG]
        if routed:
            logs.append(kept.copy("nextpnr", routed.folder) / nextpnr.LOG)
    assert built.cycles is not None
    return SynthReport(
        target=graph.name if layer is None else f"{graph.name}, layer {layer}",
        part=chosen.name,
        lanes=built.lanes,
        **(routed.used if routed else usage(mapped.cells, chosen.family.mapped)),
        cells=mapped.cells,
        cycles=built.cycles,
        fmax_mhz=routed.fmax_mhz if routed else None,
        goal_mhz=goal and (built.clock_mhz or goal),
        critical_path=routed.critical_path if routed else None,
        host=[str(node) for node in (*pieces.before, *pieces.after)],
        caveats=(*caveats(graph), *(chosen.family.caveats if routed else ())),
        notes=[*match_notes(graph), *built.notes],
        tools=tools,
        logs=[str(log) for log in logs],
        board=built.board,
    )


def _for_part(
    core: Graph, options: Options, part: Part, mhz: float | None, status: Status
) -> _Built:
    def counted_by_yosys(asked: Options) -> int:
        mapped, _ = _implemented(generate(core, asked), part, None, status)
        return usage(mapped.cells, part.family.mapped)["bram"]

    fitted = options_for_part(part, core, options, count_block_rams=counted_by_yosys)
    design = generate(core, fitted)
    implemented = _implemented(design, part, mhz, status)
    notes = [*_lut_lane_notes(options, fitted, part), *_memory_notes(options, fitted)]
    stored = stored_files(design) if isinstance(design, ExternalDesign) else {}
    return _Built(design.cycles, options.multipliers, *implemented, notes=notes, files=stored)


def _memory_notes(asked: Options, fitted: Options) -> Iterator[str]:
    if structs.replace(fitted, lut_lanes=asked.lut_lanes) != asked:
        what = "the model" if asked.memory is None else "the default buffers"
        yield f"the FPGA has no room for {what}, so it is built with {shlex.join(as_flags(fitted))}"


def _lut_lane_notes(asked: Options, fitted: Options, part: Part) -> Iterator[str]:
    if (count := fitted.lut_lanes) != asked.lut_lanes:
        yield (
            f"the FPGA has {part.capacity['dsp']} DSPs, so some lanes multiply in LUTs, "
            f"as with --option lut_lanes={count}"
        )


def _for_dut(graph: Graph, dut: Dut, part: Part, mhz: float | None, status: Status) -> _Built:
    core = Inputs(graph).core
    design = for_yosys(dut.bind(tensor_specs(core), weight_images(core), packed=True))
    with DutCheck(graph, dut, seed=0) as check:
        cycles = _simulated_cycles(check)
    return _Built(cycles, None, *_implemented(design, part, mhz, status))


def _dut_for_board(
    graph: Graph, dut: Dut, job: _BoardJob, route: bool, out: _Out, status: Status
) -> _Built:
    own = played_on(graph, dut)
    with DutCheck(graph, dut, seed=0) as check:
        cycles = _simulated_cycles(check)
        built = sized_board(graph, check.backend, own, job.wiring, job.board.fpga)
    notes = [f"the counts include the link, and memories for {built.depth:,} steps of its ports"]
    return _Built(cycles, None, *_on_board(built, job, notes, (), route, out, status))


def _simulated_cycles(check: DutCheck) -> int | None:
    """Count a DUT's cycles by simulating one sample, as it has no cycle model."""
    inputs = Inputs(check.graph)
    result = check.run(inputs.golden([inputs.draw("uniform", 0, 0)]), effort=0)
    if not result.passed:
        raise result.error or ExecutionError(f"{check.dut.top} is wrong: {result.mismatch}")
    return result.cycles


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


def _for_board(
    core: Graph,
    asked: Options,
    job: _BoardJob,
    route: bool,
    out: _Out,
    status: Status,
) -> _Built:
    options = options_for(job.board, core, asked)
    if options.memory == "external":
        return _with_sdram(core, asked, options, job, route, out, status)
    built, part = generate_board(core, options, job.wiring), job.board.fpga
    if job.board.sdram and may_go_external(asked):  # the choice so far rests on an estimate
        cells = bitstream.map_board(job.board, built, status).cells
        if usage(cells, part.family.mapped)["bram"] > part.capacity["bram"]:
            options = options_for(job.board, core, structs.replace(asked, memory="external"))
            return _with_sdram(core, asked, options, job, route, out, status)
    notes, flags = list(_notes(job, asked, options)), list(as_flags(options))
    implemented = _on_board(built, job, notes, flags, route, out, status)
    return _Built(built.design.cycles, options.multipliers, *implemented)


def _with_sdram(
    core: Graph,
    asked: Options,
    options: Options,
    job: _BoardJob,
    route: bool,
    out: _Out,
    status: Status,
) -> _Built:
    sdram = job.board.sdram
    assert sdram
    mhz = job.mhz if job.mhz_was_given else sdram.mhz
    if mhz > MAX_SDRAM_MHZ:
        raise InputError(f"a design with SDRAM runs at up to {MAX_SDRAM_MHZ} MHz, not {mhz:g}")
    wiring = with_phase(wiring_for(job.board, mhz, job.wiring.baud), sdram.phase)
    controller = generate_controller(sdram, wiring.clock_hz)
    built, compiled = programmable_for(core, options, controller, wiring)
    notes = [
        *([] if asked.memory else ["block RAM has no room for the model, so it runs from SDRAM"]),
        *_lut_lane_notes(asked, options, job.board.fpga),
        "the cycles are for the reference memory; `regress` measures them with the SDRAM",
        "nextpnr does not time the paths between the FPGA and the SDRAM",
    ]
    job, flags = replace(job, mhz=mhz, wiring=wiring), list(as_flags(options))
    return _Built(
        compiled.cycles,
        options.multipliers,
        *_on_board(built, job, notes, flags, route, out, status),
        files=stored_files(external_design(compiled)),
        clock_mhz=wiring.clock_hz / 1e6,
    )


def _on_board(
    built: BoardTop,
    job: _BoardJob,
    notes: Sequence[str],
    flags: Sequence[str],
    route: bool,
    out: _Out,
    status: Status,
) -> tuple[yosys.Mapped, nextpnr.Routed | None, OnBoard]:
    """Build the bitstream. `flags` are the options that `regress` needs for the same design."""
    board, baud = job.board, job.wiring.baud
    name = bitstream.file_name(board, built)
    mapped = bitstream.map_board(board, built, status)
    if f"{(mhz := job.wiring.clock_hz / 1e6):g}" != f"{job.mhz:g}":
        clock = (
            f"{mhz:g} MHz is the fastest clock up to {job.mhz:g} that suits the PLL and the baud"
        )
        notes = [*notes, clock]
    summary = OnBoard(job.name, baud, notes)
    if not route:
        return mapped, None, summary
    result = bitstream.build(board, built, mapped, status)
    summary = replace(summary, placements=result.placements)
    if result.folder is None:
        summary = replace(summary, slower_mhz=fastest_below(board, result.routed.fmax_mhz, baud))
    else:
        path = str(out.copy("bitstream", result.folder) / name)
        regress = ["bittrue", "regress", *(job.selection or ()), *flags]
        regress += ["--baud", str(baud)] if baud != DEFAULT_BAUD else []
        summary = replace(
            summary,
            bitstream=path,
            load_command=board.loader and shlex.join(["openFPGALoader", "-b", board.loader, path]),
            overwrites_flash=bool(board.loader) and board.loader_writes_flash,
            regress_command=shlex.join([*regress, "--port", board.port]) if job.selection else None,
        )
    return mapped, result.routed, summary


def _board_job(
    name: files.PathLike, mhz: object, baud: int | None, selection: list[str] | None
) -> _BoardJob:
    board = load_board(name)
    clock = (board.mhz or board.oscillator.mhz) if mhz is None else _megahertz(mhz)
    rate = DEFAULT_BAUD if baud is None else validate.integer("baud", baud, BAUD_RANGE)
    check_baud(board.bridge, rate)
    wiring = wiring_for(board, clock, rate)
    return _BoardJob(Path(name).stem, board, clock, wiring, selection, mhz is not None)


def _notes(job: _BoardJob, asked: Options, options: Options) -> Iterator[str]:
    if (options.multipliers, options.requantisers) != (asked.multipliers, asked.requantisers):
        fewer = counted(options.multipliers, "lane")
        fewer += " and 1 requantizer" if options.requantisers != asked.requantisers else ""
        yield f"it has {fewer}, to fit the FPGA's {job.board.fpga.capacity['dsp']} DSPs"
    yield from _lut_lane_notes(asked, options, job.board.fpga)
    if options.interface == "axis":
        yield "the UART feeds the core itself, so the AXI4-Stream adapter is not on the board"


def _selection(
    target: Target, dut: Sources | None, given: Mapping[str, object]
) -> list[str] | None:
    if not isinstance(target, str | os.PathLike):
        return None
    pairs = [*given.items(), *(("until", tensor) for tensor in cut_at(target))]
    flags = ((f"--{flag}", str(value)) for flag, value in pairs if value is not None)
    sources = ["--dut", *map(str, source_paths(dut))] if dut else []
    return [os.fspath(target), *sources, *(word for pair in flags for word in pair)]


def _goal(part: Part, mhz: object, route: bool) -> float | None:
    """Return the clock goal in MHz, or None if the design is not to be routed."""
    if mhz is None:
        return float(part.mhz) if route and part.mhz else None
    if not (route and part.family.router):
        raise InputError(f"a clock goal needs routing, and this run on {part.name} ends with Yosys")
    return _megahertz(mhz)


def _megahertz(mhz: object) -> float:
    lowest, highest = MHZ_RANGE
    if not (isinstance(mhz, Real) and lowest <= float(mhz) <= highest):
        raise InputError(f"mhz must be a number from {lowest} to {highest}, not {mhz!r}")
    return float(mhz)
