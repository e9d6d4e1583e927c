"""Read a cubin as a listing: cuobjdump gives its text and sizes, and its ELF sections the data."""

import io
import os
import re
import shutil
import struct
from importlib import metadata
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from bittrue.base import files
from bittrue.base.text import pip_install
from bittrue.errors import InputError, ToolError
from bittrue.isa.launch import SassResources
from bittrue.isa.targets import architectures
from bittrue.listing.cubin_symbols import Symbols
from bittrue.listing.tools import capture

_DAMAGE = ELFError, struct.error, ValueError, OverflowError, AttributeError, LookupError
_TIMEOUT_SECONDS = 120
_NVCC = "a .cu", "nvidia-cuda-nvcc", "nvidia-cuda-cccl"  # what needs the tool, and its wheels
_DISASSEMBLERS = "a cubin", "nvidia-cuda-cuobjdump", "nvidia-cuda-nvdisasm"
_ADDRESS = re.compile(r"^[ \t]*/\*([\da-f]{4,})\*/.*", re.MULTILINE)  # an instruction's line


def read_cubin(path: Path, kernel: str) -> tuple[str, SassResources, dict[int, bytes]]:
    """Return what `cuobjdump -sass` prints, and `kernel`'s resources and constant banks."""
    content, usage = files.read_bytes(path), kernel_usage(path)
    with files.blaming(path):
        if kernel not in usage:
            found = ", ".join(usage) or "no kernel"
            raise InputError(f"the launch names the kernel {kernel}, but the cubin has {found}")
        text = _cuobjdump("-sass", path)
        try:
            symbols = Symbols(ELFFile(io.BytesIO(content)), kernel)
            banks, variables = dict(symbols.banks()), tuple(symbols.variables())
            constants, imports = tuple(symbols.constants()), tuple(symbols.imports())
            attributes = symbols.attributes()
        except _DAMAGE:
            raise InputError("the cubin's sections are damaged") from None
        # A recursive kernel's stack is UNKNOWN.
        sizes = {name: int(size) for name, size in re.findall(r"(\w+):(\d+)", usage[kernel])}
        named = re.search(r"code for (\w+)", text)
        gpu = architectures("sass").get(named[1]) if named else None
        # Cuobjdump includes the driver's reserved part.
        reserved = gpu.abi.shared_base if gpu else 0
        resources = SassResources(
            registers=sizes.get("REG"),
            static_shared_bytes=max(sizes.get("SHARED", 0) - reserved, 0),
            stack_bytes=sizes.get("STACK"),
            parameter_sizes=tuple(size for _, size in attributes.parameters),
            parameter_offsets=tuple(offset for offset, _ in attributes.parameters),
            constants=constants,
            imports=imports,
            variables=variables,
            relocations=symbols.relocations,
            required_cluster=attributes.cluster,
            max_threads=attributes.max_threads,
            required_block=attributes.block,
        )
        if symbols.has_section(".debug_line"):
            text = _with_source_lines(text, run_tool("nvdisasm", path, "-c", "-gi"))
    return text, resources, banks


def kernel_usage(path: Path) -> dict[str, str]:
    """Returns what cuobjdump says of each kernel's resources, by its symbol."""
    content = files.read_bytes(path)
    with files.blaming(path):
        if not content.startswith(b"\x7fELF"):
            raise InputError("this is not a cubin, such as `nvcc -cubin` writes")
        functions = re.findall(r"Function (\S+):\n(.*)", _cuobjdump("-res-usage", path))
    return {name: usage for name, usage in functions if "CONSTANT[0]" in usage}


def _source_comments(annotated: str) -> dict[str, str]:
    """Returns nvdisasm's comment on the source for each address of one function."""
    comments, comment = {}, ""
    for line in annotated.partition("\n//---")[0].split("\n"):
        if found := _ADDRESS.match(line):
            comments[found[1]], comment = comment, ""
        elif "//## File" in line:  # the innermost call comes first, and the kernel's own line last
            place = line.partition("File ")[2].partition(" inlined")[0]
            comment = (
                f"{comment.partition(' inlined')[0]} inlined at {place}"
                if comment
                else f" //## File {place}"
            )
    return comments


def _with_source_lines(text: str, annotated: str) -> str:
    """Copies nvdisasm's comments on the source to the ends of the same instructions' lines."""
    sections = dict(part.partition(":\n")[::2] for part in annotated.split("\n.text."))

    def commented(function: str) -> str:
        comments = _source_comments(sections.get(function.partition("\n")[0], ""))
        return _ADDRESS.sub(lambda line: line[0] + comments.get(line[1], ""), function)

    return "Function : ".join(map(commented, text.split("Function : ")))


def _cuobjdump(option: str, path: Path) -> str:
    return run_tool("cuobjdump", path, option)


def run_tool(tool: str, path: Path, *options: str, folder: str | None = None) -> str:
    command: list[str | Path] = [find_tool(tool), *options, path.absolute()]
    env = os.environ | {"PATH": str(find_tool("nvdisasm").parent)}  # which cuobjdump runs
    done = capture(command, _TIMEOUT_SECONDS, env, folder)
    if done.returncode:
        reason = " ".join(done.stderr.split()) or f"exit code {done.returncode}"
        raise InputError(f"{tool} cannot read it ({reason})")
    return done.stdout


def find_tool(name: str) -> Path:
    """Find a CUDA tool on PATH, or else in NVIDIA's wheel."""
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
