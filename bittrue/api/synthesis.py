"""The API function of `bittrue synth`: run Yosys and nextpnr, for a bare FPGA or for a board."""

import os
from collections.abc import Mapping
from numbers import Real
from pathlib import Path

from bittrue.api.synth_board import OutFolder, board_job, dut_for_board, for_board
from bittrue.api.synth_part import dut_for_part, for_part
from bittrue.api.synth_report import SynthReport
from bittrue.backends import selection
from bittrue.backends.dut_target import Sources, graph_for, read_dut, read_target, source_paths
from bittrue.base import files
from bittrue.base.progress import showing
from bittrue.check.warnings import caveats
from bittrue.errors import InputError
from bittrue.golden.importers.load import Target, cut_at, load, match_notes
from bittrue.rtlgen.options import read_options
from bittrue.rtlgen.synth import nextpnr, yosys, yowasp
from bittrue.rtlgen.synth.parts import DEFAULT_PART, Part, find_part, usage

MHZ_RANGE = (1, 1000)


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
        clock = None if mhz is None else _megahertz(mhz)
        job = board_job(board, clock, baud, _selection(target, dut, flags))
        chosen, goal = job.board.fpga, job.wiring.clock_hz / 1e6 if route else None
    asked, kept = read_options(lanes, options), OutFolder(None if out is None else Path(out), force)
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
            built = dut_for_board(graph, own, job, route, kept, status)
        elif job:
            built = for_board(core, asked, job, route, kept, status)
        elif own:
            built = dut_for_part(graph, own, chosen, goal, status)
        else:
            built = for_part(core, asked, chosen, goal, status)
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
