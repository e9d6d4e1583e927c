import math
import random
import re
from contextlib import suppress

import pytest

from bittrue.errors import InputError
from bittrue.isa.sass.parse import parse_function, parse_listing
from bittrue.isa.sass.syntax import Constant, Control, Immediate, Memory, Register, Special
from support.sass_tools import function
from support.silicon import ROOT, listings

WORDS = "/* 0x0000000404037c24 */\n /* 0x002fc8000f8e02ff */"
CONV = (ROOT / "kernel-linear-int4/kernel.sass").read_text()


@pytest.mark.parametrize("listing", listings("kernel.sass"))
def test_compiler_output_prints_as_it_was_written_and_reads_back(listing):
    text = (ROOT / listing).read_text()
    (parsed,) = parse_listing(text).values()
    assert len(parsed.instructions) == text.count(";")
    lines = text.split("\n")
    for each in parsed.instructions:
        assert str(each) == each.text.replace(" ,", ",")
        assert re.match(
            rf"\s*/\*{each.address:04x}\*/\s*{re.escape(each.text)}", lines[each.line - 1]
        )
    again = parse_function(str(parsed), parsed.name)
    assert [each[:6] for each in again.instructions] == [each[:6] for each in parsed.instructions]


@pytest.mark.parametrize(
    ("text", "operand"),
    [
        ("-|R3|.reuse.H1_H0", Register("R", 3, "-", True, True, ("H1_H0",))),
        ("!UPT", Register("UP", 7, "!")),
        ("~URZ", Register("UR", 63, "~")),
        ("-0x80", Immediate(-128)),
        ("-c[0x0][0x210]", Constant(0, 0x210, prefix="-")),
        ("c[0x3][R6+0x40]", Constant(3, 0x40, Register("R", 6))),
        ("[R5+UR7+0x400]", Memory(Register("R", 5), 0x400, Register("UR", 7))),
        ("[UR7]", Memory(None, 0, Register("UR", 7))),
        (
            "desc[UR8][R2.64+-0x1]",
            Memory(Register("R", 2, suffixes=("64",)), -1, descriptor=Register("UR", 8)),
        ),
        ("SR_TID.X", Special("SR_TID.X")),
        ("{1,0}", Special("{1,0}")),
    ],
)
def test_operands_are_typed(text, operand):
    assert function(f"OP R0, {text}").instructions[0].operands[1] == operand
    assert str(operand) == text


def test_decimals_are_floats():
    (only,) = function("OP -1, 2.5e+09, +INF , -QNAN").instructions
    *numbers, nan = (operand.value for operand in only.operands)
    assert numbers == [-1, 2.5e9, math.inf]
    assert math.isnan(nan)
    assert math.copysign(1, nan) == -1


def test_control_comes_from_the_words_unless_a_prefix_is_given_and_operands_from_the_text():
    text = f"Function : k\nMOV R1, R2; {WORDS}\n[stall=12 yield read=3 wait=0,5] NOP; {WORDS}"
    first, second = parse_function(text, "k").instructions
    assert (str(first), first.control) == ("MOV R1, R2", Control(4, True, wait=0b10))
    assert second.control == Control(12, True, read=3, wait=0b100001)


def test_line_endings_tabs_and_comments_change_nothing():
    noisy = re.sub(" +", "\t", CONV).replace(",", " /* ; R9 */ ,").replace("\n", " // a; b\r\n")
    noisy = noisy.replace("(EF", "/**/(EF")
    (plain,), (same,) = parse_listing(CONV).values(), parse_listing(noisy).values()
    assert [each[:7] for each in same.instructions] == [each[:7] for each in plain.instructions]


def test_each_function_has_its_own_labels_and_addresses():
    body = "[stall=1] NOP;\ntop: [stall=5] BRA `(top);\n[stall=5] BRA 0x0;\n"
    text = f"Function : a\n{body}Function : b\n[stall=1] NOP;\n{body}"
    functions = parse_listing(text).values()
    assert [[f.target(each) for each in f.instructions[-2:]] for f in functions] == [[1, 0], [2, 0]]
    with pytest.raises(InputError, match="no function named 'c'; it has a, b"):
        parse_function(text, "c")


@pytest.mark.parametrize("target", ["`(nowhere)", "0x8", "0x20", "R0"])
def test_a_branch_must_lead_to_an_instruction(target):
    parsed = function(f"BRA {target}")
    with pytest.raises(InputError, match=r"line 2: .* does not lead to an instruction"):
        parsed.target(parsed.instructions[0])


@pytest.mark.parametrize(
    ("line", "column", "fault"),
    [
        ("  MOV R0, R1;", 3, "needs a control prefix"),
        ("MOV R0, R1; /* 0x0000000404037c24 */", 1, "needs a control prefix"),
        ("[stall=1] MOV R0, R255;", 19, "expected an operand, not 'R255'"),
        ("[stall=1] MOV R0, R 1;", 19, "expected an operand"),
        ("[stall=1] MOV R0,;", 18, "expected an operand"),
        ("[stall=1] MOV R0, !R1;", 19, "expected an operand"),
        ("[stall=1] LDS R0, [R1+R2];", 19, "expected an operand"),
        ("[stall=1] @R0 NOP;", 12, "a guard must be a predicate"),
        ("[stall=1] MOV..X R0;", 11, "expected an opcode"),
        ("[stall=1] NOP", 1, "ends in `;`"),
        ("[stall=16] NOP;", 2, "not 'stall=16'"),
        ("[stall=1 write=6] NOP;", 10, "not 'write=6'"),
        ("[stall=1 stall=2] NOP;", 10, "once each"),
        ("[yield] NOP;", 1, "must give its stall"),
        ("/*0008*/ [stall=1] NOP;", 3, "multiples of 16"),
        ("a: a:", 4, "a is defined twice"),
        ("Function : k", 12, "k is defined twice"),
        (".target sm_70", 9, "not sm_70"),
        (" /* open", 2, "never closed"),
    ],
)
def test_malformed_text_is_placed(line, column, fault):
    with pytest.raises(InputError, match=f"^line 2, column {column}: .*{re.escape(fault)}"):
        parse_listing(f"Function : k\n{line}\n")


def test_damaged_listings_are_read_or_refused_and_never_crash():
    rng, text = random.Random(0), CONV[:2500]
    refused = 0
    for _ in range(1000):
        at = rng.randrange(len(text))
        damage = "".join(rng.choices("[]|+-!@;:,.*/\n 0xRUPZ{}`²\0", k=rng.randrange(3)))
        refused += 1
        with suppress(InputError):
            parse_listing((text[:at] + damage + text[at + 1 :]).rpartition("/*0")[0])
            refused -= 1
    assert 100 < refused < 1000
