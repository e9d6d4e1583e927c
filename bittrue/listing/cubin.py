"""A cubin as a listing: cuobjdump gives its text and sizes, and its sections the constant data."""

import io
import math
import os
import re
import shutil
import struct
import subprocess
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from bittrue.base import files
from bittrue.base.text import pip_install
from bittrue.errors import InputError, ToolError
from bittrue.isa.launch import ConstantVariable, DeviceVariable, SassResources

_RESERVED_SHARED_BYTES = 0x400  # counted by cuobjdump, but the driver's
_MAX_DATA_BYTES = 2**28
_TIMEOUT_SECONDS = 120
_ADDRESS_BANK = 4
_NVCC = "a .cu", "nvidia-cuda-nvcc", "nvidia-cuda-cccl"  # what needs the tool, and its wheels
_DISASSEMBLERS = "a cubin", "nvidia-cuda-cuobjdump", "nvidia-cuda-nvdisasm"
_ADDRESS = re.compile(r"^[ \t]*/\*([\da-f]{4,})\*/.*", re.MULTILINE)  # an instruction's line


def read_cubin(path: Path, kernel: str) -> tuple[str, SassResources, dict[int, bytes]]:
    """The text that `cuobjdump -sass` prints, and `kernel`'s resources and constant banks."""
    content, usage = files.read_bytes(path), kernel_usage(path)
    with files.blaming(path):
        if kernel not in usage:
            found = ", ".join(usage) or "no kernel"
            raise InputError(f"the launch names the kernel {kernel}, but the cubin has {found}")
        text = _cuobjdump("-sass", path)
        try:
            elf = ELFFile(io.BytesIO(content))
            banks, variables = dict(_banks(elf, kernel)), tuple(_variables(elf))
            constants, imports = tuple(_constants(elf)), tuple(_imports(elf))
            has_lines = elf.get_section_by_name(".debug_line") is not None
        except (ELFError, struct.error, ValueError, OverflowError, AttributeError):
            raise InputError("the cubin's sections are damaged") from None
        # A recursive kernel's stack is UNKNOWN.
        sizes = {name: int(size) for name, size in re.findall(r"(\w+):(\d+)", usage[kernel])}
        info = _cuobjdump("-elf", path).partition(f"\n.nv.info.{kernel}\n")[2].partition("\n.")[0]
        most = _attribute(info, "MAX_THREADS")
        resources = SassResources(
            registers=sizes.get("REG"),
            static_shared_bytes=max(sizes.get("SHARED", 0) - _RESERVED_SHARED_BYTES, 0),
            stack_bytes=sizes.get("STACK"),
            parameter_sizes=tuple(size for _, size in _parameters(info)),
            parameter_offsets=tuple(offset for offset, _ in _parameters(info)),
            constants=constants,
            imports=imports,
            variables=variables,
            max_threads=math.prod(most) if most else None,
            required_block=_attribute(info, "REQNTID"),
        )
        if has_lines:
            text = _with_source_lines(text, _run("nvdisasm", path, "-c", "-gi"), kernel)
    return text, resources, banks


def kernel_usage(path: Path) -> dict[str, str]:
    """Returns what cuobjdump says of each kernel's resources, by its symbol."""
    content = files.read_bytes(path)
    with files.blaming(path):
        if not content.startswith(b"\x7fELF"):
            raise InputError("this is not a cubin, such as `nvcc -cubin` writes")
        return dict(re.findall(r"Function (\S+):\n(.*)", _cuobjdump("-res-usage", path)))


def _banks(elf: Any, kernel: str) -> Iterator[tuple[int, bytes]]:
    """Bank 0 is filled from the launch, and the bank of addresses from the variables."""
    for section in elf.iter_sections("SHT_PROGBITS"):
        named = re.fullmatch(rf"\.nv\.constant(\d+)(\.{re.escape(kernel)})?", section.name)
        if named and int(named[1]) not in (0, _ADDRESS_BANK):
            yield int(named[1]), _data(section)


def _addressed(elf: Any) -> Iterator[tuple[int, Any]]:
    """Each symbol whose address the driver writes into the bank of addresses, after its offset."""
    for kind in ("rel", "rela"):
        if relocations := elf.get_section_by_name(f".{kind}.nv.constant{_ADDRESS_BANK}"):
            symbols = elf.get_section(relocations["sh_link"])
            for relocation in relocations.iter_relocations():
                yield relocation["r_offset"], symbols.get_symbol(relocation["r_info_sym"])


def _is_variable(symbol: Any) -> bool:
    return symbol["st_info"]["type"] == "STT_OBJECT" and isinstance(symbol["st_shndx"], int)


def _variables(elf: Any) -> Iterator[DeviceVariable]:
    for offset, symbol in _addressed(elf):
        if _is_variable(symbol):
            data = _data(elf.get_section(symbol["st_shndx"]))[symbol["st_value"] :]
            yield DeviceVariable(symbol.name, data[: symbol["st_size"]], offset)


def _imports(elf: Any) -> Iterator[tuple[int, str]]:
    return ((at, each.name) for at, each in _addressed(elf) if each["st_shndx"] == "SHN_UNDEF")


def _constants(elf: Any) -> Iterator[ConstantVariable]:
    for table in elf.iter_sections("SHT_SYMTAB"):
        for symbol in filter(_is_variable, table.iter_symbols()):
            section = elf.get_section(symbol["st_shndx"])
            start, size = symbol["st_value"], symbol["st_size"]
            bank = re.fullmatch(r"\.nv\.constant(\d+)", section.name)
            if bank and start + size <= section.data_size:
                yield ConstantVariable(symbol.name, int(bank[1]), start, size)


def _data(section: Any) -> bytes:
    if section.data_size > _MAX_DATA_BYTES:
        raise InputError(f"{section.name} is over the limit of {_MAX_DATA_BYTES:,} bytes")
    return bytes(section.data())


def _with_source_lines(text: str, annotated: str, kernel: str) -> str:
    """Copies nvdisasm's comments on the source to the ends of the same instructions' lines."""
    comments, comment = {}, ""
    for line in annotated.partition(f"\n.text.{kernel}:\n")[2].partition("\n//---")[0].split("\n"):
        if found := _ADDRESS.match(line):
            comments[found[1]], comment = comment, ""
        elif "//## File" in line:  # the innermost call comes first, and the kernel's own line last
            place = line.partition("File ")[2].partition(" inlined")[0]
            comment = (
                f"{comment.partition(' inlined')[0]} inlined at {place}"
                if comment
                else f" //## File {place}"
            )
    before, name, rest = text.partition(f"Function : {kernel}\n")
    own, following, after = rest.partition("Function : ")
    own = _ADDRESS.sub(lambda line: line[0] + comments.get(line[1], ""), own)
    return before + name + own + following + after


def _attribute(info: str, name: str) -> tuple[int, ...] | None:
    found = re.search(rf"EIATTR_{name}\n.*\n\s*Value:((?:[ \t]+0x[\da-f]+)+)", info)
    return tuple(int(word, 16) for word in found[1].split()) if found else None


def _parameters(info: str) -> list[tuple[int, int]]:
    """Each one's offset and size."""
    number = r"\s*: 0x([\da-f]+)"
    found = re.findall(rf"Ordinal{number}\s+Offset{number}\s+Size{number}", info)
    return sorted((int(offset, 16), int(size, 16)) for _, offset, size in found)


def _cuobjdump(option: str, path: Path) -> str:
    return _run("cuobjdump", path, option)


def _run(tool: str, path: Path, *options: str) -> str:
    command: list[str | Path] = [find_tool(tool), *options, path.absolute()]
    try:
        done = subprocess.run(
            command,
            env=os.environ | {"PATH": str(find_tool("nvdisasm").parent)},  # which cuobjdump runs
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ToolError(f"{tool} failed: {error}") from None
    if done.returncode:
        reason = " ".join(done.stderr.split()) or f"exit code {done.returncode}"
        raise InputError(f"{tool} cannot read it ({reason})")
    return done.stdout


def find_tool(name: str) -> Path:
    """From PATH, or else from NVIDIA's wheel."""
    if found := shutil.which(name):
        return Path(found).absolute()
    for wheel in metadata.distributions(name=f"nvidia-cuda-{name}"):
        for file in wheel.files or ():
            if file.name == name:
                return Path(file.locate())
    what, *wheels = _NVCC if name == "nvcc" else _DISASSEMBLERS
    raise ToolError(
        f"{what} needs {name}: put the CUDA toolkit on PATH, or run `{pip_install(*wheels)}`"
    )
