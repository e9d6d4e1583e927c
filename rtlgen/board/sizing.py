"""Fitting a model to a board's FPGA, from its plan alone, so that no tool has to run."""

import math
from collections.abc import Iterator
from contextlib import suppress

from msgspec import structs

from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.rtlgen.board.boards import Board
from bittrue.rtlgen.board.design import BoardDesign, Memory, generate_board
from bittrue.rtlgen.configure.plan import plan
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.schedule.nest import ceil_div
from bittrue.rtlgen.synth.dsps import dsps_needed, with_lut_lanes
from bittrue.rtlgen.synth.estimate import Ram, block_rams
from bittrue.rtlgen.synth.parts import PARTS
from bittrue.rtlgen.synth.sizing import Sized, candidates, may_go_external

_SDRAM_SHELL_BLOCKS = 3  # the description, and queues
_SPRAM_WORDS, _SPRAM_BYTES = 16_384, 2
_SMALL_TABLES = ("shifts", "biases", "multipliers")
_MOST_WORDS_IN_LOGIC = 256


def options_for(board: Board, core: Graph, options: Options) -> Options:
    """Return `options`, changed where they leave a choice open so that the design fits the board.

    A model that block RAM cannot hold goes to the board's SDRAM.
    """
    if options.memory != "external" and not (board.sdram and may_go_external(options)):
        return _within_dsps(board, core, options)
    *_, last = designs_for(board, core, options)
    return last.options


def designs_for(board: Board, core: Graph, options: Options) -> Iterator[Sized]:
    """Yield the design asked for, and then one that uses the SDRAM if block RAM calls for it."""
    if options.memory != "external":
        yield (on_chip := _on_chip(board, core, _within_dsps(board, core, options)))
        if not (board.sdram and may_go_external(options) and "bram" in on_chip.lacking):
            return
    elif not board.sdram:
        raise InputError("memory=external needs a board with SDRAM, and this one's file has none")
    bus_bits = options.bus_bits or 32  # the narrowest is already as wide as the chip
    external = structs.replace(options, memory="external", bus_bits=bus_bits)
    yield from candidates(board.fpga, core, external, other_block_rams=_SDRAM_SHELL_BLOCKS)


def _on_chip(board: Board, core: Graph, options: Options) -> Sized:
    """The link's input and output memories need block RAM too, unless there is SPRAM for them."""
    fpga, sides = board.fpga, (core.inputs, core.outputs)
    sizes = [sum(math.prod(core.shapes[t]) * core.dtype(t).itemsize for t in x) for x in sides]
    others = sum(block_rams(Ram(size, 8), fpga.family) for size in sizes)
    if "spram" in fpga.capacity:
        with suppress(InputError):  # a memory too large for the link is far too large for the part
            built = generate_board(core, options)
            styles = ram_styles(board, built)
            moved = (x for x in built.memories if any(f"u_{x.name}." in key for key in styles))
            others -= sum(map(_blocks, moved))
    return next(candidates(fpga, core, options, False, others))


def _within_dsps(board: Board, core: Graph, options: Options) -> Options:
    """Change `options` so that the board's DSPs suffice for a design with everything on chip.

    Fewer lanes or requantizers are tried first, and then lanes in LUTs. If nothing fits, the
    result is the smallest design, so that the error does not blame the lanes.
    """
    least = options.fewest_lanes
    choice, tried = options, []
    halved = (options.multipliers >> n for n in range(options.multipliers.bit_length()))
    for lanes in [options.lanes] if options.lanes else [n for n in halved if n >= least]:
        for requantisers in [options.requantisers] if options.requantisers else [None, 1]:
            choice = structs.replace(options, requantisers=requantisers)
            if lanes != options.multipliers:
                choice = structs.replace(choice, lanes=lanes)
            tried.append((choice, plan(core, choice).hardware))
            if dsps_needed(tried[-1][1]) <= board.fpga.capacity["dsp"]:
                return choice
    fitted = (with_lut_lanes(*each, board.fpga) for each in tried[0 if options.lanes else -1 :])
    return next((each for each in fitted if each.lut_lanes), choice)


def ram_styles(board: Board, built: BoardDesign) -> dict[str, str]:
    """Yosys's ram_style for some of the memories, by the end of their names.

    SPRAM ("huge") has one port and no initial contents, so it takes the buffers and writable
    weights. If block RAM is still short, small fixed tables become logic.
    """
    capacity = board.fpga.capacity
    if not (spare := capacity.get("spram", 0)):
        return {}
    names = {memory.name: f"u_{memory.name}.words" for memory in built.roms}
    names |= {memory.name: f"u_{memory.name}.cells" for memory in (built.input, built.output)}
    left = {memory.name: memory for memory in (*built.roms, built.input, built.output)}
    styles = {}
    movable = ["input", "output", *(["weights"] if built.writable else [])]
    for memory in sorted((left[name] for name in movable), key=_blocks, reverse=True):
        sprams = ceil_div(memory.words, _SPRAM_WORDS) * ceil_div(memory.width, _SPRAM_BYTES)
        if sprams <= spare and memory.words > 1:
            spare -= sprams
            styles[names[memory.name]] = "huge"
            del left[memory.name]
    if built.writable:
        return styles

    hardware = built.plan.hardware
    del left["descriptors"]  # which are mostly constant bits
    bank = Memory("bank", 0, hardware.activation_rows)
    blocks = hardware.split.banks * _blocks(bank) + sum(map(_blocks, left.values()))
    for table in (left[name] for name in _SMALL_TABLES if name in left):
        if blocks > capacity["bram"] and table.words <= _MOST_WORDS_IN_LOGIC:
            blocks -= _blocks(table)
            styles[names[table.name]] = "logic"
    return styles


def _blocks(memory: Memory) -> int:
    """On an iCE40, the only family with SPRAM."""
    return block_rams(Ram(memory.words, 8 * memory.width), PARTS["ice40-up5k"].family)
