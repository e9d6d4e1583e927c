"""A user's RTL (the DUT), read from its sources and bound to a target's tensors."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bittrue.base import files
from bittrue.errors import InputError
from bittrue.golden.importers.toml.ports import Ports
from bittrue.rtlgen.synth.parts import Part
from bittrue.tb.dut import design_file, verilog, vhdl, wrapper
from bittrue.tb.dut.binding import Binding
from bittrue.tb.dut.design_file import DesignFile
from bittrue.tb.dut.ports import Elaborated
from bittrue.tb.dut.ports_table import with_interfaces
from bittrue.tb.dut_bench.job import Harness
from bittrue.tb.interfaces.packing import TensorSpec


@dataclass(frozen=True)
class Dut:
    """A user's design, and how to simulate it."""

    file: DesignFile
    found: Elaborated
    origin: Path | None  # the design file, if there is one
    folders: tuple[Path, ...]  # where the files that it opens are looked for, in order
    opened: Mapping[str, bytes]  # data files that it names, DPI sources and any coroutine
    simulator: str = "verilator"
    max_cycles: int | None = None  # for one sample, if the user gave a limit
    coverage: str | None = None
    netlist: Part | None = None  # if set, simulate its netlist for this part

    @property
    def top(self) -> str:
        return str(self.file.top)

    def blamed(self) -> AbstractContextManager[None]:
        return files.blaming(self.origin) if self.origin else nullcontext()

    def bind(
        self, tensors: Mapping[str, TensorSpec], images: Mapping[str, str], packed: bool = False
    ) -> "DutDesign":
        """Connect the ports to the tensors. `packed` is for synthesis.

        A memory image is left out if the user has a file of the same name.
        """
        with self.blamed():
            binding = Binding(self.file, self.found.ports, tensors, packed)
        wrap = vhdl.wrapper if self.file.is_vhdl else wrapper.wrapper
        theirs = {name for name in images for folder in self.folders if (folder / name).exists()}
        return DutDesign(
            self,
            binding.harness,
            wrap(self.file, self.found, binding.connections),
            {name: text for name, text in images.items() if name not in theirs},
            binding.element_bits,
        )


@dataclass(frozen=True)
class DutDesign:
    dut: Dut
    harness: Harness
    wrapper: str
    images: Mapping[str, str]
    element_bits: Mapping[str, int]  # each tensor's element width on its port

    @property
    def sources(self) -> dict[str, str]:
        """The files that Verilator compiles: the preprocessed design and its wrapper."""
        return {verilog.SOURCE: self.dut.found.text, f"{wrapper.TOP}.sv": self.wrapper}


def read_file(paths: Sequence[Path], top: str | None) -> tuple[DesignFile, Path | None]:
    """Make a design file from `paths`: sources and file lists, or one design file."""
    origin = next((path for path in paths if path.suffix.lower() == ".toml"), None)
    if origin and paths[1:]:
        raise InputError(f"{origin} lists the design's sources, so give it alone")
    design = design_file.read(origin) if origin else DesignFile(sources=tuple(map(str, paths)))
    return design_file.expanded(design if top is None else replace(design, top=top)), origin


def elaborated(design: DesignFile, origin: Path | None) -> Dut:
    found = (vhdl if design.is_vhdl else verilog).elaborate(design)
    folders = [*verilog.search_path(design), *([origin.parent] if origin else [])]
    simulator = "ghdl" if design.is_vhdl else Dut.simulator
    resolved = tuple(each.resolve() for each in folders)
    opened = {name: files.read_bytes(path) for name, path in _named_files(found.text, resolved)}
    others = [*design.dpi, *(table["file"] for table in design.interface if "file" in table)]
    opened |= {str(Path(name).absolute()): files.read_bytes(Path(name)) for name in others}
    return Dut(design, found, origin, resolved, opened, simulator)


def _named_files(text: str, folders: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    for name in sorted(set(re.findall(r'"([^"\n\0]{1,255})"', re.sub(r"(?m)^`line .*", "", text)))):
        if found := [folder / name for folder in folders if os.path.isfile(folder / name)]:  # noqa: PTH113 - it never raises
            yield name, found[0]


def with_ports_table(dut: Dut, ports: Ports) -> DesignFile:
    """Return the DUT's design file, adding the default interfaces if it lists none."""
    return dut.file if dut.file.interface else with_interfaces(dut.file, dut.found.ports, ports)
