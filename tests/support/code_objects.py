"""AMD code objects as LLVM makes them, and generated ones compared with those."""

import io
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from elftools.elf.elffile import ELFFile

from bittrue.listing import compilers
from bittrue.tb.verilator import conda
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


def linked(text, arch, *options):
    """The code object that llvm-mc and ld.lld make of a listing."""
    lld = conda.install(["lld 22.*"], ["lld", *compilers._CLANG_PACKAGES[2:]]) / "bin" / "ld.lld"
    wave64 = ["-mattr=+wavefrontsize64"] * (".amdhsa_wavefront_size32 0" in text)
    with TemporaryDirectory() as folder:
        Path(folder, "k.o").write_bytes(assemble_rdna(text, arch, *wave64))
        subprocess.run([lld, "-shared", *options, "k.o", "-o", "k.hsaco"], cwd=folder, check=True)
        return Path(folder, "k.hsaco").read_bytes()
