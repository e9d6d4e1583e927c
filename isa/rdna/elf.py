"""Write one kernel as an AMD code object: a shared ELF file, laid out as ld.lld lays it out."""

import struct
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from bittrue.isa.rdna import descriptor
from bittrue.isa.targets import GpuTarget

EM_AMDGPU, OSABI_HSA, NT_AMDGPU_METADATA = 224, 64, 32
CODE_END = 0xBF9F0000  # s_code_end
CACHE_LINE, PREFETCHED_LINES = 128, 3  # instruction prefetch may read this far past the code

_PAGE, _HEADER, _SEGMENT, _SECTION, _SYMBOL = 0x1000, 64, 56, 64, 24
_PROGBITS, _STRTAB, _HASH, _DYNAMIC, _NOTE, _DYNSYM = 1, 3, 5, 6, 7, 11
_PT_LOAD, _PT_DYNAMIC, _PT_NOTE, _PT_PHDR = 1, 2, 4, 6
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 4, 5, 6, 10, 11
_SEGMENTS = 6
_READ, _WRITE, _EXECUTE = 4, 2, 1
_SECTION_FLAGS = {0: 0, _READ: 2, _READ | _WRITE: 3, _READ | _EXECUTE: 6}
_GLOBAL_OBJECT, _GLOBAL_FUNCTION, _PROTECTED = 0x11, 0x12, 3


class _Section(NamedTuple):
    type: int
    access: int  # of its segment, or 0 if it is not loaded
    align: int
    link: str = ""
    entry_size: int = 0


_SECTIONS = {
    ".note": _Section(_NOTE, _READ, 4),
    ".dynsym": _Section(_DYNSYM, _READ, 8, ".dynstr", _SYMBOL),
    ".hash": _Section(_HASH, _READ, 4, ".dynsym", 4),
    ".dynstr": _Section(_STRTAB, _READ, 1),
    ".rodata": _Section(_PROGBITS, _READ, descriptor.SIZE),
    ".text": _Section(_PROGBITS, _READ | _EXECUTE, 256),
    ".dynamic": _Section(_DYNAMIC, _READ | _WRITE, 8, ".dynstr", 16),
    ".shstrtab": _Section(_STRTAB, 0, 1),
}
_NUMBERS = {"": 0} | {name: number for number, name in enumerate(_SECTIONS, 1)}
_NAMES = "".join(f"{name}\0" for name in _NUMBERS)


def object_version(target: GpuTarget) -> int:
    """Return the code object version: 6 for a generic target, or else 5, which ROCm 5 loads too."""
    return 6 if target.elf_flags >> 24 else 5


def _contents(
    name: str, code: bytes, describe: Callable[[int], bytes], metadata: object, at: dict[str, int]
) -> dict[str, bytes]:
    """Return each section's bytes, given the address of each."""
    packed, names = msgspec.msgpack.encode(metadata), f"\0{name}\0{name}.kd\0".encode()
    note = struct.pack("<III8s", 7, len(packed), NT_AMDGPU_METADATA, b"AMDGPU") + packed
    symbols = (
        (1, _GLOBAL_FUNCTION, ".text", len(code)),
        (len(name) + 2, _GLOBAL_OBJECT, ".rodata", descriptor.SIZE),
    )
    dynamic = {_DT_SYMTAB: at[".dynsym"], _DT_SYMENT: _SYMBOL, _DT_STRTAB: at[".dynstr"]}
    dynamic |= {_DT_STRSZ: len(names), _DT_HASH: at[".hash"], 0: 0}
    padding = -len(code) % CACHE_LINE + PREFETCHED_LINES * CACHE_LINE
    return {
        ".note": note + bytes(-len(note) % 4),
        ".dynsym": bytes(_SYMBOL)
        + b"".join(
            struct.pack("<IBBHQQ", text, kind, _PROTECTED, _NUMBERS[section], at[section], size)
            for text, kind, section, size in symbols
        ),
        ".hash": struct.pack("<6I", 1, 3, 2, 0, 0, 1),  # one bucket, which chains both symbols
        ".dynstr": names,
        ".rodata": describe(at[".text"] - at[".rodata"]),
        ".text": code + struct.pack("<I", CODE_END) * (padding // 4),
        ".dynamic": b"".join(struct.pack("<QQ", *entry) for entry in dynamic.items()),
        ".shstrtab": _NAMES.encode(),
    }


def write_code_object(
    name: str, code: bytes, describe: Callable[[int], bytes], metadata: object, target: GpuTarget
) -> bytes:
    """Return the ELF file.

    `describe` makes the kernel descriptor, from the distance between it and the code.
    """
    offsets, addresses, end = {}, dict.fromkeys(_SECTIONS, 0), _HEADER + _SEGMENTS * _SEGMENT
    pages = {_READ: 0, _READ | _EXECUTE: _PAGE, _READ | _WRITE: 2 * _PAGE}  # so that none share one
    for section, data in _contents(name, code, describe, metadata, addresses).items():
        access, align = _SECTIONS[section][1:3]
        offsets[section] = end + -end % align
        addresses[section] = offsets[section] + pages[access] if access else 0
        end = offsets[section] + len(data)
    contents = _contents(name, code, describe, metadata, addresses)
    image = bytearray(end + -end % 8)
    for section, data in contents.items():
        image[offsets[section] : offsets[section] + len(data)] = data

    def segment(type: int, access: int, start: int, size: int, align: int) -> bytes:
        address = start + pages[access]
        return struct.pack("<II6Q", type, access, start, address, address, size, size, align)

    def around(type: int, section: str, align: int) -> bytes:
        return segment(
            type, _SECTIONS[section].access, offsets[section], len(contents[section]), align
        )

    identity = b"\x7fELF\2\1\1" + bytes([OSABI_HSA, object_version(target) - 2])
    headers = [
        struct.pack("<16sHHIQQ", identity, 3, EM_AMDGPU, 1, 0, _HEADER),
        struct.pack("<QI3H", len(image), target.elf_flags, _HEADER, _SEGMENT, _SEGMENTS),
        struct.pack("<3H", _SECTION, len(_NUMBERS), _NUMBERS[".shstrtab"]),
        segment(_PT_PHDR, _READ, _HEADER, _SEGMENTS * _SEGMENT, 8),
        segment(_PT_LOAD, _READ, 0, offsets[".rodata"] + descriptor.SIZE, _PAGE),
        around(_PT_LOAD, ".text", _PAGE),
        around(_PT_LOAD, ".dynamic", _PAGE),
        around(_PT_DYNAMIC, ".dynamic", 8),
        around(_PT_NOTE, ".note", 4),
    ]
    image[: sum(map(len, headers))] = b"".join(headers)
    image += bytes(_SECTION)
    for section, (type, access, align, link, entry_size) in _SECTIONS.items():
        place = addresses[section], offsets[section], len(contents[section])
        image += struct.pack(
            "<IIQ", _NAMES.index(f"\0{section}\0") + 1, type, _SECTION_FLAGS[access]
        )
        image += struct.pack("<3QIIQQ", *place, _NUMBERS[link], type == _DYNSYM, align, entry_size)
    return bytes(image)
