"""Resource variables, in which a streaming model keeps its state between frames."""

from collections.abc import Iterator

import tflite

from bittrue.errors import InputError
from bittrue.golden.graph import State
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.tensors import QUANTIZED, Subgraph, Variable
from bittrue.golden.ops.expression import Expression, operand
from bittrue.golden.ops.movement import Reshape
from bittrue.golden.quant import limits


def name_of(handle: Operator) -> tuple[bytes, bytes]:
    options = handle.required_options(tflite.VarHandleOptions)
    return options.Container() or b"", options.SharedName() or b""


def handle(operator: Operator) -> Reading:
    variables = operator.subgraph.variables
    variables[operator.result.index] = variables.setdefault(name_of(operator), Variable())
    return None


def call_once(operator: Operator) -> Reading:
    """Read CALL_ONCE. Its subgraph runs before the first frame, and may only set variables."""
    main, number = (
        operator.subgraph,
        operator.required_options(tflite.CallOnceOptions).InitSubgraphIndex(),
    )
    if not 0 < number < main.model.SubgraphsLength():
        raise InputError(f"no subgraph {number}")
    called, names = Subgraph(main.model, number, main.match), {}
    limits.check("operators", called.table.OperatorsLength(), limits.MAX_OPERATORS)
    for index in range(called.table.OperatorsLength()):
        each = Operator(called, index)
        if each.name == "VAR_HANDLE":
            names[each.result.index] = name_of(each)
        elif each.name == "ASSIGN_VARIABLE" and each.inputs[0] in names:
            value = each.parameter(1, "initial value", *QUANTIZED).constant()
            main.variables.setdefault(names[each.inputs[0]], Variable()).initial = value
        else:
            raise InputError(f"{each.name} in the subgraph that it calls")
    return None


def read(operator: Operator) -> Reading:
    variable, y = _variable(operator), operator.output(*QUANTIZED)
    operator.axes = [0]
    if variable.latest is None:
        if variable.initial is None:
            raise InputError("a variable that has no initial value")
        variable.first = next(operator.subgraph.spare)
        variable.latest = operand(variable.first, variable.initial.shape, variable.initial.dtype)
    if variable.latest.dtype != y.dtype:
        raise InputError(f"an {y.type} output for a variable of {variable.latest.dtype}")
    result = _copy(operator, variable.latest)
    variable.latest = operand(y.index, result.shape, result.dtype)
    return result


def assign(operator: Operator) -> Reading:
    variable = _variable(operator)
    variable.latest = _copy(operator, operator.operand(1, QUANTIZED).values)
    if variable.first is not None and variable.initial is not None:
        kept = variable.initial.shape, variable.initial.dtype
        if (variable.latest.shape, variable.latest.dtype) != kept:
            raise InputError("a value that changes the variable's shape or type")
    return None


def state(subgraph: Subgraph) -> Iterator[State]:
    """Yield the variables that a frame reads before it assigns them."""
    for name, variable in subgraph.variables.items():
        if isinstance(name, tuple) and variable.first is not None:
            assert variable.latest is not None
            assert variable.initial is not None
            yield State(variable.first, variable.latest.value, variable.initial)


def _variable(operator: Operator) -> Variable:
    if (variable := operator.subgraph.variables.get(operator.input(0, "handle").index)) is None:
        raise InputError("a handle that no VAR_HANDLE gives")
    return variable


def _copy(operator: Operator, value: Expression) -> Expression:
    """Copy a value, so that a layer writes it even if it is an input or the state itself."""
    return operator.steps.add(Reshape(value.shape, value.shape, operator.kind, value.dtype), value)
