"""--trace, --stats, the step budget, and the store behind a wrong output."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.listing.stats import mnemonic
from support import listing_fuzz

# Thread n of the grid stores 3n to y[n], by way of every other shared word, if n < 100.
TRIPLE = """\
.version 8.0
.target sm_90
.address_size 64
.visible .entry triple(.param .u64 to)
{
    .reg .b32 %t, %b, %n, %v, %s;
    .reg .b64 %y;
    .reg .pred %p;
    .shared .align 4 .b8 tile[512];
    mov.u32 %t, %tid.x;
    mov.u32 %b, %ctaid.x;
    mad.lo.u32 %n, %b, 64, %t;
    setp.ge.u32 %p, %n, 100;
    @%p bra done;
    mul.lo.u32 %v, %n, 3;
    mov.u32 %s, tile;
    mad.lo.u32 %s, %t, 8, %s;
    st.shared.u32 [%s], %v;
    ld.param.u64 %y, [to];
    mad.wide.u32 %y, %n, 4, %y;
    st.global.u32 [%y], %v;
done:
    ret;
}
"""
LAUNCH = {"kernel": "triple", "grid": 2, "block": 64, "args": [{"buffer": "y"}]}
RIGHT = np.int32([3 * n * (n < 100) for n in range(128)])


def run(size=128, **options):
    return bittrue.run(TRIPLE, LAUNCH, {"y": np.zeros(size, np.int32)}, isa="ptx", **options)


def trace(thread, **options):
    steps = []
    run(trace=thread, on_trace=steps.append, **options)
    return steps


@pytest.mark.parametrize("thread", [70, "70", "1:6", "1,0,0:6,0"])
def test_a_trace_gives_one_threads_values(thread):
    steps = trace(thread)
    assert [step.line for step in steps] == [*range(10, 22), 23]
    assert [step.writes for step in steps[:6]] == [
        *({"%t": 6}, {"%b": 1}, {"%n": 70}, {"%p": 0}, {}, {"%v": 210})
    ]
    assert re.fullmatch(r" +14  @%p bra done; +skipped", str(steps[4]))
    assert re.fullmatch(r" +15  mul.lo.u32 %v, %n, 3; +%v = 0xd2", str(steps[5]))


def test_a_trace_leaves_out_the_other_path_and_reaches_a_fault():
    assert [step.line for step in trace(101)] == [10, 11, 12, 13, 14, 23]
    assert trace(0, size=0)[-1].line >= 20


@pytest.mark.parametrize("isa", listing_fuzz.SUFFIXES)
def test_a_trace_names_registers_as_the_listing_does(isa):
    text, launch, inputs = listing_fuzz.originals(isa)[-1]
    steps = []
    assert bittrue.run(text, launch, inputs, isa=isa, trace=1, on_trace=steps.append)
    names = {name for step in steps for name in step.writes}
    spelling = {
        "ptx": r"%\w+",
        "sass": r"U?[RP]\d+|B\d+",
        "rdna": r"[sv]\d+|(vcc|exec)(_lo)?|scc",
        "air": r"%[\w.]+(\[\d+\])?",
    }
    assert len(names) > 5
    assert [name for name in names if not re.fullmatch(spelling[isa], name)] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trace": 128}, "there is no block 2 to trace among the 2 x 1 x 1 blocks"),
        ({"trace": "0:64"}, "there is no thread 64"),
        ({"trace": "0,1:0"}, "there is no block 0,1"),
        ({"trace": -1}, "the thread to trace is a number, or BLOCK:THREAD"),
        ({"jobs": 0}, "jobs must be a whole number from 1"),
        ({"max_steps": 1.5}, "max_steps must be a whole number"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(bittrue.InputError, match=message):
        run(**options)


def test_statistics_equal_a_count_on_paper():
    report = run(stats=True, expect={"y": RIGHT})
    stats = report.stats
    assert (report.passed, sum(stats.mix.values()), report.instructions) == (True, 52, 52)
    assert (stats.mix["mov.u32"], stats.mix["bra"], stats.divergent) == (12, 4, 1)
    assert (stats.transactions, stats.shared_accesses, stats.bank_conflicts) == (13, 4, 3)
    assert "bank conflicts: 3\n  3 at line 18 (st.shared.u32 [%s], %v;)" in str(report)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("@!%p1 ld.shared::cta.u32 %r1, [x];", "ld.shared::cta.u32"),
        ("again: bra again;", "bra"),
        ("/*0010*/ [stall=1] @!P0 IMAD.WIDE R2, R0, R1, R2 ;", "IMAD.WIDE"),
        ("v_add_nc_u32_e32 v0, v1, v2", "v_add_nc_u32_e32"),
        ("%sum = add nsw i32 %a, 1", "add"),
        ("%4 = tail call fast float @air.fma.f32(float %1)", "air.fma.f32"),
        ("call void @helper()", "call"),
    ],
)
def test_the_mix_is_by_mnemonic(text, name):
    assert mnemonic(text) == name


def test_a_wrong_output_names_its_store_or_the_lack_of_one():
    (wrong,) = run(expect={"y": RIGHT + 256 * (np.arange(128) == 97)}).failures
    assert wrong.endswith(
        "stored by line 21 (st.global.u32 [%y], %v;): block (1, 0, 0), wave 1, lane 1; "
        "follow it with bittrue run --trace 1,0,0:33"
    )
    (missing,) = run(expect={"y": 3 * np.arange(128)}).failures
    assert missing.endswith("first at [100]: got 0, expected 300; never stored by any thread")


def test_the_flags_and_a_hazard_in_the_json(cli):
    Path("k.ptx").write_text(TRIPLE)
    Path("l.json").write_text(json.dumps(LAUNCH))
    np.savez("i.npz", y=RIGHT)
    line = "run k.ptx --launch l.json --inputs i.npz --json r.json"
    code, out, _ = cli(f"{line} --jobs 2 --stats --trace 1:6")
    assert (code, "%v = 0xd2" in out, "divergent branches: 1" in out) == (0, True, True)
    assert json.loads(Path("r.json").read_text())["stats"]["bank_conflicts"] == 3

    Path("k.ptx").write_text(TRIPLE.replace("ret;", "bra done;"))
    code, out, _ = cli(f"{line} --max-steps 100")
    summary = json.loads(Path("r.json").read_text())
    assert (code, summary["passed"], summary["hazard"] in out) == (1, False, True)
    assert re.match(r"line 23 \(bra done;\): block \(0, 0, 0\).* 100 instr", summary["hazard"])
