"""Configure a programmable core, record it in a file, and check whether a model suits it."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from msgspec import structs

from bittrue.base import schema
from bittrue.errors import InputError
from bittrue.golden.quant.rounding import FLOAT_RULES, FRACTION_BITS
from bittrue.rtlgen import descriptor
from bittrue.rtlgen.configure.hardware import (
    WIDEST_FORMULA,
    Engine,
    Hardware,
    general_gap_bits,
    index_bits,
)
from bittrue.rtlgen.configure.plan import best_passes
from bittrue.rtlgen.configure.widths import (
    WIDEST,
    Arithmetic,
    RefusedOptionError,
    narrowest,
    widest,
)
from bittrue.rtlgen.descriptor import LEVELS, Store, Unit
from bittrue.rtlgen.options import LEAST_BUFFER_BYTES, Capacity, Options
from bittrue.rtlgen.schedule.nest import BATCH, ceil_div
from bittrue.rtlgen.schedule.passes import FormulaPass, Pass
from bittrue.rtlgen.schedule.program import Schedule
from bittrue.rtlgen.split import Split, general_split

FILE = "core.json"
_FORMAT = 1

LOOP_BITS = 20
_ACTIVATION_BYTES = 2**16
_WEIGHT_WORDS = 2**11  # one tile of a 3x3 convolution over 512 channels fits, with 4 input lanes
_MOST_SCALE_ROWS = 512  # the depth of a block RAM
_DESCRIPTORS = 4  # a block RAM again: the DMA runs at most this many passes ahead
_MOST_REQUANTISERS = 4  # each takes four DSPs, and more would outrun a 32-bit bus
_LEAST_ENGINE = Engine(
    formula_bits=WIDEST_FORMULA,
    factor_bits=WIDEST_FORMULA,
    ring_bits=9,
    instructions=512,
    pointers=32,
    stride_words=512,
    constants=1024,
    constant_bits=WIDEST_FORMULA,
)
_ENGINE_DEPTHS = ("ring_bits", "instructions", "pointers", "stride_words")
_ENGINE_SIZES = (*_ENGINE_DEPTHS, "constants")


@dataclass(frozen=True)
class Core:
    hardware: Hardware
    bus_bytes: int

    @property
    def id(self) -> int:
        """A digest of everything that an image depends on. The hardware compares it."""
        sizes = {name: size for name, size in self.hardware.sizes.items() if name != "lut_lanes"}
        return zlib.crc32(repr((descriptor.VERSION, self.bus_bytes, sizes)).encode())

    def to_json(self) -> bytes:
        record = _Record(_FORMAT, f"{self.id:08x}", descriptor.VERSION, self)
        return msgspec.json.format(msgspec.json.encode(record)) + b"\n"


class _Record(schema.Table, frozen=True):
    format: int
    id: str
    descriptor_version: int
    core: Core


def read_core(path: Path) -> Core:
    """Read a core's file, given it or its folder."""
    if path.is_dir() and not (path := path / FILE).is_file():
        raise InputError(
            f"{path.parent} has no {FILE}: `gen` and `synth` write it with --option memory=external"
        )
    record = schema.read(path, _Record, _FORMAT)
    if record.descriptor_version != descriptor.VERSION:
        raise InputError(
            f"{path} describes a core for descriptor version {record.descriptor_version}, "
            f"and this bittrue compiles for version {descriptor.VERSION}"
        )
    if record.id.lower() != f"{record.core.id:08x}":
        raise InputError(f"{path} was edited: it no longer describes core {record.id}")
    return record.core


def configure(program: Schedule, options: Options) -> Core:
    """Choose a core whose array suits `program`, and which has every unit that it needs.

    The common units are always there, so the core also runs most other models.
    """

    def allowed(split: Split) -> bool:
        most = options.requantisers or _MOST_REQUANTISERS
        return split.banks >= options.bus_bytes and split.requantisers <= most

    passes = best_passes(program, options, allowed)
    return _core(passes[0].split, _arithmetic(passes, options), options, passes)


def general_core(options: Options, capacity: Capacity) -> Core:
    """Choose a core with every unit, which depends on no model."""
    split = general_split(options)
    split = replace(split, banks=max(split.banks, options.bus_bytes))
    core = _core(split, widest(capacity.float_rule), options, ())
    engine = replace(_LEAST_ENGINE, **{name: getattr(capacity, name) for name in _ENGINE_SIZES})
    hardware = replace(core.hardware, engine=engine, pair_tables=1, scale_rows=_MOST_SCALE_ROWS)
    return replace(core, hardware=replace(hardware, matrix_words=capacity.matrix_words))


def _core(split: Split, arithmetic: Arithmetic, options: Options, passes: Sequence[Pass]) -> Core:
    lanes = split.out_lanes * split.in_lanes
    weight_words = _WEIGHT_WORDS
    if options.weight_buffer:
        weight_words = max(8 * options.weight_buffer // (lanes * arithmetic.weight_bits), 1)
    pool_rows = (run.task.scale.shift.size for run in passes if run.task.varies == "by padding")
    scale_rows = max(
        min(weight_words // 2, _MOST_SCALE_ROWS),
        ceil_div(split.out_lanes, split.requantisers),
        *pool_rows,
    )
    asked_matrix = ceil_div(options.matrix_buffer or 0, lanes)
    hardware = Hardware(
        split=split,
        arithmetic=arithmetic,
        engine=_engine(passes, options),
        activation_rows=ceil_div(options.activation_buffer or _ACTIVATION_BYTES, split.banks),
        passes=_DESCRIPTORS,
        weight_words=weight_words,
        tiles=scale_rows,
        scale_rows=scale_rows,
        table_pages=2,
        pair_tables=int(_needs_pairs(passes) if options.pair_table is None else options.pair_table),
        matrix_words=asked_matrix or _rounded_up(_matrix_words(passes)),
        loop_bits=(LOOP_BITS,) * LEVELS,
        gap_bits=general_gap_bits(split),
        load_bits=1,
        column_bits=WIDEST,
        row_bits=WIDEST,
        index_bits=WIDEST,
        has_max=True,
        has_product=True,
        has_raw=True,
        has_softmax=True,
        has_state=False,  # state lies in external memory, where the host resets it
        writable=True,
    )
    return Core(hardware, options.bus_bytes)


def with_depth(core: Core, store: Store, depth: int) -> Core:
    """Return `core` with another size of activation, weight or formula constant memory."""
    hardware = core.hardware
    if store is Store.CONSTANT:
        hardware = replace(hardware, engine=replace(hardware.engine, constants=depth))
    elif store is Store.WEIGHT:
        hardware = replace(hardware, weight_words=depth)
    else:
        hardware = replace(hardware, activation_rows=depth // hardware.split.banks)
    return replace(core, hardware=hardware)


def check_suits(core: Core, passes: Sequence[Pass]) -> None:
    """Refuse a model that needs something that the core lacks, naming all of it."""
    if lacking := list(_lacking(core.hardware, passes)):
        raise InputError(f"the model does not suit core {core.id:08x}: {'; '.join(lacking)}")


def _lacking(hardware: Hardware, passes: Sequence[Pass]) -> Iterator[str]:
    has, engine, split = hardware.arithmetic, hardware.engine, hardware.split
    tasks = [run.task for run in passes]
    needs = narrowest(tasks, Options())
    built_with = Options(
        fast_mac=has.fast_mac,
        weight_bits=8 if has.weight_bits == 8 else 4 if has.weight_bits == 4 else 2,
        accumulator_bits=has.acc_bits,
        requant_precision="q0.15" if has.multiplier_bits == 15 else None,
        fuses_relu=has.has_clamp,
        shared_requant=has.shared_requant,
    )
    try:
        narrowest(tasks, built_with)
    except RefusedOptionError as error:
        yield f"the core's {error}, so it needs a core without that saving"
    if needs.float_bits not in (0, has.float_bits):
        rule = next(rule for rule in FLOAT_RULES if FRACTION_BITS[rule] == needs.float_bits)
        yield f"it needs a core with float_rule={rule}"
    if _needs_pairs(passes) and not hardware.pair_tables:
        yield "it needs a core with pair_table=true"
    if (words := _matrix_words(passes)) > hardware.matrix_words:
        size = max(words * split.out_lanes * split.in_lanes, LEAST_BUFFER_BYTES)
        yield f"it needs a core with matrix_buffer={size}"
    if not _holds(engine, wanted := _engine(passes, Options()), _ENGINE_DEPTHS):
        size = _formula_size(wanted)
        yield f"it needs a core with {'formulas=true' if size == 1 else f'formula_size={size}'}"


def _arithmetic(passes: Sequence[Pass], options: Options) -> Arithmetic:
    """Wide enough for any model, except where `options` asks for less."""
    general = {
        "weight_bits": 8,
        "accumulator_bits": WIDEST,
        "requant_precision": "q0.31",
        "shared_requant": False,
        "fuses_relu": True,
    }
    unset = {name: value for name, value in general.items() if getattr(options, name) is None}
    least = narrowest([run.task for run in passes], structs.replace(options, **unset))
    floats = least.float_bits
    if options.float_rule:
        floats = 0 if options.float_rule == "none" else FRACTION_BITS[options.float_rule]
    elif not floats and options.requant_precision != "q0.15":
        floats = FRACTION_BITS["float32"]  # most ONNX models need it
    return replace(
        least,
        sum_bits=WIDEST,
        table_bits=WIDEST,
        multiplier_bits=max(floats, 31) if floats else least.multiplier_bits,
        float_bits=floats,
    )


def _engine(passes: Sequence[Pass], options: Options) -> Engine:
    routines = [run.routine for run in passes if isinstance(run, FormulaPass)]
    if options.formulas is False or not (options.formulas or options.formula_size or routines):
        return Engine()
    least = _sized_engine(options.formula_size or 1)
    reads = max((len(each.reads) for each in routines), default=0)
    return replace(
        least,
        ring_bits=max([least.ring_bits, *(each.ring_bits for each in routines)]),
        instructions=_rounded_up(max([least.instructions, *(each.slots for each in routines)])),
        pointers=_rounded_up(max(least.pointers, reads)),
        stride_words=_rounded_up(max(least.stride_words, (1 + LEVELS) * reads)),
    )


def _sized_engine(formula_size: int) -> Engine:
    sizes = {name: formula_size * getattr(_LEAST_ENGINE, name) for name in _ENGINE_SIZES}
    sizes["ring_bits"] = _LEAST_ENGINE.ring_bits + formula_size.bit_length() - 1
    return replace(_LEAST_ENGINE, **sizes)


def _formula_size(wanted: Engine) -> int:
    """Return the least value of that option whose engine is as deep as `wanted`."""
    sizes = (1 << n for n in itertools.count())
    return next(size for size in sizes if _holds(_sized_engine(size), wanted, _ENGINE_SIZES))


def _holds(engine: Engine, wanted: Engine, names: Sequence[str]) -> bool:
    return all(getattr(wanted, name) <= getattr(engine, name) for name in names)


def option_for(hardware: Hardware, store: Store, words: int) -> str | None:
    """Return the option that gives one of a core's memories so many words, if there is one."""
    if store is Store.CONSTANT:
        return f"formula_size={_formula_size(replace(_LEAST_ENGINE, constants=words))}"
    if store is Store.WEIGHT:
        lanes = hardware.split.out_lanes * hardware.split.in_lanes
        size = ceil_div(words * lanes * hardware.arithmetic.weight_bits, 8)
        return f"weight_buffer={max(size, LEAST_BUFFER_BYTES)}"
    return f"activation_buffer={_rounded_up(words)}" if store is Store.ACTIVATION else None


def _needs_pairs(passes: Sequence[Pass]) -> bool:
    return any(run.task.unit is Unit.PAIR for run in passes)


def _matrix_words(passes: Sequence[Pass]) -> int:
    """The core holds one matrix of a batch at a time."""
    layouts = (run for run in passes if run.task.matrix == "writes")
    return max(
        (run.nest.turns(0, BATCH) // (run.split.out_lanes * run.split.in_lanes) for run in layouts),
        default=0,
    )


def _rounded_up(count: int) -> int:
    """To a power of two."""
    return count and 1 << index_bits(count)
