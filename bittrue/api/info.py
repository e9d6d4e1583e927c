"""The API function of `bittrue info`, and its report on a model's layers."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

from bittrue.api.fit_report import FitInfo, fitted
from bittrue.backends.selection import core_of, split
from bittrue.base import files
from bittrue.base.text import JSON_FORMAT, counted, printable, table
from bittrue.check.warnings import caveats
from bittrue.errors import InputError
from bittrue.golden import arrays
from bittrue.golden.analysis import ranges
from bittrue.golden.graph import Graph, Node
from bittrue.golden.importers.load import KERNELS, Target, load, matching
from bittrue.golden.ops.floats import FloatWeighted
from bittrue.golden.ops.weighted import WeightedLayer, summed_by
from bittrue.golden.quant.validate import signed_bits
from bittrue.rtlgen.configure.plan import Plan, plan
from bittrue.rtlgen.configure.widths import RefusedOptionError
from bittrue.rtlgen.external.compiler import Compiled
from bittrue.rtlgen.external.design import configure_and_compile
from bittrue.rtlgen.options import Options, read_options

Shape = tuple[int, ...]

# The bt_core parameter that each RTL option sets.
_SIZES = {
    "requantisers": "Requantisers",
    "banks": "Banks",
    "weight_bits": "WeightBits",
    "accumulator_bits": "AccBits",
}
_SWITCHES = {
    "fast_mac": "FastMac",
    "ternary_fast_path": "Ternary",
    "shared_requant": "SharedRequant",
    "fuses_relu": "HasClamp",
}


@dataclass(frozen=True)
class Port:
    dtype: str
    shape: Shape


@dataclass(frozen=True)
class LayerInfo:
    layer: int
    kind: str
    inputs: Sequence[Shape]
    output: Shape
    macs: int
    weight_bytes: int  # packed, without the bias
    rounding: str | None
    accumulator_bits: int | None  # signed, for the worst input, with the bias
    cycles: int | None  # on the RTL, by its cycle model

    def cells(self) -> list[str]:
        shapes = [_shapes(self.inputs), _shape(self.output)]
        counts = [f"{n:,}" if n else "" for n in (self.macs, self.weight_bytes)]
        arithmetic = [self.rounding or "", str(self.accumulator_bits or "")]
        cycles = f"{self.cycles:,}" if self.cycles else ""
        return [str(self.layer), self.kind, *shapes, *counts, *arithmetic, cycles]


@dataclass(frozen=True)
class RtlInfo:
    cycles: int
    multipliers_busy: float  # the fraction of multiplier cycles that do a MAC
    parameters: dict[str, int]  # of bt_core

    def __str__(self) -> str:
        chosen = self.parameters
        options = [
            *(f"{option}={chosen[name]}" for option, name in _SIZES.items()),
            *(f"{option}={str(bool(chosen[name])).lower()}" for option, name in _SWITCHES.items()),
            f"requant_precision={'q0.15' if chosen['MultiplierBits'] == 15 else 'q0.31'}",
        ]
        heading = (
            f"rtl: {self.cycles:,} cycles on {chosen['OutLanes']}x{chosen['InLanes']} lanes, "
            f"{self.multipliers_busy:.0%} busy, "
            f"{chosen['ActivationRows'] * chosen['Banks']:,} bytes of activations"
        )
        return "\n  ".join([heading, *textwrap.wrap(" ".join(options), 96)])


@dataclass(frozen=True)
class ModelInfo:
    target: str
    match: str | None
    ports: dict[str, Port]  # by their keys in a .npz
    layers: Sequence[LayerInfo]
    macs: int
    weight_bytes: int
    rtl: RtlInfo | None  # None if the RTL cannot run it, and a warning says why
    caveats: Sequence[str]
    warnings: Sequence[str]
    state: Sequence[Port] = ()  # the tensors that one frame leaves for the next
    fit: FitInfo | None = None  # if a part or a board was named

    def to_json(self) -> dict[str, Any]:
        return {
            "format": JSON_FORMAT,
            **asdict(self),
            "kernels": self.match and KERNELS[self.match],
        }

    def __str__(self) -> str:
        facts = [
            counted(len({each.layer for each in self.layers}), "layer"),
            f"{counted(self.macs, 'MAC')} a sample",
            counted(self.weight_bytes, "weight byte"),
            *([matching(self.match)] if self.match else []),
        ]
        titles = ["layer", "kind", "inputs", "output", "MACs", "weight bytes", "rounding"]
        rows = [[*titles, "accumulator bits", "cycles"], *(each.cells() for each in self.layers)]
        return "\n".join(
            [
                f"{printable(self.target)}: {', '.join(facts)}",
                *(f"{key}: {port.dtype} {_shape(port.shape)}" for key, port in self.ports.items()),
                *([f"state: {_described(self.state)}"] if self.state else []),
                *table(rows, "><<<>><>>"),
                *([str(self.rtl)] if self.rtl else []),
                *([str(self.fit)] if self.fit else []),
                *(f"caveat: {caveat}" for caveat in self.caveats),
            ]
        )


def info(
    target: Target,
    *,
    layer: int | None = None,
    match: str | None = None,
    lanes: int | None = None,
    options: Mapping[str, object] | None = None,
    part: str | None = None,
    board: files.PathLike | None = None,
) -> ModelInfo:
    """Describes each layer of `target`, and warns where some input can overflow one.

    With a `part` or a `board`, `.fit` estimates whether the RTL fits it, and which design does.
    """
    rtl_options, graph = read_options(lanes, options), load(target, layer, match)
    fit = None
    if (part, board) != (None, None):
        fit, rtl_options = fitted(core_of(split("rtl", graph)), rtl_options, part, board)
    warnings = list(ranges.model_risks(graph))
    try:
        planned = _rtl_plan(graph, rtl_options)
    except RefusedOptionError:
        raise
    except InputError as error:
        planned, warnings = None, [*warnings, str(error)]
    cycles = planned.layer_cycles if planned else {}
    sized = zip(graph.nodes, _weight_bytes(graph), strict=True)
    layers = [_describe(graph, node, size, cycles.get(node.output)) for node, size in sized]
    ports = arrays.keys("input", graph.inputs) | arrays.keys("output", graph.outputs)
    return ModelInfo(
        graph.name,
        graph.match,
        {k: Port(str(graph.stored_dtype(t)), graph.as_stored(t).shape) for k, t in ports.items()},
        layers,
        graph.macs,
        sum(each.weight_bytes for each in layers),
        _describe_rtl(planned) if planned else None,
        caveats(graph),
        warnings,
        [Port(each.initial.dtype.name, each.initial.shape) for each in graph.state],
        fit,
    )


def _rtl_plan(graph: Graph, options: Options) -> Plan | Compiled | None:
    if (core := split("rtl", graph).core) is None:
        return None
    return (configure_and_compile if options.memory == "external" else plan)(core, options)


def _describe_rtl(planned: Plan | Compiled) -> RtlInfo:
    lanes = planned.hardware.split
    capacity = planned.cycles * lanes.out_lanes * lanes.in_lanes
    return RtlInfo(
        planned.cycles, planned.program.graph.macs / capacity, planned.hardware.parameters
    )


def _weight_bytes(graph: Graph) -> Iterator[int]:
    """Yield each node's weight bytes. Nodes of one operator count shared weights only once."""
    seen: set[tuple[int, bytes]] = set()
    for node in graph.nodes:
        layer, size = summed_by(node.layer), 0
        if isinstance(layer, WeightedLayer | FloatWeighted):
            bits = (
                layer.weight_bits
                if isinstance(layer, WeightedLayer)
                else 8 * layer.weights.itemsize
            )
            if (key := (node.index, layer.weights.tobytes())) not in seen:
                size = math.ceil(layer.weights.size * bits / 8)
            seen.add(key)
        yield size


def _describe(graph: Graph, node: Node, weight_bytes: int, cycles: int | None) -> LayerInfo:
    layer, sums = node.layer, node.layer.sum_range()
    return LayerInfo(
        node.index,
        layer.kind,
        [graph.as_stored(tensor).shape for tensor in node.inputs],
        graph.as_stored(node.output).shape,
        layer.macs,
        weight_bytes,
        layer.requant.rule if layer.requant else None,
        None if sums is None else signed_bits(sums),
        cycles,
    )


def _shape(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _shapes(shapes: Sequence[Shape]) -> str:
    return _listed([_shape(shape) for shape in shapes])


def _described(tensors: Sequence[Port]) -> str:
    return _listed([f"{each.dtype} {_shape(each.shape)}" for each in tensors])


def _listed(items: Sequence[str]) -> str:
    """Join with commas, writing more than three equal neighbours as "N of item"."""
    runs = ((item, len(list(run))) for item, run in groupby(items))
    return ", ".join(f"{n} of {item}" if n > 3 else ", ".join([item] * n) for item, n in runs)
