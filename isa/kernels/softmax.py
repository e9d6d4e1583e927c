"""Both softmaxes. A thread takes one row: it finds the largest code, sums, and then divides."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from bittrue.golden.ops.float_softmax import FloatSoftmax
from bittrue.golden.ops.softmax import ONE, RECIPROCAL_START, SUM_LIMIT, SUM_SHIFT, Softmax
from bittrue.isa.builder import Variable, Word
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import KernelPlan, LayerBuilder
from bittrue.isa.kernels.requant import round_up
from bittrue.isa.wide import Wide

SIGNIFICAND_BITS = 24
ZERO_EXPONENT = -1000  # far below that of any float32
GUARD_BITS = 6
QUOTIENT_BITS = 18  # of 2 * steps times the ratio of two significands


class _Row:
    def __init__(self, k: LayerBuilder, length: int, row: Word) -> None:
        self._k, self._length, self._start = k, length, row * length
        self._x, self._y = k.array("x", Element.INT8), k.array("y", Element.INT8, writable=True)
        self._largest = k.variable("largest", -128)
        with k.loop(length) as column:
            self._largest.set(self._largest.max(k.load(self._x, self._start + column)))

    @contextmanager
    def each_distance(self) -> Iterator[Word]:
        """Runs the body with how far each code in turn is below the largest."""
        with self._k.loop(self._length) as column:
            yield self._distance(column)

    def store(self, code_at: Callable[[Word], Word]) -> None:
        with self._k.loop(self._length) as column:
            self._k.store(self._y, self._start + column, code_at(self._distance(column)))

    def _distance(self, column: Word) -> Word:
        return self._largest - self._k.load(self._x, self._start + column)


def fixed_point(layer: Softmax) -> KernelPlan:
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
    """With ties upward."""
    return (value + 1) >> 1


def _times(a: Word, b: Word) -> Word:
    return round_up(Wide.product(a, b), a.builder.constant(31)).low


def _normalise(total: Word) -> tuple[Word, Word]:
    """The sum with its leading bit at bit 30, and the places that it moved: 2 to 11."""
    places = total.builder.constant(0)
    for step in (8, 4, 2, 1):
        move = (total < 1 << (31 - step)).select(step, 0)
        total, places = total << move, places + move
    return total, places


def _reciprocal(value: Word) -> Word:
    """Three steps of Newton's method in Q2.29, and the result in Q0.31."""
    k, (offset, slope) = value.builder, RECIPROCAL_START
    estimate = k.variable("estimate", _times(value, k.constant(slope)) + offset)
    with k.loop(3):
        estimate.set(estimate + _times(estimate, 2**29 - _times(value, estimate)) * 4)
    return (estimate < 2**30).select(estimate * 2, ONE)


def floating_point(layer: FloatSoftmax) -> KernelPlan:
    """A float is two words here: a significand of 24 bits, or 0, and an exponent."""
    fractions, exponents = np.frexp(layer.table)
    parts = np.ldexp(fractions, SIGNIFICAND_BITS), np.where(fractions, exponents, ZERO_EXPONENT)
    k = LayerBuilder("softmax", threads=math.prod(layer.input_shape[:-1]))
    with k.each_thread() as index:
        row = _Row(k, layer.input_shape[-1], index)
        table = k.table("table", np.stack(parts, axis=1).astype(np.int32))
        total, total_exponent = k.variable("sum", 0), k.variable("exponent", ZERO_EXPONENT)
        with row.each_distance() as distance:
            _add_float(total, total_exponent, *k.load_run(table, distance * 2, 2))

        def code_at(distance: Word) -> Word:
            power, exponent = k.load_run(table, distance * 2, 2)
            quarters = _sticky_quotient(Wide.product(power, k.constant(2 * layer.steps)), total)
            gap = (total_exponent - exponent).min(QUOTIENT_BITS)
            return (_round_even(quarters, gap + 2) + layer.output_zero_point).min(127)

        row.store(code_at)
    return k.plan()


def _add_float(total: Variable, total_exponent: Variable, term: Word, exponent: Word) -> None:
    """A float32 addition of numbers that are not negative. Sums of denormals are exact."""
    term_leads = exponent > total_exponent
    larger = term_leads.select(term, total) << GUARD_BITS
    smaller = term_leads.select(total, term) << GUARD_BITS
    top = exponent.max(total_exponent)
    gap = (top - exponent.min(total_exponent)).min(31)
    aligned = smaller >> gap
    both = larger + (aligned | (aligned << gap).differs(smaller).select(1, 0))
    carry = both >> (SIGNIFICAND_BITS + GUARD_BITS)
    rounded = _round_even(both, carry + GUARD_BITS)
    spill = rounded >> SIGNIFICAND_BITS
    total.set(rounded >> spill)
    total_exponent.set(top + carry + spill)


def _sticky_quotient(dividend: Wide, divisor: Word) -> Word:
    """The quotient by long division, and below it one bit that says if anything remains."""
    k = divisor.builder
    remainder = k.variable("remainder", (dividend >> QUOTIENT_BITS).low)
    bits = k.variable("bits", dividend.low << (32 - QUOTIENT_BITS))  # the quotient shifts in behind
    with k.loop(QUOTIENT_BITS):
        doubled = remainder * 2 + bits.shift_right_unsigned(31)
        fits = doubled >= divisor
        remainder.set(fits.select(doubled - divisor, doubled))
        bits.set(bits * 2 + fits.select(1, 0))
    return bits * 2 + remainder.min(1)


def _round_even(value: Word, places: Word) -> Word:
    """value / 2**places with ties to even, for a value that is not negative and 1 to 31 places."""
    return (value + (1 << (places - 1)) - 1 + (value >> places & 1)).shift_right_unsigned(places)
