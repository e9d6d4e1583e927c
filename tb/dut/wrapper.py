"""The top of a Verilog DUT's simulation: a clock, one vector of inputs and one of outputs."""

import itertools
import re
from collections.abc import Iterator

from bittrue.tb.dut.binding import Connections
from bittrue.tb.dut.design_file import DesignFile
from bittrue.tb.dut.ports import Elaborated, Port
from bittrue.tb.dut.verilog import global_modules, overrides

TOP = "bt_top"


def wrapper(design: DesignFile, found: Elaborated, wired: Connections) -> str:
    declarations, body, used = [], [], 0
    connections: dict[str, list[str]] = {name: [] for name in ("", *found.instances)}
    connections[""] += [f".{name}(bt_{name}_bus)" for name in found.instances]
    for name, port in found.ports.items():
        own, (instance, _, member) = wired.signals[name], name.rpartition(".")
        if not port.bits:
            continue
        if name not in wired.clocks:
            declarations.append(_declaration(own, port, name in wired.handled))
        if not instance or port.declared:
            connections[instance].append(f".{_escaped(member)}({own})")
        for n, index in enumerate(_indices(port)):
            if name in wired.tied:
                value = wired.tied[name] >> n * port.bits & (1 << port.bits) - 1
                body.append(f"assign {own}{index} = {port.bits}'h{value:x};")
            elif name in wired.inputs:
                at = wired.inputs[name] + n * port.bits
                body.append(f"assign {own}{index} = bt_in[{at}+:{port.bits}];")
            elif name in wired.outputs:
                at = wired.outputs[name] + n * port.bits
                body.append(f"assign bt_out[{at}+:{port.bits}] = {own}{index};")
            if instance and not port.declared:
                sides = [f"bt_{instance}_bus.{member}{index}", own + index]
                body.append(f"assign {' = '.join(sides[:: 1 if name in wired.driven else -1])};")
        if name in wired.outputs:
            used += wired.room(port)
            if spare := wired.room(port) - port.width:
                body.append(f"assign bt_out[{wired.outputs[name] + port.width}+:{spare}] = '0;")
    if used < wired.output_bits:
        body.append(f"assign bt_out[{wired.output_bits - 1}:{used}] = '0;")
    instances = [
        f"{kind} bt_{name}_bus ({', '.join(connections[name])});"
        for name, kind in found.instances.items()
    ]
    dut = f"{design.top}{overrides(design.parameters)} dut ({', '.join(connections[''])});"
    public = " /*verilator public_flat_rw*/" if wired.handled else ""
    lines = [
        "`timescale 1ns/1ps",
        f"module {TOP} (",
        f"  input  wire bt_clk{public},",
        f"  input  wire [{wired.input_bits - 1}:0] bt_in{public},",
        f"  output wire [{wired.output_bits - 1}:0] bt_out{public}",
        ");",
        *(f"  {line}" for line in (*declarations, *instances, *body, dut)),
        *global_modules(found.text),
        "endmodule\n",
    ]
    return "\n".join(lines)


def _declaration(name: str, port: Port, public: bool) -> str:
    kind = "wire" if port.direction == "inout" else "logic"
    packed = f" [{port.bits - 1}:0]" if port.bits > 1 else ""
    dimensions = "".join(f"[{each[0]}:{each[-1]}]" for each in port.indices)
    mark = " /*verilator public_flat_rw*/" if public else ""
    return f"{kind}{' signed' if port.signed else ''}{packed} {name}{dimensions}{mark};"


def _indices(port: Port) -> Iterator[str]:
    """Yield the subscripts of an array port's elements, from the lowest index up."""
    for index in itertools.product(*map(sorted, port.indices)):
        yield "".join(f"[{n}]" for n in index)


def _escaped(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][\w$]*", name) else f"\\{name} "
