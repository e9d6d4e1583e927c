"""What can be wrong with a virtual board. None of it is in the RTL that users get."""

from dataclasses import dataclass, replace
from typing import Literal

from bittrue.errors import InputError
from bittrue.rtlgen.board.design import BoardDesign, BoardTop, Memory
from bittrue.rtlgen.descriptor import Store
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.emit.images import memory_numbers
from bittrue.rtlgen.synth.yosys import Sources
from bittrue.tb.board.sdram_faults import SOUND, SdramFaults


@dataclass(frozen=True)
class Noise:
    """On one wire: the chance for each byte, and the bytes (from 0) that are hit for certain."""

    drop: float = 0
    double: float = 0
    flip: float = 0
    drop_at: tuple[int, ...] = ()
    double_at: tuple[int, ...] = ()
    flip_at: tuple[int, ...] = ()


@dataclass(frozen=True)
class Moment:
    """`cycles` after the `count`th (from 1) run starts, or byte enters or leaves the board."""

    event: Literal["run", "byte in", "byte out"]
    count: int
    cycles: int = 0


@dataclass(frozen=True)
class Bit:
    memory: Memory
    word: int
    bit: int

    def __post_init__(self) -> None:
        if not (0 <= self.word < self.memory.words and 0 <= self.bit < 8 * self.memory.width):
            raise InputError(f"the {self.memory.name} has no bit {self.bit} of word {self.word}")


@dataclass(frozen=True)
class Edit:
    """Of text that a source file holds exactly once."""

    file: str
    old: str
    new: str


@dataclass(frozen=True)
class Faults:
    """`edits` makes a new build necessary; all the others share the sound board's."""

    to_board: Noise = Noise()
    to_host: Noise = Noise()
    clock_error: float = 0  # 0.02 is 2% fast
    reset: Moment | None = None
    unplug: Moment | None = None
    stuck: Bit | None = None  # in the activations, the input or the output
    stuck_at: Literal[0, 1] = 0
    flipped: Bit | None = None  # in a ROM that is not writable
    sdram: SdramFaults = SOUND
    edits: tuple[Edit, ...] = ()


def faulty_design(board: BoardTop, faults: Faults) -> Design | Sources:
    sources = dict(board.design.sources)
    for edit in faults.edits:
        if (count := sources.get(edit.file, "").count(edit.old)) != 1:
            raise InputError(f"{edit.file} holds {edit.old!r} {count} times, not once")
        sources[edit.file] = sources[edit.file].replace(edit.old, edit.new)
    flipped = _flipped_image(board, faults.flipped) if faults.flipped else {}
    return replace(board.design, sources=sources, images={**board.design.images, **flipped})


def ram_cell(board: BoardTop, bit: Bit) -> tuple[str, int]:
    """The instance below the top that holds the bit, and the row there."""
    if not isinstance(board, BoardDesign):
        return f"u_player.u_{bit.memory.name}.gen_byte[{bit.bit // 8}]", bit.word
    if bit.memory == board.activations:
        row, bank = divmod(bit.word, board.plan.hardware.split.banks)
        return f"u_core.u_activations.gen_bank[{bank}]", row
    if bit.memory in (board.input, board.output):
        return f"u_shell.u_{bit.memory.name}", bit.word
    raise InputError(f"a stuck bit must be in a RAM, not in the {bit.memory.name}")


def _flipped_image(board: BoardTop, bit: Bit) -> dict[str, str]:
    assert isinstance(board, BoardDesign)
    endings = tuple(
        f"_{suffix}.mem"
        for suffix in Store
        if bit.memory.number in memory_numbers(suffix, board.plan.hardware)
    )
    for path, text in board.design.images.items():
        if path.endswith(endings):
            words = text.split()
            word = words[bit.word]
            words[bit.word] = f"{int(word, 16) ^ 1 << bit.bit:0{len(word)}x}"
            return {path: "\n".join(words) + "\n"}
    raise InputError(f"this design has no image of the {bit.memory.name} to flip a bit in")
