"""Which of the usual faults, planted in the golden model, gives a layer's wrong output."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.analysis.ranges import Sums
from bittrue.golden.graph import Node, Tensor, Tensors
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant.rounding import FRACTION_BITS, SHIFTS, Requant, rescale, shift_away
from bittrue.golden.reference import accumulators

Array = NDArray[Any]
Weighted = Conv2d | Linear
Operands = tuple[Weighted, Array]

_ANY = 256  # no code: an output that a suspect says nothing about


def _saturate(values: Sums, layer: Weighted) -> Array:
    return np.clip(values, *layer.clamp)


@dataclass(frozen=True)
class Suspect:
    """The layer with one stage replaced. Forms of one fault share a name."""

    name: str
    read: Callable[[Weighted, Array], Operands] | None = None
    scale: Callable[[Sums, Requant], Sums] = rescale
    limit: Callable[[Sums, Weighted], Array] = _saturate
    write: Callable[[Array], Array] = np.asarray

    def output(self, layer: Weighted, sums: Sums) -> Array:
        scaled = self.scale(sums, layer.requant) + layer.output_zero_point
        return self.write(self.limit(scaled, layer))


def diagnose(node: Node, golden: Tensors, got: Tensor) -> tuple[str, ...] | None:
    """The faults that give `got` in every sample, or None if this kind of layer has no suspects."""
    layer = node.layer
    if not isinstance(layer, Weighted):
        return None
    x = golden[node.inputs[0]].reshape(-1, *layer.input_shape)
    got = got.reshape(-1, *layer.output_shape)
    wrong = got != golden[node.output].reshape(got.shape)
    first, *_, channel = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
    samples = [first, *(n for n in range(len(x)) if n != first)]
    first_sums = cache(lambda: accumulators(layer, x[first]))

    def fits(suspect: Suspect) -> bool:
        if suspect.read:  # one channel rules out most, for a small part of the multiplications
            alone, inputs = _one_channel(*suspect.read(layer, x[first]), channel)
            y = suspect.output(alone, accumulators(alone, inputs))
            if (y[..., 0] != got[first, ..., channel]).any():
                return False
        explains_some = False
        for n in samples:
            faulty, inputs = suspect.read(layer, x[n]) if suspect.read else (layer, x[n])
            shared = n == first and not suspect.read
            y = suspect.output(faulty, first_sums() if shared else accumulators(faulty, inputs))
            stated = y != _ANY
            if (stated & (y != got[n])).any():
                return False
            explains_some |= bool((stated & wrong[n]).any())
        return explains_some

    names: list[str] = []
    for suspect in (*_ARITHMETIC, *_layouts(layer), *_shifts(layer)):
        if suspect.name not in names and fits(suspect):
            names.append(suspect.name)
    return tuple(names)


def _altered(layer: Weighted, **attributes: object) -> Weighted:
    """Unvalidated, since a fault may need values that no layer can have."""
    altered = copy.copy(layer)
    vars(altered).update(attributes)
    return altered


def _one_channel(layer: Weighted, x: Array, channel: int) -> Operands:
    own = slice(channel, channel + 1)
    per_channel = ("weights", "bias", "weight_zero_point", "requant")
    alone = _altered(layer, **{name: getattr(layer, name)[own] for name in per_channel})
    if isinstance(layer, Linear):
        return alone, x
    group, width = channel * layer.groups // len(layer.weights), layer.weights.shape[-1]
    return _altered(alone, groups=1), x[..., group * width : (group + 1) * width]


def _constant(name: str, value: Callable[[Weighted], object]) -> Callable[..., Operands]:
    return lambda layer, x: (_altered(layer, **{name: value(layer)}), x)


def _zeroed(name: str) -> Callable[..., Operands]:
    return _constant(name, lambda layer: 0 * getattr(layer, name))


def _input(change: Callable[[Array], Array]) -> Callable[..., Operands]:
    return lambda layer, x: (layer, change(x))


def _weights(change: Callable[[Array], Array]) -> Callable[..., Operands]:
    return _constant("weights", lambda layer: change(layer.weights))


def _unsigned_weights(layer: Weighted) -> Array:
    return layer.weights.astype(np.int16) % (1 << layer.weight_bits)


def _padded_with_zero(layer: Weighted, x: Array) -> Operands:
    """With the zero point folded into the bias, a tap that is left out is one that reads 0."""
    weights = layer.weights.reshape(len(layer.weights), -1)
    totals = (weights.astype(np.int64) - layer.weight_zero_point[:, None]).sum(axis=1)
    return _altered(layer, input_zero_point=0, bias=layer.bias - layer.input_zero_point * totals), x


def _as_rule(requant: Requant, rule: str) -> Requant:
    if FRACTION_BITS[rule] == requant.fraction_bits:
        return Requant(requant.multiplier, requant.shift, rule)
    # The very largest scales would round up and out of range.
    return Requant.from_scale(np.minimum(requant.scale, 2 ** -SHIFTS[0] - 1), rule)


def _by_rule(rule: str, sums: Sums, requant: Requant) -> Sums:
    return rescale(sums, _as_rule(requant, rule))


def _fixed_point(requant: Requant) -> Requant:
    """A form whose product with a sum fits 64 bits."""
    return _as_rule(requant, "single") if requant.rule == "float64" else requant


def _once(drop: Callable[[Sums, Array], Sums], sums: Sums, requant: Requant) -> Sums:
    fixed = _fixed_point(requant)
    return drop(sums * fixed.multiplier, fixed.fraction_bits + fixed.shift)


def _second(drop: Callable[[Sums, Array], Sums], sums: Sums, requant: Requant) -> Sums:
    """The first of gemmlowp's two roundings is right, and `drop` stands for the second."""
    fixed = _fixed_point(requant)
    high = _ties_up(sums * fixed.multiplier, fixed.fraction_bits + np.minimum(fixed.shift, 0))
    return drop(high, np.maximum(fixed.shift, 0))


def _ties_up(values: Sums, places: Array) -> Sums:
    return np.asarray((values + (1 << places >> 1)) >> places)


def _ties_even(values: Sums, places: Array) -> Sums:
    up = _ties_up(values, places)
    tie = 2 * ((up << places) - values) == 1 << places
    return np.asarray(up - (tie & up))


def _toward_zero(values: Sums, places: Array) -> Sums:
    return np.asarray(np.sign(values) * (np.abs(values) >> places))


def _activated_then_wrapped(values: Sums, layer: Weighted) -> Array:
    low, high = layer.clamp
    kept = np.clip(values, low if low > -128 else -(2**62), high if high < 127 else 2**62)
    return kept.astype(np.int8)


_WRAP = "wrap-around in place of saturation"
_ARITHMETIC = (
    *(Suspect(f"rounding by rule {rule}", scale=partial(_by_rule, rule)) for rule in FRACTION_BITS),
    Suspect("rounding once, with ties to even", scale=partial(_once, _ties_even)),
    Suspect("rounding once, with ties away from zero", scale=partial(_once, shift_away)),
    Suspect("rounding twice, with ties upward", scale=partial(_second, _ties_up)),
    Suspect("truncation downward", scale=partial(_once, np.right_shift)),
    Suspect("truncation toward zero", scale=partial(_once, _toward_zero)),
    Suspect("truncation in the final shift", scale=partial(_second, np.right_shift)),
    Suspect("padding with 0 in place of the input zero point", _padded_with_zero),
    Suspect("a missing ReLU", limit=lambda y, layer: np.clip(y, -128, layer.clamp[1])),
    Suspect("a missing ReLU", limit=lambda y, layer: np.clip(y, -128, 127)),
    Suspect("a missing bias", _zeroed("bias")),
    Suspect("a missing input zero point", _zeroed("input_zero_point")),
    Suspect("a missing weight zero point", _zeroed("weight_zero_point")),
    Suspect("a missing output zero point", _zeroed("output_zero_point")),
    Suspect("the input read as unsigned", _input(lambda x: x.astype(np.uint8))),
    Suspect("the weights read as unsigned", _constant("weights", _unsigned_weights)),
    Suspect(_WRAP, limit=_activated_then_wrapped),
    Suspect(_WRAP, limit=lambda y, layer: _saturate(y.astype(np.int8), layer)),
    Suspect(_WRAP, limit=lambda y, layer: y.astype(np.int8)),
)

_Orders = dict[str, tuple[int, ...]]
_SWAPPED: _Orders = {"with rows and columns swapped": (0, 2, 1, 3)}
_IMAGE_ORDERS: _Orders = {"in NCHW order": (0, 3, 1, 2), **_SWAPPED}
_KERNEL_ORDERS: _Orders = {"in OIHW order": (0, 3, 1, 2), "in HWIO order": (1, 2, 3, 0), **_SWAPPED}
_MATRIX_ORDERS: _Orders = {"transposed": (1, 0)}


def _reordered(axes: tuple[int, ...], undo: bool, values: Array) -> Array:
    """Put into another order, or read as if it were in it: either side may be the odd one."""
    ours = values.reshape(-1, values.shape[-1]) if len(axes) == 2 else values
    if undo:
        theirs = ours.reshape([ours.shape[axis] for axis in axes])
        return theirs.transpose(np.argsort(axes)).reshape(values.shape)
    return ours.transpose(axes).reshape(values.shape)


def _layouts(layer: Weighted) -> Iterator[Suspect]:
    conv = isinstance(layer, Conv2d)
    for undo in (False, True):
        for order, axes in (_IMAGE_ORDERS if conv else _MATRIX_ORDERS).items():
            yield Suspect(f"the input {order}", _input(partial(_reordered, axes, undo)))
            yield Suspect(f"the output {order}", write=partial(_reordered, axes, undo))
        for order, axes in (_KERNEL_ORDERS if conv else _MATRIX_ORDERS).items():
            yield Suspect(f"the weights {order}", _weights(partial(_reordered, axes, undo)))


def _shifted(step: int, fill: int | None, values: Array) -> Array:
    """The place that is left empty takes `fill`, or else the element that fell off the end."""
    moved = np.roll(values.ravel(), step)
    if fill is not None:
        moved[0 if step > 0 else -1] = fill
    return moved.reshape(values.shape)


def _shifts(layer: Weighted) -> Iterator[Suspect]:
    for step, when in ((1, "one element late"), (-1, "one element early")):
        yield Suspect(f"the output {when}", write=partial(_shifted, step, _ANY))
        for fill in {None, 0, layer.input_zero_point}:
            yield Suspect(f"the input {when}", _input(partial(_shifted, step, fill)))
        for fill in (None, 0):
            yield Suspect(f"the weights {when}", _weights(partial(_shifted, step, fill)))
