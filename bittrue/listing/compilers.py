"""Compiles the device code of a CUDA or HIP source to a listing that names its source lines."""

import io
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from bittrue.base import files
from bittrue.base.cache import cached_folder, digest
from bittrue.errors import InputError
from bittrue.isa.targets import GpuTarget
from bittrue.listing.cubin import find_tool
from bittrue.listing.source import MAX_LISTING_BYTES
from bittrue.listing.tools import capture
from bittrue.tb.verilator import conda

_TIMEOUT_SECONDS = 1800
_MESSAGE_LINES = 30
_CLANG_PACKAGES = (
    *("clang-22", "libclang-cpp22.1", "libllvm22", "libxml2", "libxml2-16", "libzlib", "zstd"),
    *("libstdcxx", "libgcc", "libiconv", "liblzma", "icu"),
)
_ROCM = {"hip-runtime-amd": "6.3.*", "rocm-device-libs": "6.*"}
# These headers are replaced by empty files. hipRTC's header and the prelude already declare their
# device functions, and the real headers would conflict.
_COVERED = (
    *(f"hip/hip_{name}.h" for name in ("runtime", "fp16", "cooperative_groups")),
    *(
        form.format(name)
        for name in ("assert", "math", "stdint", "stdio")
        for form in ("{}.h", "c{}")
    ),
)


def clang() -> Path:
    return conda.install(["clang-22 22.*"], _CLANG_PACKAGES) / "bin" / "clang-22"


def _nvcc(target: GpuTarget, options: Sequence[str]) -> list[str | Path]:
    return [find_tool("nvcc"), "-x", "cu", "-ptx", "-lineinfo", f"-arch={target.name}"]


def _hip_clang(target: GpuTarget, options: Sequence[str]) -> list[str | Path]:
    wave_size = 64 if "-mwavefrontsize64" in options else 32  # the header needs to be told
    rocm = conda.install([f"{name} {version}" for name, version in _ROCM.items()], list(_ROCM))

    def fill(folder: Path) -> None:
        (folder / "hip").mkdir()
        for name in _COVERED:
            (folder / name).touch()
        (folder / "hiprtc.h").write_bytes(_hiprtc_header(rocm / "lib" / "libhiprtc-builtins.so"))

    headers = cached_folder("hip", digest("hiprtc.h", str(rocm), *_COVERED), fill)
    return [
        *(clang(), "-xhip", "--cuda-device-only", "-S", "-O3", "-gline-tables-only", "-nogpuinc"),
        *(f"--offload-arch={target.name}", f"--rocm-device-lib-path={rocm}/lib/amdgcn/bitcode"),
        *("-D__HIPCC_RTC__", f"-D__AMDGCN_WAVEFRONT_SIZE={wave_size}", f"-I{headers}", "-w"),
        *("-include", headers / "hiprtc.h", "-include", Path(__file__).with_name("hip_prelude.h")),
    ]


def _hiprtc_header(library: Path) -> bytes:
    """Returns HIP's whole device API, which hipRTC keeps as one string."""
    content = library.read_bytes()
    elf = ELFFile(io.BytesIO(content))
    symbols: Any = elf.get_section_by_name(".dynsym")
    start, size_at = (
        next(elf.address_offsets(symbols.get_symbol_by_name(name)[0]["st_value"]))
        for name in ("__hipRTC_header", "__hipRTC_header_size")
    )
    size = int.from_bytes(content[size_at : size_at + 4], "little")
    return content[start : start + size].rstrip(b"\0")


# By the suffix: the ISA, the architecture unless one is named, and the command.
COMPILERS: dict[str, tuple[str, str, Callable[[GpuTarget, Sequence[str]], list[str | Path]]]] = {
    ".cu": ("ptx", "sm_90", _nvcc),
    ".hip": ("rdna", "gfx1100", _hip_clang),
}


def compile_source(path: Path, target: GpuTarget, options: Sequence[str]) -> str:
    files.read_bytes(path, MAX_LISTING_BYTES)  # so that a missing file is not a compiler error
    if "-mwavefrontsize64" in options:  # HIP's header takes warpSize from a macro
        target = replace(target, wave_size=64)
    command = COMPILERS[path.suffix.lower()][2](target, options)
    name, source = Path(command[0]).name, f"./{path}" if str(path).startswith("-") else path
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "listing")
        done = capture([*command, *options, source, "-o", output], _TIMEOUT_SECONDS)
        if done.returncode:
            said = "\n".join((done.stdout + done.stderr).strip().splitlines()[:_MESSAGE_LINES])
            raise InputError(f"{name} cannot compile {path}:\n{said}")
        return files.read_text(output, MAX_LISTING_BYTES)
