"""A design as Yosys understood it, to run under the same bench as its RTL."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.progress import Status, silent
from bittrue.rtlgen.design import Design
from bittrue.rtlgen.streams import Bytes, Streams
from bittrue.rtlgen.synth.parts import Simulation
from bittrue.rtlgen.synth.yosys import netlist_sources


def netlist_design(design: Design, how: Simulation, status: Status = silent) -> Design:
    """Only the ports survive synthesis: there is no probe, and no state register to name."""
    return replace(
        design,
        sources=netlist_sources(design, how, status),
        images={},
        probe=None,
        state_signal=None,
        state_names=(),
    )


def sent_tensors(streams: Streams, sent: Bytes) -> dict[int, NDArray[Any]]:
    """The graph's outputs, from the bytes that a design sent."""
    graph, tensors = streams.program.graph, {}
    for send in (run.send for run in streams.passes if run.send):
        part, sent = np.split(sent, [send.size], axis=1)
        values = (part ^ send.sign_flip).view(graph.dtype(send.tensor))
        tensors[send.tensor] = values.reshape(-1, *graph.shapes[send.tensor])
    return tensors
