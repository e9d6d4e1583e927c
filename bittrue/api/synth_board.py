"""Build a board's bitstream: put the design behind the link, and route it for the board's clock."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from bittrue.api.synth_part import Built, lut_lane_notes, simulated_cycles
from bittrue.api.synth_report import OnBoard
from bittrue.base import files, output_folder
from bittrue.base.progress import Status
from bittrue.base.text import counted
from bittrue.bringup.dut import played_on, sized_board
from bittrue.check.dut import DutCheck
from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.golden.quant import validate
from bittrue.rtlgen.board import bitstream
from bittrue.rtlgen.board.boards import MAX_SDRAM_MHZ, Board, load_board
from bittrue.rtlgen.board.bridges import check_baud
from bittrue.rtlgen.board.design import BAUD_RANGE, DEFAULT_BAUD, BoardTop, Wiring, generate_board
from bittrue.rtlgen.board.pll import fastest_below, wiring_for, with_phase
from bittrue.rtlgen.board.programmable import programmable_for
from bittrue.rtlgen.board.sdram import generate_controller
from bittrue.rtlgen.board.sizing import options_for
from bittrue.rtlgen.external.design import external_design
from bittrue.rtlgen.external.folder import stored_files
from bittrue.rtlgen.options import Options, as_flags
from bittrue.rtlgen.synth import nextpnr, yosys
from bittrue.rtlgen.synth.parts import usage
from bittrue.rtlgen.synth.sizing import may_go_external
from bittrue.tb.dut.design import Dut


@dataclass(frozen=True)
class BoardJob:
    name: str
    board: Board
    mhz: float  # as asked
    wiring: Wiring
    selection: list[str] | None  # the words that name the target on a command line
    mhz_was_given: bool


@dataclass(frozen=True)
class OutFolder:
    """The user's --out folder, if any. Each step's files are copied into it from the cache."""

    folder: Path | None
    force: bool

    def copy(self, step: str, cached: Path) -> Path:
        """Copy a step's files, and return the folder that now holds them."""
        if self.folder is None:
            return cached
        paths = (path for path in cached.rglob("[!.]*") if path.is_file())
        contents = {path.relative_to(cached).as_posix(): path.read_bytes() for path in paths}
        self.write(step, contents)
        return self.folder

    def write(self, step: str, contents: Mapping[str, bytes]) -> None:
        if self.folder:
            output_folder.write(self.folder, step, contents, self.force)

    def remove(self, *steps: str) -> None:
        for step in steps:
            self.write(step, {})


def board_job(
    name: files.PathLike, mhz: float | None, baud: int | None, selection: list[str] | None
) -> BoardJob:
    board = load_board(name)
    clock = (board.mhz or board.oscillator.mhz) if mhz is None else mhz
    rate = DEFAULT_BAUD if baud is None else validate.integer("baud", baud, BAUD_RANGE)
    check_baud(board.bridge, rate)
    wiring = wiring_for(board, clock, rate)
    return BoardJob(Path(name).stem, board, clock, wiring, selection, mhz is not None)


def for_board(
    core: Graph,
    asked: Options,
    job: BoardJob,
    route: bool,
    out: OutFolder,
    status: Status,
) -> Built:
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
    return Built(built.design.cycles, options.multipliers, *implemented)


def dut_for_board(
    graph: Graph, dut: Dut, job: BoardJob, route: bool, out: OutFolder, status: Status
) -> Built:
    own = played_on(graph, dut)
    with DutCheck(graph, dut, seed=0) as check:
        cycles = simulated_cycles(check)
        built = sized_board(graph, check.backend, own, job.wiring, job.board.fpga)
    notes = [f"the counts include the link, and memories for {built.depth:,} steps of its ports"]
    return Built(cycles, None, *_on_board(built, job, notes, (), route, out, status))


def _with_sdram(
    core: Graph,
    asked: Options,
    options: Options,
    job: BoardJob,
    route: bool,
    out: OutFolder,
    status: Status,
) -> Built:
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
        *lut_lane_notes(asked, options, job.board.fpga),
        "the cycles are for the reference memory; `regress` measures them with the SDRAM",
        "nextpnr does not time the paths between the FPGA and the SDRAM",
    ]
    job, flags = replace(job, mhz=mhz, wiring=wiring), list(as_flags(options))
    return Built(
        compiled.cycles,
        options.multipliers,
        *_on_board(built, job, notes, flags, route, out, status),
        files=stored_files(external_design(compiled)),
        clock_mhz=wiring.clock_hz / 1e6,
    )


def _on_board(
    built: BoardTop,
    job: BoardJob,
    notes: Sequence[str],
    flags: Sequence[str],
    route: bool,
    out: OutFolder,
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


def _notes(job: BoardJob, asked: Options, options: Options) -> Iterator[str]:
    if (options.multipliers, options.requantisers) != (asked.multipliers, asked.requantisers):
        fewer = counted(options.multipliers, "lane")
        fewer += " and 1 requantizer" if options.requantisers != asked.requantisers else ""
        yield f"it has {fewer}, to fit the FPGA's {job.board.fpga.capacity['dsp']} DSPs"
    yield from lut_lane_notes(asked, options, job.board.fpga)
    if options.interface == "axis":
        yield "the UART feeds the core itself, so the AXI4-Stream adapter is not on the board"
