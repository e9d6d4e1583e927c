"""Kernels in the style of Triton's tutorials. They are written for a GPU, and know no bittrue."""

import torch
import triton
import triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()


@triton.jit
def softmax_rows(out, x, stride, rows, columns, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        values = tl.load(x + row * stride + lanes, lanes < columns, other=-float("inf"))
        powers = tl.exp(values - tl.max(values))
        tl.store(out + row * columns + lanes, powers / tl.sum(powers), lanes < columns)


def check_softmax():
    x = torch.randn(19, 400, device=DEVICE)[:, 7:300]
    y, (rows, columns) = torch.empty(x.shape, device=x.device), x.shape
    args = y, x, x.stride(0), rows, columns
    kernel = softmax_rows.warmup(*args, BLOCK=512, grid=(1,))
    kernel._init_handles()
    gpu = triton.runtime.driver.active.utils.get_device_properties(DEVICE.index)
    assert 0 < kernel.n_regs < 256
    kernel[(gpu["multiprocessor_count"], 1, 1)](*args, 512)
    torch.testing.assert_close(y, torch.softmax(x, 1))


@triton.autotune(
    [
        triton.Config({"BM": 64, "BN": 64, "BK": 32}, num_stages=3, num_warps=4),
        triton.Config({"BM": 32, "BN": 32, "BK": 32}, num_stages=2, num_warps=2),
    ],
    key=["m", "n", "k"],
)
@triton.jit
def product(a, b, c, m, n, k, am, ak, bk, bn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns, depth = tl.program_id(1) * BN + tl.arange(0, BN)[None, :], tl.arange(0, BK)
    a += rows % m * am + depth[None, :] * ak
    b += depth[:, None] * bk + columns % n * bn
    total = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        left = tl.load(a + done * ak, depth[None, :] < k - done, other=0.0)
        right = tl.load(b + done * bk, depth[:, None] < k - done, other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


def check_matmul(dtype=torch.float16):
    (m, n, k), device = (80, 48, 112), "cuda"
    a, b = torch.randn(m, k, device=device).to(dtype), torch.randn(n, k).cuda().to(dtype).T
    c = torch.empty(m, n, device=a.device)
    product[lambda meta: (triton.cdiv(m, meta["BM"]), triton.cdiv(n, meta["BN"]))](
        a, b, c, m, n, k, *a.stride(), *b.stride()
    )
    torch.testing.assert_close(c, a.float() @ b.float(), atol=2e-2, rtol=2e-3)


def check_matmul_bf16():
    check_matmul(torch.bfloat16)


def check_matmul_fp8():
    check_matmul(torch.float8_e5m2)


@triton.jit
def norm_forward(x, y, gain, bias, means, scales, n, BLOCK: tl.constexpr):
    row, lanes = tl.program_id(0), tl.arange(0, BLOCK)
    inside = lanes < n
    values = tl.load(x + row * n + lanes, inside, other=0.0).to(tl.float32)
    mean = tl.sum(values) / n
    centred = tl.where(inside, values - mean, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred) / n + 1e-5)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)
    result = centred * scale * tl.load(gain + lanes, inside) + tl.load(bias + lanes, inside)
    tl.store(y + row * n + lanes, result, inside)


@triton.jit
def norm_backward(dx, dy, dgain, dbias, x, gain, means, scales, locks, n, BLOCK: tl.constexpr):
    row, lanes = tl.program_id(0), tl.arange(0, BLOCK)
    inside, scale = lanes < n, tl.load(scales + row)
    values = tl.load(x + row * n + lanes, inside, other=0.0).to(tl.float32)
    unit = tl.where(inside, (values - tl.load(means + row)) * scale, 0.0)
    slope = tl.load(dy + row * n + lanes, inside, other=0.0).to(tl.float32)
    pulled = slope * tl.load(gain + lanes, inside, other=0.0)
    result = (pulled - unit * tl.sum(unit * pulled) / n - tl.sum(pulled) / n) * scale
    tl.store(dx + row * n + lanes, result, inside)
    tl.atomic_add(dbias + lanes, slope, inside)
    group = row % 2
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    sums = dgain + group * n + lanes
    tl.store(sums, tl.load(sums, inside) + slope * unit, inside)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain, bias):
        y, (rows, n) = torch.empty_like(x), x.shape
        means, scales = (torch.empty(rows, device=x.device) for _ in range(2))
        norm_forward[(rows,)](x, y, gain, bias, means, scales, n, triton.next_power_of_2(n))
        ctx.save_for_backward(x, gain, means, scales)
        return y

    @staticmethod
    def backward(ctx, dy):
        assert dy.is_cuda
        x, *saved = ctx.saved_tensors
        dx, (rows, n) = torch.empty_like(dy), x.shape
        dgain, dbias = torch.zeros(2, n, device="cuda"), torch.zeros(n, device="cuda")
        locks = torch.zeros(2, dtype=torch.int32, device="cuda")
        norm_backward[(rows,)](dx, dy, dgain, dbias, x, *saved, locks, n, triton.next_power_of_2(n))
        return dx, dgain.sum(0), dbias


def check_layer_norm():
    x, gain, bias = leaves = [
        torch.randn(shape, device=DEVICE, requires_grad=True) for shape in ((6, 200), 200, 200)
    ]
    dy = torch.randn_like(x)
    ours, theirs = LayerNorm.apply(*leaves), torch.layer_norm(x, (200,), gain, bias)
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(y, leaves, dy) for y in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@triton.jit
def dropout(x, y, draws, n, share, seed, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    draw = tl.rand(seed, at)
    tl.store(draws + at, tl.randint(seed, at), at < n)
    tl.store(y + at, tl.where(draw > share, tl.load(x + at, at < n) / (1 - share), 0.0), at < n)


def philox(seed, count):
    """The first word of Philox 4x32 with ten rounds, for each counter."""
    words, keys = [torch.arange(count).numpy().astype("u8"), 0, 0, 0], [seed, 0]
    for _ in range(10):
        first, second = 0xD2511F53 * words[0], 0xCD9E8D57 * words[2]
        words = [second >> 32 ^ words[1] ^ keys[0], second, first >> 32 ^ words[3] ^ keys[1], first]
        words = [word % 2**32 for word in words]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return torch.from_numpy(words[0].astype("i4"))


def check_dropout():
    x = torch.randn(1000, device=DEVICE)
    y, draws = torch.empty_like(x), torch.empty_like(x, dtype=torch.int32)
    dropout[(4,)](x, y, draws, 1000, 0.25, 123, BLOCK=256)
    assert torch.equal(draws.cpu(), philox(123, 1000))
    torch.testing.assert_close(y, torch.where(draws.abs() / 2**31 > 0.25, x / 0.75, 0))


@triton.jit
def attention(q, k, v, out, scale, n, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head, first = tl.program_id(1) * n * D, tl.program_id(0) * BM
    rows, depth = first + tl.arange(0, BM)[:, None], tl.arange(0, D)[None, :]
    query = tl.load(q + head + rows * D + depth)
    most, weight = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, first + BM, BN):
        columns = start + tl.arange(0, BN)
        at = head + columns[:, None] * D + depth
        scores = tl.dot(query, tl.load(k + at).T) * (scale * 1.44269504)
        scores = tl.where(rows >= columns[None, :], scores, -1e6)
        new_most = tl.maximum(most, tl.max(scores, 1))
        powers, fade = tl.exp2(scores - new_most[:, None]), tl.exp2(most - new_most)
        total = tl.dot(powers.to(tl.float16), tl.load(v + at), total * fade[:, None])
        most, weight = new_most, weight * fade + tl.sum(powers, 1)
    tl.store(out + head + rows * D + depth, total / weight[:, None])


def check_attention():
    q, k, v = torch.randn(3, 2, 128, 32, dtype=torch.float16, device=DEVICE)  # one allocation
    out = torch.empty_like(q)
    attention[(2, 2)](q, k, v, out, 32**-0.5, 128, D=32, BM=64, BN=32)
    wide = (each.float() for each in (q, k, v))
    expected = torch.nn.functional.scaled_dot_product_attention(*wide, is_causal=True)
    torch.testing.assert_close(out.float(), expected, atol=5e-3, rtol=0)


@triton.jit
def grouped(pointers, sizes, groups, T: tl.constexpr):
    tile, before, lanes = tl.program_id(0), 0, tl.arange(0, T)
    for group in range(groups):
        m = tl.load(sizes + 3 * group)
        n = tl.load(sizes + 3 * group + 1)
        k = tl.load(sizes + 3 * group + 2)
        while tile < before + m // T * (n // T):
            a = tl.load(pointers + 3 * group).to(tl.pointer_type(tl.float16))
            b = tl.load(pointers + 3 * group + 1).to(tl.pointer_type(tl.float16))
            c = tl.load(pointers + 3 * group + 2).to(tl.pointer_type(tl.float16))
            rows = (tile - before) // (n // T) * T + lanes[:, None]
            columns = (tile - before) % (n // T) * T + lanes[None, :]
            total = tl.zeros((T, T), tl.float32)
            for done in range(0, k, T):
                left = tl.load(a + rows * k + done + lanes[None, :])
                total += tl.dot(left, tl.load(b + (done + lanes[:, None]) * n + columns))
            tl.store(c + rows * n + columns, total)
            tile += tl.num_programs(0)
        before += m // T * (n // T)


def check_grouped_gemm():
    sizes = [(64, 32, 64), (32, 96, 32), (32, 32, 96)]
    groups = [
        [torch.rand(shape, device=DEVICE).half() for shape in ((m, k), (k, n), (m, n))]
        for m, n, k in sizes
    ]
    addresses = [[each.data_ptr() for each in group] for group in groups]
    pointers = torch.tensor(addresses, device=DEVICE)
    grouped[(4,)](pointers, torch.tensor(sizes, dtype=torch.int32, device=DEVICE), 3, T=32)
    assert pointers.tolist() == addresses
    for a, b, c in groups:
        torch.testing.assert_close(c.float(), a.float() @ b.float(), atol=0, rtol=1e-3)


@triton.jit
def described_product(a, b, c, m, n, k, T: tl.constexpr):
    out = tl.make_tensor_descriptor(c, [m, n], [n, 1], [T, T])
    row, column = tl.program_id(0) * T, tl.program_id(1) * T
    total = tl.zeros((T, T), tl.float32)
    for done in range(0, k, 32):
        total = tl.dot(a.load([row, done]), b.load([column, done]).T, total)
    out.store([row, column], total.to(tl.float16))


def check_descriptors():
    from triton.tools.tensor_descriptor import TensorDescriptor

    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    m, n, k = 72, 40, 80
    a, b = torch.randn(m + n, k, device=DEVICE).half().split([m, n])
    c = torch.empty(m, n, dtype=torch.float16, device=DEVICE)
    described = (TensorDescriptor.from_tensor(each, [64, 32]) for each in (a, b))
    described_product[(2, 1)](*described, c, m, n, k, T=64)
    torch.testing.assert_close(c.float(), a.float() @ b.float().T, atol=1e-2, rtol=1e-3)


CHECKS = {name[6:]: check for name, check in globals().items() if name.startswith("check_")}

if __name__ == "__main__":
    torch.manual_seed(0)
    for check in CHECKS.values():
        check()
