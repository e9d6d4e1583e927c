"""PTX: the recordings, the forms that they lack, and bad listings."""

import random
import re

import pytest

from bittrue.errors import BittrueError, ExecutionError, InputError
from bittrue.sim import machine
from bittrue.sim.ptx.decode import FORMS
from bittrue.sim.ptx.table import FLAGS, TYPES
from bittrue.sim.run import run
from support import judges, silicon
from support.ptx import BODY_LINE, buffers, launch, listing, results

CASE = "kernel-conv-int8"


def run_case(text):
    return run(text, "ptx", silicon.read_launch(CASE), silicon.read_arrays(CASE, "inputs"))


def case_text():
    return (silicon.ROOT / CASE / "kernel.ptx").read_text()


@pytest.mark.parametrize("name", silicon.listings("*.ptx"))
def test_reproduces_the_h100(name):
    silicon.assert_reproduces(name)


@pytest.mark.parametrize(
    ("change", "same"),
    [
        (lambda text: text.replace("\n", "\r\n").replace(", %", " /* a,\n b */ ,\t%"), True),
        (lambda text: text.replace("ld.global.s8", "ld.global.u8", 1), False),
    ],
    ids=["layout", "one instruction"],
)
def test_only_meaning_matters(change, same):
    got = run_case(change(case_text())).buffers
    expected = silicon.read_arrays(CASE, "expected")
    assert all((got[name] == array).all() for name, array in expected.items()) == same


def test_every_spelling_runs_and_is_one_that_ptxas_knows(tmp_path):
    registers = {1: "%p1", 8: "%h1", 16: "%h1", 32: "%r1", 64: "%d1"}

    def spell(names):
        shown = [name for name in names if name not in FLAGS]
        return ["0x96" if name == "literal" else registers[TYPES[name].bits] for name in shown]

    lines = [
        f"{form.opcode} {'|'.join(spell(form.dst)).replace('p1|%p1', 'p1|%p2')}, "
        f"{', '.join(spell(form.src))};"
        for form in FORMS.values()
    ]
    text = listing("\n".join(lines))
    assert run(text, "ptx", launch(), buffers()).instructions == 4 + len(FORMS)
    (tmp_path / "all.ptx").write_text(text)
    judges.run_tool("ptxas", "-arch=sm_90", tmp_path / "all.ptx", "-o", tmp_path / "all.cubin")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mul24.hi.s32 %r0, 0x1800000, 0x20000;", -(2**24)),
        ("mad24.lo.u32 %r0, 0x1000003, 5, 1;", 16),
        ("mad24.hi.sat.s32 %r0, 0x7fffff, 0x7fffff, 0x7fffffff;", 2**31 - 1),
        ("mad.hi.sat.s32 %r0, -2, 0x7fffffff, -2147483648;", -(2**31)),
        ("min.relu.s32 %r0, -4, 9;", 0),
        ("add.u16x2 %r0, 0x0001ffff, 0x00010002;", 0x0002_0001),
        ("max.s16x2.relu %r0, 0xfffe0003, 0xffff8000;", 3),
        ("szext.clamp.s32 %r0, 0x1f, 5;", -1),
        ("szext.clamp.s32 %r0, 0x1f, 37;", 31),
        ("szext.wrap.u32 %r0, -1, 32;", 0),
        ("bmsk.wrap.b32 %r0, 33, 2;", 6),
        ("bmsk.clamp.b32 %r0, 28, 40;", 0xF000_0000),
        ("fns.b32 %r0, 0xaaaaaaaa, 3, 1;", 3),
        ("fns.b32 %r0, 0xaaaaaaaa, 2, -1;", 1),
        ("fns.b32 %r0, 0xaaaaaaaa, 2, 15;", 31),
        ("fns.b32 %r0, 0xaaaaaaaa, 2, 16;", -1),
        ("fns.b32 %r0, 0xaaaaaaaa, 2, 0;", -1),
        ("bfind.shiftamt.s64 %r0, -5;", 61),
        ("cvt.pack.sat.s4.s32.b32 %r0, 100, -100, 0xabc;", 0xABC78),
        ("mov.pred %p1, 0; lop3.or.b32 _|%p0, 1, 2, 4, 0xfe, %p1; selp.u32 %r0, 5, 6, %p0;", 5),
        ("slct.b32.f32 %r0, 1, 2, -0.0;", 1),
        ("mov.f32 %r0, 1.5;", 0x3FC0_0000),
        ("add.u32 %r0, 010, 0b11U;", 11),
        ("mov.b64 {%h0, %h1, _, %h3}, 0x4000300020001; mov.b32 %r0, {%h3, %h1};", 0x2_0004),
        ("ld.global.nc.L2::128B.v2.s8 {%r1, %r0}, [%x+2];", -5),
        ("st.v2.u16 [%x], {1, 2}; ld.volatile.global.u32 %r0, [%x];", 0x2_0001),
        ("mov.u32 %r0, 1; { .reg .b32 %r0; mov.u32 %r0, 2; bra l; l: } { l: }", 1),
    ],
)
def test_forms_that_the_recordings_lack(body, expected):
    assert results(body) == [expected % 2**32]


def test_module_variables():
    module = ".const .s16 table[][2] = {{1}, {-2, 3}}; .global .u32 total = 40;"
    body = """mov.u64 %d0, table+2; ld.const.s16 %r0, [%d0+2]; ld.global.u32 %r1, [total];
        add.s32 %r0, %r0, %r1; st.global.u32 [total], %r0; ld.global.u32 %r0, [total];"""
    assert results(body, module=module) == [38]


def test_a_jump_table():
    body = "t: .branchtargets b, a; mov.u32 %r0, 0; brx.idx %i, t; a: mov.u32 %r0, 9; b:"
    assert results(body, 2) == [0, 9]
    with pytest.raises(ExecutionError, match="lane 2 traps"):
        results(body, 3)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shfl.sync.up.b32 %r0, %i, 1, 0x1c00, -1;", [0, 0, 1, 2, 4, 4, 5, 6]),
        ("shfl.sync.down.b32 %r0, %i, 2, 0x1c1f, -1;", [2, 3, 2, 3, 6, 7, 6, 7]),
        ("vote.sync.any.pred %p0, %p1, -1; selp.u32 %r0, 1, 0, %p0;", [1] * 8),
        ("vote.sync.all.pred %p0, !%p1, -1; selp.u32 %r0, 1, 0, %p0;", [0] * 8),
        ("vote.sync.uni.pred %p0, %p1, -1; selp.u32 %r0, 1, 0, %p0;", [0] * 8),
    ],
)
def test_across_lanes(body, expected):
    assert results(f"setp.eq.u32 %p1, %i, 3; {body}", 8) == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("frob.u32 %r0, %r1;", "unknown instruction frob"),
        ("add.loud.u32 %r0, %r1, 1;", "unknown modifier .loud on add"),
        ("ld.global.fast.u32 %r0, [%x];", "unknown modifier .fast on ld"),
        ("add.sat.u32 %r0, %r1, 1;", "unknown combination of modifiers in add.sat.u32"),
        ("add.u32 %r0, %r1;", "expected 3 operands, found 2"),
        ("add.u32 %r8, %r1, 1;", "%r8 is not declared"),
        ("add.u32 %r0, %d1, 1;", "%d1 has 64 bits, where 32 are needed"),
        ("mov.u32 %tid.x, 1;", "the destination is not a register that can be written"),
        ("ld.global.u64 %d0, [x];", "x is in the .param space, not .global"),
        ("bra away;", "the label away is not defined"),
        (".shared .u32 s; mov.u32 %r0, s;", "s is a .shared variable, which is unsupported"),
        (".const .u8 s[9999999999]; mov.u64 %d0, s;", "s takes the variables past"),
        ("add.u32 %r0, %r1 1;", "column 18: expected ',' or ';', found '1;'"),
        ("/* a */ ld.u8 %r0, [%x+];", "column 24: expected an integer, found '];'"),
        (".reg .q32 %q;", "column 6: expected a type, found '.q32'"),
        ("/* never closed", "column 1: expected an instruction or '}', found '/*'"),
        ("{" * 1000, "expected at most 64 levels of nesting"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_listing_is_refused_with_its_line(body, message):
    with pytest.raises(InputError, match=f"^line {BODY_LINE}\\b.*{re.escape(message)}"):
        run(listing(body), "ptx", launch(), buffers())


@pytest.mark.parametrize(
    ("directive", "message"),
    [(".maxntid 4, 2", "allows 8 threads"), (".reqntid 16", r"requires the block \(16, 1, 1\)")],
)
def test_the_block_is_held_to_the_kernels_directives(directive, message):
    with pytest.raises(InputError, match=message):
        run(listing("").replace(") {", f") {directive} {{"), "ptx", launch(9), buffers())


def test_mutated_listings_run_or_get_a_named_error(monkeypatch):
    monkeypatch.setattr(machine, "BUDGET_PER_BYTE", 0)
    monkeypatch.setattr(machine, "BUDGET", 10_000)
    rng, tokens = random.Random(0), re.split(r"(\W)", case_text())
    endings = set()
    for _ in range(300):
        mutant, place = list(tokens), rng.randrange(len(tokens))
        alike = [token for token in tokens if token[:1] == tokens[place][:1]]
        mutant[place] = rng.choice(rng.choice([tokens, alike]))
        try:
            run_case("".join(mutant))
            endings.add(None)
        except BittrueError as error:
            endings.add(type(error))
    assert endings == {None, InputError, ExecutionError}
