"""nextpnr's step: from cells to a placed, routed and timed design, cached by its content."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bittrue.base import files
from bittrue.base.cache import cached_folder, digest
from bittrue.base.progress import Status, silent
from bittrue.errors import ToolError
from bittrue.rtlgen.synth import yowasp
from bittrue.rtlgen.synth.fit import check_fit
from bittrue.rtlgen.synth.parts import Part, Usage, usage
from bittrue.rtlgen.synth.yosys import NETLIST, Mapped

LOG = "nextpnr.log"
_REPORT = "timing.json"
_UTILISATION = re.compile(r"^Info: \s+(\w+): +(\d+)/ *\d+ +\d+%$", re.MULTILINE)
# Yosys names a cell after a signal near it, followed by the cells and pins on the way there.
_GENERATED_SUFFIX = re.compile(r"(_(TRELLIS|SB|LUT4|CCU2C|PFUMX|L6MUX21|MULT18X18D|DP16KD)|\$).*")


@dataclass(frozen=True)
class CriticalPath:
    start: str
    end: str
    logic_ns: float  # with clock-to-output and setup
    routing_ns: float


@dataclass(frozen=True)
class Routed:
    used: Usage
    fmax_mhz: float
    timed_mhz: float  # the clock that nextpnr aimed for
    critical_path: CriticalPath
    folder: Path


def place_and_route(
    mapped: Mapped,
    part: Part,
    options: Sequence[str],
    status: Status = silent,
    inputs: Mapping[str, bytes] | None = None,
) -> Routed:
    """Missing the clock is no error. A design that does not fit is an InputError."""
    tool, inputs = part.family.router, inputs or {}
    assert tool is not None
    estimate = usage(mapped.cells, part.family.mapped)
    check_fit(mapped.top, estimate, part)
    arguments = [*part.device, "--package", part.package, "--json", NETLIST, "--report", _REPORT]
    arguments += [*options, "--timing-allow-fail"]

    def used(folder: Path) -> Usage:
        cells = {cell: int(n) for cell, n in _UTILISATION.findall(files.read_text(folder / LOG))}
        return estimate | usage(cells, part.family.placed)

    def fill(folder: Path) -> None:
        shutil.copy(mapped.folder / NETLIST, folder)
        files.write_all(folder, inputs)
        try:
            yowasp.run(tool, arguments, folder / LOG, status)
        except ToolError:
            check_fit(mapped.top, used(folder), part)  # packing can add the LUTs that overflow
            raise
        (folder / NETLIST).unlink()

    key = digest(yowasp.version(tool), mapped.folder.name, *arguments, *inputs.values())
    folder = cached_folder("nextpnr", key, fill)
    return Routed(used(folder), *read_timing(json.loads(files.read_text(folder / _REPORT))), folder)


def read_timing(report: Mapping[str, Any]) -> tuple[float, float, CriticalPath]:
    """Fmax, the goal, and the slowest path. The report also has paths to pins and tied clocks."""
    (clock,) = (name for name in report["fmax"] if "clk" in name)
    steps: Sequence[Mapping[str, Any]] = next(
        path["path"]
        for path in report["critical_paths"]
        if path["from"] == path["to"] == f"posedge {clock}"
    )
    wires = [step for step in steps if step["type"] == "routing"]
    routing = sum(wire["delay"] for wire in wires)
    path = CriticalPath(
        start=_plain(wires[0]["from"]["cell"]),
        end=_plain(wires[-1]["to"]["cell"]),
        logic_ns=round(sum(step["delay"] for step in steps) - routing, 2),
        routing_ns=round(routing, 2),
    )
    timing = report["fmax"][clock]
    return round(timing["achieved"], 2), timing["constraint"], path


def _plain(cell: str) -> str:
    return _GENERATED_SUFFIX.sub("", cell) or cell
