"""Read a design's ports from the syntax tree that Verilator writes as JSON."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bittrue.tb.dut.ports import Port

Json = dict[str, Any]


class PortTree:
    """Verilator's JSON, in which nodes refer to each other by address."""

    def __init__(self, root: Json, probe: str) -> None:
        """`probe` is the top module, which instantiates the design as bt_dut."""
        self._nodes: dict[str, Json] = {}
        pending = [root]
        for node in pending:
            self._nodes[node["addr"]] = node
            pending += [each for part in node.values() if isinstance(part, list) for each in part]
        self._probe = next(each for each in root["modulesp"] if each["name"] == probe)

    def ports(self) -> Iterator[tuple[str, Port]]:
        cells = {each["name"]: self._nodes[each["modp"]] for each in children(self._probe, "CELL")}
        for variable in children(cells["bt_dut"], "VAR"):
            if (name := variable["name"]) in cells and variable["varType"] == "IFACEREF":
                yield from self._members(name, self._nodes[variable["dtypep"]], cells[name])
            elif (direction := variable.get("direction", "NONE")) != "NONE":
                yield name, self._port(direction, variable)

    def _members(self, name: str, kind: Json, interface: Json) -> Iterator[tuple[str, Port]]:
        modports = [
            m for m in children(interface, "MODPORT") if m["name"] == kind.get("modportName")
        ]
        ways = {each["name"]: each.get("direction") for m in modports for each in m["varsp"]}
        for variable in children(interface, "VAR"):
            member = f"{name}.{variable['name']}"
            if variable.get("direction") == "INPUT":
                yield member, replace(self._port("input", variable), declared="port")
            elif way := ways.get(variable["name"]):
                yield member, self._port(way, variable)
            elif not (modports or variable.get("isParam")):
                yield member, self._port("either", variable)

    def _port(self, direction: str, variable: Json) -> Port:
        kind, indices = self._plain(variable["dtypep"]), []
        while kind["type"] == "UNPACKARRAYDTYPE":
            indices.append(_span(kind["declRange"]))
            kind = self._plain(kind["refDTypep"])
        inner = kind
        while inner["type"] == "PACKARRAYDTYPE":
            inner = self._plain(inner["refDTypep"])
        element = self._bits(inner) if indices or inner is not kind else 0
        signed = bool(kind.get("signed"))
        return Port(direction.lower(), self._bits(kind), element, tuple(indices), signed)

    def _plain(self, address: str) -> Json:
        kind = self._nodes[address]
        is_alias = kind["type"] in ("REFDTYPE", "ENUMDTYPE", "MEMBERDTYPE", "PARAMTYPEDTYPE")
        return self._plain(kind.get("refDTypep") or kind["dtypep"]) if is_alias else kind

    def _bits(self, kind: Json) -> int:
        if kind["type"] == "BASICDTYPE" and kind["keyword"] not in ("real", "string", "chandle"):
            return len(_span(kind.get("range", "0:0")))
        if kind["type"] == "PACKARRAYDTYPE":
            return len(_span(kind["declRange"])) * self._bits(self._plain(kind["refDTypep"]))
        if kind["type"] in ("STRUCTDTYPE", "UNIONDTYPE") and kind.get("packed"):
            sizes = [self._bits(self._plain(member["addr"])) for member in kind["membersp"]]
            return sum(sizes) if kind["type"] == "STRUCTDTYPE" else max(sizes)
        return 0


def children(module: Json, kind: str) -> list[Json]:
    return [each for each in module.get("stmtsp", []) if each["type"] == kind]


def _span(text: str) -> range:
    """Parse "[left:right]" into indices from left to right, the order in which arrays connect."""
    left, right = map(int, text.strip("[]").split(":"))
    return range(left, right + 1) if left <= right else range(left, right - 1, -1)
