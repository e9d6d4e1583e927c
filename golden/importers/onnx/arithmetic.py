"""Float arithmetic on the file's values. It becomes a table where one fits, or else fixed point."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import normalization, wide
from bittrue.golden.importers.onnx.builder import (
    Builder,
    Caveat,
    IntTensor,
    laid_out,
    reduced_shape,
)
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.functions import CONDITIONS, FUNCTIONS
from bittrue.golden.importers.onnx.tables import Interval, Tabled, tabled
from bittrue.golden.importers.onnx.values import (
    FIXED_POINT,
    Destination,
    FloatInput,
    Packed,
    Pending,
    Recipe,
    Value,
    computed,
    float_input,
    in_steps,
    rounded,
    widened,
)
from bittrue.golden.importers.onnx.wide import Wide
from bittrue.golden.ops.base import checked_shape
from bittrue.golden.ops.conversions import Adjustment
from bittrue.golden.ops.expression import select
from bittrue.golden.ops.formula import Formula

Term = Value | float | None


class Arithmetic:
    """Applies a function from FUNCTIONS, by name, to values. Python numbers count as float32."""

    def __init__(self, build: Builder, op: Operator) -> None:
        self.steps = build.steps(op)

    def __call__(self, function: str, *terms: Term) -> Value:
        operands = tuple(map(_operand, terms))
        shape = np.broadcast_shapes(*(x.shape for x in operands))
        if all(isinstance(x, np.ndarray) for x in operands):
            self.steps.build.count_weights(int(np.prod(shape, dtype=object)))
            return _folded(function, *operands)
        checked_shape("the output's shape", shape or (1,))
        recipe, steps = Recipe(function, operands), self.steps
        if source := _adjusted(recipe):
            return float_input(steps.build, source)

        @cache
        def compute() -> Wide:
            table = tabled(steps, recipe, shape, is_last=False)
            is_small = table and table.entries.value.size <= 256
            if table and (is_small or not FUNCTIONS[function].fixed_point):
                return table.widened()
            return self._fixed_point(recipe)

        def finish(target: Destination) -> IntTensor:
            if table := tabled(steps, recipe, shape, is_last=True):
                return table.quantized(target)
            if function == "divide" and (inverse := self._inverse(operands[1])):
                return self._quotient(operands[0], inverse, target)
            return rounded(steps, compute(), target)

        return Pending(shape, finish, wide=compute, recipe=recipe)

    def total(self, x: Value, axes: Collection[int], keeps_axes: bool, is_mean: bool) -> Pending:
        def compute() -> Wide:
            terms = widened(self.steps, x)
            sums = wide.total(self.steps, terms, axes, terms.like.reduced(axes, keeps_axes))
            share = np.array(sums.like.size / terms.like.size)
            return wide.multiply(self.steps, sums, share).erring() if is_mean else sums

        recipe = Recipe("mean" if is_mean else "sum", (x,), frozenset(axes)) if keeps_axes else None
        return replace(
            computed(self.steps, reduced_shape(x.shape, axes, keeps_axes), compute), recipe=recipe
        )

    def _fixed_point(self, recipe: Recipe) -> Wide:
        steps, (first, *others) = self.steps, recipe.operands
        if rule := FUNCTIONS[recipe.function].fixed_point:
            return rule(steps, *map(self._widened, recipe.operands))
        if recipe.function == "divide":
            if isinstance(divisor := others[0], np.ndarray):
                return wide.multiply(
                    steps, self._widened(first), np.asarray(1 / np.float64(divisor))
                )
            if inverse := self._inverse(divisor):
                return wide.multiply(steps, self._widened(first), inverse.widened()).erring()
            if normalized := normalization.spelled_out(steps, first, divisor):
                return normalized
        raise InputError(f"its {recipe.function} needs quantized operands, few enough for a table")

    def _widened(self, x: Value) -> wide.Operand:
        return x if isinstance(x, np.ndarray) else widened(self.steps, x)

    def _inverse(self, x: Value) -> Tabled | None:
        if isinstance(x, np.ndarray):
            return None
        return tabled(self.steps, Recipe("reciprocal", (x,)), x.shape, is_last=False)

    def _quotient(self, dividend: Value, inverse: Tabled, target: Destination) -> IntTensor:
        """Divide by a tabled reciprocal. x / 0 saturates, and 0 / 0 or a NaN gives the lowest
        value.
        """
        steps, values = self.steps, inverse.entries.value
        finite = Interval(*(np.where(np.isfinite(values), x, 0) for x in inverse.entries))
        faults = np.select([np.isnan(values), np.isinf(values)], [0, np.sign(values)], 2)
        flags = Wide(*inverse.read(faults.astype(np.int8)), 1, 2)
        parts = [self._widened(dividend), replace(inverse, entries=finite).widened(), flags]
        (x, factor, fault), like = wide.aligned(steps, parts)
        value, bound = in_steps(wide.product(x, factor, like).erring(), target)
        low, high = target.clamp
        if (faults < 2).any():
            value = select(fault.value < 2, select(x.value * fault.value > 0, high, low), value)
        layer = Formula(value, target.quantization.dtype, steps.kind)
        return steps.codes(steps.add(layer, caveat=Caveat(FIXED_POINT, bound)), target.like(like))


def _operand(x: Term) -> Value:
    if x is None:
        raise InputError("an input is missing")
    if isinstance(x, IntTensor):
        raise InputError("its input is not a float activation")
    if isinstance(x, int | float):
        return np.array(x, np.float32)
    return x.reals if isinstance(x, Packed) else x


def _folded(function: str, *operands: Any) -> NDArray[Any]:
    """Evaluate a function of constants. Integers stay integers, and divide toward zero."""
    dtype = np.dtype(bool) if function in CONDITIONS else operands[function == "where"].dtype
    if function == "divide" and dtype.kind in "iu":
        a, b = operands
        return np.asarray(np.sign(a) * np.sign(b) * (abs(a) // abs(b)), dtype)
    return np.asarray(FUNCTIONS[function].compute(*operands)).astype(dtype)


def _adjusted(recipe: Recipe) -> FloatInput | None:
    """Recognize arithmetic of a float input and a constant, which the host does to normalize."""
    function, operands, _ = recipe
    if function not in ("add", "subtract", "multiply", "divide"):
        return None
    swapped = isinstance(operands[0], np.ndarray)
    x, other = operands[:: -1 if swapped else 1]
    if not (isinstance(x, Pending) and x.source and isinstance(other, np.ndarray)):
        return None
    if np.broadcast_shapes(x.shape, other.shape) != x.shape or (swapped and function == "divide"):
        return None
    if not np.isfinite(other).all() or (function in ("multiply", "divide") and not other.all()):
        return None
    values = laid_out(other.astype(np.float32), x.source.codes.axes)
    added: list[Adjustment]
    match function:
        case "subtract" if swapped:
            added = [("multiply", np.array(-1, np.float32)), ("add", values)]
        case "add" | "subtract":
            added = [("add", values if function == "add" else -values)]
        case _:
            added = [("multiply" if function == "multiply" else "divide", values)]
    return FloatInput(x.source.codes, (*x.source.adjustments, *added))
