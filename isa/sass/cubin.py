"""Write one kernel as a cubin: the ELF file that the CUDA driver loads.

The format is undocumented. This is a reduction of ptxas's output that an H100 was seen to run.
The driver reports no error for a missing parameter attribute: the parameters just do not arrive.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from bittrue.errors import InputError
from bittrue.isa.launch import Argument, Launch, SassResources, layout
from bittrue.isa.sass.encode import encode_function
from bittrue.isa.sass.match import match, per_statement
from bittrue.isa.sass.syntax import INSTRUCTION_BYTES, Function, Immediate, Instruction
from bittrue.isa.targets import HOPPER_ABI

PARAMETER_BASE = 0x210  # in constant bank 0
MAX_PARAMETER_BYTES = 4096
MAX_REGISTERS = 255
MAX_STATIC_SHARED_BYTES = 48 * 1024
SHARED_BASE = 0x400  # the driver keeps the shared memory below this address
REGISTER_MARGIN = 3  # the count must be this far above the highest register used

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_IDENTITY = b"\x7fELF\x02\x01\x01\x41\x08"  # 64-bit, little-endian, CUDA's ABI version 8
_EXECUTABLE, _MACHINE_CUDA, _FLAGS_SM90 = 2, 190, 0x06005A04
_PROGBITS, _SYMTAB, _STRTAB, _NOTE, _NOBITS = 1, 2, 3, 7, 8
_CUDA_INFO, _CUDA_COMPAT = 0x70000000, 0x70000086
_LOCAL_SECTION, _GLOBAL_FUNCTION, _CUDA_ENTRY = 0x03, 0x12, 0x10
_CONSTANTS_SYMBOL, _KERNEL_SYMBOL = 2, 3


class _Index(IntEnum):
    """The sections that others refer to."""

    SHSTRTAB = 1
    STRTAB = 2
    SYMTAB = 3
    TKINFO = 5  # as in ptxas's files: `cuobjdump -elf` wants the other note at 6
    COMPAT = 7
    CONSTANTS = 9
    TEXT = 10


class _Attribute(IntEnum):
    PARAM_CBANK = 0x0A
    KPARAM_INFO = 0x17
    CBANK_PARAM_SIZE = 0x19
    EXIT_INSTR_OFFSETS = 0x1C
    REGCOUNT = 0x2F
    NUM_BARRIERS = 0x4C


@dataclass(frozen=True)
class _Section:
    name: str
    type: int
    data: bytes
    flags: int = 0
    align: int = 4
    link: int = 0
    info: int = 0
    entry_size: int = 0


def register_count(function: Function) -> int:
    """Return the smallest register count that a cubin may declare for `function`."""
    return max(map(_highest_register, function.instructions), default=0) + REGISTER_MARGIN


@per_statement
def _highest_register(instruction: Instruction) -> int:
    found = match(instruction)
    return max((index for file, index in found.reads | found.writes if file == "R"), default=0)


def parameter_layout(args: Sequence[Argument]) -> list[tuple[int, int]]:
    """Return each argument's offset from PARAMETER_BASE, and its size."""
    return [(offset, each.size) for offset, each in zip(layout(args), args, strict=True)]


def write_cubin(function: Function, launch: Launch) -> bytes:
    """Return a cubin of `function`, with its control fields unchanged, for `launch`'s arguments."""
    if function.gpu.abi != HOPPER_ABI:
        raise InputError(f"a cubin can be written only for sm_90, not for {function.gpu.name}")
    registers, shared_bytes = _resources(function, launch.sass or SassResources())
    parameters = parameter_layout(launch.args)
    parameter_bytes = sum(parameters[-1]) if parameters else 0
    if parameter_bytes > MAX_PARAMETER_BYTES:
        raise InputError(
            f"the arguments take {parameter_bytes} bytes, over the limit of {MAX_PARAMETER_BYTES}"
        )
    name, code = function.name, encode_function(function)
    strings, symbols = _symbols(name, len(code))
    toolkit = _note(2000, struct.pack("<6I", 2, 0, 1, 0, 0, 0) + b"\0bittrue\0\0\0\0")
    target = _note(1000, struct.pack("<HHI", 2, 90, 130))
    counts = _payload(_Attribute.REGCOUNT, "II", _KERNEL_SYMBOL, registers)
    info = _kernel_info(function, parameters, parameter_bytes)
    constants = bytes(PARAMETER_BASE + parameter_bytes)
    sections = [
        _Section(".strtab", _STRTAB, strings, align=1),
        _Section(".symtab", _SYMTAB, symbols, 0, 8, _Index.STRTAB, _KERNEL_SYMBOL, _SYMBOL.size),
        _Section(".nv.info", _CUDA_INFO, counts, link=_Index.SYMTAB),
        _Section(".note.nv.tkinfo", _NOTE, toolkit, 0x2000000),
        _Section(".note.nv.cuinfo", _NOTE, target, 0x1000040, 4, _Index.TKINFO, _Index.COMPAT),
        _Section(".nv.compat", _CUDA_COMPAT, bytes.fromhex("02090000 02020100")),
        _Section(f".nv.info.{name}", _CUDA_INFO, info, 0x40, 4, _Index.SYMTAB, _Index.TEXT),
        _Section(f".nv.constant0.{name}", _PROGBITS, constants, 0x42, info=_Index.TEXT),
        _Section(f".text.{name}", _PROGBITS, code, 6, 128, _Index.SYMTAB, _KERNEL_SYMBOL),
    ]
    if shared_bytes:
        shared = bytes(SHARED_BASE + shared_bytes)
        sections.append(_Section(f".nv.shared.{name}", _NOBITS, shared, 0x43, 16, 0, _Index.TEXT))
    return _elf(sections)


def _resources(function: Function, declared: SassResources) -> tuple[int, int]:
    needed = register_count(function)
    registers = needed if declared.registers is None else declared.registers
    if needed > MAX_REGISTERS:
        raise InputError(
            f"{function.name} uses R{needed - REGISTER_MARGIN}, "
            f"but the highest usable register is R{MAX_REGISTERS - REGISTER_MARGIN}"
        )
    if not needed <= registers <= MAX_REGISTERS:
        raise InputError(
            f"{function.name} must declare {needed} to {MAX_REGISTERS} registers, not {registers}"
        )
    shared_bytes = declared.static_shared_bytes or 0
    if not 0 <= shared_bytes <= MAX_STATIC_SHARED_BYTES:
        raise InputError(
            f"static shared memory must be 0 to {MAX_STATIC_SHARED_BYTES} bytes, not {shared_bytes}"
        )
    if declared.stack_bytes:
        raise InputError(f"{function.name} uses a stack, which the cubin writer cannot declare")
    return registers, shared_bytes


def _kernel_info(function: Function, parameters: list[tuple[int, int]], total: int) -> bytes:
    info = [
        _payload(_Attribute.KPARAM_INFO, "IHHI", 0, ordinal, offset, size << 18 | 0x1F000)
        for ordinal, (offset, size) in reversed(list(enumerate(parameters)))
    ]
    barriers, exits = [], []
    for index, instruction in enumerate(function.instructions):
        match instruction.opcode, instruction.operands:
            case "BAR", (Immediate(barrier),):
                barriers.append(barrier)
            case "EXIT", _:
                exits.append(index * INSTRUCTION_BYTES)
    if barriers:
        info.append(struct.pack("<BBH", 2, _Attribute.NUM_BARRIERS, max(barriers) + 1))
    if exits:
        info.append(_payload(_Attribute.EXIT_INSTR_OFFSETS, "I" * len(exits), *exits))
    info.append(struct.pack("<BBH", 3, _Attribute.CBANK_PARAM_SIZE, total))
    info.append(_payload(_Attribute.PARAM_CBANK, "IHH", _CONSTANTS_SYMBOL, PARAMETER_BASE, total))
    return b"".join(info)


def _payload(attribute: _Attribute, layout: str, *values: int) -> bytes:
    payload = struct.pack(f"<{layout}", *values)
    return struct.pack("<BBH", 4, attribute, len(payload)) + payload


def _note(kind: int, content: bytes) -> bytes:
    owner = b"NVIDIA Corp\0"
    return struct.pack("<III", len(owner), len(content), kind) + owner + content


def _symbols(name: str, code_bytes: int) -> tuple[bytes, bytes]:
    strings, at = _string_table([f".text.{name}", f".nv.constant0.{name}", name])
    return strings, (
        bytes(_SYMBOL.size)
        + _SYMBOL.pack(at[0], _LOCAL_SECTION, 0, _Index.TEXT, 0, 0)
        + _SYMBOL.pack(at[1], _LOCAL_SECTION, 0, _Index.CONSTANTS, 0, 0)
        + _SYMBOL.pack(at[2], _GLOBAL_FUNCTION, _CUDA_ENTRY, _Index.TEXT, 0, code_bytes)
    )


def _string_table(names: Sequence[str]) -> tuple[bytes, list[int]]:
    table, offsets = b"\0", []
    for name in names:
        offsets.append(len(table))
        table += name.encode() + b"\0"
    return table, offsets


def _elf(sections: list[_Section]) -> bytes:
    names, name_offsets = _string_table([".shstrtab", *(section.name for section in sections)])
    sections = [_Section(".shstrtab", _STRTAB, names, align=1), *sections]
    image, headers = bytearray(_HEADER.size), bytearray(_SECTION_HEADER.size)
    for name, section in zip(name_offsets, sections, strict=True):
        image += bytes(-len(image) % section.align)
        place = len(image), len(section.data)
        details = section.link, section.info, section.align, section.entry_size
        headers += _SECTION_HEADER.pack(name, section.type, section.flags, 0, *place, *details)
        if section.type != _NOBITS:
            image += section.data
    image += bytes(-len(image) % 8)
    kind = _IDENTITY, _EXECUTABLE, _MACHINE_CUDA, 1
    table = _SECTION_HEADER.size, len(sections) + 1, _Index.SHSTRTAB
    _HEADER.pack_into(image, 0, *kind, 0, 0, len(image), _FLAGS_SM90, _HEADER.size, 56, 0, *table)
    return bytes(image + headers)
