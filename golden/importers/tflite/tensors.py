"""Typed views of the tensors in a TFLite flatbuffer."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.base.text import either
from bittrue.errors import InputError
from bittrue.golden.graph import State, Stored
from bittrue.golden.importers.tflite.flatbuffer import EXTERNAL_BUFFER, int_field, type_name, vector
from bittrue.golden.ops.base import checked_shape
from bittrue.golden.ops.expression import Expression, operand
from bittrue.golden.quant import scales, validate

CODES = ("int8", "uint8")
QUANTIZED = (*CODES, "int16")
INDICES = ("int32", "int64")
INTEGERS = (*QUANTIZED, *INDICES)
MAX_RANK = 8


class Grid(NamedTuple):
    """A tensor's scale, and its zero point as a signed value."""

    scale: float
    zero_point: int


class Subgraph:
    """The tensors of one subgraph, and what the operators read so far say about them."""

    def __init__(self, model: Any, number: int, match: str) -> None:
        self.model, self.table, self.match = model, model.Subgraphs(number), match
        self.spare = itertools.count(self.table.TensorsLength())
        self.folded: dict[int, NDArray[Any]] = {}  # computed from constants and shapes alone
        self.shapes: dict[int, tuple[int, ...]] = {}  # where the file leaves sizes open
        self.state: list[State] = []
        self.variables: dict[object, Variable] = {}  # by name, and by each handle's tensor
        self.islands: dict[int, Island] = {}
        self.read_as_codes: set[int] = set()  # island tensors that the current operator slices
        self.same_indices: dict[int, int] = {}  # the tensor that each was made from
        self.index_ranges: dict[int, tuple[int, int]] = {}


class Island(NamedTuple):
    """A float tensor that is an elementwise function of an 8-bit tensor."""

    codes: Expression
    reals: NDArray[np.float32]  # for each of the 256 quantized values
    slack: float = 0  # the runtime's possible error, relative to each value or to 1


@dataclass
class Variable:
    """A resource variable. Its tensors are None until an operator uses it."""

    initial: NDArray[Any] | None = None
    first: int | None = None  # its value at the start of a frame
    latest: Expression | None = None


class Tensor:
    def __init__(self, subgraph: Subgraph, index: int, role: str) -> None:
        if not 0 <= index < subgraph.table.TensorsLength():
            raise InputError(f"it has no {role}")
        self.index, self.role, self._subgraph = index, role, subgraph
        self._model, self._table = subgraph.model, subgraph.table.Tensors(index)
        self.type = "int8" if index in subgraph.read_as_codes else type_name(self._table.Type())
        self.offset = 128 if self.type == "uint8" else 0
        shape = subgraph.shapes.get(index) or vector(self._table.ShapeAsNumpy(), MAX_RANK)
        self.stored = Stored(index, shape, unsigned=self.type == "uint8")

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type in the graph, where 8-bit values are always signed."""
        return np.dtype(np.int8 if self.type in ("uint8", "int4", "bool") else self.type)

    @property
    def range(self) -> tuple[int, int]:
        return validate.type_range(self.dtype)

    @cached_property
    def values(self) -> Expression:
        return operand(self.index, self.shape, self.dtype)

    def resize(self, shape: tuple[int, ...]) -> None:
        self._subgraph.shapes[self.index] = self.shape = shape
        self.stored = replace(self.stored, shape=shape)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return checked_shape(f"the shape of the {self.role}", self.stored.shape or (1,))

    @cached_property
    def is_constant(self) -> bool:
        return self.is_folded or isinstance(self._bytes, np.ndarray)

    @property
    def is_folded(self) -> bool:
        return self.index in self._subgraph.folded

    @property
    def is_variable(self) -> bool:
        return bool(self._table.IsVariable())

    @property
    def has_open_shape(self) -> bool:
        """Whether the file leaves some size, or the number of axes, to be worked out."""
        return not self.stored.shape or -1 in vector(self._table.ShapeSignatureAsNumpy(), MAX_RANK)

    @property
    def has_dynamic_batch(self) -> bool:
        return vector(self._table.ShapeSignatureAsNumpy(), MAX_RANK)[:1] == (-1,)

    def of_type(self, *types: str, variable: bool = False) -> "Tensor":
        if self.type not in types:
            raise InputError(f"{self.type} {self.role}, where {either(types)} is supported")
        if self.is_variable != variable:
            raise InputError(
                f"{self.role} that is not a variable" if variable else f"variable {self.role}"
            )
        if self._table.Sparsity() is not None:
            raise InputError(f"sparse {self.role}")
        if int_field(self._table, EXTERNAL_BUFFER):
            raise InputError(f"{self.role} in an external buffer")
        return self

    def constant(self) -> NDArray[Any]:
        """Return the values, with uint8 and int4 ones converted to int8."""
        if not self.is_constant:
            raise InputError(f"{self.role} not stored in the model")
        if self.is_folded:
            return self._subgraph.folded[self.index].reshape(self.shape)
        data, count = self._bytes, math.prod(self.shape)
        size = (count + 1) // 2 if self.type == "int4" else count * np.dtype(self.type).itemsize
        if data.size != size:
            raise InputError(f"{self.role} of {data.size:,} bytes, where the shape needs {size:,}")
        if self.type == "int4":  # the low half of a byte comes first
            values = np.stack([data << 4, data], axis=1).view(np.int8).ravel()[:count] >> 4
        else:
            values = (data ^ 0x80).view(np.int8) if self.offset else data.view(self.type)
        return np.reshape(values, self.shape)

    def listed(self) -> tuple[int, ...]:
        """Return a short constant, such as a list of axes, as a tuple."""
        return vector(self.constant().ravel(), MAX_RANK)

    def per_channel(self, axis: int | None) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Return the scales and signed zero points: one each, or one per position along `axis`."""
        table = self._table.Quantization()
        if table is not None and table.DetailsType():
            raise InputError(f"{self.role} with custom, blockwise or multi-axis quantization")
        if table is None or not table.ScaleLength():
            raise InputError(f"{self.role} without a scale")
        count, found = table.ScaleLength(), table.QuantizedDimension()
        if count > 1 and (axis is None or found != axis or count != self.shape[axis]):
            raise InputError(f"{self.role} with {count} scales along axis {found}")
        low, high = validate.INT8 if self.type == "int4" else self.range
        zero_points = validate.repeated(
            f"the zero point of the {self.role}",
            table.ZeroPointAsNumpy() if table.ZeroPointLength() else 0,
            count,
            (self.offset + low, self.offset + high),
        )
        stored = scales.as_stored(f"the scale of the {self.role}", table.ScaleAsNumpy())
        return stored, zero_points - self.offset

    @property
    def first_scale(self) -> float:
        """The first scale, unchecked, or 0 if there is none, as in the runtimes."""
        return self._table.Quantization().Scale(0) if self.scale_count else 0

    @property
    def scale_count(self) -> int:
        table = self._table.Quantization()
        return 0 if table is None else table.ScaleLength()

    @property
    def quantized_axis(self) -> int:
        """The file's quantized_dimension, even for a tensor with one scale."""
        return self._table.Quantization().QuantizedDimension() if self.scale_count else 0

    @cached_property
    def grid(self) -> Grid:
        (scale,), (zero_point,) = self.per_channel(axis=None)
        return Grid(float(scale), int(zero_point))

    @cached_property
    def _bytes(self) -> Any:
        if self._table.Buffer() >= self._model.BuffersLength():
            raise IndexError
        buffer = self._model.Buffers(self._table.Buffer())
        if buffer.Offset() > 1:  # after the flatbuffer, in the same file
            return np.frombuffer(self._model._tab.Bytes, np.uint8, buffer.Size(), buffer.Offset())
        return buffer.DataAsNumpy() if buffer.DataLength() else None
