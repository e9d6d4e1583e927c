"""wgmma against numpy, with its factors in each of the manual's canonical layouts."""

import ml_dtypes
import numpy as np
import pytest

import bittrue
from bittrue.errors import ExecutionError, InputError
from support import hopper
from support.hopper import ISAS

DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "f32": np.float32}
DTYPES |= {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
DTYPES |= {"s8": np.int8, "u8": np.uint8, "s32": np.int32}
MODES = {16: 0, 128: 1, 64: 2, 32: 3}  # by the bytes of a swizzle's span
ROOM, COLUMNS = 16384, 48
KERNEL = """.version 8.7
.target sm_90a
.address_size 64
.entry k(.param .u64 image, .param .u64 words, .param .u64 sums) {{
.shared .align 1024 .b8 s[{room}];
.reg .b32 %t, %at, %s, %a<4>, %d<24>; .reg .b64 %p, %q, %v, %left, %right; .reg .pred %more;
mov.u32 %t, %tid.x; mov.u32 %s, s; shl.b32 %at, %t, 3; ld.param.u64 %p, [image];
again:
cvt.u64.u32 %q, %at; add.u64 %q, %q, %p; ld.global.b64 %v, [%q];
add.u32 %a0, %s, %at; st.shared.b64 [%a0], %v;
add.u32 %at, %at, 1024; setp.lt.u32 %more, %at, {room}; @%more bra again;
fence.proxy.async; bar.sync 0;
shr.u32 %s, %s, 4; cvt.u64.u32 %v, %s; add.u64 %left, %v, {left}; add.u64 %right, %v, {right};
ld.param.u64 %p, [words]; mad.wide.u32 %p, %t, 16, %p; ld.global.v4.b32 {{%a0,%a1,%a2,%a3}}, [%p];
ld.param.u64 %p, [sums]; mad.wide.u32 %p, %t, {bytes}, %p;
{loads}
wgmma.fence.sync.aligned;
wgmma.mma_async.sync.aligned.m64n48k{depth}.{types} {{{d}}}, {a}, %right, {rest};
wgmma.commit_group.sync.aligned;
wgmma.wait_group.sync.aligned 0;
{stores}
}}"""


def place(image, matrix, start, span, transposed):
    """Stores a matrix of rows along K, by the manual's shapes and strides. Gives its descriptor."""
    t, chunks = 16 // matrix.itemsize, span // 16
    row, k = np.indices(matrix.shape)
    if not transposed:
        leading, stride = 128, 1024
        offset = row % 8 * span + row // 8 * stride + k % t * matrix.itemsize
        offset += k // t * (leading if span == 16 else 16)
    else:
        outer, deeper = (256, 128) if span == 16 else (16 * span, 8 * span)
        leading, stride = (deeper, outer) if span == 16 else (outer, deeper)
        offset = (
            row % (t * chunks) * 2 + row // (t * chunks) * outer + k % 8 * span + k // 8 * deeper
        )
    offset ^= (offset >> 7 & chunks - 1) << 4
    image[start:].view(matrix.dtype)[offset // matrix.itemsize] = matrix
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | MODES[span] << 62


def fragments(matrix, run):
    """Each thread's elements, where a lane holds `run` neighbours of two rows, again and again."""
    tiles = matrix.reshape(4, 2, 8, -1, 4, run)
    return np.ascontiguousarray(tiles.transpose(0, 2, 4, 3, 1, 5))


def product(isa, types, spans, transposed=(0, 0), signs=(1, 1), adds=1, edit=str):
    """A span of None puts A in registers."""
    rng, (d_type, a_type, b_type) = np.random.default_rng(0), (DTYPES[n] for n in types.split("."))
    depth = 32 // np.dtype(a_type).itemsize
    a, b, c = (
        rng.integers(0 if dtype is np.uint8 else -4, 5, shape).astype(dtype)
        for shape, dtype in (
            ((64, depth), a_type),
            ((COLUMNS, depth), b_type),
            ((64, COLUMNS), d_type),
        )
    )
    image, count = np.zeros(ROOM, np.uint8), c.nbytes // 512
    rest = [adds, *(signs if d_type is not np.int32 else ())]
    rest += transposed[spans[0] is None :] if depth == 16 else ()
    text = KERNEL.format(
        room=ROOM,
        left=place(image, a, 0, spans[0] or 16, transposed[0]),
        right=place(image, b, ROOM // 2, spans[1], transposed[1]),
        bytes=4 * count,
        loads="".join(f"ld.global.b32 %d{n}, [%p+{4 * n}];" for n in range(count)),
        stores="".join(f"st.global.b32 [%p+{4 * n}], %d{n};" for n in range(count)),
        depth=depth,
        types=types,
        d=",".join(f"%d{n}" for n in range(count)),
        a="%left" if spans[0] else "{%a0,%a1,%a2,%a3}",
        rest=",".join(map(str, rest)),
    )
    buffers = {"image": image, "words": fragments(a, depth // 8).view(np.uint8)}
    buffers["sums"] = fragments(c, 2)
    got = hopper.run(isa, "k", list(buffers), buffers, block=128, text=edit(text))["sums"]
    exact = signs[0] * signs[1] * a.astype(float) @ b.T.astype(float) + adds * c.astype(float)
    np.testing.assert_array_equal(got, fragments(exact.astype(d_type), 2))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(
    ("types", "spans", "options"),
    [
        ("f32.f16.f16", (16, 32), {"signs": (-1, 1)}),
        ("f32.f16.f16", (64, 128), {"adds": 0}),
        ("f32.bf16.bf16", (16, 32), {"transposed": (1, 1), "signs": (-1, -1)}),
        ("f16.f16.f16", (128, 64), {"transposed": (1, 1)}),
        ("f32.f16.f16", (None, 16), {"transposed": (0, 1)}),
        ("f32.tf32.tf32", (None, 128), {"signs": (1, -1)}),
        ("f32.e4m3.e5m2", (32, 16), {"signs": (1, -1)}),
        ("s32.s8.u8", (None, 64), {}),
    ],
)
def test_a_product_equals_numpy(isa, types, spans, options):
    product(isa, types, spans, **options)


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("wgmma.fence.sync.aligned;", "", ExecutionError, "no wgmma.fence before it"),
        ("wgmma.commit_group.sync.aligned;", "", ExecutionError, "reads %d0, the accumulator"),
        ("aligned 0;", "aligned 1;", ExecutionError, "accumulator of the wgmma at line 18"),
        ("wgmma.wait", "neg.s32 %d3, 1; wgmma.wait", ExecutionError, "overwrites %d3"),
        ("wgmma.wait", "neg.s32 %a3, 1; wgmma.wait", ExecutionError, "overwrites %a3, the factor"),
        ("wgmma.wait", "mov.b32 %s, %d1; not.b32 %s, %s; wgmma.wait", ExecutionError, "reads %s"),
        ("sm_90a", "sm_120a", InputError, "the .target sm_120 lacks this kind of wgmma"),
        ("n48", "n44", InputError, "unknown combination"),
        ("n48", "n40", InputError, "expected 20 elements, found 24"),
    ],
)
def test_a_misuse_is_reported(old, new, error, message):
    with pytest.raises(error, match=message):
        product("ptx", "s32.s8.s8", (None, 16), edit=lambda text: text.replace(old, new))


def test_a_move_of_an_unfinished_result_is_no_use_of_it():
    moves = "mov.b32 %s, %d1; wgmma.wait_group.sync.aligned 0; add.s32 %d1, %s, 0; //"
    product("ptx", "s32.s8.s8", (16, 16), edit=lambda text: text.replace("wgmma.wait", moves))


@pytest.mark.parametrize("name", ["matmul", "tma"])
def test_what_triton_writes_equals_numpy(name):
    folder = hopper.ROOT / "triton" / name
    listing, launch, inputs = (folder / n for n in ("kernel.ptx", "launch.json", "inputs.npz"))
    assert bittrue.run(listing, launch, inputs, expect=folder / "expected.npz").passed


def test_an_accumulator_is_watched_in_sass_too(monkeypatch):
    read = hopper.disassembled

    def without_the_wait(*arguments):
        text, *rest = read(*arguments)
        return text.replace("gsb0, 0x0", "gsb0, 0x1"), *rest

    monkeypatch.setattr(hopper, "disassembled", without_the_wait)
    with pytest.raises(ExecutionError, match=r"reads R\d+, the accumulator of the wgmma"):
        product("sass", "s32.s8.u8", (None, 64))
