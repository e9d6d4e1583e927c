"""The rungs that test the RAMs and check the ROMs."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bittrue.base.progress import Status
from bittrue.base.text import counted
from bittrue.golden.graph import Tensor
from bittrue.rtlgen.board.design import BoardDesign, Memory
from bittrue.tb.board.link import Link
from bittrue.tb.board.port import BoardError

UNSTEADY = "A fault that comes and goes points to timing, the clock or the power supply."
LOGIC = (
    "The link and the memories passed, so suspect the logic. Check that the bitstream met timing "
    "and try a slower clock; `bittrue sim --netlist` shows whether synthesis changed the design."
)
BAD_RAM = (
    "Load the bitstream again, and check that it met timing. If the fault stays put under "
    "another placement, suspect how synthesis mapped this memory; if it moves, the FPGA."
)


class _Wrong(NamedTuple):
    """A memory's first wrong word."""

    word: int
    got: int
    expected: int
    others: str


def check_rams(link: Link, board: BoardDesign, status: Status) -> str:
    rams = board.input, board.output, board.activations
    for memory in rams:
        status(f"testing the {memory.name} memory")
        for pattern in patterns(memory.words):
            link.write(memory, 0, pattern)
            if wrong := _first_wrong(link, memory, pattern):
                raise _ram_fault(link, board, memory, wrong)
    return ", ".join(f"{memory.name} {memory.words:,}" for memory in rams) + " bytes"


def patterns(size: int) -> Iterator[bytes]:
    """Between them, every bit takes both values, and any two addresses hold different bytes."""
    addresses = np.arange(size)
    yield addresses.astype(np.uint8).tobytes()
    yield (~addresses).astype(np.uint8).tobytes()
    for shift in range(8, (size - 1).bit_length(), 8):
        yield (addresses + (addresses >> shift)).astype(np.uint8).tobytes()


def check_roms(link: Link, board: BoardDesign, status: Status) -> str:
    roms = [(rom, rom.contents or b"") for rom in board.roms]
    if board.writable:  # all of them first, in case one's upload lands in another
        for rom, contents in roms:
            status(f"uploading the {rom.name}")
            link.write(rom, 0, contents)
    for rom, contents in roms:
        status(f"checking the {rom.name}")
        if wrong := _first_wrong(link, rom, contents):
            raise _rom_fault(board, rom, wrong)
    size = sum(len(contents) for _, contents in roms)
    return f"{size:,} bytes {'uploaded to' if board.writable else 'in'} {counted(len(roms), 'ROM')}"


def held(link: Link, memory: Memory, expected: bytes, first: int = 0) -> bytes:
    """What a memory holds. A right block is not read, as only a CRC would vouch for that too."""
    blocks = []
    width = memory.width
    for block, checksum in link.checksums(memory, range(first, first + len(expected) // width)):
        right = expected[(block.start - first) * width : (block.stop - first) * width]
        if checksum == zlib.crc32(right):
            blocks.append(right)
        elif (data := link.read(memory, block.start, len(block))) != right:
            blocks.append(data)
        else:
            raise BoardError(
                f"{memory.name}: words {block[0]:,} to {block[-1]:,} had a wrong checksum and "
                "then read back right, so the fault does not repeat",
                UNSTEADY,
            )
    return b"".join(blocks)


def flipped(tensor: Tensor, sign_flip: np.int8) -> bytes:
    return (np.frombuffer(tensor.tobytes(), np.int8) ^ sign_flip).tobytes()


def complement(expected: bytes) -> bytes:
    return (~np.frombuffer(expected, np.uint8)).tobytes()


def _first_wrong(link: Link, memory: Memory, expected: bytes) -> _Wrong | None:
    if (got := held(link, memory, expected)) == expected:
        return None
    pairs = enumerate(zip(_words(got, memory.width), _words(expected, memory.width), strict=True))
    first, *rest = ((word, ours, right) for word, (ours, right) in pairs if ours != right)
    return _Wrong(*first, f"; {counted(len(rest), 'other word')} also wrong" if rest else "")


def _words(data: bytes, width: int) -> Iterator[int]:
    return (int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width))


def named_bits(mask: int) -> str:
    first, *rest = (n for n in range(mask.bit_length()) if mask >> n & 1)
    return f"bit {first}" + (f" (and {len(rest)} more)" if rest else "")


def _ram_fault(link: Link, board: BoardDesign, memory: Memory, wrong: _Wrong) -> BoardError:
    address, banks = wrong.word, board.plan.hardware.split.banks
    place = f"{memory.name} memory, address {address:,}"
    if memory is board.activations:
        place += f" (bank {address % banks}, row {address // banks:,})"

    def after_writing(value: int, at: int) -> int:
        link.write(memory, at, bytes([value]))
        return link.read(memory, address, 1)[0]

    for level, value in enumerate((0xFF, 0x00)):
        if stuck := after_writing(value, address) ^ value:
            return BoardError(
                f"{place}: {named_bits(stuck)} is stuck at {level}{wrong.others}", BAD_RAM
            )
    for bit in range(memory.words.bit_length()):
        if (other := address ^ 1 << bit) < memory.words and after_writing(0xFF, other):
            return BoardError(
                f"{place}: a write to address {other:,} changes it, so address bit {bit} is "
                f"faulty{wrong.others}",
                BAD_RAM,
            )
    return BoardError(
        f"{place}: wrote {wrong.expected:#04x} and read {wrong.got:#04x}, wrong in "
        f"{named_bits(wrong.got ^ wrong.expected)}{wrong.others}; the fault does not repeat "
        "when that byte is tested alone",
        f"A write to some other address may reach it. {UNSTEADY}",
    )


def _rom_fault(board: BoardDesign, rom: Memory, wrong: _Wrong) -> BoardError:
    tensor, flipped = rom.layers[wrong.word], wrong.got ^ wrong.expected
    owner = next((f", of {n}" for n in board.plan.program.graph.nodes if n.output == tensor), "")
    reads = int(bool(wrong.got & flipped & -flipped))
    return BoardError(
        f"{rom.name}, word {wrong.word:,}{owner}: {named_bits(flipped)} reads {reads} and "
        f"should be {1 - reads}{wrong.others}",
        f"The upload arrived intact, so the memory did not keep it. {BAD_RAM}"
        if board.writable
        else "The identity is right, so load the bitstream again. If the fault stays, check that "
        "synthesis read this build's .mem files, unedited, and that the design met timing.",
    )
