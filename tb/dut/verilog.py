"""Read a Verilog or SystemVerilog design with Verilator: its text, its ports and its lint."""

import json
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from bittrue.base import overwrite_guard
from bittrue.errors import InputError, ToolError
from bittrue.tb.dut.design_file import DesignFile, Setting, verilog_settings
from bittrue.tb.dut.port_tree import Json, PortTree, children
from bittrue.tb.dut.ports import Elaborated
from bittrue.tb.verilator.tools import find_verilator

Parameters = dict[str, Setting]

SOURCE = "own.sv"
_PROBE = "bt_probe"
_MISSING = re.compile(r"Cannot find file containing (?:module|interface): '(.*?)'")
_IN_THE_TOP = "in the top's parameters or ports:"
_LISTED = 40
_LOOP_INDEX = re.compile(r"\bfor\s*\([\w\s]*?(\w+)\s*=")
_DELAYED_ELEMENT = re.compile(r"(\[[^;=\n]*\]\s*<=\s*)#\s*(\(\s*[\w.]+\s*\)|[\w.]+)")


def search_path(design: DesignFile) -> list[Path]:
    """Return the folders to search for includes, and for files that the design opens."""
    parents = (Path(name).parent for name in design.sources)
    return list(dict.fromkeys([Path(), *map(Path, design.include), *parents]))


def preprocess(design: DesignFile, sources: Sequence[str], *flags: str) -> str:
    """Expand the sources into one text, so that editing an included file causes a rebuild."""
    defines = (f"-D{name}={value}" for name, value in verilog_settings(design.defines).items())
    named = [f"./{name}" if name[0] in "+-" else name for name in sources]
    includes = (f"-I{folder}" for folder in search_path(design))
    text, _ = _verilate(["-E", *includes, *flags, *defines, *named])
    for name in set(re.findall(r'^`line \d+ "(.*)" 1$', text, re.MULTILINE)):  # each file entered
        overwrite_guard.check(Path(name), reading=True)
    return text


def elaborate(design: DesignFile) -> Elaborated:
    sources = design.sources
    while True:
        try:
            return _elaborate(design, sources)
        except InputError as error:
            if (
                str(error).startswith(_IN_THE_TOP)
                and design.parameters
                and not _MISSING.search(str(error))
            ):
                raise InputError(f"{error}. {_about_parameters(design, sources)}") from None
            if not (missing := _MISSING.search(str(error))):
                raise
            place, module = str(error).partition(": ")[0], missing[1]
            if module == design.top:
                found = re.findall(r"(?m)^\s*module\s+(\w+)", preprocess(design, sources))
                raise InputError(
                    f"the top module {module!r} was not found in the sources, which have "
                    f"{', '.join(found[:_LISTED]) or 'none'}"
                ) from None
            paths = (Path(f, module + end) for f in design.libraries for end in (".sv", ".v"))
            if not (new := [str(p) for p in paths if p.is_file() and str(p) not in sources]):
                raise InputError(
                    f"{place}: the module {module} is missing: add its source, or for a vendor's "
                    "primitive its simulation model, to the sources or the libraries"
                ) from None
            sources = (*sources, new[0])


def _about_parameters(design: DesignFile, sources: Sequence[str]) -> str:
    own = re.search(rf"(?s)\bmodule\s+{design.top}\b.*?endmodule", preprocess(design, sources))
    lists = re.findall(r"(?s)\bparameter\b.*?(?=;|\blocalparam\b|\)\s*\()", own[0] if own else "")
    names = [name for each in lists for name in re.findall(r"(\w+)\s*=(?!=)", each)]
    texts = any(isinstance(value, str) for value in design.parameters.values())
    hint = """. A string is an expression, so text needs inner quotes, as in '"fast"'""" * texts
    return f"The parameters of {design.top} are: {', '.join(names) or 'none'}{hint}"


def _without_loop_delays(text: str) -> tuple[str, list[str]]:
    """Work around Verilator 5.052, which loses writes of `a[i] <= #1 x` in a loop over i.

    A delay of at most one unit only makes waveforms easier to read, so it is removed. A longer one
    gets a warning.
    """
    indices, warnings = set(_LOOP_INDEX.findall(text)), []

    def without_delay(found: re.Match[str]) -> str:
        if indices.isdisjoint(re.findall(r"\w+", found[1])):
            return found[0]
        if re.fullmatch(r"1|1\.0*|0(\.\d*)?|1ns|\d{1,3}ps", found[2].strip("( )")):
            return found[1]
        warnings.append(f"Verilator may get `{found[0]}` in a loop wrong: try --simulator icarus")
        return found[0]

    return _DELAYED_ELEMENT.sub(without_delay, text), warnings


def parameters_in(design: DesignFile, module: str) -> list[Parameters]:
    """Return each set of parameters that `module` has inside the design."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, SOURCE).write_text(preprocess(design, design.sources), encoding="utf-8")
        tree = _json_tree(
            ["--timing", "--Mdir", ".", "--top-module", str(design.top), SOURCE], folder
        )
    return [
        {
            var["name"]: var["valuep"][0]["name"]
            for var in children(each, "VAR")
            if var["varType"] == "GPARAM"
        }
        for each in tree["modulesp"]
        if each["origName"] == module
    ]


def _json_tree(flags: Sequence[str], folder: str) -> Json:
    _verilate(["--json-only", "--json-only-output", "tree.json", *flags], folder)
    tree: Json = json.loads(Path(folder, "tree.json").read_text("utf-8", "replace"), strict=False)
    return tree


def overrides(settings: Mapping[str, Setting]) -> str:
    listed = ", ".join(f".{name}({value})" for name, value in verilog_settings(settings).items())
    return f" #({listed})" if listed else ""


def global_modules(text: str) -> list[str]:
    """Instantiate `glbl` if the design has it: Xilinx's models expect it as a second top."""
    return ["glbl glbl ();"] if re.search(r"\bmodule\s+glbl\b", text) else []


def _elaborate(design: DesignFile, sources: tuple[str, ...]) -> Elaborated:
    text, delays = _without_loop_delays(preprocess(design, sources))
    kinds = _interface_ports(text, str(design.top))
    if stray := design.interface_parameters.keys() - kinds.keys():
        raise InputError(f"{design.top} has no interface port {min(stray)}")
    instances = {
        name: kind + overrides(design.interface_parameters.get(name, {}))
        for name, kind in kinds.items()
    }
    connections = ", ".join(f".{name}({name})" for name in instances)
    lines = [f"{kind} {name} ();" for name, kind in instances.items()] + global_modules(text)
    lines.append(f"{design.top}{overrides(design.parameters)} bt_dut ({connections});")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, SOURCE).write_text(text, encoding="utf-8")
        Path(folder, f"{_PROBE}.sv").write_text(f"module {_PROBE}; {' '.join(lines)} endmodule\n")
        flags = ["--timing", "--assert", "--timescale", "1ns/1ps", "--Mdir", "."]
        flags += ["--top-module", _PROBE, SOURCE, f"{_PROBE}.sv"]
        _, log = _verilate(["--lint-only", "-Wall", "-Wno-DECLFILENAME", *flags], folder)
        tree = _json_tree(flags, folder)
    warned = re.findall(r"^%Warning-(\w+): (.+?:\d+):\d+: (.*)", log, re.MULTILINE)
    warnings = [f"{at}: {what} [{code}]" for code, at, what in warned if _PROBE not in at]
    return Elaborated(
        dict(PortTree(tree, _PROBE).ports()), text, sources, (*delays, *warnings), instances
    )


def _interface_ports(text: str, top: str) -> dict[str, str]:
    """Find the top's interface ports in its text, as Verilator needs them connected first."""
    text = re.sub(r"(?m)^`line .*", "", text)
    names = "|".join(re.findall(r"\binterface\s+(?:automatic\s+)?(\w+)\s*[#(;i]", text))
    header = re.search(rf"\bmodule\s+{re.escape(top)}\b(?:\s*import[^;]*;)*([^;]*);", text)
    if not (names and header):
        return {}
    found = re.findall(rf"[(,]\s*({names})\b(?:\s*\.\s*\w+)?\s+(\w+)\s*(?=[,)])", header[1])
    return {name: kind for kind, name in found}


def _verilate(arguments: Sequence[str], folder: str | None = None) -> tuple[str, str]:
    verilator = find_verilator()
    result = subprocess.run(
        [verilator.program, "--quiet", "-Wno-fatal", *arguments],
        cwd=folder,
        env=verilator.environment,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if error := re.search(r"^%Error[\w-]*: (.*)", result.stderr, re.MULTILINE):
        message = re.sub(r"(:\d+):\d+:", r"\1:", error[1], count=1)
        raise InputError(message.replace(f"{_PROBE}.sv:1:", _IN_THE_TOP))
    if result.returncode:
        raise ToolError(f"Verilator ended with status {result.returncode}.")
    return result.stdout, result.stderr
