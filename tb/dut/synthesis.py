"""Prepare a DUT for Yosys, inside the wrapper that sets its parameters and tied inputs."""

import re
from pathlib import Path

from bittrue.errors import InputError
from bittrue.rtlgen.synth.yosys import Sources, netlist_sources
from bittrue.tb.dut import verilog
from bittrue.tb.dut.design import DutDesign
from bittrue.tb.dut.wrapper import TOP


def for_yosys(design: DutDesign) -> Sources:
    dut = design.dut
    if dut.file.is_vhdl or design.harness.handles:
        raise InputError("synthesis takes Verilog designs, with no cocotb coroutine")
    text = verilog.preprocess(dut.file, dut.found.sources, "-DSYNTHESIS", "-UVERILATOR")
    text = re.sub(r"(?m)^`line .*\n", "", text)
    images = dict(design.images)
    for name, contents in dut.opened.items():  # Yosys sees only the files that it is given
        if not (Path(name).is_absolute() or ".." in Path(name).parts):
            images[name] = contents.decode(errors="replace")
    return Sources(TOP, {**design.sources, verilog.SOURCE: text}, dict(sorted(images.items())))


def netlist(design: DutDesign) -> dict[str, str]:
    how = design.dut.netlist and design.dut.netlist.family.simulation
    assert how
    return netlist_sources(for_yosys(design), how)
