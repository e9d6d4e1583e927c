"""Bitstreams for the two boards, and the iCEBreaker's netlist under the ladder: 10 minutes."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from figure import ROOT, Figure

import bittrue
from bittrue.bringup.ladder import RUNGS, climb
from bittrue.golden.partition import split_at_edges
from bittrue.rtlgen.board import bitstream
from bittrue.rtlgen.board.boards import load_board
from bittrue.rtlgen.board.design import generate_board
from bittrue.rtlgen.board.sizing import options_for
from bittrue.rtlgen.options import Options
from bittrue.tb.board.virtual import VirtualBoard
from bittrue.tb.dut.netlist import netlist_design

TINYCONV = ROOT / "examples" / "tinyconv.tflite"


def built(model: Path, board: str, mhz: int, writable: bool = False) -> Iterator[Figure]:
    report = bittrue.synthesize(model, board=board, mhz=mhz, options={"writable": writable})
    name = f"{'writable ' if writable else ''}{model.stem} on {board}, {report.lanes} lanes:"
    yield Figure(f"{name} Fmax", report.fmax_mhz, "MHz", at_least=mhz)
    yield Figure(f"  one inference at {mhz} MHz", report.inference_us, "us")
    for resource, label in load_board(board).fpga.resources.items():
        yield Figure(f"  {label}", getattr(report, resource), "")


def netlist_climb(writable: bool) -> Figure:
    """With the bitstream's own script, SPRAM included; only the PLL is left out."""
    board, graph = load_board("icebreaker"), bittrue.load(TINYCONV)
    core = split_at_edges(graph).core
    design = generate_board(core, options_for(board, core, Options(writable=writable)))
    how = replace(board.fpga.family.simulation, script=bitstream.script(board, design))
    design = replace(design, design=netlist_design(design.design, how))
    with VirtualBoard(design) as virtual:
        result = climb(design, graph, virtual.port, random=2)
    passed = sum(rung.verdict == "pass" for rung in result.rungs)
    return Figure("  its netlist passes", passed, "rungs", at_least=len(RUNGS))


def measure() -> Iterator[Figure]:
    for writable in (False, True):
        yield from built(TINYCONV, "icebreaker", 24, writable)
        yield netlist_climb(writable)
    yield from built(TINYCONV, "ulx3s", 75)
    if folder := os.environ.get("BITTRUE_MODELS"):
        yield from built(Path(folder, "kws.tflite"), "ulx3s", 75)
    else:
        print("  no kws: BITTRUE_MODELS does not name a folder with the MLPerf Tiny models")
