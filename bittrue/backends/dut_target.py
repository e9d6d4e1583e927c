"""Read a DUT, and the target as that DUT sees it: which tensors go in, and which come out."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bittrue.backends import selection
from bittrue.base.files import PathLike
from bittrue.errors import InputError
from bittrue.golden import arrays
from bittrue.golden.graph import Graph
from bittrue.golden.importers.load import Target, load
from bittrue.golden.importers.toml import block_file, layer_file
from bittrue.golden.importers.toml.ports import Ports
from bittrue.golden.ops import blocks
from bittrue.golden.ops.blocks import Block
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant import validate
from bittrue.tb.dut import design
from bittrue.tb.dut.binding import carried
from bittrue.tb.dut.design import Dut
from bittrue.tb.dut.launch import checked_simulator
from bittrue.tb.interfaces.packing import Layout, TensorSpec

Sources = PathLike | Sequence[PathLike]

_LEAST_SUM_BITS = 9  # any wider port may hold a sum; a narrower one takes it a byte at a time


def source_paths(dut: Sources | None) -> list[Path]:
    return [Path(dut)] if isinstance(dut, str | os.PathLike) else list(map(Path, dut or ()))


def read_dut(
    target: Target,
    dut: Sources | None,
    top: str | None,
    max_cycles: int | None,
    simulator: str | None = None,
) -> Dut:
    if not (paths := source_paths(dut)):
        raise InputError("your own design needs its sources: add --dut")
    if max_cycles is not None:
        validate.integer("max cycles", max_cycles, (1, 2**60))
    ports = Ports()
    if (path := _layer_file(target)) and not block_file.read(path):
        ports = getattr(layer_file.parse(path), "ports", ports)
    found = design.elaborated(*design.read_file(paths, top))
    chosen = checked_simulator(simulator or found.simulator, found.file.is_vhdl)
    file = design.with_ports_table(found, ports)
    return replace(found, file=file, max_cycles=max_cycles, simulator=chosen)


def _layer_file(target: Target) -> Path | None:
    is_file = isinstance(target, str | os.PathLike) and Path(target).suffix.lower() == ".toml"
    return Path(str(target)) if is_file else None


def read_target(target: Target, layer: int | None, match: str | None) -> Graph | Block:
    if (path := _layer_file(target)) and (block := block_file.read(path)):
        if (layer, match) != (None, None):
            raise InputError(f"--layer and --match do not apply to a {block.kind} target")
        return block
    return load(target, layer, match)


def as_block(model: Graph | Block, raw: bool) -> Block | None:
    """Return a single weighted layer as a block with every possible operand, or else None."""
    if isinstance(model, Block):
        return model
    layer = model.nodes[0].layer
    if model.nodes[1:] or not isinstance(layer, Conv2d | Linear):
        return None
    return None if model.as_stored(model.inputs[0]).unsigned else blocks.of_layer(layer, raw)


def graph_for(model: Graph | Block, dut: Dut) -> Graph:
    """Return the target as the design sees it, or raise if the design's ports do not fit it."""
    graph = _seen_by(dut, model)
    bound = dut.bind(tensor_specs(selection.core_of(selection.split_for_dut(graph))), {})
    if not (block := block_of(graph)) or "bias" not in bound.element_bits:
        return graph
    if dut.file.tensors.get("bias", Layout()).range:
        return graph
    # A bias is tried as wide as its port, while the sums still fit int32 and their own port.
    room = min(bound.element_bits.get("sums", 32), 32) - 1
    half, bias = 1 << min(bound.element_bits["bias"], room) - 1, block.operands["bias"]
    wide = replace(bias, range=(min(-half, bias.range[0]), max(half - 1, bias.range[1])))
    return replace(Graph.chain(block.taking({**block.operands, "bias": wide})), name=graph.name)


def _seen_by(dut: Dut, model: Graph | Block) -> Graph:
    """Return the model, or a block if the DUT outputs accumulators or takes run-time constants."""
    names, layouts = carried(dut.file), dut.file.tensors
    special = [name for name in names if name.split("_")[0] not in ("input", "output")]
    special += [name for name in names if name.endswith("zero_point")]
    special += [name for name, layout in layouts.items() if layout.range or layout.shared]
    if isinstance(model, Graph) and not special:
        return model
    with dut.blamed():
        if not (block := as_block(model, raw="sums" in names)):
            raise InputError(
                f"{special[0]} needs a target of one int8 convolution or linear layer: "
                "choose one with --layer"
            )
        known = [*block.operands, block.output]
        if stray := [name for name in names if name not in known]:
            raise InputError(f"the target has no tensor {stray[0]!r}, only {', '.join(known)}")
        operands = {
            name: operand.narrowed(name, layout.range, layout.shared)
            for name, operand in block.operands.items()
            if name in names or operand.constant is None
            for layout in [layouts.get(name, Layout())]
        }
    graph = Graph.chain(block.taking(operands))
    return replace(graph, name=model.name) if isinstance(model, Graph) else graph


def block_of(graph: Graph) -> Block | None:
    return layer if isinstance(layer := graph.nodes[0].layer, Block) else None


def tensor_names(graph: Graph) -> dict[str, int]:
    """Map the name that a design file uses for each input and output to its tensor."""
    if block := block_of(graph):
        return dict(zip([*block.operands, block.output], graph.inputs + graph.outputs, strict=True))
    return arrays.keys("input", graph.inputs) | arrays.keys("output", graph.outputs)


def value_range(graph: Graph, tensor: int) -> tuple[int, int]:
    """Return the lowest and highest value of an input tensor, as the graph holds it."""
    block = block_of(graph)
    return [*block.operands.values()][graph.inputs.index(tensor)].range if block else validate.INT8


def tensor_specs(graph: Graph) -> dict[str, TensorSpec]:
    specs, block = {}, block_of(graph)
    for name, tensor in tensor_names(graph).items():
        shape, is_output = graph.shapes[tensor], tensor in graph.outputs
        if block and not is_output:
            low, high = (operand := block.operands[name]).range
            least = validate.signed_bits(np.array([low, high])) if low < 0 else high.bit_length()
            specs[name] = TensorSpec(shape, operand.bits, least, low < 0, is_output)
        elif block and block.raw:
            specs[name] = TensorSpec(shape, 32, _LEAST_SUM_BITS, block.has_signed_sums, is_output)
        else:  # the ports carry a uint8 tensor as it is
            bits, signed = 8 * graph.dtype(tensor).itemsize, not graph.as_stored(tensor).unsigned
            specs[name] = TensorSpec(shape, bits, min(bits, _LEAST_SUM_BITS), signed, is_output)
    return specs
