"""The rounding rules of docs/arithmetic.md, in exact integers.

Every function takes Python's integers or symbolic ones. `check_against_golden` runs the former.
"""

import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from bittrue.errors import ToolError
from bittrue.golden.quant.rounding import FRACTION_BITS, SHIFTS, Requant, rescale
from bittrue.proof.logic.integers import Int, choose, larger, smaller

Number = Any  # an int or an Int

_CHECKS = 300


def _ties_up(value: Number, places: Number) -> Number:
    return (value << 1) + (1 << places) >> places + 1


def _ties_away(value: Number, places: Number) -> Number:
    return (value << 1) + (1 << places) - (value < 0) >> places + 1


def _to_even_multiple(value: Number, unit: Number) -> Number:
    """Round to the nearest multiple of a power of two, and a tie to an even one."""
    rest = value & unit - 1
    goes_up = (rest << 1) + (value & unit != 0) > unit
    return (value ^ rest) + choose(goes_up, unit, 0)


def _significant(value: Number, bits: int) -> Number:
    """Round as a float with that many significant bits does."""
    widest = len(value.word) if isinstance(value, Int) else value.bit_length()
    unit, magnitude = 1, larger(value, -value)
    for spare in range(1, widest - bits + 1):
        unit = choose(magnitude >> bits + spare - 1 != 0, 1 << spare, unit)
    return _to_even_multiple(value, unit)


@dataclass(frozen=True)
class Rule:
    """A rounding rule, for a multiplier with `point` fraction bits, which may exceed the rule's."""

    name: str
    point: int

    def operand(self, accumulator: Number) -> Number:
        return _significant(accumulator, 24) if self.name == "float32" else accumulator

    def scaled(self, product: Number, shift: Number) -> Number:
        places = self.point + shift
        if self.name == "single":
            return _ties_up(product, places)
        if self.name == "float32":
            return _to_even_multiple(_significant(product, 24), 1 << places) >> places
        if self.name == "float64":
            return _ties_away(_significant(product, 53), places)
        return _ties_away(_ties_up(product, self.point + smaller(shift, 0)), larger(shift, 0))


@dataclass(frozen=True)
class Operands:
    accumulator: Number
    multiplier: Number
    shift: Number
    zero_point: Number
    low: Number
    high: Number

    def finish(self, rule: Rule, product: Number) -> Number:
        value = rule.scaled(product, self.shift) + self.zero_point
        return smaller(larger(value, self.low), self.high)

    def wrong(self, rule: Rule, got: int) -> str | None:
        """Say how a requantizer's result for these known operands is wrong, if it is."""
        right = self.finish(rule, rule.operand(self.accumulator) * self.multiplier)
        if got == right:
            return None
        return (
            f"gave {got} where {rule.name} gives {right}, for accumulator {self.accumulator}, "
            f"multiplier {self.multiplier}, shift {self.shift}, zero point {self.zero_point} and "
            f"clamp [{self.low}, {self.high}]"
        )


def check_against_golden(name: str) -> None:
    """Check a rule on products that are at a tie or next to one, where rules differ."""
    rule, rng = Rule(name, FRACTION_BITS[name]), random.Random(0)
    for _ in range(_CHECKS):
        shift, tie = rng.randint(*SHIFTS), 2 * rng.randrange(200) + 1
        least = 1 << min(max(shift + rng.randint(7, 10), 0), 30)
        size = rng.choice((least, rng.randrange(least, 2 * least)))
        nearest = (tie << rule.point + shift - 1) // size + rng.choice((-1, 0, 0, 1))
        value, multiplier = rng.choice((-size, size)), min(max(nearest, 0), 2**rule.point - 1)
        golden = int(rescale(np.array([value]), Requant(multiplier, shift, name))[0])
        if rule.scaled(rule.operand(value) * multiplier, shift) != golden:
            raise ToolError(
                f"the specification of {name} differs from the golden model, for {value}, "
                f"multiplier {multiplier} and shift {shift}"
            )
