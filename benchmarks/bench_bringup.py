"""The whole bring-up ladder on the virtual board."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from figure import ROOT, Figure, seconds

from bittrue.base.cache import cache_root
from bittrue.bringup.ladder import climb
from bittrue.golden.importers.load import load
from bittrue.golden.partition import split_at_edges
from bittrue.rtlgen.board.design import generate_board
from bittrue.rtlgen.options import read_options
from bittrue.tb.board.virtual import VirtualBoard

SMALL = ("conv2d", "linear", ROOT / "examples" / "tinyconv.tflite")


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as cache:
        if (installed := cache_root() / "conda").exists():
            Path(cache, "conda").symlink_to(installed)
        env = os.environ | {"BITTRUE_CACHE": cache}

        def ladders(*targets: str | Path) -> float:
            return seconds(sys.executable, __file__, *targets, env=env)

        ladders("linear")  # compiles Verilator's runtime, which a machine does only once
        shutil.rmtree(Path(cache, "board"))
        three = "conv2d, linear and tinyconv"
        yield Figure(f"{three}, with their builds", ladders(*SMALL), "s", at_most=60)
        yield Figure(f"{three}, already built", ladders(*SMALL), "s", at_most=60)
        if folder := os.environ.get("BITTRUE_MODELS"):
            yield Figure("kws, with its build", ladders(Path(folder, "kws.tflite").absolute()), "s")
        else:
            print("  kws skipped: BITTRUE_MODELS does not name the MLPerf Tiny models")


def climb_virtual(target: str) -> None:
    graph = load(target)
    core = split_at_edges(graph).core
    assert core
    board = generate_board(core, read_options(None, None))
    with VirtualBoard(board) as virtual:
        if not (result := climb(board, graph, virtual.port)).passed:
            raise SystemExit(str(result))


if __name__ == "__main__":
    for each in sys.argv[1:]:
        climb_virtual(each)
