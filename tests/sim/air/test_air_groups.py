"""What AIR's threads do together: simdgroups, barriers, atomics and asynchronous copies."""

import itertools

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from support.air import air_module, run_air

LANES = np.arange(32)
X = np.random.default_rng(0).integers(-50, 50, 32, np.int32)
TILE = "@tile = internal addrspace(3) global [512 x i8] undef, align 16"
DEVICE, GROUP = "ptr addrspace(1)", "ptr addrspace(3)"
BARRIER = "call void @air.wg.barrier(i32 2, i32 1)"
WAIT = "call void @air.wait_simdgroup_events(i32 1, ptr %events)"


def per_lane(lines, type="i32"):
    return air_module(f"""
entry:
%from = getelementptr {type}, {DEVICE} %x, i32 %gid
%to = getelementptr {type}, {DEVICE} %y, i32 %gid
%a = load {type}, {DEVICE} %from
{lines}
store {type} %r, {DEVICE} %to
ret void""")


@pytest.mark.parametrize(
    ("type", "suffix", "dtype"), [("i32", "s.i32", "i4"), ("half", "f16", "f2")]
)
@pytest.mark.parametrize(
    ("name", "lane", "expected"),
    [
        ("simd_shuffle", 5, X[5]),
        ("simd_shuffle_xor", 5, X[LANES ^ 5]),
        ("simd_shuffle_up", 3, np.r_[X[:3], X[:-3]]),
        ("simd_shuffle_down", 3, np.r_[X[3:], X[-3:]]),
        ("simd_shuffle_rotate_up", 3, np.roll(X, 3)),
        ("quad_broadcast", 2, X[LANES // 4 * 4 + 2]),
        ("simd_broadcast_first", None, X[0]),
        ("simd_sum", None, X.sum()),
        ("simd_min", None, X.min()),
        ("quad_max", None, X.reshape(8, 4).max(1).repeat(4)),
        ("simd_prefix_inclusive_sum", None, X.cumsum()),
        ("simd_prefix_exclusive_sum", None, X.cumsum() - X),
    ],
)
def test_across_lanes(name, lane, expected, type, suffix, dtype):
    call = f"%r = call {type} @air.{name}.{suffix}({type} %a{f', i16 {lane}' if lane else ''})"
    y = run_air(per_lane(call, type), X.astype(dtype), np.zeros(32, dtype), 32)
    np.testing.assert_array_equal(y, expected)


def test_lanes_meet_again_in_a_loop_and_after_it_whatever_the_order_of_blocks():
    text = per_lane("""
%trips = and i32 %gid, 3
br label %head
exit:
%all = call i32 @air.simd_sum.s.i32(i32 %total)
br label %end
head:
%n = phi i32 [0, %entry], [%next, %head], [%next, %body]
%total = phi i32 [0, %entry], [%more, %head], [%more, %body]
%here = call i32 @air.simd_sum.s.i32(i32 %a)
%more = add i32 %total, %here
%next = add i32 %n, 1
%skips = icmp ugt i32 %trips, %next
br i1 %skips, label %head, label %body
body:
%done = icmp uge i32 %n, %trips
br i1 %done, label %exit, label %head
end:
%r = add i32 %all, 0""")
    expected = sum(X[n <= LANES % 4].sum() * (n < LANES % 4).sum() for n in range(4))
    assert run_air(text, X, X, 32).tolist() == [expected] * 32


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *(("add.s", 9 + X.sum()), ("sub.u", 9 - X.sum()), ("min.s", X.min())),
        *(("max.u", X[X < 0].max()), ("xor.u", np.bitwise_xor.reduce(X) ^ 9), ("xchg", X[-1])),
    ],
)
def test_atomics(name, expected):
    call = (
        f"%r = call i32 @air.atomic.global.{name}.i32({DEVICE} %y, i32 %a, i32 0, i32 2, i1 true)"
    )
    text = per_lane(call).replace(f"store i32 %r, {DEVICE} %to", "")
    assert run_air(text, X, np.int32([9]), 32) == expected


def test_a_compare_and_exchange_loop():
    body = f"""
%seen = alloca i32
store i32 0, ptr %seen
br label %retry
retry:
%old = load i32, ptr %seen
%new = add i32 %old, %gid
%found = call i32 @air.atomic.global.cmpxchg.weak.i32({DEVICE} %y, ptr %seen, i32 %new, \
i32 0, i32 0, i32 2, i1 true)
%won = icmp eq i32 %found, %old
br i1 %won, label %end, label %retry
end:
ret void"""
    assert run_air(air_module(body), X, np.int32([7]), 50, 2) == 7 + sum(range(100))


def pair(x, y):
    return f"<2 x i64> <i64 {x}, i64 {y}>"


@pytest.mark.parametrize(
    ("plain", "transposed"),
    [
        (f"i64 24, {pair('X', 0)}, i1 false", f"i64 24, {pair('X', 0)}, i1 true"),
        (
            f"{pair(24, 8)}, {pair(1, 24)}, {pair('X', 0)}",
            f"{pair(8, 24)}, {pair(24, 1)}, {pair(0, 'X')}",
        ),
    ],
    ids=["AIR 2.7", "AIR 2.8"],
)
def test_matrices(plain, transposed):
    t, stem = "<64 x float>", "@air.simdgroup_matrix_8x8"
    body = f"""
%a = call {t} {stem}_load.v64f32.p1f32({DEVICE} %x, {plain.replace("X", "0")})
%b = call {t} {stem}_load.v64f32.p1f32({DEVICE} %x, {transposed.replace("X", "16")})
%c = call {t} {stem}_init_diag.v64f32.f32(float 3.0)
%d = call {t} {stem}_multiply_accumulate{".v64f32" * 4}({t} %a, {t} %b, {t} %c)
call void {stem}_store.v64f32.p1f32({t} %d, {DEVICE} %y, {plain.replace("X", "8")})
ret void"""
    x = np.random.default_rng(1).integers(-9, 9, (8, 24)).astype(np.float32)
    expected = np.pad(x[:, :8] @ x[:, 16:].T + 3 * np.eye(8), ((0, 0), (8, 8)))
    np.testing.assert_array_equal(run_air(air_module(body), x, x * 0, 32), expected)
    with pytest.raises(ExecutionError, match="without all 32 lanes"):
        run_air(air_module(body), x, x * 0, 31)


def copy_1d(outward, size, count):
    route = ".p1i8.p3i8" if outward else ".p3i8.p1i8"
    ends = f"{DEVICE} %y, {GROUP} @tile" if outward else f"{GROUP} @tile, {DEVICE} %x"
    return (
        f"call ptr @air.simdgroup_async_copy_1d{route}(i64 {size}, i64 {size}, {ends}, i64 {count})"
    )


@pytest.mark.parametrize(("size", "mode"), list(itertools.product([1, 2, 4, 8], [0, 1])))
def test_a_tile_is_copied_in_and_out(size, mode):
    rng = np.random.default_rng(size + mode)
    for threads, tile in zip([1, 7, 32, 32], [(4, 5), (0, 3), (3, 2), (5, 5)], strict=True):
        x = rng.integers(1, 200, 64).astype(f"u{size}")
        dx, dy = rng.integers(-2, 3, 2)
        body = f"""
%events = alloca ptr
call void @llvm.memset.p3.i64({GROUP} @tile, i8 -1, i64 512, i1 false)
%in = call ptr @air.simdgroup_async_copy_2d.p3i8.p1i8(i64 {size}, i64 {size}, {GROUP} @tile, \
i64 9, i64 2, {pair(4, 6)}, {DEVICE} %x, i64 2, i64 11, {pair(*tile)}, {pair(dx, dy)}, i32 {mode})
store ptr %in, ptr %events
{WAIT}
%out = call ptr @air.simdgroup_async_copy_2d.p1i8.p3i8(i64 {size}, i64 {size}, {DEVICE} %y, \
i64 8, i64 1, {pair(8, 8)}, {GROUP} @tile, i64 8, i64 1, {pair(8, 8)}, {pair(0, 0)}, i32 0)
ret void"""
        expected = ~np.zeros_like(x)
        for column, row in np.ndindex(4, 6):
            u, v = column + dx, row + dy
            if mode:
                u, v = min(max(u, 0), tile[0] - 1), min(max(v, 0), tile[1] - 1)
            inside = 0 <= u < tile[0] and 0 <= v < tile[1]
            expected[row * 9 + column * 2] = x[v * 2 + u * 11] if inside else 0
        y = run_air(air_module(body, extra=TILE), x, x * 0, threads)
        np.testing.assert_array_equal(y, expected)


# One simdgroup copies in; all reverse the tile; the first copies it out, and then doubles it there.
REVERSE = f"""
%events = alloca ptr
%leads = icmp ult i32 %gid, 32
br i1 %leads, label %fetch, label %work
fetch:
%in = {copy_1d(False, 4, 64)}
store ptr %in, ptr %events
{WAIT}
br label %work
work:
{BARRIER}
%mirror = sub i32 63, %gid
%from = getelementptr i32, {GROUP} @tile, i32 %mirror
%to = getelementptr i32, {GROUP} @tile, i32 %gid
%v = load i32, {GROUP} %from
{BARRIER}
store i32 %v, {GROUP} %to
{BARRIER}
br i1 %leads, label %send, label %end
send:
%out = {copy_1d(True, 4, 64)}
store ptr %out, ptr %events
{WAIT}
%own = getelementptr i32, {DEVICE} %y, i32 %gid
%sent = load i32, {DEVICE} %own
%twice = add i32 %sent, %sent
store i32 %twice, {DEVICE} %own
br label %end
end:
ret void"""
NEEDED = [n for n, line in enumerate(REVERSE.split("\n")) if line in (WAIT, BARRIER)]


def reverse(body, **options):
    x = np.arange(64, dtype=np.int32)
    return run_air(air_module(body, extra=TILE), x, x * 0, 64, **options).tolist()


def test_copies_and_barriers():
    assert reverse(REVERSE) == [*range(126, 62, -2), *range(31, -1, -1)]
    assert len(NEEDED) == 5


@pytest.mark.parametrize("deleted", NEEDED)
def test_each_wait_and_barrier_is_needed(deleted):
    lines = REVERSE.split("\n")
    message = "copy" if lines[deleted] == WAIT else "race|barrier|copy"
    lines[deleted] = "; deleted"
    with pytest.raises(ExecutionError, match=rf"^line \d+ \([^@]*\): .*({message})"):
        reverse("\n".join(lines))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("store ptr %in,", "store ptr null,", "async_copy_1d.p3i8"),
        ("store ptr %out,", "store ptr %events,", "an event that no copy"),
        ("fetch:\n", f"fetch:\n{BARRIER}\n", "barrier"),
        ("%x, i64 64", "%x, i64 65", "offset 256 of buffer x"),
        ("sub i32 63", "sub i32 128", "tile|shared"),
    ],
)
def test_faults(old, new, message):
    with pytest.raises(ExecutionError, match=message):
        reverse(REVERSE.replace(old, new))


def test_shared_bytes_size_a_threadgroup_argument():
    body = (
        f"store i32 5, {GROUP} %t\n%v = load i32, {GROUP} %t\nstore i32 %v, {DEVICE} %y\nret void"
    )
    text = air_module(body, [("x", 1), ("y", 1), ("t", 3)])
    assert run_air(text, X, np.int32([0]), shared_bytes=4) == 5
    with pytest.raises(ExecutionError, match=r"^line 4 .*writes 4 bytes"):
        run_air(text, X, np.int32([0]), shared_bytes=3)


def test_an_exclusive_sum_starts_at_plus_zero_in_the_first_active_lane():
    lines = """
%late = icmp ugt i32 %gid, 4
br i1 %late, label %scan, label %end
scan:
%sum = call float @air.simd_prefix_exclusive_sum.f32(float %a)
br label %end
end:
%r = phi float [0.0, %entry], [%sum, %scan]"""
    y = run_air(per_lane(lines, "float"), np.ones(32, "f4"), np.ones(32, "f4"), 32)
    assert y.tobytes() == np.maximum(LANES - 5, 0).astype("f4").tobytes()


def test_an_atomic_load():
    call = f"%r = call i32 @air.atomic.global.load.i32({DEVICE} %from, i32 0, i32 2, i1 true)"
    np.testing.assert_array_equal(run_air(per_lane(call), X, np.zeros_like(X), 32), X)
