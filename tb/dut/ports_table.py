"""The default interfaces, for a DUT with no design file: memory ports or AXI4-Stream.

A layer file's [ports] table can give the ports other names.
"""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from bittrue.errors import InputError
from bittrue.golden.importers.toml.ports import Ports
from bittrue.tb.dut.design_file import DesignFile
from bittrue.tb.dut.ports import Port, listing

# The [[interface]] tables of each default. Their `ports` map a signal to its key in [ports], or to
# "" if there is no such port.
_PROTOCOLS: dict[str, list[dict[str, Any]]] = {
    "memory": [
        {"protocol": "held", "ports": {"start": "start", "done": "done"}},
        {
            "protocol": "memory",
            "prefix": "x",
            "carries": "input",
            "preloaded": False,
            "ports": {"address": "x_addr", "read_data": "x_dout"}
            | dict.fromkeys(("enable", "write", "write_data"), ""),
        },
        {
            "protocol": "memory",
            "prefix": "y",
            "carries": "output",
            "ports": {"address": "y_addr", "write": "y_we", "write_data": "y_din"}
            | dict.fromkeys(("enable", "read_data"), ""),
        },
    ],
    "axis": [
        {
            "protocol": "stream",
            "prefix": prefix,
            "carries": tensor,
            "ports": {role: f"{prefix}t{role}" for role in ("valid", "ready", "data", "last")},
        }
        for prefix, tensor in (("s_axis_", "input"), ("m_axis_", "output"))
    ],
}
_OPTIONAL = "s_axis_tlast"  # a design may count its input beats instead
_QUALIFIERS = ("s_axis_tkeep", "s_axis_tstrb")
_AMBA_NAMES = {"clk": "aclk", "rst_n": "aresetn"}


def _keys(protocol: str) -> list[str]:
    return [key for table in _PROTOCOLS[protocol] for key in table["ports"].values() if key]


def with_interfaces(design: DesignFile, found: Mapping[str, Port], ports: Ports) -> DesignFile:
    given = ports.names

    def name_of(key: str) -> str:
        amba = _AMBA_NAMES.get(key, key)
        return given.get(key) or (amba if key not in found and amba in found else key)

    def evidence(protocol: str) -> tuple[int, int]:
        return len(given.keys() & _keys(protocol)), len(found.keys() & _keys(protocol))

    protocol = max(_PROTOCOLS, key=evidence)
    reset = "rst_n" if not ports.rst and (ports.rst_n or name_of("rst_n") in found) else "rst"
    wanted = ["clk", reset, *_keys(protocol)]
    if stray := given.keys() - wanted:
        raise InputError(f"[ports] mixes the two protocols: {min(stray)} is not a {protocol} port")
    names = {k: name_of(k) for k in wanted if k != _OPTIONAL or k in given or k in found}
    if missing := [name for name in names.values() if name not in found]:
        raise InputError(
            f"{design.top} has no port {', '.join(missing)}. {listing(found)}. Map them under "
            "[ports] in the target's .toml, or write a design file with `bittrue draft`"
        )
    tables = [
        {**table, "ports": {role: names.get(key, "") for role, key in table["ports"].items()}}
        for table in _PROTOCOLS[protocol]
    ]
    # On a stream of single bytes, every byte is data.
    qualifiers = {name: 1 for name in _QUALIFIERS if name in found and found[name].width == 1}
    return replace(
        design,
        clock=names["clk"],
        reset=names[reset],
        reset_active="low" if reset == "rst_n" else "high",
        tied=qualifiers | (ports.tied or {}) | design.tied,
        interface=tuple(tables),
    )
