"""Integer expressions over tensors, from which a `Formula` layer is made.

Every value is a 64-bit integer and wraps. Operands broadcast as in numpy. Each expression knows
the range of its values, so a backend can use fewer bits where those suffice.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bittrue.errors import InputError
from bittrue.golden.ops.base import checked_integer_type, checked_shape
from bittrue.golden.quant import validate

INT64 = validate.signed_range(64)

Term: TypeAlias = "Expression | ArrayLike"  # numbers and arrays become constants


class Op(StrEnum):
    CONSTANT = auto()  # `value` is an int64 array; it has no axes if all its elements are equal
    OPERAND = auto()  # a tensor, whose number is `value`
    PREVIOUS = auto()  # in a reduction, the result so far
    TAKE = auto()  # the element of a constant or an operand at a flat index, which is in range
    ADD = auto()
    SUB = auto()
    MUL = auto()
    SHIFT_LEFT = auto()  # by 0 to 63 places
    SHIFT_RIGHT = auto()  # likewise; it keeps the sign
    MIN = auto()
    MAX = auto()
    AND = auto()
    LESS = auto()  # 1 or 0
    SELECT = auto()  # the second argument where the first is not 0, and the third elsewhere
    BIT_LENGTH = auto()  # of a value that is not negative
    WRAP = auto()  # the low `value` bits, as a signed number


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    op: Op
    args: tuple["Expression", ...]
    shape: tuple[int, ...]
    low: int
    high: int
    value: Any = None

    __array_ufunc__ = None  # so that `array * expression` is an expression

    @property
    def bits(self) -> int:
        """The fewest two's complement bits that hold every value."""
        return max(self.high, ~self.low).bit_length() + 1

    @property
    def dtype(self) -> np.dtype[Any]:
        """The narrowest type that holds every value. For an operand, it is the tensor's own."""
        return np.dtype(f"int{max(1 << (self.bits - 1).bit_length(), 8)}")

    def reshape(self, *shape: int) -> "Expression":
        """Return an operand's elements in another shape."""
        assert self.op is Op.OPERAND
        return replace(self, shape=np.broadcast_to(0, self.shape).reshape(shape).shape)

    def take(self, index: Term) -> "Expression":
        """Index an operand or a constant, as numpy.take does."""
        index, size = term(index), int(np.prod(self.shape))
        if self.op not in (Op.OPERAND, Op.CONSTANT):
            raise InputError("only an operand or a constant can be indexed")
        _require(index, 0, size - 1, "an index")
        return Expression(Op.TAKE, (self, index), index.shape, self.low, self.high)

    def __add__(self, other: Term) -> "Expression":
        a, b = self, term(other)
        return _without(0, a, b) or _made(Op.ADD, (a, b), a.low + b.low, a.high + b.high)

    def __sub__(self, other: Term) -> "Expression":
        a, b = self, term(other)
        return a if _is(0, b, a) else _made(Op.SUB, (a, b), a.low - b.high, a.high - b.low)

    def __rsub__(self, other: Term) -> "Expression":
        return term(other) - self

    def __neg__(self) -> "Expression":
        return 0 - self

    def __abs__(self) -> "Expression":
        return maximum(self, -self)

    def __mul__(self, other: Term) -> "Expression":
        a, b = self, term(other)
        return _without(1, a, b) or _made(Op.MUL, (a, b), *(x * y for x, y in _corners(a, b)))

    def __lshift__(self, places: Term) -> "Expression":
        a, b = self, _require(term(places), 0, 63, "a shift")
        ends = (x << y for x, y in _corners(a, b))
        return a if _is(0, b, a) else _made(Op.SHIFT_LEFT, (a, b), *ends)

    def __rshift__(self, places: Term) -> "Expression":
        a, b = self, _require(term(places), 0, 63, "a shift")
        ends = (x >> y for x, y in _corners(a, b))
        return a if _is(0, b, a) else _made(Op.SHIFT_RIGHT, (a, b), *ends)

    def __and__(self, other: Term) -> "Expression":
        a, b = self, term(other)
        if masks := [x.high for x in (a, b) if x.low >= 0]:
            return _made(Op.AND, (a, b), 0, min(masks))
        return _made(Op.AND, (a, b), *validate.signed_range(max(a.bits, b.bits)))

    def __lt__(self, other: Term) -> "Expression":
        return _made(Op.LESS, (self, term(other)), 0, 1)

    def __gt__(self, other: Term) -> "Expression":
        return term(other) < self

    __radd__, __rmul__ = __add__, __mul__


def operand(tensor: int, shape: Sequence[int], dtype: DTypeLike = np.int8) -> Expression:
    low, high = validate.type_range(checked_integer_type(dtype))
    return Expression(Op.OPERAND, (), checked_shape("an operand's shape", shape), low, high, tensor)


def previous(dtype: DTypeLike) -> Expression:
    return Expression(Op.PREVIOUS, (), (), *validate.type_range(checked_integer_type(dtype)))


def constant(values: ArrayLike) -> Expression:
    """Make a constant that keeps its shape, as a table must."""
    array = validate.frozen(validate.integers("a constant", values, INT64), np.int64)
    return Expression(Op.CONSTANT, (), array.shape, int(array.min()), int(array.max()), array)


def term(value: Term) -> Expression:
    """Convert to an expression. An array of equal values becomes a scalar, which broadcasts."""
    if isinstance(value, Expression):
        return value
    whole = constant(value)
    return constant(whole.low) if whole.low == whole.high else whole


def minimum(first: Term, second: Term) -> Expression:
    a, b = term(first), term(second)
    if a.high <= b.low and _covers(a, b):
        return a
    return _made(Op.MIN, (a, b), min(a.low, b.low), min(a.high, b.high))


def maximum(first: Term, second: Term) -> Expression:
    a, b = term(first), term(second)
    if a.low >= b.high and _covers(a, b):
        return a
    low = max(a.low, b.low)
    if b.op is Op.SUB and b.args[1] is a and _is(0, b.args[0], a) and a.low > INT64[0]:
        low = max(low, 0)  # an absolute value, unless the negative can wrap
    return _made(Op.MAX, (a, b), low, max(a.high, b.high))


def clip(value: Term, low: Term, high: Term) -> Expression:
    return minimum(maximum(value, low), high)


def select(condition: Term, chosen: Term, otherwise: Term) -> Expression:
    a, b = term(chosen), term(otherwise)
    return _made(Op.SELECT, (term(condition), a, b), a.low, a.high, b.low, b.high)


def bit_length(value: Expression) -> Expression:
    _require(value, 0, INT64[1], "the argument of bit_length")
    return _made(Op.BIT_LENGTH, (value,), value.low.bit_length(), value.high.bit_length())


def wrap(value: Expression, bits: int) -> Expression:
    if value.bits <= validate.integer("a width", bits, (1, 64)):
        return value
    return Expression(Op.WRAP, (value,), value.shape, *validate.signed_range(bits), bits)


BUILDERS: dict[Op, Callable[..., Expression]] = {
    Op.CONSTANT: constant,
    Op.OPERAND: operand,
    Op.PREVIOUS: previous,
    Op.TAKE: Expression.take,
    Op.ADD: Expression.__add__,
    Op.SUB: Expression.__sub__,
    Op.MUL: Expression.__mul__,
    Op.SHIFT_LEFT: Expression.__lshift__,
    Op.SHIFT_RIGHT: Expression.__rshift__,
    Op.MIN: minimum,
    Op.MAX: maximum,
    Op.AND: Expression.__and__,
    Op.LESS: Expression.__lt__,
    Op.SELECT: select,
    Op.BIT_LENGTH: bit_length,
    Op.WRAP: wrap,
}


def _made(op: Op, args: tuple[Expression, ...], *ends: int) -> Expression:
    try:
        shape = reduce(np.broadcast_shapes, (x.shape for x in args))
    except ValueError:
        shapes = " and ".join(str(x.shape) for x in args)
        raise InputError(f"shapes {shapes} do not broadcast") from None
    low, high = min(ends), max(ends)
    return Expression(
        op, args, shape, *((low, high) if INT64[0] <= low <= high <= INT64[1] else INT64)
    )


def _corners(a: Expression, b: Expression) -> list[tuple[int, int]]:
    return [(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]


def _covers(a: Expression, b: Expression) -> bool:
    return a.shape == b.shape or not b.shape


def _is(number: int, x: Expression, beside: Expression) -> bool:
    return x.op is Op.CONSTANT and x.low == x.high == number and _covers(beside, x)


def _without(neutral: int, a: Expression, b: Expression) -> Expression | None:
    """Return the other operand if one of them is the `neutral` element, or else None."""
    return a if _is(neutral, b, a) else b if _is(neutral, a, b) else None


def _require(x: Expression, low: int, high: int, what: str) -> Expression:
    if not low <= x.low <= x.high <= high:
        raise InputError(f"{what} can be {x.low} to {x.high}, outside {low} to {high}")
    return x
