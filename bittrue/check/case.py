"""One example of a campaign, and the versioned file that it is saved as."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bittrue.backends.base import Generated, Settings
from bittrue.base import files, schema
from bittrue.errors import InputError
from bittrue.golden import reference
from bittrue.golden.graph import Graph, Node, Stored, Tensors
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import Add, Lookup, Mul, PairLookup
from bittrue.golden.ops.float_softmax import FloatSoftmax, ReciprocalSoftmax
from bittrue.golden.ops.movement import Concat, Constant, Pad, Reshape, Transpose
from bittrue.golden.ops.reductions import ArgMax, AveragePool, MaxPool, Mean, ScaledPool
from bittrue.golden.ops.softmax import Softmax
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant
from bittrue.rtlgen.options import read_options

FORMAT = 1
SUFFIX = ".json"

Step = tuple[Layer, tuple[int, ...]]  # the inputs are tensors 0, 1...; each layer adds the next


@dataclass(frozen=True, repr=False)
class Example:
    """A small model, one sample for it, and how to generate it."""

    steps: Sequence[Step]
    inputs: Sequence[NDArray[Any]]
    options: Mapping[str, object] = field(default_factory=dict)  # the RTL's
    writable: bool = False  # whether the RTL is the general design, with the model uploaded
    arch: str = Settings.arch
    path: str | None = None  # the GPU kernel to take wherever it suits, however small the layer
    seed: int = 0  # of the RTL's random start
    unsigned: bool = False  # 8-bit inputs and outputs cross the ports as uint8

    @cached_property
    def graph(self) -> Graph:
        first = len(self.inputs)
        nodes = [Node(n, layer, reads, first + n) for n, (layer, reads) in enumerate(self.steps)]
        shapes = [*(x.shape for x in self.inputs), *(node.layer.output_shape for node in nodes)]
        inputs = tuple(range(first))
        outputs = (nodes[-1].output,)
        graph = Graph("example", dict(enumerate(shapes)), tuple(nodes), inputs, outputs)
        ports = (t for t in (*inputs, *outputs) if self.unsigned and graph.dtype(t) == np.int8)
        return replace(graph, stored={t: Stored(t, shapes[t], unsigned=True) for t in ports})

    @cached_property
    def golden(self) -> Tensors:
        return reference.evaluate_graph(self.graph, dict(enumerate(x[None] for x in self.inputs)))

    @property
    def settings(self) -> Settings:
        rtl = read_options(None, self.options)
        return Settings(rtl, self.arch, self.seed, Generated(self.writable), path=self.path)

    def __repr__(self) -> str:
        return f"Example({to_text(self)})"


def _weighted(layer: Any) -> dict[str, Any]:
    names = "input_shape weights requant input_zero_point weight_zero_point output_zero_point clamp"
    return _attributes(f"{names} weight_bits")(layer) | (
        {"bias": layer.bias} if layer.has_bias else {}
    )


def _window(layer: Any) -> dict[str, Any]:
    return _attributes("stride dilation")(layer.window) | {"padding": list(layer.window.sides)}


def _pool(layer: Any) -> dict[str, Any]:
    return (
        _attributes("input_shape clamp")(layer) | _window(layer) | {"kernel": layer.window.kernel}
    )


def _scaled_pool(
    requant: Requant, input_zero_point: int, output_zero_point: int, **pool: Any
) -> Layer:
    return ScaledPool(AveragePool(**pool), requant, input_zero_point, output_zero_point)


def _attributes(names: str) -> Callable[[Any], dict[str, Any]]:
    """Each name is a key and an attribute, or key=attribute."""
    pairs = [name.partition("=") for name in names.split()]
    return lambda layer: {key: getattr(layer, attribute or key) for key, _, attribute in pairs}


_SETTINGS = _attributes("options writable arch path seed unsigned")
_SCALING = "requant input_zero_point output_zero_point"
_BINARY = "shapes=input_shapes requant output_zero_point clamp"
# Each layer's name in a file, and its arguments there. Saved files depend on both.
KINDS: dict[type[Layer], tuple[str, Callable[[Any], dict[str, Any]]]] = {
    Conv2d: ("conv2d", lambda conv: _weighted(conv) | _window(conv) | {"groups": conv.groups}),
    Linear: ("linear", _weighted),
    Lookup: ("lookup", _attributes("shape=input_shape table")),
    PairLookup: ("pair_lookup", _attributes("shapes=input_shapes table")),
    Add: ("add", _attributes(f"{_BINARY} terms")),
    Mul: ("mul", _attributes(f"{_BINARY} zero_points")),
    MaxPool: ("max_pool", _pool),
    AveragePool: ("average_pool", _pool),
    ScaledPool: ("scaled_pool", lambda pool: _pool(pool) | _attributes(_SCALING)(pool)),
    Mean: ("mean", _attributes(f"input_shape axes {_SCALING} bias")),
    ArgMax: ("arg_max", _attributes("input_shape axis dtype=output_dtype")),
    Constant: ("constant", _attributes("codes")),
    Reshape: ("reshape", _attributes("input_shape output_shape dtype=input_dtype")),
    Transpose: ("transpose", _attributes("input_shape axes dtype=input_dtype")),
    Pad: ("pad", _attributes("input_shape sizes fill")),
    Concat: ("concat", _attributes("shapes=input_shapes axis tables")),
    Softmax: ("softmax", _attributes("shape=input_shape scale")),
    FloatSoftmax: (
        "float_softmax",
        _attributes("shape=input_shape input_scale output_scale output_zero_point"),
    ),
    ReciprocalSoftmax: (
        "reciprocal_softmax",
        _attributes("shape=input_shape scale output_scale output_zero_point adds_half"),
    ),
}
_BUILDERS: dict[str, Callable[..., Layer]] = {name: kind for kind, (name, _) in KINDS.items()}
_BUILDERS["scaled_pool"] = _scaled_pool


class _SavedLayer(schema.Table, frozen=True):
    kind: str
    reads: tuple[int, ...]
    arguments: dict[str, Any]


class _SavedInput(schema.Table, frozen=True):
    dtype: Literal["int8", "int32", "int64"]
    values: list[Any]


class _Saved(schema.Table, frozen=True):
    format: int
    layers: list[_SavedLayer]
    inputs: list[_SavedInput]
    options: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    writable: bool = False
    arch: str = Example.arch
    path: str | None = None
    seed: int = 0
    unsigned: bool = False


def to_text(example: Example) -> str:
    layers = [
        {"kind": KINDS[type(layer)][0], "reads": reads, "arguments": KINDS[type(layer)][1](layer)}
        for layer, reads in example.steps
    ]
    inputs = [{"dtype": x.dtype, "values": x} for x in example.inputs]
    document = {"format": FORMAT, "layers": layers, "inputs": inputs}
    document |= _SETTINGS(example)
    return json.dumps(document, default=_plain) + "\n"


def _example(saved: _Saved) -> Example:
    if not (saved.layers and saved.inputs):
        raise InputError("an example needs at least one layer and one input")
    inputs = [
        validate.integers(
            "an input", x.values, validate.signed_range(np.iinfo(x.dtype).bits)
        ).astype(x.dtype)
        for x in saved.inputs
    ]
    steps = [(_layer(layer), layer.reads) for layer in saved.layers]
    dtypes = [*(x.dtype for x in inputs), *(layer.output_dtype for layer, _ in steps)]
    for layer, reads in steps:
        if any(dtypes[n] != layer.input_dtype for n in reads if 0 <= n < len(dtypes)):
            raise InputError(f"a {layer.kind} layer reads a tensor that is not {layer.input_dtype}")
    return Example(steps, inputs, **_SETTINGS(saved))


def read(path: Path) -> Example:
    saved = schema.read(path, _Saved, FORMAT)
    with files.blaming(path):
        example = _example(saved)
        example.graph, example.settings  # noqa: B018 (so that a fault in either names the file)
    return example


def _layer(saved: _SavedLayer) -> Layer:
    build, arguments = (
        _BUILDERS[schema.choose("layer", saved.kind, _BUILDERS)],
        dict(saved.arguments),
    )
    try:
        if "requant" in arguments:
            arguments["requant"] = Requant(**arguments["requant"])
        layer = build(**arguments)
    except TypeError as error:
        raise InputError(f"a {saved.kind} layer has the wrong arguments ({error})") from None
    if len(saved.reads) != len(layer.input_shapes):
        raise InputError(f"a {saved.kind} layer reads {len(layer.input_shapes)} tensors")
    return layer


def _plain(value: Any) -> Any:
    if isinstance(value, Requant):
        return _attributes("multiplier shift rule")(value)
    return str(value) if isinstance(value, np.dtype) else value.tolist()
