"""The contents of bt_core's memories, as hex files or as an upload."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from bittrue.rtlgen.configure import constants
from bittrue.rtlgen.configure.hardware import Hardware
from bittrue.rtlgen.configure.widths import Arithmetic
from bittrue.rtlgen.descriptor import FIELD_BITS, FIELDS, SHIFT_BITS, Store, Unit
from bittrue.rtlgen.schedule.passes import Pass
from bittrue.rtlgen.schedule.task import Integers


class Image:
    """Words of lanes, with lane 0 in the lowest bits."""

    def __init__(self, words: Integers, lane_bits: int) -> None:
        self.bits = words.shape[1] * lane_bits
        self.rows = _packed(words, lane_bits)

    def hex(self) -> str:
        spare = 2 * self.rows.shape[1] - (self.bits + 3) // 4
        lines = self.rows[:, ::-1].tobytes().hex("\n", self.rows.shape[1]).split()
        return "".join(f"{line[spare:]}\n" for line in lines)


def memory_numbers(store: Store, hardware: Hardware) -> range:
    """Each requantiser has its own copy of the tables."""
    first = store.number
    return range(first, first + (hardware.split.requantisers if store == Store.TABLE else 1))


def upload(images: Mapping[Store, Image], hardware: Hardware) -> bytes:
    """As bt_upload takes it."""
    parts = []
    for store, image in images.items():
        select = sum(1 << number for number in memory_numbers(store, hardware))
        header = (select, 2), (len(image.rows) - 1, 3), (image.rows.shape[1] - 1, 2)
        parts += [*(n.to_bytes(size, "little") for n, size in header), image.rows.tobytes()]
    return b"".join(parts)


def memory_images(passes: Sequence[Pass], hardware: Hardware) -> dict[Store, Image]:
    split, arithmetic, descriptors = hardware.split, hardware.arithmetic, []
    bases: Counter[Store] = Counter()
    for n, run in enumerate(passes):
        descriptors.append(_descriptor(run, bases, arithmetic, later=passes[n + 1 :]))
        bases.update(constants.depths(run))
    words = [
        constants.words(run, arithmetic.fast_mac, arithmetic.multiplier_bits) for run in passes
    ]

    def joined(name: Store, lanes: int, bits: int) -> Image:
        parts = [own[name] for own in words if name in own]
        return Image(np.concatenate(parts) if parts else np.zeros((1, lanes), np.int64), bits)

    scale_lanes = split.requantisers
    images = {
        Store.DESCRIPTOR: Image(np.array(descriptors), FIELD_BITS),
        Store.WEIGHT: joined(
            Store.WEIGHT, split.out_lanes * split.in_lanes, arithmetic.weight_bits
        ),
        Store.BIAS: joined(Store.BIAS, scale_lanes, arithmetic.sum_bits),
    }
    if not arithmetic.shared_requant:
        images[Store.MULTIPLIER] = joined(Store.MULTIPLIER, scale_lanes, arithmetic.multiplier_bits)
        images[Store.SHIFT] = joined(Store.SHIFT, scale_lanes, SHIFT_BITS)
    if not arithmetic.fast_mac:
        images[Store.WEIGHT_ZERO] = joined(Store.WEIGHT_ZERO, split.out_lanes, 8)
    if hardware.table_pages:
        images[Store.TABLE] = joined(Store.TABLE, 1, arithmetic.table_bits)
    if hardware.pair_tables:
        images[Store.PAIR] = joined(Store.PAIR, 1, 8)
    return images


def _descriptor(
    run: Pass, bases: Mapping[Store, int], arithmetic: Arithmetic, later: Sequence[Pass]
) -> list[int]:
    """bt_pkg's pass_t, least significant field first."""
    task, nest = run.task, run.nest
    multiplier = int(constants.multipliers(task, arithmetic.multiplier_bits)[0])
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
        "fill": task.fill,
        "tail_mask": (1 << nest.tail) - 1,
        "lanewise": nest.lanewise,
        "tile_lanes": nest.tile_lanes,
        "last_tile_lanes": nest.last_tile_lanes,
        "tile_gap": _count(run.tile_gap),
        "row_gap": _count(run.row_gap),
        "unit": task.unit,
        "table_page": bases[Store.PAIR] >> 16
        if task.unit is Unit.PAIR
        else bases[Store.TABLE] >> 8,
        "second_zero": task.second_zero,
        "uniform": task.varies != "by channel",
        "by_padding": task.varies == "by padding",
        "weight_base": bases[Store.WEIGHT],
        "tile_base": bases[Store.WEIGHT_ZERO],
        "scale_base": bases[Store.BIAS],
        "load_address": run.load.address if run.load else 0,
        "load_unsigned": run.load.unsigned if run.load else False,
        "is_last_load": bool(run.load) and not any(other.load for other in later),
        "load_bytes": _count(run.load_bytes),
        "lead_bytes": run.lead_bytes - 1,
        "row_bytes": run.row_bytes,
        "multiplier": [multiplier, multiplier >> FIELD_BITS],
        "shift": int(constants.shifts(task)[0]),
        "zero_point": task.zero_point,
        "low": task.clamp[0],
        "high": task.clamp[1],
        "to_stream": run.send is not None,
        "send_unsigned": run.send.unsigned if run.send else False,
        "destination": run.destination,
        "skip": task.skip,
        "is_last": not later,
    }
    values = (fields[name] for name in reversed(FIELDS))
    return [
        int(item) for value in values for item in (value if isinstance(value, list) else [value])
    ]


def _count(turns: int) -> int:
    return turns - 2


def _packed(words: Integers, lane_bits: int) -> NDArray[np.uint8]:
    lane_bytes = words.astype("<i8", order="C")[..., None].view(np.uint8)
    bits = np.unpackbits(lane_bytes, axis=-1, count=lane_bits, bitorder="little")
    return np.packbits(bits.reshape(len(words), -1), axis=-1, bitorder="little")
