"""Reads a cubin's attributes, constant banks and variables, and what a loader must fill in."""

import math
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from bittrue.errors import InputError
from bittrue.isa.launch import ADDRESS_BANK, ConstantVariable, DeviceVariable, Relocation

MAX_DATA_BYTES = 2**28
# By a relocation's type: R_CUDA_64 and G64, the two halves in an immediate, and a call's address.
_PARTS = {2: "whole", 4: "whole", 56: "low", 57: "high", 58: "low", 75: "low"}
_BANK = re.compile(r"\.nv\.constant(\d{1,2})(?:\.(.*))?")
_SIZED_FORMAT = 4  # of an attribute whose third and fourth bytes give the length of what follows
_BOUNDS, _REQNTID, _KPARAM_INFO, _CTA_PER_CLUSTER, _KPARAM_INFO_V2 = 5, 0x10, 0x17, 0x3D, 0x45


class Attributes(NamedTuple):
    parameters: list[tuple[int, int]]  # each one's offset and size
    max_threads: int | None
    block: tuple[int, ...] | None
    cluster: tuple[int, ...] | None


def _attributes(info: bytes) -> Attributes:
    parameters, shapes, at = [], {}, 0
    while at < len(info):
        format, kind, length = struct.unpack_from("<BBH", info, at)
        value = info[at + 4 : at + 4 + length * (format == _SIZED_FORMAT)]
        at += 4 + len(value)
        if kind in (_KPARAM_INFO, _KPARAM_INFO_V2):
            _, _, offset, size = struct.unpack("<IHHI", value)
            parameters.append((offset, size >> 18 if kind == _KPARAM_INFO else size & 0xFFFF))
        elif kind in (_BOUNDS, _REQNTID, _CTA_PER_CLUSTER):
            shapes[kind] = struct.unpack("<3I", value)
    most = math.prod(shapes[_BOUNDS]) if _BOUNDS in shapes else None
    return Attributes(sorted(parameters), most, shapes.get(_REQNTID), shapes.get(_CTA_PER_CLUSTER))


class Symbols:
    """One kernel's view of a cubin's ELF symbols.

    pyelftools raises errors of many kinds on a damaged file, and the caller must catch them.
    """

    def __init__(self, elf: Any, kernel: str) -> None:
        self._sections, self._kernel = list(elf.iter_sections()), kernel
        self._data: dict[int, bytes] = {}
        tables = [each for each in self._sections if each["sh_type"] == "SHT_SYMTAB"]
        self._symbols = list(tables[0].iter_symbols()) if tables else []
        self._objects = [
            each
            for each in self._symbols
            if each["st_info"]["type"] == "STT_OBJECT" and isinstance(each["st_shndx"], int)
        ]
        self.relocations = tuple(self._relocations())

    def has_section(self, name: str) -> bool:
        return any(section.name == name for section in self._sections)

    def attributes(self) -> Attributes:
        names = [section.name for section in self._sections]
        return _attributes(self._contents(names.index(f".nv.info.{self._kernel}")))

    def _contents(self, index: int) -> bytes:
        if index not in self._data:
            section = self._sections[index]
            if section.data_size + sum(map(len, self._data.values())) > MAX_DATA_BYTES:
                raise InputError(f"{section.name} is over the limit of {MAX_DATA_BYTES:,} bytes")
            self._data[index] = bytes(section.data())
        return self._data[index]

    def _section_name(self, symbol: Any) -> str:
        return str(self._sections[symbol["st_shndx"]].name)

    def banks(self) -> Iterator[tuple[int, bytes]]:
        """Yield the constant banks, except bank 0 (the arguments) and the bank of addresses."""
        for index, section in enumerate(self._sections):
            named = _BANK.fullmatch(section.name)
            if (
                named
                and named[2] in (None, self._kernel)
                and int(named[1]) not in (0, ADDRESS_BANK)
            ):
                yield int(named[1]), self._contents(index)

    def variables(self) -> Iterator[DeviceVariable]:
        """Yield the variables in global memory, and any constant whose generic address is taken."""
        addressed, total = {each.symbol for each in self.relocations}, 0
        for symbol in self._objects:
            section = self._section_name(symbol)
            if section.startswith(".nv.global") or (
                symbol.name in addressed and _BANK.match(section)
            ):
                start, total = symbol["st_value"], total + symbol["st_size"]
                if total > MAX_DATA_BYTES:
                    raise InputError(f"the variables are over {MAX_DATA_BYTES:,} bytes")
                data = self._contents(symbol["st_shndx"])[start : start + symbol["st_size"]]
                yield DeviceVariable(symbol.name, data)

    def constants(self) -> Iterator[ConstantVariable]:
        for symbol in self._objects:
            section, start = self._sections[symbol["st_shndx"]], symbol["st_value"]
            bank = _BANK.fullmatch(section.name)
            if bank and not bank[2] and start + symbol["st_size"] <= section.data_size:
                yield ConstantVariable(symbol.name, int(bank[1]), start, symbol["st_size"])

    def imports(self) -> Iterator[str]:
        for symbol in self._symbols:
            if symbol["st_shndx"] == "SHN_UNDEF" and symbol["st_info"]["type"] == "STT_FUNC":
                yield symbol.name

    def _relocations(self) -> Iterator[Relocation]:
        for section in self._sections:
            if section["sh_type"] not in ("SHT_REL", "SHT_RELA"):
                continue
            patched = self._sections[section["sh_info"]].name
            if not patched.startswith((".text.", ".nv.global", ".nv.constant")):
                continue
            holders = [each for each in self._objects if each["st_shndx"] == section["sh_info"]]
            for each in section.iter_relocations():
                within, offset = patched.removeprefix(".text."), each["r_offset"]
                for holder in holders:
                    if 0 <= each["r_offset"] - holder["st_value"] < holder["st_size"]:
                        within, offset = holder.name, each["r_offset"] - holder["st_value"]
                symbol, part = (
                    self._symbols[each["r_info_sym"]],
                    _PARTS.get(each["r_info_type"], ""),
                )
                addend = each["r_addend"] if each.is_RELA() else 0
                yield Relocation(within, offset, part, symbol.name, addend)
