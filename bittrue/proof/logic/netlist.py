"""A design as Yosys elaborates it: word-level cells, before any optimization."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bittrue.base import files
from bittrue.base.progress import Status
from bittrue.errors import InputError, ToolError
from bittrue.rtlgen.synth import yosys
from bittrue.rtlgen.synth.yosys import Sources

Net = int | str  # a wire's number, or the constant "0", "1", "x" or "z"
Nets = tuple[Net, ...]

_STEPS = ("proc -noopt", "bmuxmap", "demuxmap", "bwmuxmap", "async2sync", "dffunmap", "opt_clean")
_OUTPUTS = ("Y", "Q", "RD_DATA")
_IGNORED = ("$scopeinfo", "$print", "$check")


@dataclass(frozen=True, eq=False)
class Cell:
    kind: str
    name: str
    parameters: Mapping[str, str]
    ports: Mapping[str, Nets]

    def number(self, parameter: str) -> int:
        return int(self.parameters.get(parameter) or "0", 2)

    @property
    def output(self) -> Nets:
        return next((self.ports[name] for name in _OUTPUTS if name in self.ports), ())


@dataclass
class Module:
    """A flattened module. An unpacked array has its first element in the highest bits."""

    name: str
    inputs: dict[str, Nets] = field(default_factory=dict)
    outputs: dict[str, Nets] = field(default_factory=dict)
    signals: dict[str, Nets] = field(default_factory=dict)  # named as in "u_input.ready_o"
    cells: list[Cell] = field(default_factory=list)


class Netlist:
    def __init__(self, design: Sources, status: Status, hierarchy: bool) -> None:
        flags = "--ignore-assertions --ignore-timing" + " --keep-hierarchy" * hierarchy
        steps = [*_STEPS, "memory_collect", f"write_json {yosys.NETLIST}"]
        try:
            folder = yosys.run_script(design, steps, status, flags)
        except ToolError as error:
            if located := re.search(r"(\S+:\d+):\d+: error: (.*) \(log", str(error)):
                raise InputError(f"Yosys cannot read {located[1]}: {located[2]}") from None
            raise
        try:
            netlist = json.loads(files.read_text(folder / yosys.NETLIST))
        except json.JSONDecodeError as error:
            raise ToolError(f"Yosys wrote a netlist that is not valid JSON: {error}") from None
        self._modules: dict[str, Any] = netlist["modules"]

    def children(self, top: str) -> dict[str, Module]:
        """Return what the top instantiates, by instance name. It needs the hierarchy kept."""
        below = {full.partition(f"${top}.")[2]: full for full in self._modules}
        own = {path: full for path, full in below.items() if path and "." not in path}
        return {path: _Flattener(self._modules).flattened(full) for path, full in own.items()}

    def instances(self, name: str) -> list[Module]:
        """Return each instance of a module, but only one of any that are alike."""
        found = {}
        for full in (each for each in self._modules if each.partition("$")[0] == name):
            module = _Flattener(self._modules).flattened(full)
            shape = [(cell.kind, cell.parameters, cell.ports) for cell in module.cells]
            found[repr((shape, module.inputs, module.outputs))] = module
        return list(found.values())


class _Flattener:
    def __init__(self, modules: Mapping[str, Any]) -> None:
        self._modules = modules
        self._joined: dict[tuple[str, Net], tuple[str, Net]] = {}
        self._numbers: dict[tuple[str, Net], int] = {}

    def flattened(self, name: str) -> Module:
        scopes, result = list(self._scopes(name, "")), Module(name.partition("$")[0])
        for port, found in self._modules[name]["ports"].items():
            side = result.inputs if found["direction"] == "input" else result.outputs
            side[port] = self._nets("", found["bits"])
        for path, module in scopes:
            for net, found in module["netnames"].items():
                if not found["hide_name"]:
                    result.signals[path + net] = self._nets(path, found["bits"])
            for own, cell in module["cells"].items():
                if cell["type"] not in self._modules and cell["type"] not in _IGNORED:
                    ports = {k: self._nets(path, v) for k, v in cell["connections"].items()}
                    result.cells.append(Cell(cell["type"], path + own, cell["parameters"], ports))
        return result

    def _scopes(self, name: str, path: str) -> Iterator[tuple[str, Any]]:
        yield path, self._modules[name]
        for own, cell in self._modules[name]["cells"].items():
            if inner := self._modules.get(cell["type"]):
                below = f"{path}{own}."
                for port, bits in cell["connections"].items():
                    for ours, theirs in zip(bits, inner["ports"][port]["bits"], strict=False):
                        a, b = self._root(path, ours), self._root(below, theirs)
                        if a != b:
                            self._joined.update({a: b} if isinstance(b[1], str) else {b: a})
                yield from self._scopes(cell["type"], below)

    def _root(self, path: str, net: Net) -> tuple[str, Net]:
        found = ("" if isinstance(net, str) else path, net)
        while found in self._joined:
            found = self._joined[found]
        return found

    def _nets(self, path: str, bits: Sequence[Net]) -> Nets:
        roots = (self._root(path, each) for each in bits)
        numbers = self._numbers
        return tuple(
            root[1] if isinstance(root[1], str) else numbers.setdefault(root, len(numbers))
            for root in roots
        )
