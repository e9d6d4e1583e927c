"""The parameters of bt_core: the least that runs some passes, or the most that a capacity asks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from bittrue.errors import InputError
from bittrue.rtlgen.configure import constants
from bittrue.rtlgen.configure.widths import WIDEST, Arithmetic, narrowest, retrainable, widest
from bittrue.rtlgen.descriptor import Store, Unit
from bittrue.rtlgen.options import Capacity, Options
from bittrue.rtlgen.schedule.nest import Axis, Nest, ceil_div
from bittrue.rtlgen.schedule.passes import Pass
from bittrue.rtlgen.split import Split

_DEPTHS = ("activation_rows", "passes", "weight_words", "scale_rows", "table_pages", "pair_tables")


@dataclass(frozen=True)
class Hardware:
    """Each field, and each of the split's and the arithmetic's, is the parameter of that name."""

    split: Split
    arithmetic: Arithmetic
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
    has_max: bool
    has_product: bool
    writable: bool

    @property
    def parameters(self) -> dict[str, int]:
        own = asdict(self)
        fields = own.pop("split") | own.pop("arithmetic") | own
        return {name.title().replace("_", ""): int(value) for name, value in fields.items()}


def fitted(passes: Sequence[Pass], activation_bytes: int, options: Options) -> Hardware:
    split, nests, tasks = passes[0].split, [p.nest for p in passes], [p.task for p in passes]
    units = {task.unit for task in tasks}
    depths: Counter[str] = Counter()
    for run in passes:
        depths.update(constants.depths(run))
    searches = (run.nest.steps for run in passes if run.task.unit is Unit.ARG_MAX)
    return Hardware(
        split=split,
        arithmetic=(retrainable if options.writable else narrowest)(tasks, options),
        activation_rows=ceil_div(activation_bytes, split.banks),
        passes=len(passes),
        weight_words=max(depths[Store.WEIGHT], 1),
        tiles=max(depths[Store.WEIGHT_ZERO], 1),
        scale_rows=depths[Store.BIAS],
        table_pages=depths[Store.TABLE] // 256,
        pair_tables=depths[Store.PAIR] // 256**2,
        count_bits=index_bits(max(loop.turns for nest in nests for loop in nest.loops)),
        column_bits=_coordinate_bits(nests, "column", split.in_lanes),
        row_bits=_coordinate_bits(nests, "row", 1),
        index_bits=max(map(index_bits, searches), default=0),
        has_max=Unit.MAX in units,
        has_product=Unit.PRODUCT in units,
        writable=options.writable,
    )


def writable(needed: Hardware, capacity: Capacity) -> Hardware:
    """Hardware with every unit, which depends on `needed` only for its split."""
    hardware = Hardware(
        split=needed.split,
        arithmetic=widest(capacity.float_rule),
        activation_rows=ceil_div(capacity.activation_bytes, needed.split.banks),
        passes=capacity.passes,
        weight_words=capacity.weight_words,
        tiles=capacity.scale_rows,
        scale_rows=capacity.scale_rows,
        table_pages=capacity.table_pages,
        pair_tables=capacity.pair_tables,
        count_bits=WIDEST - 1,
        column_bits=WIDEST,
        row_bits=WIDEST,
        index_bits=WIDEST,
        has_max=True,
        has_product=True,
        writable=True,
    )
    if needed.arithmetic.float_bits not in (0, hardware.arithmetic.float_bits):
        raise InputError("the model rounds by a float rule that the writable design lacks")
    for name in _DEPTHS:
        if (need := getattr(needed, name)) > (have := getattr(hardware, name)):
            what = name.replace("_", " ")
            raise InputError(f"the model needs {need} {what}, and the writable design has {have}")
    return hardware


def index_bits(count: int) -> int:
    return max((count - 1).bit_length(), 1)


def _coordinate_bits(nests: Sequence[Nest], axis: Axis, lanes: int) -> int:
    """Enough that no padding wraps round into the image; 0 if there is none."""
    spans = [
        max(nest.furthest(axis) + lanes, nest.image[axis == "column"] - getattr(nest.first, axis))
        for nest in nests
        if nest.image
    ]
    return int(max(*spans, lanes)).bit_length() if spans else 0
