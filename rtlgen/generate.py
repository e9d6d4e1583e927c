"""From a model to a design: choose the hardware, fill its memories, wire a top."""

import re

from bittrue.golden.graph import Graph
from bittrue.golden.layers import Layer
from bittrue.rtlgen import hdl
from bittrue.rtlgen.design import Design
from bittrue.rtlgen.hardware import Hardware, index_bits
from bittrue.rtlgen.images import memory_images
from bittrue.rtlgen.options import Capacity, Options
from bittrue.rtlgen.plan import plan
from bittrue.rtlgen.streams import Streams


def generate(model: Graph | Layer, options: Options, capacity: Capacity | None = None) -> Design:
    """A kernel for `model` or, given a `capacity`, a writable design and the model's upload."""
    graph = Graph.chain(model) if isinstance(model, Layer) else model
    chosen = plan(graph, options, capacity)
    images = memory_images(chosen.passes, chosen.hardware)
    name = "writable" if capacity else identifier(graph.name)
    input_bytes = sum(run.load_bytes for run in chosen.passes)
    output_bytes = sum(run.send.size for run in chosen.passes if run.send)
    x_bits = index_bits(capacity.activation_bytes if capacity else input_bytes)
    y_bits = index_bits(capacity.output_bytes if capacity else output_bytes)
    top = _top(name, chosen.hardware, x_bits, y_bits)
    return Design(
        top=f"{name}_kernel",
        sources=hdl.sources_for(top) | {f"{name}_kernel.sv": top},
        images={} if capacity else {f"weights/{name}_{k}.mem": v.hex() for k, v in images.items()},
        x_address_bits=x_bits,
        y_address_bits=y_bits,
        input_bytes=input_bytes,
        output_bytes=output_bytes,
        cycle_limit=2 * chosen.cycles + 100,
        cycles=chosen.cycles,
        state_signal="u_core.u_control.state_q",
        state_names=hdl.controller_states(),
        upload=b"".join(image.upload() for image in images.values()) if capacity else None,
        probe="u_core.u_results",
        probe_lanes=chosen.hardware.split.requantisers,
        streams=Streams(chosen.program, chosen.passes),
    )


def identifier(name: str) -> str:
    """A user's name as the start of a module's or a file's."""
    plain = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:48]
    return plain if plain[:1].isalpha() else f"layer_{plain}".rstrip("_")


def _top(name: str, hardware: Hardware, x_bits: int, y_bits: int) -> str:
    upload_ports = "\n  input  logic cfg_valid,\n  input  logic [7:0] cfg_byte,"
    return hdl.top(
        "kernel",
        top=f"{name}_kernel",
        name=name,
        x_address_msb=x_bits - 1,
        y_address_msb=y_bits - 1,
        parameters="\n".join(f"    .{key}({value})," for key, value in hardware.parameters.items()),
        upload_ports=upload_ports if hardware.writable else "",
        upload_valid="cfg_valid" if hardware.writable else "1'b0",
        upload_byte="cfg_byte" if hardware.writable else "8'h00",
    )
