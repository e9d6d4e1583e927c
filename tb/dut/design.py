"""A user's own RTL, read as a design that the bench can drive."""

import contextlib
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bittrue.base import files, overwrite_guard
from bittrue.errors import InputError, ToolError
from bittrue.golden.importers.toml.ports import Ports, identifier
from bittrue.rtlgen.emit.design import Design
from bittrue.tb.dut.adapter import ADAPTER, Port, adapt
from bittrue.tb.verilator.tools import find_verilator

SOURCE_SUFFIXES = (".sv", ".v", ".svh", ".vh")
_LEVELS_UP = 3  # how many "../" a path in the design may start with
_PORT = re.compile(r"VL_(IN|OUT|INOUT)(?:8|16|64|W)?\(&(?:__SYM__)?(\w+),(\d+),(\d+)")


@dataclass(frozen=True, kw_only=True)
class DutDesign(Design):
    """It is held to its protocol, and to nothing that only generated designs promise."""

    module: str  # the user's top; `top` is the adapter around it
    folders: tuple[Path, ...]  # where the files that it opens are looked for, in order


@dataclass(frozen=True)
class Dut:
    """A user's design, as Verilator read it."""

    top: str
    interface: str
    ports: Mapping[str, Port]
    sources: Mapping[str, str]
    folders: tuple[Path, ...]
    warnings: Sequence[str]
    max_cycles: int | None = None  # for one sample, if the user gave a limit

    def design(
        self, inputs: Sequence[int], outputs: Sequence[int], images: Mapping[str, str], limit: int
    ) -> DutDesign:
        """For tensors of these sizes. A file of the user's goes before the image of its name."""
        for key, size in (("x_addr", sum(inputs)), ("y_addr", sum(outputs))):
            if key in self.ports and size > 2 ** self.ports[key].bits:
                raise InputError(
                    f"{self.top}'s {key} has {self.ports[key].bits} bits, too few for {size} bytes"
                )
        theirs = {name for name in images for folder in self.folders if (folder / name).exists()}
        return DutDesign(
            top=ADAPTER,
            module=self.top,
            folders=self.folders,
            sources=self.sources,
            images={name: text for name, text in images.items() if name not in theirs},
            x_address_bits=sum(inputs).bit_length(),
            y_address_bits=sum(outputs).bit_length(),
            input_bytes=sum(inputs),
            output_bytes=sum(outputs),
            cycle_limit=limit,
            state_signal=None,
            state_names=(),
            interface=self.interface,
            input_packets=tuple(inputs),
            output_packets=tuple(outputs),
        )


def read_rtl(paths: Sequence[Path], top: str, ports: Ports) -> Dut:
    """The sources become one preprocessed text, so that an edit to an included file rebuilds."""
    identifier("the top", top)
    for path in paths:
        if path.suffix not in SOURCE_SUFFIXES:
            raise InputError(f"{path} is not a Verilog source ({', '.join(SOURCE_SUFFIXES)})")
        files.read_bytes(path)
    parents = list(dict.fromkeys([Path(), *(path.parent for path in paths)]))
    named = [f"./{path}" if str(path)[0] in "+-" else str(path) for path in paths]
    text, _ = _verilate(["-E", *(f"-I{parent}" for parent in parents), *named])
    for name in set(re.findall(r'^`line \d+ "(.*)" 1$', text, re.MULTILINE)):  # each file entered
        overwrite_guard.check(Path(name), reading=True)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "own.sv").write_text(text, encoding="utf-8")
        flags = ["--cc", "--assert", "-Wall", "-Wno-DECLFILENAME", "--timescale", "1ns/1ns"]
        flags += ["--prefix", "Vtop", "--Mdir", ".", "--top-module", top]
        _, log = _verilate([*flags, "own.sv"], folder)
        header = Path(folder, "Vtop.h").read_text(encoding="utf-8")
    found = {
        _decoded(name): Port(way.lower().replace("inout", "in/out") + "put", int(hi) - int(lo) + 1)
        for way, name, hi, lo in _PORT.findall(header)
    }
    interface, matched, adapter = adapt(top, found, ports)
    warned = re.findall(r"^%Warning-(\w+): (.+?:\d+):\d+: (.*)", log, re.MULTILINE)
    return Dut(
        top,
        interface,
        matched,
        {"own.sv": text, "adapter.sv": adapter},
        tuple(parent.resolve() for parent in parents),
        [f"{place}: {what} [{code}]" for code, place, what in warned],
    )


def working_folder(root: Path, folders: Sequence[Path]) -> Path:
    """Where under `root` to run, with room above it for what lies above `folders`."""
    return root.joinpath(*[".bittrue"] * (_LEVELS_UP + 1)) if folders else root


def link_files(working: Path, folders: Sequence[Path]) -> None:
    """Lets relative paths from `working` reach what they would from any of `folders`."""
    for folder in folders:
        levels = zip(
            [working, *working.parents[:_LEVELS_UP]], [folder, *folder.parents], strict=False
        )
        for here, there in levels:
            _link(here, there)


def _link(here: Path, there: Path) -> None:
    with contextlib.suppress(OSError):  # the simulator names a file that it then cannot open
        for entry in there.iterdir():
            place = here / entry.name
            if place.is_symlink():
                continue
            if place.is_dir():
                _link(place, entry)
            elif not place.exists():
                place.symlink_to(entry)


def _verilate(arguments: Sequence[str], folder: str | None = None) -> tuple[str, str]:
    verilator = find_verilator()
    result = subprocess.run(
        [verilator.program, "--quiet", "--no-timing", "-Wno-fatal", *arguments],
        cwd=folder,
        env=verilator.environment,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if error := re.search(r"^%Error[\w-]*: (.*)", result.stderr, re.MULTILINE):
        raise InputError(re.sub(r"(:\d+):\d+:", r"\1:", error[1], count=1))
    if result.returncode:
        raise ToolError(f"Verilator ended with status {result.returncode}.")
    return result.stdout, result.stderr


def _decoded(name: str) -> str:
    """Verilator writes "$" and a second underscore by their codes."""
    return re.sub(r"__0([0-9A-Fa-f]{2})", lambda code: chr(int(code[1], 16)), name)
