"""Match a design file's interfaces to the design's ports and the target's tensors."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bittrue.base import files, schema
from bittrue.base.text import counted, suggestion
from bittrue.errors import InputError
from bittrue.tb.dut.design_file import DesignFile
from bittrue.tb.dut.ports import Port, listing
from bittrue.tb.dut_bench.job import Harness
from bittrue.tb.interfaces.base import Interface, Keys, Signal, listed
from bittrue.tb.interfaces.packing import Field, Layout, TensorSpec
from bittrue.tb.interfaces.table import PROTOCOLS
from bittrue.tb.interfaces.wires import Pin, Wires, whole_words

CLOCK = re.compile(r"(?i)(.*[_.])?[aphi]?(clk|clock)(_i|_in)?")
RESET = re.compile(r"(?i)(.*[_.])?[aphsi]?(?P<not>n)?(rst|reset)(?P<low>_?[nb])?(_?i|_in)?")
_LEAST_BITS = 96  # over 64, so that Verilator stores the vectors as arrays of words


@dataclass
class Connections:
    """How the wrapper connects each of the DUT's ports."""

    signals: dict[str, str]  # each port's signal in the wrapper
    packed: bool  # no padding between ports, as each bit would take an FPGA pin
    clocks: list[str] = field(default_factory=list)
    tied: dict[str, int] = field(default_factory=dict)
    inputs: dict[str, int] = field(default_factory=dict)  # offsets in the two vectors
    outputs: dict[str, int] = field(default_factory=dict)
    handled: list[str] = field(default_factory=list)  # ports that a cocotb coroutine accesses
    driven: set[str] = field(default_factory=set)
    input_bits: int = 0
    output_bits: int = 0

    def room(self, port: Port) -> int:
        return port.width if self.packed else whole_words(port.width)


def carried(design: DesignFile) -> list[str]:
    """List the tensors that the interfaces name. Malformed tables are left for `Binding`."""
    named = (table.get("carries", ()) for table in design.interface)
    return [str(n) for each in named if isinstance(each, str | list | dict) for n in listed(each)]


def candidates(ports: Mapping[str, Port], prefix: str, signal: Signal) -> list[str]:
    """List the ports with one of a signal's usual names, ignoring case and any _i or _o."""
    way = signal.direction[0]
    plain = {re.sub(r"[_.]", "", name).lower(): name for name in ports}
    stems = [re.sub(r"[_.]", "", prefix + name).lower() for name in signal.names.split()]
    spelt = (each for stem in stems for each in (stem, stem + way, way + stem))
    found = dict.fromkeys(plain[each] for each in spelt if each in plain)
    return sorted(found, key=lambda name: ports[name].direction != signal.direction)


class Binding:
    """Assigns every port of a DUT to an interface, the clock, the reset or a constant.

    With no tensors there are no interfaces, and each remaining port becomes a plain pin.
    """

    def __init__(
        self,
        design: DesignFile,
        ports: Mapping[str, Port],
        tensors: Mapping[str, TensorSpec],
        packed: bool = False,
    ) -> None:
        self._design, self._ports, self._tensors = design, ports, tensors
        self.wires, self._roles = Wires(), dict[str, str]()
        self.element_bits: dict[str, int] = {}  # each tensor's element width on its port
        self.connections = Connections(
            {name: f"bt_port{n}" for n, name in enumerate(ports)}, packed
        )
        self._keys, self._carried, self._leaves_rest = Keys(protocol=""), list[str](), False
        try:
            self.harness = self._bind()
        except InputError as error:
            raise InputError(f"{error}. {listing(ports)}") from None

    def _bind(self) -> Harness:
        design, wired, wires = self._design, self.connections, self.wires
        for name, value in design.tied.items():
            self._tie(name, value)
        for name in self._named(design.clock, CLOCK, "clock"):
            self._claim(name, "the clock", Signal("input", ""))
            wired.clocks.append(name)
            wired.signals[name] = "bt_clk"
        resets = [
            (self._pin(name, "the reset", Signal("input", "")), self._active_level(name))
            for name in self._named(design.reset, RESET, "reset")
        ]
        interfaces = [self._interface(n, table) for n, table in enumerate(design.interface)]
        self._check_whole(interfaces)
        for name, port in () if self._tensors else self._ports.items():
            if name not in self._roles:
                self._pin(name, "a pin", Signal(port.direction, "", 0))
        free = [
            n for n, p in self._ports.items() if p.direction == "input" and n not in self._roles
        ]
        if self._leaves_rest:
            wired.handled = [name for name, port in self._ports.items() if port.bits]
            wired.driven.update(free)
        elif free:
            raise InputError(
                f"nothing drives {design.top}'s input {free[0]}: give it to an interface, or its "
                "value under `tied`"
            )
        least = 1 if wired.packed else _LEAST_BITS
        wired.input_bits = wires.input_bits = max(wires.input_bits, least)
        wired.output_bits = wires.output_bits = max(wires.output_bits, least)
        return Harness(
            wires,
            interfaces,
            resets,
            design.reset_cycles,
            design.reset_wait,
            design.period_ns,
            design.overlap,
            {name: wired.signals[name] for name in wired.handled},
            [name for name in free if not self._ports[name].indices],
        )

    def _tie(self, name: str, value: int) -> None:
        port = self._ports.get(name)
        if not port or port.direction not in ("input", "either"):
            raise InputError(f"{self._design.top} has no spare input {name} to tie")
        if not 0 <= value < 2**port.width:
            raise InputError(f"{name} is {port}, so it cannot be tied to {value}")
        self._claim(name, "tied", Signal("input", "", 0))
        self.connections.tied[name] = value

    def _named(
        self, given: str | list[str] | None, pattern: re.Pattern[str], key: str
    ) -> list[str]:
        if given is not None:
            return listed(given)
        inputs = (n for n, port in self._ports.items() if port.direction == "input")
        if found := [n for n in inputs if pattern.fullmatch(n) and n not in self._roles]:
            return found
        raise InputError(f"no port is named like a {key}: name it with the key {key}, or give []")

    def _active_level(self, name: str) -> int:
        if stated := self._design.reset_active:
            return int(stated == "high")
        found = RESET.fullmatch(name)
        return int(not (found["not"] or found["low"] if found else name.lower().endswith("_n")))

    def _interface(self, number: int, table: Mapping[str, Any]) -> Interface:
        with files.blaming(f"interface[{number}]"):
            kind = PROTOCOLS[schema.choose("protocol", str(table.get("protocol", "")), PROTOCOLS)]
            if (word := table.get("carries")) in ("input", "output") and word not in self._tensors:
                several = [name for name in self._tensors if name.startswith(f"{word}_")]
                table = {**table, "carries": several or word}
            if misplaced := table.keys() & DesignFile.__struct_fields__:
                raise InputError(f"move the key {min(misplaced)} above the first [[interface]]")
            self._keys = schema.convert(table, kind.keys)
            return kind(self._keys, self)

    def _check_whole(self, interfaces: Sequence[Interface]) -> None:
        for name in self._tensors:
            if (count := self._carried.count(name)) != 1:
                raise InputError(f"{name} must be carried by one interface, not {count}")
        if stray := self._design.tensors.keys() - self._tensors.keys():
            raise InputError(f"no interface carries {min(stray)}, which has a [tensors] table")
        controls = [each.title for each in interfaces if each.controls]
        if controls[1:]:
            raise InputError(f"both {controls[0]} and {controls[1]} say when a run is done")
        if not controls and (needy := [each for each in interfaces if each.needs_control]):
            raise InputError(
                f"nothing says when the outputs on {needy[0].title} are ready: add a control "
                "interface, a register's `done`, or the `latency` of parallel ports"
            )

    def _claim(self, name: str, role: str, signal: Signal) -> Port:
        top = self._design.top
        if not (port := self._ports.get(name)):
            raise InputError(f"{top} has no port {name}{suggestion(name, self._ports).rstrip('?')}")
        if not port.bits:
            raise InputError(f"{top}'s {name} has a type that is not made of bits")
        if port.direction not in (signal.direction, "either") or signal.bits not in (0, port.width):
            width = f" of {counted(signal.bits, 'bit')}" if signal.bits else ""
            raise InputError(
                f"{top}'s {name} is {port}, but {role} must be an {signal.direction}{width}"
            )
        if name in self._roles:
            raise InputError(f"{top}'s {name} cannot be both {self._roles[name]} and {role}")
        self._roles[name] = role
        if signal.direction == "input":
            self.connections.driven.add(name)
        return port

    def _pin(self, name: str, role: str, signal: Signal) -> Pin:
        port, wires = self._claim(name, role, signal), self.wires
        if signal.direction == "input":
            offset = self.connections.inputs[name] = wires.input_bits
            wires.input_bits += self.connections.room(port)
        else:
            offset = self.connections.outputs[name] = wires.output_bits
            wires.output_bits += self.connections.room(port)
        pin = Pin(wires, name, offset, port.width, port.element_bits)
        (wires.input_pins if signal.direction == "input" else wires.output_pins).append(pin)
        return pin

    def pins(self, signals: Mapping[str, Signal]) -> dict[str, Pin]:
        if stray := self._keys.ports.keys() - signals.keys():
            raise InputError(
                f"it has no signal {min(stray)!r}, only {', '.join(signals) or 'none'}"
            )
        return dict(self._matched(signals))

    def _matched(self, signals: Mapping[str, Signal]) -> Iterator[tuple[str, Pin]]:
        keys = self._keys
        for role, signal in signals.items():
            taken = {*self._roles, *keys.ports.values()}
            free = {name: port for name, port in self._ports.items() if name not in taken}
            found = candidates(free, keys.prefix, signal)
            if signal.optional:  # a port that points the other way is some other signal
                found = [n for n in found if free[n].direction in (signal.direction, "either")]
            name = keys.ports.get(role, found[0] if found else "")
            if not (name or signal.optional):
                raise InputError(
                    f"{self._design.top} has no port {keys.prefix}{signal.names.split()[0]} for "
                    f"the protocol {keys.protocol}: correct `prefix`, or name {role} under `ports`"
                )
            yield role, self._pin(name, role, signal) if name else Pin(self.wires)

    def port(self, name: str, tensor: str) -> Pin:
        direction = "output" if self.is_output(tensor) else "input"
        return self._pin(name, tensor, Signal(direction, "", 0))

    def is_output(self, tensor: str) -> bool:
        if tensor not in self._tensors:
            raise InputError(
                f"the target has no tensor {tensor!r}, only {', '.join(self._tensors)}"
            )
        return self._tensors[tensor].is_output

    def field(self, tensor: str, pin: Pin) -> Field:
        self._carried.append(tensor)
        layout = self._design.tensors.get(tensor, Layout())
        found = Field(tensor, self._tensors[tensor], layout, pin.name, pin.bits, pin.element_bits)
        self.element_bits[tensor] = found.bits
        return found

    def leave_the_rest(self, tensors: Sequence[str]) -> dict[str, tuple[int, ...]]:
        self._leaves_rest = True
        for name in tensors:
            self.is_output(name)
        self._carried += tensors
        return {name: self._tensors[name].shape for name in tensors}
