"""One example of a campaign, and the versioned file that it is saved as."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bittrue.backends.base import Generated, Settings
from bittrue.base import files, schema
from bittrue.errors import InputError
from bittrue.golden import arrays, reference
from bittrue.golden.graph import Graph, Node, State, Stored, Tensors
from bittrue.golden.ops import floats
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import Add, Lookup, Mul, PairLookup
from bittrue.golden.ops.float_softmax import FloatSoftmax, ReciprocalSoftmax
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import Concat, Constant, Pad, Reshape, Transpose, View
from bittrue.golden.ops.reductions import ArgMax, AveragePool, MaxPool, Mean, ScaledPool
from bittrue.golden.ops.softmax import Softmax
from bittrue.golden.ops.weighted import Conv2d, Linear, RawSums
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant
from bittrue.rtlgen.options import read_options

FORMAT = 1
SUFFIX = ".json"

Step = tuple[Layer, tuple[int, ...]]  # the inputs are tensors 0, 1...; each layer adds the next


@dataclass(frozen=True, repr=False)
class Example:
    """A small model, one sample for it or with state a few frames, and how to generate it."""

    steps: Sequence[Step]
    inputs: Sequence[NDArray[Any]]
    options: Mapping[str, object] = field(default_factory=dict)  # the RTL's
    writable: bool = False  # whether the RTL is the general design, with the model uploaded
    arch: str = Settings.arch
    path: str | None = None  # the GPU kernel to take wherever it suits, however small the layer
    seed: int = 0  # of the RTL's random start
    unsigned: bool = False  # 8-bit inputs and outputs cross the ports as uint8
    state: Sequence[State] = ()  # tensors -1, -2...
    later: Sequence[Sequence[NDArray[Any]]] = ()  # the inputs of each frame after the first

    @cached_property
    def graph(self) -> Graph:
        first = len(self.inputs)
        nodes = [Node(n, layer, reads, first + n) for n, (layer, reads) in enumerate(self.steps)]
        shapes = {n: x.shape for n, x in enumerate(self.inputs)}
        shapes |= {each.tensor: each.initial.shape for each in self.state}
        shapes |= {node.output: node.layer.output_shape for node in nodes}
        inputs = tuple(range(first))
        outputs = (nodes[-1].output,)
        graph = Graph("example", shapes, tuple(nodes), inputs, outputs, state=tuple(self.state))
        ports = (t for t in (*inputs, *outputs) if self.unsigned and graph.dtype(t) == np.int8)
        return replace(graph, stored={t: Stored(t, shapes[t], unsigned=True) for t in ports})

    @cached_property
    def golden(self) -> Tensors:
        frames = zip(self.inputs, *self.later, strict=True)
        return reference.evaluate_graph(self.graph, dict(enumerate(map(np.stack, frames))))

    @property
    def named_inputs(self) -> dict[str, NDArray[Any]]:
        """Every frame, as a user would give it."""
        keys = arrays.keys("input", self.graph.inputs).items()
        return {key: self.graph.as_stored(t).outward(self.golden[t]) for key, t in keys}

    @property
    def settings(self) -> Settings:
        rtl = read_options(None, self.options)
        return Settings(rtl, self.arch, self.seed, Generated(self.writable), path=self.path)

    def __repr__(self) -> str:
        return f"Example({to_text(self)})"


_SETTINGS = ("options", "writable", "arch", "path", "seed", "unsigned")
# Saved files depend on these names, and on those of each constructor's arguments.
KINDS: dict[type[Layer], str] = {
    Conv2d: "conv2d",
    Linear: "linear",
    RawSums: "raw_sums",
    MatMul: "matmul",
    Formula: "formula",
    Lookup: "lookup",
    PairLookup: "pair_lookup",
    Add: "add",
    Mul: "mul",
    MaxPool: "max_pool",
    AveragePool: "average_pool",
    ScaledPool: "scaled_pool",
    Mean: "mean",
    ArgMax: "arg_max",
    Constant: "constant",
    Reshape: "reshape",
    View: "view",
    Transpose: "transpose",
    Pad: "pad",
    Concat: "concat",
    Softmax: "softmax",
    FloatSoftmax: "float_softmax",
    ReciprocalSoftmax: "reciprocal_softmax",
    floats.FloatConv2d: "float_conv2d",
    floats.FloatLinear: "float_linear",
    floats.HalfLinear: "half_linear",
    floats.FloatAdd: "float_add",
    floats.FloatMul: "float_mul",
    floats.FloatRelu: "float_relu",
}
_CLASSES = {name: kind for kind, name in KINDS.items()}


class _SavedLayer(schema.Table, frozen=True):
    kind: str
    reads: tuple[int, ...]
    arguments: dict[str, Any]


class _SavedArray(schema.Table, frozen=True):
    """A float is saved as the signed integer with its bits, since JSON has no NaN."""

    dtype: Literal["int8", "int16", "int32", "int64", "float32", "float16", "bfloat16"]
    values: list[Any]

    def array(self, what: str) -> NDArray[Any]:
        if self.dtype == "bfloat16":
            import ml_dtypes  # noqa: F401 (it gives numpy that name)
        bits = _as_integer(np.dtype(self.dtype))
        values = validate.integers(what, self.values, validate.type_range(bits))
        return values.astype(bits).view(self.dtype)


def _as_integer(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"i{dtype.itemsize}")


def _saved(x: NDArray[Any]) -> dict[str, Any]:
    return {"dtype": x.dtype, "values": x.view(_as_integer(x.dtype))}


class _SavedState(_SavedArray, frozen=True):
    update: int


class _Saved(schema.Table, frozen=True):
    format: int
    layers: list[_SavedLayer]
    inputs: list[_SavedArray]
    state: tuple[_SavedState, ...] = ()
    later: tuple[list[_SavedArray], ...] = ()
    options: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    writable: bool = False
    arch: str = Example.arch
    path: str | None = None
    seed: int = 0
    unsigned: bool = False


def to_text(example: Example) -> str:
    document = {
        "format": FORMAT,
        "layers": [_plain(layer) | {"reads": reads} for layer, reads in example.steps],
        "inputs": [_saved(x) for x in example.inputs],
    }
    if example.state or example.later:
        document["state"] = [_saved(s.initial) | {"update": s.update} for s in example.state]
        document["later"] = [[_saved(x) for x in frame] for frame in example.later]
    document |= {name: getattr(example, name) for name in _SETTINGS}
    return json.dumps(document, default=_plain) + "\n"


def _example(saved: _Saved) -> Example:
    if not (saved.layers and saved.inputs):
        raise InputError("an example needs at least one layer and one input")
    frames = [[x.array("an input") for x in frame] for frame in (saved.inputs, *saved.later)]
    if len({tuple((x.shape, x.dtype) for x in frame) for frame in frames}) > 1:
        raise InputError("every frame's inputs must have the first frame's shapes and types")
    inputs, *later = frames
    state = [State(-1 - n, s.update, s.array("a state")) for n, s in enumerate(saved.state)]
    steps = [(_layer(layer.kind, layer.arguments), layer.reads) for layer in saved.layers]
    settings = {name: getattr(saved, name) for name in _SETTINGS}
    example = Example(steps, inputs, **settings, state=state, later=later)
    _check_wires(example)
    return example


def _check_wires(example: Example) -> None:
    written = (layer.output_dtype for layer, _ in example.steps)
    dtypes = dict(enumerate([*(x.dtype for x in example.inputs), *written]))
    dtypes |= {each.tensor: each.initial.dtype for each in example.state}
    for layer, reads in example.steps:
        if len(reads) != len(layer.input_shapes):
            raise InputError(f"a {layer.kind} layer reads {len(layer.input_shapes)} tensors")
        for tensor, dtype in zip(reads, layer.input_dtypes, strict=True):
            if dtypes.get(tensor, dtype) != dtype:
                raise InputError(f"a {layer.kind} layer reads a tensor that is not {dtype}")
    for each in example.state:
        size = math.prod(example.graph.shapes[each.update])
        if (size, dtypes[each.update]) != (each.initial.size, each.initial.dtype):
            raise InputError(f"tensor {each.update} has another size or type than its state")


def read(path: Path) -> Example:
    saved = schema.read(path, _Saved, FORMAT)
    with files.blaming(path):
        example = _example(saved)
        example.graph, example.settings  # noqa: B018 (so that a fault in either names the file)
    return example


def _layer(kind: str, arguments: Mapping[str, Any]) -> Layer:
    build, given = _CLASSES[schema.choose("layer", kind, _CLASSES)], dict(arguments)
    try:
        if "requant" in given:
            given["requant"] = Requant(**given["requant"])
        if "layer" in given:
            given["layer"] = _layer(**given["layer"])
        if issubclass(build, floats.FloatWeighted):
            for name in filter(given.get, ("weights", "bias")):
                given[name] = schema.convert(given[name], _SavedArray).array(name)
        return build.from_arguments(**given)
    except (TypeError, KeyError) as error:
        raise InputError(f"a {kind} layer has the wrong arguments ({error})") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Layer):
        arguments = value.arguments()
        if isinstance(value, floats.FloatWeighted):
            arguments |= {k: _saved(x) for k, x in arguments.items() if isinstance(x, np.ndarray)}
        return {"kind": KINDS[type(value)], "arguments": arguments}
    if isinstance(value, Requant):
        return {"multiplier": value.multiplier, "shift": value.shift, "rule": value.rule}
    return str(value) if isinstance(value, np.dtype) else value.tolist()
