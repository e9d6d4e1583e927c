"""The contents of bt_core's memories, as hex files or as an upload."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from bittrue.rtlgen.configure import constants
from bittrue.rtlgen.configure.hardware import Hardware
from bittrue.rtlgen.configure.plan import Plan
from bittrue.rtlgen.configure.widths import Arithmetic
from bittrue.rtlgen.descriptor import FIELD_BITS, FIELDS, SHIFT_BITS, Store, Unit
from bittrue.rtlgen.schedule.passes import FormulaPass, Pass
from bittrue.rtlgen.schedule.pipelining import field_bits
from bittrue.rtlgen.schedule.task import Integers

Fields = dict[str, int | list[int]]  # of a descriptor


class Image:
    """Words of lanes, with lane 0 in the lowest bits."""

    def __init__(self, words: Integers, lane_bits: int | Sequence[int]) -> None:
        widths = np.broadcast_to(lane_bits, words.shape[1])
        self.bits = int(widths.sum())
        self.rows = _packed(words, widths)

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
        header = (select, 3), (len(image.rows) - 1, 3), (image.rows.shape[1] - 1, 2)
        parts += [*(n.to_bytes(size, "little") for n, size in header), image.rows.tobytes()]
    return b"".join(parts)


def lane_bits(hardware: Hardware) -> dict[Store, list[int]]:
    """Return the widths of the lanes in a word, for each constant memory that the core has."""
    split, arithmetic, engine = hardware.split, hardware.arithmetic, hardware.engine
    widths = {
        Store.WEIGHT: [arithmetic.weight_bits] * split.out_lanes * split.in_lanes,
        Store.BIAS: [arithmetic.sum_bits] * split.requantisers,
    }
    if not arithmetic.shared_requant:
        widths[Store.MULTIPLIER] = [arithmetic.multiplier_bits] * split.requantisers
        widths[Store.SHIFT] = [SHIFT_BITS] * split.requantisers
    if not arithmetic.fast_mac:
        widths[Store.WEIGHT_ZERO] = [8] * split.out_lanes
    if hardware.table_pages:
        widths[Store.TABLE] = [arithmetic.table_bits]
    if hardware.pair_tables:
        widths[Store.PAIR] = [8]
    if engine.formula_bits:
        widths[Store.INSTRUCTION] = field_bits(engine.formula_bits, engine.ring_bits)
        widths[Store.STRIDE] = [hardware.pointer_bits]
        widths[Store.CONSTANT] = [engine.constant_bits]
    return widths


def memory_images(chosen: Plan) -> dict[Store, Image]:
    passes, hardware, stored = chosen.passes, chosen.hardware, chosen.constants
    descriptors = [
        descriptor_words(descriptor(run, stored.bases[n], hardware.arithmetic, passes[n + 1 :]))
        for n, run in enumerate(passes)
    ]
    images = {Store.DESCRIPTOR: Image(np.array(descriptors), FIELD_BITS)}
    for store, widths in lane_bits(hardware).items():
        parts = stored.blocks[store] or [np.zeros((1, len(widths)), np.int64)]
        images[store] = Image(np.concatenate(parts), widths)
    return images


def descriptor_words(fields: Fields) -> list[int]:
    """Return bt_pkg's pass_t, least significant word first. A field that is not given is zero."""
    values = (fields.get(name, [0] * FIELDS[name][0]) for name in reversed(FIELDS))
    return [
        int(item) for value in values for item in (value if isinstance(value, list) else [value])
    ]


def descriptor(
    run: Pass, bases: Mapping[Store, int], arithmetic: Arithmetic, later: Sequence[Pass]
) -> Fields:
    task, nest = run.task, run.nest
    multiplier = int(constants.multipliers(task, arithmetic.multiplier_bits)[0])
    padded = nest.image is not None
    rows, columns = nest.image or (-1, -1)  # all ones: nothing is outside
    fields: Fields = {
        "counts": [_count(loop.turns) for loop in nest.loops],
        "address": run.sources[0] + nest.first.address,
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
        "tile_lanes": nest.tile_lanes * run.output_size,
        "last_tile_lanes": nest.last_tile_lanes * run.output_size,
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
        "is_initial": task.is_initial,
        "is_raw": task.is_raw,
        "is_softmax": task.is_softmax,
        "to_matrix": task.matrix == "writes",
        "from_matrix": task.matrix == "reads",
        "is_last": not later,
    }
    return fields | (_formula_fields(run, bases) if isinstance(run, FormulaPass) else {})


def _formula_fields(run: FormulaPass, bases: Mapping[Store, int]) -> Fields:
    routine, start = run.routine, run.work.layer.start
    return {
        "is_formula": True,
        "program_first": bases[Store.INSTRUCTION],
        "program_last": bases[Store.INSTRUCTION] + routine.slots - 1,
        "stride_base": bases[Store.STRIDE],
        "warm_up": routine.result_time // routine.slots - 1,
        "period": run.terms * routine.interleave - 1,
        "interleave": routine.interleave,
        "outputs": _count(run.outputs),
        "byte_mask": (1 << run.output_size) - 1,
        "gather": routine.gather,
        "start": [start, start >> FIELD_BITS],
    }


def _count(turns: int) -> int:
    return turns - 2


def _packed(words: Integers, widths: Integers) -> NDArray[np.uint8]:
    lane_bytes = words.astype("<i8", order="C")[..., None].view(np.uint8)
    bits = np.unpackbits(lane_bytes, axis=-1, count=widths.max(), bitorder="little")
    kept = bits[:, np.arange(widths.max()) < widths[:, None]] if np.ptp(widths) else bits
    return np.packbits(kept.reshape(len(words), -1), axis=-1, bitorder="little")
