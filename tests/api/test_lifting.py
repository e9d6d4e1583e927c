import json
from pathlib import Path

import pytest

import bittrue
from bittrue.isa.sass.parse import parse_listing
from bittrue.isa.sass.syntax import Float, Immediate, Label
from bittrue.isa.sass.unlift import from_python

CORPUS = sorted((Path(__file__).parents[1] / "silicon").glob("*/kernel.sass"))
LAUNCH = {"kernel": "k", "grid": 1, "block": 32, "args": []}
LISTING = """Function : k
[stall=4] FADD R0, -|R1|.reuse, 2 ;
[stall=2 yield write=0 read=5 wait=1,2] @!P1 LDG.E.64 R4, desc[UR4][R2.64+-0x8] ;
[stall=1] IADD3 R0, P1, R2, c[0x0][0x210], RZ ;
[stall=5] BRA 0x0 ;
Function : a.b
/*0100*/ [stall=1] FSEL R0, R1, +INF, !P0 ;
end:
Function : _Z5empty
"""
LIFTED = """FORMAT = 1


def k():
    sass.label(".L_0000")
    R0 = sass.FADD(-abs(R1).reuse, 2.0, stall=4)
    if not P1: R4 = sass.LDG.E._64(desc[UR4][R2._64 + -0x8], \
stall=2, yields=True, write=0, read=5, wait=[1, 2])
    R0, P1 = sass.IADD3(R2, c[0x0][0x210], RZ, stall=1)
    sass.BRA(label(".L_0000"), stall=5)


@sass.name("a.b")
def a_b():
    R0 = sass.FSEL(R1, "+INF", not P0, stall=1, address=0x100)

    sass.label("end")


def _Z5empty():
    pass
"""


def meaning(function):
    """Each instruction, with labels as addresses and floats as their values and NaN bits."""

    def exact(operand):
        if isinstance(operand, Label):
            return Immediate(function.instructions[function.labels[operand.name]].address)
        if isinstance(operand, Float):
            return operand.value.hex(), "NAN" in operand.text and (operand.text, operand.word)
        return operand

    return [
        each._replace(operands=tuple(map(exact, each.operands)), line=0, text="")
        for each in function.instructions
    ]


def assert_same(lifted, listing):
    back, original = from_python(lifted), parse_listing(listing)
    assert list(back) == list(original) != []
    for name, function in original.items():
        assert meaning(back[name]) == meaning(function)


def source(folder, body):
    (folder / "k.py").write_text(f"FORMAT = 1\ndef k():\n    {body}\n")
    return folder / "k.py"


def test_the_lifted_format(cli):
    Path("k.sass").write_text(LISTING)
    code, out, _ = cli("lift k.sass")
    assert (code, out.split("\n", 1)[1]) == (0, LIFTED)
    assert_same(LIFTED, LISTING)


@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.parent.name)
def test_the_round_trip_keeps_the_corpus(path):
    assert_same(bittrue.lift(path), path.read_text())


@pytest.mark.parametrize(
    "target", sorted({*bittrue.list_targets()} - {"linear_f16", "linear_bf16"})
)
def test_our_cubins_come_back_identical(cli, target):
    listings = [p for p in bittrue.generate(target, "sass", "out") if p.suffix == ".sass"]
    assert listings
    for listing in listings:
        Path("k.py").write_text(bittrue.lift(listing), encoding="utf-8-sig", newline="\r\n")
        for given in ("k.py", listing):
            assert cli(f"asm {given} --launch {listing.parent}/launch.json --out k.cubin")[0] == 0
            assert Path("k.cubin").read_bytes() == listing.with_suffix(".cubin").read_bytes()


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("import os", "expected an instruction"),
        ("open('made', 'w')", "only an instruction"),
        ("R0 = sass.MOV(open('made', 'w'), stall=1)", "not part of lifted"),
        ("R0 = sass.MOV(1 + 2, stall=1)", "expected an operand"),
        ("R0 = sass.MOV(R300, stall=1)", "R300"),
        ("R0 = sass.MOV(R1)", "must give its stall"),
        ("R0 = sass.MOV(R1, stall=16)", "0 to 15"),
        ("R0 = sass.MOV(R1, stall=1, wait=[6])", "0 to 5"),
        ("R0 = sass.MOV(R1, stall=1, speed=2)", "the keywords are"),
        ("R0 = sass.MOV(R1, stall=1, address=8)", "multiples of 16"),
        ("if R0: sass.EXIT(stall=5)", "must be a predicate"),
        ("if P0: sass.NOP(stall=1); sass.NOP(stall=1)", "one instruction"),
        ("sass.BRA(label('nowhere'), stall=5)", "does not lead"),
        ("R0 = sass.FROB(R1, stall=1)", "lacks the instruction FROB"),
        ("R0 = = 1", "not Python"),
        ("\0", "not Python"),
    ],
)
def test_anything_else_is_refused_with_its_line(cli, tmp_path, body, complaint):
    source(tmp_path, body)
    Path("launch.json").write_text(json.dumps(LAUNCH))
    code, _, error = cli("asm k.py --launch launch.json --out made")
    assert code == 2
    assert "k.py: line 3: " in error
    assert complaint in error
    assert not Path("made").exists()


@pytest.mark.parametrize("text", ["", "FORMAT = 2", "def k(): pass"])
def test_the_version_is_required(text):
    with pytest.raises(bittrue.InputError, match=r"line 1: .*FORMAT = 1"):
        from_python(text)


def test_the_register_count_is_derived_or_checked(tmp_path):
    path = source(tmp_path, "R20 = sass.MOV(R1, stall=1)")
    exact = bittrue.assemble(path, {**LAUNCH, "sass": {"registers": 23}})
    assert bittrue.assemble(path, LAUNCH) == exact
    with pytest.raises(bittrue.InputError, match="23 to 255 registers, not 22"):
        bittrue.assemble(path, {**LAUNCH, "sass": {"registers": 22}})
    with pytest.raises(bittrue.InputError, match="no function named 'other', only k"):
        bittrue.assemble(path, {**LAUNCH, "kernel": "other"})
