"""Typed views of the operators and tensors in a TFLite flatbuffer."""

import math
import struct
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.graph import Stored
from bittrue.golden.ops.base import Layer, checked_shape
from bittrue.golden.quant import limits, scales, validate

CODES = ("int8", "uint8")
INDICES = ("int32", "int64")
MAX_RANK = 8
# The schema has grown since the `tflite` package was generated from it.
NEWER_TYPES = {18: "bfloat16", 19: "int2", 20: "uint4", 21: "float8_e4m3fn", 22: "float8_e5m2"}
BUILTIN_CODE, QUANT_SPEC, EXTERNAL_BUFFER = 3, 5, 10  # the fields' places in their tables


def vector(values: Any, limit: int) -> tuple[int, ...]:
    """The generated accessors give 0 for a vector that is absent."""
    if np.size(values) > limit:
        raise InputError(f"a list of {values.size:,} sizes or tensors, over the limit of {limit}")
    return tuple(values.tolist()) if isinstance(values, np.ndarray) else ()


def _int_field(table: Any, place: int) -> int:
    offset = table._tab.Offset(4 + 2 * place)
    return struct.unpack_from("<i", table._tab.Bytes, table._tab.Pos + offset)[0] if offset else 0


def vector_length(table: Any, place: int) -> int:
    offset = table._tab.Offset(4 + 2 * place)
    return table._tab.VectorLen(offset) if offset else 0


@cache
def enum_name(enum: type, value: int) -> str:
    return next((name for name, known in vars(enum).items() if known == value), str(value))


def type_name(code: int) -> str:
    return NEWER_TYPES.get(code) or enum_name(tflite.TensorType, code).lower()


class Grid(NamedTuple):
    """A tensor's scale, and its zero point as an int8 code."""

    scale: float
    zero_point: int


class Tensor:
    def __init__(self, model: Any, subgraph: Any, index: int, role: str) -> None:
        if not 0 <= index < subgraph.TensorsLength():
            raise InputError(f"it has no {role}")
        self.index, self.role = index, role
        self._model, self._table = model, subgraph.Tensors(index)
        self.type = type_name(self._table.Type())
        self.offset = 128 if self.type == "uint8" else 0
        self.stored = Stored(
            index, vector(self._table.ShapeAsNumpy(), MAX_RANK), unsigned=self.type == "uint8"
        )

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return checked_shape(f"the shape of the {self.role}", self.stored.shape or (1,))

    @cached_property
    def is_constant(self) -> bool:
        return isinstance(self._bytes, np.ndarray)

    @property
    def has_dynamic_batch(self) -> bool:
        return vector(self._table.ShapeSignatureAsNumpy(), MAX_RANK)[:1] == (-1,)

    def of_type(self, *types: str) -> "Tensor":
        if self.type not in types:
            raise InputError(f"{self.type} {self.role}, where {' or '.join(types)} is supported")
        if self._table.IsVariable():
            raise InputError(f"variable {self.role}")
        if self._table.Sparsity() is not None:
            raise InputError(f"sparse {self.role}")
        if _int_field(self._table, EXTERNAL_BUFFER):
            raise InputError(f"{self.role} in an external buffer")
        return self

    def constant(self) -> NDArray[Any]:
        """The values, with 8-bit and 4-bit codes as int8."""
        if not self.is_constant:
            raise InputError(f"{self.role} not stored in the model")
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
        """A short constant, such as some axes."""
        return vector(self.constant().ravel(), MAX_RANK)

    def per_channel(self, axis: int | None) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The scales and int8 zero points: one of each, or one for each position along `axis`."""
        table = self._table.Quantization()
        if table is not None and table.DetailsType():
            raise InputError(f"{self.role} with custom, blockwise or multi-axis quantization")
        if table is None or not table.ScaleLength():
            raise InputError(f"{self.role} without a scale")
        count, found = table.ScaleLength(), table.QuantizedDimension()
        if count > 1 and (axis is None or found != axis or count != self.shape[axis]):
            raise InputError(f"{self.role} with {count} scales along axis {found}")
        zero_points = validate.repeated(
            f"the zero point of the {self.role}",
            table.ZeroPointAsNumpy() if table.ZeroPointLength() else 0,
            count,
            (self.offset - 128, self.offset + 127),
        )
        stored = scales.as_stored(f"the scale of the {self.role}", table.ScaleAsNumpy())
        return stored, zero_points - self.offset

    @property
    def first_scale(self) -> float:
        """Unchecked, and 0 if there is none, as in the runtimes."""
        return self._table.Quantization().Scale(0) if self.scale_count else 0

    @property
    def scale_count(self) -> int:
        table = self._table.Quantization()
        return 0 if table is None else table.ScaleLength()

    @property
    def quantized_axis(self) -> int:
        """What the file says, even of a tensor with one scale."""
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


class Operator:
    """Remembers what its reader asks for: `operands` are the inputs of the layer it becomes."""

    def __init__(self, model: Any, subgraph: Any, index: int, match: str) -> None:
        self.index, self.match = index, match
        self._model, self._subgraph, self._table = model, subgraph, subgraph.Operators(index)
        if self._table.OpcodeIndex() >= model.OperatorCodesLength():
            raise IndexError
        code = model.OperatorCodes(self._table.OpcodeIndex())
        # Either field may be left out. The package's BuiltinCode() trusts the old one below 127.
        number = max(code.DeprecatedBuiltinCode(), _int_field(code, BUILTIN_CODE))
        self.name = enum_name(tflite.BuiltinOperator, number)
        if self.name == "CUSTOM":
            self.name += f" {(code.CustomCode() or b'')[:80].decode(errors='replace')!r}"
        self.inputs = vector(self._table.InputsAsNumpy(), limits.MAX_OPERANDS)
        self.operands: list[Tensor] = []
        self.constants: list[Tensor] = []
        self.stages: list[Layer] = []  # if any, these read the operands, and that layer reads them
        self.caveat: str | None = None
        self.bound = 0
        self.feeder: Operator | None = None  # writes the first input, which nothing else reads
        self.computed_shape: tuple[int, ...] | None = None  # LiteRT's, if the layer's may differ

    @property
    def is_micro(self) -> bool:
        """If not, LiteRT runs it, on one set of kernels or another."""
        return self.match == "tflite-micro"

    def has_input(self, position: int) -> bool:
        """-1 marks an optional input that is left out."""
        return position < len(self.inputs) and self.inputs[position] >= 0

    def operand(self, position: int = 0, types: tuple[str, ...] = CODES) -> Tensor:
        self.operands.append(self._input(position, "input").of_type(*types))
        return self.operands[-1]

    def parameter(self, position: int, role: str, *types: str) -> Tensor:
        self.constants.append(self._input(position, role).of_type(*types))
        return self.constants[-1]

    def output(self, *types: str) -> Tensor:
        """By default it has the first operand's type."""
        return self.result.of_type(*types or [self.operands[0].type])

    @cached_property
    def result(self) -> Tensor:
        """The output, whatever its type."""
        if (count := self._table.OutputsLength()) != 1:
            raise InputError(f"it has {count} outputs")
        return Tensor(self._model, self._subgraph, self._table.Outputs(0), "output")

    def options(self, kind: type) -> Any:
        """The options table, or None where the file leaves it out."""
        if (table := self._table.BuiltinOptions()) is None:
            return None
        found = enum_name(tflite.BuiltinOptions, self._table.BuiltinOptionsType())
        if found != kind.__name__:
            raise InputError(f"{found} in place of {kind.__name__}")
        options = kind()
        options.Init(table.Bytes, table.Pos)
        return options

    def listed_option(self, kind: type, name: str) -> tuple[int, ...]:
        options = self.options(kind)
        return vector(getattr(options, f"{name}AsNumpy")(), MAX_RANK) if options else ()

    def required_options(self, kind: type) -> Any:
        if (options := self.options(kind)) is None:
            raise InputError(f"it has no {kind.__name__}")
        return options

    def clamp(self, options: Any, is_delegated: bool) -> tuple[int, int]:
        """The output's range under the activation that `options` fuses."""
        code = options.FusedActivationFunction() if options else tflite.ActivationFunctionType.NONE
        activation = enum_name(tflite.ActivationFunctionType, code)
        if activation.lower() not in scales.ACTIVATIONS:
            raise InputError(f"the fused activation {activation}")
        y = self.output()
        if is_delegated:
            return scales.xnnpack_clamp(activation.lower(), *y.grid, y.offset)
        return scales.activation_clamp(activation.lower(), *y.grid)

    def beyond_micro(self, what: str) -> None:
        """Falls back on LiteRT's arithmetic for something that tflite-micro cannot run."""
        if self.is_micro:
            self.match = "litert"
            self.add_caveat(f"tflite-micro cannot run {what}, so this follows LiteRT's reference")

    def beyond_runtime(self, what: str, rule: str) -> None:
        self.add_caveat(f"{self.match} cannot run {what}; here {rule}")

    def add_caveat(self, text: str, bound: int = 0) -> None:
        self.bound += bound
        self.caveat = f"{self.caveat}; {text}" if self.caveat else text

    def codes(self) -> tuple[Tensor, Tensor]:
        """The first operand and the output of an operator that computes on 8-bit codes."""
        x = self.operand()
        if x.type == "uint8":
            self.beyond_micro(f"{self.name} on uint8")
        return x, self.output()

    def _input(self, position: int, role: str) -> Tensor:
        index = self.inputs[position] if self.has_input(position) else -1
        return Tensor(self._model, self._subgraph, index, role)
