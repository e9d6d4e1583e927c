"""The softmax kernels. A thread takes one row: it finds the maximum, sums, and then divides."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.golden.ops.float_softmax import FloatSoftmax, ReciprocalSoftmax
from bittrue.golden.ops.softmax import ONE, RECIPROCAL_START, SUM_LIMIT, SUM_SHIFT, Softmax
from bittrue.isa.builder import Variable, Word
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import KernelPlan, LayerBuilder, plain
from bittrue.isa.kernels.requant import round_up
from bittrue.isa.wide import Wide

SIGNIFICAND_BITS = 24
ZERO_EXPONENT = -1000  # far below that of any float32
GUARD_BITS = 6
QUOTIENT_BITS = 18  # of 2 * steps times the ratio of two significands

Real = Sequence[Word]  # a float32: a significand of 24 bits, or 0, and an exponent as in frexp


class _Row:
    def __init__(self, k: LayerBuilder, length: int, row: Word) -> None:
        self._k, self._length, self._start = k, length, row * length
        self._x, self._y = k.array("x", Element.INT8), k.array("y", Element.INT8, writable=True)
        self._largest = k.variable("largest", -128)
        with k.loop(length) as column:
            self._largest.set(self._largest.max(k.load(self._x, self._start + column)))

    @contextmanager
    def each_distance(self) -> Iterator[Word]:
        """Run the body for each value of the row, with its distance below the maximum."""
        with self._k.loop(self._length) as column:
            yield self._distance(column)

    def store(self, code_at: Callable[[Word], Word]) -> None:
        with self._k.loop(self._length) as column:
            self._k.store(self._y, self._start + column, code_at(self._distance(column)))

    def _distance(self, column: Word) -> Word:
        return self._largest - self._k.load(self._x, self._start + column)


@plain.register
def _fixed_point(layer: Softmax) -> KernelPlan:
    k = LayerBuilder("softmax", threads=math.prod(layer.input_shape[:-1]))
    with k.each_thread() as index:
        row, table = _Row(k, layer.input_shape[-1], index), k.table("table", layer.table)
        total = k.variable("sum", 0)
        with row.each_distance() as distance:
            total.set((total + _halve(k.load(table, distance) >> (SUM_SHIFT - 1))).min(SUM_LIMIT))
        normalised, places = _normalise(total)
        reciprocal = _reciprocal(normalised)

        def code_at(distance: Word) -> Word:
            share = _times(reciprocal, k.load(table, distance))
            return _halve(share >> (33 - places)).min(255) - 128

        row.store(code_at)
    return k.plan()


def _halve(value: Word) -> Word:
    """Divide by two, with ties upward."""
    return (value + 1) >> 1


def _times(a: Word, b: Word) -> Word:
    return round_up(Wide.product(a, b), a.builder.constant(31)).low


def _normalise(total: Word) -> tuple[Word, Word]:
    """Shift the sum's leading bit to bit 30. Also return the places that it moved: 2 to 11."""
    places = total.builder.constant(0)
    for step in (8, 4, 2, 1):
        move = (total < 1 << (31 - step)).select(step, 0)
        total, places = total << move, places + move
    return total, places


def _reciprocal(value: Word) -> Word:
    """Compute the reciprocal in Q0.31, by three steps of Newton's method in Q2.29."""
    k, (offset, slope) = value.builder, RECIPROCAL_START
    estimate = k.variable("estimate", _times(value, k.constant(slope)) + offset)
    with k.loop(3):
        estimate.set(estimate + _times(estimate, 2**29 - _times(value, estimate)) * 4)
    return (estimate < 2**30).select(estimate * 2, ONE)


@plain.register
def _floating_point(layer: FloatSoftmax) -> KernelPlan:
    k = LayerBuilder("softmax", threads=math.prod(layer.input_shape[:-1]))
    with k.each_thread() as index:
        row = _Row(k, layer.input_shape[-1], index)
        power_at, (total, total_exponent) = _sum_of_powers(k, row, layer.table)

        def code_at(distance: Word) -> Word:
            power, exponent = power_at(distance)
            dividend = Wide.product(power, k.constant(2 * layer.steps))
            quarters = _sticky_quotient(dividend, total, QUOTIENT_BITS)
            gap = (total_exponent - exponent).min(QUOTIENT_BITS)
            return (_round_even(quarters, gap + 2) + layer.output_zero_point).min(127)

        row.store(code_at)
    return k.plan()


@plain.register
def _by_reciprocal(layer: ReciprocalSoftmax) -> KernelPlan:
    k = LayerBuilder("softmax", threads=math.prod(layer.input_shape[:-1]))
    with k.each_thread() as index:
        row = _Row(k, layer.input_shape[-1], index)
        power_at, total = _sum_of_powers(k, row, layer.table)
        output_scale = [
            k.constant(part) for part in _split(np.float32(layer.output_scale)).tolist()
        ]
        inverse = _invert_float(*_multiply_floats(total, output_scale))

        def code_at(distance: Word) -> Word:
            share, exponent = _multiply_floats(power_at(distance), inverse)
            if layer.adds_half:  # which takes the last float below 1/2 up to 1
                share += exponent.equals(-1).select(1, 0)
            halves = share >> (SIGNIFICAND_BITS - 1 - exponent).min(31)
            return (_halve(halves) + layer.output_zero_point).min(127)

        row.store(code_at)
    return k.plan()


def _split(values: ArrayLike) -> NDArray[np.int32]:
    """Split each float32 into the two words of a `Real`, along a new last axis."""
    fractions, exponents = np.frexp(values)
    parts = np.ldexp(fractions, SIGNIFICAND_BITS), np.where(fractions, exponents, ZERO_EXPONENT)
    return np.stack(parts, axis=-1).astype(np.int32)


def _sum_of_powers(
    k: LayerBuilder, row: _Row, powers: NDArray[np.float32]
) -> tuple[Callable[[Word], Real], Real]:
    """Return a function that loads the power for a distance, and the row's total."""
    table = k.table("table", _split(powers))

    def power_at(distance: Word) -> Real:
        return k.load_run(table, distance * 2, 2)

    total = k.variable("sum", 0), k.variable("exponent", ZERO_EXPONENT)
    with row.each_distance() as distance:
        _add_float(*total, *power_at(distance))
    return power_at, total


def _add_float(total: Variable, total_exponent: Variable, term: Word, exponent: Word) -> None:
    """Add two float32 numbers that are not negative. Sums of denormals are exact."""
    term_leads = exponent > total_exponent
    larger = term_leads.select(term, total) << GUARD_BITS
    smaller = term_leads.select(total, term) << GUARD_BITS
    top = exponent.max(total_exponent)
    gap = (top - exponent.min(total_exponent)).min(31)
    aligned = smaller >> gap
    both = larger + (aligned | (aligned << gap).differs(smaller).select(1, 0))
    significand, exponent = _to_float(both, top)
    total.set(significand)
    total_exponent.set(exponent)


def _multiply_floats(a: Real, b: Real) -> Real:
    product, dropped = Wide.product(a[0], b[0]), SIGNIFICAND_BITS - GUARD_BITS - 1
    sticky = (product.low & (2**dropped - 1)).min(1)
    return _to_float((product >> dropped).low | sticky, a[1] + b[1] - 1)


def _invert_float(significand: Word, exponent: Word) -> Real:
    k, bits = significand.builder, SIGNIFICAND_BITS + GUARD_BITS
    one = Wide(k.constant(1 << (bits + SIGNIFICAND_BITS - 2 - 32)), k.constant(0))
    return _to_float(_sticky_quotient(one, significand, bits), 1 - exponent)


def _to_float(guarded: Word, exponent: Word) -> Real:
    """Round a significand that has GUARD_BITS more at the bottom, and may have one at the top."""
    carry = guarded >> (SIGNIFICAND_BITS + GUARD_BITS)
    rounded = _round_even(guarded, carry + GUARD_BITS)
    spill = rounded >> SIGNIFICAND_BITS
    return rounded >> spill, exponent + carry + spill


def _sticky_quotient(dividend: Wide, divisor: Word, length: int) -> Word:
    """Compute `length` bits of quotient by long division, and a sticky bit for the remainder."""
    k = divisor.builder
    remainder = k.variable("remainder", (dividend >> length).low)
    bits = k.variable("bits", dividend.low << (32 - length))  # the quotient shifts in behind
    with k.loop(length):
        doubled = remainder * 2 + bits.shift_right_unsigned(31)
        fits = doubled >= divisor
        remainder.set(fits.select(doubled - divisor, doubled))
        bits.set(bits * 2 + fits.select(1, 0))
    return bits * 2 + remainder.min(1)


def _round_even(value: Word, places: Word) -> Word:
    """Divide a value that is not negative by 2**places, for 1 to 31 places, with ties to even."""
    return (value + (1 << (places - 1)) - 1 + (value >> places & 1)).shift_right_unsigned(places)
