"""What the compiler, the hardware and a driver agree on: registers, errors and an image's layout.

`python -m bittrue.rtlgen.external.abi` writes the same definitions into bt_dma_pkg.sv.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from bittrue.rtlgen import descriptor, hdl

FORMAT = 1  # of images
CORE_MAGIC = int.from_bytes(b"BTRU", "little")
IMAGE_MAGIC = int.from_bytes(b"BTIM", "little")
ALIGNMENT = 512  # of the region. No burst crosses a multiple of it, so none crosses 4 KB.
WRITE_BURST = 16  # bus words; a write burst stays within an aligned block of them
COMMAND_BYTES = 32
REFERENCE_LATENCY = 32  # cycles to the first word, in the memory for which cycles are reported


class Register(IntEnum):
    """Byte offsets of the 32-bit AXI4-Lite registers."""

    MAGIC = 0x00
    FORMAT = 0x04
    CORE = 0x08
    CONTROL = 0x0C
    STATUS = 0x10
    INTERRUPT_ENABLE = 0x14
    BASE = 0x18
    SIZE = 0x1C
    CYCLES = 0x20
    STALLS = 0x24
    PASSES = 0x28


class Control(IntEnum):
    START = 1
    ABORT = 2


class Status(IntEnum):
    BUSY = 1
    DONE = 2  # write it to clear it
    ERROR = 0xF00


ERROR_SHIFT = 8


class Error(IntEnum):
    NONE = 0
    NOT_AN_IMAGE = 1
    WRONG_FORMAT = 2
    WRONG_CORE = 3
    BAD_REGION = 4
    OUTSIDE_REGION = 5
    READ_FAILED = 6
    WRITE_FAILED = 7
    ABORTED = 8


ERROR_MEANINGS: dict[int, str] = {
    Error.NONE: "no error",
    Error.NOT_AN_IMAGE: "the region does not start with an image",
    Error.WRONG_FORMAT: "the image has a format that this core does not read",
    Error.WRONG_CORE: "the image was compiled for another core",
    Error.BAD_REGION: "the region is misaligned, too small for the image, or ends past 4 GiB",
    Error.OUTSIDE_REGION: "the image asked for an access outside the region",
    Error.READ_FAILED: "the bus answered a read with an error",
    Error.WRITE_FAILED: "the bus answered a write with an error",
    Error.ABORTED: "the host aborted the run",
}


class Header(NamedTuple):
    """An image's first little-endian 32-bit words. Offsets count from the start of the region.

    An offset and a size follow for each input, and then for each output. The image's last word is
    the CRC-32 of all before it.
    """

    magic: int
    format: int
    core: int
    region_bytes: int
    commands: int
    image_bytes: int
    state: int
    state_bytes: int
    inputs: int  # the hardware reads no further than the word before this
    outputs: int


class Command(NamedTuple):
    """One transfer from the region to an on-chip memory: `runs` runs of bytes, `pitch` apart."""

    source: int = 0
    run_bytes: int = 1
    runs: int = 1
    pitch: int = 0
    target: int = 0  # a byte of activation memory, or a word of any other
    word_beats: int = 1  # bus words in one of that memory's words
    select: int = 0  # a bit for each memory to write
    is_unsigned: bool = False  # flip each byte's top bit
    releases: bool = False  # the next pass may then start
    is_last: bool = False  # it only waits, and then the run is done
    after_passes: int = 0  # it starts once so many passes have finished,
    after_stores: int = 0  # and the results of so many have reached external memory

    def words(self) -> tuple[int, ...]:
        flags = self.is_unsigned | self.releases << 1 | self.is_last << 2
        return (
            *(self.source, self.run_bytes - 1, self.runs - 1, self.pitch),
            self.target | (self.word_beats - 1) << 24,
            self.select | flags << 24,
            *(self.after_passes, self.after_stores),
        )


def fresh_package() -> str:
    """Return bt_dma_pkg.sv with its generated section as defined above."""

    def members(enum: Iterable[IntEnum], suffix: str = "") -> list[str]:
        return [f"{each.name}{suffix}={each.value}" for each in enum]

    numbers = {
        "ImageFormat": FORMAT,
        "CoreMagic": f"32'h{CORE_MAGIC:x}",
        "ImageMagic": f"32'h{IMAGE_MAGIC:x}",
        "AlignmentBits": ALIGNMENT.bit_length() - 1,
        "WriteBurstBits": WRITE_BURST.bit_length() - 1,
    }
    lines = [
        *(f"localparam int unsigned {name} = {value};" for name, value in numbers.items()),
        *descriptor.enum("logic [5:0]", "register_e", members(Register, "_REGISTER")),
        *descriptor.enum("logic [3:0]", "error_e", members(Error)),
    ]
    return descriptor.with_section(hdl.module("bt_dma_pkg"), lines, "external/abi.py")


if __name__ == "__main__":
    hdl.PATHS["bt_dma_pkg"].write_text(fresh_package(), encoding="utf-8")
