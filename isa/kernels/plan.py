"""A kernel together with the constant buffers that it reads."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.ops.base import Layer
from bittrue.isa.builder import Builder, Word
from bittrue.isa.ir import Array, Element, Kernel

Constants = dict[str, NDArray[Any]]

_ELEMENTS = {
    "int8": Element.INT8,
    "int16": Element.INT16,
    "int32": Element.INT32,
    "float32": Element.FLOAT32,
}


@dataclass(frozen=True)
class KernelPlan:
    kernel: Kernel
    constants: Constants


@singledispatch
def plain(layer: Layer) -> KernelPlan:
    """Return the kernel that suits every layer of a class. Each class registers one."""
    raise InputError(f"there is no plain GPU kernel for a {layer.kind} layer")


def operand_name(number: int, count: int) -> str:
    return f"x{number}" if count > 1 else "x"


class LayerBuilder(Builder):
    def __init__(self, name: str, threads: int, block_size: int | None = None) -> None:
        super().__init__(name, threads, block_size)
        self._constants: Constants = {}

    def operands(self, count: int, element: Element = Element.INT8) -> list[Array]:
        """Declare the layer's inputs: x, or x0, x1 and so on."""
        return [self.array(operand_name(n, count), element) for n in range(count)]

    def table(self, name: str, values: NDArray[Any]) -> Array:
        """Declare an argument whose contents are known now."""
        self._constants[name] = np.ascontiguousarray(values)
        return self.array(name, _ELEMENTS[values.dtype.name])

    def per_channel(self, name: str, values: NDArray[np.integer[Any]], channel: Word) -> Word:
        """Return values[channel]: an immediate if all are equal, or else a load from a table."""
        if (values == values[0]).all():
            return self.constant(int(values[0]))
        return self.load(self.table(name, values.astype(np.int32)), channel)

    def plan(self) -> KernelPlan:
        return KernelPlan(self.finish(), self._constants)
