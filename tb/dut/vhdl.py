"""Read a VHDL design's ports with GHDL, and wrap it as a Verilog one is wrapped."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bittrue.base import files
from bittrue.errors import InputError, ToolError
from bittrue.tb.dut.binding import Connections
from bittrue.tb.dut.design_file import DesignFile
from bittrue.tb.dut.ports import Elaborated, Port

FLAGS = ("--std=08", "-fsynopsys", "-frelaxed")
_DEPTHS = {"std_logic": 0, "std_ulogic": 0}
_DEPTHS |= dict.fromkeys(("std_logic_vector", "std_ulogic_vector", "signed", "unsigned"), 1)
_STANDARD = "library ieee;\nuse ieee.std_logic_1164.all;\n"


def find_ghdl() -> str:
    if not (found := shutil.which("ghdl")):
        raise ToolError("VHDL needs GHDL on PATH: install your system's ghdl package.")
    return found


def elaborate(design: DesignFile) -> Elaborated:
    """Find the ports: subtypes from the entity's text, and sizes from a probe that GHDL runs."""
    texts = [
        re.sub(r"--.*", "", files.read_bytes(Path(n)).decode("latin-1")) for n in design.sources
    ]
    whole, opening = (
        "\n".join(texts),
        re.compile(rf"(?is)\bentity\s+{design.top}\s+is\b(.*?)\bend\b"),
    )
    if not (entity := next(filter(None, map(opening.search, texts)), None)):
        raise InputError(f"the top entity {design.top!r} was not found in the sources")
    context = _STANDARD + "\n".join(
        re.findall(r"(?i)\b(?:library|use)\s[^;]*;", entity.string[: entity.start()])
    )
    declared = {
        name: (mode[1].lower() or "in", mode[2])
        for name, kind, _ in _clause("port", entity[1])
        if (mode := re.fullmatch(r"(?is)((?:inout|in|out|buffer)\b|)\s*(.*)", kind))
    }
    depths = {name: _depth(kind, whole) for name, (_, kind) in declared.items()}
    constants = _constants(design, entity[1])
    signals, reports = "", ""
    for name, (_, kind) in declared.items():
        if depth := depths[name]:
            vector = f"{name}({name}'low)" if depth == 2 else name
            sizes = [f"{vector}'length", *([f"{name}'low", f"{name}'length"] if depth == 2 else [])]
            shown = "".join(f' & " " & integer\'image({size})' for size in sizes)
            signals += f"signal {name} : {kind};\n"
            reports += f'report "bt_port {name}"{shown};\n'
    log = _run_probe(
        design,
        f"{context}\nentity bt_probe is end;\narchitecture a of bt_probe is\n{constants}{signals}"
        f"begin process begin\n{reports}wait; end process; end;\n",
    )
    measured = {n: [*map(int, rest.split())] for n, rest in re.findall(r"bt_port (\w+) (.*)", log)}
    ports = {}
    for name, (way, kind) in declared.items():
        bits, *array = measured.get(name, [int(depths[name] == 0)])
        direction = {"in": "input", "inout": "inout"}.get(way, "output")
        indices = (range(array[0], array[0] + array[1]),) if array else ()
        element = bits if array else 0
        ports[name] = Port(direction, bits, element, indices, declared=kind if depths[name] else "")
    return Elaborated(ports, whole, design.sources, preamble=(context, constants))


def _clause(word: str, entity: str) -> Iterator[tuple[str, str, str]]:
    """Yield each name that a generic or port clause declares, with its subtype and default."""
    if not (found := re.search(rf"(?i)\b{word}\s*\(", entity)):
        return
    depth, start = 1, found.end()
    for at in range(start, len(entity)):
        depth += {"(": 1, ")": -1}.get(entity[at], 0)
        if not depth or (depth == 1 and entity[at] == ";"):
            names, _, rest = entity[start:at].partition(":")
            kind, _, default = rest.partition(":=")
            for name in re.findall(r"\w+", re.sub(r"(?i)\b(signal|constant)\b", "", names)):
                yield name, kind.strip(), default.strip()
            start = at + 1
        if not depth:
            return


def _constants(design: DesignFile, entity: str) -> str:
    given = {name.lower(): value for name, value in design.parameters.items()}
    lines = []
    for name, kind, default in _clause("generic", entity):
        if (value := given.pop(name.lower(), default)) == "":
            raise InputError(f"{design.top}'s generic {name} needs a value, under parameters")
        lines.append(f"constant {name} : {kind} := {value};\n")
    if given:
        raise InputError(f"{design.top} has no generic {min(given)}")
    return "".join(lines)


def _depth(subtype: str, sources: str) -> int | None:
    """Return 0 for a bit, 1 for a vector, 2 for an array of vectors, and otherwise None."""
    mark = re.split(r"[\s(]", subtype)[0].rpartition(".")[2].lower()
    if mark in _DEPTHS:
        return _DEPTHS[mark]
    pattern = (
        rf"(?is)\b(?:sub)?type\s+{re.escape(mark)}\s+is\s+(array\s*\([^;,]*?\)\s*of\s+)?([^;]*);"
    )
    found = re.search(pattern, sources)
    depth = _depth(found[2], sources.replace(found[0], "")) if found else None
    return (
        depth + bool(found[1])
        if found and depth is not None and depth + bool(found[1]) < 3
        else None
    )


def _run_probe(design: DesignFile, probe: str) -> str:
    ghdl, sources = find_ghdl(), [str(Path(name).absolute()) for name in design.sources]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bt_probe.vhd").write_text(probe, encoding="latin-1")
        steps = [["-i", *sources, "bt_probe.vhd"], ["-m", "bt_probe"], ["-r", "bt_probe"]]
        for action, *rest in steps:
            done = subprocess.run(
                [ghdl, action, *FLAGS, *rest],
                cwd=folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="latin-1",
            )
            if done.returncode:
                errors = (line for line in done.stdout.splitlines() if "warning" not in line)
                raise InputError(next(errors, f"GHDL ended with status {done.returncode}"))
    return done.stdout


def wrapper(design: DesignFile, found: Elaborated, wired: Connections) -> str:
    context, constants = found.preamble
    signals, actuals, body = [], [], list[str]()
    for name, port in found.ports.items():
        own = wired.signals[name]
        actuals.append(f"{name} => {own if port.bits else 'open'}")
        if name in wired.clocks or not port.bits:
            continue
        signals.append(f"signal {own} : {port.declared or 'std_logic'};")
        if name in wired.tied:
            value = f'"{wired.tied[name]:0{port.width}b}"'
            signals.append(
                f"constant {own}_tie : std_logic_vector({port.width - 1} downto 0) := {value};"
            )
            body += _copies(own, port, f"{own}_tie", 0, True)
        elif name in wired.inputs:
            body += _copies(own, port, "bt_in", wired.inputs[name], True)
        elif name in wired.outputs:
            body += _copies(own, port, "bt_out", wired.outputs[name], False)
    generics = ", ".join(f"{n} => {n}" for n in re.findall(r"(?m)^constant (\w+)", constants))
    lines = [
        context,
        "entity bt_top is port (",
        "  bt_clk : in std_logic;",
        f"  bt_in : in std_logic_vector({wired.input_bits - 1} downto 0);",
        f"  bt_out : out std_logic_vector({wired.output_bits - 1} downto 0) := (others => '0'));",
        "end;",
        "architecture a of bt_top is",
        constants,
        *signals,
        "function bt_bit(bt_ascending : boolean; bt_right, bt_n : integer) return integer is begin",
        "  if bt_ascending then return bt_right - bt_n; end if; return bt_right + bt_n; end;",
        "begin",
        *body,
        f"dut : entity work.{design.top}" + (f" generic map ({generics})" if generics else ""),
        f"  port map ({', '.join(actuals)});",
        "end;\n",
    ]
    return "\n".join(lines)


def _copies(own: str, port: Port, vector: str, offset: int, inward: bool) -> Iterator[str]:
    """Join a port to a wrapper's vector a bit at a time, which suits every vector type."""
    elements = [f"{own}({n})" for n in port.indices[0]] if port.indices else [own]
    for n, element in enumerate(elements):
        bit = f"{element}(bt_bit({element}'ascending, {element}'right, bt_n))"
        sides = [bit if port.declared else element, f"{vector}({offset + n * port.bits} + bt_n)"]
        copy = " <= ".join(sides if inward else reversed(sides))
        yield f"{own}_{n} : for bt_n in 0 to {port.bits - 1} generate {copy}; end generate;"
