"""The contract between the generator and bt_core: descriptor fields, units, memories and states.

`python -m bittrue.rtlgen.descriptor` writes the same types into the .sv files. A programmable core
runs whatever descriptors it is sent, so raise VERSION when a field, unit or memory changes.
"""

import textwrap
from collections.abc import Iterable
from enum import IntEnum, StrEnum

from bittrue.rtlgen import hdl

VERSION = 3
LEVELS = 8
FIELD_BITS = 32
_FIRST_HIGH_MEMORY = 20
SHIFT_BITS = 8  # {round as a float, round twice, shift + 14}

# Each field's words and meaning, most significant first. A count is stored less two.
FIELDS = {
    "counts": (LEVELS, "of each loop's iterations"),
    "address": (1, "in activation memory, at the start"),
    "address_deltas": (LEVELS, "added when loop n advances and those inside wrap"),
    "column": (1, "likewise, in bytes into the image's row"),
    "column_deltas": (LEVELS, ""),
    "row": (1, "likewise"),
    "row_deltas": (LEVELS, ""),
    "columns": (1, "a byte outside columns x rows is padding, and reads as fill"),
    "rows": (1, ""),
    "fill": (1, "the input's zero point"),
    "tail_mask": (1, "the input lanes that the innermost loop's last iteration uses"),
    "lanewise": (1, "output lane n reads byte n, as in a depthwise convolution"),
    "tile_lanes": (1, "outputs of a tile"),
    "last_tile_lanes": (1, "outputs of a group's last tile"),
    "tile_gap": (1, "a count: idle cycles that let a short tile drain"),
    "row_gap": (1, "the same, after a row's last tile"),
    "unit": (1, ""),
    "table_page": (1, ""),
    "second_zero": (1, "of a product; the first operand's zero point is fill"),
    "uniform": (1, "one word of weights and one row of scales serve every channel,"),
    "by_padding": (1, "except that each step in the padding moves a tile on by one row"),
    "weight_base": (1, "where each pixel starts in the three kinds of constant memory"),
    "tile_base": (1, ""),
    "scale_base": (1, ""),
    "load_address": (1, "the pass starts by taking bytes from the input stream"),
    "load_bytes": (1, "a count"),
    "load_unsigned": (1, ""),
    "is_last_load": (1, ""),
    "lead_bytes": (1, "less one: what must have arrived before the first row starts"),
    "row_bytes": (1, "and how many more before each later row"),
    "multiplier": (2, "the scale, in a design with no memories for these two"),
    "shift": (1, ""),
    "zero_point": (1, ""),
    "low": (1, ""),
    "high": (1, ""),
    "to_stream": (1, "results go to the output stream, or to external memory"),
    "send_unsigned": (1, ""),
    "destination": (1, ""),
    "skip": (1, "bytes of the destination passed over after each pixel"),
    "is_initial": (1, "results are state, and are stored only in the first run after a reset"),
    "keeps_sums": (1, "the next pass adds to this one's only tile, whose results are dropped"),
    "is_raw": (1, "results are int32 sums, and the tiles' lanes above count bytes"),
    "is_softmax": (1, ""),
    "to_matrix": (1, "results go to bt_matrix"),
    "from_matrix": (1, "and weights come from there"),
    "is_formula": (1, "the formula engine runs the loops; the fields below are its own"),
    "program_first": (1, "in the instruction memory"),
    "program_last": (1, ""),
    "stride_base": (1, ""),
    "warm_up": (1, "less one: rounds of the program before the first real result"),
    "period": (1, "less one: results from one set of outputs to the next"),
    "interleave": (1, "outputs in a set"),
    "outputs": (1, "a count"),
    "byte_mask": (1, "of an output"),
    "gather": (1, ""),
    "start": (2, "of a reduction"),
    "is_last": (1, ""),
}
WORDS = sum(words for words, _ in FIELDS.values())
# Load: a stride can leave input that no output needs, but the stream must still give it up.
STATES = ("Idle", "Fetch", "Decode", "Start", "Compute", "Load", "Done")


class Unit(IntEnum):
    """What turns a tile's steps into the values that are requantized."""

    MAC = 0
    MAX = 1
    TABLE = 2  # the sum of one or two bytes' entries
    PRODUCT = 3  # of two bytes
    PAIR = 4  # the entry for two bytes
    ARG_MAX = 5
    ZERO = 6  # so the bias alone gives a constant


class Opcode(IntEnum):
    """The formula engine's instructions, on operands a, b and c."""

    MUL_ADD = 0  # a * b + c
    SHIFT_LEFT = 1
    SHIFT_RIGHT = 2
    MIN = 3
    MAX = 4
    AND = 5
    LESS = 6
    SELECT = 7  # a if c is not 0, else b
    BIT_LENGTH = 8
    LOAD = 9  # from activation memory, at the read's pointer plus the index a + c
    LOOK_UP = 10  # likewise, from the engine's constants


class Gather(IntEnum):
    """How the formula engine combines a reduction's terms as they leave it."""

    NONE = 0
    SUM = 1
    MAX = 2
    MIN = 3


class Store(StrEnum):
    """The core's memories, in the order of their numbers. A value is the suffix of its image."""

    DESCRIPTOR = "d"
    WEIGHT = "w"
    BIAS = "b"
    MULTIPLIER = "m0"
    SHIFT = "sh"
    WEIGHT_ZERO = "wz"
    PAIR = "p"
    ACTIVATION = "a"
    TABLE = "t"  # and the numbers above it: each requantizer has a copy
    INSTRUCTION = "f"  # the formula engine's three, whose numbers follow those of a board's shell
    STRIDE = "s"
    CONSTANT = "k"

    @property
    def number(self) -> int:
        place, last_low = (list(Store).index(store) for store in (self, Store.TABLE))
        return place if place <= last_low else place - last_low - 1 + _FIRST_HIGH_MEMORY

    @property
    def label(self) -> str:
        irregular = {"b": "biases", "wz": "weight zero points", "p": "pair tables"}
        irregular |= {"k": "formula constants"}
        return irregular.get(self, f"{self.name.lower()}s")


def fresh_modules() -> dict[str, str]:
    """The text of each module that has generated types, with those types as defined above."""
    fields = (
        f"  field_t {f'[{words - 1}:0]' if words > 1 else '':5} {f'{name};':16}"
        + (f"  // {meaning}" if meaning else "")
        for name, (words, meaning) in FIELDS.items()
    )
    sizes = {"Levels": LEVELS, "FieldBits": FIELD_BITS, "ShiftBits": SHIFT_BITS}
    package = [
        f"// Descriptor version {VERSION}.",
        *(f"localparam int unsigned {name} = {size};" for name, size in sizes.items()),
        "typedef logic [FieldBits-1:0] field_t;",
        *("typedef struct packed {", *map(str.rstrip, fields), "} pass_t;"),
        *enum("logic [2:0]", "unit_e", (unit.name for unit in Unit)),
        *enum("logic [3:0]", "opcode_e", (f"OP_{opcode.name}" for opcode in Opcode)),
        *enum("logic [1:0]", "gather_e", (f"GATHER_{gather.name}" for gather in Gather)),
        *enum("int unsigned", "memory_e", (f"{s.name}_MEMORY={s.number}" for s in Store)),
    ]
    sections = {"bt_pkg": package, "bt_control": enum("logic [2:0]", "state_e", STATES)}
    return {name: with_section(hdl.module(name), lines) for name, lines in sections.items()}


def enum(base: str, name: str, members: Iterable[str]) -> list[str]:
    """Return the lines of a SystemVerilog enum."""
    listed = textwrap.wrap(", ".join(each.title().replace("_", "") for each in members), 96)
    return [f"typedef enum {base} {{", *(f"  {line}" for line in listed), f"}} {name};"]


def with_section(text: str, lines: Iterable[str], script: str = "descriptor.py") -> str:
    """Return a module's text with `lines` in its generated section."""
    start, end = f"  // Generated by rtlgen/{script}.\n", "  // End of generated types.\n"
    section = "".join(f"  {line}\n" for line in lines)
    return text[: text.index(start)] + start + section + text[text.index(end) :]


if __name__ == "__main__":
    for module, fresh in fresh_modules().items():
        hdl.PATHS[module].write_text(fresh, encoding="utf-8")
