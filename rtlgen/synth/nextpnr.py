"""nextpnr's step: from cells to a placed, routed and timed design, cached by its content."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bittrue import files
from bittrue.cache import cached_folder, digest
from bittrue.errors import ToolError
from bittrue.progress import Status, silent
from bittrue.rtlgen.synth import yowasp
from bittrue.rtlgen.synth.fit import check_fit
from bittrue.rtlgen.synth.parts import Part, Usage, usage
from bittrue.rtlgen.synth.yosys import NETLIST, Mapped

LOG = "nextpnr.log"
_REPORT = "timing.json"
_CLOCKS = {"clk", "aclk"}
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
    critical_path: CriticalPath
    folder: Path


def place_and_route(mapped: Mapped, part: Part, mhz: float, status: Status = silent) -> Routed:
    """Missing `mhz` is no error. A design that does not fit is an InputError."""
    tool = part.family.router
    assert tool is not None
    estimate = usage(mapped.cells, part.family.mapped)
    check_fit(mapped.top, estimate, part)
    arguments = [*part.device, "--json", NETLIST, "--report", _REPORT]
    arguments += ["--freq", str(float(mhz)), "--timing-allow-fail"]

    def used(folder: Path) -> Usage:
        cells = {cell: int(n) for cell, n in _UTILISATION.findall(files.read_text(folder / LOG))}
        return estimate | usage(cells, part.family.placed)

    def fill(folder: Path) -> None:
        shutil.copy(mapped.folder / NETLIST, folder)
        try:
            yowasp.run(tool, arguments, folder / LOG, status)
        except ToolError:
            check_fit(mapped.top, used(folder), part)  # packing can add the LUTs that overflow
            raise
        (folder / NETLIST).unlink()

    key = digest(yowasp.version(tool), mapped.folder.name, *arguments)
    folder = cached_folder("nextpnr", key, fill)
    return Routed(used(folder), *read_timing(json.loads(files.read_text(folder / _REPORT))), folder)


def read_timing(report: Mapping[str, Any]) -> tuple[float, CriticalPath]:
    """Fmax and the path that sets it. The report also has paths to pins and to tied-off clocks."""
    clock = next(name for name in report["fmax"] if _CLOCKS & set(name.split("$")))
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
    return round(report["fmax"][clock]["achieved"], 2), path


def _plain(cell: str) -> str:
    return _GENERATED_SUFFIX.sub("", cell) or cell
