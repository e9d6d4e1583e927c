"""Find the operators that mix the samples of a dynamic batch. Any unknown one is assumed to."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.batch import Shape
from bittrue.golden.importers.onnx import elementwise, reductions, resize, selection, supported
from bittrue.golden.importers.onnx.builder import Builder
from bittrue.golden.importers.onnx.file import CONVERSIONS, Operator
from bittrue.golden.importers.onnx.softmax import softmax_axes
from bittrue.golden.importers.onnx.values import Operands, Value, shape_of

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_REPEATS = ("Expand", "Tile", "ConstantOfShape")
_ELEMENTWISE = {*elementwise.FORMULAS, *CONVERSIONS, "Add", "Mul", "Relu", "Clip"}
_ELEMENTWISE |= {"Cast", "Dropout", "Identity"}
_ON_IMAGES = {"Conv", "ConvTranspose", "DepthToSpace", "SpaceToDepth", "InstanceNormalization"}
_ON_IMAGES |= {"AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool", "BatchNormalization"}


class Place(NamedTuple):
    """Where a value holds the batch: along `axis`, which repeats all the samples `outer` times."""

    axis: int
    outer: int = 1


@dataclass
class Batch:
    """Tracks the batch axis through the operators, by working out what a batch of two would do."""

    places: dict[str, Place] = field(default_factory=dict)
    doubled: dict[str, NDArray[Any]] = field(default_factory=dict)  # sizes, for a batch of two
    # The operator that moved it off axis 0.
    moved_by: dict[str, Operator] = field(default_factory=dict)
    across: dict[int, str] = field(default_factory=dict)

    def add_input(self, name: str) -> None:
        self.places[name] = Place(0)

    def check_output(self, name: str) -> None:
        if op := self.moved_by.get(name):
            self.across[op.index] = op.type

    def follow(self, op: Operator, operands: Operands, results: Sequence[Value]) -> None:
        places = {n: self.places[name] for n, name in enumerate(op.inputs) if name in self.places}
        is_sized = not self.doubled.keys().isdisjoint(op.inputs)
        if not (places or is_sized):
            return
        twice = [self.doubled.get(name, x) for name, x in zip(op.inputs, operands, strict=False)]
        twice += operands[len(twice) :]
        place = None
        with suppress(InputError, ValueError, LookupError):  # a batch of two would fail too
            if op.type in ("Shape", "Size") and places:
                twice[0] = _blank(_doubled(shape_of(operands[0]), places.pop(0)))
            if not places and all(isinstance(x, np.ndarray) for x in results):
                sizes = _converted(op, twice)
                if op.type not in _REPEATS or sizes[0].shape == results[0].shape:
                    for name, one, two in zip(op.outputs, results, sizes, strict=False):
                        if isinstance(two, np.ndarray) and not np.array_equal(one, two):  # type: ignore[arg-type]
                            self.doubled[name] = two
                    return
            if op.type in (*_RESHAPES, *_REPEATS, "Resize", "Upsample"):
                if op.type == "ConstantOfShape" or op.inputs[0] not in self.doubled:
                    place = _resized(op, operands, twice, places, results[0].shape)
            elif not is_sized:
                place = _kept(op, operands, places, results[0].shape)
        if place is None:
            self.across[op.index] = op.type
            return
        self.places |= dict.fromkeys(op.outputs, place)
        if place != Place(0):
            earlier = (self.moved_by[name] for name in op.inputs if name in self.moved_by)
            self.moved_by |= dict.fromkeys(op.outputs, next(earlier, op))


def _resized(
    op: Operator,
    operands: Operands,
    twice: list[Value | None],
    places: Mapping[int, Place],
    output: Shape,
) -> Place | None:
    """Follow an operator whose sizes may be computed from the batch's."""
    source, place = () if op.type == "ConstantOfShape" else shape_of(operands[0]), places.get(0)
    if places.keys() - {0}:
        return None
    if op.type != "ConstantOfShape":
        twice[0] = _blank(_doubled(source, place) if place else source)
    if op.type in ("Resize", "Upsample"):
        shape, scales = resize.geometry(op, twice)
        return (
            place
            if place and scales[place.axis] == 1 and shape == _doubled(output, place)
            else None
        )
    shape = _converted(op, twice)[0].shape
    axes = [n for n in range(len(output)) if shape == _doubled(output, Place(n))]
    if not axes:
        return None
    if place is None:  # a value that each sample gets a copy of
        return Place(axes[0]) if op.type in _REPEATS and output[axes[0]] == 1 else None
    if op.type in _REPEATS:
        is_same = (
            axes[0] == place.axis + len(output) - len(source)
            and output[axes[0]] == source[place.axis]
        )
        return Place(axes[0], place.outer) if is_same else None
    outer, rest = divmod(
        math.prod(source[: place.axis]) * place.outer, math.prod(output[: axes[0]])
    )
    return Place(axes[0], outer) if not rest and output[axes[0]] % outer == 0 else None


def _kept(
    op: Operator, operands: Operands, places: Mapping[int, Place], output: Shape
) -> Place | None:
    kind, fused = op.base_type, "QLinear" in op.type or "QGemm" in op.type
    shapes = {n: x.shape for n, x in enumerate(operands) if x is not None}
    if kind == "Concat":
        parts = range(2, len(op.inputs), 3) if fused else range(len(op.inputs))
        place, *others = {places.get(n) for n in parts}
        return (
            None
            if others or not place or place.axis == op.attributes["axis"] % len(output)
            else place
        )
    if kind == "MatMul":
        a, b = 0, 3 if fused else 1
        if places.keys() == {a} and places[a].axis == len(shapes[a]) - 2:
            return places[a]._replace(axis=len(output) - 2)
        is_leading = all(place.axis < len(shapes[n]) - 2 for n, place in places.items())
        return _broadcast({n: shapes[n] for n in (a, b)}, places, output) if is_leading else None
    if kind in _ELEMENTWISE - _ON_IMAGES:
        return _broadcast(shapes, places, output)
    if places.keys() != {0}:
        return None
    axis = _new_axis(op, operands, places[0].axis, len(output))
    return None if axis is None else places[0]._replace(axis=axis)


def _broadcast(
    shapes: Mapping[int, Shape], places: Mapping[int, Place], output: Shape
) -> Place | None:
    """Follow the batch through broadcasting. Each operand must have it, or size 1, there."""
    (back, outer), *others = {(at.axis - len(shapes[n]), at.outer) for n, at in places.items()}
    for n, shape in shapes.items():
        if len(shape) >= -back and shape[back] != (output[back] if n in places else 1):
            return None
    return None if others else Place(len(output) + back, outer)


def _new_axis(op: Operator, operands: Operands, axis: int, rank: int) -> int | None:
    """Follow one axis of the first operand, unless the operator works along it."""
    shape, get = shape_of(operands[0]), op.attributes.get
    along: Collection[int]
    match op.base_type:
        case "Transpose":
            return list(get("perm", range(rank)[::-1])).index(axis)
        case "Gemm":
            return 0 if axis == get("transA", 0) else None
        case kind if kind in _ON_IMAGES:
            along = range(1, len(shape))
        case kind if kind.startswith("Reduce"):
            along = reductions.reduced_axes(op, operands)
        case "ArgMax" | "Gather" | "Split":
            along = [get("axis", 0) % len(shape)]
        case "Softmax" | "LogSoftmax":
            along = softmax_axes(op, shape)
        case "LayerNormalization" | "LpNormalization" | "RMSNormalization":
            along = reductions.normalized_axes(op, shape)
        case "Pad":
            along = np.flatnonzero(selection.pad_sides(op, operands).any(axis=1)).tolist()
        case "Slice":
            whole = slice(0, None, 1)
            along = [n for n, part in enumerate(selection.slices(op, operands)) if part != whole]
        case _:
            return None
    if axis in along:
        return None
    before = sum(n < axis for n in along)
    return axis + (rank - len(shape)) * before // max(len(along), 1)


def _converted(op: Operator, operands: Operands) -> list[Value]:
    result = supported.OPERATORS[op.type][0](Builder(), op, operands)
    return result if isinstance(result, list) else [result]


def _blank(shape: Shape) -> NDArray[Any]:
    return np.broadcast_to(np.int8(0), shape)


def _doubled(shape: Shape, place: Place) -> Shape:
    return tuple(size * (1 + (n == place.axis)) for n, size in enumerate(shape))
