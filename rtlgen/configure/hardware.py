"""The parameters of bt_core: the least that runs some passes, or the most that a capacity asks."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from bittrue.errors import InputError
from bittrue.golden.quant.validate import signed_bits
from bittrue.rtlgen.configure.constants import Constants
from bittrue.rtlgen.configure.widths import WIDEST, Arithmetic
from bittrue.rtlgen.descriptor import LEVELS, Store, Unit
from bittrue.rtlgen.options import MAX_REQUANTISERS, Capacity
from bittrue.rtlgen.schedule.nest import Axis, Nest, ceil_div
from bittrue.rtlgen.schedule.passes import FormulaPass, Pass
from bittrue.rtlgen.split import Split

WIDEST_FORMULA = 64
_DEPTHS = (
    *("activation_rows", "passes", "weight_words", "tiles", "scale_rows", "table_pages"),
    *("pair_tables", "matrix_words", "ring_bits", "instructions", "pointers", "stride_words"),
    "constants",
)


@dataclass(frozen=True)
class Engine:
    """The formula engine's sizes. The defaults leave it out."""

    formula_bits: int = 0
    factor_bits: int = 0
    ring_bits: int = 0
    instructions: int = 0
    pointers: int = 0
    stride_words: int = 0
    constants: int = 0
    constant_bits: int = 0


@dataclass(frozen=True)
class Hardware:
    """Each field, and each field of the first three, is the parameter of that name."""

    split: Split
    arithmetic: Arithmetic
    engine: Engine
    activation_rows: int
    passes: int
    weight_words: int
    tiles: int
    scale_rows: int
    table_pages: int
    pair_tables: int
    matrix_words: int
    loop_bits: tuple[int, ...]  # these are Loop0Bits and so on
    gap_bits: int
    load_bits: int
    column_bits: int
    row_bits: int
    index_bits: int
    has_max: bool
    has_product: bool
    has_raw: bool
    has_softmax: bool
    has_state: bool
    writable: bool

    @property
    def sizes(self) -> dict[str, int]:
        own = asdict(self)
        loops = {f"loop{n}_bits": bits for n, bits in enumerate(own.pop("loop_bits"))}
        fields = own.pop("split") | own.pop("arithmetic") | own.pop("engine") | own | loops
        return {name: int(value) for name, value in fields.items()}

    @property
    def parameters(self) -> dict[str, int]:
        return {name.title().replace("_", ""): value for name, value in self.sizes.items()}

    @property
    def depths(self) -> dict[Store, int]:
        """The words in each memory but the descriptors'."""
        return {
            Store.ACTIVATION: self.activation_rows * self.split.banks,
            Store.WEIGHT: self.weight_words,
            **dict.fromkeys((Store.BIAS, Store.MULTIPLIER, Store.SHIFT), self.scale_rows),
            Store.WEIGHT_ZERO: self.tiles,
            Store.TABLE: 256 * self.table_pages,
            Store.PAIR: 256**2 * self.pair_tables,
            Store.INSTRUCTION: self.engine.instructions,
            Store.STRIDE: self.engine.stride_words,
            Store.CONSTANT: self.engine.constants,
        }

    @property
    def pointer_bits(self) -> int:
        """Enough for an address in activation memory, or among the formula engine's constants."""
        address_bits = index_bits(self.activation_rows) + self.split.banks.bit_length() - 1
        return max(address_bits, index_bits(self.engine.constants))


def fitted(
    passes: Sequence[Pass],
    stored: Constants,
    arithmetic: Arithmetic,
    activation_bytes: int,
    writable: bool,
) -> Hardware:
    split, nests, tasks = passes[0].split, [p.nest for p in passes], [p.task for p in passes]
    units, depths = {task.unit for task in tasks}, stored.depths
    matrices = (run.result_bytes for run in passes if run.task.matrix == "writes")
    searches = (run.nest.steps for run in passes if run.task.unit is Unit.ARG_MAX)
    return Hardware(
        split=split,
        arithmetic=arithmetic,
        engine=_engine(passes, stored, writable),
        activation_rows=ceil_div(activation_bytes, split.banks),
        passes=len(passes),
        weight_words=max(depths[Store.WEIGHT], 1),
        tiles=max(depths[Store.WEIGHT_ZERO], 1),
        scale_rows=depths[Store.BIAS],
        table_pages=depths[Store.TABLE] // 256,
        pair_tables=depths[Store.PAIR] // 256**2,
        matrix_words=max(matrices, default=0) // (split.out_lanes * split.in_lanes),
        loop_bits=tuple(
            _count_bits(max(nest.loops[n].turns for nest in nests)) for n in range(LEVELS)
        ),
        gap_bits=max(_count_bits(max(run.row_gap for run in passes)), 1),
        load_bits=index_bits(max(run.load_bytes for run in passes)),
        column_bits=_coordinate_bits(nests, "column", split.in_lanes),
        row_bits=_coordinate_bits(nests, "row", 1),
        index_bits=max(map(index_bits, searches), default=0),
        has_max=Unit.MAX in units,
        has_product=Unit.PRODUCT in units,
        has_raw=any(task.is_raw for task in tasks),
        has_softmax=any(task.is_softmax for task in tasks),
        has_state=any(task.is_initial for task in tasks),
        writable=writable,
    )


def _engine(passes: Sequence[Pass], stored: Constants, writable: bool) -> Engine:
    if not (routines := [run.routine for run in passes if isinstance(run, FormulaPass)]):
        return Engine()
    least = Engine(
        formula_bits=max(each.bits for each in routines),
        factor_bits=max(each.factor_bits for each in routines),
        ring_bits=max(each.ring_bits for each in routines),
        instructions=stored.depths[Store.INSTRUCTION],
        pointers=max(len(each.reads) for each in routines),
        stride_words=stored.depths[Store.STRIDE],
        constants=max(stored.depths[Store.CONSTANT], 1),
        constant_bits=max(map(signed_bits, stored.blocks[Store.CONSTANT]), default=1),
    )
    if not writable:
        return least
    # Other scales give other ranges and slightly other programs, so leave room.
    depths = ("instructions", "pointers", "stride_words", "constants")
    return replace(
        least,
        ring_bits=least.ring_bits + 1,
        **dict.fromkeys(("formula_bits", "factor_bits", "constant_bits"), WIDEST_FORMULA),
        **{name: 1 << index_bits(getattr(least, name)) for name in depths},
    )


def general(needed: Hardware, capacity: Capacity) -> Hardware:
    """Hardware with every unit, which depends on `needed` only for its split and arithmetic."""
    hardware = Hardware(
        split=needed.split,
        arithmetic=needed.arithmetic,
        engine=Engine(
            formula_bits=WIDEST_FORMULA,
            factor_bits=WIDEST_FORMULA,
            ring_bits=capacity.ring_bits,
            instructions=capacity.instructions,
            pointers=capacity.pointers,
            stride_words=capacity.stride_words,
            constants=capacity.constants,
            constant_bits=WIDEST_FORMULA,
        ),
        activation_rows=ceil_div(capacity.activation_bytes, needed.split.banks),
        passes=capacity.passes,
        weight_words=capacity.weight_words,
        tiles=capacity.scale_rows,
        scale_rows=capacity.scale_rows,
        table_pages=capacity.table_pages,
        pair_tables=capacity.pair_tables,
        matrix_words=capacity.matrix_words,
        loop_bits=(WIDEST - 1,) * LEVELS,
        gap_bits=general_gap_bits(needed.split),
        load_bits=index_bits(capacity.activation_bytes),
        column_bits=WIDEST,
        row_bits=WIDEST,
        index_bits=WIDEST,
        has_max=True,
        has_product=True,
        has_raw=True,
        has_softmax=True,
        has_state=True,
        writable=True,
    )
    needs, room = needed.sizes, hardware.sizes
    for name in _DEPTHS:
        if (need := needs[name]) > (have := room[name]):
            what = name.replace("_", " ")
            raise InputError(f"the model needs {need} {what}, and the writable design has {have}")
    return hardware


def general_gap_bits(split: Split) -> int:
    """Return the width that holds any pass's idle cycles."""
    return _count_bits(4 * split.out_lanes + MAX_REQUANTISERS)


def index_bits(count: int) -> int:
    return max((count - 1).bit_length(), 1)


def _count_bits(count: int) -> int:
    """A count is stored less two, and has a sign besides."""
    return max(count - 2, 0).bit_length()


def _coordinate_bits(nests: Sequence[Nest], axis: Axis, lanes: int) -> int:
    """Enough that no padding wraps round into the image; 0 if there is none."""
    spans = [
        max(nest.furthest(axis) + lanes, nest.image[axis == "column"] - getattr(nest.first, axis))
        for nest in nests
        if nest.image
    ]
    return int(max(*spans, lanes)).bit_length() if spans else 0
