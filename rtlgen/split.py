"""The ways to arrange a number of multipliers."""

from collections.abc import Iterator
from dataclasses import dataclass

from bittrue.rtlgen.options import MAX_BANKS, MAX_IN_LANES, MAX_OUT_LANES, MAX_REQUANTISERS, Options


@dataclass(frozen=True)
class Split:
    out_lanes: int
    in_lanes: int
    requantisers: int
    banks: int  # bytes that the activation memory reads at once
    lut_lanes: int = 0  # multipliers built of LUTs, not DSPs

    @property
    def channel_lanes(self) -> int:
        """Output lanes that can each be given their own input channel."""
        return min(self.out_lanes, self.banks)

    @property
    def tree_levels(self) -> int:
        """Of each output lane's adder tree."""
        return self.in_lanes.bit_length() - 1

    @property
    def area(self) -> int:
        """Roughly, in LUT4s, with a DSP counted as 100."""
        array = self.out_lanes * (40 + 110 * self.in_lanes)
        return 700 + array + 900 * self.requantisers + 60 * self.banks


def splits(options: Options) -> Iterator[Split]:
    """Every split that `options` allows."""
    for in_lanes in _powers_of_two(options.in_lanes, MAX_IN_LANES):
        out_lanes, spare = divmod(options.multipliers, in_lanes)
        if spare or out_lanes > MAX_OUT_LANES:
            continue
        for requantisers in _powers_of_two(options.requantisers, MAX_REQUANTISERS):
            for banks in _powers_of_two(options.banks, MAX_BANKS):
                if requantisers <= out_lanes and banks >= max(in_lanes, requantisers):
                    yield Split(out_lanes, in_lanes, requantisers, banks, options.lut_lanes or 0)


def general_split(options: Options) -> Split:
    """A middling split, for hardware that is built before its layers are known."""

    def imbalance(split: Split) -> tuple[int, ...]:
        return (
            abs(split.out_lanes - 4 * split.in_lanes),
            abs(split.requantisers - 2),
            abs(split.banks - split.out_lanes),
        )

    return min(splits(options), key=imbalance)


def _powers_of_two(chosen: int | None, highest: int) -> list[int]:
    return [chosen] if chosen else [1 << n for n in range(highest.bit_length())]
