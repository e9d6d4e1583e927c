"""A DUT on a board, behind bt_player, which plays recorded steps into its ports."""

import itertools
import re
from dataclasses import dataclass

from bittrue.base.cache import digest
from bittrue.errors import InputError
from bittrue.rtlgen import hdl
from bittrue.rtlgen.board.design import BoardTop, Memory, Wiring, top_text
from bittrue.rtlgen.board.protocol import Identity
from bittrue.rtlgen.schedule.nest import ceil_div
from bittrue.rtlgen.synth.parts import Part
from bittrue.rtlgen.synth.yosys import Sources

HOLD_BITS = 16
MAX_PLAYED_BITS = 4080  # each way; the link addresses 512 bytes of a word
MAX_STEPS = 2**20

_STEPS, _RECORDS = range(2)  # bt_player's memories
_BLOCK_BYTES = {"ecp5": 2048, "ice40": 512}
_SAMPLES_A_RUN = 8  # that the memories hold, if there is room
_LEAST_ROOM = 2  # in samples, as another one under other stalls may take more steps


@dataclass(frozen=True)
class Played:
    """A DUT in its wrapper, whose ports are bt_clk, bt_in and bt_out."""

    name: str
    wrapped: Sources
    input_bits: int
    output_bits: int
    in_reset: int  # inputs that hold it in reset
    steady: int  # the outputs that are checked in every cycle of a step

    def __post_init__(self) -> None:
        if (bits := max(self.input_bits, self.output_bits)) > MAX_PLAYED_BITS:
            raise InputError(
                f"a board takes at most {MAX_PLAYED_BITS:,} bits of ports each way, "
                f"and {self.name} has {bits:,}"
            )

    @property
    def widths(self) -> tuple[int, int]:
        """The bytes of a step and of a record."""
        return ceil_div(self.input_bits + HOLD_BITS, 8), ceil_div(self.output_bits + 1, 8)


@dataclass(frozen=True)
class PlayerDesign(BoardTop):
    """Its identity has the depth of its memories in the place of a hash of constants."""

    design: Sources
    played: Played

    @property
    def depth(self) -> int:
        return depth_in(self.identity)

    @property
    def memories(self) -> tuple[Memory, Memory]:
        step, record = self.played.widths
        return Memory("steps", _STEPS, self.depth, step), Memory(
            "records", _RECORDS, self.depth, record
        )

    @property
    def longest_run(self) -> int:
        return self.depth << HOLD_BITS

    def is_in(self, found: Identity) -> bool:
        return found.hardware == self.identity.hardware


def depth_in(identity: Identity) -> int:
    return int.from_bytes(identity.constants, "little")


def depth_for(played: Played, steps: int, part: Part | None = None) -> int:
    """Choose the memories' depth, for samples of `steps` steps and half of the part's block RAM."""
    block = _BLOCK_BYTES[part.family.name] if part else 1
    depth = min(max(1 << (_SAMPLES_A_RUN * steps - 1).bit_length(), block), MAX_STEPS)
    while part and depth // 2 >= max(_LEAST_ROOM * steps, block):
        if sum(played.widths) * depth // block <= part.capacity["bram"] // 2:
            break
        depth //= 2
    return depth


def generate_player(played: Played, depth: int, wiring: Wiring | None = None) -> PlayerDesign:
    wiring, dut, name = wiring or Wiring(), played.wrapped, hdl.identifier(played.name)
    parameters = {
        "InputBits": played.input_bits,
        "OutputBits": played.output_bits,
        "HoldBits": HOLD_BITS,
        "InReset": f"{played.input_bits}'h{played.in_reset:x}",
        "Steady": f"{played.output_bits}'h{played.steady:x}",
    }
    files = itertools.chain(*dut.sources.items(), *dut.images.items())
    built = digest(hdl.module("bt_player"), str(parameters), *files)
    identity = Identity.of(bytes.fromhex(built), depth.to_bytes(4, "little"), name)
    core = hdl.top(
        "board_player",
        dut=dut.top,
        input_bits=played.input_bits,
        output_bits=played.output_bits,
        parameters=hdl.parameters(parameters | {"Depth": depth}),
    )
    text = top_text(name, played.name, wiring, identity, {"InputBytes": 1}, core)
    ours = hdl.sources_for(text) | {f"{name}_board.sv": text}
    sources = {_apart(file): _apart(source) for file, source in ours.items()} | dict(dut.sources)
    return PlayerDesign(Sources(f"{name}_board", sources, dut.images), wiring, identity, played)


def _apart(text: str) -> str:
    """Rename the board's modules, since a DUT may be made of bittrue's own."""
    return re.sub(r"\bbt_\w+", lambda found: found[0] + "_b" * (found[0] in hdl.PATHS), text)
