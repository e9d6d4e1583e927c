"""Operators on constant shapes and indices, which are evaluated when the model is read."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.tensors import INDICES, INTEGERS
from bittrue.golden.ops.base import MAX_ELEMENTS, checked_shape

ON_INDICES: dict[str, Callable[..., Any]] = {
    "ADD": np.add,
    "BROADCAST_ARGS": lambda *shapes: np.broadcast_shapes(*map(tuple, shapes)),
    "CAST": np.asarray,
    "FLOOR_DIV": np.floor_divide,
    "FLOOR_MOD": np.mod,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "MUL": np.multiply,
    "NEG": np.negative,
    "RANGE": lambda start, stop, step: range(start.item(), stop.item(), step.item()),
    "REDUCE_PROD": lambda x, axes: x.prod(tuple(axes.ravel())),
    "SUB": np.subtract,
}


def is_on_indices(operator: Operator) -> bool:
    if operator.name not in ON_INDICES or len(operator.outputs) != 1:
        return False
    return operator.result.type in INDICES and operator.input(0, "input").type in INDICES


def on_indices(operator: Operator) -> Reading:
    given = [
        operator.parameter(n, "input", *INDICES).constant() for n in range(len(operator.inputs))
    ]
    try:
        if operator.name not in ("BROADCAST_ARGS", "REDUCE_PROD"):
            checked_shape("the output's shape", np.broadcast_shapes(*(x.shape for x in given)))
        with np.errstate(divide="raise"):
            result = ON_INDICES[operator.name](*given)
    except (FloatingPointError, TypeError, ValueError) as error:
        raise InputError(f"constants that it cannot take ({error})") from None
    if isinstance(result, range) and len(result) > MAX_ELEMENTS:
        raise InputError(f"a range of {len(result):,} values")
    values = np.asarray(result).astype(operator.result.dtype)
    return values.reshape(operator.result.shape) if operator.name == "REDUCE_PROD" else values


def shape(operator: Operator) -> Reading:
    return np.array(operator.input(0, "input").stored.shape, operator.output(*INDICES).dtype)


def fill(operator: Operator) -> Reading:
    sizes = checked_shape("the shape", operator.parameter(0, "shape", *INDICES).listed())
    value = operator.parameter(1, "value", *INTEGERS)
    return np.full(sizes, value.listed()[0], operator.output(value.type).dtype)
