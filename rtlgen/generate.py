"""From a model to a design: choose the hardware, fill its memories, wire a top."""

from collections.abc import Mapping

from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.golden.ops.base import Layer
from bittrue.rtlgen import hdl
from bittrue.rtlgen.configure.features import features
from bittrue.rtlgen.configure.hardware import index_bits
from bittrue.rtlgen.configure.plan import Plan, plan
from bittrue.rtlgen.descriptor import STATES, Store
from bittrue.rtlgen.emit import axis
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.emit.images import Image, memory_images, upload
from bittrue.rtlgen.external.design import configure_and_compile, external_design
from bittrue.rtlgen.hdl import identifier
from bittrue.rtlgen.options import Capacity, Options


def generate(model: Graph | Layer, options: Options, capacity: Capacity | None = None) -> Design:
    """A kernel for `model` or, given a `capacity`, a writable design and the model's upload."""
    graph = Graph.chain(model) if isinstance(model, Layer) else model
    if options.memory == "external":
        return external_design(configure_and_compile(graph, options, capacity))
    chosen = plan(graph, options, capacity)
    images = memory_images(chosen)
    return kernel(chosen, images, options.interface, capacity, options.stream_bytes)


def kernel(
    chosen: Plan,
    images: Mapping[Store, Image],
    interface: str,
    capacity: Capacity | None = None,
    stream_bytes: int = 1,
) -> Design:
    writable, cycles = chosen.hardware.writable, chosen.cycles
    name = "writable" if capacity else identifier(chosen.program.graph.name)
    inputs = tuple(run.load.size for run in chosen.passes if run.load)
    outputs = tuple(run.send.size for run in chosen.passes if run.send)
    input_bytes, output_bytes = sum(inputs), sum(outputs)
    x_bits = index_bits(capacity.activation_bytes if capacity else input_bytes)
    y_bits = index_bits(capacity.output_bytes if capacity else output_bytes)
    if interface == "axis":
        if capacity:
            raise InputError("a design that runs any model has only the memory interface")
        kind, fields = "axis", axis.top_fields(inputs, stream_bytes, [*images] if writable else [])
        cycles = axis.port_cycles(chosen, stream_bytes)
    else:
        kind, fields = "kernel", _memory_fields(writable, x_bits, y_bits)
    fixed = {} if writable else images
    top = hdl.top(
        kind,
        top=f"{name}_{kind}",
        name=name,
        parameters=hdl.parameters(chosen.hardware.parameters),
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
        cycles=cycles,
        state_signal="u_core.u_control.state_q",
        state_names=STATES,
        pass_signal="u_core.u_control.pass_o",
        upload=upload(images, chosen.hardware) if writable else None,
        probe="u_core.u_results",
        probe_lanes=chosen.hardware.split.requantisers,
        plan=chosen,
        features=tuple(features(chosen, interface, stream_bytes)),
        interface=interface,
        input_packets=inputs,
        output_packets=outputs,
        stream_bytes=stream_bytes,
    )


def _memory_fields(writable: bool, x_bits: int, y_bits: int) -> dict[str, object]:
    upload_ports = "\n  input  logic cfg_valid,\n  input  logic [7:0] cfg_byte,"
    return {
        "x_address_msb": x_bits - 1,
        "y_address_msb": y_bits - 1,
        "upload_ports": upload_ports if writable else "",
        "upload": hdl.top("upload") if writable else "",
        "host": "host" if writable else "'0",
    }


def _image_check(name: str, suffix: str, image: Image) -> str:
    path = f'{{ImageFolder, "/{name}_{suffix}.mem"}}'
    parameters = f".Image({path}), .Width({image.bits}), .Depth({len(image.rows)})"
    return f"  bt_image_check #({parameters}) u_check_{suffix} ();"
