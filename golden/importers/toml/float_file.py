"""The layer files that name a float `dtype`. docs/targets.md is the format's reference."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bittrue.base import files, schema
from bittrue.errors import InputError
from bittrue.golden.build import Wired, build_graph
from bittrue.golden.graph import Graph
from bittrue.golden.importers.toml.file_keys import (
    FORMAT,
    Positions,
    batched,
    check_stated,
    conv_positions,
    filter_shape,
    read_beside,
    seeded_shape,
)
from bittrue.golden.ops import floats
from bittrue.golden.ops.base import Layer
from bittrue.golden.quant import seeded, validate

MAX_OPERATIONS = 1024
_OPERATIONS: dict[str, Callable[[Sequence[int]], Layer]] = {
    "add": floats.FloatAdd,
    "mul": floats.FloatMul,
    "relu": floats.FloatRelu,
}


class Seeded(schema.Table, frozen=True):
    seed: int


class FloatFile(schema.Table, frozen=True, kw_only=True):
    kind: str
    dtype: str
    input_shape: list[int]
    format: int = FORMAT
    description: str = ""

    def graph(self, path: Path) -> Graph:
        raise NotImplementedError

    def _only_float32(self) -> None:
        if self.dtype.strip().lower() != "float32":
            raise InputError(f"only a linear layer may be {self.dtype}")


class _WeightedFile(FloatFile, frozen=True, kw_only=True):
    weights: list[Any] | str | Seeded
    output_channels: int | None = None
    bias: float | list[float] | str | Seeded | None = None

    def _arguments(
        self, path: Path, per_output: Sequence[int | None], positions: Positions
    ) -> dict[str, Any]:
        stated = self.output_channels, *per_output
        shape = seeded_shape(stated, positions) if isinstance(self.weights, Seeded) else ()
        given = _values("weights", self.weights, path, shape)
        weights = floats.numbers("weights", given)
        check_stated(stated, weights.shape)
        bias = _values("bias", self.bias, path, weights.shape[:1])
        return {"weights": weights, "bias": bias, "name": path.stem}


class LinearFile(_WeightedFile, frozen=True, kw_only=True):
    def graph(self, path: Path) -> Graph:
        shape = batched(self.input_shape, rank=2)
        arguments = self._arguments(path, shape[-1:], lambda _: shape[:-1])
        if self.dtype.strip().lower() == "float32":
            return Graph.chain(floats.FloatLinear(shape, **arguments))
        return Graph.chain(floats.HalfLinear(shape, dtype=self.dtype, **arguments))


class Conv2dFile(_WeightedFile, frozen=True, kw_only=True):
    kernel: int | list[int] | None = None
    stride: int | list[int] = 1
    dilation: int | list[int] = 1
    padding: str | int | list[int] = "valid"
    groups: int = 1

    def graph(self, path: Path) -> Graph:
        self._only_float32()
        shape = batched(self.input_shape, rank=4)
        per_output = filter_shape(shape, self.kernel, self.groups)
        positions = conv_positions(shape, self.stride, self.dilation, self.padding)
        layer = floats.FloatConv2d(
            shape,
            stride=self.stride,
            dilation=self.dilation,
            padding=self.padding,
            groups=self.groups,
            **self._arguments(path, per_output, positions),
        )
        return Graph.chain(layer)


class ElementwiseFile(FloatFile, frozen=True, kw_only=True):
    operations: list[str]

    def graph(self, path: Path) -> Graph:
        """Each operation takes the result before it, and add and mul one more input."""
        self._only_float32()
        validate.integer("the number of operations", len(self.operations), (1, MAX_OPERATIONS))
        inputs, last = ["x0"], "x0"
        layers: dict[str, Wired] = {}
        for position, word in enumerate(self.operations):
            layer = _OPERATIONS[schema.choose("operation", word, _OPERATIONS)](self.input_shape)
            result = f"y{position}"
            if layer.other_shapes:
                inputs.append(f"x{len(inputs)}")
                layers[result] = layer, last, inputs[-1]
            else:
                layers[result] = layer, last
            last = result
        return build_graph(layers, inputs, [last], path.stem)


KINDS: dict[str, type[FloatFile]] = {
    "conv2d": Conv2dFile,
    "linear": LinearFile,
    "elementwise": ElementwiseFile,
}


def _values(key: str, given: Any, path: Path, shape: Sequence[int]) -> Any:
    with files.blaming(key):
        if isinstance(given, str):
            return read_beside(path, given, key)
        return seeded.reals(key, given.seed, shape) if isinstance(given, Seeded) else given
