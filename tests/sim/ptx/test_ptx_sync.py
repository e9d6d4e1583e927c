"""PTX barriers and asynchronous copies: what they order, and what is reported without them."""

import re

import pytest

from bittrue.errors import ExecutionError
from bittrue.sim.run import run
from support import silicon
from support.ptx import results

WAIT = re.compile(r"\b(?:bar(?:rier)?\.sync\s+0|cp\.async\.wait_\w+\s*\d*);")
# The waits, numbered in each listing, that the recorded launch can do without.
SPARE = {
    "kernel-mma-int8/kernel.ptx": [3],  # nothing reads shared memory after it
    "kernel-scan-sort/kernel.ptx": [0],  # the first exchanges stay within a wave
    "kernel-scan-sort/kernel.clang.ptx": [0],
    "triton-matmul-int8/kernel.ptx": [0],  # between copies to different places
}


def waits():
    for name in silicon.listings("*.ptx"):
        for number, match in enumerate(WAIT.finditer((silicon.ROOT / name).read_text())):
            if number not in SPARE.get(name, ()):
                yield pytest.param(name, match, id=f"{name}-{number}")


@pytest.mark.parametrize(("name", "wait"), list(waits()))
def test_deleting_a_needed_wait_is_reported(name, wait):
    case, text = name.partition("/")[0], wait.string[: wait.start()] + wait.string[wait.end() :]
    with pytest.raises(ExecutionError, match=r"^line \d+ .*shared"):
        run(text, "ptx", silicon.read_launch(case), silicon.read_arrays(case, "inputs"))


TILE = ".shared .align 16 .b8 tile[256]; .shared .b64 gate;"
WHOLE, READ = "cp.async.ca.shared.global [tile], [%x], 16", "ld.shared.u32 %r0, [tile+8];"


@pytest.mark.parametrize(
    ("limit", "expected"),
    [("", 0x0302_0100), (", 10", 0x0100), (", 0", 0), (", %p0", 0), (", !%p0", 0x0302_0100)],
)
def test_a_copy_fills_the_rest_with_zeros(limit, expected):
    body = f"mov.pred %p0, 1; {WHOLE}{limit}; cp.async.wait_all; {READ}"
    assert results(body, module=TILE) == [expected]


def test_a_copy_does_not_read_what_it_fills():
    body = f"cp.async.cg.shared.global [tile], [%x+4096], 16, 0; cp.async.wait_all; {READ}"
    assert results(body, module=TILE) == [0]


@pytest.mark.parametrize(
    "wait", ["", "cp.async.wait_group 0;", "cp.async.commit_group; cp.async.wait_group 1;"]
)
def test_reading_a_copy_before_its_wait_is_reported(wait):
    with pytest.raises(ExecutionError, match=r"ld\.shared.*cp\.async"):
        results(f"{WHOLE}; {wait} {READ}", module=TILE)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"{WHOLE}, 17;", "lane 0 gives a source size above the 16 bytes"),
        ("shfl.sync.idx.b32 %r0, %i, 0, 31, 1;", "lane 1 is not in its own mask"),
        ("vote.sync.ballot.b32 %r0, 1, 2;", "lane 0 is not in its own mask"),
        ("redux.sync.add.u32 %r0, %i, 1;", "lane 1 is not in its own mask"),
        ("bar.warp.sync 1;", "lane 1 is not in its own mask"),
        ("mbarrier.init.shared.b64 [gate], 0;", "needs a count of arrivals"),
        ("mbarrier.init.shared.b64 [gate], 0x100000;", "needs a count of arrivals"),
        (
            "mbarrier.init.shared.b64 [gate], 2; bar.sync 0;"
            "mbarrier.arrive.noComplete.shared.b64 _, [gate], 1;",
            "lane 1 completes a phase",
        ),
    ],
)
def test_what_the_manual_leaves_undefined_is_reported(body, message):
    with pytest.raises(ExecutionError, match=message):
        results(body, 2, TILE)


# The second wave writes what the first reads.
HAND_OVER = """setp.ge.u32 %p0, %i, 32; setp.eq.u32 %p1, %i, 0; mov.u32 %r0, 0;
    and.b32 %r1, %i, 31; mov.u32 %r2, tile; mad.lo.u32 %r1, %r1, 4, %r2;
    @%p1 mbarrier.init.shared.b64 [gate], 32; bar.sync 0;
    @!%p0 bra take; {give} bra end; take: {take} ld.shared.u32 %r0, [%r1]; end:"""
STORE = "st.shared.u32 [%r1], 0xfbfaf9f8;"
SPIN = "mbarrier.try_wait.parity.shared.b64 %p2, [gate], 0; @!%p2 bra take;"


@pytest.mark.parametrize(
    ("give", "take"),
    [
        (f"{STORE} bar.arrive 3, 64;", "bar.sync 3, 64;"),
        (f"{STORE} barrier.sync 1;", "barrier.sync 1;"),
        (f"{STORE} mbarrier.arrive.shared.b64 _, [gate];", SPIN),
        (
            "cp.async.ca.shared.global [%r1], [%x], 4;"
            "cp.async.mbarrier.arrive.noinc.shared.b64 [gate];",
            SPIN,
        ),
    ],
)
def test_one_wave_hands_data_to_another(give, take):
    assert (
        results(HAND_OVER.format(give=give, take=take), 64, TILE) == [0xFBFA_F9F8] * 32 + [0] * 32
    )
    with pytest.raises(ExecutionError, match="tile"):
        results(HAND_OVER.format(give=give, take=""), 64, TILE)


def test_the_first_guess_of_a_wide_swap_loop_is_no_race():
    body = """.reg .b128 old, new; setp.eq.u32 %p0, %i, 0; @%p0 st.shared.v2.b64 [tile], {0, 0};
        bar.sync 0; ld.shared.v2.b64 {%d2, %d3}, [tile];
        again: mov.b64 %d0, %d2; mov.b64 %d1, %d3; add.u64 %d4, %d0, 1; add.u64 %d5, %d1, 2;
        mov.b128 old, {%d0, %d1}; mov.b128 new, {%d4, %d5};
        atom.shared.cas.b128 old, [tile], old, new; mov.b128 {%d2, %d3}, old;
        setp.ne.u64 %p0, %d2, %d0; @%p0 bra again;
        bar.sync 0; ld.shared.u32 %r0, [tile+8];"""
    assert results(body, 64, TILE) == [128] * 64
