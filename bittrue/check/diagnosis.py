"""Diagnose a wrong output: find the known bug patterns that reproduce it in the golden model."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.graph import Node, Tensor, Tensors
from bittrue.golden.ops.base import Layer, Sums
from bittrue.golden.ops.blocks import Block
from bittrue.golden.ops.weighted import Conv2d, Linear, RawSums, summed_by
from bittrue.golden.quant.rounding import FRACTION_BITS, SHIFTS, Requant, rescale, shift_away
from bittrue.golden.reference import exact_sums

Array = NDArray[Any]
Weighted = Conv2d | Linear
Operands = tuple[Weighted, Array]

ROUNDING = "rounding"  # a family
_ANY = 2**62  # no value: an output that a bug pattern says nothing about


def _saturate(values: Sums, layer: Weighted) -> Array:
    return np.clip(values, *layer.clamp)


@dataclass(frozen=True)
class Suspect:
    """A bug pattern: the layer with one stage replaced. Variants of a pattern share a name."""

    name: str
    read: Callable[[Weighted, Array], Operands] | None = None
    add: Callable[[Sums, Weighted], Sums] | None = None
    scale: Callable[[Sums, Requant], Sums] = rescale
    limit: Callable[[Sums, Weighted], Array] = _saturate
    write: Callable[[Array], Array] = np.asarray

    @property
    def family(self) -> str:
        """The group of similar patterns, which are easily mistaken for one another."""
        if self.scale is not rescale:
            return ROUNDING
        return "sums" if self.add or self.name == _NO_BIAS else self.name

    @property
    def requantizes(self) -> bool:
        return self.scale is not rescale or self.limit is not _saturate or self.name == _NO_ZERO

    def output(self, layer: Weighted, sums: Sums, raw: bool) -> Array:
        sums = self.add(sums, layer) if self.add else sums
        if raw:
            return self.write(sums)
        scaled = self.scale(sums.astype(np.int32).astype(np.int64), layer.requant)
        return self.write(self.limit(scaled + layer.output_zero_point, layer))


class Evidence:
    """What a design gave for one sample."""

    def __init__(self, node: Node, golden: Tensors, got: Tensor, sample: int) -> None:
        layer = summed_by(node.layer)
        shaped = zip(node.inputs, layer.input_shapes, strict=True)
        operands = [golden[tensor][sample].reshape(shape) for tensor, shape in shaped]
        assert isinstance(layer, Weighted | Block)
        bound: Operands = (
            layer.bound(operands) if isinstance(layer, Block) else (layer, operands[0])
        )
        self._layer, self._x = bound
        self._raw = _is_raw(node.layer)
        self.got = got[sample].reshape(layer.output_shape)
        self._wrong = self.got != golden[node.output][sample].reshape(layer.output_shape)
        self.is_wrong = bool(self._wrong.any())

    @cached_property
    def _sums(self) -> Sums:
        return exact_sums(self._layer, self._x)

    def judge(self, suspect: Suspect) -> bool | None:
        """Return True if the pattern explains a wrong value, False if refuted, or else None."""
        layer, got = self._layer, self.got
        if suspect.read:
            layer, x = suspect.read(layer, self._x)
            if self.is_wrong and not np.ndim(layer.output_zero_point):
                # One channel rules out most, for a small part of the multiplications.
                channel = int(self._wrong.argmax()) % got.shape[-1]
                alone, part = _one_channel(layer, x, channel)
                y = suspect.output(alone, exact_sums(alone, part), self._raw)
                if (y[..., 0] != got[..., channel]).any():
                    return False
        y = suspect.output(layer, exact_sums(layer, x) if suspect.read else self._sums, self._raw)
        stated = y != _ANY
        if (stated & (y != got)).any():
            return False
        return bool((stated & self._wrong).any()) or None


def suspects(node: Node) -> list[Suspect]:
    """Return the bug patterns for a layer. Some kinds of layer have none."""
    block = node.layer if isinstance(node.layer, Block) else None
    if not isinstance(layer := block.layer if block else summed_by(node.layer), Weighted):
        return []
    found = [*_ARITHMETIC, *_NARROW, *_layouts(layer), *_shifts(layer)]
    if block and "input" not in block.roles:
        return [each for each in found if each.requantizes]
    return [each for each in found if not (_is_raw(node.layer) and each.requantizes)]


def _is_raw(layer: Layer) -> bool:
    return isinstance(layer, RawSums) or (isinstance(layer, Block) and layer.raw)


def diagnose(node: Node, golden: Tensors, got: Tensor) -> tuple[str, ...] | None:
    """Return the bug patterns that give `got` in every sample, or None if the layer has none."""
    if not (tried := suspects(node)):
        return None
    got = got.reshape(-1, *node.layer.output_shape)
    first = int((got != golden[node.output].reshape(got.shape)).argmax()) // got[0].size
    order = [first, *(n for n in range(len(got)) if n != first)]
    worst = Evidence(node, golden, got, first)

    def fits(suspect: Suspect) -> bool:
        explains_some = False
        for n in order:
            found = (worst if n == first else Evidence(node, golden, got, n)).judge(suspect)
            if found is False:
                return False
            explains_some |= bool(found)
        return explains_some

    names: list[str] = []
    for suspect in tried:
        if suspect.name not in names and fits(suspect):
            names.append(suspect.name)
    return tuple(names)


def _altered(layer: Weighted, **attributes: object) -> Weighted:
    """Copy a layer with changes, unvalidated: a bug may need values that no layer can have."""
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
    """Model padding that reads as 0, by folding the zero point into the bias and skipping taps."""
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
    """Return a fixed-point form of the scale whose product with an accumulator fits 64 bits."""
    return _as_rule(requant, "single") if requant.rule == "float64" else requant


def _once(drop: Callable[[Sums, Array], Sums], sums: Sums, requant: Requant) -> Sums:
    fixed = _fixed_point(requant)
    return drop(sums * fixed.multiplier, fixed.fraction_bits + fixed.shift)


def _second(drop: Callable[[Sums, Array], Sums], sums: Sums, requant: Requant) -> Sums:
    """Model a design whose first gemmlowp rounding is right, and whose second is `drop`."""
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


def _cut(values: Sums, bits: int, signed: bool = True) -> Sums:
    half = signed << bits - 1
    return np.asarray((values + half) % (1 << bits) - half)


def _narrow_sum(bits: int, with_bias: bool, sums: Sums, layer: Weighted) -> Sums:
    later = 0 if with_bias else layer.bias
    return _cut(sums - later, bits) + later


def _narrow_bias(bits: int, signed: bool, sums: Sums, layer: Weighted) -> Sums:
    return np.asarray(sums - layer.bias + _cut(layer.bias, bits, signed))


_NARROW = tuple(
    Suspect(name, add=partial(narrow, bits, form))
    for bits in range(8, 32)
    for name, narrow, form in (
        (f"an accumulator of only {bits} bits", _narrow_sum, True),
        (f"an accumulator of only {bits} bits", _narrow_sum, False),
        (f"a bias cut to {bits} bits", _narrow_bias, True),
        (f"a bias read as {bits} unsigned bits", _narrow_bias, False),
    )
)
_NO_BIAS, _NO_ZERO = "a missing bias", "a missing output zero point"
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
    Suspect(_NO_BIAS, _zeroed("bias")),
    Suspect("a missing input zero point", _zeroed("input_zero_point")),
    Suspect("a missing weight zero point", _zeroed("weight_zero_point")),
    Suspect(_NO_ZERO, _zeroed("output_zero_point")),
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
    """Model data that is written, or read, with its axes in another order."""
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
    """Model data that is shifted by one place. The gap takes `fill`, or else wraps around."""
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
