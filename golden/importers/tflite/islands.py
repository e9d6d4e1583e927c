"""Turn float functions between a DEQUANTIZE and a QUANTIZE into one lookup table.

The converter leaves such a float "island" for an operator that has no integer kernel.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden import reference
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.tensors import Island
from bittrue.golden.ops.conversions import Quantize
from bittrue.golden.ops.elementwise import Lookup

_APPROXIMATE = 2**-18  # of a result, or of 1: the error allowed to a runtime's own series
# Each function, and the share of its result by which a runtime may be off.
FUNCTIONS: dict[str, tuple[Callable[[NDArray[Any]], NDArray[Any]], float]] = {
    "ABS": (np.abs, 0),
    "COS": (np.cos, _APPROXIMATE),
    "ELU": (lambda x: np.where(x < 0, np.expm1(x), x), _APPROXIMATE),
    "EXP": (np.exp, _APPROXIMATE),
    "NEG": (np.negative, 0),
    "SIN": (np.sin, _APPROXIMATE),
    "SQUARE": (np.square, 0),
}


_SLICED = {"SLICE": 0, "SPLIT": 1, "SPLIT_V": 0, "STRIDED_SLICE": 0, "UNPACK": 0}  # which input


def sliced(operator: Operator) -> int | None:
    """Return the island tensor that this operator slices, if any.

    The island's quantized input can then be sliced in its place.
    """
    given = operator.inputs[_SLICED[operator.name] :] if operator.name in _SLICED else ()
    return given[0] if given and given[0] in operator.subgraph.islands else None


def is_on_island(operator: Operator) -> bool:
    return operator.name in FUNCTIONS and operator.inputs[:1] in [
        (t,) for t in operator.subgraph.islands
    ]


def function(operator: Operator) -> Reading:
    island = operator.subgraph.islands[operator.operand(0, ("float32",)).index]
    if island.slack:
        raise InputError("an input that the runtime only approximates")
    if (y := operator.output()).shape != island.codes.shape:
        raise InputError(f"it computes shape {island.codes.shape}, but its output is {y.shape}")
    compute, slack = FUNCTIONS[operator.name]
    with np.errstate(over="ignore"):
        reals = compute(island.reals.astype(np.float64)).astype(np.float32)
    operator.axes = ()
    operator.subgraph.islands[y.index] = Island(island.codes, reals, slack)
    return None


def quantized(operator: Operator, island: Island, rule: Quantize) -> Reading:
    if rule.output_dtype != np.int8 or not (np.abs(island.reals) < 2**30 * rule.scale).all():
        raise InputError("float32 input, where only an int8 or uint8 output in range is supported")
    margin = island.slack * np.maximum(np.abs(island.reals), 1)
    if operator.match == "xnnpack":  # whether it fuses them depends on what else reads them
        margin += 2**-20 * np.abs(island.reals)
    table, *extremes = (reference.evaluate(rule, island.reals + n * margin) for n in (0, -1, 1))
    if gap := int(np.ptp(np.array(extremes, np.int64), axis=0).max()):
        operator.add_caveat(
            "the runtime's last float32 bits decide some results, which here are exact", gap
        )
    return operator.steps.add(Lookup(island.codes.shape, table, "float_function"), island.codes)
