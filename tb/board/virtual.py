"""A board's Verilated top behind a pseudo-terminal, which a host opens as it would a real port."""

import itertools
import os
import re
import struct
import subprocess
import tempfile
import tty
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, Self

from bittrue.base.cache import cached_folder, digest
from bittrue.errors import ExecutionError, InputError
from bittrue.rtlgen.board.design import BoardTop, Wiring
from bittrue.rtlgen.board.programmable import ProgrammableBoard
from bittrue.rtlgen.board.sdram import CONTROLLER_FILE
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.synth.yosys import Sources
from bittrue.tb.board.faults import Faults, faulty_design, ram_cell
from bittrue.tb.board.sdram_faults import SOUND, chip_settings
from bittrue.tb.sources import HARNESS, write_files
from bittrue.tb.verilator.toolchain import VERILATOR_FLAGS, Toolchain, random_start

_PANEL = struct.Struct("4Q")
_CYCLES_PER_BYTE = 16  # more than a checksum takes
_LEVEL = "-O2"
_DUT_FLAGS = ["--no-assert", "-Wno-ENUMVALUE"]  # an FPGA has no assertions


class Panel(NamedTuple):
    """What can be seen without the link, no older than the last byte that the host has read."""

    cycles: int
    leds: int  # a bit for each that is lit
    runs: int
    damaged: int  # bytes that Noise has hit


class VirtualBoard:
    """Leaving the `with` block raises ExecutionError if an assertion in the RTL has failed.

    To the host that looks like an unplugged cable. The clock slows to a crawl while the board has
    nothing to do, and otherwise runs as fast as it can, which is slower than a real one.
    """

    port: str

    def __init__(self, board: BoardTop, faults: Faults | None = None, seed: int = 0) -> None:
        if board.wiring.pll != Wiring.pll:
            raise InputError(f"a virtual board cannot simulate the PLL {board.wiring.pll}")
        faults = faults or Faults()
        self._design = faulty_design(board, faults)
        settings = [*_board_settings(board, faults), *_fault_settings(board, faults, seed)]
        self._arguments = [*random_start(seed), *(f"{name}={value}" for name, value in settings)]

    def __enter__(self) -> Self:
        program = build(self._design)
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            write_files(self._folder, self._design.images)
            (self._folder / "panel").write_bytes(bytes(_PANEL.size))
            self._process = stack.enter_context(self._start(program))
            stack.callback(self._process.kill)
            assert self._process.stdout
            self._said = ""
            while (line := self._process.stdout.readline()) != "ready\n":
                if not line:
                    raise self._failure()
                self._said += line
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._stack:
            self._said += self._process.communicate()[0]
        if self._process.returncode and (kind is None or issubclass(kind, Exception)):
            raise self._failure()

    @property
    def panel(self) -> Panel:
        return Panel(*_PANEL.unpack((self._folder / "panel").read_bytes()))

    def _start(self, program: Path) -> subprocess.Popen[str]:
        """The child holds both ends: one so that a host may close the port, and open it again."""
        ours, theirs = os.openpty()
        try:
            tty.setraw(theirs)
            os.set_blocking(ours, False)
            self.port = os.ttyname(theirs)
            return subprocess.Popen(
                [program, f"terminal={ours}", *self._arguments],
                cwd=self._folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(ours, theirs),
                start_new_session=True,  # Ctrl-C is for the host, and must not look like an unplug
                encoding="utf-8",
                errors="replace",
            )
        finally:
            os.close(ours)
            os.close(theirs)

    def _failure(self) -> ExecutionError:
        found = re.search(r"%(?:Error|Fatal): (.*)", self._said)
        why = found[1] if found else f"exit status {self._process.wait()}"
        return ExecutionError(f"the virtual board stopped: {why}")


def build(design: Design | Sources) -> Path:
    """The program for a board's top, as RTL or as a netlist. Memory images play no part."""
    tools = Toolchain()
    harness = sorted((HARNESS / "board").iterdir())
    files = {**design.sources, **{file.name: file.read_text(encoding="utf-8") for file in harness}}
    arguments = [*VERILATOR_FLAGS, "-O3", "--top-module", design.top, "cells.vlt", *design.sources]
    has_sdram = CONTROLLER_FILE in design.sources
    arguments += [] if isinstance(design, Design) or has_sdram else _DUT_FLAGS
    flags = ["-Imodel", *(["-DBT_SDRAM"] if has_sdram else [])]

    def fill(folder: Path) -> None:
        write_files(folder, files)
        tools.verilate(folder, design.top, arguments)
        tools.link(folder, tools.compile_model(folder, flags, _LEVEL))

    key = digest(tools.identity, _LEVEL, *arguments, *itertools.chain(*files.items()))
    return cached_folder("board", key, fill) / "simulator"


def _board_settings(board: BoardTop, faults: Faults) -> Iterator[tuple[str, object]]:
    wiring, memories = board.wiring, board.memories
    yield "clock_hz", wiring.clock_hz * (1 + faults.clock_error)
    yield "leds", wiring.leds
    yield "leds_active_low", int(wiring.leds_active_low)
    yield "button_active_low", int(wiring.button_active_low)
    yield "longest_run", board.longest_run
    yield "longest_request", _CYCLES_PER_BYTE * max(each.words * each.width for each in memories)


def _fault_settings(board: BoardTop, faults: Faults, seed: int) -> Iterator[tuple[str, object]]:
    for n, (wire, noise) in enumerate([("to_board", faults.to_board), ("to_host", faults.to_host)]):
        yield f"{wire}.seed", (2 * seed + n) % 2**53
        for name, value in asdict(noise).items():
            values = value if name.endswith("_at") else [value]
            yield from ((f"{wire}.{name}", each) for each in values)
    for what, moment in [("reset", faults.reset), ("unplug", faults.unplug)]:
        if moment:
            if moment.event == "run" and board.wiring.leds < 3:
                raise InputError("runs are counted on the third LED, which this board lacks")
            yield from ((f"{what}.{name}", value) for name, value in asdict(moment).items())
    if isinstance(board, ProgrammableBoard):
        yield "sdram.seed", seed % 2**53
        for name, value in chip_settings(board.controller, faults.sdram):
            yield f"sdram.{name}", value
    elif faults.sdram != SOUND:
        raise InputError("this design has no SDRAM to put a fault in")
    if faults.stuck:
        instance, row = ram_cell(board, faults.stuck)
        yield "stuck.scope", f"TOP.{board.design.top}.{instance}"
        yield "stuck.row", row
        yield "stuck.bit", faults.stuck.bit % 8
        yield "stuck.value", faults.stuck_at
