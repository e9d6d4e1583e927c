"""Triton kernels that each have one fault. The line with it is marked."""

import torch
import triton
import triton.language as tl


@triton.jit
def shift(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at) + 1)  # overlapping_views


def overlapping_views():
    x = torch.zeros(512, device="cuda")
    shift[(2,)](x, x[128:], BLOCK=128)


@triton.jit
def split_product(a, b, c, T: tl.constexpr):
    rows, columns = tl.arange(0, T)[:, None], tl.arange(0, T)[None, :]
    at = tl.program_id(0) * T * T + rows * T + columns
    part, out = tl.dot(tl.load(a + at), tl.load(b + at)), c + rows * T + columns
    tl.store(out, tl.load(out) + part)  # split_without_atomics


def split_without_atomics():
    a, b = torch.randn(2, 2, 32, 32, device="cuda").half()
    split_product[(2,)](a, b, torch.zeros(32, 32, device="cuda"), T=32)


@triton.jit
def reverse(x, scratch, y, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(scratch + at, tl.exp(tl.load(x + at)))  # missing_barrier
    tl.store(y + at, tl.load(scratch + BLOCK - 1 - at))


def missing_barrier():
    reverse[(1,)](*(torch.rand(128, device="cuda") for _ in range(3)), BLOCK=128)


@triton.jit
def early_unlock(x, sums, lock, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.atomic_xchg(lock, 0)
    tl.store(sums + at, tl.load(sums + at) + tl.load(x + at))  # lock_released_early


def lock_released_early():
    x, lock = torch.rand(2, 128, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda")
    early_unlock[(2,)](x[0], x[1], lock, BLOCK=128)


@triton.jit
def scatter_add(index, x, sums, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    out = sums + tl.load(index + at)
    tl.store(out, tl.load(out) + tl.load(x + at))  # scatter_without_atomics


def scatter_without_atomics():
    x, sums = torch.rand(2, 128, device="cuda")
    scatter_add[(1,)](torch.arange(128, device="cuda") // 2, x, sums, BLOCK=128)


@triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 128)], key=[])
@triton.jit
def unmasked(x, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1.0)  # one_bad_configuration


def one_bad_configuration():
    unmasked[lambda meta: (triton.cdiv(192, meta["BLOCK"]),)](torch.empty(192, device="cuda"))


@triton.jit(debug=True)
def bounded(x):
    values = tl.load(x + tl.arange(0, 32))
    tl.device_print("value", values)
    tl.device_assert(values < 31, "too large")


def failed_assertion():
    bounded[(1,)](torch.arange(32, dtype=torch.int32, device="cuda"), num_warps=1)


if __name__ == "__main__":
    overlapping_views()
