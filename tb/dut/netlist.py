"""Yosys's netlist of a generated design, to run under the same bench as its RTL."""

from dataclasses import replace

from bittrue.base.progress import Status, silent
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.synth.parts import Simulation
from bittrue.rtlgen.synth.yosys import netlist_sources


def netlist_design(design: Design, how: Simulation, status: Status = silent) -> Design:
    """Return the design as its netlist. Only ports survive synthesis, so nothing is probed."""
    return replace(
        design,
        sources=netlist_sources(design, how, status),
        images={},
        probe=None,
        state_signal=None,
        state_names=(),
        pass_signal=None,
    )
