"""The contents of bt_core's memories, as hex files or as an upload."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.layers import WeightedLayer
from bittrue.rtlgen import hdl
from bittrue.rtlgen.constants import Constants, Words
from bittrue.rtlgen.hardware import Hardware
from bittrue.rtlgen.passes import Pass

FIELD_BITS = 32
SHIFT_BITS = 7


class Image:
    """Words of lanes, with lane 0 in the lowest bits."""

    def __init__(self, words: Words, lane_bits: int) -> None:
        self.bits = words.shape[1] * lane_bits
        self.rows = _packed(words, lane_bits)

    def hex(self) -> str:
        spare = 2 * self.rows.shape[1] - (self.bits + 3) // 4
        lines = self.rows[:, ::-1].tobytes().hex("\n", self.rows.shape[1]).split()
        return "".join(f"{line[spare:]}\n" for line in lines)

    def upload(self) -> bytes:
        """As bt_upload takes it."""
        return (self.rows.size - 2).to_bytes(4, "little", signed=True) + self.rows.tobytes()


def memory_images(
    work: Sequence[tuple[Pass, WeightedLayer, Constants]], hardware: Hardware
) -> dict[str, Image]:
    """By file suffix, in upload order."""
    descriptors, bases = [], np.zeros(3, np.int64)
    for n, (run, layer, own) in enumerate(work):
        descriptors.append(_descriptor(run, layer, bases.tolist(), is_last=n == len(work) - 1))
        bases += len(own.weights), len(own.weight_zeros), len(own.biases)

    def joined(name: str, bits: int) -> Image:
        return Image(np.concatenate([getattr(own, name) for *_, own in work]), bits)

    images = {
        "d": Image(np.array(descriptors), FIELD_BITS),
        "w": joined("weights", hardware.weight_bits),
        "b": joined("biases", hardware.sum_bits),
        "m0": joined("multipliers", hardware.multiplier_bits),
        "sh": joined("shifts", SHIFT_BITS),
    }
    if not hardware.fast_mac:
        images["wz"] = joined("weight_zeros", 8)
    return images


def _descriptor(run: Pass, layer: WeightedLayer, bases: Sequence[int], is_last: bool) -> list[int]:
    """bt_pkg's pass_t, least significant field first."""
    nest = run.nest
    padded = nest.image is not None
    rows, columns = nest.image or (-1, -1)  # all ones: nothing is outside
    fields: dict[str, int | list[int]] = {
        "counts": [_count(loop.turns) for loop in nest.loops],
        "address": run.source + nest.first.address,
        "address_deltas": nest.deltas("address"),
        "column": nest.first.column,
        "column_deltas": [delta * padded for delta in nest.deltas("column")],
        "row": nest.first.row,
        "row_deltas": [delta * padded for delta in nest.deltas("row")],
        "columns": columns,
        "rows": rows,
        "fill": layer.input_zero_point,
        "tail_mask": (1 << nest.tail) - 1,
        "lanewise": nest.lanewise,
        "tile_lanes": nest.tile_lanes,
        "last_tile_lanes": nest.last_tile_lanes,
        "tile_gap": _count(run.tile_gap),
        "row_gap": _count(run.row_gap),
        "weight_base": bases[0],
        "tile_base": bases[1],
        "scale_base": bases[2],
        "load_address": run.load_address,
        "load_bytes": _count(run.load_bytes),
        "lead_bytes": run.lead_bytes - 1,
        "row_bytes": run.row_bytes,
        "zero_point": layer.output_zero_point,
        "low": layer.clamp[0],
        "high": layer.clamp[1],
        "to_stream": run.destination is None,
        "destination": run.destination or 0,
        "is_last": is_last,
    }
    values = (fields[name] for name in reversed(hdl.descriptor_fields()))
    return [
        int(item) for value in values for item in (value if isinstance(value, list) else [value])
    ]


def _count(turns: int) -> int:
    return turns - 2


def _packed(words: Words, lane_bits: int) -> NDArray[np.uint8]:
    lane_bytes = words.astype("<i8", order="C")[..., None].view(np.uint8)
    bits = np.unpackbits(lane_bytes, axis=-1, count=lane_bits, bitorder="little")
    return np.packbits(bits.reshape(len(words), -1), axis=-1, bitorder="little")
