"""The bytes between a host and bt_link. Numbers are little-endian, and each CRC is zlib's CRC-32.

    request  FLAG sequence command memory first_word:3 last_word:3 last_byte:2 crc:4 [data crc:4]
    reply    FLAG version sequence status value:4 [data] crc:4 FLAG

A CRC covers everything before it in its frame. Within a frame, FLAG and ESCAPE are sent as ESCAPE
and then the byte with bit 5 flipped. A request whose first CRC is wrong gets no reply. Any request
may be repeated. HELLO and a reply's frame, version and sequence stay the same in every version.
"""

import zlib
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Self

VERSION = 1
FLAG, ESCAPE = b"\x7e", b"\x7d"
INPUT, OUTPUT, IDENTITY = 16, 17, 18  # bt_shell's memories; bt_core's take the lower numbers
REGISTERS, DESCRIPTION, TESTER = 8, 9, 10  # with SDRAM, whose pages take the lower numbers
PROGRAMMABLE = b"external"  # in the place of a hash of constants, on a board with SDRAM
MAX_WORDS = 2**24
IDENTITY_BYTES = 32

_STUFFED = {ESCAPE: b"\x7d\x5d", FLAG: b"\x7d\x5e"}
_REPLY_BYTES, _CRC_BYTES, _HASH_BYTES = 7, 4, 8


class Command(IntEnum):
    HELLO = 0  # resets the core and a model's state, and clears Status.FRESH
    POLL = 1  # the value is the cycles of the latest run, so far
    # As many passes as first_word says, or all if that is 0. `memory` may be a tag from 1 to 3,
    # and a RUN with the tag of the one before it is a repeat, which starts nothing.
    RUN = 2
    READ = 3
    WRITE = 4
    CHECKSUM = 5  # the value is the CRC of what READ would send


class Status(IntFlag):
    FRESH = 1  # the board has been reset since the last HELLO
    RUNNING = 2
    REFUSED = 4  # an unknown command, or a memory while running
    BAD_DATA = 8  # a WRITE's data failed its CRC, and has been written nonetheless


@dataclass(frozen=True)
class Reply:
    version: int
    sequence: int
    status: Status
    value: int
    data: bytes


@dataclass(frozen=True)
class Identity:
    """What the memory IDENTITY holds."""

    hardware: bytes  # a hash of the core's parameters, so of the options and the model's shapes
    constants: bytes  # a hash of its ROMs; zeros if they are writable
    name: str  # the model's, cut short

    @classmethod
    def of(cls, hardware: bytes, constants: bytes, name: str) -> Self:
        hashes = (each[:_HASH_BYTES].ljust(_HASH_BYTES, b"\0") for each in (hardware, constants))
        return cls.from_bytes(b"".join(hashes) + name.encode())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        name = data[2 * _HASH_BYTES : IDENTITY_BYTES].rstrip(b"\0").decode("ascii", "replace")
        return cls(data[:_HASH_BYTES], data[_HASH_BYTES : 2 * _HASH_BYTES], name)

    def __bytes__(self) -> bytes:
        return (self.hardware + self.constants + self.name.encode()).ljust(IDENTITY_BYTES, b"\0")

    @property
    def is_programmable(self) -> bool:
        return self.constants == PROGRAMMABLE

    def matches(self, other: "Identity") -> bool:
        """A model keeps its bitstream when its file is renamed."""
        return (self.hardware, self.constants) == (other.hardware, other.constants)


def request(
    sequence: int,
    command: int,
    memory: int = 0,
    first: int = 0,
    words: int = 1,
    width: int = 1,
    data: bytes = b"",
) -> bytes:
    """For `words` words, of `width` bytes each, from the word `first` on."""
    fields = (sequence, 1), (command, 1), (memory, 1), (first, 3), (first + words - 1, 3)
    frame = _with_crc(b"".join(n.to_bytes(size, "little") for n, size in (*fields, (width - 1, 2))))
    if data:
        frame = _with_crc(frame + data)
    for plain, stuffed in _STUFFED.items():
        frame = frame.replace(plain, stuffed)
    return FLAG + frame


def parse_reply(frame: bytes) -> Reply | None:
    """From the bytes between two flags; None if they are damaged."""
    for plain, stuffed in reversed(_STUFFED.items()):
        frame = frame.replace(stuffed, plain)
    body = frame[:-_CRC_BYTES]
    if len(body) < _REPLY_BYTES or _with_crc(body) != frame:
        return None
    value = int.from_bytes(body[3:_REPLY_BYTES], "little")
    return Reply(body[0], body[1], Status(body[2]), value, body[_REPLY_BYTES:])


def _with_crc(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CRC_BYTES, "little")
