"""An SDRAM chip's geometry and its controller, both from LiteDRAM."""

import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from bittrue.base import files, schema
from bittrue.base.cache import cached_folder, digest
from bittrue.base.text import pip_install
from bittrue.errors import InputError, ToolError
from bittrue.rtlgen.board.boards import Sdram

CONTROLLER_FILE = "litedram_controller.v"
POWER_UP_NS = 200_000  # the longest wait that the data sheets of SDR chips ask for

_SCRIPT = Path(__file__).with_name("litedram_script.py")
_PACKAGES = ("litedram", "litex", "migen")
_MIGEN_STYLE = (
    *("CASEINCOMPLETE", "COMBDLY", "PROCASSINIT", "UNOPTFLAT", "UNUSEDSIGNAL"),
    *("WIDTHEXPAND", "WIDTHTRUNC"),
)


class Geometry(schema.Table, frozen=True):
    """A word's address is its row, then its bank, then its column."""

    row_bits: Annotated[int, Meta(ge=11, le=13)]
    bank_bits: Literal[1, 2]
    column_bits: Annotated[int, Meta(ge=8, le=10)]
    word_bytes: Literal[1, 2, 4]

    @property
    def address_bits(self) -> int:
        return self.row_bits + self.bank_bits + self.column_bits

    @property
    def size(self) -> int:
        """In bytes."""
        return self.word_bytes << self.address_bits

    def place(self, word: int) -> str:
        above, column = divmod(word, 1 << self.column_bits)
        row, bank = divmod(above, 1 << self.bank_bits)
        return f"bank {bank}, row {row:,}, column {column:,}"


class Chip(schema.Table, frozen=True):
    geometry: Geometry
    cas_latency: int
    nanoseconds: dict[str, float]  # tRP and the like


@dataclass(frozen=True)
class Controller:
    chip: Chip
    clock_hz: int
    verilog: str  # the module litedram_controller


def generate_controller(sdram: Sdram, clock_hz: int) -> Controller:
    arguments = [str(clock_hz), str(len(sdram.dq))]

    def fill(folder: Path) -> None:
        command = [sys.executable, "-P", str(_SCRIPT), sdram.chip, *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            why = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
            raise ToolError(f"LiteDRAM failed: {why}")

    key = digest(_SCRIPT.read_bytes(), sdram.chip, *arguments, *_versions())
    folder = cached_folder("litedram", key, fill)
    facts = msgspec.json.decode(files.read_text(folder / "chip.json"))
    if known := facts.get("known"):
        raise InputError(f"sdram.chip: LiteDRAM has no {sdram.chip}; it has {', '.join(known)}")
    chip = schema.convert(facts, Chip)
    for key, pins, bits in (
        ("a", sdram.a, chip.geometry.row_bits),
        ("ba", sdram.ba, chip.geometry.bank_bits),
    ):
        if len(pins) != bits:
            raise InputError(f"sdram.{key} has {len(pins)} pins, and the {sdram.chip} has {bits}")
    waivers = "".join(f"// verilator lint_off {warning}\n" for warning in _MIGEN_STYLE)
    text = files.read_text(folder / "controller.v")
    return Controller(
        chip, clock_hz, f"// verilator lint_save\n{waivers}{text}// verilator lint_restore\n"
    )


def _versions() -> list[str]:
    try:
        return [metadata.version(package) for package in _PACKAGES]
    except metadata.PackageNotFoundError:
        install = pip_install("bittrue[sdram]")
        raise ToolError(f"a board's SDRAM needs LiteDRAM: run `{install}`") from None
