"""The parts of the race detector that compiled bugs do not reach: AIR, scale, and running again."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from bittrue.sim.machine import kernel, residents, runs, setup
from bittrue.sim.machine.probes import Probes
from bittrue.sim.machine.processor import Processor
from bittrue.sim.run import load
from support.air import air_module, run_air
from support.ptx import buffers, launch, listing, results

DEVICE, GROUP = "ptr addrspace(1)", "ptr addrspace(3)"
TILE = "@tile = internal addrspace(3) global [64 x i32] undef"


def air(body, threads=64, blocks=1):
    start = f"""entry:
%u = xor i32 %gid, 63
%own.x = getelementptr i32, {DEVICE} %x, i32 %gid
%other.x = getelementptr i32, {DEVICE} %x, i32 %u
%own.tile = getelementptr i32, {GROUP} @tile, i32 %gid
%other.tile = getelementptr i32, {GROUP} @tile, i32 %u
%to = getelementptr i32, {DEVICE} %y, i32 %gid
"""
    text = air_module(f"{start}{body}\nret void", extra=TILE)
    return run_air(text, np.zeros(64, np.int32), np.zeros(64, np.int32), threads, blocks).tolist()


@pytest.mark.parametrize("flags", range(4))
@pytest.mark.parametrize(
    ("pointer", "name", "bit", "flag"),
    [(DEVICE, "x", 1, "mem_device"), (GROUP, "tile", 2, "mem_threadgroup")],
)
def test_an_air_barrier_orders_the_stores_that_its_flags_name(flags, pointer, name, bit, flag):
    body = f"""store i32 %u, {pointer} %own.{name}
call void @air.wg.barrier(i32 {flags}, i32 1)
%v = load i32, {pointer} %other.{name}
call void @air.wg.barrier(i32 0, i32 1)
store i32 99, {pointer} %own.{name}
store i32 %v, {DEVICE} %to"""
    if flags & bit:
        assert air(body) == list(range(64))
    else:
        with pytest.raises(ExecutionError, match=f"a race.*its flags need {flag}"):
            air(body)


@pytest.mark.parametrize(
    ("fence", "ordered"),
    [
        ("1, i32 5, i32 2", True),
        ("1, i32 5, i32 1", False),
        ("2, i32 5, i32 2", False),
        ("1, i32 0, i32 2", False),
    ],
)
def test_an_air_ticket_needs_device_fences(fence, ordered):
    body = f"""store i32 7, {DEVICE} %own.x
call void @air.atomic.fence(i32 {fence})
%n = call i32 @air.atomic.global.add.u.i32({DEVICE} %y, i32 1, i32 0, i32 2, i1 true)
%last = icmp eq i32 %n, 63
br i1 %last, label %sum, label %end
sum:
call void @air.atomic.fence(i32 {fence})
%v = load i32, {DEVICE} %other.x
store i32 %v, {DEVICE} %to
br label %end
end:"""
    if ordered:
        assert air(body, 32, 2) == [64, *[0] * 62, 7]
    else:
        with pytest.raises(ExecutionError, match=r"a race.*atomic_thread_fence"):
            air(body, 32, 2)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"%v = udiv i32 9, %u\nstore i32 %v, {DEVICE} %to", "divided by zero"),
        (f"store i32 %u, {DEVICE} %y", "Lanes of one instruction"),
        (
            f"store volatile i32 %u, {GROUP} %own.tile\n"
            f"%v = load volatile i32, {GROUP} %other.tile",
            "volatile makes no thread wait",
        ),
        (
            f"%n = call i32 @air.atomic.global.add.u.i32({DEVICE} %y, "
            "i32 1, i32 0, i32 1, i1 true)",
            "scope of the device",
        ),
        (
            f"%v = call i32 @air.simd_shuffle.s.i32(i32 %u, i16 20)\nstore i32 %v, {DEVICE} %to",
            "takes no part",
        ),
    ],
)
def test_air_has_the_other_checks_too(body, message):
    with pytest.raises(ExecutionError, match=message):
        air(body, *((16, 4) if "call" in body else (64, 1)))


GRID_BARRIER = """mov.u32 %r1, %ctaid.x; mov.u32 %r2, %nctaid.x; mad.wide.u32 %d0, %r1, 4, %y;
    add.u32 %r0, %r1, 1; st.global.u32 [%d0+4], %r0; red.release.gpu.global.add.u32 [%y], 1;
    wait: ld.acquire.gpu.global.u32 %r3, [%y]; setp.lt.u32 %p0, %r3, %r2; @%p0 bra wait;
    sub.u32 %r3, %r2, %r1; mad.wide.u32 %d1, %r3, 4, %y; ld.global.u32 %r0, [%d1];
    mad.wide.u32 %d2, %r1, 4, %x; st.global.u32 [%d2], %r0;"""


def grid_barrier(blocks, **options):
    given = {name: np.zeros(blocks + 1, np.uint32) for name in "xy"}
    return load(listing(GRID_BARRIER), "ptx", launch(1, (blocks, 1, 1))).run(given, **options)


@pytest.mark.parametrize("seed", [0, 1])
def test_hundreds_of_blocks_can_wait_for_each_other(seed):
    assert grid_barrier(300, seed=seed).buffers["x"].tolist() == list(range(300, -1, -1))


def test_no_more_blocks_can_wait_than_a_gpu_holds(monkeypatch):
    monkeypatch.setattr(setup, "_MULTIPROCESSORS", 2)
    monkeypatch.setattr(residents, "_IDLE_WORK", 100_000)
    assert grid_barrier(64).buffers["y"][0] == 64
    with pytest.raises(ExecutionError, match="holds at most 64 such blocks"):
        grid_barrier(65)


def test_probes_see_every_resident_block():
    outcome = grid_barrier(5, probes=Probes(stats=True, watch=("x", 8)))
    assert sum(each.executions for each in outcome.stats) == outcome.instructions
    assert outcome.last_store.block == (2, 0, 0)


def test_a_trace_is_not_repeated_when_the_launch_starts_again():
    body = """mov.u32 %r1, 0; again: ld.global.u32 %r0, [%y]; add.u32 %r1, %r1, 1;
        setp.lt.u32 %p0, %r1, 300; @%p0 bra again; st.global.u32 [%y], %r1;"""
    steps = []
    probes = Probes(thread=((0, 0, 0), 0), on_trace=steps.append)
    outcome = load(listing(body), "ptx", launch()).run(buffers(), probes=probes)
    assert (len(steps), outcome.buffers["y"][0]) == (outcome.instructions, 300)


def test_a_loop_that_reaches_new_addresses_is_not_endless(monkeypatch):
    monkeypatch.setattr(kernel, "BUDGET", 1000)
    monkeypatch.setattr(kernel, "BUDGET_PER_BYTE", 0)
    body = """mov.u32 %r1, 0; again: and.b32 %r2, %r1, {}; mad.wide.u32 %d0, %r2, 4, %y;
        st.global.u32 [%d0], 1; add.u32 %r1, %r1, 1;
        setp.lt.u32 %p0, %r1, 500000; @%p0 bra again;"""
    given = buffers(500_000)
    assert load(listing(body.format(-1)), "ptx", launch()).run(given).buffers["y"].all()
    with pytest.raises(ExecutionError, match="loop forever"):
        load(listing(body.format(255)), "ptx", launch()).run(given)


@pytest.mark.parametrize(
    ("count", "reread"),
    [
        ("add.u32 %r2, %r2, 1;", ""),
        ("ld.local.u32 %r2, [n]; add.u32 %r2, %r2, 1; st.local.u32 [n], %r2;", "mov.u32 %r2, 0;"),
    ],
)
def test_a_loop_is_cut_short_only_if_its_tests_go_round(count, reread, monkeypatch):
    monkeypatch.setattr(kernel, "BUDGET", 1 << 16)
    body = f""".local .u32 n; st.local.u32 [n], 0; mov.u32 %r2, 0; mov.u32 %r0, 0;
        outer: mov.u32 %r1, 0; {reread}
        inner: add.u32 %r0, %r0, 1; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 20; @%p0 bra inner;
        {count} setp.lt.u32 %p0, %r2, 100000; @%p0 bra outer; st.global.u32 [%y], %r0;"""
    given = buffers(1 << 18)
    assert load(listing(body), "ptx", launch()).run(given).buffers["y"][0] == 2_000_000
    with pytest.raises(ExecutionError, match=r"after \d,\d{3},\d{3} instructions"):
        load(listing(body.replace("%r2, %r2, 1", "%r2, %r2, 0")), "ptx", launch()).run(given)


def test_a_chain_of_waiting_blocks_keeps_few_resident(monkeypatch):
    made, sibling = [], Processor.sibling
    monkeypatch.setattr(Processor, "sibling", lambda self: made.append(1) or sibling(self))
    body = """mov.u32 %r1, %ctaid.x; mad.wide.u32 %d0, %r1, 4, %y; setp.eq.u32 %p1, %r1, 0;
        wait: ld.acquire.gpu.global.u32 %r0, [%d0]; setp.eq.and.u32 %p0, %r0, 0, !%p1;
        @%p0 bra wait; add.u32 %r0, %r0, 1; st.release.gpu.global.u32 [%d0+4], %r0;"""
    outcome = load(listing(body), "ptx", launch(1, (2000, 1, 1))).run(buffers(2001), seed=1)
    assert outcome.buffers["y"].tolist() == list(range(2001))
    assert 0 < len(made) < 256


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_seed_runs_every_block_once_with_any_cores(seed, monkeypatch):
    monkeypatch.setattr(runs, "ALONE", 20)
    monkeypatch.setattr(runs, "SLICE", 20)
    body = """mov.u32 %r1, %ctaid.x; mad.wide.u32 %out, %r1, 256, %out;
        ld.global.u32 %r0, [%out]; add.u32 %r0, %r0, 1; st.global.u32 [%out], %r0;"""
    loaded = load(listing(body), "ptx", launch(64, (150, 1, 1)))
    for cores in (1, 3):
        assert loaded.run(buffers(64 * 150), cores, seed=seed).buffers["y"].tolist() == [1] * 9600


PARTIAL = "setp.lt.u32 %p7, %i, 3; @%p7 mov.u32 %r1, 5; mov.u32 %r0, %i;"


@pytest.mark.parametrize(
    "body",
    [
        "add.u32 %r0, %r0, %r1; sub.u32 %r0, %r0, %r1;",
        "setp.gt.s32 %p0, %r1, 9; @%p0 bra skip; add.u32 %r1, %r1, 1; skip:",
    ],
)
def test_the_rest_of_a_partial_tile_may_be_computed_on(body):
    assert results(PARTIAL + body, 8) == list(range(8))


@pytest.mark.parametrize(
    "body",
    [
        "max.s32 %r0, %r0, %r1;",
        "min.u32 %r0, %r0, %r1;",
        "mul.f32 %r0, %r1, 0f00000000;",
        "setp.eq.u32 %p0, %r1, 0; @%p0 bra skip; mov.u32 %r0, 1; skip:",
        "shfl.sync.bfly.b32 %r2, %r1, 1, 31, 255;"
        "setp.eq.u32 %p0, %r1, %r2; selp.b32 %r0, 1, 0, %p0;",
    ],
)
def test_undefined_bits_that_can_change_a_result_are_reported(body):
    with pytest.raises(ExecutionError, match="never written"):
        results(PARTIAL + body, 8)


def test_a_quotient_by_zero_does_not_pass_for_padding():
    body = "mad.wide.u32 %d0, %i, 8, %y; div.u32 %r1, %i, 0; st.global.v2.u32 [%d0], {%i, %r1};"
    with pytest.raises(ExecutionError, match="divided by zero"):
        load(listing(body), "ptx", launch(4)).run(buffers(8))


@pytest.mark.parametrize("ordered", ["", "red.global.add.u32 [%x], 1;"])
@pytest.mark.parametrize(("use", "harmless"), [("sub.u32 %r0, %r0, %r1;", True), ("", False)])
def test_only_a_last_partial_tile_is_run_again(ordered, use, harmless, monkeypatch):
    counts, attempt = [], runs.Runs._attempt

    def counting(*arguments, **options):
        run = attempt(*arguments, **options)
        counts.append(run.instructions)
        return run

    monkeypatch.setattr(runs.Runs, "_attempt", counting)
    body = f"""mov.u32 %r2, %ctaid.x; mad.wide.u32 %out, %r2, 128, %out; {ordered}
        setp.lt.u32 %p0, %r2, 99; @%p0 mov.u32 %r1, 5;
        ld.global.u32 %r0, [%out]; add.u32 %r0, %r0, 1; add.u32 %r0, %r0, %r1; {use}
        st.global.u32 [%out], %r0; ret;"""
    loaded = load(listing(body), "ptx", launch(32, (100, 1, 1)))
    if harmless:
        assert loaded.run(buffers(3200)).buffers["y"].tolist() == [1] * 3200
        assert counts[0] < sum(counts) < 1.1 * counts[0]
    else:
        with pytest.raises(ExecutionError, match=r"block \(99, 0, 0\).*never written"):
            loaded.run(buffers(3200))


MEASURE = """
import re, sys
import numpy as np
from bittrue.sim.run import load
from support.ptx import launch, listing
given = {name: np.full(1 << 23, value, np.uint32) for name, value in (("x", 1), ("y", 2))}
start = '''mov.u32 %r1, %ctaid.x; mad.lo.u32 %r1, %r1, 1024, %i; mad.wide.u32 %d0, %r1, 4, %x;
    ld.global.u32 %r0, [%d0]; setp.lt.u32 %p0, %r1, 1024; mad.wide.u32 %d1, %r1, 4, %y;'''
for body in sys.argv[1:]:
    load(listing(start + body + "ret;"), "ptx", launch(1024, (1 << 13, 1, 1))).run(given, 1)
    print(int(re.search('VmHWM:(.*)kB', open('/proc/self/status').read())[1]) >> 10)
"""
FENCES = """setp.ne.u32 %p0, %r1, 0; @%p0 ret; ld.acquire.gpu.global.u32 %r2, [%y];
    again: fence.sc.gpu; add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 1000000; @%p0 bra again;"""
SCATTERED = "xor.b32 %r1, %r1, 1; mad.wide.u32 %d1, %r1, 4, %y; st.global.u32 [%d1], %r0;"


def test_memory_grows_with_the_bytes_written():
    results("mov.u32 %r0, 0;")  # or the first would compile the interpreter
    bodies = ["", "@%p0 st.global.u32 [%d0], 7;", FENCES, "st.global.u32 [%d1], %r0;", SCATTERED]
    command = [sys.executable, "-c", MEASURE, *bodies]
    peaks = subprocess.check_output(command, cwd=Path(__file__).parents[2]).split()
    nothing, *little, scattered = map(int, peaks)  # in MiB, for buffers of 32
    assert max(little) - nothing < 16
    assert 32 < scattered - nothing < 2 * 32 + 16
