"""A Triton program: for each size in its input, prints the CPU time of a checked fp16 matmul."""

import os
import sys
import time

import torch
import triton
import triton.language as tl

TILE, DEPTH = 64, 32


@triton.jit
def matmul(a, b, c, m, n, k, tile: tl.constexpr, step: tl.constexpr):
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    depth = tl.arange(0, step)
    a += rows % m * k + depth[None, :]
    b += depth[:, None] * n + columns % n
    total = tl.zeros((tile, tile), tl.float32)
    for done in range(0, k, step):
        left = tl.load(a, depth[None, :] < k - done, other=0.0)
        right = tl.load(b, depth[:, None] < k - done, other=0.0)
        total = tl.dot(left, right, total)
        a += step
        b += step * n
    tl.store(c + rows * n + columns, total.to(tl.float16), (rows < m) & (columns < n))


device = "cpu" if os.environ.get("TRITON_INTERPRET") else "cuda"
torch.manual_seed(0)
for size in map(int, sys.stdin):
    a, b = (torch.randn(size, size, device=device).half() for _ in range(2))
    c, started = torch.zeros_like(a), time.process_time()
    matmul[size // TILE, size // TILE](a, b, c, size, size, size, TILE, DEPTH)
    taken = time.process_time() - started
    torch.testing.assert_close(c.float(), a.float() @ b.float(), atol=1e-2, rtol=1e-3)
    print(taken, flush=True)
