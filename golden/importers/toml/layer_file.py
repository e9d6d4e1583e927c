"""One layer described in a .toml file. docs/targets.md is the format's reference."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.base import files, schema
from bittrue.errors import InputError
from bittrue.golden import reference
from bittrue.golden.graph import Graph
from bittrue.golden.importers.toml import block_file, float_file
from bittrue.golden.importers.toml.file_keys import (
    FORMAT,
    SIZES,
    Positions,
    batched,
    check_stated,
    conv_positions,
    filter_shape,
    read_beside,
    seeded_shape,
)
from bittrue.golden.importers.toml.ports import Ports
from bittrue.golden.ops.base import Layer, checked_clamp
from bittrue.golden.ops.conversions import Quantize
from bittrue.golden.ops.floats import HALVES
from bittrue.golden.ops.weighted import Conv2d, Linear, checked_weight_bits
from bittrue.golden.quant import scales, seeded, validate
from bittrue.golden.quant.rounding import FRACTION_BITS, SHIFTS, Requant

DTYPES = ("int8", "float32", *HALVES)
SEEDED_BIAS = (-1024, 1024)
_RULES = {
    "tflite-micro": {"conv2d": "q0.31", "linear": "q0.31"},
    "litert": {"conv2d": "q0.31", "linear": "float64"},
    "xnnpack": {"conv2d": "float32", "linear": "float32"},
    "onnxruntime": {"conv2d": "float32", "linear": "float32"},
}


class Seeded(schema.Table, frozen=True):
    seed: int
    range: tuple[int, int] | None = None


PerChannel = int | list[int] | str | Seeded  # a string is the path of a .npy


class LayerFile(schema.Table, frozen=True, kw_only=True):
    """The keys that every kind of layer has."""

    kind: str
    input_shape: list[int]
    weights: list[Any] | str | Seeded
    format: int = FORMAT
    description: str = ""
    dtype: str = "int8"
    output_channels: int | None = None
    weight_bits: int = 8
    bias: PerChannel | None = None
    input_zero_point: int = 0
    weight_zero_point: PerChannel = 0
    output_zero_point: int = 0
    input_scale: float | None = None
    weight_scale: float | list[float] | str | None = None
    output_scale: float | None = None
    multiplier: PerChannel | None = None
    shift: PerChannel | None = None
    rounding: str | None = None
    activation: str = "none"
    clamp: tuple[int, int] = validate.INT8
    ports: Ports = Ports()

    def __post_init__(self) -> None:
        self.ports.check()

    def build(self, path: Path, match: str | None) -> Layer:
        raise NotImplementedError

    def port_scales(self) -> dict[int, tuple[float, int]]:
        """Return each scale and zero point by tensor: the input is 0, and the output 1."""
        ports = (
            (self.input_scale, self.input_zero_point),
            (self.output_scale, self.output_zero_point),
        )
        return {tensor: (scale, zero) for tensor, (scale, zero) in enumerate(ports) if scale}

    def _arguments(
        self, path: Path, match: str | None, per_output: Sequence[int | None], positions: Positions
    ) -> dict[str, Any]:
        """Return the arguments that both layers take. `per_output` has None for unstated sizes."""
        weights = self._weights(path, (self.output_channels, *per_output), positions)

        def per_channel(key: str, bounds: tuple[int, int], span: tuple[int, int]) -> NDArray[Any]:
            values = _values(key, getattr(self, key), path, weights.shape[:1], span)
            return validate.repeated(key, values, len(weights), bounds)

        rule = self._rule(match)
        if self._uses_scales():
            assert self.input_scale is not None
            assert self.output_scale is not None
            weight_scale = _values("weight_scale", self.weight_scale, path)
            requant = scales.requant_from_scales(
                self.input_scale, weight_scale, self.output_scale, rule
            )
        else:
            one = 2 ** FRACTION_BITS[rule]
            multiplier = per_channel("multiplier", (0, one - 1), (one // 2, one - 1))
            requant = Requant(multiplier, per_channel("shift", SHIFTS, SHIFTS), rule)
        has_bias = self.bias is not None
        return {
            "weights": weights,
            "requant": requant,
            "bias": per_channel("bias", validate.INT32, SEEDED_BIAS) if has_bias else None,
            "input_zero_point": self.input_zero_point,
            "weight_zero_point": per_channel("weight_zero_point", validate.INT8, validate.INT8),
            "output_zero_point": self.output_zero_point,
            "clamp": self._clamp(rule, match),
            "weight_bits": self.weight_bits,
            "name": path.stem,
        }

    def _weights(
        self, path: Path, stated: Sequence[int | None], positions: Positions
    ) -> NDArray[Any]:
        bits = checked_weight_bits(self.weight_bits)
        if self.output_channels is not None:
            validate.integer("output_channels", self.output_channels, SIZES)
        shape = seeded_shape(stated, positions) if isinstance(self.weights, Seeded) else ()
        codes = validate.signed_range(bits)
        values = _values("weights", self.weights, path, shape, codes)
        weights = validate.integers(f"{bits}-bit weights", values, codes)
        check_stated(stated, weights.shape)
        return weights

    def _rule(self, match: str | None) -> str:
        stated = schema.choose("rounding", self.rounding or "q0.31", FRACTION_BITS)
        if match is None:
            return stated
        rule = _RULES[match][schema.choose("kind", self.kind, KINDS)]
        if rule != stated and (self.rounding or not self._uses_scales()):
            cause = "the key 'rounding' is" if self.rounding else "the multipliers are for"
            raise InputError(f"{match} rounds this layer by {rule}, but {cause} {stated}")
        return rule

    def _uses_scales(self) -> bool:
        floats, integers = ("input_scale", "weight_scale", "output_scale"), ("multiplier", "shift")
        given = {key for key in floats + integers if getattr(self, key) is not None}
        if given != set(floats) and given - {"output_scale"} != set(integers):
            raise InputError(
                "give either input_scale, weight_scale and output_scale, or multiplier and shift"
                + (f", not {' and '.join(sorted(given))}" if given else "")
            )
        return given == set(floats)

    def _clamp(self, rule: str, match: str | None) -> tuple[int, int]:
        activation = schema.choose("activation", self.activation, scales.ACTIVATIONS)
        zero_point = validate.integer("output_zero_point", self.output_zero_point, validate.INT8)
        low, high = scales.activation_clamp(activation, self.output_scale, zero_point)
        if match == "xnnpack" and self.output_scale:
            low, high = scales.xnnpack_clamp(activation, self.output_scale, zero_point)
        elif rule == "float32" and self.output_scale:  # ONNX quantizes the bounds, ties to even
            bounds = np.array(scales.ACTIVATIONS[activation], np.float32)
            quantize = Quantize(bounds.shape, self.output_scale, zero_point, "even")
            low, high = reference.evaluate(quantize, bounds).tolist()
        lowest, highest = checked_clamp(self.clamp)
        if lowest > high or highest < low:
            raise InputError(f"clamp lies outside {low} to {high}, the range of {activation}")
        return max(low, lowest), min(high, highest)


class LinearFile(LayerFile, frozen=True, kw_only=True):
    def build(self, path: Path, match: str | None) -> Linear:
        shape = batched(self.input_shape, rank=2)
        return Linear(shape, **self._arguments(path, match, shape[-1:], lambda _: shape[:-1]))


class Conv2dFile(LayerFile, frozen=True, kw_only=True):
    kernel: int | list[int] | None = None
    stride: int | list[int] = 1
    dilation: int | list[int] = 1
    padding: str | int | list[int] = "valid"
    groups: int = 1

    def build(self, path: Path, match: str | None) -> Conv2d:
        shape = batched(self.input_shape, rank=4)
        per_output = filter_shape(shape, self.kernel, self.groups)
        positions = conv_positions(shape, self.stride, self.dilation, self.padding)
        return Conv2d(
            shape,
            stride=self.stride,
            dilation=self.dilation,
            padding=self.padding,
            groups=self.groups,
            **self._arguments(path, match, per_output, positions),
        )


KINDS: dict[str, type[LayerFile]] = {"conv2d": Conv2dFile, "linear": LinearFile}


def read_graph(path: Path, match: str | None = None) -> Graph:
    document = parse(path)
    with files.blaming(path):
        if isinstance(document, LayerFile):
            graph = Graph.chain(document.build(path, match))
            return replace(graph, match=match, scales=document.port_scales())
        if match:
            raise InputError(f"a float layer has its own order of sums, so it cannot match {match}")
        return document.graph(path)


def parse(path: Path) -> LayerFile | float_file.FloatFile:
    table = schema.read_table(path, FORMAT)
    with files.blaming(path):
        # With no kind, any schema reports it as missing, or points at the misspelled key.
        kind = str(table.get("kind", "conv2d"))
        if kind in block_file.KINDS:
            raise InputError(f"a {kind} target is only for your own design: add --dut")
        if schema.choose("dtype", str(table.get("dtype", "int8")), DTYPES) != "int8":
            return schema.convert(
                table, float_file.KINDS[schema.choose("kind", kind, float_file.KINDS)]
            )
        return schema.convert(table, KINDS[schema.choose("kind", kind, KINDS)])


def _values(
    key: str, given: Any, path: Path, shape: Sequence[int] = (), span: tuple[int, int] = (0, 0)
) -> Any:
    """Return a key's values: inline numbers, a file's array, or `shape` seeded from `span`."""
    with files.blaming(key):
        if isinstance(given, str):
            return read_beside(path, given, key)
        if isinstance(given, Seeded):
            low, high = validate.pair("range", given.range or span, validate.INT32)
            if low > high:
                raise InputError(f"range must be [lowest, highest], not {[low, high]}")
            return seeded.integers(key, given.seed, shape, (low, high))
    return given
