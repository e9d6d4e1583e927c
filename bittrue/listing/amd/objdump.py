"""Disassemble with llvm-objdump. Its syntax changes between releases, so the release is pinned."""

import re
import shutil
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bittrue.errors import InputError
from bittrue.isa.targets import Feature, GpuTarget
from bittrue.listing.tools import capture
from bittrue.tb.verilator import conda

LLVM_RELEASE = 22
_TIMEOUT_SECONDS = 120
_INSTRUCTION = re.compile(r"\t(.*?)\s*// ([\dA-F]+):((?: [\dA-F]{8})+)")
_SOURCE_LINE = re.compile(r"; (.+):(\d{1,9})$")


class Decoded(NamedTuple):
    address: int
    words: list[int]
    text: str  # empty if the words are no instruction
    source: tuple[str, int] | None  # the file and the line, where they change

    @property
    def end(self) -> int:
        return self.address + 4 * len(self.words)


@cache
def _tool() -> Path:
    for name in (f"llvm-objdump-{LLVM_RELEASE}", "llvm-objdump"):
        if found := shutil.which(name):
            about = capture([found, "--version"], _TIMEOUT_SECONDS).stdout
            if f"LLVM version {LLVM_RELEASE}." in about and "amdgcn" in about:
                return Path(found)
    return conda.install([f"llvm-tools {LLVM_RELEASE}.*"]) / "bin" / "llvm-objdump"


def disassemble(path: Path, addresses: range, target: GpuTarget, *, wave64: bool) -> list[Decoded]:
    """Return at least one instruction, each of which starts where the last ends."""
    features = f"+wavefrontsize{64 if wave64 else 32}"
    features += ",+real-true16" if target.has(Feature.HALF_REGISTERS) else ""
    command: list[str | Path] = [
        *(_tool(), "--disassemble", "--disassemble-zeroes", "--line-numbers", "--no-debuginfod"),
        *(f"--mcpu={target.name}", f"--mattr={features}"),
        *(f"--start-address={addresses.start}", f"--stop-address={addresses.stop}", path),
    ]
    done = capture(command, _TIMEOUT_SECONDS)
    code, source, expected = list[Decoded](), None, addresses.start
    for line in done.stdout.split("\n"):
        if found := _SOURCE_LINE.match(line):
            source = found[1], int(found[2])
        elif (found := _INSTRUCTION.match(line)) and int(found[2], 16) == expected:
            text = "" if found[1].startswith((".", "<")) or "/*" in found[1] else found[1]
            code.append(Decoded(expected, [int(w, 16) for w in found[3].split()], text, source))
            source, expected = None, code[-1].end
    if done.returncode or expected < addresses.stop:
        said = done.stderr.replace(f"'{path}': ", "").strip().partition("\n")[0]
        reason = f" ({said})" if done.returncode > 0 else ""
        raise InputError(f"llvm-objdump cannot read the code at {expected:#x}{reason}")
    return code
