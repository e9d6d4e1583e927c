"""The part of `bittrue info` that says whether a model fits an FPGA, and which design to pick."""

import itertools
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import structs

from bittrue.base import files
from bittrue.base.text import table
from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.rtlgen.board.boards import load_board
from bittrue.rtlgen.board.sizing import designs_for
from bittrue.rtlgen.options import Options, as_flags
from bittrue.rtlgen.synth.parts import PARTS, find_part
from bittrue.rtlgen.synth.sizing import Sized, candidates


@dataclass(frozen=True)
class DesignInfo:
    """One design that was considered. The counts are estimates, and so are cycles with a bus."""

    memory: str
    lanes: int
    cycles: int | None  # None with external memory, unless it fits
    used: Mapping[str, int]  # by resource: lut, dsp and bram
    lacking: Sequence[str]  # the resources of which the FPGA has too few
    flags: Sequence[str]  # that ask `sim`, `gen` or `synth` for it


@dataclass(frozen=True)
class FitInfo:
    part: str
    designs: Sequence[DesignInfo]  # the last is the one to pick, if any fits
    fits: bool

    def __str__(self) -> str:
        part = PARTS[self.part]
        names, kinds = part.resources, list(self.designs[0].used)
        rows = [["memory", "lanes", "cycles", *(names[kind] for kind in kinds), "fits"]]
        for each in self.designs:
            short = " and ".join(names[kind] for kind in each.lacking)
            counts = (each.lanes, each.cycles, *each.used.values())
            cells = ("" if n is None else f"{n:,}" for n in counts)
            rows.append([each.memory, *cells, f"no, too few {short}" if short else "yes"])
        rows.append([f"{self.part} has", "", "", *(f"{part.capacity[k]:,}" for k in kinds), ""])
        advice = shlex.join(self.designs[-1].flags)
        verdict = f"it should fit with {advice}" if self.fits else "it does not fit"
        return "\n".join([*table(rows, "<>>>>><"), f"{verdict} (estimated; `synth` measures it)"])


def fitted(
    core: Graph, options: Options, part: str | None, board: files.PathLike | None
) -> tuple[FitInfo, Options]:
    """Try fewer lanes until a design fits. Return also its options, or else those given."""
    if board is not None and part is not None:
        raise InputError("give a part or a board, not both: a board's file names its part")
    chosen = None if board is None else load_board(board)
    fpga = chosen.fpga if chosen else find_part(part or "")
    if not fpga.capacity:
        raise InputError(f"{fpga.name} is a family with no one size, so there is nothing to fit")
    tried: list[Sized] = []
    designs = partial(designs_for, chosen, core) if chosen else partial(candidates, fpga, core)
    for each in itertools.chain.from_iterable(map(designs, _with_fewer_lanes(options))):
        if not any(each.options == earlier.options for earlier in tried):
            tried.append(each)
        if not each.lacking:
            return FitInfo(fpga.name, [*map(_described, tried)], True), each.options
    most, fewest = tried[0].options.multipliers, tried[-1].options.multipliers
    ends = [each for each in tried if each.options.multipliers in (most, fewest)]
    return FitInfo(fpga.name, [*map(_described, ends)], False), options


def _with_fewer_lanes(options: Options) -> Iterator[Options]:
    yield options
    halved = (options.multipliers >> n for n in itertools.count(1))
    for lanes in itertools.takewhile(options.fewest_lanes.__le__, halved):
        if lanes % (options.in_lanes or 1) == 0:
            yield structs.replace(options, lanes=lanes)


def _described(design: Sized) -> DesignInfo:
    options, is_external = design.options, design.options.memory == "external"
    return DesignInfo(
        "external" if is_external else "on chip",
        options.multipliers,
        None if design.lacking and is_external else design.count_cycles(),
        design.used,
        design.lacking,
        list(as_flags(options)),
    )
