"""Build a DUT for its simulator, and return the command that starts the simulation."""

import itertools
import os
import pickle
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bittrue.base import files, schema
from bittrue.base.cache import cached_folder, digest
from bittrue.errors import InputError, ToolError
from bittrue.tb.dut import verilog, vhdl
from bittrue.tb.dut.design import Dut, DutDesign
from bittrue.tb.dut.design_file import verilog_settings
from bittrue.tb.dut.synthesis import netlist
from bittrue.tb.dut.wrapper import TOP
from bittrue.tb.process import Launch, cocotb_environment, python_environment
from bittrue.tb.sources import write_files
from bittrue.tb.verilator import conda
from bittrue.tb.verilator.build import cocotb_main, libraries
from bittrue.tb.verilator.coverage import FLAGS
from bittrue.tb.verilator.toolchain import MODEL_FLAGS, Toolchain, random_start
from bittrue.tb.verilator.tools import ask, run_tool

OLDEST_ICARUS = 13
_BENCH = "bittrue.tb.dut_bench"
_MAINS = Path(__file__).parents[1] / "verilator"
_VERILOG_ONLY, _VHDL_ONLY = ("verilator", "icarus"), ("ghdl", "nvc")


def checked_simulator(name: str, is_vhdl: bool) -> str:
    if name != Dut.simulator:
        from cocotb_tools.runner import SUPPORTED_RUNNERS

        name = schema.choose("simulator", name, SUPPORTED_RUNNERS)
    if name in (_VERILOG_ONLY if is_vhdl else _VHDL_ONLY):
        raise InputError(f"{name} does not simulate {'VHDL' if is_vhdl else 'Verilog'}")
    return name


def other_simulator(name: str | None) -> str | None:
    """Return the simulator that generated RTL is to run in, or None for Verilator."""
    chosen = checked_simulator(name or Dut.simulator, is_vhdl=False)
    return None if chosen == Dut.simulator else chosen


def launcher(design: DutDesign, folder: Path, waves: Path | None) -> tuple[Launch, bool]:
    """Build in `folder`. Return the launch, and whether one process can serve many jobs."""
    dut = design.dut
    if dut.simulator != "verilator":
        return _by_runner(design, folder, waves), False
    sources = netlist(design) if dut.netlist else design.sources
    if design.harness.handles:
        if dut.coverage:
            raise InputError("coverage cannot be measured under a cocotb coroutine")
        program = _verilated(design, sources, waves is not None, with_cocotb=True)
        command = [str(program), *random_start(0)]
        command += ["--trace", "--trace-file", str(waves)] if waves else []
        return Launch(command, cocotb_environment(TOP, f"{_BENCH}.portable")), False
    library = _verilated(design, sources, waves is not None, with_cocotb=False)
    command = [sys.executable, "-P", "-m", f"{_BENCH}.native", str(library)]
    return Launch(command, python_environment()), True


def _verilated(
    design: DutDesign, sources: Mapping[str, str], waves: bool, with_cocotb: bool
) -> Path:
    dut, tools = design.dut, Toolchain(timing=True)
    main = (_MAINS / ("main.cpp" if with_cocotb else "dut.cpp")).read_text(encoding="utf-8")
    arguments = [*MODEL_FLAGS, "--timing", "--timescale", "1ns/1ps", "-Wno-ENUMVALUE"]
    arguments += ["--top-module", TOP, *sources, *(["--vpi"] if with_cocotb else [])]
    arguments += ["--trace-fst", "--trace-structs"] if waves else []
    arguments += FLAGS[dut.coverage] if dut.coverage else []
    flags = ["-Imodel", f"-DBT_WAVES={int(waves)}", f"-DBT_COVERAGE={int(bool(dut.coverage))}"]
    if with_cocotb:
        flags += [f"-I{cocotb_main().parent}", *(["-DVM_TRACE=1", "-DVM_TRACE_FST=1"] * waves)]
    foreign = [Path(name).absolute() for name in dut.file.dpi]
    includes = [f"-I{each.absolute()}" for each in verilog.search_path(dut.file)]
    headers = sorted({h for each in foreign for h in each.parent.glob("*.h*") if h.is_file()})

    def fill(folder: Path) -> None:
        write_files(folder, {**sources, "main.cpp": main})
        tools.verilate(folder, dut.top, arguments)
        included = cocotb_main().read_bytes() if with_cocotb else b""
        objects = tools.compile_model(folder, flags, "-O1", included)
        objects += tools.compile_foreign(folder, foreign, ["-Imodel", *includes])
        named, paths = libraries(tools, waves, with_cocotb)
        tools.link(folder, objects, named if with_cocotb else ["-shared", *named], paths)

    contents = map(files.read_bytes, [*foreign, *headers])
    key = digest(
        tools.identity, main, *arguments, *flags, *contents, *itertools.chain(*sources.items())
    )
    return cached_folder("rtl", key, fill) / "simulator"


def _by_runner(design: DutDesign, folder: Path, waves: Path | None) -> Launch:
    dut, name, is_vhdl = design.dut, design.dut.simulator, design.dut.file.is_vhdl
    if dut.coverage or dut.file.dpi:
        raise InputError(f"coverage and DPI sources need Verilator, not {name}")
    if name == "icarus" and dut.found.instances and not dut.netlist:
        raise InputError(
            f"icarus does not support interface ports, such as {min(dut.found.instances)}"
        )
    if waves and name not in ("icarus", "ghdl"):
        raise InputError(f"bittrue cannot ask {name} for waves")
    written = (
        netlist(design) if dut.netlist else {TOP + (".vhd" if is_vhdl else ".sv"): design.wrapper}
    )
    write_files(folder, written)
    theirs = [] if dut.netlist else [Path(each).absolute() for each in dut.found.sources]
    shared = {"hdl_toplevel": TOP, "build_dir": folder / "build"}
    build: dict[str, Any] = {"sources": [*theirs, *(folder / each for each in written)], **shared}
    test: dict[str, Any] = {"test_module": f"{_BENCH}.portable", **shared}
    test["hdl_toplevel_lang"] = "vhdl" if is_vhdl else "verilog"
    environment = python_environment()
    if not is_vhdl:
        build["includes"] = [each.absolute() for each in verilog.search_path(dut.file)]
        build |= {"defines": verilog_settings(dut.file.defines), "timescale": ("1ns", "1ps")}
    if name == "icarus":
        environment["PATH"] = os.pathsep.join([str(_icarus()), environment.get("PATH", "")])
        build["waves"] = test["waves"] = waves is not None
        test |= {"test_args": ["-n"], "plusargs": [f"+dumpfile_path={waves}"]}
    if name == "ghdl":
        build["build_args"] = list(vhdl.FLAGS)
        test["test_args"] = [*vhdl.FLAGS, f"--workdir={folder / 'build'}"]
        test["plusargs"] = ["--ieee-asserts=disable", *([f"--fst={waves}"] if waves else [])]
    request = folder / "request.pickle"
    request.write_bytes(pickle.dumps((name, {"build": build, "test": test})))
    command = [sys.executable, "-P", "-m", f"{_BENCH}.runner", str(request)]
    try:
        run_tool(f"Compiling for {name}", [*command, "build"], folder / "build.log", environment)
    except ToolError:
        lines = (folder / "build.log").read_text("utf-8", "replace").splitlines()[1:]
        if located := next((e for e in lines if re.match(r".+?:\d+:(?!.*(?i:warning))", e)), None):
            raise InputError(f"{name} cannot compile the design: {located}") from None
        raise ToolError(f"Compiling for {name} failed: {' '.join(lines[-3:])}") from None
    return Launch([*command, "test"], environment)


def _icarus() -> Path:
    """Return the folder of a new enough Icarus on PATH, or else fetch conda-forge's."""
    if found := shutil.which("iverilog"):
        version = re.search(r"version (\d+)", ask(found, "-V"))
        if version and int(version[1]) >= OLDEST_ICARUS:
            return Path(found).parent
    return conda.install((f"iverilog>={OLDEST_ICARUS}",)) / "bin"
