"""Shared memory, barriers, atomics and cores, and the hazards that are the same on every ISA."""

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from bittrue.sim.machine import kernel, runs
from bittrue.sim.run import load
from support.ptx import buffers, launch, listing, results

TILE = """.shared .align 16 .b8 tile[256]; .local .align 4 .b8 stack[8];
    mov.u32 %r6, tile; mad.lo.u32 %r7, %i, 4, %r6; xor.b32 %r5, %i, 32; mad.lo.u32 %r5, %r5, 4, %r6;
    setp.lt.u32 %p7, %i, 32; setp.eq.u32 %p6, %i, 63;"""
PUT, GET = "st.shared.u32 [%r7], %i;", "ld.shared.u32 %r0, [%r5];"
COPY = "cp.async.ca.shared.global [%r7], [%x], 4; cp.async.commit_group;"
SWAPPED, EACH, FIRST_WORD = [i ^ 32 for i in range(64)], list(range(64)), 0xFBFAF9F8
CLEAR = "st.shared.u32 [%r7], 0; bar.sync 0;"

SWAP = "again: atom.shared.cas.b32 %r2, [tile], {}, 1; setp.gt.u32 %p0, %r2, 1; @%p0 bra again;"
COUNT = f"{CLEAR} red.shared.add.u32 [tile+4], 1;"

CORRECT = {
    "barrier": (f"{PUT} bar.sync 0; {GET}", SWAPPED),
    "named barriers": (
        f"""{PUT} @%p7 bra low; bar.arrive 1, 64; bar.sync 2, 64; bra go;
        low: bar.sync 1, 64; bar.arrive 2, 64; go: {GET}""",
        SWAPPED,
    ),
    "reduction": ("bar.red.popc.u32 %r0, 0, !%p6;", [63] * 64),
    "exited wave": (f"{PUT} @!%p7 ret; bar.sync 0; {GET}", SWAPPED[:32] + [0] * 32),
    "equal values": ("st.shared.u32 [tile], 5; ld.shared.u32 %r0, [tile];", [5] * 64),
    "atomics in lane order": (
        "atom.global.add.u32 %r0, [%x+8], 1; sub.u32 %r0, %r0, 0x03020100;",
        EACH,
    ),
    "local": ("st.local.u32 [stack], %i; bar.sync 0; ld.local.u32 %r0, [stack];", EACH),
    "copy": (f"{COPY} cp.async.wait_group 0; bar.sync 0; {GET}", [FIRST_WORD] * 64),
    "spin on a wave": (
        f"""{CLEAR} @%p6 st.volatile.shared.u32 [tile], 3;
        spin: ld.volatile.shared.u32 %r0, [tile]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;""",
        [3] * 64,
    ),
    "lock": (
        f"""{CLEAR} spin: atom.shared.cas.b32 %r1, [tile], 0, 1; setp.ne.u32 %p0, %r1, 0;
        @%p0 bra spin; membar.cta; ld.shared.u32 %r1, [tile+4]; add.u32 %r1, %r1, 1;
        st.shared.u32 [tile+4], %r1; membar.cta; atom.shared.exch.b32 %r1, [tile], 0;
        bar.sync 0; ld.shared.u32 %r0, [tile+4];""",
        [64] * 64,
    ),
    "compare and swap": (
        f"""{CLEAR} again: ld.shared.u32 %r1, [tile]; add.u32 %r2, %r1, 1;
        atom.shared.cas.b32 %r2, [tile], %r1, %r2; setp.ne.u32 %p0, %r1, %r2; @%p0 bra again;
        bar.sync 0; ld.shared.u32 %r0, [tile];""",
        [64] * 64,
    ),
    "warp barriers in two arms": (
        """and.b32 %r0, %i, 1; setp.eq.u32 %p0, %r0, 0; @%p0 bra even; bar.warp.sync -1; bra go;
        even: bar.warp.sync -1; go:""",
        [0, 1] * 32,
    ),
    "masked": ("shl.b32 %r0, %r1, 8; add.u32 %r0, %r0, %i; and.b32 %r0, %r0, 255;", EACH),
    "multiplied away": ("mad.lo.u32 %r0, %r1, 0, %i;", EACH),
    "selected away": ("setp.lt.u32 %p0, %i, 64; selp.b32 %r0, %i, %r1, %p0;", EACH),
    "permuted away": ("prmt.b32 %r0, %i, %r1, 0x3210;", EACH),
    "truth table": ("lop3.b32 %r0, %i, %r1, -1, 0xe4;", EACH),
    "dead guard": ("@%p0 mov.u32 %r1, 1; mov.u32 %r0, %i;", EACH),
}

WRONG = {
    f"{PUT} {GET}": r"offset 128 of .*tile, which .* wave 0, lane 0 read at .*ld.shared.*race",
    "st.shared.u32 [tile], %i; mov.u32 %r0, 0;": r"lane 0 writes .* lane 31 .* one instruction",
    f"{PUT} bar.sync 0; {GET} st.shared.u32 [%r7], 99;": "a race",
    f"{CLEAR} red.shared.add.u32 [tile], 1; ld.shared.u32 %r0, [tile];": "a race",
    f"{CLEAR} ld.shared.u32 %r0, [tile]; {SWAP.format(0)}": "a race",
    f"{COUNT} ld.shared.u32 %r0, [tile+4]; {SWAP.format('%r0')}": "a race",
    f"{CLEAR} ld.shared.u32 %r0, [tile]; atom.shared.cas.b32 %r2, [tile], %r0, 1;": "a race",
    GET: r"undefined value at offset 0 of buffer y: .* offset 128 of .*tile, which is uninit",
    "ld.local.u32 %r0, [stack+4];": r"offset 4 of .*stack, which is uninitialised",
    "add.u32 %r0, %r1, 1;": r"\(add.u32 %r0, %r1, 1;\) read register %r1, which was never written",
    "mov.u32 %r0, 0; @%p0 mov.u32 %r0, 1;": "stores an undefined value.*%p0",
    "@%p0 bra go; go:": "branches on an undefined value",
    "ld.shared.u32 %r1, [%r7+4]; ret;": r"reads .* offset 256 of .*tile, outside its 256",
    "st.local.u32 [stack+2], 0;": "not aligned to 4 bytes",
    f"{COPY} ld.shared.u32 %r0, [%r7];": r"before the wait for .*cp.async",
    f"{COPY} cp.async.wait_group 1; ld.shared.u32 %r0, [%r7];": "before the wait",
    f"{COPY} cp.async.wait_group 0; {GET} mov.u32 %r0, 0;": "a race",
    "@%p6 bar.sync 0; bar.sync 0;": "only part of the block reaches",
    "@%p7 bar.sync 0; @!%p7 bar.sync 1;": r"deadlock: wave 1 waits at .*bar.sync 1",
    "@%p6 bar.sync 0; @!%p6 vote.sync.ballot.b32 %r0, %p6, -1;": "deadlock: lane 31 waits at",
    f"{CLEAR} spin: ld.volatile.shared.u32 %r0, [tile]; bra spin;": "loop forever",
}


@pytest.mark.parametrize("name", CORRECT)
def test_correct_code_raises_nothing(name):
    body, expected = CORRECT[name]
    assert results(TILE + body, 64) == expected


@pytest.mark.parametrize("body", WRONG)
def test_a_hazard_is_reported(body, monkeypatch):
    monkeypatch.setattr(kernel, "BUDGET", 10_000)
    with pytest.raises(ExecutionError, match=WRONG[body]):
        results(TILE + body, 64)


@pytest.mark.parametrize(
    "body",
    [
        "ld.global.u32 %r0, [%out]; add.u32 %r0, %r0, %r1; st.global.u32 [%out], %r0;",
        "ld.global.u32 %r0, [%out]; add.u32 %r0, %r0, 3; st.global.u32 [%out+4], %r0;",
        "st.global.u32 [%y], %r1;",
        "st.global.u32 [%out], %r1; st.global.u32 [%y+800], 7;",
        "st.global.u32 [%out], 1; setp.eq.u32 %p0, %r1, 190; @%p0 st.global.u32 [%y+400], 2;",
        "st.global.u32 [%out], 1; setp.eq.u32 %p0, %r1, 190; @%p0 ld.global.u8 %r0, [%y+1];",
        "setp.eq.u32 %p0, %r1, 60; @%p0 ld.global.u8 %r0, [%y+701]; st.global.u32 [%out], 256;",
        "st.global.u32 [%out], 1; setp.eq.u32 %p0, %r1, 150; @%p0 st.global.u32 [%x], 1;",
        "st.global.u32 [%out], 1; setp.gt.u32 %p0, %r1, 120; @%p0 trap;",
    ],
)
def test_cores_change_nothing(body, monkeypatch):
    monkeypatch.setattr(runs, "ALONE", 20)
    monkeypatch.setattr(runs, "SLICE", 20)
    text = listing(f"mov.u32 %r1, %ctaid.x; mad.wide.u32 %out, %r1, 4, %y; {body} ret;")
    loaded = load(text, "ptx", launch(grid=(200, 1, 1)))

    def outcome(cores):
        try:
            result = loaded.run(buffers(201), cores)
        except ExecutionError as error:
            return str(error)
        return result.instructions, [np.ravel(array).tolist() for array in result.buffers.values()]

    assert outcome(4) == outcome(1)
