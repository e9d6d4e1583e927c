"""What a model is made of, as an object, as text and as JSON."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from bittrue import overflow, samples
from bittrue.golden.graph import Graph, Node
from bittrue.golden.layers import WeightedLayer
from bittrue.golden.targets import Target, load
from bittrue.report import JSON_FORMAT, caveats
from bittrue.text import counted, printable, table

Shape = tuple[int, ...]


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

    def cells(self) -> list[str]:
        shapes = [", ".join(map(_shape, self.inputs)), _shape(self.output)]
        counts = [f"{n:,}" if n else "" for n in (self.macs, self.weight_bytes)]
        arithmetic = [self.rounding or "", str(self.accumulator_bits or "")]
        return [str(self.layer), self.kind, *shapes, *counts, *arithmetic]


@dataclass(frozen=True)
class ModelInfo:
    target: str
    match: str | None
    ports: dict[str, Port]  # by their keys in a .npz
    layers: Sequence[LayerInfo]
    macs: int
    weight_bytes: int
    caveats: Sequence[str]
    warnings: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        return {"format": JSON_FORMAT, **asdict(self)}

    def __str__(self) -> str:
        facts = [
            counted(len({each.layer for each in self.layers}), "layer"),
            f"{counted(self.macs, 'MAC')} a sample",
            counted(self.weight_bytes, "weight byte"),
            *([f"matching {self.match}"] if self.match else []),
        ]
        titles = ["layer", "kind", "inputs", "output", "MACs", "weight bytes", "rounding"]
        rows = [[*titles, "accumulator bits"], *(each.cells() for each in self.layers)]
        return "\n".join(
            [
                f"{printable(self.target)}: {', '.join(facts)}",
                *(f"{key}: {port.dtype} {_shape(port.shape)}" for key, port in self.ports.items()),
                *table(rows, "><<<>><>"),
                *(f"caveat: {caveat}" for caveat in self.caveats),
            ]
        )


def info(target: Target, *, layer: int | None = None, match: str | None = None) -> ModelInfo:
    """Describes each layer of `target`, and warns where some input can overflow one."""
    graph = load(target, layer, match)
    layers = [_describe(graph, node) for node in graph.nodes]
    ports = samples.keys("input", graph.inputs) | samples.keys("output", graph.outputs)
    return ModelInfo(
        graph.name,
        graph.match,
        {k: Port(str(graph.stored_dtype(t)), graph.as_stored(t).shape) for k, t in ports.items()},
        layers,
        graph.macs,
        sum(each.weight_bytes for each in layers),
        caveats(graph),
        [f"{node}: {risk}" for node in graph.nodes for risk in overflow.risks(node.layer)],
    )


def _describe(graph: Graph, node: Node) -> LayerInfo:
    layer, sums = node.layer, overflow.extreme_sums(node.layer)
    bits = layer.weights.size * layer.weight_bits if isinstance(layer, WeightedLayer) else 0
    return LayerInfo(
        node.index,
        layer.kind,
        [graph.as_stored(tensor).shape for tensor in node.inputs],
        graph.as_stored(node.output).shape,
        layer.macs,
        math.ceil(bits / 8),
        layer.requant.rule if layer.requant else None,
        None if sums is None else overflow.signed_bits(sums),
    )


def _shape(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"
