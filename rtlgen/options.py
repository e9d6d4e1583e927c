"""What a user can choose about the hardware."""

from dataclasses import dataclass

from bittrue.errors import InputError
from bittrue.golden import validate

MAX_LANES = 128
MAX_IN_LANES = 16
MAX_REQUANTISERS = 8


@dataclass(frozen=True)
class Options:
    """None leaves a choice to the generator."""

    lanes: int = 16  # multiply-accumulates per cycle
    in_lanes: int | None = None  # how many of them share one output channel
    requantisers: int | None = None

    def __post_init__(self) -> None:
        validate.integer("lanes", self.lanes, (1, MAX_LANES))
        _check_power_of_two("in_lanes", self.in_lanes, MAX_IN_LANES)
        _check_power_of_two("requantisers", self.requantisers, MAX_REQUANTISERS)
        in_lanes = self.in_lanes or 1
        if self.lanes % in_lanes:
            raise InputError(f"in_lanes ({in_lanes}) must divide lanes ({self.lanes})")
        if (self.requantisers or 1) > self.lanes // in_lanes:
            raise InputError(
                f"{self.requantisers} requantisers are more than the "
                f"{self.lanes // in_lanes} output lanes can feed"
            )


@dataclass(frozen=True)
class Capacity:
    """The memories of a writable design, which runs any model that fits them."""

    activation_bytes: int = 2**16
    output_bytes: int = 2**16
    weight_words: int = 2**15  # each has a weight for every lane
    scale_rows: int = 2**10  # each has a channel for every requantiser
    passes: int = 64
    table_pages: int = 32  # of 256 entries
    pair_tables: int = 4  # of 65,536
    float_rule: str | None = None  # "float32" or "float64"


def _check_power_of_two(what: str, value: int | None, highest: int) -> None:
    if value is not None and validate.integer(what, value, (1, highest)).bit_count() != 1:
        raise InputError(f"{what} must be a power of two, not {value}")
