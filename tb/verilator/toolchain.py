"""Turns SystemVerilog and a main.cpp into a program.

The compiler is called directly: Verilator's makefiles refuse paths with spaces, and would
compile its runtime, which is most of the work, again for every design.
"""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bittrue.base.cache import cached_folder, digest
from bittrue.errors import ToolError
from bittrue.tb.sources import write_files
from bittrue.tb.verilator.tools import ask, find_compiler, find_verilator, run_tool

MODEL_FLAGS = (
    *("--cc", "--assert", "-Wno-fatal", "--prefix", "Vtop", "--Mdir", "model"),
    *("--x-initial", "unique", "--x-assign", "unique"),
)
VERILATOR_FLAGS = (
    *(*MODEL_FLAGS, "--vpi", "--no-timing", "--timescale", "1ns/1ns"),
    "-fno-slice",  # bt_register_array then copies its array in one piece
)
# Delays need coroutines. A model with them is a library, whose calls to itself stay direct.
_TIMING_FLAGS = ("-std=gnu++20", "-fPIC", "-fno-semantic-interposition")
_COMPILER_FLAGS = (
    *("-std=gnu++17", "-O1", "-w", "-pthread", "-DVERILATOR=1", "-DVM_VPI=1"),
    "-DVL_USER_STOP",  # main.cpp handles failed assertions
)
# With these, -O1 simulates nearly as fast as -O2, and compiles in little over half the time.
_VECTORIZING_FLAGS = ("-ftree-vectorize", "-ftree-vrp", "-fstrict-aliasing")
_CPU_EXTENSIONS = ("avx2", "bmi", "bmi2", "popcnt")  # each is used if this computer has it
_READMEM = Path(__file__).with_name("readmem.h")
_COMMON_HEADERS = ("verilated.h", "verilated_dpi.h")
_ONE_UNIT_BYTES = 600_000  # of C++; for less, a second compiler takes longer to start than it saves


class RejectedDesignError(ToolError):
    """Verilator ran, and found fault with the sources."""


def random_start(seed: int) -> list[str]:
    """Arguments for random first values. Verilator takes seeds below 2**31; 0 means the time."""
    return ["+verilator+rand+reset+2", f"+verilator+seed+{seed % (2**31 - 1) + 1}"]


class Toolchain:
    def __init__(self, timing: bool = False) -> None:
        self.compiler = find_compiler()  # first, so that nothing is fetched in vain
        self.verilator = find_verilator()
        self.include = self.verilator.root / "include"
        self.command = [
            *self.compiler.command,
            *_COMPILER_FLAGS,
            *_cpu_flags(self.compiler.command),
            *(_TIMING_FLAGS if timing else ()),
        ]
        self.command += [f"-I{self.include}", f"-I{self.include / 'vltstd'}"]
        if self.verilator.prefix:
            self.command += ["-idirafter", str(self.verilator.prefix / "include")]
        self._versions = digest(self.compiler.version, self.verilator.version, *self.command)
        self.identity = digest(self._versions, _READMEM.read_bytes(), *_VECTORIZING_FLAGS)

    def verilate(self, folder: Path, top: str, arguments: Sequence[str]) -> None:
        run_tool(
            f"Verilating {top}",
            [self.verilator.program, *arguments],
            folder / "verilator.log",
            self.verilator.environment,
            failure=RejectedDesignError,
        )

    def compile_model(
        self, folder: Path, flags: list[str], level: str, included: bytes = b""
    ) -> list[Path]:
        """Compile the Verilated model and the main.cpp in `folder`; return every object to link.

        `included` is the text of any file outside `folder` and Verilator that main.cpp includes.
        """
        listing = (folder / "model" / "Vtop_classes.mk").read_text(encoding="utf-8")
        runtime = re.findall(r"^\s+(verilated\w*)", listing, re.MULTILINE)
        model = sorted(file.name for file in (folder / "model").glob("*.cpp"))
        # Two translation units: one for each core, yet few enough to load the headers seldom.
        # Verilator puts what runs only once, at the start, in files named Slow.
        fast = _includes(*(name for name in model if "Slow" not in name))
        slow = _READMEM.read_text(encoding="utf-8")
        slow += _includes(*(name for name in model if "Slow" in name))
        size = sum((folder / "model" / name).stat().st_size for name in model)
        if is_small := size < _ONE_UNIT_BYTES:
            write_files(folder, {"fast.cpp": slow + fast})
        else:
            write_files(folder, {"fast.cpp": fast, "slow.cpp": slow})

        def compile_unit(place: Path, name: str, *options: str) -> Path:
            command = [*self.command, level, *options, *flags, "-include", header.result()]
            run_tool("Compiling the design", [*command, "-c", f"{name}.cpp"], place / f"{name}.log")
            return place / f"{name}.o"

        def compile_main() -> Path:
            """Compile it once for all designs with these ports, away from their other headers."""
            paths = [folder / "main.cpp", folder / "model" / "Vtop.h", *sorted(folder.glob("*.h"))]
            files = {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in paths}

            def fill(place: Path) -> None:
                write_files(place, files)
                compile_unit(place, "main")

            key = digest(self._versions, level, included, *flags, *files, *files.values())
            return cached_folder("verilated", key, fill) / "main.o"

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            header = pool.submit(self._precompiled_header, level)
            jobs = [
                pool.submit(compile_unit, folder, "fast", *_VECTORIZING_FLAGS),
                *(pool.submit(self._runtime_object, name) for name in runtime),
                *([] if is_small else [pool.submit(compile_unit, folder, "slow")]),
                pool.submit(compile_main),
            ]
            return [job.result() for job in jobs]

    def compile_foreign(
        self, folder: Path, sources: Sequence[Path], flags: list[str]
    ) -> list[Path]:
        """A design's DPI sources. A .c file is compiled as C, so that its names stay plain."""
        for n, source in enumerate(sources):
            command = self.command
            if source.suffix == ".c":
                command = [*(word for word in command if not word.startswith("-std=")), "-x", "c"]
            run_tool(
                f"Compiling {source.name}",
                [*command, *flags, "-c", source, "-o", f"dpi{n}.o"],
                folder / f"dpi{n}.log",
            )
        return [folder / f"dpi{n}.o" for n in range(len(sources))]

    def link(
        self,
        folder: Path,
        objects: list[Path],
        libraries: Sequence[str] = (),
        paths: Sequence[Path] = (),
    ) -> None:
        command: list[str | Path] = [*self.command, *objects, "-rdynamic", "-o", "simulator"]
        for path in paths:
            command += [f"-L{path}", "-Xlinker", "-rpath", "-Xlinker", path]
        run_tool("Linking the simulator", [*command, *libraries], folder / "link.log")

    def _runtime_object(self, name: str) -> Path:
        def fill(folder: Path) -> None:
            command = [*self.command, "-c", str(self.include / f"{name}.cpp")]
            run_tool("Compiling Verilator's runtime (needed once)", command, folder / "compile.log")

        return cached_folder("verilated", digest(self._versions, name), fill) / f"{name}.o"

    def _precompiled_header(self, level: str) -> Path:
        """One for each level of optimisation: g++ 12 crashes on a header made at another."""

        def fill(folder: Path) -> None:
            write_files(folder, {"common.h": _includes(*_COMMON_HEADERS)})
            command = [*self.command, level, "-x", "c++-header", "common.h", "-o", "common.h.gch"]
            run_tool("Compiling Verilator's headers (needed once)", command, folder / "compile.log")

        key = digest(self._versions, level, *_COMMON_HEADERS)
        return cached_folder("verilated", key, fill) / "common.h"


def _cpu_flags(compiler: Sequence[str]) -> list[str]:
    macros = ask(*compiler, "-march=native", "-dM", "-E", "-x", "c++", os.devnull).split()
    return [f"-m{name}" for name in _CPU_EXTENSIONS if f"__{name.upper()}__" in macros]


def _includes(*names: str) -> str:
    return "".join(f'#include "{name}"\n' for name in names)
