"""The bytes of an image: write them, and read back what a host needs to run one.

    header | tensor table | state | constants, descriptors | commands | CRC || workspace

The workspace holds the inputs, the outputs and the large activations. It is part of the region
but not of the file.
"""

import hashlib
import struct
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bittrue.errors import InputError
from bittrue.rtlgen.external.abi import (
    ALIGNMENT,
    COMMAND_BYTES,
    FORMAT,
    IMAGE_MAGIC,
    Command,
    Header,
)

_HEADER_BYTES = 4 * len(Header._fields)
_CRC_BYTES = 4


class Span(NamedTuple):
    offset: int
    size: int


class ImageWriter:
    def __init__(self, tensors: int) -> None:
        """`tensors` counts the inputs and the outputs."""
        self._data = bytearray(_HEADER_BYTES + 8 * tensors)
        self._shared: dict[bytes, int] = {}

    def append(self, data: bytes) -> int:
        """Return its offset, which suits a command and any bus."""
        self._data += bytes(-len(self._data) % COMMAND_BYTES)
        self._data += data
        return len(self._data) - len(data)

    def share(self, data: bytes) -> int:
        """Append `data`, unless equal bytes were shared before."""
        if (key := hashlib.sha256(data).digest()) not in self._shared:
            self._shared[key] = self.append(data)
        return self._shared[key]

    def overwrite(self, offset: int, data: bytes) -> None:
        self._data[offset : offset + len(data)] = data

    def workspace(self, commands: int) -> int:
        """Return where the workspace will start, once so many commands end the image."""
        end = self.append(b"") + commands * COMMAND_BYTES + _CRC_BYTES
        return end + -end % ALIGNMENT

    def finish(
        self,
        core: int,
        commands: Sequence[Command],
        region_bytes: int,
        state: Span,
        inputs: Sequence[Span],
        outputs: Sequence[Span],
    ) -> bytes:
        first = self.append(b"".join(packed(each.words()) for each in commands))
        size, counts = len(self._data) + _CRC_BYTES, (len(inputs), len(outputs))
        header = Header(IMAGE_MAGIC, FORMAT, core, region_bytes, first, size, *state, *counts)
        self.overwrite(0, packed(header) + b"".join(map(packed, (*inputs, *outputs))))
        return bytes(self._data) + packed([zlib.crc32(self._data)])


@dataclass(frozen=True)
class Layout:
    header: Header
    inputs: Sequence[Span]
    outputs: Sequence[Span]


def read_layout(image: bytes) -> Layout:
    """Check an image as the C driver does, and return where its tensors go."""
    header = Header(*struct.unpack_from("<10I", image.ljust(_HEADER_BYTES, b"\0")))
    if header.magic != IMAGE_MAGIC:
        raise InputError("it is not a bittrue image")
    if header.format != FORMAT:
        raise InputError(f"the image has format {header.format}, and this bittrue reads {FORMAT}")
    if header.image_bytes != len(image) or packed([zlib.crc32(image[:-4])]) != image[-4:]:
        raise InputError("the image is damaged: its length or its CRC is wrong")
    table = image[_HEADER_BYTES : _HEADER_BYTES + 8 * (header.inputs + header.outputs)]
    spans = [Span(*each) for each in struct.iter_unpack("<II", table)]
    return Layout(header, spans[: header.inputs], spans[header.inputs :])


def packed(words: Iterable[int], size: int = 4) -> bytes:
    """Return each word's low 32 bits, little-endian, in `size` bytes."""
    return b"".join((int(word) & 0xFFFF_FFFF).to_bytes(size, "little") for word in words)
