"""The parameters of bt_core."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from bittrue.rtlgen.nest import Axis, Nest

MIN_ACC_BITS = 9  # an operand's width
MIN_SUM_BITS = 17  # bt_multiply cuts the sum at bit 16


@dataclass(frozen=True)
class Hardware:
    """Each field is the module parameter of the same name."""

    out_lanes: int
    in_lanes: int
    requantisers: int
    banks: int
    activation_rows: int
    passes: int
    weight_words: int
    tiles: int
    scale_rows: int
    count_bits: int
    column_bits: int
    row_bits: int
    weight_bits: int
    acc_bits: int
    sum_bits: int
    multiplier_bits: int
    fast_mac: bool
    writable: bool

    @property
    def parameters(self) -> dict[str, int]:
        return {name.title().replace("_", ""): int(value) for name, value in asdict(self).items()}


def index_bits(count: int) -> int:
    return max((count - 1).bit_length(), 1)


def count_bits(nests: Iterable[Nest]) -> int:
    return index_bits(max(loop.turns for nest in nests for loop in nest.loops))


def coordinate_bits(nests: Iterable[Nest], axis: Axis, in_lanes: int) -> int:
    """Enough that no padding wraps round into the image; 0 if there is none."""
    spans = [
        max(
            nest.furthest(axis) + in_lanes, nest.image[axis == "column"] - getattr(nest.first, axis)
        )
        for nest in nests
        if nest.image
    ]
    return int(max(spans, default=0)).bit_length()
