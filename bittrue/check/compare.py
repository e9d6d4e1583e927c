"""Find the first element at which a backend's tensors differ from the golden model's."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from bittrue.backends.base import Execution
from bittrue.check.diagnosis import diagnose
from bittrue.check.heat import HeatMap, heat_map
from bittrue.check.warnings import exact_sums
from bittrue.golden.graph import Graph, Node, Stored, Tensor, Tensors
from bittrue.golden.ops.floats import FloatLayer, HalfLinear
from bittrue.golden.reference.floats import within_tolerance

_AXES = {2: ("batch", "channel"), 4: ("batch", "y", "x", "channel")}


@dataclass(frozen=True)
class Mismatch:
    """The first wrong element of the first wrong layer, in the layout of the model's file."""

    layer: int
    kind: str
    differing: int
    outputs: int
    sample: int
    index: tuple[int, ...]  # in the layer's output tensor
    axes: tuple[str, ...]  # their names, where they are known
    got: int | float
    expected: int | float  # the golden model's value
    accumulator: int | None
    stored_by: str | None = None  # the GPU instruction and thread
    explained_by: tuple[str, ...] | None = None  # the bug patterns that fit, if any were tried
    tensor: int = field(kw_only=True, repr=False)  # the graph's number for it
    position: int = field(kw_only=True, repr=False)  # of its node, in the order they run
    size: int = field(kw_only=True, repr=False)  # of one sample
    heat: HeatMap = field(kw_only=True, repr=False)

    def followed_by(self, later: "Mismatch") -> "Mismatch":
        """Add a later chunk's mismatch in the same tensor. A fault must explain both."""
        both = self.explained_by and tuple(
            fault for fault in self.explained_by if fault in (later.explained_by or ())
        )
        return replace(self, differing=self.differing + later.differing, explained_by=both)

    def to_json(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}

    def __str__(self) -> str:
        named = [f"{axis}={at}" for axis, at in zip(self.axes, self.index, strict=False)]
        accumulator = "" if self.accumulator is None else f" (accumulator {self.accumulator})"
        store = f"\n  {self.stored_by}" if self.stored_by else ""
        return (
            f"layer {self.layer} ({self.kind}): {self.differing:,} of {self.outputs:,} outputs "
            f"differ from the golden model\n"
            f"  first in sample {self.sample} at [{', '.join(named or map(str, self.index))}]: "
            f"got {self.got}, golden {self.expected}{accumulator}{store}{self._diagnosis}"
        )

    @property
    def _diagnosis(self) -> str:
        if self.explained_by is None:
            return ""
        if not self.explained_by:
            return "\n  cause unknown: none of the known bug patterns explains every wrong value"
        return "\n  every wrong value is explained by " + "\n    or by ".join(self.explained_by)


def first_mismatch(graph: Graph, golden: Tensors, execution: Execution) -> Mismatch | None:
    nodes = [node for node in graph.nodes if node.output in execution.tensors]
    if graph.state:  # through which a later layer's fault reaches earlier layers, a frame later
        nodes.sort(key=lambda node: _right_frames(node, golden, execution.tensors[node.output]))
    for node in nodes:
        reference = golden
        if isinstance(node.layer, HalfLinear):  # an earlier one's allowed error is in its input
            reference = {**golden, node.inputs[0]: execution.tensors[node.inputs[0]]}
        if mismatch := compare_node(graph, node, reference, execution.tensors[node.output]):
            if execution.stored_by is None:
                return mismatch
            shape = graph.shapes[node.output]
            numbered = np.arange(math.prod(shape)).reshape(1, *shape)
            as_stored = replace(graph.as_stored(node.output), unsigned=False).outward(numbered)
            element = int(as_stored[0, *mismatch.index])
            return replace(mismatch, stored_by=execution.stored_by(node, mismatch.sample, element))
    return None


def compare_node(graph: Graph, node: Node, golden: Tensors, got: Tensor) -> Mismatch | None:
    expected = golden[node.output]
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    wrong = _wrong(node, golden, got)
    if not wrong.any():
        return None
    explained_by = diagnose(node, golden, got)
    stored = graph.as_stored(node.output)
    got, expected = stored.outward(got), stored.outward(expected)
    wrong = replace(stored, unsigned=False).outward(wrong)
    sample, *index = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
    accumulator = None
    if (sums := exact_sums(node, golden, sample)) is not None:
        wrapped = sums.astype(np.int32).reshape(1, *graph.shapes[node.output])
        accumulator = int(replace(stored, unsigned=False).outward(wrapped)[0, *index])
    axes = _axis_names(graph, stored)
    return Mismatch(
        layer=node.index,
        kind=node.layer.kind,
        differing=int(wrong.sum()),
        outputs=wrong.size,
        sample=sample,
        index=tuple(index),
        axes=axes,
        got=got[sample, *index].item(),
        expected=expected[sample, *index].item(),
        accumulator=accumulator,
        explained_by=explained_by,
        tensor=node.output,
        position=graph.nodes.index(node),
        size=wrong[0].size,
        heat=heat_map(got, expected, wrong, axes, (sample, *index)),
    )


def _right_frames(node: Node, golden: Tensors, got: Tensor) -> int:
    wrong = _wrong(node, golden, got).reshape(len(got), -1).any(axis=1)
    return int(wrong.argmax()) if wrong.any() else len(got)


def _wrong(node: Node, golden: Tensors, got: Tensor) -> Tensor:
    layer, expected = node.layer, golden[node.output]
    if isinstance(layer, HalfLinear):
        x = golden[node.inputs[0]].reshape(-1, *layer.input_shape)
        return ~within_tolerance(layer, x, got.reshape(-1, *layer.output_shape)).reshape(got.shape)
    wrong: Tensor = got != expected
    if isinstance(layer, FloatLayer):  # any NaN stands for another, but zeros keep their signs
        wrong |= np.signbit(got) != np.signbit(expected)
        wrong &= ~(np.isnan(got) & np.isnan(expected))
    return wrong


def _axis_names(graph: Graph, stored: Stored) -> tuple[str, ...]:
    names = _AXES.get(len(stored.shape), ())
    if stored.axes:
        return tuple(names[axis] for axis in stored.axes) if len(names) == len(stored.axes) else ()
    # Four axes that an ONNX model holds as we do need not be an image.
    return () if graph.match == "onnxruntime" and graph.stored and len(names) == 4 else names


def gaps_between(ours: Tensor, theirs: Tensor) -> Tensor:
    with np.errstate(invalid="ignore"):  # two equal infinities
        return np.where(ours == theirs, 0, np.abs(theirs.astype(np.float64) - ours))
