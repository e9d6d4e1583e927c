import random
import re
from pathlib import Path

import pytest

from bittrue.errors import InputError
from bittrue.isa.rdna.parse import parse
from bittrue.isa.rdna.syntax import Argument, Modified, Name, Register, Relocation

SILICON = Path(__file__).parents[2] / "silicon"
CONV = SILICON / "bench-conv" / "kernel.gfx1100.s"
TARGET = '.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"\n'


def instruction(text):
    (only,) = parse(TARGET + text).instructions
    return only


@pytest.mark.parametrize(
    "path", sorted(SILICON.glob("*/*.s")), ids=lambda path: f"{path.parent.name}{path.suffixes[0]}"
)
def test_finds_every_instruction_that_clang_wrote(path):
    text = path.read_text()
    listing = parse(text)
    assert [i.mnemonic for i in listing.instructions] == re.findall(r"^\t([a-z]\w+)", text, re.M)
    assert f".{listing.arch}" == path.suffixes[0]


def test_reads_the_descriptor_and_the_arguments():
    kernel = parse(CONV.read_text()).kernels["conv_int8"]
    assert (kernel.entry, kernel.max_block_threads) == (0, 128)
    assert kernel.descriptor["user_sgpr_count"] == 14
    assert kernel.arguments[5:7] == (Argument(40, 8, "global_buffer"), Argument(48, 4, "by_value"))


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", "   ").replace(", ", ",\t"),
        lambda text: text.replace("\n", " ; s_endpgm /*\n"),
        lambda text: text.replace("\n", " // s_endpgm\n"),
        lambda text: text.replace(", ", ", /* v9; */ "),
    ],
)
def test_line_ends_spacing_and_comments_change_nothing(rewrite):
    text = CONV.read_text()
    assert parse(rewrite(text)) == parse(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("v7", Register("v", 7)),
        ("s[4:7]", Register("s", 4, 4)),
        ("v[2]", Register("v", 2)),
        ("v1.h", Register("v", 1, half="h")),
        ("vcc_lo", Name("vcc_lo")),
        ("v1x", Name("v1x")),
        ("-0x10", -16),
        ("010", 8),
        ("-0.5", -0.5),
        ("-|v1|", Modified("neg", Modified("abs", Register("v", 1)))),
        ("sext(v1)", Modified("sext", Register("v", 1))),
        ("table@rel32@lo+4", Relocation("table", "rel32@lo", 4)),
    ],
)
def test_operands(text, expected):
    assert instruction(f"op {text}, {text}").operands == (expected, expected)


def test_modifiers():
    assert instruction("s_waitcnt vmcnt(1) & lgkmcnt(0)").modifiers == {"vmcnt": 1, "lgkmcnt": 0}
    assert instruction("op v0, off offset:-4 glc neg_lo:[1,0] dst_sel:WORD_1").modifiers == {
        "offset": -4,
        "glc": None,
        "neg_lo": (1, 0),
        "dst_sel": "WORD_1",
    }


def test_a_dual_issue_pair_is_one_instruction():
    pair = instruction("top: v_dual_mov_b32 v0, 1 :: v_dual_mov_b32 v1, v2")
    assert pair.operands == (Register("v", 0), 1)
    assert pair.partner.operands == (Register("v", 1), Register("v", 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v_mov_b32 v0,", "line 2, column 14: expected an operand, found the end of the line"),
        ("v_mov_b32 v0 5", "line 2, column 14: expected a comma or a modifier, found '5'"),
        ("v_mov_b32 v0, 0xZ", "line 2, column 15: expected an operand, found '0xZ'"),
        ("op v[3:1]", "line 2, column 4: the register range v[3:1] runs backwards"),
        ("/* a\n */ s_waitcnt vmcnt(0", "line 3, column 22: expected ')'"),
        ("op v0 glc glc", "line 2, column 11: the modifier glc is given twice"),
        ("a:\n a:", "line 3, column 2: the label a is defined twice"),
        (".rept 4", "line 2, column 1: the directive .rept is not supported"),
        (".long 0xbf800000", "the directive .long is not supported among instructions"),
        (".data\na: .byte 1\n.p2align 2\n.long 7", "line 5, column 7: a .p2align inside a"),
        (".rodata\ns_nop 0", "line 3, column 1: an instruction must be in a .text section"),
        (".amdhsa_kernel k\n.amdhsa_ieee_mode 1", "line 2, column 17: this block has no .end_"),
        ("k:\n.amdhsa_kernel k\n.end_amdhsa_kernel", "k is missing from .amdgpu_metadata"),
        (".amdgpu_metadata\na: b: c\n.end_amdgpu_metadata", "line 3, column 5: the metadata is"),
        (".amdgpu_metadata\na: b\n.end_amdgpu_metadata", "field `amdhsa.kernels`"),
    ],
)
def test_malformed_text_is_located(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse(TARGET + text)


def test_mutated_listings_parse_or_are_refused():
    text, rng, refused = CONV.read_text(), random.Random(1), 0
    for _ in range(150):
        at = rng.randrange(len(text))
        try:
            parse(text[:at] + rng.choice('[]():,|-@."\n\0é9') + text[at + rng.randrange(3) :])
        except InputError:
            refused += 1
    assert refused > 30


def test_data_is_laid_out_under_its_labels():
    text = '.rodata\na: .short -2, 3\n.asciz "\\001;\\n"\n.data\nb: .zero 2\n.quad a+4\n.comm c,3,4'
    a, b, c = parse(TARGET + text).variables.values()
    assert (a.data, a.writable) == (b"\xfe\xff\3\0\1;\n\0", False)
    assert (len(b.data), b.pointers, b.writable, c.data) == (10, {2: ("a", 4)}, True, bytes(3))


def test_directives_that_add_no_bytes_in_llvm_mc():
    text = ".data\n.p2align 2\na: .long 1\n.p2align 2\n.byte 2\n.fill 1, -1, 5\n.byte 3"
    assert parse(TARGET + text).variables["a"].data == b"\1\0\0\0\2\3"


def test_descriptors_may_hold_expressions_of_later_symbols():
    text = re.sub(r"(next_free_vgpr) \d+", r"\1 max(n, 1)+2*3|1", CONV.read_text())
    assert parse(text + ".set n, 40").kernels["conv_int8"].descriptor["next_free_vgpr"] == 47
    with pytest.raises(InputError, match="refers to itself"):
        parse(text + ".set n, n")


@pytest.mark.parametrize(("expression", "value"), [("-7/2", -3), ("-8>>60", 15)])
def test_expressions_divide_and_shift_as_llvm_mc_does(expression, value):
    text = re.sub(r"(next_free_vgpr) \d+", rf"\1 {expression}", CONV.read_text())
    assert parse(text).kernels["conv_int8"].descriptor["next_free_vgpr"] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".data\n.zero 999999999999", "past the limit of 256 MiB"),
        (".amdgpu_metadata\n" + "- " * 10**5 + "\n.end_amdgpu_metadata", "nesting is too deep"),
    ],
    ids=["data", "metadata"],
)
def test_input_past_the_limits_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse(TARGET + text)
