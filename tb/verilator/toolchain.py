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
from bittrue.tb.verilator.tools import find_compiler, find_verilator, run_tool

MODEL_FLAGS = (
    *("--cc", "--assert", "-Wno-fatal", "--prefix", "Vtop", "--Mdir", "model"),
    *("--x-initial", "unique", "--x-assign", "unique"),
)
VERILATOR_FLAGS = (*MODEL_FLAGS, "--vpi", "--no-timing", "--timescale", "1ns/1ns")
# Delays need coroutines. A model with them is a library, whose calls to itself stay direct.
_TIMING_FLAGS = ("-std=gnu++20", "-fPIC", "-fno-semantic-interposition")
_COMPILER_FLAGS = (
    *("-std=gnu++17", "-O1", "-w", "-pthread", "-DVERILATOR=1", "-DVM_VPI=1"),
    "-DVL_USER_STOP",  # main.cpp handles failed assertions
)
_COMMON_HEADERS = ("verilated.h", "verilated_dpi.h", "verilated_syms.h", "verilated_vpi.h")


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
            *(_TIMING_FLAGS if timing else ()),
        ]
        self.command += [f"-I{self.include}", f"-I{self.include / 'vltstd'}"]
        if self.verilator.prefix:
            self.command += ["-idirafter", str(self.verilator.prefix / "include")]
        self.identity = digest(self.compiler.version, self.verilator.version, *self.command)

    def verilate(self, folder: Path, top: str, arguments: Sequence[str]) -> None:
        run_tool(
            f"Verilating {top}",
            [self.verilator.program, *arguments],
            folder / "verilator.log",
            self.verilator.environment,
            failure=RejectedDesignError,
        )

    def compile_model(self, folder: Path, flags: list[str], level: str) -> list[Path]:
        """Every object that the Verilated model in `folder` needs, the shared ones included."""
        listing = (folder / "model" / "Vtop_classes.mk").read_text(encoding="utf-8")
        runtime = re.findall(r"^\s+(verilated\w*)", listing, re.MULTILINE)
        model = sorted(file.name for file in (folder / "model").glob("*.cpp"))
        # Two translation units: one for each core, yet few enough to load the headers seldom.
        units = {
            "fast": [name for name in model if "Slow" not in name],
            "slow": [name for name in model if "Slow" in name] + ["main.cpp"],
        }

        def compile_unit(name: str) -> Path:
            write_files(folder, {f"{name}.cpp": _includes(*units[name])})
            run_tool(
                "Compiling the design",
                [*self.command, level, *flags, "-include", header.result(), "-c", f"{name}.cpp"],
                folder / f"{name}.log",
            )
            return folder / f"{name}.o"

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            header = pool.submit(self._precompiled_header, level)
            shared = pool.map(self._runtime_object, runtime)
            return [*pool.map(compile_unit, units), *shared]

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

        return cached_folder("verilated", digest(self.identity, name), fill) / f"{name}.o"

    def _precompiled_header(self, level: str) -> Path:
        """One for each level of optimisation: g++ 12 crashes on a header made at another."""

        def fill(folder: Path) -> None:
            write_files(folder, {"common.h": _includes(*_COMMON_HEADERS)})
            command = [*self.command, level, "-x", "c++-header", "common.h", "-o", "common.h.gch"]
            run_tool("Compiling Verilator's headers (needed once)", command, folder / "compile.log")

        key = digest(self.identity, level, *_COMMON_HEADERS)
        return cached_folder("verilated", key, fill) / "common.h"


def _includes(*names: str) -> str:
    return "".join(f'#include "{name}"\n' for name in names)
