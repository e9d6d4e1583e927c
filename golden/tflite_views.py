"""Typed views of the operators and tensors in a TFLite flatbuffer."""

from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError

_DTYPES = {"INT8": "i1", "INT32": "<i4"}


def vector(values: Any) -> tuple[Any, ...]:
    """The generated accessors give 0 for a vector that is absent."""
    return tuple(values.tolist()) if isinstance(values, np.ndarray) else ()


def enum_name(enum: type, value: int) -> str:
    return next((name for name, known in vars(enum).items() if known == value), str(value))


class Tensor:
    def __init__(self, model: Any, subgraph: Any, index: int, role: str, wanted: str) -> None:
        if not 0 <= index < subgraph.TensorsLength():
            raise InputError(f"it has no {role}")
        self.index, self._role, self._type = index, role, wanted
        self._model, self._table = model, subgraph.Tensors(index)
        if (found := enum_name(tflite.TensorType, self._table.Type())) != wanted:
            raise InputError(f"{found.lower()} {role}, where {wanted.lower()} is supported")
        self.shape: tuple[int, ...] = vector(self._table.ShapeAsNumpy())

    def constant(self) -> NDArray[Any]:
        if self._table.Sparsity() is not None:
            raise InputError(f"sparse {self._role}")
        data = self._model.Buffers(self._table.Buffer()).DataAsNumpy()
        if not isinstance(data, np.ndarray):
            raise InputError(f"{self._role} not stored in the model")
        return data.view(_DTYPES[self._type]).reshape(self.shape)

    def per_channel(self, axis: int) -> tuple[tuple[float, ...], tuple[int, ...]]:
        """The scales and zero points: one of each, or one for each position along `axis`."""
        table = self._table.Quantization()
        if table is None or not (scales := vector(table.ScaleAsNumpy())):
            raise InputError(f"{self._role} without a scale")
        if len(scales) > 1 and (found := table.QuantizedDimension()) != axis:
            raise InputError(f"{self._role} with scales along axis {found}")
        return scales, vector(table.ZeroPointAsNumpy()) or (0,)

    def per_tensor(self) -> tuple[float, int]:
        scales, zero_points = self.per_channel(axis=-1)
        return scales[0], zero_points[0]


class Operator:
    def __init__(self, model: Any, subgraph: Any, index: int) -> None:
        self.index = index
        self._model, self._subgraph, self._table = model, subgraph, subgraph.Operators(index)
        code = model.OperatorCodes(self._table.OpcodeIndex())
        self.name = enum_name(tflite.BuiltinOperator, code.BuiltinCode())
        if self.name == "CUSTOM":
            self.name += f" {(code.CustomCode() or b'').decode(errors='replace')!r}"

    def has_input(self, position: int) -> bool:
        return self._input_index(position) >= 0

    def input(self, position: int, role: str, wanted: str = "INT8") -> Tensor:
        return Tensor(self._model, self._subgraph, self._input_index(position), role, wanted)

    def output(self) -> Tensor:
        return Tensor(self._model, self._subgraph, self._table.Outputs(0), "output", "INT8")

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

    def _input_index(self, position: int) -> int:
        """-1 marks an optional input that is left out."""
        return int(self._table.Inputs(position)) if position < self._table.InputsLength() else -1
