"""Compares a generated AMD code object with what llvm-mc makes of the same listing."""

import io

import msgspec
from elftools.elf.elffile import ELFFile

from support.judges import assemble_rdna


def essentials(binary):
    """The header's identity, the code, the descriptor but for its relocation, and the metadata."""
    elf = ELFFile(io.BytesIO(binary))
    text, rodata, note = (elf.get_section_by_name(n).data() for n in (".text", ".rodata", ".note"))
    metadata = msgspec.msgpack.decode(note[20:][: int.from_bytes(note[4:8], "little")])
    return binary[:16], elf["e_flags"], text, rodata[:16] + rodata[24:], metadata


def assert_assembles_alike(program, arch):
    assert essentials(program.files()["kernel.hsaco"]) == essentials(
        assemble_rdna(program.text, arch)
    )
