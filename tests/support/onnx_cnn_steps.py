"""Steps of the random ONNX models: the layers of a plain convolutional network."""

import math
from dataclasses import replace

import numpy as np


def pick(w, *choices):
    return choices[w.rng.integers(len(choices))]


def image(w, x):
    if len(x.shape) in (3, 4):
        return x
    size = math.prod(x.shape)
    shape = (1, 1, 1, size) if size % 2 else (1, 2, 1, size // 2)
    return w.move("Reshape", x, shape, [w.constant(shape)])


def window(w, x, pool, dilates):
    """Attributes, and the output's spatial sizes."""
    mode = pick(w, "NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    ceil, same, rows = pool and pick(w, 0, 1), mode.startswith("SAME"), []
    for size in x.shape[2:]:
        kernel, stride = min(pick(w, 1, 2, 3), size), pick(w, 1, 1, 2, 3)
        stride = min(stride, kernel + (not pool)) if same else stride  # larger ones are refused
        dilation = pick(w, 1, 2) if dilates and not same and size >= 2 * kernel else 1
        before, after = (int(w.rng.integers(kernel)) * (mode == "NOTSET") for _ in range(2))
        room = (size + before + after - (kernel - 1) * dilation - 1) / stride
        count = math.ceil(size / stride) if same else (math.ceil if ceil else int)(room) + 1
        if ceil and (math.ceil(room) * stride >= size + before or (same and room % 1)):
            return window(w, x, pool, dilates)  # onnxruntime infers one shape and computes another
        rows.append((kernel, stride, dilation, before, after, count))
    kernel, strides, dilations, before, after, sizes = zip(*rows, strict=True)
    attributes = {"kernel_shape": kernel, "strides": strides}
    attributes |= {"pads": before + after} if mode == "NOTSET" else {"auto_pad": mode}
    attributes |= {"dilations": dilations} if dilates else {}
    return attributes | ({"ceil_mode": ceil} if pool else {}), sizes


def weighted(w, kind, x, weights_shape, axis, shape, **attributes):
    dtype = pick(w, np.int8, w.dtype if w.bits == 8 else np.uint8)
    channels = weights_shape[axis]
    per_channel = pick(w, (), (channels,))
    scale = w.rng.uniform(0.004, 0.01, per_channel).astype(np.float32)
    zero = np.full(per_channel, w.codes((), dtype) if dtype == np.uint8 else 0, dtype)
    weights = w.stored(w.weights(weights_shape, dtype), scale, zero, axis)
    bias = None
    if kind != "MatMul" and pick(w, True, True, False):
        codes = w.rng.integers(-9000, 9000, channels).astype(np.int32)
        bias = w.stored(
            codes << w.bits - 8,
            x.scale * scale / 2 ** (w.bits - 8),
            np.zeros(per_channel, np.int32),
            0,
        )
    y = w.value(
        shape, x.scale * w.rng.uniform(0.7, 2) * (math.prod(weights_shape) / channels) ** 0.5
    )
    return w.operator(kind, [x, weights], y, bias, **attributes)


def conv(w, x):
    x = image(w, x)
    attributes, sizes = window(w, x, pool=False, dilates=True)
    group = pick(w, 1, x.shape[1], 2 - x.shape[1] % 2)
    outputs = group * pick(w, 1, 2, 3)
    kernel = (outputs, x.shape[1] // group, *attributes["kernel_shape"])
    shape = (x.shape[0], outputs, *sizes)
    return weighted(w, "Conv", x, kernel, 0, shape, group=group, **attributes)


def gemm(w, x):
    x, a, b, outputs = flatten(w, x), pick(w, 0, 0, 1), pick(w, 0, 1), pick(w, 1, 4, 7)
    kernel = (outputs, x.shape[1 - a]) if b else (x.shape[1 - a], outputs)
    alpha = pick(w, 1.0, 0.7) if w.form == "qoperator" else 1.0
    shape = (x.shape[a], outputs)
    return weighted(w, "Gemm", x, kernel, 1 - b, shape, transA=a, transB=b, alpha=alpha)


def mat_mul(w, x):
    y = weighted(w, "MatMul", x, (x.shape[-1], 5), 1, (*x.shape[:-1], 5))
    return w.operator("Add", [y, w.stored(w.codes(5))], w.value(y.shape))


def binary(w, x):
    shape = [pick(w, size, size, 1) for size in x.shape][pick(w, 0, 0, 1) :]
    other = pick(w, lambda: w.input(shape or [1]), lambda: w.stored(w.codes(shape)), lambda: x)()
    kind = pick(w, "Add", "Mul")
    y = w.value(x.shape, w.rng.uniform(0.5, 2) * x.scale * (2 if kind == "Add" else 4))
    return w.operator(kind, pick(w, [x, other], [other, x]), y)


def max_pool(w, x):
    x = image(w, x)
    attributes, sizes = window(w, x, pool=True, dilates=True)
    return w.move("MaxPool", x, (*x.shape[:2], *sizes), **attributes)


def average_pool(w, x):
    x = image(w, x)
    attributes, sizes = window(w, x, pool=True, dilates=False)
    y = w.value((*x.shape[:2], *sizes), x.scale * pick(w, 1, 0.83))
    # An int8 QDQ pool may stay in float, where counting the padding of ceil_mode is refused.
    is_refused = attributes.get("ceil_mode") and w.form == "qdq" and w.dtype == np.int8
    counts_padding = int(pick(w, 0, 1) and not is_refused)
    return w.operator("AveragePool", [x], y, count_include_pad=counts_padding, **attributes)


def global_pool(w, x):
    x = image(w, x)
    shape = (*x.shape[:2], *[1] * len(x.shape[2:]))
    if kind := pick(w, "GlobalAveragePool", "GlobalAveragePool", None):
        return w.operator(kind, [x], w.value(shape, x.scale * pick(w, 1, 0.83)))
    return w.between("GlobalMaxPool", [x], w.value(shape))


def reduce_mean(w, x):
    axes = sorted({int(n) for n in w.rng.integers(len(x.shape), size=2)})
    keep = len(axes) == len(x.shape) or pick(w, False, True)
    shape = np.zeros(x.shape).sum(tuple(axes), keepdims=keep).shape
    y = w.value(shape, x.scale * pick(w, 1, 0.83))
    return w.between("ReduceMean", [x], y, [w.constant(axes)], keepdims=int(keep))


def pad(w, x):
    sides = w.rng.integers(0, 2, (2, len(x.shape)))
    fill = np.float32(pick(w, 0, 0.4)) if w.form == "qdq" else w.codes()
    extra = [w.constant(sides.ravel()), w.constant(fill)]
    return w.move("Pad", x, (sides.sum(0) + x.shape).tolist(), extra)


def flatten(w, x):
    axis = int(w.rng.integers(len(x.shape) + 1))
    return w.move("Flatten", x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])), axis=axis)


def reshape(w, x):
    if 1 in x.shape and len(x.shape) > 1:
        axis = x.shape.index(1)
        return w.move("Squeeze", x, x.shape[:axis] + x.shape[axis + 1 :], [w.constant([axis])])
    if len(x.shape) < 3:
        return w.move("Unsqueeze", x, (*x.shape, 1), [w.constant([-1])])
    return w.move("Reshape", x, (x.shape[0], math.prod(x.shape[1:])), [w.constant([0, -1])])


def transpose(w, x):
    order = w.rng.permutation(len(x.shape)).tolist()
    return w.move("Transpose", activation(w, x), [x.shape[n] for n in order], perm=order)


def concat(w, x):
    axis = int(w.rng.integers(-len(x.shape), len(x.shape)))
    parts = [x, activation(w, x), w.stored(w.codes(x.shape))][: pick(w, 2, 3)]
    shape = np.concatenate([np.zeros(x.shape)] * len(parts), axis).shape
    return w.operator("Concat", parts, pick(w, w.value(shape), replace(x, shape=shape)), axis=axis)


def activation(w, x):
    kind = pick(w, "Relu", "Clip", "Tanh", "Sigmoid")
    if kind == "Sigmoid":
        return w.operator(kind, [x], w.value(x.shape, 1 / pick(w, 255, 256), lowest(w)))
    bounds = [w.constant(np.float32(bound)) for bound in (-1, 1.3) if kind == "Clip"]
    return w.between(kind, [x], w.value(x.shape), bounds)


def softmax(w, x):
    y = w.value(x.shape, 1 / pick(w, 255, 256, 300), lowest(w))
    return w.operator("Softmax", [x], y, axis=int(w.rng.integers(-len(x.shape), len(x.shape))))


def requantize(w, x):
    """A second pair of conversions, perhaps behind an operator that only moves values."""
    real, between = w.real(x), pick(w, None, None, None, "Identity", "Relu", "Reshape")
    if between:
        real = w.node(between, [real, *[w.constant(x.shape)] * (between == "Reshape")])
    zero = w.dtype(int(lowest(w)) + (pick(w, 1, 128, w.rng.integers(1, 255)) << w.bits - 8))
    return w.quantize(real, pick(w, x, w.value(x.shape, zero=zero), w.value(x.shape, zero=zero)))


def residual(w, x):
    """A tensor with two readers, which keeps onnxruntime from making it uint8."""
    x = image(w, x)
    kernel = (x.shape[1], x.shape[1], *[1] * len(x.shape[2:]))
    y = weighted(w, "Conv", x, kernel, 0, x.shape)
    return w.operator("Add", pick(w, [x, y], [y, x]), w.value(x.shape, 2 * x.scale))


def lowest(w):
    return w.dtype(np.iinfo(w.dtype).min)


STEPS = [conv, gemm, mat_mul, binary, max_pool, average_pool, global_pool, reduce_mean, pad]
STEPS += [flatten, reshape, transpose, concat, activation, softmax, requantize, residual]
