import itertools
import re
import shutil
import subprocess

import numpy as np
import pytest
from llvmlite import binding as llvm

import bittrue
from bittrue.cli import main
from bittrue.errors import ExecutionError, InputError
from bittrue.golden.reference import evaluate
from bittrue.isa.air.lower import lower_copies
from bittrue.isa.compile import compile_layer
from bittrue.sim.run import run
from support.air import air_module, run_air
from support.programs import judge

DEVICE, GROUP = "ptr addrspace(1)", "ptr addrspace(3)"
TILES = "@tiles = internal addrspace(3) global [2048 x i8] undef, align 8"
WAIT = "call void @air.wait_simdgroup_events(i32 1, ptr %events)"
BARRIER = "call void @air.wg.barrier(i32 2, i32 1)"
IN, OUT = "p3i8.p1i8", "p1i8.p3i8"


def copy_1d(route, size, to, source, count):
    operands = f"i64 {size}, i64 {size}, {to}, {source}, i64 {count}"
    return f"call ptr @air.simdgroup_async_copy_1d.{route}({operands})"


def copy_2d(route, size, to, source, offset=(0, 0), mode=0):
    """Each end is (pointer, pitch, step, tile)."""
    ends = [f"{p}, i64 {pitch}, i64 {step}, {pair(*tile)}" for p, pitch, step, tile in (to, source)]
    operands = f"i64 {size}, i64 {size}, {', '.join(ends)}, {pair(*offset)}, i32 {mode}"
    return f"call ptr @air.simdgroup_async_copy_2d.{route}({operands})"


def pair(x, y):
    return f"<2 x i64> <i64 {x}, i64 {y}>"


def lowered(text):
    plain = lower_copies(text)
    assert not re.search(r"air\.\w*(async_copy|simdgroup_event)", plain)
    assert plain.count("wg.barrier") == text.count("wg.barrier")
    llvm.parse_assembly(plain).verify()
    return plain


def staged(size, copy, outward, lanes):
    """Each simdgroup's chosen lanes take 64 elements of x, through its own tile, to y."""
    fetch = copy_1d(IN, size, f"{GROUP} %tile", f"{DEVICE} %{'in' if outward else 'out'}", 64)
    send = copy_1d(OUT, size, f"{DEVICE} %out", f"{GROUP} %tile", 64)
    steps = [fetch, copy] if outward else [fetch, copy, send]
    waited = "\n".join(
        f"%e{n} = {step}\nstore ptr %e{n}, ptr %events\n{WAIT}" for n, step in enumerate(steps)
    )
    body = f"""
%events = alloca ptr
%group = lshr i32 %gid, 5
%base = mul i32 %group, {64 * size}
%tile = getelementptr i8, {GROUP} @tiles, i32 %base
%in = getelementptr i8, {DEVICE} %x, i32 %base
%out = getelementptr i8, {DEVICE} %y, i32 %base
%lane = and i32 %gid, 31
%bits = lshr i32 {lanes}, %lane
%chosen = trunc i32 %bits to i1
br i1 %chosen, label %copy, label %end
copy:
{waited}
br label %end
end:
ret void"""
    return air_module(body, extra=TILES)


@pytest.mark.parametrize(
    ("size", "mode", "outward"), list(itertools.product([1, 2, 4, 8], [0, 1], [False, True]))
)
def test_intrinsic_lowered_and_numpy_agree(size, mode, outward):
    rng = np.random.default_rng([size, mode, outward])
    for lanes in (2**32 - 1, 1 << 19, int(rng.integers(1, 2**32)), 2**32 - 1, 1):
        groups = int(rng.integers(1, 4))
        x, y = np.frombuffer(rng.bytes(128 * groups * size), f"u{size}").reshape(2, groups, 64)
        step, source_step = rng.integers(1, 4, 2)
        tile, source_tile = rng.integers(lanes != 1, 5, 2), rng.integers(0, 5, 2)
        pitch, source_pitch = rng.integers(12, 17, 2)
        offset = rng.integers(-2, 3, 2)
        ends = f"{GROUP} %tile", f"{DEVICE} %in"
        if outward:
            ends = f"{DEVICE} %out", f"{GROUP} %tile"
            offset, source_tile = (0, 0), np.maximum(tile, source_tile)
        to, source = (ends[0], pitch, step, tile), (ends[1], source_pitch, source_step, source_tile)
        copy = copy_2d(OUT if outward else IN, size, to, source, offset, mode)
        expected = y.copy()
        for column, row in np.ndindex(*tile):
            at = np.add((column, row), offset)
            u, v = at = np.clip(at, 0, source_tile - 1) if mode else at
            inside = ((at >= 0) & (at < source_tile)).all()
            value = x[:, v * source_pitch + u * source_step] if inside else 0
            expected[:, row * pitch + column * step] = value
        text = staged(size, copy, outward, lanes)
        for module in (text, lowered(text)):
            got = run_air(module, x.copy(), y.copy(), 32 * groups)
            np.testing.assert_array_equal(got.reshape(groups, 64), expected)


# Only the first simdgroup copies and waits. Both then read.
SHARED = air_module(
    f"""
%events = alloca ptr
%none = call ptr @air.get_null_simdgroup_event()
%leads = icmp ult i32 %gid, 32
br i1 %leads, label %fetch, label %work
fetch:
%started = {copy_1d(IN, 4, f"{GROUP} @tiles", f"{DEVICE} %x", 64)}
store ptr %started, ptr %events
{WAIT}
br label %work
work:
%event = phi ptr [ %started, %fetch ], [ %none, %0 ]
{BARRIER}
%idle = call i1 @air.is_null_simdgroup_event(ptr %event)
%mirror = sub i32 63, %gid
%from = getelementptr i32, {GROUP} @tiles, i32 %mirror
%to = getelementptr i32, {DEVICE} %y, i32 %gid
%v = load i32, {GROUP} %from
%negated = sub i32 0, %v
%result = select i1 %idle, i32 %negated, i32 %v
store i32 %result, {DEVICE} %to
ret void""",
    extra=TILES,
)
X = np.arange(64, dtype=np.int32)


def typed(text):
    text = re.sub(r"ptr (addrspace\(\d\))", r"i8 \1*", text).replace("ptr @k", "void ()* @k")
    text = text.replace("ptr %events", "%event.t** %events").replace("i32, ptr)", "i32, ptr*)")
    text = text.replace("define", "%event.t = type opaque\ndefine")
    return re.sub(r"\bptr\b", "%event.t*", text)


@pytest.mark.parametrize(
    "text",
    [
        SHARED,
        typed(SHARED),
        SHARED.replace("\n", "\r\n"),
        SHARED.replace("@air.wait_simdgroup_events", '@"air.wait_simdgroup_events"'),
        SHARED.replace("(i32, ptr)", "(i32 noundef,\n ptr nocapture)\n nounwind ; why"),
        SHARED + "@lowered.wait = addrspace(2) constant i8 0\ndeclare i32 @air.simd_sum.u.i32(i32)",
    ],
    ids=["opaque", "typed", "crlf", "quoted", "attributes", "names taken"],
)
def test_null_events_and_a_wait_inside_a_branch(text):
    plain = lowered(text)
    for module in (text, plain):
        assert run_air(module, X, X * 0, 64).tolist() == [*range(63, 31, -1), *range(-31, 1)]
    for before, after in zip(text.splitlines(), plain.splitlines(), strict=False):
        assert before == after or re.search("async_copy|simdgroup_event|nocapture|; why", before)
    assert bool(re.search(r"\bptr\b", plain)) == bool(re.search(r"\bptr\b", text))
    assert lower_copies(plain) == plain


def test_a_missing_threadgroup_barrier_is_not_hidden():
    with pytest.raises(ExecutionError):
        run_air(lowered(SHARED.replace(BARRIER, "")), X, X * 0, 64)


def one_copy(route=IN, size=4, tile=(2, 2), **options):
    ends = [f"{GROUP} @tiles", f"{DEVICE} %x"][:: 1 if route == IN else -1]
    copy = copy_2d(route, size, (ends[0], 4, 1, tile), (ends[1], 4, 1, (2, 2)), **options)
    return air_module(f"%e = {copy}\nret void", extra=TILES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (one_copy(mode=2), "line 4: .*mode must be 0 or 1, not 2"),
        (one_copy(size=0), "line 4: .*element size"),
        (one_copy(OUT, offset=(0, -1)), "line 4: .*with an offset"),
        (one_copy().replace("_2d", "_3d"), "line 4: cannot lower 'air.simdgroup_async_copy_3d"),
        (one_copy().replace(IN, OUT), r"line 7: .* is ptr \(i64, i64, ptr addrspace\(1\)"),
        (one_copy().replace("ret void", "ret %"), "line 5"),
        (SHARED.replace("i32 2, i32 8", "i32 2, i32 9"), "line 11: .*AIR 2.9"),
    ],
    ids=range(7),
)
def test_what_cannot_be_lowered_is_named(text, message):
    with pytest.raises(InputError, match=message):
        lower_copies(text)


@pytest.mark.parametrize("text", [one_copy(OUT, tile=(3, 2)), one_copy(mode="%gid")], ids=range(2))
def test_operands_of_unknown_meaning_trap(text):
    with pytest.raises(ExecutionError, match="trap"):
        run_air(lowered(text), X, X * 0, 3)


def test_the_command(tmp_path, capsysbinary):
    path = tmp_path / "kernel.ll"
    other = "\ufeff; é @air.wait_simdgroup_events\r\n" + air_module("ret void").rstrip()
    for text, expected in ((other, other), (SHARED, lowered(SHARED))):
        path.write_bytes(text.encode())
        assert main(["lower", str(path)]) == 0
        assert capsysbinary.readouterr().out == expected.encode() == bittrue.lower(path).encode()
    path.write_text(one_copy(mode=2))
    assert main(["lower", str(path)]) == 2
    assert b"kernel.ll: line 4: " in capsysbinary.readouterr().err


@pytest.mark.skipif(not shutil.which("llvm-as-14"), reason="LLVM 14 is not installed")
def test_llvm_14_takes_the_typed_pointers():
    for text in (SHARED, one_copy(IN), one_copy(OUT)):
        text = typed(text).replace("void ()*", "void (i8 addrspace(1)*, i8 addrspace(1)*, i32)*")
        text = text.replace("[2048 x i8]", "i8")
        text = re.sub(r"(?m)^%(from|to|v) = .*\n|^store i32.*\n", "", text).replace("%v", "0")
        source = lowered(text)
        done = subprocess.run(["llvm-as-14"], input=source.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("seed", range(4))
def test_the_lowered_tiled_kernel_equals_the_golden_model(seed):
    rng = np.random.default_rng(seed)
    shape = (1, *rng.integers(5, 10, 2), 8)
    weights = rng.integers(-128, 128, (rng.integers(3, 40), 3, 3, 8))
    layer = bittrue.Conv2d(
        shape, weights, bittrue.Requant.from_scale(0.001), padding="same", input_zero_point=-7
    )
    x = rng.integers(-128, 128, shape, np.int8)
    program, expected = compile_layer(layer, "air", path="async"), evaluate(layer, x)
    assert "async_copy_2d" in program.text
    text = lowered(program.text)
    judge(text, "air")
    result = run(text, "air", program.launch, {**program.constants, "x": x, "y": ~expected})
    np.testing.assert_array_equal(result.buffers["y"], expected)
