"""More steps for the random ONNX models: data movement, float operators and attention."""

import math

import numpy as np

from support.onnx_cnn_steps import activation, image, lowest, pick


def sized(x, select):
    return select(np.zeros(x.shape)).shape


def some_axes(w, x):
    return sorted({int(n) for n in w.rng.integers(len(x.shape), size=2)})


def planar(w, x, block=1):
    """An NCHW image whose channels, rows and columns `block` divides."""
    if len(x.shape) != 4:
        shape = (1, 1, 1, *x.shape)[-4:] if len(x.shape) < 4 else (1, 1, 1, math.prod(x.shape))
        x = w.move("Reshape", x, shape, [w.constant(shape)])
    repeats = [1, *(block if size % block else 1 for size in x.shape[1:])]
    return w.move("Tile", x, sized(x, lambda z: np.tile(z, repeats)), [w.constant(repeats)])


def reals(w, shape, low=-2, high=2):
    return w.constant(w.rng.uniform(low, high, shape).astype(np.float32))


def broadcasting(w, x):
    return [pick(w, size, 1) for size in x.shape][pick(w, 0, 1, len(x.shape)) :]


def sliced(w, x):
    axis, step = int(w.rng.integers(len(x.shape))), pick(w, 1, 1, 2, -1, -2)
    start, end = int(w.rng.integers(x.shape[axis])), step * 10**6
    shape = sized(x, lambda z: z.swapaxes(0, axis)[start::step].swapaxes(0, axis))
    return w.move("Slice", x, shape, [w.constant([n]) for n in (start, end, axis, step)])


def split(w, x):
    axis = int(np.argmax(x.shape))
    if x.shape[axis] < 2:
        return x
    first = int(w.rng.integers(1, x.shape[axis]))
    source = w.real(x) if w.form == "qdq" else x.name
    names = [w.node("Split", [source, w.constant([first, x.shape[axis] - first])], axis=axis)]
    names.append(names[0] + "b")
    w.nodes[-1].output.append(names[1])
    parts = [w.quantize(n, x) if w.form == "qdq" else w.named(x, n) for n in names[::-1]]
    return w.operator("Concat", parts, w.value(x.shape), axis=axis)


def repeat(w, x):
    if pick(w, False, True):
        repeats = [pick(w, 1, 1, 2) for _ in x.shape]
        return w.move("Tile", x, sized(x, lambda z: np.tile(z, repeats)), [w.constant(repeats)])
    sizes = [2] * (len(x.shape) < 4) + [3 if size == 1 else pick(w, 1, size) for size in x.shape]
    return w.move("Expand", x, np.broadcast_shapes(x.shape, tuple(sizes)), [w.constant(sizes)])


def gather(w, x):
    axis = int(w.rng.integers(len(x.shape)))
    shape = pick(w, (2,), (11,), (2, 2) if len(x.shape) < 4 else (3,), () if x.shape[1:] else (1,))
    indices = w.rng.integers(-x.shape[axis], x.shape[axis], shape)
    return w.move(
        "Gather", x, sized(x, lambda z: z.take(indices, axis)), [w.constant(indices)], axis=axis
    )


def blocks(w, x):
    if pick(w, False, True):
        x = planar(w, x, 2)
        n, c, h, k = x.shape
        return w.between("SpaceToDepth", [x], w.value((n, 4 * c, h // 2, k // 2)), blocksize=2)
    x = planar(w, x)
    n, c, h, k = x.shape
    x = w.move("Tile", x, (n, 4 * c, h, k), [w.constant([1, 4, 1, 1])])
    x = w.operator("Mul", [x, w.stored(w.codes((4 * c, 1, 1)))], w.value(x.shape, 4 * x.scale))
    mode = pick(w, "DCR", "CRD")
    return w.between(
        "DepthToSpace", [x], w.value((n, c, 2 * h, 2 * k), x.scale), blocksize=2, mode=mode
    )


def pad_with_copies(w, x):
    mode = pick(w, "reflect", "edge", "wrap", "constant")
    sides = np.array([[w.rng.integers(min(size, 3)) for size in x.shape] for _ in range(2)])
    sides[0] *= -1 if mode == "constant" else 1
    shape = (sides.sum(0) + x.shape).tolist()
    return w.between("Pad", [x], w.value(shape, x.scale), [w.constant(sides.ravel())], mode=mode)


def resize(w, x):
    x, mode = planar(w, x), pick(w, "nearest", "linear")
    scales = np.float32(
        [1, 1, *(pick(w, 1, 2, 2, 3, 1.7, 0.6 if n > 1 else 2) for n in x.shape[2:])]
    )
    shape = [int(float(scale) * size) for scale, size in zip(scales, x.shape, strict=True)]
    extra = pick(w, ["", w.constant(scales)], ["", "", w.constant(shape)])
    places = pick(w, "half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    nearest = pick(w, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    return w.move(
        "Resize",
        x,
        shape,
        extra,
        mode=mode,
        coordinate_transformation_mode=places,
        nearest_mode=nearest,
    )


def conv_transpose(w, x):
    x = image(w, x)
    rank, group = len(x.shape) - 2, pick(w, 1, x.shape[1])
    kernel, strides, dilations = (w.rng.integers(1, top, rank) for top in (5, 4, 3))
    extra, reach = w.rng.integers(strides), (kernel - 1) * dilations + 1
    pads = w.rng.integers((reach + 1) // 2, size=(2, rank))
    sizes = (np.array(x.shape[2:]) - 1) * strides + reach + extra - pads.sum(0)
    padding = pick(w, {"pads": pads.ravel().tolist()}, {"output_shape": sizes.tolist()})
    outputs, dtype = pick(w, 1, 3), pick(w, np.int8, np.uint8)
    scale = w.rng.uniform(0.004, 0.01, pick(w, (), (outputs,)))
    weights = w.stored(
        w.codes((x.shape[1], outputs, *kernel), dtype), scale, w.codes(scale.shape, dtype)
    )
    y = w.value((x.shape[0], group * outputs, *sizes.tolist()), 3 * x.scale)
    window = {"strides": strides, "dilations": dilations, "output_padding": extra}
    window = {name: values.tolist() for name, values in window.items()}
    return w.between(
        "ConvTranspose", [x, weights], y, [reals(w, y.shape[1])], group=group, **window, **padding
    )


CURVES = ["Abs", "Cos", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "Log"]
CURVES += [
    "LeakyRelu",
    "Mish",
    "Neg",
    "Reciprocal",
    "Round",
    "Sign",
    "Sin",
    "Softplus",
    "Sqrt",
    "Ceil",
]


def curve(w, x):
    kind = pick(w, *CURVES, "LeakyRelu")
    if kind == "LeakyRelu":
        return w.operator(kind, [x], w.value(x.shape), alpha=0.2)
    return w.between(kind, [x], w.value(x.shape))


def arithmetic(w, x):
    kind, shape = (
        pick(w, "Sub", "Div", "Max", "Min", "PRelu", "Pow", "Add", "Mul"),
        broadcasting(w, x),
    )
    if kind == "Pow":
        return w.between(
            kind, [x], w.value(x.shape, 0.1), [w.constant(np.float32(pick(w, 2, 3, 0.5)))]
        )
    makers = [lambda: w.real(w.input(shape or [1])), lambda: w.real(w.stored(w.codes(shape)))]
    makers *= kind != "Div" or w.bits == 8  # a divisor near 0 would leave no bound
    other = pick(w, lambda: reals(w, shape, pick(w, -2, 0.5) if makers else 0.5), *makers)()
    return w.quantize(w.node(kind, [w.real(x), other]), w.value(x.shape, 2 * x.scale))


def batch_norm(w, x):
    x = image(w, x)
    statistics = [reals(w, x.shape[1], low) for low in (-2, -2, -2, 0.3)]
    return w.between("BatchNormalization", [x], w.value(x.shape), statistics)


def reduction(w, x):
    kind, axes = pick(w, "Max", "Min", "Sum", "L1", "L2", "SumSquare"), some_axes(w, x)
    keep = len(axes) == len(x.shape) or pick(w, False, True)
    shape = sized(x, lambda z: z.sum(tuple(axes), keepdims=keep))
    y = w.value(shape, x.scale * {"Max": 1, "Min": 1, "SumSquare": 100}.get(kind, 8))
    return w.between(f"Reduce{kind}", [x], y, [w.constant(axes)], keepdims=int(keep))


def normalization(w, x):
    kind, axis = pick(w, "Layer", "Lp", "Instance"), int(w.rng.integers(len(x.shape)))
    if kind == "Lp":
        return w.between("LpNormalization", [x], w.value(x.shape, 1 / 128), axis=axis)
    x = image(w, x) if kind == "Instance" else x
    shape, axes = (x.shape[1], {}) if kind == "Instance" else (x.shape[axis:], {"axis": axis})
    return w.between(
        f"{kind}Normalization", [x], w.value(x.shape), [reals(w, shape), reals(w, shape)], **axes
    )


def spelled_out_norm(w, x):
    """As exporters write it, with or without the conversions that quantize_static puts in."""
    real, axes, style = w.real(x), w.constant([-1]), pick(w, "float", "quantized", "l2")
    if style == "l2":
        norm = w.node("Clip", [w.node("ReduceL2", [real, axes]), w.constant(np.float32(1e-12))])
        divisor = w.node("Expand", [norm, w.constant(x.shape)])
        return w.quantize(w.node("Div", [real, divisor]), w.value(x.shape, 1 / 128))
    centered = w.node("Sub", [real, w.node("ReduceMean", [real, axes])])
    variance = w.node("ReduceMean", [w.node("Pow", [centered, w.constant(np.float32(2))]), axes])
    if style == "quantized":
        variance = w.real(w.quantize(variance, w.value((), 30 * x.scale**2, lowest(w))))
    root = w.node("Sqrt", [w.node("Add", [variance, w.constant(np.float32(1e-3))])])
    return w.quantize(w.node("Div", [centered, root]), w.value(x.shape))


def attention(w, x):
    x = activation(w, image(w, x))
    order = [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]
    keys = w.move("Transpose", activation(w, x), [x.shape[n] for n in order], perm=order)
    scores = w.operator("MatMul", [activation(w, x), keys], w.value((*x.shape[:-1], x.shape[-2])))
    shares = w.operator("Softmax", [scores], w.value(scores.shape, 1 / 256, lowest(w)), axis=-1)
    # Halved, as onnxruntime's sums of uint8 x int8 products saturate on some CPUs.
    stored = w.stored(w.weights((1, x.shape[-2], 3), w.dtype))
    values = pick(w, lambda: activation(w, x), lambda: stored)()
    return w.operator("MatMul", [shares, values], w.value((*x.shape[:-1], values.shape[-1])))


def float_run(w, x):
    """Float operators in a row after a Conv, as when only its inputs are quantized."""
    x = image(w, x)
    channels, ones = x.shape[1], [1] * len(x.shape[2:])
    weights = w.stored(w.weights((channels, channels, *ones)), 0.003, np.int8(0))
    y = w.node("Conv", [w.real(x), w.real(weights), reals(w, channels)])
    same = [0] * 2 * len(x.shape)
    for _ in range(pick(w, 1, 2, 3)):
        y = pick(
            w,
            lambda y: w.node(pick(w, "Relu", "Sigmoid", "Tanh", "HardSwish", "Gelu", "Abs"), [y]),
            lambda y: w.node(pick(w, "Add", "Sub", "Mul", "Max", "Min"), [y, w.real(x)]),
            lambda y: w.node(pick(w, "Add", "Div", "PRelu"), [y, reals(w, [channels, *ones], 1)]),
            lambda y: w.node("Mul", [y, w.node("Sigmoid", [y])]),
            lambda y: w.node("Sub", [y, w.node("GlobalAveragePool", [y])]),
            lambda y: w.node(
                pick(w, "MaxPool", "AveragePool"),
                [y],
                kernel_shape=[3] * len(ones),
                pads=[1, 1] * len(ones),
            ),
            lambda y: w.node("Pad", [y, w.constant(same)]),
            lambda y: w.node(
                "Slice",
                [
                    w.node("Concat", [w.real(x), y, reals(w, x.shape)], axis=1),
                    *(w.constant([n]) for n in (1, 3 * channels, 1, 3)),
                ],
            ),
        )(y)
    if pick(w, False, True):
        w.float_output(y)
    return w.quantize(y, w.value(x.shape, 0.1))


STEPS = [sliced, split, repeat, gather, blocks, pad_with_copies, resize, conv_transpose, curve]
STEPS += [arithmetic, batch_norm, reduction, normalization, spelled_out_norm, attention, float_run]
