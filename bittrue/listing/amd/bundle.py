"""Finds the code objects in what clang writes: a bundle of them, or a program that holds some."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from elftools.elf.elffile import ELFFile

from bittrue.base.files import MAX_FILE_BYTES
from bittrue.errors import InputError

ELF, BUNDLE, COMPRESSED = b"\x7fELF", b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
# After the magic, the version and the method: the size packed, the size unpacked, and a hash.
_COMPRESSED_HEADERS = {2: struct.Struct("<II8x"), 3: struct.Struct("<QQ8x")}


@contextmanager
def undamaged(what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception:  # pyelftools raises almost anything on a damaged file
        raise InputError(f"{what} is damaged or cut short") from None


def section_bytes(content: bytes, section: Any) -> bytes:
    start, size = section["sh_offset"], section["sh_size"]
    if start + size > len(content):
        raise InputError(f"the section {section.name} lies past the end of the file")
    return content[start : start + size]


def code_objects(content: bytes) -> Iterator[bytes]:
    if content.startswith(ELF):
        with undamaged("the ELF file"):
            elf = ELFFile(io.BytesIO(content))
            if elf["e_machine"] == "EM_AMDGPU":
                yield content
                return
            if (section := elf.get_section_by_name(".hip_fatbin")) is None:
                raise InputError("this ELF file is not for an AMD GPU, and has no .hip_fatbin")
            content = section_bytes(content, section)
    if not content.startswith((BUNDLE, COMPRESSED)):
        raise InputError("this is neither an AMD code object nor an offload bundle")
    rest = memoryview(content)
    while rest:  # a program has a bundle for each source file
        with undamaged("the offload bundle"):
            if rest[: len(COMPRESSED)] == COMPRESSED:
                bundle, size = _decompressed(rest)
                objects, _ = _entries(memoryview(bundle))
            else:
                objects, size = _entries(rest)
        yield from objects
        while size < len(rest) and not rest[size]:
            size += 1
        rest = rest[size:]


def _entries(bundle: memoryview) -> tuple[list[bytes], int]:
    """Return the entries for AMD GPUs, and where the bundle ends."""
    if bundle[: len(BUNDLE)] != BUNDLE:
        raise ValueError
    (count,), at = struct.unpack_from("<Q", bundle, len(BUNDLE)), len(BUNDLE) + 8
    objects, end, total = [], at, 0
    for _ in range(count):
        start, size, length = struct.unpack_from("<3Q", bundle, at)
        name, at = bytes(bundle[at + 24 : at + 24 + length]), at + 24 + length
        end, total = max(end, at, start + size), total + size
        if max(end, total) > len(bundle):
            raise ValueError
        if b"-amd-amdhsa" in name and bundle[start : start + len(ELF)] == ELF:
            objects.append(bytes(bundle[start : start + size]))
    return objects, end


def _decompressed(data: memoryview) -> tuple[bytes, int]:
    """Return a compressed bundle's contents, and its size."""
    version, method = struct.unpack_from("<HH", data, len(COMPRESSED))
    if version not in _COMPRESSED_HEADERS or method > 1:
        raise InputError(
            f"compressed bundles of version {version}, method {method} are unsupported"
        )
    header = _COMPRESSED_HEADERS[version]
    size, unpacked = header.unpack_from(data, 8)
    if unpacked > MAX_FILE_BYTES:
        raise InputError(f"the bundle unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes")
    packed = data[8 + header.size : size]
    if method:
        from zstandard import ZstdDecompressor

        return ZstdDecompressor().stream_reader(bytes(packed)).read(unpacked), size
    return zlib.decompressobj().decompress(packed, max(unpacked, 1)), size
