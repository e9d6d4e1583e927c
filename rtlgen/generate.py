"""From a layer to a design: choose the hardware, fill its memories, wire a top."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bittrue.errors import InputError
from bittrue.golden.layers import Conv2d, Linear
from bittrue.rtlgen import hdl
from bittrue.rtlgen.constants import conv_constants, sum_widths, weights_need_no_offset
from bittrue.rtlgen.design import Design
from bittrue.rtlgen.hardware import (
    MIN_ACC_BITS,
    MIN_SUM_BITS,
    Hardware,
    coordinate_bits,
    count_bits,
    index_bits,
)
from bittrue.rtlgen.images import memory_images
from bittrue.rtlgen.nest import PIXEL, TILE, ceil_div, conv_nest
from bittrue.rtlgen.options import Capacity, Options
from bittrue.rtlgen.passes import Pass
from bittrue.rtlgen.split import Split, general_split, splits

WIDEST = 32  # counters, coordinates and sums of a writable design
CLOSE_ENOUGH = 1.03  # a cheaper split is preferred while it is at most this much slower


def generate(layer: Conv2d | Linear, options: Options, capacity: Capacity | None = None) -> Design:
    """A kernel for `layer` or, given a `capacity`, a writable design and the layer's upload."""
    conv = layer.as_conv()
    run = _pass(conv, general_split(options)) if capacity else _best_pass(conv, options)
    hardware = _fitted(conv, run)
    if capacity:
        hardware = _writable(hardware, capacity)
    constants = conv_constants(
        conv, run.nest, run.split, hardware.fast_mac, hardware.multiplier_bits
    )
    images = memory_images([(run, conv, constants)], hardware)

    name = "writable" if capacity else identifier(layer.name)
    input_bytes, output_bytes = math.prod(conv.input_shape), math.prod(conv.output_shape)
    x_bits = index_bits(capacity.activation_bytes if capacity else input_bytes)
    y_bits = index_bits(capacity.output_bytes if capacity else output_bytes)
    top = _top(name, hardware, x_bits, y_bits)
    return Design(
        top=f"{name}_kernel",
        sources=hdl.sources_for(top) | {f"{name}_kernel.sv": top},
        images={} if capacity else {f"weights/{name}_{k}.mem": v.hex() for k, v in images.items()},
        x_address_bits=x_bits,
        y_address_bits=y_bits,
        input_bytes=input_bytes,
        output_bytes=output_bytes,
        cycle_limit=2 * run.cycles + 100,
        cycles=run.cycles,
        state_signal="u_core.u_control.state_q",
        state_names=hdl.controller_states(),
        upload=b"".join(image.upload() for image in images.values()) if capacity else None,
    )


def capacity_for(layers: Sequence[Conv2d | Linear], options: Options) -> Capacity:
    """Room for any one of `layers`, in round sizes so that similar models share a build."""
    split, least = general_split(options), Capacity()
    needs = [_fitted(layer.as_conv(), _pass(layer.as_conv(), split)) for layer in layers]

    def enough(at_least: int, sizes: Iterable[int]) -> int:
        return 1 << index_bits(max(at_least, *sizes))

    return Capacity(
        enough(least.activation_bytes, (need.activation_rows * need.banks for need in needs)),
        enough(least.output_bytes, (math.prod(layer.output_shape) for layer in layers)),
        enough(least.weight_words, (need.weight_words for need in needs)),
        enough(least.scale_rows, (need.scale_rows for need in needs)),
    )


def identifier(name: str) -> str:
    """A user's name as the start of a module's or a file's."""
    plain = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:48]
    return plain if plain[:1].isalpha() else f"layer_{plain}".rstrip("_")


def _pass(layer: Conv2d, split: Split) -> Pass:
    return Pass(conv_nest(layer, split), split, 0, None, 0, math.prod(layer.input_shape))


def _best_pass(layer: Conv2d, options: Options) -> Pass:
    timed = [(run.cycles, run) for run in (_pass(layer, split) for split in splits(options))]
    allowed = CLOSE_ENOUGH * min(cycles for cycles, _ in timed)
    return min((run for cycles, run in timed if cycles <= allowed), key=lambda run: run.split.cost)


def _fitted(layer: Conv2d, run: Pass) -> Hardware:
    """The least hardware that runs the pass."""
    nest, split = run.nest, run.split
    fast_mac = weights_need_no_offset(layer, layer.weight_bits)
    acc_bits, sum_bits = sum_widths(layer, fast_mac)
    sum_bits = min(max(sum_bits, MIN_SUM_BITS), WIDEST)
    beats = (nest.loops[TILE].turns - 1) * ceil_div(nest.lanes, split.requantisers)
    beats += ceil_div(nest.last_tile_lanes, split.requantisers)
    return Hardware(
        out_lanes=split.out_lanes,
        in_lanes=split.in_lanes,
        requantisers=split.requantisers,
        banks=split.banks,
        activation_rows=ceil_div(run.load_bytes, split.banks),
        passes=1,
        weight_words=nest.turns(0, PIXEL),
        tiles=nest.turns(TILE, PIXEL),
        scale_rows=beats * nest.turns(TILE + 1, PIXEL),
        count_bits=count_bits([nest]),
        column_bits=coordinate_bits([nest], "column", split.in_lanes),
        row_bits=coordinate_bits([nest], "row", 1),
        weight_bits=layer.weight_bits,
        acc_bits=min(max(acc_bits, MIN_ACC_BITS), sum_bits),
        sum_bits=sum_bits,
        multiplier_bits=layer.requant.fraction_bits,
        fast_mac=fast_mac,
        writable=False,
    )


def _writable(needed: Hardware, capacity: Capacity) -> Hardware:
    hardware = replace(
        needed,
        activation_rows=ceil_div(capacity.activation_bytes, needed.banks),
        weight_words=capacity.weight_words,
        tiles=capacity.scale_rows,
        scale_rows=capacity.scale_rows,
        count_bits=WIDEST - 1,
        column_bits=WIDEST,
        row_bits=WIDEST,
        weight_bits=8,
        acc_bits=WIDEST,
        sum_bits=WIDEST,
        multiplier_bits=31,
        fast_mac=False,
        writable=True,
    )
    for name in ("activation_rows", "weight_words", "scale_rows"):
        if (need := getattr(needed, name)) > (have := getattr(hardware, name)):
            what = name.replace("_", " ")
            raise InputError(f"the layer needs {need} {what}, and the writable design has {have}")
    return hardware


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
