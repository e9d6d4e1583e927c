"""Random small .tflite models that a given runtime accepts: `models(match)` is the strategy."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from hypothesis import strategies as st

from bittrue.check.runtimes import tflite as runtime
from bittrue.golden.importers.tflite import read_model
from bittrue.golden.reference import evaluate_node
from support.tflite_writer import Op, Tensor, constant, inputs_of, model, tensors_of

NAMES = [b"", b"", b"module", b"a/b;c", b'"); $finish; //', b"x\ny", "größe".encode(), b"\xff*/"]
SAME, VALID = 0, 1


@dataclass
class Model:
    content: bytes = field(repr=False)
    inputs: dict = field(repr=False)  # one sample by tensor index, in the file's shape and type
    operators: list


class Maker:
    """Each method makes one operator that reads the 4-D tensor `x`."""

    def __init__(self, seed, match, dtype):
        self.random, self.micro, self.dtype = (
            np.random.default_rng(seed),
            match == "tflite-micro",
            dtype,
        )
        self.needs_bias = match == "xnnpack"
        self.low = np.iinfo(dtype).min
        self.earlier = []

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def scale(self):
        """Powers of two and short decimals put results on or next to ties."""
        return self.pick(
            2.0 ** -self.between(2, 7), self.between(1, 12) / 100, self.random.uniform(0.005, 0.2)
        )

    def codes(self, shape, dtype=None):
        limits = np.iinfo(dtype or self.dtype)
        return self.random.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)

    def tensor(self, shape, scale=None, zero_point=None, dtype=None):
        content = self.codes(shape, dtype)
        if zero_point is None:
            zero_point = self.pick(0, 128, 128, self.between(0, 255)) + np.iinfo(content.dtype).min
        return Tensor(content, (scale or self.scale(),), (zero_point,), name=self.pick(*NAMES))

    def like(self, x, shape):
        return self.tensor(shape, *x.scale, *x.zero_point)

    def activation(self):
        return {"FusedActivationFunction": self.pick(0, 0, 0, 1, 2, 3)}

    def window(self, x, dilates):
        options, kernel, output = {"Padding": self.pick(SAME, VALID)} | self.activation(), [], []
        for side, size in zip("HW", x.shape[1:3], strict=True):
            taps, stride, dilation = self.between(1, 4), self.pick(1, 1, 2, 3), 1
            if dilates:
                options[f"Dilation{side}Factor"] = dilation = self.pick(1, 1, 2)
            if options["Padding"] == VALID:
                taps = min(taps, (size - 1) // dilation + 1)
                size -= (taps - 1) * dilation
            options[f"Stride{side}"] = stride
            kernel.append(taps)
            output.append(-(-size // stride))
        return options, kernel, (x.shape[0], *output)

    def weighted(self, name, x, shape, axis, output_shape):
        """The inputs and the output of a layer with weights."""
        channels, signed = shape[axis], self.low < 0
        count, int4 = (self.pick(1, channels), self.pick(0, 0, 1)) if signed else (1, 0)
        if int4 and self.micro and name == "FULLY_CONNECTED":
            count = 1
        codes = np.maximum(self.codes(shape), -127 if signed else 0) >> (4 * int4)
        scales = tuple(self.scale() / (1 if int4 else 16) for _ in range(count))
        zero_points = (0,) * count if signed else (self.between(96, 160),)
        stated_axis = axis if count > 1 else self.pick(0, 0, 0, axis)
        weights = Tensor(codes, scales, zero_points, stated_axis, constant=True, int4=bool(int4))
        spread = (5 if int4 else 80) * math.sqrt(codes.size / channels)
        values = self.random.integers(-20 * spread, 20 * spread, channels, np.int32)
        product = tuple(np.float32(x.scale) * np.float32(scales))
        bias = Tensor(values, product, (0,) * count, constant=True)
        absent = {"CONV_2D": [bias], "DEPTHWISE_CONV_2D": [], "FULLY_CONNECTED": [None]}[name]
        if self.needs_bias and name == "DEPTHWISE_CONV_2D":
            absent = [bias]
        scale = float(product[0]) * 2 ** round(math.log2(spread) + self.between(0, 2))
        scale *= self.pick(1, self.random.uniform(0.7, 1.4))
        return [x, weights, *self.pick([bias], [bias], absent)], self.tensor(output_shape, scale)

    def conv(self, name, x):
        options, kernel, positions = self.window(x, dilates=True)
        channels = x.shape[3]
        if name == "CONV_2D":
            groups = self.pick(1, *(n for n in range(1, channels + 1) if channels % n == 0))
            shape, axis = (groups * self.between(1, 4), *kernel, channels // groups), 0
        else:
            options["DepthMultiplier"] = multiplier = self.between(1, 3)
            shape, axis = (1, *kernel, channels * multiplier), 3
        tensors = self.weighted(name, x, shape, axis, (*positions, shape[axis]))
        return Op(name, *tensors, f"{'Depthwise' * bool(axis)}Conv2DOptions", options)

    def dense(self, name, x):
        keeps, outputs = self.pick(False, True), self.between(1, 9)
        inputs = x.shape[-1] if keeps else math.prod(x.shape[self.between(1, 3) :])
        rows = x.shape[:-1] if keeps else (x.content.size // inputs,)
        tensors = self.weighted(name, x, (outputs, inputs), 0, (*rows, outputs))
        options = {"KeepNumDims": keeps} | self.activation()
        return Op(name, *tensors, "FullyConnectedOptions", options)

    def binary(self, name, x, other=None):
        shape = [self.pick(size, size, 1) for size in x.shape][self.pick(0, 0, 3, 4) :]
        fresh = replace(self.tensor(shape), constant=self.pick(False, True))
        other = other or self.pick(fresh, *(y for y in self.earlier if y.shape == x.shape))
        sizes = x.scale[0], other.scale[0]
        scale = math.prod(sizes) * 16 if name == "MUL" else max(sizes)
        y = self.tensor(x.shape, scale * self.pick(1, 2, 3, 10, self.random.uniform(1, 4)))
        inputs = self.pick([x, other], [other, x])
        return Op(name, inputs, y, f"{name.title()}Options", self.activation())

    def pool(self, name, x):
        options, (rows, columns), positions = self.window(x, dilates=False)
        options |= {"FilterHeight": rows, "FilterWidth": columns}
        return Op(name, [x], self.like(x, (*positions, x.shape[3])), "Pool2DOptions", options)

    def mean(self, name, x):
        axes = self.pick([1, 2], self.random.permutation(4)[: self.between(1, 3)].tolist())
        keeps = self.pick(False, True)
        shape = x.content.sum(tuple(axes), keepdims=keeps).shape
        y = self.pick(self.like(x, shape), self.tensor(shape, x.scale[0] * self.scale() * 16))
        axes = constant([axis - self.pick(0, 0, 4) for axis in axes])
        return Op(name, [x, axes], y, "ReducerOptions", {"KeepDims": keeps})

    def arg_max(self, name, x):
        axis, wide = self.between(-4, 3), not self.micro and self.pick(False, True)
        y = Tensor(x.content.argmax(axis).astype(np.int64 if wide else np.int32), (), ())
        return Op(name, [x, constant([axis])], y, "ArgMaxOptions", {"OutputType": 4 if wide else 2})

    def pad(self, name, x):
        sizes = self.random.integers(0, 3, (4, 2)) * self.random.integers(0, 2, (4, 1))
        fill = [replace(self.like(x, (1,)), constant=True)] if name == "PADV2" else []
        return Op(name, [x, constant(sizes), *fill], self.like(x, sizes.sum(1) + x.shape))

    def transpose(self, name, x):
        axes = self.random.permutation(4)
        return Op(name, [x, constant(axes)], self.like(x, x.content.transpose(axes).shape))

    def reshape(self, name, x):
        if name == "SQUEEZE":
            return Op(name, [x], self.like(x, x.content.squeeze().shape), "SqueezeOptions")
        if name == "EXPAND_DIMS":
            axis = self.between(0, 4)
            return Op(name, [x, constant([axis])], self.like(x, np.insert(x.shape, axis, 1)))
        shape = self.pick((x.shape[0], x.content[0].size), self.random.permutation(x.shape))
        return Op(name, [x, constant(shape)], self.like(x, shape))

    def concatenation(self, name, x):
        axis, inputs = self.between(-4, 3), [x]
        for _ in range(self.between(1, 2)):
            shape = list(x.shape)
            shape[axis] = self.between(1, 3)
            other = self.like(x, shape) if self.low else self.tensor(shape)
            inputs.append(self.pick(x, other, replace(other, constant=True)))
        y = self.like(x, np.concatenate([part.content for part in inputs], axis).shape)
        return Op(name, inputs, y, "ConcatenationOptions", {"Axis": axis})

    def rescaling(self, name, x):
        scale = x.scale[0] * self.pick(1, 2, 2 / 3, 0.4, 1.2, self.random.uniform(0.3, 3))
        dtype = self.pick(np.int8, np.uint8) if name == "QUANTIZE" else self.dtype
        return Op(name, [x], self.tensor(x.shape, scale, dtype=dtype))

    def squashing(self, name, x):
        if name == "TANH":
            return Op(name, [x], self.tensor(x.shape, 1 / 128, self.low + 128))
        y = self.tensor(x.shape, 1 / 256, self.low)
        if name == "LOGISTIC":
            return Op(name, [x], y)
        return Op(name, [x], y, "SoftmaxOptions", {"Beta": self.pick(1, 1, 0.3, 2.5)})

    def dequantize(self, name, x):
        return Op(name, [x], Tensor(np.zeros(x.shape, np.float32), (), ()))

    def from_float(self, y):
        halves = self.random.integers(-300, 300, y.shape) / 2
        steps = halves + self.pick(0, 1) * self.random.normal(size=y.shape)
        return Op("QUANTIZE", [Tensor(np.float32(steps * np.float32(y.scale[0])), (), ())], y)

    def make(self, name, x):
        return MAKERS[name](self, name, x)


MAKERS = {
    name: maker
    for maker, names in {
        Maker.conv: "CONV_2D DEPTHWISE_CONV_2D",
        Maker.dense: "FULLY_CONNECTED",
        Maker.binary: "ADD SUB MUL",
        Maker.pool: "MAX_POOL_2D AVERAGE_POOL_2D",
        Maker.mean: "MEAN",
        Maker.arg_max: "ARG_MAX",
        Maker.pad: "PAD PADV2",
        Maker.transpose: "TRANSPOSE",
        Maker.reshape: "RESHAPE SQUEEZE EXPAND_DIMS",
        Maker.concatenation: "CONCATENATION",
        Maker.rescaling: "QUANTIZE RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1",
        Maker.squashing: "LOGISTIC TANH SOFTMAX",
        Maker.dequantize: "DEQUANTIZE",
    }.items()
    for name in names.split()
}


def operators(match):
    lacking = () if match != "tflite-micro" else ("RELU_N1_TO_1", "RELU_0_TO_1")
    return [name for name in MAKERS if name not in lacking]


def packed(ops):
    numbers = tensors_of(ops)
    inputs = {numbers.index(x): x.content for x in inputs_of(ops)}
    return Model(model(*ops), inputs, [op.name for op in ops])


def build(match, names, seed, dtype=np.int8, float_input=False):
    """Each operator reads the latest 4-D tensor of codes. Whatever is left unread is an output."""
    maker = Maker(seed, match, dtype)
    x = maker.tensor((maker.pick(1, 1, 2), *(maker.between(1, 7) for _ in range(3))))
    ops = [maker.from_float(x)] if float_input else []
    for name in names:
        maker.earlier.append(x)
        ops.append(maker.make(name, x))
        y = ops[-1].output
        # A row of softmax stays short of 512, where the runtimes are undefined.
        if y.content.ndim == 4 and y.content.dtype == dtype and max(y.shape) < 128:
            x = y if y.content.size < 4096 and name != "SOFTMAX" else x
    return packed(ops)


def models(match, names=None, max_operators=6):
    """Softmax and float tensors come only at the graph's edges."""
    return st.builds(
        build,
        st.just(match),
        st.lists(st.sampled_from(names or operators(match)), min_size=1, max_size=max_operators),
        st.integers(0, 2**32),
        st.sampled_from([np.int8, np.uint8] if match != "tflite-micro" else [np.int8]),
        st.booleans(),
    )


def assert_agrees(path, model, match, runs_on=None):
    """Exactly, or within the bound of a caveat."""
    path.write_bytes(model.content)
    graph = read_model(path, match=match)
    inputs = {n: graph.stored[n].inward(x[None], graph.shapes[n]) for n, x in model.inputs.items()}
    real = runtime.run(path, runs_on or match, model.inputs).tensors
    twice = {n.inputs[0] for n in graph.nodes if n.layer.kind == "mul" or len(n.inputs) == 2}
    assert set(graph.stored) - (twice if "xnnpack" in (match, runs_on) else set()) <= set(real)

    def step(node, operands):
        ours = evaluate_node(node, operands, 1).reshape(1, *graph.shapes[node.output])
        if not (stored := graph.stored.get(node.output)) or stored.key not in real:
            return ours
        mine, theirs = stored.outward(ours)[0], real[stored.key]
        assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype), f"{model}, {node}"
        gaps = np.abs(mine.astype(np.float64) - theirs)
        assert gaps.max() <= node.bound, f"{model}, {node}: {np.count_nonzero(gaps)} differ"
        return stored.inward(theirs[None], graph.shapes[node.output])

    graph.propagate(inputs, step)
    return graph
