"""Fitting a model to a board's FPGA, from its plan alone, so that no tool has to run."""

from msgspec import structs

from bittrue.golden.graph import Graph
from bittrue.rtlgen.board.boards import Board
from bittrue.rtlgen.board.design import BoardDesign, Memory
from bittrue.rtlgen.configure.hardware import Hardware
from bittrue.rtlgen.configure.plan import plan
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.schedule.nest import ceil_div

_LIMB_BITS = 16  # of bt_multiply
_SPRAM_WORDS, _SPRAM_BYTES = 16_384, 2
_ICE40_BLOCK_SHAPES = ((256, 16), (512, 8), (1024, 4), (2048, 2))  # words, bits
_SMALL_TABLES = ("shifts", "biases", "multipliers")
_MOST_WORDS_IN_LOGIC = 256


def options_for(board: Board, core: Graph, options: Options) -> Options:
    """`options`, with fewer lanes or requantisers if they leave those open and DSPs are short.

    If nothing fits it is the smallest, so that the error does not blame the lanes.
    """
    choice, least = options, (options.in_lanes or 1) * (options.requantisers or 1)
    halved = (options.multipliers >> n for n in range(options.multipliers.bit_length()))
    for lanes in [options.lanes] if options.lanes else [n for n in halved if n >= least]:
        for requantisers in [options.requantisers] if options.requantisers else [None, 1]:
            choice = structs.replace(options, requantisers=requantisers)
            if lanes != options.multipliers:
                choice = structs.replace(choice, lanes=lanes)
            if _dsps(plan(core, choice).hardware) <= board.fpga.capacity["dsp"]:
                return choice
    return choice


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


def _dsps(hardware: Hardware) -> int:
    split, arithmetic, engine = hardware.split, hardware.arithmetic, hardware.engine
    lanes = 0 if arithmetic.ternary else split.out_lanes * split.in_lanes
    products = split.channel_lanes if hardware.has_product else 0
    each_requantiser = 2 * ceil_div(arithmetic.multiplier_bits, _LIMB_BITS)
    limbs, rows = (ceil_div(n, _LIMB_BITS) for n in (engine.formula_bits, engine.factor_bits))
    products += sum(limbs - row for row in range(rows))  # bt_formula_alu's
    return lanes + products + split.requantisers * each_requantiser


def _blocks(memory: Memory) -> int:
    return min(
        ceil_div(memory.words, words) * ceil_div(8 * memory.width, bits)
        for words, bits in _ICE40_BLOCK_SHAPES
    )
