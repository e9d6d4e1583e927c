"""The layer for arithmetic that has no layer of its own: one integer expression for each output."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import DTypeLike

from bittrue.errors import InputError
from bittrue.golden.ops.base import NoAccumulator, checked_axis, checked_integer_type, checked_shape
from bittrue.golden.ops.expression import BUILDERS, Expression, Op, maximum, minimum, previous
from bittrue.golden.quant import validate

MAX_FORMULA_STEPS = 1024


class Formula(NoAccumulator):
    """y = `expression`, wrapped to `dtype`. `kind` names the operator in reports.

    With `axes` it is a reduction. It visits the positions along them in C order, and `previous`
    is the wrapped result so far, or `start`. The axes stay, with size 1.

    `steps` has each part of the expression after its arguments. `operands` are those that are
    tensors, in the order of the layer's inputs.
    """

    def __init__(
        self,
        expression: Expression,
        dtype: DTypeLike,
        kind: str = "formula",
        axes: Sequence[int] = (),
        start: int = 0,
    ) -> None:
        self.expression, self.kind = expression, kind
        self.output_dtype = checked_integer_type(dtype)
        self.start = validate.integer("start", start, validate.type_range(self.output_dtype))
        self.shape = shape = checked_shape("a formula's shape", expression.shape or (1,))
        self.axes = tuple(sorted({checked_axis(axis, shape) for axis in axes}))
        self.output_shape = tuple(1 if n in self.axes else size for n, size in enumerate(shape))
        self.steps = _in_order(expression)
        if any(x.op is Op.PREVIOUS and x.dtype != self.output_dtype for x in self.steps):
            raise InputError(f"`previous` must have the result's type, {self.output_dtype}")
        self.operands = tuple(x for x in self.steps if x.op is Op.OPERAND)
        if not self.operands:
            raise InputError("a formula must read a tensor")
        self.input_shape, *others = (x.shape for x in self.operands)
        self.other_shapes = tuple(others)
        self.input_dtype, *dtypes = (x.dtype for x in self.operands)
        self.other_dtypes = tuple(dtypes)

    @property
    def tensors(self) -> tuple[int, ...]:
        """The numbers that the operands were made with, for the importer that wires them."""
        return tuple(x.value for x in self.operands)

    def arguments(self) -> dict[str, Any]:
        """Return the expression as a list of steps, each of which names earlier ones by place."""
        places = {step: n for n, step in enumerate(self.steps)}
        steps = [_listed(step, [places[x] for x in step.args]) for step in self.steps]
        return super().arguments() | {"expression": steps}

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Self:
        steps: list[Expression] = []
        try:
            for listed in arguments.pop("expression"):
                details = dict(listed)
                op, args = Op(details.pop("op")), [steps[n] for n in details.pop("args", ())]
                numbered = {"tensor": len(steps)} if op is Op.OPERAND else {}
                steps.append(BUILDERS[op](*args, **details, **numbered))
            return cls(steps[-1], **arguments)
        except (LookupError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"step {len(steps)} of a formula is malformed ({error})") from None


def _listed(step: Expression, args: list[int]) -> dict[str, Any]:
    details: dict[Op, dict[str, Any]] = {
        Op.CONSTANT: {"values": step.value},
        Op.OPERAND: {"shape": step.shape, "dtype": step.dtype},
        Op.PREVIOUS: {"dtype": step.dtype},
        Op.WRAP: {"args": args, "bits": step.value},
    }
    return {"op": step.op.value} | details.get(step.op, {"args": args})


def total(terms: Expression, axes: Sequence[int], dtype: DTypeLike, kind: str = "sum") -> Formula:
    return Formula(previous(dtype) + terms, dtype, kind, axes)


def largest(values: Expression, axes: Sequence[int], kind: str = "max") -> Formula:
    so_far = previous(values.dtype)
    return Formula(maximum(so_far, values), values.dtype, kind, axes, so_far.low)


def smallest(values: Expression, axes: Sequence[int], kind: str = "min") -> Formula:
    so_far = previous(values.dtype)
    return Formula(minimum(so_far, values), values.dtype, kind, axes, so_far.high)


def _in_order(expression: Expression) -> tuple[Expression, ...]:
    """List an expression's parts, arguments first. Depth-first order keeps few values live."""
    done: dict[Expression, None] = {}
    pending = [expression]
    while pending:
        if missing := [x for x in pending[-1].args if x not in done]:
            pending += reversed(missing)
        else:
            done[pending.pop()] = None
        if len(done) > MAX_FORMULA_STEPS:
            raise InputError(f"a formula may have at most {MAX_FORMULA_STEPS} steps")
    return tuple(done)
