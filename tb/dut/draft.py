"""Draft a design file from a design's ports. Anything that they do not show is marked a guess."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from bittrue.tb.dut.binding import CLOCK, RESET, candidates
from bittrue.tb.dut.design_file import FORMAT, DesignFile
from bittrue.tb.dut.ports import Port
from bittrue.tb.interfaces.axi_memory import READS, WRITES
from bittrue.tb.interfaces.base import Signal
from bittrue.tb.interfaces.registers import Registers
from bittrue.tb.interfaces.stream import stream_signals
from bittrue.tb.interfaces.table import PROTOCOLS

_NICKNAMES = {
    "input": "x in act activations pixel",
    "weights": "w wt weight",
    "bias": "biases",
    "accumulator": "acc sum",
    "multiplier": "m0 mult scale",
    "shift": "sh",
    "zero_point": "zp zero",
    "sums": "acc sum accumulator",
}
_POINTERS = {"input": "src source in", "output": "dst dest destination out"}
_FIRST_ADDRESS = 0x100


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_key(k)} = {_toml(v)}' for k, v in value.items())} }}"
    return json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name)


class Draft:
    """Guesses a design's interfaces from the names of its ports.

    It must find ports for `inputs`, and may find some for the optional `extras`. It must also find
    ports for `outputs`, or else for the alternative `other_output`.
    """

    def __init__(
        self,
        ports: Mapping[str, Port],
        inputs: Sequence[str],
        extras: Sequence[str],
        outputs: Sequence[str],
        other_output: str | None,
    ) -> None:
        self._ports, self._free, self._placed = ports, dict(ports), dict[str, int]()
        self._needed = {"input": list(inputs), "output": list(outputs)}
        self._extras = {"input": list(extras), "output": [other_output] if other_output else []}
        self._other = f'  # or "{other_output}"' if other_output else ""

    def text(self, design: DesignFile) -> str:
        header: dict[str, object] = {"format": FORMAT, "top": design.top, "sources": design.sources}
        keys = ("parameters", "interface_parameters", "defines", "include", "libraries", "dpi")
        header |= {key: value for key in keys if (value := getattr(design, key))}
        for key, pattern in (("clock", CLOCK), ("reset", RESET)):
            inputs = [name for name, port in self._free.items() if port.direction == "input"]
            names = self._take([name for name in inputs if pattern.fullmatch(name)])
            header[key] = names[0] if len(names) == 1 else names
        tables = ["\n".join(["", "[[interface]]", *lines]) for lines in self._interfaces()]
        lines = [f"{key} = {_toml(value)}" for key, value in header.items()]
        if tied := {
            n: self._tied(n) for n, port in self._free.items() if port.direction == "input"
        }:
            lines.append(f"tied = {_toml(tied)}  # a guess")
        if left := [*self._needed["input"], *self._needed["output"]]:
            tables.append(f"\n# No port was found for {', '.join(left)}.")
        return "\n".join([*lines, *tables, ""])

    def _take(self, names: Sequence[str]) -> list[str]:
        for name in names:
            del self._free[name]
        return list(names)

    def _groups(self, signals: Mapping[str, Signal]) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield each prefix that has all of a protocol's required ports, and claim those ports."""
        names = "|".join(next(iter(signals.values())).names.split())
        starts = (re.fullmatch(rf"(?i)(?:[io]_)?(.*?)({names})(_?[io])?", n) for n in self._free)
        for prefix in dict.fromkeys([found[1] for found in starts if found]):
            free, group = dict(self._free), {}
            for role, signal in signals.items():
                ways = (signal.direction, "either")
                found = [n for n in candidates(free, prefix, signal) if free[n].direction in ways]
                if found:
                    group[role] = found[0]
                    del free[found[0]]
            if all(signal.optional or role in group for role, signal in signals.items()):
                self._free = free
                yield prefix, group

    def _tensor(self, direction: str, name: str, by_name_only: bool = False) -> str | None:
        words, needed = f"_{re.sub(r'[.]', '_', name.lower())}_", self._needed[direction]
        for tensor in [*reversed(self._extras[direction]), *needed]:
            if any(f"_{each}_" in words for each in (tensor, *_NICKNAMES.get(tensor, "").split())):
                if direction == "output" and tensor not in needed:
                    needed.clear()
                (needed if tensor in needed else self._extras[direction]).remove(tensor)
                return tensor
        return needed.pop(0) if needed and not by_name_only else None

    def _carries(self, direction: str, name: str) -> str:
        tensor = self._tensor(direction, name)
        remark = "  # a guess" if tensor is None else self._other if tensor == "output" else ""
        return f"carries = {_toml(tensor or direction)}{remark}"

    def _loose(self, direction: str) -> dict[str, str]:
        """Match tensors to the ports that belong to no protocol: by name, then by width."""
        found = {}
        for by_name_only in (True, False):
            ports = [n for n, p in self._free.items() if p.direction == direction and p.width > 1]
            for name in sorted(ports, key=lambda name: -self._free[name].width):
                if tensor := self._tensor(direction, name, by_name_only):
                    found[tensor] = self._take([name])[0]
        return found

    def _addresses(self, group: Mapping[str, str], *directions: str) -> str:
        tensors = [self._needed[way].pop(0) for way in directions for _ in self._needed[way][:]]
        if not tensors:  # the data goes elsewhere, so the bus is likely for the constants
            tensors = [each for each in ("weights", "bias") if each in self._extras["input"]]
        bits = min(self._ports[name].width for role, name in group.items() if "addr" in role)
        step = min(_FIRST_ADDRESS, 1 << max(bits - len(tensors).bit_length(), 0))
        self._placed |= {name: step * n for n, name in enumerate(tensors, 1)}
        places = ", ".join(f"{name} = {self._placed[name]:#x}" for name in tensors)
        return f"carries = {{ {places} }}  # a guess: give each tensor's address"

    def _tied(self, name: str) -> int:
        """Guess a tied input's value: a tensor's address if it is named like a pointer, or 0."""
        words = set(name.lower().split("_"))
        fits = [at for t, at in self._placed.items() if words & {t, *_POINTERS.get(t, "").split()}]
        return next((at for at in fits if at >> self._ports[name].width == 0), 0)

    def _interfaces(self) -> Iterator[list[str]]:
        def opening(protocol: str, prefix: str) -> list[str]:
            return [f'protocol = "{protocol}"', *([f"prefix = {_toml(prefix)}"] if prefix else [])]

        buses = [
            (opening(name, prefix), group)
            for name, kind in PROTOCOLS.items()
            if issubclass(kind, Registers)
            for prefix, group in self._groups(kind.signals)
        ]
        for signals, ways in (
            (READS | WRITES, "input output"),
            (READS, "input"),
            (WRITES, "output"),
        ):
            for prefix, group in self._groups(signals):
                yield [*opening("axi4-master", prefix), self._addresses(group, *ways.split())]
        controls = [
            opening(name, prefix)
            for name in ("ap_ctrl_hs", "pulsed")
            for prefix, _ in self._groups(PROTOCOLS[name].signals)
        ]
        for protocol, *rest in controls:
            yield [protocol + ('  # or "held"' if "pulsed" in protocol else ""), *rest]
        bare = []
        for way, back in (("input", "output"), ("output", "input")):
            signals = stream_signals(way, back)
            for prefix, group in self._groups(
                signals | {"data": signals["data"]._replace(optional=True)}
            ):
                if "data" in group:
                    yield [*opening("stream", prefix), self._carries(way, prefix)]
                else:
                    bare.append((way, prefix))
        memory = dict(PROTOCOLS["memory"].signals)
        for way, roles in (("output", ("write", "write_data")), ("input", ("read_data",))):
            needed = {role: memory[role]._replace(optional=False) for role in roles}
            for prefix, _ in self._groups(memory | needed):
                latency = ["latency = 1  # a guess"] if way == "input" else []
                yield [*opening("memory", prefix), self._carries(way, prefix), *latency]
        for way, prefix in bare:
            yield [*opening("stream", prefix), f"carries = {_toml(self._loose(way))}"]
        for lines, group in buses:
            registers = ["start = [0x0, 1]  # a guess", "done = [0x4, 1]  # a guess"]
            free_running = controls or not (self._needed["output"] or self._placed)
            carries = self._addresses(group, "input", "output")
            yield [*lines, carries, *([] if free_running else registers)]
        outputs = self._loose("output")
        if loose := self._loose("input") | outputs:
            latency = ["latency = 1  # a guess"] if outputs and not (controls or buses) else []
            yield ['protocol = "parallel"', f"carries = {_toml(loose)}", *latency]
