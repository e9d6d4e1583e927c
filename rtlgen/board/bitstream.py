"""From a board's design to a bitstream that met timing."""

import math
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from bittrue.base.cache import cached_folder, digest
from bittrue.base.progress import Status, silent
from bittrue.errors import InputError, ToolError
from bittrue.rtlgen.board.boards import Board
from bittrue.rtlgen.board.constraints import constraints, sdram_of, with_pins
from bittrue.rtlgen.board.design import BoardDesign, BoardTop
from bittrue.rtlgen.board.sizing import ram_styles
from bittrue.rtlgen.synth import nextpnr, yosys, yowasp
from bittrue.rtlgen.synth.nextpnr import Routed
from bittrue.rtlgen.synth.yosys import Mapped

SEEDS = (1, 2, 3, 4)
NEAR = 0.9  # of the clock: another placement may make up the rest

_BOARD_FAULT = re.compile(r"ERROR: (.*(?:pin named|for package|[Uu]nsupported package).*) \(log")


@dataclass(frozen=True)
class Bitstream:
    routed: Routed  # the best placement
    placements: int
    folder: Path | None  # holds the file; None if timing was missed


def script(board: Board, built: BoardTop) -> str:
    styles = ram_styles(board, built).items() if isinstance(built, BoardDesign) else ()
    steps = [f'setattr -set ram_style "{style}" m:*{name}' for name, style in styles]
    return "\n".join([*steps, board.fpga.family.script])


def map_board(board: Board, built: BoardTop, status: Status = silent) -> Mapped:
    family = board.fpga.family
    return yosys.map_design(with_pins(built, board), script(board, built), status, family.library)


def file_name(board: Board, built: BoardTop) -> str:
    assert board.fpga.family.packer
    return built.design.top + board.fpga.family.packer.suffix


def build(board: Board, built: BoardTop, mapped: Mapped, status: Status = silent) -> Bitstream:
    mhz, tried = built.wiring.clock_hz / 1e6, []
    for seed in SEEDS:
        tried.append(routed := _route(board, built, mapped, seed, status))
        if not math.isclose(routed.timed_mhz, mhz, rel_tol=0.001):
            raise ToolError(f"nextpnr timed a clock of {routed.timed_mhz:g} MHz, not of {mhz:g}")
        best = max(tried, key=lambda each: each.fmax_mhz)
        if best.fmax_mhz >= mhz:
            return Bitstream(best, len(tried), _pack(board, built, best, status))
        if best.fmax_mhz < NEAR * mhz:
            break
    return Bitstream(best, len(tried), None)


def _route(board: Board, built: BoardTop, mapped: Mapped, seed: int, status: Status) -> Routed:
    family, (kind, text) = board.fpga.family, constraints(board, sdram_of(built, board))
    assert family.packer
    arguments = [f"--{kind}", f"pins.{kind}", "--seed", str(seed)]
    arguments += [family.packer.flag, family.packer.reads]
    try:
        return nextpnr.place_and_route(
            mapped,
            replace(board.fpga, package=family.package_case(board.package)),
            arguments,
            lambda doing: status(f"{doing} (placement {seed})" if seed > 1 else doing),
            {f"pins.{kind}": text.encode()},
        )
    except ToolError as error:
        if fault := _BOARD_FAULT.search(str(error)):
            raise InputError(f"the board file does not suit its FPGA: {fault[1]}") from None
        raise


def _pack(board: Board, built: BoardTop, routed: Routed, status: Status) -> Path:
    packer, name = board.fpga.family.packer, file_name(board, built)
    assert packer

    def fill(folder: Path) -> None:
        shutil.copy(routed.folder / packer.reads, folder)
        arguments = [*packer.options, packer.reads, name]
        yowasp.run(packer.tool, arguments, folder / f"{packer.tool}.log", status)
        (folder / packer.reads).unlink()

    return cached_folder("bitstream", digest(routed.folder.name, name, *packer.options), fill)
