"""PTX: the recordings, the forms that they lack, and bad listings."""

import random
import re

import pytest

from bittrue.errors import BittrueError, ExecutionError, InputError
from bittrue.sim.machine import kernel
from bittrue.sim.ptx.decode import instructions
from bittrue.sim.ptx.table import FLAGS, forms, shape
from bittrue.sim.run import load, run
from support import judges, silicon
from support.ptx import BODY_LINE, buffers, launch, listing, results

CASE = "kernel-conv-int8"


def run_case(text):
    return run(text, "ptx", silicon.read_launch(CASE), silicon.read_arrays(CASE, "inputs"))


def case_text():
    return (silicon.ROOT / CASE / "kernel.ptx").read_text()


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


def spell(name):
    """An operand of a form."""
    if name in ("literal", "address", "base", "shared"):
        return "128" if name == "literal" else "[%x]"
    if name in ("e2m1x2", "u16*2"):
        return "%b" if name == "e2m1x2" else "{0, 0}"
    type, count = shape(name)
    register = {1: "%p1", 8: "%h1", 16: "%h1", 32: "%r1", 64: "%d1"}[type.bits]
    return f"{{{', '.join([register] * count)}}}" if "*" in name else register


def statement(form):
    dst, src = (
        [spell(name) for name in names if name not in (*FLAGS, "offset")]
        for names in (form.dst, form.src)
    )
    operands = ["|".join(dst).replace("p1|%p1", "p1|%p2")] * bool(dst) + src
    if form.opcode.endswith("b128"):
        operands = ["%q" if operand[0] == "{" else operand for operand in operands]
    opcode = re.sub(r"^((?:ld|st)\.(?:relaxed|acquire|release))", r"\1.gpu", form.opcode)
    if opcode.startswith(("tensormap.replace", "st.bulk", "pmevent")):
        operands = [operand.replace("128", "0") for operand in operands]
    return f"{opcode} {', '.join(operands)};"


BLACKWELL = r"(ld|st)\..*(v8\..32|v4\..64)|st\.bulk|tensormap\.replace|fence\.proxy\.async::"
BLACKWELL += (
    r"|.*f32x2|(min|max)(?!.*xorsign).*\.f32|cvt(?=.*bf16x2).*e[45]m|(add|sub|fma).*f32\.b?f16"
)
BLACKWELL += r"|cvt.*(e[23]m[123]|ue8m0)|redux.*f32"
# A spelling is tried on the first architecture whose pattern it matches.
ARCHS = {
    "sm_60": r"(shfl|vote)\.(?!sync)",
    "sm_120a": "mma.*kind::",
    "sm_100a": BLACKWELL,
    "sm_90": "",
}
# Vectors that exist only for other types or spaces, and what takes only particular literals.
UNTRIED = r"(ld|st)u?\.(?!v8\.[bsuf]32|v4\.[bsuf]64).*(v8|v4\..64)|ldu.*v4\..64|setmaxnreg"


def test_every_spelling_is_one_that_ptxas_knows_and_a_sample_decodes(tmp_path):
    lines = [statement(form) for form in forms() if not re.match(UNTRIED, form.opcode)]
    by_mnemonic = {line.partition(".")[0]: line for line in lines}
    sample = [*by_mnemonic.values(), *random.Random(0).sample(lines, 500)]
    load(listing("\n".join([".reg .b128 %q; .reg .b8 %b;", *sample])), "ptx", launch())
    for arch, pattern in ARCHS.items():
        own = [line for line in lines if re.match(pattern, line)]
        lines = [line for line in lines if not re.match(pattern, line)]
        text = listing(
            "\n".join([".reg .b8 %b; ret;", *[".reg .b128 %q;"] * (arch != "sm_60"), *own])
        ).replace("sm_90", arch)
        (path := tmp_path / "all.ptx").write_text(re.sub(r"version \S+", "version 9.2", text))
        gpu = "sm_75" if arch == "sm_60" else arch
        judges.run_tool("ptxas", f"-arch={gpu}", "-w", path, "-o", tmp_path / "a.cubin")


def test_the_list_of_instructions_has_spellings_and_mnemonics():
    assert {"mad.wide.s32", "atom.cas.b64", "call", "vadd4"} <= set(instructions())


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
        ("add.u32 %r0, (1 << 4) + 2 * 3 - 7 / 2, ~0 & 0x100;", 275),
        (".reg .v2 .b32 v; mov.v2.b32 v, {4, 9}; sub.s32 %r0, v.g, v.x;", 5),
        (
            ".reg .b128 q; ld.global.b128 q, [%x]; mov.b128 {_, %d0}, q; cvt.u32.u64 %r0, %d0;",
            0x0302_0100,
        ),
        (
            "createpolicy.fractional.L2::evict_last.b64 %d0, 1.0;"
            "ld.global.L2::cache_hint.s8 %r0, [%x], %d0;",
            -8,
        ),
        ("prefetch.global.L2 [%x+4096]; mov.u32 %r0, %lanemask_gt;", -2),
        ("mov.u32 %r1, %clock; mov.u32 %r2, %clock; set.gt.u32.u32 %r0, %r2, %r1;", -1),
        (
            ".local .u32 a; cvta.local.u64 %d0, a; isspacep.local %p0, %d0;"
            "selp.u32 %r0, 1, 2, %p0;",
            1,
        ),
        ("isspacep.shared %p0, %x; selp.u32 %r0, 1, 2, %p0;", 2),
        ("alloca.u64 %d0, 12, 4; st.local.u32 [%d0+8], 7; ld.local.u32 %r0, [%d0+8];", 7),
        (
            "st.u32 [%x], 0x3c003c00; mov.b32 %r1, 0x40003c00;"
            "red.add.noftz.f16x2 [%x], %r1; ld.u32 %r0, [%x];",
            0x4200_4000,
        ),
        ("st.u32 [%x], 1; red.add.f32 [%x], 0f00000001; ld.u32 %r0, [%x];", 0),
        (".shared .u32 s; st.u32 [s], 1; red.add.f32 [s], 0f00000001; ld.u32 %r0, [s];", 2),
        ("mov.b32 %r1, 0x80ff; vadd.s32.s32.u32.sat %r0.b1, %r1.b1, %r1.b0, -1;", 0xFFFF_7FFF),
        ("vabsdiff.u32.s32.u32.add %r0, -3, 4, 100;", 107),
        ("vshr.s32.s32.u32.clamp %r0, -8, 99;", -1),
        ("vset.s32.u32.lt %r0, -1, 0;", 1),
        ("mov.b32 %r1, 5; vmad.s32.s32.s32 %r0, -%r1, 3, 1;", -14),
        ("vmad.u32.u32.u32.sat.shr15 %r0, -1, -1, 0;", -1),
        ("vmad.u32.u32.u32.po.shr7 %r0, 16, 16, 127;", 3),
        ("vsub4.u32.u32.u32.sat %r0, 0x01ff0510, 0x020f0601, 0;", 0x00F0_000F),
        ("vabsdiff4.u32.u32.u32.add %r0, 0x01020304, 0x04030201, 10;", 18),
        ("mov.b32 %r1, 0xfffd0004; vavrg2.s32.s32.s32 %r0.h0, %r1.h01, 0, 0x70007;", 0x7_FFFE),
        ("sub.cc.u32 %r1, 5, 3; addc.u32 %r0, 0, 0;", 1),
        ("bfe.u64 %d0, 0xff, 256, 8; cvt.u32.u64 %r0, %d0;", 0),
        ("cvta.param::entry.u64 %d0, x; ld.u64 %d0, [%d0]; ld.s8 %r0, [%d0];", -8),
        ("mov.u32 %r0, %tid.w;", 0),
        ("vset2.s32.s32.gt %r0, 0x1ffff, 0, 0;", 0x1_0000),
        ("mov.u32 %r0, 1; { .reg .b32 %r0; mov.u32 %r0, 2; bra l; l: } { l: }", 1),
    ],
)
def test_forms_that_the_recordings_lack(body, expected):
    assert results(body) == [expected % 2**32]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("~0 >> 40", 2**24 - 1),
        ("-1 >> 40", -1),
        ("-1U >> 40", 2**24 - 1),
        ("(.s64)~0 >> 40", -1),
        ("(0xffffffffffffff00 + 0) >> 40", 2**24 - 1),
        ("-8 / 2U >> 32", 2**31 - 1),
        ("-7 / 2", -3),
        ("-7 % 4", 1),
        ("(-8 & -1) >> 40", -1),
        ("-(1 + 2) * +2", -6),
        ("(-1 < 0) + 2 * (-1 < 0U)", 1),
        ("(1U == 1) - 2 >> 40", -1),
        ("1 | 2 && !0 || 0", 1),
        ("(0 ? 1U : 1 ? -1 : 2) >> 40", -1),
        ("(1 ? -1U : 2) >> 40", 2**24 - 1),
    ],
)
def test_constant_expressions_are_typed_as_ptxas_types_them(expression, expected):
    assert results(f"mov.u32 %r0, {expression};") == [expected % 2**32]


def test_a_swap_of_128_bits_compares_both_halves_and_has_one_winner():
    body = """.reg .b128 old, new; .shared .align 16 .b8 s[32]; st.shared.v2.b64 [s], {5, 6};
        bar.warp.sync 15;
        cvt.u64.u32 %d0, %i; add.u64 %d1, %d0, 4; mov.b128 old, {5, %d1}; mov.b128 new, {5, %d0};
        atom.shared.cas.b128 old, [s], old, new; mov.b128 {_, %d0}, old; cvt.u32.u64 %r0, %d0;"""
    assert results(body, 4) == [6, 6, 6, 2]
    with pytest.raises(ExecutionError, match=r"atom.*16"):
        results(body.replace("old, [s]", "old, [s+8]"))


def test_module_variables():
    module = ".const .s16 table[][2] = {{1}, {-2, 3}}; .global .u32 total = 40;"
    body = """mov.u64 %d0, table+2; ld.const.s16 %r0, [%d0+2]; ld.global.u32 %r1, [total];
        add.s32 %r0, %r0, %r1; st.global.u32 [total], %r0; ld.global.u32 %r0, [total];"""
    assert results(body, module=module) == [38]


def test_variables_that_hold_addresses():
    masks = ", ".join(f"{0xFF << (8 * n):#x}(generic(a) + 4)" for n in range(8))
    module = f""".global .attribute(.managed) .u32 a[] = {{5, 6}}; .const .u64 p = generic(a);
        .global .align 8 .u8 packed[8] = {{{masks}}}; .global .u64 itself = itself;"""
    body = """ld.const.u64 %d0, [p]; ld.u32 %r0, [%d0]; ld.global.u64 %d1, [packed];
        ld.u32 %r1, [%d1]; mul.lo.u32 %r0, %r0, %r1;"""
    assert results(body, module=module) == [30]
    with pytest.raises(InputError, match="initial value of itself leads back to it"):
        results("ld.global.u64 %d0, [itself];", module=module)


def test_a_jump_table():
    body = "t: .branchtargets b, a; mov.u32 %r0, 0; brx.idx %i, t; a: mov.u32 %r0, 9; b:"
    assert results(body, 2) == [0, 9]
    with pytest.raises(ExecutionError, match="lane 2 has an index past the end of t"):
        results(body, 3)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shfl.sync.up.b32 %r0, %i, 1, 0x1c00, -1;", [0, 0, 1, 2, 4, 4, 5, 6]),
        ("shfl.sync.down.b32 %r0, %i, 2, 0x1c1f, -1;", [2, 3, 2, 3, 6, 7, 6, 7]),
        ("shr.u32 %r1, %i, 2; match.any.sync.b32 %r0, %r1, 0xff;", [15] * 4 + [240] * 4),
        ("match.all.sync.b64 %r0, %x, -1;", [255] * 8),
        ("match.all.sync.b32 %r0|%p0, %i, -1;", [0] * 8),
        ("@%p1 exit; redux.sync.add.u32 %r0, %i, -1;", [25, 25, 25, 0, 25, 25, 25, 25]),
        ("elect.sync _|%p0, -1; selp.u32 %r0, 1, 0, %p0;", [1] + [0] * 7),
        ("barrier.cta.red.popc.aligned.u32 %r0, 1, 32, !%p1;", [7] * 8),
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
        ("fma.rz.bf16 %h0, %h1, %h1, %h1;", "unknown combination of modifiers in fma.rz.bf16"),
        ("add.u32 %r0, %r1;", "expected 3 operands, found 2"),
        ("add.u32 %r8, %r1, 1;", "%r8 is not declared"),
        ("add.u32 %r0, %d1, 1;", "%d1 has 64 bits, where 32 are needed"),
        ("mov.u32 %tid.x, 1;", "the destination is not a register that can be written"),
        ("ld.global.u64 %d0, [x];", "x is in the .param space, not .global"),
        ("bra away;", "the label away is not defined"),
        ("ld.global.u32 %r0, [%r1];", "%r1 has 32 bits, where 64 are needed"),
        ("tex.1d.v4.s32.s32 {%r0, %r1, %r2, %r3}, [%x, {%r0}];", "unknown instruction tex"),
        ("cp.async.cg.shared.global [%r0], [%x], 8;", "a copy has 16 bytes"),
        ("vadd.u32.u32.u32 %r0, %r1.b4, %r2;", "unknown selector .b4 on vadd"),
        ("add.u32 %r0, -%r1, 1;", "%r1 cannot be negated here"),
        ("add.u32 %r0, 1 / 0, 1;", "expected a divisor other than zero"),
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
    monkeypatch.setattr(kernel, "BUDGET_PER_BYTE", 0)
    monkeypatch.setattr(kernel, "BUDGET", 10_000)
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


def test_every_unsupported_instruction_is_named_at_once():
    body = "tcgen05.fence::before_thread_sync;\nadd.odd.s32 %r1, 1, 1;\nwgmma.fence.sync.aligned;"
    message = r"unknown instruction tcgen05; also .*: add.odd.s32 \(line \d+\), wgmma.fence.*\)$"
    with pytest.raises(InputError, match=message):
        load(listing(f"{body}\nadd.odd.s32 %r1, 1, 1;"), "ptx", launch())
