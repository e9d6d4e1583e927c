"""The recordings come from an H100. The other values were worked out, and never ran on one."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

from bittrue.errors import ExecutionError, InputError
from bittrue.isa.launch import Buffer, Launch
from bittrue.isa.sass.parse import parse_listing
from bittrue.sim.microcode.values import BOOL
from bittrue.sim.run import load, run
from bittrue.sim.sass.decode import instructions
from bittrue.sim.sass.spellings import CACHE_HINTS
from bittrue.sim.sass.table import UNWRITTEN, Role, forms, mnemonics
from support import silicon
from support.snippets import assert_registers, run_sass

LANE = np.arange(32)
DATA = [0x80, 0xFF, 0x01, 0x7F, 5, 6, 7, 8]
ONES, ID = "MOV R0, -0x1; ", "S2R R0, SR_LANEID; "


CASES = {
    "IADD3 R1, P0, RZ, -RZ, RZ": {"R1": 0, "P0": 1},
    ONES + "IADD3 R1, P0, P1, R0, R0, R0; IADD3.X R2, RZ, RZ, RZ, P0, P1": {"R1": -3, "R2": 2},
    ONES + "IMAD.HI R1, R0, 0x2, RZ; IMAD.HI.U32 R2, R0, 0x2, RZ": {"R1": -1, "R2": 1},
    ONES + "IMAD.WIDE R2, R0, 0x3, RZ; IMAD.WIDE.U32 R4, R0, 0x1, -R2": {"R4": 2, "R5": 1},
    ONES + "LEA R2, P0, R0, 0x4, 0x2; LEA.HI.X.SX32 R3, R0, RZ, 0x2, P0": {"R2": 0, "R3": 0},
    ONES + "LEA.HI R1, R0, 0x1, RZ, 0x4": {"R1": 16},
    ONES + "SHF.L.U32.HI R1, R0, 0x28, RZ; SHF.L.U64.HI R2, R0, 0x28, RZ": {"R1": -1, "R2": -256},
    ONES + "SHF.R.S64 R1, RZ, 0x99, R0; SHF.R.W.U32 R2, R0, 0x21, RZ": {"R1": -1, "R2": 2**31 - 1},
    "FLO.U32 R1, RZ; FLO.U32.SH R2, 0x1; FLO R3, -0x3; POPC R4, ~RZ": {
        "R1": -1,
        "R2": 31,
        "R3": 1,
        "R4": 32,
    },
    ID + "ISETP.LT.XOR P0, P1, R0, 0x5, !PT": {"P0": LANE < 5, "P1": LANE >= 5},
    ID + "LOP3.LUT P0, R1, R0, 0x2, RZ, 0xc0, !PT": {"P0": LANE & 2 > 0, "R1": LANE & 2},
    ID + "ISETP.GE.AND P2, PT, R0, 0x8, PT; @!P2 MOV R0, 0x8; P2R R1, PR, R0, 0x4": {
        "R1": np.where(LANE < 8, 8, LANE | 4)
    },
    "ULDC UR6, c[0x0][0x0]; UIADD3 UR6, UP0, UR6, -0x1, URZ; @!UP0 UMOV UR6, URZ": {"UR6": 31},
    "MOV R1, c[0x0][0xc]; IADD3 R2, RZ, -c[0x0][0x0], RZ": {"R1": 1, "R2": -32},
    "MOV R0, 0x4; LDC.U8 R1, c[0x0][R0+0x25]": {"R1": 0xFD},  # a byte of the stack pointer
    "HFMA2.MMA R1, -RZ, RZ, 1, -2": {"R1": 0x3C00C000},
    "LDG.E.S16 R1, desc[UR4][R60.64]; LDG.E.64 R2, desc[UR4][R60.64]": {
        "R1": -128,
        "R3": 0x08070605,
    },
    ID + "SHFL.UP P0, R1, R0, 0x2, RZ": {"P0": LANE >= 2, "R1": LANE - 2 * (LANE >= 2)},
    ID + "ISETP.GT.AND P0, PT, R0, 0x3, PT; VOTE.ALL R1, P1, P0": {
        "R1": -16,
        "P1": 0,
    },
    ID + "ISETP.GT.AND P0, PT, R0, 0x3, PT; MOV R1, RZ; @P0 R2UR UR6, R0; @P0 MOV R1, UR6": {
        "R1": 4 * (LANE > 3)
    },
    "MOV R0, 0x500; R2P PR, R0.B1, 0x7": {"P0": 1, "P1": 0, "P2": 1},
    "MOV R0, 0x40400000; FMUL.D2 R1, R0, 3; FSEL R2, R0, -INF, !PT": {
        "R1": 0x40900000,
        "R2": 0xFF800000,
    },
    "MOV R1, 0x5; LDC.64 R2, c[0x4][0x8]; @!PT CALL.ABS.NOINC R2": {"R1": 5},
    # The low lanes come back from the end of the listing, and BSYNC waits for them.
    ID + "ISETP.LT.AND P0, PT, R0, 0x8, PT; BSSY B0, `(on); @P0 BRA `(far); join:; BSYNC B0; on:; "
    "VOTE.ANY R1, PT, PT; BRA `(end); far:; BRA `(join); end:": {"R1": -1},
    ID + "ISETP.LT.AND P0, PT, R0, 0x8, PT; BSSY B0, `(on); @P0 BRA `(far); BSYNC B0; on:; "
    "VOTE.ANY R1, PT, PT; BRA `(end); far:; BREAK B0; MOV R1, RZ; end:": {"R1": -256 * (LANE >= 8)},
    # Each lane goes round once for each unit of its number.
    ID + "MOV R1, RZ; top:; ISETP.EQ.AND P0, PT, R0, RZ, PT; BRA P0, `(end); "
    "VIADD R1, R1, 0x3; VIADD R0, R0, -0x1; BRA `(top); end:": {"R1": 3 * LANE},
}


@pytest.mark.parametrize("code", CASES)
def test_instructions(code):
    assert_registers(run_sass(code, CASES[code], DATA), CASES[code])


def test_thread_ids():
    expected = {"R0": LANE % 4, "R1": LANE // 4 % 2, "R2": LANE // 8}
    code = "S2R R0, SR_TID.X; S2R R1, SR_TID.Y; S2R R2, SR_TID.Z"
    assert_registers(run_sass(code, expected, block=(4, 2, 4)), expected)


def test_other_banks_come_from_the_caller():
    lines = "LDC.64 R2, c[0x0][0x210]", "MOV R0, c[0x3][0x4]", "STG.E desc[UR4][R2.64], R0", "EXIT"
    lines = "ULDC.64 UR4, c[0x0][0x208]", *lines
    text = "Function : k\n" + "".join(f"[stall=0 yield] {line} ;\n" for line in lines)
    launch = Launch("k", (1, 1, 1), (1, 1, 1), (Buffer("out"),))
    outcome = run(text, "sass", launch, {"out": np.zeros(4, np.uint8)}, {3: bytes(DATA)})
    assert outcome.buffers["out"].tolist() == DATA[4:]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("FROB R0, R1", "unknown instruction FROB"),
        ("IMAD.SAT R0, R1, R2, R3", "unknown instruction IMAD.SAT"),
        ("LDG.E.F32 R0, desc[UR4][R2.64]", "unknown instruction LDG.E.F32"),
        ("UIABS UR0, UR1", "unknown instruction UIABS"),
        ("IADD3 R0, R1, R2", "IADD3 takes 4 or 5 or 6 operands, not 3"),
        ("MOV R0, -R1", "the operand -R1 is not supported"),
        ("IADD3 R0, ~R1, R2, R3", "the operand ~R1"),
        ("IABS R0, |R1|", "the operand |R1|"),
        ("MOV R0, R1.H0_H0", "the operand R1.H0_H0"),
        ("MOV R0, 1.5", "the operand 1.5"),
        ("MOV P0, R1", "the operand P0"),
        ("UMOV UR0, R1", "the operand R1"),
        ("SEL R0, R1, R2, R3", "the operand R3"),
        ("S2R R0, SR_PM0", "the operand SR_PM0"),
        ("LOP3.LUT R0, R1, R2, R3, 0x100, !PT", "the operand 0x100"),
        ("LDS R0, [R2.64]", "the operand [R2.64]"),
        ("MOV R0, c[0x0][0x220]", "past the 16 bytes of arguments that the launch gives"),
        ("MOV R0, c[0x0][0x100]", "what the driver keeps at c[0x0][0x100] is not known"),
        ("LDC.64 R0, c[0x0][0x214]", "is not aligned to 8 bytes"),
        ("MOV R0, c[0x3][0x0]", "constant bank 3 was not given"),
    ],
)
def test_what_is_not_understood_is_named_with_its_line(code, message):
    with pytest.raises(InputError, match=rf"^line 4 \({re.escape(code)}\).*{re.escape(message)}"):
        run_sass(code, [])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("LDG.E.U8 R0, desc[UR4][R60.64+0x8]", "offset 8 of buffer data, outside its 8 bytes"),
        ("LDG.E.U16 R0, desc[UR4][R60.64+0x1]", "not aligned to 2 bytes"),
        ("RET.REL.NODEC RZ 0x0", "jumps to 0x0, which is not a place"),
        ("BPT.TRAP 0x1", "traps"),
        ("CALL.ABS.NOINC R2", "calls the driver, as a failed assert"),
        ("IMAD.WIDE R1, R2, R3, R4", "R1 cannot start a group of 2 registers"),
        ("LDS.128 R2, [RZ]", "R2 cannot start a group of 4 registers"),
        ("STS [0x3fc], RZ", "shared"),
    ],
)
def test_faults_name_their_line(code, message):
    with pytest.raises(ExecutionError, match=rf"^line 4 .*{message}"):
        run_sass(code, [], DATA)


def test_every_family_traces():
    """One spelling in five, which is enough to meet every builder."""
    names = {Role.TABLE: "0x96", Role.LABEL: "`(end)", Role.SPECIAL: "SRZ", Role.PREDICATES: "PR"}
    names |= dict.fromkeys((Role.GLOBAL, Role.SHARED, Role.LOCAL, Role.CLUSTER), "[R0]")

    def operand(parameter):
        register = "U" * (parameter.role is Role.UNIFORM) + (
            "P0" if parameter.type == BOOL else "R0"
        )
        return names.get(parameter.role, register)

    code = [
        f"{name} {', '.join(operand(p) for p in entry.dst + entry.src if p.role not in UNWRITTEN)}"
        for name in list(mnemonics())[::5]
        for entry in forms(name).values()
    ]
    skipped = "; ".join(["MOV R0, 0x7", "BRA `(end)", *code, "end:"])
    assert_registers(run_sass(skipped, ["R0"]), {"R0": 7})


def test_the_list_of_instructions_covers_the_recordings():
    used = {
        ".".join(word for word in each.mnemonic.split(".") if word not in CACHE_HINTS)
        for listing in silicon.listings("*.sass")
        for function in parse_listing((silicon.ROOT / listing).read_text()).values()
        for each in function.instructions
    }
    assert used <= set(instructions())


def barriers():
    for case in ("kernel-gemm-f32", "kernel-gemm-int8", "kernel-scan-sort", "kernel-quantize-rows"):
        text = (silicon.ROOT / case / "kernel.sass").read_text()
        for found in re.finditer(r"BAR\.SYNC[^;]*", text):
            line = text.count("\n", 0, found.start()) + 1
            mutant = f"{text[: found.start()]}NOP{text[found.end() :]}"
            if (case, line) != ("kernel-scan-sort", 283):  # the next pass stays within each wave
                yield pytest.param(case, mutant, id=f"{case}:{line}")


@pytest.mark.parametrize(("case", "text"), list(barriers()))
def test_deleting_a_barrier_is_reported(case, text):
    with pytest.raises(ExecutionError, match="shared"):
        run(text, "sass", silicon.read_launch(case), silicon.read_arrays(case, "inputs"))


def test_a_copy_that_is_not_waited_for_is_reported():
    case = "triton-matmul-int8"
    text = re.sub(r"DEPBAR\.LE[^;]*", "NOP", (silicon.ROOT / case / "kernel.sass").read_text())
    with pytest.raises(ExecutionError, match="LDGSTS"):
        run(text, "sass", silicon.read_launch(case), silicon.read_arrays(case, "inputs"))


CONV = "kernel-conv-int8"
CONV_TEXT = (silicon.ROOT / CONV / "kernel.sass").read_text()


def test_a_launch_with_too_few_arguments_is_refused():
    launch = silicon.read_launch(CONV)
    with pytest.raises(InputError, match="bytes of arguments that the launch gives"):
        load(CONV_TEXT, "sass", replace(launch, args=launch.args[:-1]))


def test_one_changed_instruction_changes_the_result():
    text = CONV_TEXT.replace("LDG.E.S8", "LDG.E.U8")
    outcome = run(text, "sass", silicon.read_launch(CONV), silicon.read_arrays(CONV, "inputs"))
    assert (outcome.buffers["y"] != silicon.read_arrays(CONV, "expected")["y"]).any()


def test_swapped_words_decode_or_are_refused():
    rng, launch, refused = random.Random(2), silicon.read_launch(CONV), 0
    pieces = re.split(r"(/\*.*?\*/|[\s,;]+)", CONV_TEXT)
    places = [index for index in range(0, len(pieces), 2) if pieces[index]]
    for _ in range(100):
        mutant = pieces.copy()
        mutant[rng.choice(places)] = pieces[rng.choice(places)]
        try:
            load("".join(mutant), "sass", launch)
        except InputError:
            refused += 1
    assert refused > 30


def test_a_register_past_the_declared_count_faults():
    launch = silicon.read_launch(CONV)
    fewer = replace(launch.sass, registers=launch.sass.registers - 1)
    with pytest.raises(ExecutionError, match=f"needs a register count of {launch.sass.registers}"):
        run(CONV_TEXT, "sass", replace(launch, sass=fewer), silicon.read_arrays(CONV, "inputs"))


@pytest.mark.parametrize(
    ("code", "unset"),
    [
        ("LDG.E R1, desc[UR8][R60.64]", "UR8"),
        ("UMOV UR8, 0xffffffff; STG.E desc[UR8][R60.64], RZ", "UR9"),
        ("UMOV UR9, URZ; ATOMG.E.ADD.STRONG.GPU PT, R1, desc[UR8][R60.64], RZ", "UR8"),
    ],
)
def test_a_memory_descriptor_must_have_been_set(code, unset):
    with pytest.raises(ExecutionError, match=f"read register {unset}, which was never written"):
        run_sass(code, ["R60"], DATA)


def test_an_access_that_is_guarded_off_does_not_read_its_descriptor():
    rows = run_sass("MOV R1, 0x7; @!PT LDG.E R1, desc[UR8][R60.64]", ["R1"], DATA)
    assert_registers(rows, {"R1": 7})
