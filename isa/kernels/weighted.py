"""A layer with weights as every convolution kernel sees it: its products, and what it stores."""

from functools import cached_property

from bittrue.golden.ops.weighted import Conv2d, Linear, RawSums
from bittrue.golden.quant.rounding import Requant
from bittrue.isa.builder import Word
from bittrue.isa.ir import Array, Element
from bittrue.isa.kernels.plan import LayerBuilder
from bittrue.isa.kernels.requant import cheapest, requantise

HasWeights = Conv2d | Linear | RawSums


class Weighted:
    def __init__(self, layer: HasWeights) -> None:
        self.name, self.is_raw = layer.kind, isinstance(layer, RawSums)
        self.conv = (layer.layer if isinstance(layer, RawSums) else layer).as_conv()

    def buffers(self, k: LayerBuilder) -> tuple[Array, Array]:
        """Declare x and y."""
        output = Element.INT32 if self.is_raw else Element.INT8
        return k.array("x", Element.INT8), k.array("y", output, writable=True)

    def output(self, k: LayerBuilder, total: Word, channel: Word) -> Word:
        """Turn a sum into the value to store."""
        if self.is_raw:
            return total
        conv = self.conv
        return requantise(k, total, channel, self._requant, conv.output_zero_point, conv.clamp)

    @cached_property
    def _requant(self) -> Requant:
        conv = self.conv
        return cheapest(conv.requant, conv.sum_range(), conv.output_zero_point, conv.clamp)
