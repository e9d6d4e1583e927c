"""Finding Verilator and a C++ compiler, and running them with their output in a log."""

import functools
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bittrue.base import progress
from bittrue.errors import ToolError
from bittrue.tb.verilator import conda

OLDEST_VERILATOR = "5.036"  # cocotb's main program does not compile against an older one
_PINNED = os.environ.get("BITTRUE_VERILATOR")  # a version to fetch, whatever is on PATH
_SPECS = (f"verilator={_PINNED}" if _PINNED else f"verilator>={OLDEST_VERILATOR}", "lz4-c", "zlib")
_PACKAGES = ("verilator", "lz4-c", "zlib", "libstdcxx", "libgcc", "libzlib")


@dataclass(frozen=True)
class Verilator:
    program: Path
    root: Path
    version: str
    prefix: Path | None = None  # the conda environment that holds lz4 and zlib, for FST waves

    @property
    def environment(self) -> Mapping[str, str]:
        # Verilator's own wrapper script finds its root unaided, and may be misled if told it.
        return {**os.environ, "VERILATOR_ROOT": str(self.root)} if self.prefix else os.environ


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str


def find_verilator() -> Verilator:
    """A new enough Verilator on PATH, or else conda-forge's."""
    return _verilator_on_path() or _conda_verilator(conda.install(_SPECS, keep=_PACKAGES))


def installed_verilator() -> Verilator | None:
    """As `find_verilator`, but it fetches nothing."""
    if found := _verilator_on_path():
        return found
    prefix = conda.installed(_SPECS, _PACKAGES)
    return _conda_verilator(prefix) if prefix else None


def _verilator_on_path() -> Verilator | None:
    if not _PINNED and (found := shutil.which("verilator")):
        version = ask(found, "--version")
        number = re.match(r"Verilator (\d+\.\d+)", version)
        if number and float(number[1]) >= float(OLDEST_VERILATOR):
            program = Path(found).absolute()
            if (program.parent.parent / "conda-meta").is_dir():
                return _conda_verilator(program.parent.parent)
            return Verilator(program, Path(ask(found, "--getenv", "VERILATOR_ROOT")), version)
    return None


def _conda_verilator(prefix: Path) -> Verilator:
    program = prefix / "bin" / "verilator_bin"  # bin/verilator would need perl
    return Verilator(program, prefix / "share" / "verilator", ask(program, "--version"), prefix)


def find_compiler() -> Compiler:
    """The compiler that $CXX names, or else the first usual one on PATH."""
    if chosen := shlex.split(os.environ.get("CXX", "")):
        if not (found := shutil.which(chosen[0])):
            raise ToolError(f"The C++ compiler that CXX names, {chosen[0]!r}, was not found.")
    elif not (found := shutil.which("c++") or shutil.which("g++") or shutil.which("clang++")):
        raise ToolError("Simulating RTL needs a C++ compiler: install g++ or clang++, or set CXX.")
    command = (str(Path(found).absolute()), *chosen[1:])
    return Compiler(command, ask(*command, "--version"))


def run_tool(
    task: str,
    command: Sequence[str | Path],
    log: Path,
    environment: Mapping[str, str] | None = None,
    failure: type[ToolError] = ToolError,
) -> None:
    """Runs `command` in the folder of `log`. `task` opens the error's sentence if it fails."""
    with log.open("w", encoding="utf-8") as output, progress.doing(task[0].lower() + task[1:]):
        print(shlex.join(map(str, command)), file=output, flush=True)
        try:
            status = subprocess.call(
                command, cwd=log.parent, env=environment, stdout=output, stderr=output
            )
        except OSError as error:
            raise ToolError(f"{task} failed: cannot run {command[0]}: {error.strerror}.") from error
    if status:
        lines = log.read_text(encoding="utf-8", errors="replace").splitlines()[1:]
        errors = (line for line in lines if re.search(r"%Error|error:", line))
        raise failure(f"{task} failed: {next(errors, f'exit status {status}')} (log: {log}).")


@functools.cache
def ask(*command: str | Path) -> str:
    """What a short query prints; nothing if the program cannot run."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError:
        return ""
    return done.stdout.strip()
