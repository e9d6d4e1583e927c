"""Matches the ports of a user's design to those of a protocol, and writes the adapter."""

from collections.abc import Mapping
from dataclasses import dataclass

from bittrue.base.text import counted
from bittrue.errors import InputError
from bittrue.golden.importers.toml.ports import Ports
from bittrue.tb.sources import HARNESS

ADAPTER = "bt_own"
MAX_ADDRESS_BITS = 32


@dataclass(frozen=True)
class Port:
    direction: str
    bits: int  # in a protocol, 0 stands for an address of any width

    def __str__(self) -> str:
        width = counted(self.bits, "bit") if self.bits else f"at most {MAX_ADDRESS_BITS} bits"
        return f"an {self.direction} of {width}"


_IN, _OUT, _ADDRESS = Port("input", 1), Port("output", 1), Port("output", 0)
_BYTE_IN, _BYTE_OUT = Port("input", 8), Port("output", 8)
_PROTOCOLS = {
    "memory": {
        "start": _IN,
        "done": _OUT,
        "x_addr": _ADDRESS,
        "x_dout": _BYTE_IN,
        "y_addr": _ADDRESS,
        "y_we": _OUT,
        "y_din": _BYTE_OUT,
    },
    "axis": {
        "s_axis_tvalid": _IN,
        "s_axis_tready": _OUT,
        "s_axis_tdata": _BYTE_IN,
        "s_axis_tlast": _IN,
        "m_axis_tvalid": _OUT,
        "m_axis_tready": _IN,
        "m_axis_tdata": _BYTE_OUT,
        "m_axis_tlast": _OUT,
    },
}
_OPTIONAL = "s_axis_tlast"  # a design may count its input
_AMBA_NAMES = {"clk": "aclk", "rst_n": "aresetn"}
# The adapter's signal for a port, where it is not the port's own name.
_SIGNALS = {"rst_n": "!rst"} | {key: f"own_{key}" for key in ("x_addr", "y_addr", "m_axis_tvalid")}


def adapt(top: str, found: Mapping[str, Port], ports: Ports) -> tuple[str, dict[str, Port], str]:
    """The interface that `top` speaks, its ports by their keys, and the adapter's source."""
    interface, names = _match(top, found, ports)
    signals = {name: _SIGNALS.get(key, key) for key, name in names.items()}
    for name, value in (ports.tied or {}).items():
        if name in signals or name not in found or found[name].direction != "input":
            raise InputError(f"{top} has no spare input {name} to tie. {_listed(found)}")
        if not 0 <= value < 2 ** found[name].bits:
            raise InputError(f"{name} is {found[name]}, so it cannot be tied to {value}")
        signals[name] = f"{found[name].bits}'d{value}"
    if interface == "axis":
        signals = _qualifiers(found) | signals
    for name, port in found.items():
        if port.direction == "input" and name not in signals:
            raise InputError(
                f"nothing drives {top}'s input {name}: give its value under [ports.tied] in the "
                "target's .toml"
            )
    matched = {key: found[name] for key, name in names.items()}
    connections = ", ".join(f".{name}({signal})" for name, signal in signals.items())
    macros = {f"BT_{k.upper()}_BITS": str(p.bits) for k, p in matched.items() if "addr" in k}
    macros |= {"BT_KEEP": ""} if "own_m_axis_tkeep" in signals.values() else {}
    macros["BT_OWN"] = f"{top} {top} ({connections});"
    defined = "".join(f"`define {name} {text}\n" for name, text in macros.items())
    return interface, matched, defined + (HARNESS / "own" / f"{interface}.sv").read_text("utf-8")


def _qualifiers(found: Mapping[str, Port]) -> dict[str, str]:
    """Every byte is data, which is what AXI4-Stream takes an absent TKEEP and TSTRB to say."""
    given = {name: "1'b1" for name in ("s_axis_tkeep", "s_axis_tstrb") if found.get(name) == _IN}
    checked = {"m_axis_tkeep": "own_m_axis_tkeep"} if found.get("m_axis_tkeep") == _OUT else {}
    return given | checked


def _match(top: str, found: Mapping[str, Port], ports: Ports) -> tuple[str, dict[str, str]]:
    given = ports.names

    def name_of(key: str) -> str:
        amba = _AMBA_NAMES.get(key, key)
        return given.get(key) or (amba if key not in found and amba in found else key)

    def evidence(interface: str) -> tuple[int, int]:
        keys = _PROTOCOLS[interface].keys()
        return len(keys & given.keys()), len(keys & found.keys())

    interface = max(_PROTOCOLS, key=evidence)
    active_low = not ports.rst and (ports.rst_n or name_of("rst_n") in found)
    wanted = {"clk": _IN, "rst_n" if active_low else "rst": _IN, **_PROTOCOLS[interface]}
    if stray := given.keys() - wanted.keys():
        raise InputError(f"[ports] mixes the two protocols: {min(stray)} is no {interface} port")
    names = {k: name_of(k) for k in wanted if k != _OPTIONAL or k in given or k in found}
    if missing := [name for name in names.values() if name not in found]:
        raise InputError(
            f"{top} has no port {', '.join(missing)}. {_listed(found)}. "
            "Map them under [ports] in the target's .toml"
        )
    for key, name in names.items():
        port, want = found[name], wanted[key]
        fits = port.bits == want.bits if want.bits else port.bits <= MAX_ADDRESS_BITS
        if port.direction != want.direction or not fits:
            raise InputError(f"{top}'s {name} is {port}, but {key} must be {want}")
        if shared := [other for other in names if other != key and names[other] == name]:
            raise InputError(f"{top}'s {name} cannot be both {key} and {shared[0]}")
    return interface, names


def _listed(found: Mapping[str, Port]) -> str:
    return f"Its ports are: {', '.join(found) or 'none'}"
