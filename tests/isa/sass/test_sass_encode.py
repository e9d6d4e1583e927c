import itertools
import re
from contextlib import suppress

import pytest

from bittrue.errors import InputError
from bittrue.isa.launch import Buffer, Launch, SassResources, Scalar
from bittrue.isa.sass.cubin import write_cubin
from bittrue.isa.sass.encode import encode
from bittrue.isa.sass.forms import FORMS, SPECIAL_REGISTERS
from bittrue.isa.sass.parse import parse_function, parse_listing
from support.sass_tools import READERS, function, inspect, meaning
from support.silicon import ROOT, listings

EXAMPLES = {
    "R": ["R{n}"],
    "UR": ["UR{n}"],
    "P": ["P{p}"],
    "UP": ["UP{p}"],
    "imm": ["0x12345", "-0x7"],
    "const": ["c[0x0][0x218]"],
    "const+R": ["c[0x0][0x210]", "c[0x3][R9+0x40]"],
    "number": ["0x5"],
    "special": list(SPECIAL_REGISTERS),
    "global": ["desc[UR6][R2.64+0x7fffff]", "desc[UR4][R30.64+-0x800000]"],
    "shared": ["[R7+0x400]"],
    "target": ["`(first)", "`(last)"],
}


def launch(*args, **resources):
    return Launch("k", (1, 1, 1), (32, 1, 1), args, sass=SassResources(**resources))


def spellings(opcode, form):
    """The form with every set of modifiers, and then with every kind of operand in each slot."""
    names = itertools.product(*form.choices)
    mnemonics = [".".join(filter(None, (opcode, *each))) for each in names]
    options = [
        [
            ".".join((prefix + text.format(n=8 * place + 8, p=place % 7), *slot.suffixes))
            for kind in slot.kinds
            for text in EXAMPLES[kind]
            for prefix in dict.fromkeys(("", "" if kind == "imm" else slot.prefix))
        ]
        for place, slot in enumerate(form.slots[:7])
    ] + [["!P2", "P3"]] * len(form.slots[7:])
    plain = [choices[0] for choices in options]
    for mnemonic in mnemonics:
        yield f"{mnemonic} {', '.join(plain)}"
    for place, choices in enumerate(options):
        for choice in choices[1:]:
            yield f"{mnemonics[0]} {', '.join([*plain[:place], choice, *plain[place + 1 :]])}"


def test_the_words_are_those_of_ptxas():
    compared = 0
    for listing in listings("kernel.sass"):
        text = (ROOT / listing).read_text()
        halves = [int(digits, 16) for digits in re.findall(r"/\* 0x(\w{16}) \*/", text)]
        (parsed,) = parse_listing(text).values()
        for index, instruction in enumerate(parsed.instructions):
            with suppress(InputError):
                word = encode(parsed, index)
                assert word == halves[2 * index] | halves[2 * index + 1] << 64, instruction.text
                compared += 1
    assert compared >= 2500


@pytest.mark.parametrize("reader", READERS)
def test_nvidia_reads_back_every_form(reader):
    lines = [line for opcode in FORMS for form in FORMS[opcode] for line in spellings(opcode, form)]
    ours = function(
        "first:",
        *lines,
        "[stall=15 yield write=5 read=0 wait=0,2,5] @!P6 LDS R0, [R1]",
        "IMAD R0, R1.reuse, R2.reuse, R3.reuse",
        "IMAD R0, R1, R2.reuse, 0x9",
        "@!UP1 UMOV UR4, 0x1",
        "last:",
        "EXIT",
    )
    theirs = parse_function(inspect(write_cubin(ours, launch()), *READERS[reader]), "k")
    assert meaning(theirs) == meaning(ours)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("DFMA R0, R2, R4, R6", "lacks the instruction DFMA"),
        ("LDG.E.STRONG.GPU R0, desc[UR4][R2.64]", "lacks the modifier .STRONG of LDG"),
        ("SHF.U32 R0, R1, R2, R3", "lacks the form SHF.U32"),
        ("MOV R0, -R1", "lacks a form with -R1 as operand 2"),
        ("MOV R0, 1.5", "lacks a form with 1.5 as operand 2"),
        ("LDG.E R0, [R2]", "lacks a form with [R2] as operand 2"),
        ("MOV R0", "too few operands"),
        ("MOV R0, R1, R2", "too many operands"),
        ("MOV R0, 0x100000000", "0x100000000 is outside"),
        ("MOV R0, c[0x0][0x2]", "is not aligned"),
        ("LEA R0, R1, R2, 0x20", "0x20 is outside 0x0 to 0x1f"),
        ("LDS R0, [R1+0x800000]", "0x800000 is outside"),
        ("IMAD R0, R1, 0x2, 0x3", "only one operand may be"),
        ("IMAD.WIDE R1, R2, R3, R4", "R1 does not start an aligned run of 2"),
        ("LDS.128 R252, [R0]", "R252 does not start an aligned run of 4"),
        ("LDG.E R0, desc[UR4][R3.64]", "R3 does not start an aligned run of 2"),
        ("MOV R0.reuse, R1", "R0 cannot be reused"),
        ("@UP0 MOV R0, R1", "its guard must be a P register"),
        ("[stall=12] NOP", "a stall of 12 needs `yield`"),
        ("[stall=1 write=0] STS [R0], R1", "no result for a write barrier"),
    ],
)
def test_what_cannot_be_encoded_is_named(line, reason):
    with pytest.raises(InputError, match=f"^line 2: cannot encode .*{re.escape(reason)}"):
        encode(function(line), 0)


def test_the_cubin_declares_parameters_registers_barriers_and_shared_memory():
    code = function("MOV R13, RZ", "BAR.SYNC.DEFER_BLOCKING 0x2", "@P0 EXIT", "EXIT")
    args = Scalar("i32", 0), Buffer("x"), Scalar("f32", 0), Scalar("u32", 0), Scalar("f64", 0)
    cubin = write_cubin(code, launch(*args, static_shared_bytes=528))
    usage = inspect(cubin, "cuobjdump", "-res-usage")
    assert re.search(r"REG:16 STACK:0 SHARED:1552 .*CONSTANT\[0\]:560 ", usage)
    elf = inspect(cubin, "cuobjdump", "-elf")
    parameters = re.findall(r"Ordinal : (\w+)\s+Offset\s+: (\w+)\s+Size\s+: (\w+)", elf)
    assert sorted(tuple(int(n, 16) for n in each) for each in parameters) == [
        (0, 0, 4),
        (1, 8, 8),
        (2, 16, 4),
        (3, 20, 4),
        (4, 24, 8),
    ]
    values = dict(re.findall(r"EIATTR_(\w+)\s+Format:\s+\w+\s+Value:\s+(.*\S)", elf))
    assert values["NUM_BARRIERS"] == "0x3"
    assert values["EXIT_INSTR_OFFSETS"] == "0x20 0x30"
    assert values["PARAM_CBANK"] == "0x2 0x200210"


@pytest.mark.parametrize(
    ("line", "given", "fault"),
    [
        ("MOV R14, RZ", launch(registers=16), "17 to 255 registers, not 16"),
        ("MOV R0, RZ", launch(registers=256), "3 to 255 registers, not 256"),
        ("MOV R253, RZ", launch(), "uses R253, but the highest usable register is R252"),
        ("EXIT", launch(stack_bytes=8), "uses a stack"),
        ("EXIT", launch(static_shared_bytes=49153), "0 to 49152 bytes"),
        ("EXIT", launch(*[Buffer("x")] * 513), "over the limit of 4096"),
    ],
)
def test_a_cubin_that_could_not_run_is_refused(line, given, fault):
    with pytest.raises(InputError, match=fault):
        write_cubin(function(line), given)
