"""What a user can choose about the hardware."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec

from bittrue.base import schema
from bittrue.errors import InputError
from bittrue.golden.quant import validate

MAX_LANES = 256
MAX_OUT_LANES = 128  # bt_output_queue has room for tiles of this size
MAX_IN_LANES = 16
MAX_REQUANTISERS = 8
MAX_BANKS = 32
MAX_BUFFER_BYTES = 2**22
MAX_FORMULA_SIZE = 1024
LEAST_BUFFER_BYTES = 64
_BUFFERS = ("activation_buffer", "weight_buffer", "matrix_buffer")
_EXTERNAL_ONLY = ("bus_bits", *_BUFFERS, "formulas", "formula_size", "pair_table", "float_rule")


class Preset(NamedTuple):
    lanes: int
    haste: float  # the split that is chosen has the least cycles**haste * area


PRESETS = {"size": Preset(4, 0.5), "balance": Preset(16, 2), "latency": Preset(64, 32)}


class Options(schema.Table, frozen=True):
    """None leaves a choice to the generator. An option that would change a result is refused."""

    lanes: int | None = None  # multiply-accumulates per cycle
    preset: Literal["size", "balance", "latency"] = "balance"
    interface: Literal["memory", "axis"] = "memory"
    in_lanes: int | None = None  # how many lanes share one output channel
    requantisers: int | None = None
    banks: int | None = None  # bytes that the activation memory reads at once
    lut_lanes: int | None = None  # how many lanes multiply in LUTs; None: those that lack a DSP
    fast_mac: bool | None = None
    ternary_fast_path: bool | None = None
    shared_requant: bool | None = None
    requant_precision: Literal["q0.31", "q0.15"] | None = None
    fuses_relu: bool | None = None
    weight_bits: Literal[8, 4, 2] | None = None
    accumulator_bits: int | None = None
    writable: bool = False  # the constants are uploaded, and the hardware suits any values of them
    memory: Literal["on_chip", "external"] | None = None  # None: on chip, if it fits the part
    # These configure a core with external memory. The buffers' sizes are in bytes.
    bus_bits: Literal[32, 64, 128] | None = None
    activation_buffer: int | None = None
    weight_buffer: int | None = None
    matrix_buffer: int | None = None
    formulas: bool | None = None
    formula_size: int | None = None  # multiplies the depth of each of the engine's memories
    pair_table: bool | None = None
    float_rule: Literal["none", "float32", "float64"] | None = None
    stream_bits: Literal[8, 16, 32, 64, 128] | None = None  # of each AXI4-Stream port

    def __post_init__(self) -> None:
        lanes = validate.integer("lanes", self.multipliers, (1, MAX_LANES))
        _check_power_of_two("in_lanes", self.in_lanes, MAX_IN_LANES)
        _check_power_of_two("requantisers", self.requantisers, MAX_REQUANTISERS)
        _check_power_of_two("banks", self.banks, MAX_BANKS)
        if self.accumulator_bits is not None:
            validate.integer("accumulator_bits", self.accumulator_bits, (9, 32))
        if self.lut_lanes is not None:
            validate.integer("lut_lanes", self.lut_lanes, (0, lanes))
        fewest_in_lanes = -(-lanes // MAX_OUT_LANES)
        in_lanes, requantisers = self.in_lanes or fewest_in_lanes, self.requantisers or 1
        if in_lanes < fewest_in_lanes or lanes % fewest_in_lanes:
            raise InputError(
                f"more than {MAX_OUT_LANES} lanes must be an even number, with in_lanes at least 2"
            )
        if lanes % in_lanes:
            raise InputError(f"in_lanes ({in_lanes}) must divide lanes ({lanes})")
        if requantisers > lanes // in_lanes:
            raise InputError(
                f"{requantisers} requantisers are more than the "
                f"{lanes // in_lanes} output lanes can feed"
            )
        if (self.banks or MAX_BANKS) < max(in_lanes, requantisers):
            raise InputError(f"banks ({self.banks}) must be at least in_lanes and requantisers")
        if self.stream_bits and self.interface != "axis":
            raise InputError("stream_bits needs the option interface=axis")
        if self.memory == "external":
            self._check_external()
        elif given := [name for name in _EXTERNAL_ONLY if getattr(self, name) is not None]:
            raise InputError(f"{given[0]} needs the option memory=external")

    def _check_external(self) -> None:
        for name in _BUFFERS:
            if (size := getattr(self, name)) is not None:
                validate.integer(name, size, (LEAST_BUFFER_BYTES, MAX_BUFFER_BYTES))
        _check_power_of_two("formula_size", self.formula_size, MAX_FORMULA_SIZE)
        if self.formula_size and self.formulas is False:
            raise InputError(
                "formula_size is the size of the engine that formulas=false leaves out"
            )
        if self.interface != "memory":
            raise InputError("memory=external has no streams: its tensors are in that memory")
        if (self.banks or MAX_BANKS) < self.bus_bytes:
            raise InputError(f"banks ({self.banks}) must cover the bus's {self.bus_bytes} bytes")

    @property
    def bus_bytes(self) -> int:
        return (self.bus_bits or 64) // 8

    @property
    def stream_bytes(self) -> int:
        return (self.stream_bits or 8) // 8

    @property
    def fewest_lanes(self) -> int:
        """The least number of lanes that the other options leave room for."""
        return max((self.in_lanes or 1) * (self.requantisers or 1), self.lut_lanes or 0)

    @property
    def multipliers(self) -> int:
        return PRESETS[self.preset].lanes if self.lanes is None else self.lanes


def read_options(lanes: int | None, options: Mapping[str, object] | None) -> Options:
    """From the API's two arguments, with names and words in any case."""
    given = {
        str(name).lower(): value.lower() if isinstance(value, str) else value
        for name, value in (options or {}).items()
    }
    if lanes is not None:
        if given.get("lanes", lanes) != lanes:
            raise InputError(f"lanes is given twice, as {lanes} and as {given['lanes']}")
        given["lanes"] = validate.integer("lanes", lanes, (1, MAX_LANES))
    return schema.convert(given, Options)


def as_flags(options: Options) -> Iterator[str]:
    """Yield the words that ask for `options` on a command line."""
    yield from ("--lanes", str(options.multipliers))
    for name, value in msgspec.to_builtins(options).items():  # which omits the defaults
        if name != "lanes":
            yield from ("--option", f"{name}={str(value).lower()}")


@dataclass(frozen=True)
class Capacity:
    """The memories of a writable design, which runs any model that fits them."""

    activation_bytes: int = 2**16
    output_bytes: int = 2**16
    weight_words: int = 2**15  # each has a weight for every lane
    scale_rows: int = 2**10  # each has a channel for every requantiser
    passes: int = 256
    table_pages: int = 32  # of 256 entries
    pair_tables: int = 4  # of 65,536
    matrix_words: int = 2**14  # like weight words
    # The formula engine's.
    instructions: int = 2**13
    stride_words: int = 2**13
    constants: int = 2**16
    pointers: int = 2**10  # reads in one program
    ring_bits: int = 14
    float_rule: str | None = None  # "float32" or "float64"


def _check_power_of_two(what: str, value: int | None, highest: int) -> None:
    if value is not None and validate.integer(what, value, (1, highest)).bit_count() != 1:
        raise InputError(f"{what} must be a power of two, not {value}")
