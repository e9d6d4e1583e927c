"""Buffers of any integer type. The IR has no int64, so such an element is two words."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.base import Layer
from bittrue.isa.builder import Word
from bittrue.isa.ir import Array, Element
from bittrue.isa.kernels.plan import LayerBuilder, operand_name
from bittrue.isa.wide import Wide

ELEMENTS = {1: Element.INT8, 2: Element.INT16, 4: Element.INT32, 8: Element.INT32}  # by bytes


@dataclass(frozen=True)
class Integers:
    array: Array
    size: int  # of an element, in bytes

    @classmethod
    def operands(cls, k: LayerBuilder, layer: Layer) -> list[Self]:
        sizes = [dtype.itemsize for dtype in layer.input_dtypes]
        names = (operand_name(n, len(sizes)) for n in range(len(sizes)))
        return [cls(k.array(name, ELEMENTS[n]), n) for name, n in zip(names, sizes, strict=True)]

    @classmethod
    def output(cls, k: LayerBuilder, layer: Layer) -> Self:
        size = layer.output_dtype.itemsize
        return cls(k.array("y", ELEMENTS[size], writable=True), size)

    @classmethod
    def table(cls, k: LayerBuilder, name: str, values: NDArray[Any]) -> Self:
        words = values.ravel().view(np.int32) if values.itemsize == 8 else values
        return cls(k.table(name, words), values.itemsize)

    def load(self, index: Word) -> Wide:
        if self.size < 8:
            return Wide.signed(index.builder.load(self.array, index))
        low, high = index.builder.load_words(self.array, index * 2, 2)
        return Wide(high, low)

    def store(self, index: Word, value: Wide) -> None:
        """Store as many of the low bits as an element has."""
        if self.size < 8:
            index.builder.store(self.array, index, value.low)
        else:
            index.builder.store_words(self.array, index * 2, [value.low, value.high])
