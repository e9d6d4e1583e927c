"""What Verilator makes of some sources: the lines in use, the parameters, the ports, the C++."""

import itertools
import json
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bittrue.base.cache import cached_folder, digest
from bittrue.tb.sources import write_files
from bittrue.tb.verilator.toolchain import Toolchain

Parameters = tuple[tuple[str, str], ...]  # names and SystemVerilog literals


class Port(NamedTuple):
    is_input: bool
    width: int  # of one element
    elements: int  # 0 unless it is an unpacked array

    @property
    def bits(self) -> int:
        return self.width * max(self.elements, 1)


@dataclass(frozen=True)
class Elaboration:
    lines: set[tuple[str, int]]  # those that the parameters leave in use
    instances: set[tuple[str, Parameters]]  # a module, and one set of values that it is given
    nesting: set[tuple[str, str]]  # a module, and one that it instantiates
    ports: dict[str, Port]  # of the top
    widths_match: bool  # no connection extends or cuts a value


def elaborate(sources: Mapping[str, str], top: str, *flags: str) -> Elaboration:
    tools = Toolchain()
    arguments = ["--json-only", "-Wno-fatal", "--Mdir", ".", "--prefix", "V", "--top", top, *flags]

    def fill(folder: Path) -> None:
        write_files(folder, sources)
        tools.verilate(folder, top, [*arguments, *sources])

    key = digest(tools.verilator.version, *arguments, *itertools.chain(*sources.items()))
    folder = cached_folder("elaborated", key, fill)
    files = json.loads((folder / "V.tree.meta.json").read_bytes())["files"]
    text = (folder / "V.tree.json").read_text(encoding="utf-8")
    tree, places = json.loads(text), set(re.findall(r'"loc": ?"(\w+),(\d+):', text))
    modules = {each["addr"]: each for each in tree["modulesp"] if each["type"] == "MODULE"}
    types = {each["addr"]: each for each in tree["miscsp"][0]["typesp"]}
    own = next(each for each in modules.values() if each["origName"] == top)
    return Elaboration(
        lines={(files[key]["filename"], int(line)) for key, line in places},
        instances={(each["origName"], _parameters(each)) for each in modules.values()},
        nesting={
            (each["origName"], modules[cell["modp"]]["origName"])
            for each in modules.values()
            for cell in _cells(each)
        },
        ports={
            each["name"]: Port(each["direction"] == "INPUT", *_size(types, each["dtypep"]))
            for each in own["stmtsp"]
            if each.get("direction") in ("INPUT", "OUTPUT")
        },
        widths_match="port connection"
        not in (folder / "verilator.log").read_text(encoding="utf-8"),
    )


def model_digest(sources: Mapping[str, str], top: str, arguments: Sequence[str]) -> str:
    """Return a digest of Verilator's C++. It raises RejectedDesignError if there is none."""
    with tempfile.TemporaryDirectory() as name:
        write_files(folder := Path(name), sources)
        Toolchain().verilate(folder, top, [*arguments, *sources])
        written = sorted(p for p in (folder / "model").iterdir() if p.suffix in (".cpp", ".h"))
        return digest(*(path.read_bytes() for path in written))


def _parameters(module: Any) -> Parameters:
    """Leave out the names of memory images, which change no logic."""
    given = (each for each in module["stmtsp"] if each.get("varType") == "GPARAM")
    values = ((each["name"], each["valuep"][0]["name"]) for each in given)
    return tuple(pair for pair in values if not pair[0].startswith("Image"))


def _cells(node: Any) -> Iterator[Any]:
    if node["type"] == "CELL":
        yield node
    elif node["type"] in ("MODULE", "BEGIN", "GENBLOCK"):
        for child in (*node.get("stmtsp", ()), *node.get("itemsp", ())):
            yield from _cells(child)


def _size(types: Mapping[str, Any], address: str) -> tuple[int, int]:
    """Return a type's width, and its number of unpacked elements."""
    kind = types[address]
    if "membersp" in kind:
        return sum(_size(types, each["dtypep"])[0] for each in kind["membersp"]), 0
    left, right = re.findall(r"-?\d+", kind.get("declRange") or kind.get("range", "0:0"))
    count = abs(int(left) - int(right)) + 1
    if kind["type"] == "BASICDTYPE":
        return count, 0
    width = _size(types, kind["refDTypep"])[0]
    return (width, count) if kind["type"] == "UNPACKARRAYDTYPE" else (width * count, 0)
