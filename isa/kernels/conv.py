"""The plain kernel for convolutions and linear layers: one thread for each output element."""

import math

import numpy as np

from bittrue.golden.ops.weighted import Conv2d
from bittrue.golden.quant.packing import pack
from bittrue.isa.builder import Word
from bittrue.isa.kernels.plan import KernelPlan, LayerBuilder, plain
from bittrue.isa.kernels.weighted import HasWeights, Weighted
from bittrue.isa.kernels.window import each_tap, first_input, in_runs, unravel


class _Weights:
    """One output channel's view of the weights.

    They are stored [row][column][input][output] and packed along the outputs. Neighbouring
    threads then read neighbouring bytes, each always wants the same bits of its byte, and a
    depthwise layer packs as tightly as any other.
    """

    def __init__(self, k: LayerBuilder, conv: Conv2d, channel: Word) -> None:
        packed = pack(np.moveaxis(conv.weights, 0, -1), conv.weight_bits).view(np.int8)
        self._k = k
        self._array = k.table("w", packed)
        self._pitch: int = packed.shape[-1]
        self._bits = conv.weight_bits
        self._byte, slot = divmod(channel, 8 // self._bits)
        self._bits_above = 32 - self._bits - slot * self._bits
        self._zero_point = k.per_channel("w_zero_point", conv.weight_zero_point, channel)

    def load(self, first: Word, length: int) -> list[Word]:
        """Load a run of the channel's weights, and subtract their zero point."""
        index = self._byte + first * self._pitch
        codes = self._k.load_run(self._array, index, length, self._pitch)
        if self._bits < 8:
            codes = [code << self._bits_above >> (32 - self._bits) for code in codes]
        return [code - self._zero_point for code in codes]


@plain.register
def _weighted(layer: HasWeights) -> KernelPlan:
    weighted = Weighted(layer)
    conv = weighted.conv
    depth = conv.weights.shape[-1]
    k = LayerBuilder(layer.kind, threads=math.prod(conv.output_shape))
    x, y = weighted.buffers(k)
    with k.each_thread() as index:
        image, row, column, channel = unravel(index, conv.output_shape)
        weights = _Weights(k, conv, channel)
        group_start = first_input(conv, channel)
        total = k.variable("sum", k.per_channel("bias", conv.bias, channel))

        with each_tap(k, conv.window, image, row, column) as (tap, pixel):
            x_start, w_start = pixel * conv.input_shape[-1] + group_start, tap * depth

            def accumulate(first: Word, length: int) -> None:
                inputs = k.load_run(x, x_start + first, length)
                factors = weights.load(w_start + first, length)
                for value, weight in zip(inputs, factors, strict=True):
                    total.accumulate(value - conv.input_zero_point, weight)

            in_runs(k, depth, accumulate)

        k.store(y, index, weighted.output(k, total, channel))
    return k.plan()
