"""The float32 functions that elementwise operators are made of."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bittrue.golden.importers.onnx import floats, wide
from bittrue.golden.importers.onnx.wide import Wide


class Function(NamedTuple):
    """One of onnxruntime's functions.

    `compute` gives its result exactly, or else within `roundoffs` float32 roundoffs of |y| +
    `floor`.
    """

    compute: Callable[..., Any]
    fixed_point: Callable[..., Wide] | None = None
    roundoffs: int = 0
    floor: float = 0
    is_exact_alone: bool = False  # as the last operator, where the session cannot fuse it


def _approximated(compute: Callable[..., Any], floor: float = 0) -> Function:
    """Describe a function that each CPU's kernel approximates in its own way."""
    return Function(lambda *xs: compute(*(np.float64(x) for x in xs)), None, 16, floor)


def _saturating(compute: Callable[..., Any], span: float, is_exact_alone: bool) -> Function:
    def fixed_point(steps: Any, x: Wide) -> Wide:
        return wide.curve(steps, x, lambda x: compute(x.astype(np.float32)), span)

    return Function(compute, fixed_point, 8, 1, is_exact_alone)


# By operator. In a table, their results are 1 and 0.
CONDITIONS: Mapping[str, Callable[..., Any]] = {
    "And": np.logical_and,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Not": np.logical_not,
    "Or": np.logical_or,
}
FUNCTIONS: Mapping[str, Function] = {
    **{name: Function(compute) for name, compute in CONDITIONS.items()},
    "add": Function(np.add, wide.add),
    "subtract": Function(np.subtract, wide.subtract),
    "multiply": Function(np.multiply, wide.multiply),
    "divide": Function(np.divide),
    # The session may rewrite y * (1 / x) as y / x.
    "reciprocal": Function(np.reciprocal, None, 4, 0, True),
    "maximum": Function(np.maximum, wide.maximum),
    "minimum": Function(np.minimum, wide.minimum),
    "sqrt": Function(np.sqrt, wide.square_root),
    "where": Function(np.where),
    "floor": Function(np.floor),
    "ceil": Function(np.ceil),
    "round": Function(np.rint),
    "sign": Function(np.sign),
    "sigmoid": _saturating(floats.sigmoid, 18, True),
    "tanh": _saturating(floats.tanh, 9, True),
    "erf": _saturating(np.vectorize(math.erf, otypes="d"), 4, False),
    "power": _approximated(np.power),
    "exp": _approximated(np.exp),
    "log": _approximated(np.log, 1),
    "sin": _approximated(np.sin, 1),
    "cos": _approximated(np.cos, 1),
    "softplus": _approximated(lambda x: np.logaddexp(x, 0), 1),
}
