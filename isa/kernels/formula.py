"""Formulas: a thread for each output, which visits the terms of a reduction in order.

Every step is a pair of words. Where a step's range fits one word, the upper word is made from
the lower, so the arithmetic for it is never read and is dropped.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from bittrue.golden.ops.expression import Expression, Op
from bittrue.golden.ops.formula import Formula
from bittrue.isa.builder import Condition, Word
from bittrue.isa.kernels.integers import Integers
from bittrue.isa.kernels.plan import KernelPlan, LayerBuilder, plain
from bittrue.isa.kernels.window import ravel, unravel
from bittrue.isa.wide import Wide, WideVariable

Place = tuple[Integers, int]  # a buffer, and where an array starts in it


@plain.register
def _formula(layer: Formula) -> KernelPlan:
    k = LayerBuilder("formula", threads=math.prod(layer.output_shape))
    operands, y = Integers.operands(k, layer), Integers.output(k, layer)
    places = {x: (buffer, 0) for x, buffer in zip(layer.operands, operands, strict=True)}
    places |= _constants(k, layer.steps)
    with k.each_thread() as index:
        coordinates, result = unravel(index, layer.output_shape), WideVariable(k, "y", layer.start)
        with ExitStack() as loops:
            for axis in layer.axes:
                coordinates[axis] = loops.enter_context(k.loop(layer.shape[axis]))
            steps = _Steps(k, places, coordinates, result.get())
            steps.indices[layer.output_shape] = index
            for step in layer.steps:
                if step.args:  # the others are loaded as late as they can be
                    steps.value(step)
            latest = steps.value(layer.expression)
            if layer.axes:
                wraps = layer.expression.bits > (bits := 8 * y.size)
                result.set(_wrapped(latest, bits) if wraps else latest)
        y.store(index, result.get() if layer.axes else latest)
    return k.plan()


def _constants(k: LayerBuilder, steps: Sequence[Expression]) -> dict[Expression, Place]:
    """Declare the constant arrays. Those of one type share a buffer, as buffers are limited."""
    arrays = [x for x in steps if x.op is Op.CONSTANT and x.low < x.high]
    tables = {}
    for dtype in dict.fromkeys(x.dtype for x in arrays):
        joined = np.concatenate([x.value.ravel() for x in arrays if x.dtype == dtype])
        tables[dtype] = Integers.table(k, f"constants{8 * dtype.itemsize}", joined.astype(dtype))
    places, used = {}, Counter[object]()
    for x in arrays:
        places[x] = tables[x.dtype], used[x.dtype]
        used[x.dtype] += x.value.size
    return places


class _Steps:
    """The values of a formula's steps at one position."""

    def __init__(
        self,
        k: LayerBuilder,
        places: dict[Expression, Place],
        coordinates: Sequence[Word],
        previous: Wide,
    ) -> None:
        self._k, self._places, self._coordinates, self._previous = k, places, coordinates, previous
        self._values: dict[Expression, Wide] = {}
        self.indices: dict[tuple[int, ...], Word] = {}  # of this position, in arrays of each shape

    def value(self, step: Expression) -> Wide:
        if step.low == step.high:
            return Wide.constant(self._k, step.low)
        if step not in self._values:
            value = self._computed(step)
            if step.low >= 0 and step.high < 2**32:
                value = Wide.unsigned(value.low)
            elif _is_narrow(step):
                value = Wide.signed(value.low)
            self._values[step] = value
        return self._values[step]

    def _computed(self, step: Expression) -> Wide:
        value = self.value
        match step.op, step.args:
            case Op.CONSTANT | Op.OPERAND, _:
                if step.shape not in self.indices:
                    self.indices[step.shape] = ravel(self._coordinates, step.shape or (1,))
                return self._load(step, self.indices[step.shape])
            case Op.PREVIOUS, _:
                return self._previous
            case Op.TAKE, (array, index):
                return self._load(array, value(index).low)
            case Op.ADD, (a, b):
                return value(a) + value(b)
            case Op.SUB, (a, b):
                return value(a) - value(b)
            case Op.MUL, (a, b) if _is_narrow(a, b):
                return Wide.product(value(a).low, value(b).low)
            case Op.MUL, (a, b):
                return value(a) * value(b)
            case Op.SHIFT_RIGHT, (a, places) if _is_narrow(a):
                count = value(places).low
                return Wide.signed(value(a).low >> (count.min(31) if places.high > 31 else count))
            case Op.SHIFT_LEFT | Op.SHIFT_RIGHT, (a, places):
                return self._shifted(value(a), places, step.op is Op.SHIFT_LEFT)
            case Op.MIN, (a, b) if _is_narrow(a, b):
                return Wide.signed(value(a).low.min(value(b).low))
            case Op.MAX, (a, b) if _is_narrow(a, b):
                return Wide.signed(value(a).low.max(value(b).low))
            case Op.MIN, (a, b):
                return Wide.select(self._less(a, b), value(a), value(b))
            case Op.MAX, (a, b):
                return Wide.select(self._less(a, b), value(b), value(a))
            case Op.AND, (a, b):
                return value(a) & value(b)
            case Op.LESS, (a, b):
                return Wide.unsigned(self._less(a, b).select(1, 0))
            case Op.SELECT, (condition, a, b):
                chosen, otherwise = value(a), value(b)
                return Wide.select(self._holds(condition), chosen, otherwise)
            case Op.BIT_LENGTH, (a,):
                return Wide.unsigned(_bit_length(value(a), a.high.bit_length()))
            case Op.WRAP, (a,):
                return _wrapped(value(a), step.value)
        raise NotImplementedError(f"a formula's {step.op} has no GPU form")

    def _load(self, array: Expression, index: Word) -> Wide:
        buffer, start = self._places[array]
        return buffer.load(index + start)

    def _less(self, a: Expression, b: Expression) -> Condition:
        x, y = self.value(a), self.value(b)
        return x.low < y.low if _is_narrow(a, b) else x < y

    def _holds(self, condition: Expression) -> Condition:
        """Return a step as a condition.

        It is compared again at each use, as SASS has few predicates.
        """
        if condition.op is Op.LESS:
            return self._less(*condition.args)
        value = self.value(condition)
        return (value.low if _is_narrow(condition) else value.low | value.high).differs(0)

    def _shifted(self, value: Wide, places: Expression, left: bool) -> Wide:
        count = self.value(places).low
        within = count & 31 if places.high > 31 else count
        near = value << within if left else value >> within
        far = Wide(near.low, self._k.constant(0)) if left else Wide.signed(near.high)
        if places.low < 32 <= places.high:
            return Wide.select(count < 32, near, far)
        return near if places.high < 32 else far


def _is_narrow(*steps: Expression) -> bool:
    return all(step.bits <= 32 for step in steps)


def _wrapped(value: Wide, bits: int) -> Wide:
    spare = -bits % 32
    if bits <= 32:
        return Wide.signed(value.low << spare >> spare)
    return Wide(value.high << spare >> spare, value.low)


def _bit_length(value: Wide, most: int) -> Word:
    """Find the highest set bit, which is among the lowest `most`, by binary search."""
    rest, length = value.low, value.low.builder.constant(0)
    if most > 32:
        upper = value.high.differs(0)
        rest, length = upper.select(value.high, value.low), upper.select(32, 0)
    for half in (places for places in (16, 8, 4, 2, 1) if places < most):
        places = rest.below(1 << half).select(0, half)
        rest, length = rest.shift_right_unsigned(places), length + places
    return length + rest
