"""A ULX3S bitstream for MobileNetV2, and two models on its virtual board: 6 minutes."""

import os
from collections.abc import Iterator
from pathlib import Path

from figure import Figure

import bittrue
from bittrue.bringup.programmable import SDRAM_RUNGS, climb_programmable
from bittrue.golden.graph import Graph
from bittrue.golden.partition import split_at_edges
from bittrue.rtlgen.board.boards import load_board
from bittrue.rtlgen.board.design import DEFAULT_BAUD
from bittrue.rtlgen.board.programmable import programmable_for
from bittrue.rtlgen.board.sdram import generate_controller
from bittrue.rtlgen.board.sizing import options_for
from bittrue.rtlgen.options import Options
from bittrue.tb.board.virtual import VirtualBoard

ULX3S = load_board("ulx3s")
TAIL = range(62, 65)


def bitstream(model: Path) -> Iterator[Figure]:
    report = bittrue.synthesize(model, board="ulx3s")
    name = f"{model.stem} on ulx3s, {report.lanes} lanes: Fmax"
    yield Figure(name, report.fmax_mhz, "MHz", at_least=ULX3S.sdram.mhz)
    for resource, label in ULX3S.fpga.resources.items():
        yield Figure(f"  {label}", getattr(report, resource), "")


def tail(core: Graph) -> Graph:
    """MobileNetV2's last two convolutions. The softmax after them would hide most errors."""
    nodes = [node for node in core.nodes if node.index in TAIL]
    return core.part(nodes, (nodes[-1].output,))


def bring_up(folder: Path) -> Iterator[Figure]:
    mobilenet, kws = (
        split_at_edges(bittrue.load(folder / name)).core
        for name in ("public/mobilenet_v2.tflite", "kws.tflite")
    )
    controller = generate_controller(ULX3S.sdram, round(ULX3S.sdram.mhz * 1e6))
    board, _ = programmable_for(mobilenet, options_for(ULX3S, mobilenet, Options()), controller)
    with VirtualBoard(board) as virtual:
        for name, graph in (("kws", kws), ("MobileNetV2's tail", tail(mobilenet))):
            result = climb_programmable(graph, graph, virtual.port, DEFAULT_BAUD, random=2)
            print(result)
            passed = sum(rung.verdict == "pass" for rung in result.rungs)
            yield Figure(f"{name} on that core passes", passed, "steps", at_least=len(SDRAM_RUNGS))


def measure() -> Iterator[Figure]:
    if not (folder := os.environ.get("BITTRUE_MODELS")):
        print("  skipped: BITTRUE_MODELS does not name a folder with the models")
        return
    yield from bitstream(Path(folder, "public", "mobilenet_v2.tflite"))
    yield from bring_up(Path(folder))
