"""What a formula computes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.expression import Expression, Op
from bittrue.golden.ops.formula import Formula
from bittrue.golden.reference.dispatch import Sums, evaluate

_POWERS = 1 << np.arange(63)
_FUNCTIONS: dict[Op, Callable[..., Any]] = {
    Op.TAKE: np.take,
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.SHIFT_LEFT: np.left_shift,
    Op.SHIFT_RIGHT: np.right_shift,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.AND: np.bitwise_and,
    Op.LESS: np.less,
    Op.SELECT: np.where,
    Op.BIT_LENGTH: lambda x: np.searchsorted(_POWERS, x, side="right"),
}


@evaluate.register
def _formula(layer: Formula, *operands: NDArray[Any]) -> NDArray[Any]:
    given = {x: y.astype(np.int64) for x, y in zip(layer.operands, operands, strict=True)}
    carried: list[Expression] = []  # the steps that depend on the result so far
    for step in layer.steps:
        if step.op is Op.PREVIOUS or any(x in carried for x in step.args):
            carried.append(step)
    fixed = [step for step in layer.steps if step not in carried]
    if not (carried or layer.axes):
        result = _values(fixed, given, [layer.expression])[layer.expression]
        return np.broadcast_to(result, layer.shape).astype(layer.output_dtype)
    return _reduce(layer, carried, fixed, given)


def _reduce(
    layer: Formula,
    carried: Sequence[Expression],
    fixed: Sequence[Expression],
    given: Mapping[Expression, Sums],
) -> NDArray[Any]:
    root, dtype = layer.expression, layer.output_dtype
    needed = [x for step in carried for x in step.args if x not in carried] if carried else [root]
    values = _values(fixed, given, needed)
    whole = {
        x: np.broadcast_to(values[x], layer.shape) for x in needed if not _is_table(x, carried)
    }
    so_far = [step for step in carried if step.op is Op.PREVIOUS]
    if root.op is Op.ADD and len(carried) == 2 and len(whole) == 1:  # a plain sum, in any order
        (terms,) = whole.values()
        return np.asarray(terms.sum(layer.axes, keepdims=True) + layer.start).astype(dtype)
    result = np.full(layer.output_shape, layer.start, dtype)
    for position in np.ndindex(*(layer.shape[axis] for axis in layer.axes)):
        place = dict(zip(layer.axes, position, strict=True))
        index = tuple(
            slice(place[n], place[n] + 1) if n in place else slice(None)
            for n in range(len(layer.shape))
        )
        here = values | {x: array[index] for x, array in whole.items()}
        here |= dict.fromkeys(so_far, result.astype(np.int64))
        latest = _values(carried, here, [root], tables=values)[root]
        result = np.broadcast_to(latest, layer.output_shape).astype(dtype)
    return result


def _is_table(x: Expression, steps: Sequence[Expression]) -> bool:
    """Tell whether the steps only index an operand, which then need not broadcast with the rest."""
    return not any(x in step.args[step.op is Op.TAKE :] for step in steps) and bool(steps)


def _values(
    steps: Sequence[Expression],
    given: Mapping[Expression, Sums],
    wanted: Sequence[Expression],
    tables: Mapping[Expression, Sums] | None = None,
) -> dict[Expression, Sums]:
    """Evaluate the steps.

    Each value takes eight bytes an element, so is freed after its last use.
    """
    values = dict(given)
    last_use = {x: step for step in steps for x in step.args}
    for step in (step for step in steps if step not in given):
        args = [values[x] for x in step.args]
        if step.op is Op.TAKE and tables:
            args[0] = tables[step.args[0]]
        values[step] = np.asarray(_apply(step, args), np.int64)
        for x in {x for x in step.args if last_use[x] is step and x not in wanted}:
            del values[x]
    return values


def _apply(step: Expression, args: Sequence[Sums]) -> Any:
    if step.op is Op.CONSTANT:
        return step.value
    if step.op is Op.WRAP:
        return np.left_shift(args[0], 64 - step.value) >> (64 - step.value)
    return _FUNCTIONS[step.op](*args)
