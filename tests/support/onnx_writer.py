"""Writing small quantized ONNX models in either form, and holding them to onnxruntime."""

from dataclasses import dataclass, replace

import numpy as np
from onnx import helper, numpy_helper

from bittrue.check.runtimes.onnx import run, saturates
from bittrue.golden.importers.load import load
from bittrue.golden.reference import evaluate_node

MICROSOFT = "com.microsoft"


@dataclass(frozen=True)
class Value:
    """Codes, by name, with the names of their scale and zero point."""

    name: str
    shape: tuple
    scale: np.ndarray
    parameters: tuple
    axis: int = 1


class Writer:
    def __init__(self, form="qdq", dtype=np.int8, seed=0, prefix="t", opset=19):
        self.form, self.dtype, self.prefix, self.opset = form, dtype, prefix, opset
        self.bits = np.iinfo(dtype).bits
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs, self.outputs = [], [], [], []

    def constant(self, values):
        name = f"{self.prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def node(self, kind, inputs, domain="", **attributes):
        name = f"{self.prefix}{len(self.nodes)}"
        if self.bits > 8 and self.opset < 21 and kind.endswith("uantizeLinear"):
            domain = MICROSOFT
        self.nodes.append(helper.make_node(kind, inputs, [name], domain=domain, **attributes))
        return name

    def codes(self, shape=(), dtype=None):
        bounds = np.iinfo(dtype or self.dtype)
        return self.rng.integers(bounds.min, bounds.max + 1, shape).astype(bounds.dtype)

    def value(self, shape, scale=None, zero=None, name=""):
        """`scale` is taken as given; by default it is random, and sometimes a power of two."""
        if scale is None:
            power = self.rng.uniform(-6, -3)
            scale = 2 ** (round(power) if self.rng.random() < 0.2 else power)
        scale, zero = np.asarray(scale, np.float32), self.codes() if zero is None else zero
        step = scale / np.float32(256) if zero.itemsize == 2 else scale  # for the same range
        return Value(name, tuple(shape), scale, (self.constant(step), self.constant(zero)))

    def named(self, x, name):
        return replace(x, name=name)

    def weights(self, shape, dtype=np.int8):
        """On a CPU where onnxruntime's pairs of products can saturate, ones that do not."""
        return self.codes(shape, dtype) >> int(dtype == np.int8 and saturates())

    def stored(self, codes, scale=None, zero=None, axis=1):
        return replace(self.value(codes.shape, scale, zero, self.constant(codes)), axis=axis)

    def input(self, shape, scale=None, is_float=False, dynamic=False):
        is_float |= self.dtype == np.uint16  # which no port can be
        x = self.value(shape, scale, name=f"{self.prefix}in{len(self.inputs)}")
        sizes = ["batch", *shape[1:]] if dynamic else shape
        self.inputs.append(described(x.name, np.float32 if is_float else self.dtype, sizes))
        return self.quantize(x.name, x) if is_float else x

    def output(self, x, is_float=False):
        if is_float or self.dtype == np.uint16:
            self.float_output(self.real(x))
        else:
            self.outputs.append(described(x.name, self.dtype))

    def float_output(self, name):
        self.outputs.append(described(name, np.float32))

    def real(self, x):
        axis = {"axis": x.axis} if x.scale.ndim else {}
        return self.node("DequantizeLinear", [x.name, *x.parameters], **axis)

    def quantize(self, name, y):
        return replace(y, name=self.node("QuantizeLinear", [name, *y.parameters]))

    def between(self, kind, operands, y, extra=(), **attributes):
        """A float operator between conversions."""
        return self.quantize(self.node(kind, [*map(self.real, operands), *extra], **attributes), y)

    def operator(self, kind, operands, y, bias=None, **attributes):
        """An operator that has a fused form."""
        if self.form == "qdq":
            return self.between(kind, [*operands, *([bias] if bias else [])], y, **attributes)
        names = [name for x in operands for name in (x.name, *x.parameters)]
        biases = [bias.name if bias else ""]
        inputs = {
            "Concat": [*y.parameters, *names],
            "Conv": [*names, *y.parameters, *biases],
            "Gemm": [*names, *biases, *y.parameters],
        }.get(kind, [*names, *y.parameters])
        if kind == "Softmax":
            attributes["opset"] = self.opset
        domain = "" if kind in ("Conv", "MatMul") else MICROSOFT
        name = "QGemm" if kind == "Gemm" else f"QLinear{kind}"
        return replace(y, name=self.node(name, inputs, domain, **attributes))

    def move(self, kind, x, shape, extra=(), **attributes):
        """An operator that takes codes as they are."""
        y = replace(x, shape=tuple(shape))
        if self.form == "qdq":
            return self.between(kind, [x], y, extra, **attributes)
        return replace(y, name=self.node(kind, [x.name, *extra], **attributes))

    def model(self):
        graph = helper.make_graph(self.nodes, "model", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def save(self, folder):
        path = folder / "model.onnx"
        path.write_bytes(self.model().SerializeToString())
        return path


def described(name, dtype, shape=None):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


def differences(path, given=None, option=None):
    """For each tensor of the file: its distance from onnxruntime's, and any caveat's node.

    After a caveat the golden model goes on from onnxruntime's tensor, so that errors do not spread.
    """
    graph, rng, feed = load(path), np.random.default_rng(0), {}
    for n, tensor in enumerate(graph.inputs):
        stored = graph.stored[tensor]
        dtype = graph.stored_dtype(tensor)
        codes = rng.integers(0, 256**dtype.itemsize, stored.shape).astype(dtype)
        reals = rng.normal(0, 2, stored.shape).astype(np.float32)
        sample = reals if graph.dtype(tensor) == np.float32 else codes
        feed[stored.key] = given[n] if given else sample
    theirs = run(path, "onnxruntime", feed, option).tensors | feed

    def inward(tensor):
        stored = graph.stored[tensor]
        return stored.inward(theirs[stored.key][None], graph.shapes[tensor])

    found, caveats = [], {}

    def step(node, operands):
        ours = evaluate_node(node, operands, 1).reshape(1, *graph.shapes[node.output])
        caveat = node if node.caveat else next(filter(None, map(caveats.get, node.inputs)), None)
        if not (stored := graph.stored.get(node.output)):
            caveats[node.output] = caveat
            return ours
        mine, wanted = stored.outward(ours)[0], theirs[stored.key]
        assert (mine.shape, mine.dtype) == (wanted.shape, wanted.dtype), node
        found.append((node, np.abs(mine.astype(np.float64) - wanted), caveat))
        return inward(node.output)

    graph.propagate({tensor: inward(tensor) for tensor in graph.inputs}, step)
    return found


def assert_agrees(path, given=None, option=None):
    """Exactly, or within the bound of a caveat. Returns the caveats."""
    found = differences(path, given, option)
    assert found
    for node, distance, caveat in found:
        assert distance.max() <= (caveat.bound if caveat else 0), (
            f"{node}: {np.count_nonzero(distance)} differ"
        )
    return [caveat.caveat for *_, caveat in found if caveat]
