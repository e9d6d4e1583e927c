"""The parameters of bt_core: the least that runs some passes, or the most that a capacity asks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.rounding import FLOAT_RULES, FRACTION_BITS
from bittrue.rtlgen import constants
from bittrue.rtlgen.nest import Axis, Nest, ceil_div
from bittrue.rtlgen.options import Capacity
from bittrue.rtlgen.passes import Pass
from bittrue.rtlgen.task import Integers, Task, Unit

MIN_ACC_BITS = 9  # an operand's width
MIN_SUM_BITS = 17  # bt_multiply cuts the sum at bit 16
WIDEST = 32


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
    table_pages: int
    pair_tables: int
    count_bits: int
    column_bits: int
    row_bits: int
    index_bits: int
    weight_bits: int
    acc_bits: int
    sum_bits: int
    table_bits: int
    multiplier_bits: int
    float_bits: int
    has_max: bool
    has_product: bool
    fast_mac: bool
    writable: bool

    @property
    def parameters(self) -> dict[str, int]:
        return {name.title().replace("_", ""): int(value) for name, value in asdict(self).items()}


def fitted(passes: Sequence[Pass], activation_bytes: int) -> Hardware:
    split, nests, tasks = passes[0].split, [p.nest for p in passes], [p.task for p in passes]
    macs = [task for task in tasks if task.unit is Unit.MAC]
    units = {task.unit for task in tasks}
    depths: Counter[str] = Counter()
    for run in passes:
        depths.update(constants.depths(run))

    weight_bits = max((task.weight_bits for task in macs), default=2)
    fast_mac = all(_signed_bits(task.weights) <= weight_bits for task in macs)
    sums = (task.values(fast_mac) + task.folded_bias(fast_mac) for task in tasks)
    sum_bits = min(max(MIN_SUM_BITS, *map(_signed_bits, sums)), WIDEST)
    acc_bits = max((_signed_bits(task.values(fast_mac)) for task in macs), default=0)
    tables = (task.values(fast_mac) for task in tasks if task.unit is Unit.TABLE)
    searches = (run.nest.steps for run in passes if run.task.unit is Unit.ARG_MAX)
    return Hardware(
        out_lanes=split.out_lanes,
        in_lanes=split.in_lanes,
        requantisers=split.requantisers,
        banks=split.banks,
        activation_rows=ceil_div(activation_bytes, split.banks),
        passes=len(passes),
        weight_words=max(depths["w"], 1),
        tiles=max(depths["wz"], 1),
        scale_rows=depths["b"],
        table_pages=depths["t"] // 256,
        pair_tables=depths["p"] // 256**2,
        count_bits=index_bits(max(loop.turns for nest in nests for loop in nest.loops)),
        column_bits=_coordinate_bits(nests, "column", split.in_lanes),
        row_bits=_coordinate_bits(nests, "row", 1),
        index_bits=max(map(index_bits, searches), default=0),
        weight_bits=weight_bits,
        acc_bits=min(max(acc_bits, MIN_ACC_BITS), sum_bits),
        sum_bits=sum_bits,
        table_bits=max(map(_signed_bits, tables), default=1),
        multiplier_bits=_multiplier_bits(tasks),
        float_bits=float_bits(tasks),
        has_max=Unit.MAX in units,
        has_product=Unit.PRODUCT in units,
        fast_mac=fast_mac,
        writable=False,
    )


def writable(needed: Hardware, capacity: Capacity) -> Hardware:
    """Hardware with every unit, which depends on `needed` only for its split."""
    floats = FRACTION_BITS[capacity.float_rule] if capacity.float_rule else 0
    if needed.float_bits not in (0, floats):
        raise InputError("the model rounds by a float rule that the writable design lacks")
    sizes = {
        "activation_rows": ceil_div(capacity.activation_bytes, needed.banks),
        "passes": capacity.passes,
        "weight_words": capacity.weight_words,
        "scale_rows": capacity.scale_rows,
        "tiles": capacity.scale_rows,
        "table_pages": capacity.table_pages,
        "pair_tables": capacity.pair_tables,
    }
    for name, have in sizes.items():
        if (need := getattr(needed, name)) > have:
            what = name.replace("_", " ")
            raise InputError(f"the model needs {need} {what}, and the writable design has {have}")
    widths = ("column_bits", "row_bits", "index_bits", "acc_bits", "sum_bits", "table_bits")
    return replace(
        needed,
        **(sizes | dict.fromkeys(widths, WIDEST)),
        count_bits=WIDEST - 1,
        weight_bits=8,
        multiplier_bits=max(floats, 31),
        float_bits=floats,
        has_max=True,
        has_product=True,
        fast_mac=False,
        writable=True,
    )


def float_bits(tasks: Sequence[Task]) -> int:
    """The significand of the float rule that no cheaper rule could stand in for; 0 if none."""
    found = {task.scale.fraction_bits for task in tasks if task.scale.rule in FLOAT_RULES}
    if len(found) > 1:
        raise InputError("one RTL design cannot round by both the float32 and the float64 rule")
    return max(found, default=0)


def index_bits(count: int) -> int:
    return max((count - 1).bit_length(), 1)


def _multiplier_bits(tasks: Sequence[Task]) -> int:
    if floats := float_bits(tasks):
        return max(floats, 31)
    return 31 if any((constants.multipliers(task, 31) & 0xFFFF).any() for task in tasks) else 15


def _signed_bits(values: Integers) -> int:
    return max(int(np.max(values)), ~int(np.min(values))).bit_length() + 1


def _coordinate_bits(nests: Sequence[Nest], axis: Axis, lanes: int) -> int:
    """Enough that no padding wraps round into the image; 0 if there is none."""
    spans = [
        max(nest.furthest(axis) + lanes, nest.image[axis == "column"] - getattr(nest.first, axis))
        for nest in nests
        if nest.image
    ]
    return int(max(*spans, lanes)).bit_length() if spans else 0
