"""Convert ONNX's window attributes to a window over an NHWC image. A 1-D signal is one row."""

from collections.abc import Sequence

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.importers.onnx.builder import Sizes
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.ops.base import checked_shape
from bittrue.golden.ops.window import Window, same_padding

# Where SAME leaves more pixels than this unread, onnxruntime may start inside the image.
CROPS_BEYOND = {"SAME_UPPER": 1, "SAME_LOWER": 2}


def image_shape(shape: Sizes) -> Sizes:
    if len(shape) not in (3, 4):
        raise InputError(f"only 1-D and 2-D windows are supported, not an input of shape {shape}")
    return shape[0], *_pair(shape[2:], 1), shape[1]


def output_shape(shape: Sizes, channels: int, window: Window) -> Sizes:
    return shape[0], channels, *window.output[4 - len(shape) :]


def window_of(op: Operator, shape: Sizes, kernel: Sequence[int]) -> Window:
    return Window.over(*_geometry(op, shape, kernel, op.attributes.get("ceil_mode", 0)))


def transposed(op: Operator, shape: Sizes, kernel: Sequence[int]) -> dict[str, Sizes]:
    """Return a ConvTranspose's stride, dilation, output size, and how much its start is cropped."""
    rank, get = len(shape) - 2, op.attributes.get
    strides, dilations = (np.array(get(name, [1] * rank)) for name in ("strides", "dilations"))
    before, after = np.reshape(get("pads", [0] * 2 * rank), (2, rank))
    if list(get("kernel_shape", kernel)) != list(kernel):
        raise InputError(f"kernel_shape differs from the weights' {tuple(kernel)}")
    full = (np.array(shape[2:]) - 1) * strides + (np.array(kernel) - 1) * dilations + 1
    full += get("output_padding", 0)
    size, mode = full - before - after, get("auto_pad", "NOTSET")
    if "pads" in op.attributes and mode != "NOTSET":
        raise InputError("it has both pads and auto_pad")
    if "output_shape" in op.attributes or mode in CROPS_BEYOND:
        size = np.array(get("output_shape", np.minimum(strides * shape[2:], full)))[-rank:]
        before = (np.maximum(full - size, 0) + (mode != "SAME_UPPER")) // 2
    checked_shape("the output's size", size)
    sizes = {"stride": strides, "dilation": dilations, "size": size}
    return {
        "cropped": _pair(before.tolist(), 0),
        **{k: _pair(v.tolist(), 1) for k, v in sizes.items()},
    }


def overhangs(op: Operator, shape: Sizes, window: Window) -> bool:
    """Whether ceil_mode added windows that reach beyond the padding."""
    *_, sides = _geometry(op, shape, op.attributes["kernel_shape"], ceil_mode=False)
    return sides != window.sides


def _geometry(
    op: Operator, shape: Sizes, kernel: Sequence[int], ceil_mode: bool
) -> tuple[Sizes, Sizes, Sizes, Sizes, Sizes]:
    image, rank = image_shape(shape)[1:3], len(shape) - 2
    strides, dilations = (op.attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads = op.attributes.get("pads", [0] * 2 * rank)
    if not len(kernel) == len(strides) == len(dilations) == len(pads) / 2 == rank:
        raise InputError(f"its kernel, strides, dilations and pads must be for {rank} axes")
    if min(strides) < 1:
        raise InputError(f"strides must be positive, not {strides}")
    kernel, strides, dilations = (_pair(sizes, 1) for sizes in (kernel, strides, dilations))
    mode = op.attributes.get("auto_pad", "NOTSET")
    padding = []
    for axis, (size, stride) in enumerate(zip(image, strides, strict=True)):
        reach = (kernel[axis] - 1) * dilations[axis] + 1
        before, after = _pair(pads[:rank], 0)[axis], _pair(pads[rank:], 0)[axis]
        if mode != "NOTSET":
            before, after = (0, 0) if mode == "VALID" else same_padding(size, reach, stride)
        if mode in CROPS_BEYOND and reach != kernel[axis]:
            raise InputError(
                f"auto_pad={mode} with dilations is not supported: "
                "onnxruntime refuses such a Conv, and pads such a pool as if it had none"
            )
        if mode == "SAME_LOWER":
            before, after = after, before
        unread = (size - 1) % stride + 1 - reach
        if unread > CROPS_BEYOND.get(mode, unread):
            raise InputError(
                f"auto_pad={mode} with stride {stride} over a window of {reach} is not supported: "
                "onnxruntime may crop the input"
            )
        if ceil_mode:
            overhang = -(before + size + after - reach) % stride
            last_start = size + after + overhang - reach
            after += overhang if last_start < size else 0
        padding += [before, after]
    return image, tuple(kernel), strides, dilations, tuple(padding)


def _pair(sizes: Sequence[int], fill: int) -> Sizes:
    return (fill, *sizes)[-2:]
