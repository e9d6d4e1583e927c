"""Lay a tensor's elements out in the words of a port, and read them back."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.base import schema
from bittrue.errors import InputError

Values = NDArray[np.int64]  # one sample of one tensor, flat
_PADDING = np.zeros(1, np.int64)
_MOST_BITS = 64


@dataclass(frozen=True)
class TensorSpec:
    """A tensor that the target takes or gives."""

    shape: tuple[int, ...]
    bits: int  # of an element, unless the port or the design file says otherwise
    least_bits: int
    signed: bool
    is_output: bool


class Layout(schema.Table, frozen=True):
    """One [tensors.NAME] table of a design file."""

    bits: int | None = None
    lanes: int | None = None
    msb_first: bool = False
    reshape: list[int] | None = None
    transpose: list[int] | None = None
    range: tuple[int, int] | None = None
    shared: bool = False


class Field:
    """A tensor on a port of `width` bits."""

    def __init__(
        self, name: str, spec: TensorSpec, layout: Layout, port: str, width: int, element_bits: int
    ) -> None:
        self.name, self.is_output, self.shape = name, spec.is_output, spec.shape
        self.count, self.is_signed = math.prod(spec.shape), spec.signed
        self.bits = bits = _element_bits(spec, layout, width, element_bits)
        lanes = max(width // bits, 1) if layout.lanes is None else layout.lanes
        if bits < spec.least_bits:
            raise InputError(
                f"{port} gives each element of {name} {bits} bits, and it needs {spec.least_bits}"
            )
        split = bits > width and lanes == 1 and bits % width == 0
        exact = layout.bits or layout.lanes or width % bits == 0
        if not (split or (exact and 0 < lanes * bits <= width)):
            raise InputError(
                f"{port} has {width} bits, which is not {layout.lanes or 'a whole number of'} "
                f"{bits}-bit elements of {name}: give bits and lanes under [tensors.{name}]"
            )
        self.word_bits = width if split else lanes * bits
        self.words = -(-self.count * bits // self.word_bits)
        # Which element each place holds; `count` stands for padding.
        places = np.full(max(self.words * self.word_bits // bits, self.count), self.count)
        places[: self.count] = _order(name, spec.shape, layout)
        self._places = places.reshape(-1, lanes)[:, :: -1 if layout.msb_first else 1].ravel()
        is_plain = bits in (8, 16, 32) and self.word_bits % 8 == 0  # numpy has the elements' type
        self._plain = f"<{'i' if self.is_signed else 'u'}{bits // 8}" if is_plain else ""
        self.masks = self.pack(np.full(self.count, -1))  # the bits of each word that hold data

    @property
    def past_the_end(self) -> int:
        """The mask of the last word's whole bytes that hold no element."""
        spare = (1 << self.word_bits) - 1 & ~self.masks[-1]
        return sum(255 << n for n in range(0, self.word_bits, 8) if spare >> n & 255 == 255)

    def offset(self, element: int) -> int | None:
        """Return an element's lowest bit, if all of it is in the first word."""
        found = np.flatnonzero(self._places[: self.word_bits // self.bits] == element)
        return int(found[0]) * self.bits if found.size else None

    def rows(self, values: Values) -> NDArray[np.uint8]:
        """Return each word's bytes, the lowest first."""
        elements = np.concatenate((values, _PADDING)).astype("<i8")[self._places]
        if self._plain:
            return np.reshape(elements.astype(self._plain).view(np.uint8), (self.words, -1))
        bits = _bits(elements.view(np.uint8).reshape(-1, 8), self.bits)
        return np.packbits(bits.reshape(self.words, -1), axis=1, bitorder="little")

    def pack(self, values: Values) -> list[int]:
        rows = self.rows(values)
        raw, size = rows.tobytes(), rows.shape[1]
        if size == 1:
            return list(raw)
        return [int.from_bytes(raw[n : n + size], "little") for n in range(0, len(raw), size)]

    def unpack(self, words: list[int]) -> Values:
        size = -(-self.word_bits // 8)
        raw = b"".join([word.to_bytes(size, "little") for word in words])
        values = np.zeros(self.count + 1, np.int64)
        values[self._places] = (
            np.frombuffer(raw, self._plain) if self._plain else self._widened(raw)
        )
        return values[:-1]

    def _widened(self, raw: bytes) -> Values:
        words = np.frombuffer(raw, np.uint8).reshape(self.words, -1)
        bits = _bits(words, self.word_bits).reshape(-1, self.bits)
        wide = np.zeros((len(bits), _MOST_BITS), np.uint8)
        wide[:, : self.bits] = bits
        if self.is_signed:
            wide[:, self.bits :] = bits[:, -1:]
        return np.packbits(wide, axis=1, bitorder="little").view("<i8").ravel()


def _bits(rows: NDArray[np.uint8], count: int) -> NDArray[np.uint8]:
    return np.unpackbits(rows, axis=1, count=count, bitorder="little")


def _element_bits(spec: TensorSpec, layout: Layout, width: int, declared: int) -> int:
    if layout.bits is not None:
        if not 0 < layout.bits <= _MOST_BITS:
            raise InputError(f"bits must be from 1 to {_MOST_BITS}, not {layout.bits}")
        return layout.bits
    if spec.least_bits <= declared <= _MOST_BITS:
        return declared
    if width == 8 < spec.least_bits:  # a byte at a time
        return spec.bits
    room = max(width // max(layout.lanes or 1, 1), 1)
    is_wide_sum = spec.is_output and 8 < spec.bits < room < _MOST_BITS
    return room if room < spec.bits or is_wide_sum else spec.bits


def _order(name: str, shape: tuple[int, ...], layout: Layout) -> NDArray[Any]:
    try:
        numbered = np.arange(math.prod(shape)).reshape(layout.reshape or shape)
        return numbered.transpose(layout.transpose or range(numbered.ndim)).ravel()
    except ValueError as error:
        raise InputError(f"tensors.{name}, of shape {shape}: {error}") from None
