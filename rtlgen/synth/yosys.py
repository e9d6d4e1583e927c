"""Yosys's step: from a design to cells. Each result is cached by its content."""

import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bittrue.base import files
from bittrue.base.cache import cached_folder, digest
from bittrue.base.progress import Status, silent
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.synth import yowasp
from bittrue.rtlgen.synth.parts import Simulation

NETLIST = "netlist.json"
LOG = "yosys.log"


@dataclass(frozen=True)
class Sources:
    """All that Yosys needs of a design that was not generated."""

    top: str
    sources: Mapping[str, str]
    images: Mapping[str, str]


@dataclass(frozen=True)
class Mapped:
    top: str
    cells: dict[str, int]  # by type
    folder: Path  # named by its content; it holds the design, the script, NETLIST and LOG


def map_design(
    design: Design | Sources, script: str, status: Status = silent, library: str | None = None
) -> Mapped:
    """`library` declares the vendor's cells that the design instantiates."""
    steps = [script, "tee -q -o cells.json stat -json", f"write_json {NETLIST}"]
    folder = run_script(design, steps, status, library=library)
    statistics = json.loads(files.read_text(folder / "cells.json"))
    cells = statistics["modules"][f"\\{design.top}"]["num_cells_by_type"]
    return Mapped(design.top, cells, folder)


def netlist_sources(
    design: Design | Sources, how: Simulation, status: Status = silent
) -> dict[str, str]:
    """The design as Yosys understood it, in Verilog, after the models of its cells."""
    # A simulator takes a vector whose bits feed each other for a loop, so vectors are split.
    steps = [how.script, "splitnets", "opt_clean -purge", "write_verilog -noattr netlist.v"]
    netlist = run_script(design, steps, status) / "netlist.v"
    paths = [yowasp.shared_file(how.models), netlist] if how.models else [netlist]
    return {path.name: files.read_text(path) for path in paths}


def run_script(
    design: Design | Sources,
    steps: list[str],
    status: Status,
    flags: str = "",
    library: str | None = None,
) -> Path:
    """Read the design, with `flags` for slang, and return the folder that the steps ran in."""
    read = " ".join(
        filter(None, ["read_slang -j 1 -D SYNTHESIS", flags, "--top", design.top, *design.sources])
    )
    read += f" -v /share/{library}" if library else ""  # where YoWASP mounts Yosys's files
    inputs = {**design.sources, **design.images, "synth.ys": "\n".join([read, *steps, ""])}

    def fill(folder: Path) -> None:
        files.write_all(folder, {name: text.encode() for name, text in inputs.items()})
        yowasp.run("yosys", ["-s", "synth.ys"], folder / LOG, status)

    key = digest(yowasp.version("yosys"), *itertools.chain(*inputs.items()))
    return cached_folder("yosys", key, fill)
