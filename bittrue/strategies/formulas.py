"""Random formulas, with every operation at every width, on values near the edges of each."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray

from bittrue.golden.ops import expression as ex
from bittrue.golden.ops.expression import BUILDERS, Expression, Op
from bittrue.golden.ops.formula import Formula
from bittrue.golden.quant import validate

INTEGER_TYPES = (np.int8, np.int16, np.int32, np.int64)
OPERATIONS = tuple(op for op in Op if op not in (Op.CONSTANT, Op.OPERAND, Op.PREVIOUS))
_WIDTHS = (1, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 40, 48, 63, 64)
_PLACES = (0, 1, 7, 8, 16, 30, 31, 32, 33, 47, 62, 63)


def edge_values(random: Generator, shape: Sequence[int], bits: int) -> NDArray[np.int64]:
    """Return values of all magnitudes. Half lie on or beside a power of two, or an end."""
    low, high = validate.signed_range(bits)
    uniform = random.integers(low, high, shape, endpoint=True)
    widths = np.where(random.random(shape) < 0.5, bits, random.choice(_WIDTHS, shape).clip(1, bits))
    powers = np.int64(-1) << (widths - 1)
    edges = np.where(random.random(shape) < 0.5, powers, ~powers) + random.integers(-1, 2, shape)
    values = np.where(random.random(shape) < 0.5, edges, uniform >> (bits - widths))
    return np.asarray(values.clip(low, high))


def typed_values(random: Generator, shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    return edge_values(random, shape, 8 * np.dtype(dtype).itemsize).astype(dtype)


def formula_values(random: Generator, layer: Formula) -> list[NDArray[Any]]:
    """Return operands for a formula, some of which meet its constants or each other."""
    operands = [typed_values(random, x.shape, x.dtype) for x in layer.operands]
    if random.random() < 0.5:
        return operands
    constants = [end for x in layer.steps if x.op is Op.CONSTANT for end in (x.low, x.high)]
    pool = np.array([0, *constants, *(random.choice(x.ravel()) for x in operands)], np.int64)
    for x in operands:
        near = random.choice(pool, x.shape) * random.choice([1, 1, -1], x.shape)
        near += random.integers(-1, 2, x.shape)
        np.copyto(x, near, "unsafe", where=random.random(x.shape) < 0.6)
    return operands


def random_formula(
    random: Generator,
    operands: Sequence[Expression],
    operations: int,
    reduces: bool = False,
    dtype: DTypeLike | None = None,
) -> Formula:
    """Return a formula of `operands`, which must broadcast. Every step has a reader."""
    if dtype is None and (reduces or random.random() < 0.3):
        dtype = INTEGER_TYPES[random.integers(4)]
    so_far = [ex.previous(dtype)] if reduces and dtype and random.random() < 0.9 else []
    pool = _Pool(random, operands, so_far)
    for _ in range(operations):
        pool.extend(OPERATIONS[random.integers(len(OPERATIONS))])
    root = pool.joined()
    if dtype is None or not reduces:
        return Formula(root, dtype or root.dtype)
    axes = np.flatnonzero(random.random(len(root.shape)) < 0.5).tolist() or [-1]
    return Formula(root, dtype, axes=axes, start=int(typed_values(random, (1,), dtype)[0]))


def _reads_a_tensor(x: Expression) -> bool:
    return x.op is Op.OPERAND or any(map(_reads_a_tensor, x.args))


class _Pool:
    """The expressions so far. A new one prefers arguments that nothing has read yet."""

    def __init__(
        self, random: Generator, operands: Sequence[Expression], others: Sequence[Expression]
    ) -> None:
        self._random, self._operands = random, operands
        self._made, self._unread = [*operands, *others], [*operands, *others]
        self._shape = np.broadcast_shapes(*(x.shape for x in operands))

    def extend(self, op: Op) -> None:
        random, x = self._random, self._expression()
        args: Sequence[Any]
        match op:
            case Op.TAKE:
                table = self._table()
                size = math.prod(table.shape)
                args = table, ex.minimum(x & (1 << size.bit_length()) - 1, size - 1)
            case Op.SHIFT_LEFT | Op.SHIFT_RIGHT:
                args = x, self._places()
            case Op.SELECT:
                args = (x < self._term(x) if random.random() < 0.5 else x), self._term(x), x
            case Op.BIT_LENGTH:
                args = (abs(x) if x.bits < 64 else x & ex.INT64[1],)
            case Op.WRAP:
                args = x, int(random.choice(_WIDTHS))
            case _:
                args = (x, self._term(x))[:: random.choice([1, -1])]
        self._made.append(BUILDERS[op](*args))
        self._unread.append(self._made[-1])

    def joined(self) -> Expression:
        root = sum(self._unread[1:], self._unread[0])
        if root.shape == self._shape and _reads_a_tensor(root):
            return root
        return sum(self._operands, root)  # which a minimum or a maximum had simplified away

    def _expression(self) -> Expression:
        if self._unread and self._random.random() < 0.7:
            return self._unread.pop(self._random.integers(len(self._unread)))
        return self._made[self._random.integers(len(self._made))]

    def _term(self, beside: Expression) -> Expression:
        if self._random.random() < 0.7:
            return self._expression()
        bits = beside.bits if self._random.random() < 0.5 else int(self._random.choice(_WIDTHS))
        return ex.constant(edge_values(self._random, self._constant_shape(), bits))

    def _constant_shape(self) -> list[int]:
        if self._random.random() < 0.6:
            return []
        return [size if self._random.random() < 0.6 else 1 for size in self._shape]

    def _places(self) -> Expression:
        if self._random.random() < 0.5:
            return ex.constant(self._random.choice(_PLACES, self._constant_shape()))
        mask, least = [(7, 0), (31, 0), (63, 0), (31, 32), (3, 30)][self._random.integers(5)]
        return (self._expression() & mask) + least

    def _table(self) -> Expression:
        if self._random.random() < 0.4:
            return self._operands[int(self._random.integers(len(self._operands)))]
        size, bits = self._random.choice([2, 5, 16, 37]), int(self._random.choice(_WIDTHS))
        return ex.constant(edge_values(self._random, [size], bits))
