"""Arithmetic on indices that arrive at run time, as before an embedding's GATHER."""

from collections.abc import Callable

import tflite

from bittrue.errors import InputError
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.tensors import INDICES
from bittrue.golden.ops.expression import Expression, maximum, minimum, select

# Each function, and the operand that it passes on if the indices are in range.
FUNCTIONS: dict[str, tuple[Callable[..., Expression], int | None]] = {
    "ADD": (Expression.__add__, None),
    "CAST": (lambda x: x, 0),
    "LESS": (Expression.__lt__, None),
    "MAXIMUM": (maximum, 0),
    "MINIMUM": (minimum, 0),
    "SELECT": (select, 2),
    "SELECT_V2": (select, 2),
}


def is_on_indices(operator: Operator) -> bool:
    if operator.name not in FUNCTIONS or len(operator.outputs) != 1:
        return False
    given = [operator.input(n, "input") for n in range(len(operator.inputs))]
    are_indices = all(x.type in (*INDICES, "bool") for x in (*given, operator.result))
    return are_indices and not all(x.is_constant for x in given)


def at_run_time(operator: Operator) -> Reading:
    function, passed = FUNCTIONS[operator.name]
    operands = [operator.operand(n, (*INDICES, "bool")) for n in range(len(operator.inputs))]
    options = operator.options(tflite.AddOptions) if operator.name == "ADD" else None
    if options and options.FusedActivationFunction():
        raise InputError("a fused activation on indices")
    operator.axes, y = (), operator.result
    if passed is not None:
        operator.subgraph.same_indices[y.index] = operands[passed].index
    return operator.steps.compute(function(*(x.values for x in operands)), operator.kind, y.dtype)
