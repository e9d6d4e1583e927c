"""From a model to a design: choose the hardware, fill its memories, wire a top."""

import re

from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.golden.layers import Layer
from bittrue.rtlgen import hdl
from bittrue.rtlgen.design import Design
from bittrue.rtlgen.features import features
from bittrue.rtlgen.hardware import index_bits
from bittrue.rtlgen.images import Image, memory_images
from bittrue.rtlgen.options import Capacity, Options
from bittrue.rtlgen.plan import plan
from bittrue.rtlgen.streams import Streams


def generate(model: Graph | Layer, options: Options, capacity: Capacity | None = None) -> Design:
    """A kernel for `model` or, given a `capacity`, a writable design and the model's upload."""
    graph = Graph.chain(model) if isinstance(model, Layer) else model
    chosen = plan(graph, options, capacity)
    images = memory_images(chosen.passes, chosen.hardware)
    name = "writable" if capacity else identifier(graph.name)
    inputs = tuple(run.load.size for run in chosen.passes if run.load)
    outputs = tuple(run.send.size for run in chosen.passes if run.send)
    input_bytes, output_bytes = sum(inputs), sum(outputs)
    x_bits = index_bits(capacity.activation_bytes if capacity else input_bytes)
    y_bits = index_bits(capacity.output_bytes if capacity else output_bytes)
    if options.interface == "axis":
        _check_axis(inputs, capacity)
        kind, fields = "axis", _axis_fields(inputs)
    else:
        kind, fields = "kernel", _memory_fields(chosen.hardware.writable, x_bits, y_bits)
    fixed = {} if capacity else images
    top = hdl.top(
        kind,
        top=f"{name}_{kind}",
        name=name,
        parameters="\n".join(f"    .{k}({v})," for k, v in chosen.hardware.parameters.items()),
        image_checks="\n".join(_image_check(name, *each) for each in fixed.items()),
        **fields,
    )
    return Design(
        top=f"{name}_{kind}",
        sources=hdl.sources_for(top) | {f"{name}_{kind}.sv": top},
        images={f"weights/{name}_{suffix}.mem": image.hex() for suffix, image in fixed.items()},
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
        features=tuple(features(chosen, options.interface)),
        interface=options.interface,
        input_packets=inputs,
        output_packets=outputs,
    )


def identifier(name: str) -> str:
    """A user's name as the start of a module's or a file's."""
    plain = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:48]
    return plain if plain[:1].isalpha() else f"layer_{plain}".rstrip("_")


def _check_axis(inputs: tuple[int, ...], capacity: Capacity | None) -> None:
    if capacity:
        raise InputError("a writable design has only the memory interface")
    if not inputs:
        raise InputError("interface=axis needs a model with an input, whose arrival starts it")


def _memory_fields(writable: bool, x_bits: int, y_bits: int) -> dict[str, object]:
    upload_ports = "\n  input  logic cfg_valid,\n  input  logic [7:0] cfg_byte,"
    return {
        "x_address_msb": x_bits - 1,
        "y_address_msb": y_bits - 1,
        "upload_ports": upload_ports if writable else "",
        "upload_valid": "cfg_valid" if writable else "1'b0",
        "upload_byte": "cfg_byte" if writable else "8'h00",
    }


def _axis_fields(inputs: tuple[int, ...]) -> dict[str, object]:
    sizes = ", ".join(f"32'd{size}" for size in reversed(inputs))
    return {"inputs": len(inputs), "input_sizes": f"{{{sizes}}}"}


def _image_check(name: str, suffix: str, image: Image) -> str:
    path = f'{{ImageFolder, "/{name}_{suffix}.mem"}}'
    parameters = f".Image({path}), .Width({image.bits}), .Depth({len(image.rows)})"
    return f"  bt_image_check #({parameters}) u_check_{suffix} ();"
