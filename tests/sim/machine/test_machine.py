"""Launches, divergence and the faults that the machine reports."""

import re
import signal
from dataclasses import replace

import numpy as np
import pytest

from bittrue.errors import ExecutionError, InputError
from bittrue.isa.launch import Buffer, Scalar
from bittrue.sim.machine import kernel, runs
from bittrue.sim.microcode.program import BRANCH, Program
from bittrue.sim.run import load, run
from support.ptx import BODY_LINE, buffers, launch, listing, results

COLLATZ = """
    add.u32 %r1, %i, 1; mov.u32 %r0, 0;
again:
    setp.eq.u32 %p0, %r1, 1; @%p0 bra done;
    add.u32 %r0, %r0, 1; and.b32 %r2, %r1, 1; setp.eq.u32 %p1, %r2, 1; @%p1 bra odd;
    shr.u32 %r1, %r1, 1; bra again;
odd:
    mad.lo.u32 %r1, %r1, 3, 1; bra again;
done:
"""


def collatz(n):
    return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


@pytest.mark.parametrize("slice", [1, runs.SLICE])
def test_lanes_diverge_and_pausing_changes_nothing(slice, monkeypatch):
    monkeypatch.setattr(runs, "SLICE", slice)
    assert results(COLLATZ, 70) == [collatz(n) for n in range(1, 71)]


def test_lanes_reconverge_after_a_loop():
    body = COLLATZ + "vote.sync.ballot.b32 %r0, %p0, -1;"
    assert results(body, 35) == [0xFFFF_FFFF] * 32 + [0b111] * 3


def test_lanes_that_skipped_ahead_wait_for_the_rest():
    body = """setp.lt.u32 %p0, %i, 2; @%p0 bra join; mov.u32 %r1, 0;
        join: vote.sync.ballot.b32 %r0, !%p0, -1;"""
    assert results(body, 4) == [0b1100] * 4


def test_every_thread_of_a_three_dimensional_launch_runs_once():
    body = "mov.u32 %r0, 0;"
    for index, size in (("ctaid", "nctaid"), ("tid", "ntid")):
        for axis in "zyx":
            body += f"mov.u32 %r1, %{index}.{axis}; mov.u32 %r2, %{size}.{axis};"
            body += "mad.lo.u32 %r0, %r0, %r2, %r1;"
    body += "mad.wide.u32 %out, %r0, 4, %y; ld.global.u32 %r0, [%out]; add.u32 %r0, %r0, 1;"
    shape = replace(launch(grid=(2, 3, 4)), block=(5, 3, 7))
    outcome = run(listing(body + "st.global.u32 [%out], %r0;"), "ptx", shape, buffers(24 * 105))
    assert outcome.buffers["y"].tolist() == [1] * 24 * 105


def test_a_kernel_runs_again_and_leaves_its_inputs_alone():
    kernel = load(listing("st.global.u32 [%out], 7; ret;"), "ptx", launch(33, grid=(3, 1, 1)))
    given = buffers() | {"y": np.zeros((3, 11), np.int32, order="F"), "spare": np.ones(())}
    for _ in range(2):
        outcome = kernel.run(given)
        np.testing.assert_array_equal(outcome.buffers["y"], given["y"] + 7, strict=True)
        assert outcome.buffers["spare"] == 1
        assert outcome.instructions == 6 * 2 * 3
    assert not given["y"].any()


def test_one_load_may_reach_two_buffers():
    body = "setp.eq.u32 %p0, %i, 1; selp.b64 %d0, %x, %y, %p0; ld.u8 %r0, [%d0];"
    assert results(body, 3) == [0, 248, 0]


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        (
            "ld.global.u8 %r0, [%x+16];",
            "reads 1 byte at offset 16 of buffer x, outside its 16 bytes",
        ),
        ("ld.global.u8 %r0, [%x+-1];", "reads 1 byte at offset -1 of buffer x, outside"),
        ("st.global.u16 [%x+16], 0;", "writes 2 bytes at offset 16 of buffer x, outside"),
        ("ld.global.u32 %r0, [%x+2];", "offset 2 of buffer x, which is not aligned to 4 bytes"),
        ("ld.global.v2.u32 {%r0, %r1}, [%x+4];", "which is not aligned to 8 bytes"),
        ("ld.global.u32 %r0, [0];", "reads 4 bytes at address 0x0, which is in no buffer"),
        ("st.global.u8 [%d0], 0;", "read register %d0, which was never written"),
        ("ld.param.u32 %r0, [x+8];", "offset 8 of parameter x, outside its 8 bytes"),
        ("st.u32 [table], 1;", "offset 0 of variable table, which is read-only"),
        ("trap;", "traps"),
    ],
)
def test_a_fault_says_where(instruction, message):
    body = "mov.u32 %r1, %ctaid.y; mad.lo.u32 %r1, %r1, 100, %i; setp.eq.u32 %p0, %r1, 237;"
    text = listing(f"{body} @%p0 {instruction}", ".const .u32 table;")
    with pytest.raises(ExecutionError) as caught:
        run(text, "ptx", launch(40, grid=(2, 3, 1)), buffers())
    where = f"line {BODY_LINE} (@%p0 {instruction}): block (0, 2, 0), wave 1, lane 5 "
    assert str(caught.value).startswith(where)
    assert message in str(caught.value)


@pytest.mark.parametrize("size", [0, 3])
def test_an_access_wider_than_its_buffer_is_refused(size):
    given = buffers() | {"x": np.zeros(size, np.int8)}
    with pytest.raises(ExecutionError, match=f"outside its {size} bytes"):
        run(listing("ld.global.u32 %r0, [%x];"), "ptx", launch(), given)


def test_a_lost_carry_in_an_address_is_caught():
    body = "mov.b64 {%r0, %r1}, %y; add.u32 %r0, %r0, 256; mov.b64 %y, {%r0, %r1}; st.u8 [%y], 0;"
    with pytest.raises(ExecutionError, match="offset -4294967040 of buffer y"):
        run(listing(body), "ptx", launch(), buffers(100))


def test_a_shuffle_waits_for_members_that_come_from_further_on():
    body = """setp.eq.u32 %p0, %i, 0; mov.u32 %r1, 1; @%p0 bra far;
        back: shfl.sync.idx.b32 %r0, %r1, 0, 31, 3; bra past;
        far: mov.u32 %r1, 9; bra back; past:"""
    assert results(body, 2) == [9, 9]


def test_a_runaway_loop_is_stopped():
    with pytest.raises(ExecutionError, match=r"\(bra spin;\).* taken to loop forever"):
        results("spin: bra spin;")


@pytest.mark.parametrize(
    ("target", "message"), [(1, "runs past the last instruction"), (2, "not an instruction")]
)
def test_control_cannot_leave_the_program(target, message):
    program = Program(launch())
    program.at(1, "jump")
    program.emit(BRANCH, src=[program.constant(target)])
    with pytest.raises(ExecutionError, match=f"line 1 \\(jump\\).* {message}"):
        kernel.LoadedKernel(program).run(buffers())


def test_the_budget_is_for_each_wave(monkeypatch):
    monkeypatch.setattr(kernel, "BUDGET", 10)
    monkeypatch.setattr(kernel, "BUDGET_PER_BYTE", 0)
    outcome = run(listing("ret;"), "ptx", launch(grid=(runs.SLICE, 1, 1)), buffers())
    assert outcome.instructions == 5 * runs.SLICE


def test_a_signal_interrupts_a_launch_that_would_take_years():
    kernel = load(listing("ret;"), "ptx", launch(1024, grid=(2**31 - 1, 65535, 65535)))
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            kernel.run(buffers())
    finally:
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kernel": "other"}, "the launch names the kernel other, but the listing has k"),
        ({"args": (Buffer("x"),)}, "k takes 2 arguments, but the launch gives 1"),
        (
            {"args": (Buffer("x"), Scalar("i32", 5))},
            "1 of k has 8 bytes, but the launch gives the i32",
        ),
        ({"args": (Buffer("x"), Buffer("z"))}, "needs the buffer z, but was given x, y"),
        ({"args": (Buffer("x"), Scalar("u64", -1))}, "argument 1 is -1, which u64 cannot hold"),
        ({"args": (Buffer("x"), Scalar("i7", 1))}, "argument 1 has the type i7"),
        ({"block": (32, 33, 1)}, "1056 threads, and the limit is 1024"),
        ({"grid": (1, 0, 1)}, "the grid must be three positive integers"),
        ({"grid": (1, 65536, 1)}, "past the limit"),
    ],
)
def test_a_launch_that_does_not_match_says_how(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run(listing(""), "ptx", replace(launch(), **change), buffers())


def test_bad_calls_are_refused():
    with pytest.raises(InputError, match="unknown ISA 'x86'"):
        load("", "x86", launch())
    with pytest.raises(InputError, match="constant banks belong to sass"):
        load("", "ptx", launch(), {3: b""})
    with pytest.raises(InputError, match="buffer x must be a numpy array of numbers"):
        run(listing(""), "ptx", launch(), buffers() | {"x": np.array([None])})
