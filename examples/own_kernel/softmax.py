"""A row softmax in Triton. It has one bug, which docs/tutorials/kernel.md finds and fixes."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(x, y, columns, block: tl.constexpr):
    column = tl.arange(0, block)
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, mask=column < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + at, powers / tl.sum(powers))


x = torch.randn(4, 100, device="cuda")
y = torch.empty_like(x)
softmax[(4,)](x, y, 100, block=128)
torch.testing.assert_close(y, torch.softmax(x, dim=1))
print("the softmax is right")
