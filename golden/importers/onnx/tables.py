"""Turn a chain of float operators into one lookup table over all its quantized inputs.

Each entry has an interval that contains onnxruntime's value. Where both ends round to the same
quantized value, the table is exact even if the runtime only approximates a function.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.importers.onnx import wide
from bittrue.golden.importers.onnx.builder import Caveat, IntTensor, OperatorSteps, Sizes, laid_out
from bittrue.golden.importers.onnx.floats import ROUNDOFF, Floats
from bittrue.golden.importers.onnx.functions import FUNCTIONS, Function
from bittrue.golden.importers.onnx.movement import aligned
from bittrue.golden.importers.onnx.values import (
    Destination,
    Pending,
    Recipe,
    Scaled,
    Value,
    is_quantized,
    looked_up,
    scaled,
)
from bittrue.golden.importers.onnx.wide import Wide
from bittrue.golden.ops.elementwise import PairLookup
from bittrue.golden.ops.expression import Expression, constant
from bittrue.golden.ops.formula import Formula

MAX_TABLE = 2**20  # entries
CAVEAT = "onnxruntime approximates a function here, and some results lie too near a tie to be sure"


class Interval(NamedTuple):
    value: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Tabled:
    """A table of float results. It has an axis for each activation, and one for the constants."""

    steps: OperatorSteps
    shape: Sizes
    activations: Sequence[Scaled]
    rows: NDArray[np.intp] | None  # the set of constants at each position, if there are several
    entries: Interval

    def quantized(self, target: Destination) -> IntTensor:
        table, low, high = (target.codes(x) for x in self.entries)
        bound = int(max(np.abs(low - table).max(), np.abs(high - table).max()))
        caveat, steps = Caveat(CAVEAT, bound) if bound else None, self.steps
        first = self.activations[0].codes
        if table.ndim == 1 and self.shape == first.shape:
            named = replace(target, index=steps.index, kind=steps.kind)
            return looked_up(steps.build, first, table, named, caveat)
        if table.ndim == 2 and table.size <= 2**16 and target.is_bytes(*self.activations):
            rows = [] if self.rows is None else [np.asarray(self.rows - 128, np.int8)]
            codes = aligned(steps, [*self.activations, *rows], len(self.shape))
            square = np.pad(table, [(0, 0), (0, 256 - table.shape[1])])
            layer = PairLookup([x.inner for x in codes], square, steps.kind)
            return steps.build.add(
                steps.index, layer, codes, target.like(codes[0], self.shape), caveat
            )
        value, like = self.read(table)
        formula = Formula(value, target.quantization.dtype, steps.kind)
        return steps.codes(steps.add(formula, caveat=caveat), target.like(like))

    def widened(self) -> Wide:
        values, low, high = self.entries
        table, scale = wide.fixed(values)
        error = float(np.fmax(high - values, values - low).max())
        return Wide(*self.read(table), scale, 1 << wide.BITS, error + scale / 2)

    def read(self, table: NDArray[Any]) -> tuple[Expression, IntTensor]:
        """Look up a table of the entries' shape. Also returns the result's shape and layout."""
        codes = aligned(self.steps, list(self.activations), len(self.shape))
        self.steps.build.count_weights(table.size)
        index, *others = (self.steps.operand(x) - self.steps.operand(x).low for x in codes)
        others += [] if self.rows is None else [constant(laid_out(self.rows, codes[0].axes))]
        for size, other in zip(table.shape[1:], others, strict=True):
            index = index * size + other
        return constant(table.ravel()).take(index), replace(codes[0], shape=self.shape)


def tabled(steps: OperatorSteps, root: Recipe, shape: Sizes, is_last: bool) -> Tabled | None:
    """Tabulate a recipe. Return None if it reads too many values, or an unquantized one."""
    if (leaves := _leaves(root)) is None:
        return None
    reals = {id(x): scaled(steps.index, x) for x in leaves if not isinstance(x, np.ndarray)}
    activations = list(dict.fromkeys(replace(x, direct=False) for x in reals.values()))
    arrays = [x for x in leaves if isinstance(x, np.ndarray) and x.size > 1]
    sets, rows = _distinct(arrays) if arrays else (np.zeros((0, 1)), None)
    sizes = [2**x.quantization.bits for x in activations] + [sets.shape[1]] * bool(arrays)
    if math.prod(sizes) > (MAX_TABLE if len(activations) == 1 == sizes[0] // 256 else 2**16):
        return None
    grids = np.ix_(*map(range, sizes))
    known = {id(x): x.reshape(()) for x in leaves if isinstance(x, np.ndarray) and x.size == 1}
    known |= {id(x): values[grids[-1]] for x, values in zip(arrays, sets, strict=False)}
    for key, x in reals.items():
        known[key] = x.quantization.reals[grids[activations.index(replace(x, direct=False))]]
    intervals = {key: Interval(x, x, x) for key, x in known.items()}

    def evaluate(recipe: Recipe, is_last: bool = False) -> Interval:
        for x in recipe.operands:
            if id(x) not in intervals:
                assert isinstance(x, Pending)
                assert x.recipe
                intervals[id(x)] = evaluate(x.recipe)
        operands = [intervals[id(x)] for x in recipe.operands]
        return _applied(FUNCTIONS[recipe.function], operands, is_last)

    entries = Interval(*(np.broadcast_to(x, sizes) for x in evaluate(root, is_last)))
    return Tabled(steps, shape, activations, rows, entries)


def _leaves(root: Recipe) -> list[Value] | None:
    seen: dict[int, Value] = {}
    leaves, waiting = [], list(root.operands)
    for x in waiting:
        if id(x) in seen:
            continue
        seen[id(x)] = x
        if isinstance(x, Pending) and x.recipe and x.recipe.function in FUNCTIONS:
            waiting += x.recipe.operands
        elif isinstance(x, np.ndarray) or is_quantized(x):
            leaves.append(x)
        else:
            return None
    return leaves


def _distinct(arrays: Sequence[NDArray[Any]]) -> tuple[Floats, NDArray[np.intp]]:
    """Return each array's value in each distinct set, and the set at each position."""
    stacked = np.stack(np.broadcast_arrays(*arrays)).astype(np.float32)
    sets, rows = np.unique(stacked.reshape(len(arrays), -1), axis=1, return_inverse=True)
    return sets, rows.reshape(stacked.shape[1:])


def _applied(function: Function, operands: Sequence[Interval], is_last: bool) -> Interval:
    """Apply a function to intervals. They are narrow, so their corners give the extremes."""
    ends = [(x.low, x.high) if x.low is not x.high else (x.value,) for x in operands]
    value = low = high = np.asarray(function.compute(*(x.value for x in operands)), np.float32)
    for corner in itertools.product(*ends) if max(map(len, ends)) > 1 else ():
        result = np.asarray(function.compute(*corner), np.float32)
        low, high = np.minimum(low, result), np.maximum(high, result)
    if function.roundoffs and not (is_last and function.is_exact_alone and low is high):
        slack = function.roundoffs * ROUNDOFF * (np.abs(value) + function.floor)
        slack = np.where(np.isfinite(value), slack, 0)
        low, high = np.asarray(low - slack), np.asarray(high + slack)
    return Interval(value, low, high)
