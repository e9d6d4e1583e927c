"""Replace a layer's arithmetic with a cheaper integer rule whose outputs are provably identical.

Every rounding rule is monotonic. So two rules are equal on a range of accumulators if they agree at
its ends, and on both sides of every accumulator at which one of them steps up.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.golden.ops.elementwise import Add, Binary, PairLookup
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import FLOAT_RULES, Requant, rescale

Integers = NDArray[np.int64]

_LARGEST_SCALE = 2**13  # from here up, every sum but 0 is clamped
_CHUNK = 256  # channels proved at once, so that a failure is found early
# Fraction bits of a separated table's terms. A cycle of constraints has at most 256 strict
# bounds, which each cost one unit, so more bits would separate no more tables.
_POINT = 10
_UNBOUNDED = 1 << 28


def cheapest_rule(
    requant: Requant, sums: Sequence[ArrayLike] | Integers, results: tuple[int, int]
) -> Requant:
    """Return a "single" rule that equals `requant` on every channel, or else `requant`.

    `sums` holds each channel's lowest and highest accumulator. The two rules need to agree only
    after clamping to `results`.
    """
    if requant.rule not in FLOAT_RULES:
        return requant
    nearest = Requant.from_scale(np.minimum(requant.scale, _LARGEST_SCALE), "single")
    lowest, highest = (np.broadcast_to(end, requant.shift.shape) for end in sums)
    wraps = (lowest < validate.INT32[0]) | (highest > validate.INT32[1])
    ends = np.where(wraps, np.array(validate.INT32)[:, None], [lowest, highest])
    multipliers = []
    for first in range(0, len(requant.shift), _CHUNK):
        part = slice(first, first + _CHUNK)
        found = _equal_multipliers(requant[part], nearest[part], ends[:, part], results)
        if found is None:
            return requant
        multipliers.append(found)
    return Requant(np.concatenate(multipliers), nearest.shift, "single")


def division(counts: Integers) -> Requant:
    """Return a "single" rule for sum / count with ties away from zero, for int8 terms.

    Each multiplier is just above 1 / count, which pushes ties outward. It is off by at most 2**-23
    at the largest sum, and no other quotient is within 1 / (2 * count) of a tie.
    """
    shifts = np.array([int(count - 1).bit_length() - 1 for count in counts])
    return Requant((1 << (31 + shifts)) // counts + 1, shifts, "single")


def cheapest_binary(layer: Binary) -> Binary:
    """Replace a table of all 65,536 pairs with an Add, if one gives the same outputs."""
    if not isinstance(layer, PairLookup) or (terms := _separate(layer.table)) is None:
        return layer
    clamp = int(layer.table.min()), int(layer.table.max())
    scale = Requant.from_scale(2.0**-_POINT, "single")
    if (rescale(np.add.outer(*terms.astype(np.int64)), scale).clip(*clamp) != layer.table).any():
        return layer
    return Add(layer.input_shapes, terms, scale, clamp=clamp)


def _equal_multipliers(
    exact: Requant, nearest: Requant, ends: Integers, results: tuple[int, int]
) -> Integers | None:
    steps = _steps(exact, ends, results)
    probes = np.clip(np.concatenate([ends, steps, steps - 1]), *ends)
    wanted = np.clip(rescale(probes, exact), *results)
    found = np.full_like(nearest.multiplier, -1)
    for nudge in (0, 1, -1):
        multiplier = np.clip(nearest.multiplier + nudge, 0, validate.INT32[1])
        got = np.clip(rescale(probes, Requant(multiplier, nearest.shift, "single")), *results)
        found = np.where((found < 0) & (got == wanted).all(axis=0), multiplier, found)
        if found.min() >= 0:
            return found
    return None


def _steps(rule: Requant, ends: Integers, results: tuple[int, int]) -> Integers:
    """Return, for each channel, the first accumulator that reaches each result above the lowest."""
    targets = np.arange(results[0] + 1, results[1] + 1)[:, None]
    with np.errstate(divide="ignore"):
        guess = np.clip((targets - 0.5) / rule.scale, *ends)
    slack = np.abs(guess) * 2.0**-21 + 2  # float32 rounds twice, each time by at most 2**-24
    low, high = (np.clip(guess + side * slack, *ends).astype(np.int64) for side in (-1, 1))
    while (low < high).any():
        middle = (low + high) >> 1
        reached = rescale(middle, rule) >= targets
        low, high = (
            np.where(reached, low, np.minimum(middle + 1, high)),
            np.where(reached, middle, high),
        )
    return np.asarray(high)


def _separate(table: NDArray[np.int8]) -> NDArray[np.int32] | None:
    """Find terms u and v such that every u[a] + v[b] rounds to table[a][b], or return None.

    These are difference constraints. If they can be met, Bellman-Ford relaxation converges within
    one round for each row.
    """
    if (np.diff(table[np.argsort(table.sum(axis=1))].astype(np.int16), axis=0) < 0).any():
        return None  # the rows of a sum never cross
    centres, half = table.astype(np.int32) << _POINT, 1 << (_POINT - 1)
    lowest = np.where(table == table.min(), -_UNBOUNDED, centres - half)
    highest = np.where(table == table.max(), _UNBOUNDED, centres + half - 1)
    u = np.zeros(len(table), np.int32)
    for _ in range(len(table) + 1):
        v = (lowest - u[:, None]).max(axis=0)
        tightened = np.minimum(u, (highest - v).min(axis=1))
        if (tightened == u).all():
            return np.stack([u, v])
        u = tightened
    return None
