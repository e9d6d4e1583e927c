"""What a block computes: its layer, with the run-time operands in place of the constants."""

from bittrue.golden.ops.blocks import Array, Block
from bittrue.golden.reference.dispatch import evaluate, exact_sums


@evaluate.register
def _block(block: Block, *operands: Array) -> Array:
    layer, x = block.bound(operands)
    return exact_sums(layer, x) if block.raw else evaluate(layer, x)
