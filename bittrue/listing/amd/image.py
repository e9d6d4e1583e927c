"""What a linked code object holds: its kernels, symbols, data and the addresses in that data."""

import io
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from elftools.elf.elffile import ELFFile

from bittrue.errors import InputError
from bittrue.isa.rdna import descriptor
from bittrue.isa.rdna.elf import NT_AMDGPU_METADATA
from bittrue.isa.rdna.line import WORD
from bittrue.isa.targets import GpuTarget, architectures
from bittrue.listing.amd.bundle import section_bytes, undamaged

MAX_DATA_BYTES = 1 << 26

_WRITE, _ALLOC, _EXECUTE = 1, 2, 4
_ABSOLUTE, _RELATIVE = 3, 13  # R_AMDGPU_ABS64 and R_AMDGPU_RELATIVE64
_FLAGS_AT, _MACHINE = 48, 0xFF


class Symbol(NamedTuple):
    name: str
    size: int
    exported: bool


class Section(NamedTuple):
    addresses: range
    data: bytes | None  # None if it starts as zeros
    writable: bool
    align: int


class Kernel(NamedTuple):
    entry: int
    directives: dict[str, int]
    metadata: dict[str, Any]


@dataclass(frozen=True)
class Image:
    content: bytes
    target: GpuTarget
    kernels: dict[str, Kernel]
    code: list[range]
    sections: list[Section]  # of data
    functions: dict[int, Symbol]  # these three are by address
    variables: dict[int, Symbol]
    pointers: dict[int, int | str]  # an address, or the name of a symbol that is not defined


def target_of(content: bytes) -> GpuTarget | None:
    """Return the architecture that a code object is for, if it is one that is interpreted."""
    machine = int.from_bytes(content[_FLAGS_AT : _FLAGS_AT + 1])
    targets = architectures("rdna").values()
    return next((each for each in targets if each.elf_flags & _MACHINE == machine), None)


def read_image(content: bytes, target: GpuTarget) -> Image:
    with undamaged("the code object"):
        elf = ELFFile(io.BytesIO(content))
        if elf["e_type"] != "ET_DYN":
            raise InputError("the code object is not linked: link it with `ld.lld -shared`")
        image = Image(content, target, {}, [], [], {}, {}, {})
        sections = list(elf.iter_sections())
        for section in sections:
            if section["sh_flags"] & _ALLOC and section["sh_type"] in (
                "SHT_PROGBITS",
                "SHT_NOBITS",
            ):
                _add_section(image, section)
        descriptors = _add_symbols(image, sections)
        for section in sections:
            if section["sh_type"] == "SHT_RELA" and section["sh_flags"] & _ALLOC:
                _add_pointers(image, section, sections[section["sh_link"]])
        for entry in _kernel_entries(sections):
            _add_kernel(image, entry, descriptors[entry[".symbol"]])
    return image


def _add_section(image: Image, section: Any) -> None:
    addresses = range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
    data = None if section["sh_type"] == "SHT_NOBITS" else section_bytes(image.content, section)
    if section["sh_flags"] & _EXECUTE:
        image.code.append(addresses)
    elif addresses and section.name != ".relro_padding":
        if len(addresses) + sum(len(each.addresses) for each in image.sections) > MAX_DATA_BYTES:
            raise InputError(f"its data is past the limit of {MAX_DATA_BYTES:,} bytes")
        writable = bool(section["sh_flags"] & _WRITE)
        image.sections.append(Section(addresses, data, writable, section["sh_addralign"]))


def _add_symbols(image: Image, sections: list[Any]) -> dict[str, int]:
    """Return the addresses of the kernels' descriptors."""
    tables = {each["sh_type"]: each for each in sections}
    descriptors = {}
    for each in (tables.get("SHT_SYMTAB") or tables["SHT_DYNSYM"]).iter_symbols():
        kind, address = each["st_info"]["type"], each["st_value"]
        if not isinstance(each["st_shndx"], int):
            continue
        symbol = Symbol(each.name, each["st_size"], each["st_info"]["bind"] != "STB_LOCAL")
        if each.name.endswith(".kd"):
            descriptors[each.name] = address
        if kind in ("STT_FUNC", "STT_OBJECT") and re.fullmatch(WORD, each.name):
            (image.functions if kind == "STT_FUNC" else image.variables)[address] = symbol
    return descriptors


def _add_pointers(image: Image, relocations: Any, symbols: Any) -> None:
    for each in relocations.iter_relocations():
        kind, at, value = each["r_info_type"], each["r_offset"], each["r_addend"]
        if kind not in (_ABSOLUTE, _RELATIVE) or any(at in code for code in image.code):
            raise InputError(f"the relocation of type {kind} at {at:#x} is not supported")
        if kind == _ABSOLUTE:
            symbol = symbols.get_symbol(each["r_info_sym"])
            value = symbol.name if symbol["st_shndx"] == "SHN_UNDEF" else symbol["st_value"] + value
        image.pointers[at] = value


def _kernel_entries(sections: list[Any]) -> list[dict[str, Any]]:
    notes = [
        msgspec.msgpack.decode(note["n_descdata"])
        for section in sections
        if section["sh_type"] == "SHT_NOTE"
        for note in section.iter_notes()
        if (note["n_name"], note["n_type"]) == ("AMDGPU", NT_AMDGPU_METADATA)
    ]
    if not notes:
        raise InputError("the code object has no metadata of version 3 or later")
    return [entry for note in notes for entry in note["amdhsa.kernels"]]


def _add_kernel(image: Image, entry: dict[str, Any], address: int) -> None:
    (section,) = (each for each in image.sections if address in each.addresses)
    data = (section.data or b"")[address - section.addresses.start :][: descriptor.SIZE]
    if len(data) < descriptor.SIZE or not re.fullmatch(WORD, name := entry[".name"]):
        raise ValueError
    directives, distance = descriptor.unpack_descriptor(data, image.target)
    image.kernels[name] = Kernel(address + distance, directives, msgspec.to_builtins(entry))
