"""The cycles that must separate two instructions that use the same register.

A distance is the sum of the stalls from the first instruction up to the second. The hardware does
not check it: too short a distance reads the old value. The figures were measured on an H100, or
are ptxas's where those are larger; a pair that nobody measured gets UNMEASURED.
"""

from dataclasses import dataclass

from bittrue.isa.sass.forms import Unit
from bittrue.isa.sass.match import Cell

MMA_RESULT = 24
PREDICATE_TO_GUARD = 13
UNMEASURED = 13  # no fixed latency but an MMA's is known to be longer
BARRIER_TO_WAIT = 2  # any sooner, and the wait does not see the barrier
LEAST_STALL = {"BRA": 5, "EXIT": 5, "BAR": 6}

_UNIFORM = (Unit.UNIFORM, Unit.UNIFORM_MOVE)
_READ_AFTER_WRITE = {
    "R": {
        Unit.ALU: {Unit.ALU: 4, Unit.FMA: 5, Unit.WIDE: 5, Unit.VARIABLE: 5, Unit.MMA: 7},
        Unit.FMA: {Unit.ALU: 5, Unit.FMA: 4, Unit.WIDE: 4, Unit.VARIABLE: 5, Unit.MMA: 7},
        Unit.WIDE: {Unit.ALU: 5, Unit.FMA: 4, Unit.WIDE: 6, Unit.VARIABLE: 5, Unit.MMA: 7},
        Unit.MMA: dict.fromkeys(Unit, MMA_RESULT),
    },
    "P": {Unit.ALU: {Unit.ALU: 4, Unit.FMA: 5}},
    "UR": {
        Unit.UNIFORM_MOVE: {Unit.ALU: 2, Unit.FMA: 2, Unit.UNIFORM: 2},
        Unit.UNIFORM: {Unit.ALU: 6, Unit.FMA: 6, Unit.UNIFORM: 4},
    },
}


@dataclass(frozen=True, slots=True)
class Use:
    """What one instruction does to the registers."""

    unit: Unit
    reads: frozenset[Cell]
    writes: frozenset[Cell]
    guard: Cell | None


def least_distance(first: Use, second: Use) -> int:
    """Return the fewest cycles from `first` to `second`.

    The results of a variable-latency instruction are left to the scoreboard.
    """
    distance = 1
    if first.unit is not Unit.VARIABLE:
        if second.guard in first.writes:
            distance = PREDICATE_TO_GUARD
        for file, _ in first.writes & second.reads:
            readers = _READ_AFTER_WRITE.get(file, {}).get(first.unit, {})
            distance = max(distance, readers.get(second.unit, UNMEASURED))
        if first.writes & second.writes:
            distance = max(distance, _write_after_write(first, second))
    if first.reads & second.writes or first.guard in second.writes:
        distance = max(distance, _write_after_read(first, second))
    return distance


def _write_after_write(first: Use, second: Use) -> int:
    if first.unit is Unit.MMA:
        return MMA_RESULT
    if first.unit is Unit.UNIFORM and second.unit is not Unit.UNIFORM:
        return 7
    if second.guard:
        return 6
    return 2 if second.unit in (Unit.MMA, Unit.VARIABLE) else 1


def _write_after_read(first: Use, second: Use) -> int:
    if first.unit is Unit.MMA:
        return 7
    if first.unit in _UNIFORM or second.unit in _UNIFORM:
        return 3
    return 2 if second.unit in (Unit.MMA, Unit.VARIABLE) else 1
