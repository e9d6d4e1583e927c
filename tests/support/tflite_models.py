"""Random small .tflite models that a given runtime accepts: `models(match)` is the strategy."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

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
        if content.dtype == np.int16:
            return Tensor(content, (scale or self.scale() / 256,), (zero_point or 0,))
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
        channels, signed, wide = shape[axis], self.low < 0, self.dtype == np.int16
        count, int4 = (self.pick(1, channels), self.pick(0, 0, 1)) if signed else (1, 0)
        int4 = int4 and not wide and name != "TRANSPOSE_CONV"
        if int4 and self.micro and name == "FULLY_CONNECTED":
            count = 1
        codes = np.maximum(
            self.codes(shape, np.int8 if signed else None), -127 if signed else 0
        ) >> (4 * int4)
        scales = tuple(self.scale() / (1 if int4 else 16) for _ in range(count))
        zero_points = (0,) * count if signed else (self.between(96, 160),)
        stated_axis = axis if count > 1 else self.pick(0, 0, 0, axis)
        weights = Tensor(codes, scales, zero_points, stated_axis, constant=True, int4=bool(int4))
        spread = (5 if int4 else 80) * math.sqrt(codes.size / channels)
        values = self.random.integers(-20 * spread, 20 * spread, channels, np.int32)
        values = values.astype(np.int64) * 255 if wide else values
        product = tuple(np.float32(x.scale) * np.float32(scales))
        bias = Tensor(values, product, (0,) * count, constant=True)
        absent = {"CONV_2D": [bias], "DEPTHWISE_CONV_2D": [], "FULLY_CONNECTED": [None]}.get(
            name, []
        )
        if (self.needs_bias or wide) and name == "DEPTHWISE_CONV_2D":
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
        scale = max(sizes)
        if name in ("MUL", "SQUARED_DIFFERENCE"):
            typical = 4096 if self.dtype == np.int16 else 16
            scale = (math.prod(sizes) if name == "MUL" else 8 * scale**2) * typical
        y = self.tensor(x.shape, scale * self.pick(1, 2, 3, 10, self.random.uniform(1, 4)))
        inputs = self.pick([x, other], [other, x])
        if name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"):
            return Op(name, inputs, y)
        return Op(name, inputs, y, f"{name.title()}Options", self.activation())

    def prelu(self, name, x):
        alpha = self.tensor(
            x.shape[self.pick(1, 3) :],
            self.scale() / 16,
            dtype=self.pick(np.int8) if self.low else None,
        )
        return Op(name, [x, replace(alpha, constant=True)], self.rescaling(name, x).output)

    def transposed(self, name, x):
        padding, kernel, strides = self.pick(SAME, VALID), *self.random.integers(1, 5, (2, 2))
        size = np.array(x.shape[1:3]) * strides
        size = size + (np.maximum(kernel - strides, 0) if padding == VALID else 0)
        shape = (x.shape[0], *size, channels := self.between(1, 4))
        (_, *constants), y = self.weighted(name, x, (channels, *kernel, x.shape[3]), 0, shape)
        options = {"Padding": padding, "StrideH": strides[0], "StrideW": strides[1]}
        inputs = [constant(shape), constants[0], x, *constants[1:]]
        return Op(name, inputs, y, "TransposeConvOptions", options | self.activation())

    def matmul(self, name, x):
        adjoints = {"AdjX": self.pick(False, False, True), "AdjY": self.pick(False, True)}
        rows, terms = x.shape[2:][:: -1 if adjoints["AdjX"] else 1]
        matrix = (terms, columns := self.between(1, 6))[:: -1 if adjoints["AdjY"] else 1]
        batch = [self.pick(size, 1) for size in x.shape[self.pick(0, 0, 1, 2) : 2]]
        other = replace(self.tensor((*batch, *matrix)), constant=self.pick(False, True))
        scale = x.scale[0] * other.scale[0] * -self.low * self.pick(1, 2, self.random.uniform(1, 3))
        y = self.tensor((*x.shape[:2], rows, columns), scale)
        return Op(name, [x, other], y, "BatchMatMulOptions", adjoints)

    def resize(self, name, x):
        size = [self.pick(n * 2, n * 3, 4 * n - 3, self.between(1, 19)) for n in x.shape[1:3]]
        mode = self.pick({}, {"AlignCorners": True}, {"HalfPixelCenters": True})
        y = self.like(x, (x.shape[0], *size, x.shape[3]))
        return Op(name, [x, constant(size)], y, f"{name.title().replace('_', '')}Options", mode)

    def strided_slice(self, name, x):
        index, masks, bounds = [], {"BeginMask": 0, "EndMask": 0, "ShrinkAxisMask": 0}, []
        for axis, size in enumerate(x.shape[: 4 if self.micro else self.between(1, 4)]):
            first, last = sorted(self.random.integers(0, size, 2).tolist())
            step = self.pick(1, 1, 2, 3, -1, -2)
            begin, end = (first, last + 1) if step > 0 else (last - size, first - size - 1)
            mask = self.pick(None, None, None, *masks)
            masks |= {mask: masks[mask] | 1 << axis} if mask else {}
            if mask == "ShrinkAxisMask":
                begin, end, step = first, first + 1, 1
            part = slice(
                None if mask == "BeginMask" else begin, None if mask == "EndMask" else end, step
            )
            index.append(begin if mask == "ShrinkAxisMask" else part)
            bounds.append((begin, end, step))
        y = self.like(x, x.content[tuple(index)].shape)
        return Op(name, [x, *map(constant, np.transpose(bounds))], y, "StridedSliceOptions", masks)

    def slice(self, name, x):
        begins = [self.between(0, size - 1) for size in x.shape]
        shape = [self.between(1, size - begin) for size, begin in zip(x.shape, begins, strict=True)]
        sizes = np.where(np.add(begins, shape) == x.shape, -1, shape)
        return Op(name, [x, constant(begins), constant(sizes)], self.like(x, shape))

    def split(self, name, x):
        size = x.shape[axis := self.between(-4, 3)]
        count = (
            size
            if name == "UNPACK"
            else self.pick(*(n for n in range(1, size + 1) if size % n == 0))
        )
        cuts = count if name != "SPLIT_V" else np.unique(self.random.integers(1, size + 1, 2))[:-1]
        parts = np.split(x.content, cuts, axis)
        y, *more = (
            self.like(x, (part.squeeze(axis) if name == "UNPACK" else part).shape) for part in parts
        )
        if name == "UNPACK":
            return Op(name, [x], y, "UnpackOptions", {"Num": size, "Axis": axis}, more)
        sizes = constant(
            [part.shape[axis] for part in parts[:-1]] + [self.pick(-1, parts[-1].shape[axis])]
        )
        inputs = [constant(axis), x] if name == "SPLIT" else [x, sizes, constant(axis)]
        return Op(
            name,
            inputs,
            y,
            f"{name.title().replace('_', '')}Options",
            {"NumSplits": len(parts)},
            more,
        )

    def pack(self, name, x):
        inputs, axis = [x, self.like(x, x.shape), x], self.between(-5, 4)
        y = self.like(x, np.stack([x.content] * 3, axis).shape)
        return Op(name, inputs, y, "PackOptions", {"ValuesCount": 3, "Axis": axis})

    def repeating(self, name, x):
        if name == "REVERSE_V2":
            return Op(name, [x, constant([self.between(0, 3)])], self.like(x, x.shape))
        repeats = [self.pick(1, 2, 3) if size == 1 or name == "TILE" else 1 for size in x.shape]
        shape = np.multiply(x.shape, repeats)
        return Op(name, [x, constant(repeats if name == "TILE" else shape)], self.like(x, shape))

    def gather(self, name, x):
        axis = self.between(-4, 3) if name == "GATHER" else 0
        shape = self.pick((), (2, 3), (11,)) if name == "GATHER" else (5,)
        indices = constant(self.random.integers(0, x.shape[axis], shape))
        indices.constant = self.pick(False, True)
        y = self.like(x, x.content.take(indices.content, axis).shape)
        if name == "GATHER":
            return Op(name, [x, indices], y, "GatherOptions", {"Axis": axis})
        return Op(name, [indices, x], y)

    def mirror_pad(self, name, x):
        mode = self.pick(0, 1)
        sizes = [
            self.random.integers(0, min(size + mode, 3), 2) * self.pick(0, 1) for size in x.shape
        ]
        y = self.like(x, np.sum(sizes, 1) + x.shape)
        return Op(name, [x, constant(sizes)], y, "MirrorPadOptions", {"Mode": mode})

    def blocks(self, name, x):
        """These read an input of their own, whose sizes the blocks divide."""
        (batch, height, width, channels), block = x.shape, self.between(2, 3)
        wide, deep = (
            (batch, height * block, width * block, channels),
            (*x.shape[:3], channels * block**2),
        )
        if "DEPTH" in name:
            shapes = (wide, deep) if name == "SPACE_TO_DEPTH" else (deep, wide)
            x, y = (self.like(x, shape) for shape in shapes)
            return Op(name, [x], y, f"{name.title().replace('_', '')}Options", {"BlockSize": block})
        blocks = self.pick([block, 2], [block])
        sides = (
            self.random.integers(0, 2, (len(blocks), 2))
            * (np.array(x.shape[1:3][: len(blocks)]) > 1)[:, None]
        )
        image = x.shape[1 : 1 + len(blocks)]
        spread = (batch, *(np.multiply(image, blocks) - sides.sum(1)), channels)
        shapes = spread, (batch * math.prod(blocks), *image, channels)
        x, y = (self.like(x, shape) for shape in shapes[:: 1 if name[0] == "S" else -1])
        return Op(name, [x, constant(blocks), constant(sides)], y)

    def curve(self, name, x):
        """Each gets scales that keep its results apart."""
        if name == "RSQRT":  # the runtimes stop at a negative input
            x = self.tensor(x.shape, zero_point=self.low if self.dtype != np.int16 else 0)
            x.content &= 2**15 - 1 if self.dtype == np.int16 else -1
        y = self.rescaling(name, x).output
        if name in ("RSQRT", "EXP", "LOG"):
            y = self.tensor(x.shape, self.scale() / (1 if self.dtype != np.int16 else 256))
        if name == "L2_NORMALIZATION":
            return Op(name, [x], self.tensor(x.shape, 1 / 128, self.low + 128), "L2NormOptions")
        if name == "LEAKY_RELU":
            return Op(name, [x], y, "LeakyReluOptions", {"Alpha": self.pick(0.1, 0.25, 0.3, 1.5)})
        if name == "GELU":
            return Op(name, [x], y, "GeluOptions", {"Approximate": self.pick(False, True)})
        return Op(name, [x], y)

    def stored(self, shape, scale, dtype=np.int8):
        return Tensor(
            np.maximum(self.codes(shape, dtype), -np.iinfo(dtype).max), (scale,), constant=True
        )

    def lstm(self, name, x):
        x, width, time = self.tensor(x.shape[1:]), self.between(1, 9), self.pick(0, 1)
        hidden = replace(
            self.tensor(
                (x.shape[1 - time], width), self.random.uniform(0.004, 0.008), self.between(-9, 9)
            ),
            variable=True,
        )
        cell = replace(
            self.tensor(hidden.shape, 2.0 ** -self.between(9, 15), dtype=np.int16), variable=True
        )
        gains = (x.shape[2], 0.0003 / x.scale[0]), (width, 0.01)
        weights = [
            self.stored((width, size), gain * self.random.uniform(0.1, 2))
            for size, gain in gains
            for _ in "ifco"
        ]
        biases = [constant(self.random.integers(-3000, 3000, width)) for _ in "ifco"]
        inputs = [x, *weights, None, None, None, *biases, None, None, hidden, cell, *[None] * 4]
        options = {
            "FusedActivationFunction": 4,
            "CellClip": self.pick(0, 10, 0.7),
            "TimeMajor": not time,
        }
        inner = [self.like(hidden, (0,)) for _ in range(5)]
        y = self.like(hidden, (*x.shape[:2], width))
        return Op(
            name, inputs, y, "UnidirectionalSequenceLSTMOptions", options, intermediates=inner
        )

    def svdf(self, name, x):
        x, (rank, units, memory) = self.tensor(x.shape[2:]), self.random.integers(1, 5, 3)
        dtype = self.pick(np.int16, np.int8 if self.micro else np.int16)
        features, unit = (
            self.stored((rank * units, x.shape[1]), self.scale()),
            1 if dtype == np.int16 else 256,
        )
        times = self.stored((rank * units, memory), self.scale() / 256, dtype)
        times.content >>= 3 * (dtype == np.int16)
        scale = x.scale[0] * features.scale[0] * unit * self.pick(1, 2, self.random.uniform(1, 3))
        state = replace(
            self.tensor((x.shape[0], rank * units * memory), scale, dtype=dtype), variable=True
        )
        product = float(np.float32(scale) * np.float32(times.scale[0]))
        bias = Tensor(self.random.integers(-9999, 9999, units, np.int32), (product,), constant=True)
        y = self.tensor((x.shape[0], units), product * (2**19 if unit == 1 else 2**7))
        options = {"Rank": rank, "FusedActivationFunction": 1}
        return Op(name, [x, features, times, bias, state], y, "SVDFOptions", options)

    def pool(self, name, x):
        options, (rows, columns), positions = self.window(x, dilates=False)
        options |= {"FilterHeight": rows, "FilterWidth": columns}
        return Op(name, [x], self.like(x, (*positions, x.shape[3])), "Pool2DOptions", options)

    def mean(self, name, x):
        axes = self.pick([1, 2], self.random.permutation(4)[: self.between(1, 3)].tolist())
        keeps = self.pick(False, True)
        shape = x.content.sum(tuple(axes), keepdims=keeps).shape
        y = self.pick(self.like(x, shape), self.tensor(shape, x.scale[0] * self.scale() * 16))
        y = self.like(x, shape) if name.startswith("REDUCE") else y
        y = self.tensor(shape, x.scale[0] * self.pick(2, 6, 7.3)) if name == "SUM" else y
        axes = constant([axis - self.pick(0, 0, 4) for axis in axes])
        return Op(name, [x, axes], y, "ReducerOptions", {"KeepDims": keeps})

    def arg_max(self, name, x):
        axis, wide = self.between(-4, 3), not self.micro and self.pick(False, True)
        y = Tensor(x.content.argmax(axis).astype(np.int64 if wide else np.int32), (), ())
        return Op(
            name,
            [x, constant([axis])],
            y,
            f"Arg{name[4:].title()}Options",
            {"OutputType": 4 if wide else 2},
        )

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
        dtype = self.dtype
        if name == "QUANTIZE":
            dtype = self.pick(
                np.int8,
                np.int16 if dtype == np.int16 else np.uint8,
                np.int16 if self.low else np.int8,
            )
            scale *= 256.0 ** (x.content.itemsize - np.dtype(dtype).itemsize)
        return Op(name, [x], self.tensor(x.shape, scale, dtype=dtype))

    def squashing(self, name, x):
        if self.dtype == np.int16:
            options = ("SoftmaxOptions", {"Beta": self.pick(1, 0.3)}) if name == "SOFTMAX" else ()
            return Op(name, [x], self.tensor(x.shape, 2**-15), *options)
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
        Maker.binary: "ADD SUB MUL MAXIMUM MINIMUM SQUARED_DIFFERENCE",
        Maker.prelu: "PRELU",
        Maker.transposed: "TRANSPOSE_CONV",
        Maker.matmul: "BATCH_MATMUL",
        Maker.resize: "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
        Maker.strided_slice: "STRIDED_SLICE",
        Maker.slice: "SLICE",
        Maker.split: "SPLIT SPLIT_V UNPACK",
        Maker.pack: "PACK",
        Maker.repeating: "TILE BROADCAST_TO REVERSE_V2",
        Maker.gather: "GATHER EMBEDDING_LOOKUP",
        Maker.mirror_pad: "MIRROR_PAD",
        Maker.blocks: "SPACE_TO_DEPTH DEPTH_TO_SPACE SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND",
        Maker.curve: "ABS ELU EXP GELU HARD_SWISH L2_NORMALIZATION LEAKY_RELU LOG RSQRT",
        Maker.lstm: "UNIDIRECTIONAL_SEQUENCE_LSTM",
        Maker.svdf: "SVDF",
        Maker.pool: "MAX_POOL_2D AVERAGE_POOL_2D",
        Maker.mean: "MEAN SUM REDUCE_MAX REDUCE_MIN",
        Maker.arg_max: "ARG_MAX ARG_MIN",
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


_ONLY_INT8 = "ELU LOG UNIDIRECTIONAL_SEQUENCE_LSTM SVDF"
LACKING = {
    "tflite-micro": "EXP GELU LOG RELU_0_TO_1 RELU_N1_TO_1 TILE",
    np.uint8: f"{_ONLY_INT8} ABS BATCH_MATMUL EXP RSQRT SQUARED_DIFFERENCE",
    np.int16: f"{_ONLY_INT8} ARG_MAX ARG_MIN DEPTH_TO_SPACE EMBEDDING_LOOKUP HARD_SWISH "
    "L2_NORMALIZATION RELU_0_TO_1 RELU_N1_TO_1 SPACE_TO_DEPTH",
    ("tflite-micro", np.int16): "BATCH_TO_SPACE_ND GATHER MIRROR_PAD REDUCE_MAX REDUCE_MIN "
    "RESIZE_BILINEAR SPACE_TO_BATCH_ND",
    ("litert", np.int16): "SQUARED_DIFFERENCE",
    ("xnnpack", np.int16): "SQUARED_DIFFERENCE",
}


def operators(match, dtype=np.int8):
    lacking = " ".join(LACKING.get(key, "") for key in (match, dtype, (match, dtype))).split()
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


@st.composite
def models(draw, match, names=None, max_operators=6):
    """Softmax and float tensors come only at the graph's edges."""
    dtype = draw(st.sampled_from([np.int8, np.int16, np.uint8][: 2 + (match != "tflite-micro")]))
    known = st.sampled_from(names or operators(match, dtype))
    chosen = draw(st.lists(known, min_size=1, max_size=max_operators))
    return build(match, chosen, draw(st.integers(0, 2**32)), dtype, draw(st.booleans()))


def assert_agrees(path, model, match, runs_on=None):
    """Exactly, or within the bound of a caveat."""
    path.write_bytes(model.content)
    graph = read_model(path, match=match)
    given = [
        model.inputs,
        *({n: np.roll(x, k) for n, x in model.inputs.items()} for k in (1, 2) if graph.state),
    ]
    inputs = {
        n: graph.stored[n].inward(np.stack([frame[n] for frame in given]), graph.shapes[n])
        for n in model.inputs
    }
    runs = iter(runtime.run(path, runs_on or match, given))
    twice = {n.inputs[0] for n in graph.nodes if n.layer.kind == "mul" or len(n.inputs) == 2}

    def frame(sources):
        real = next(runs).tensors
        hidden = twice if "xnnpack" in (match, runs_on) else set()
        assert set(graph.stored) - hidden <= set(real)
        return graph.propagate(sources, partial(step, real))

    def step(real, node, operands):
        ours = evaluate_node(node, operands, 1).reshape(1, *graph.shapes[node.output])
        if not (stored := graph.stored.get(node.output)) or stored.key not in real:
            return ours
        mine, theirs = stored.outward(ours)[0], real[stored.key]
        assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype), f"{model}, {node}"
        gaps = np.abs(mine.astype(np.float64) - theirs)
        assert gaps.max() <= node.bound, (
            f"{model}, {node}: {np.count_nonzero(gaps)} of {gaps.size} differ"
        )
        return stored.inward(theirs[None], graph.shapes[node.output])

    graph.over_frames(inputs, frame)
    return graph
