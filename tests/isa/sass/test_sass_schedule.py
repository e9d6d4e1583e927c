import random
from dataclasses import replace
from pathlib import Path

import pytest

from bittrue.errors import InputError
from bittrue.isa.sass.encode import encode_function
from bittrue.isa.sass.parse import parse_function
from bittrue.isa.sass.schedule import schedule
from support.sass_paths import faults
from support.sass_tools import function

# Each bad listing was wrong on an H100 in 100 launches of 100, and its twin was always right.
# The address is that of the instruction whose control field is at fault.
HAZARDS = {
    "alu-alu": ("alu-alu", 0xC0),
    "alu-imad": ("alu-imad", 0xC0),
    "imad-alu": ("imad-alu", 0xC0),
    "guard": ("guard", 0xD0),
    "uniform": ("uniform", 0xF0),
    "imma": ("imma", 0xD0),
    "waw": ("waw", 0xC0),
    "read-barrier": ("read-barrier", 0x110),
    "linear-missing-load-wait": ("linear", 0x240),
    "linear-wide-stall": ("linear", 0x2A0),
    "linear-alu-stall": ("linear", 0x2C0),
    "linear-store-stall": ("linear", 0x2E0),
    "shared-bar-stall": ("shared", 0x110),
    "shared-barrier-gap": ("shared", 0x120),
}
TEMPLATES = [
    "IADD3 {r}, {p}, {r}, {r}, {r}",
    "IADD3.X {r}, {r}, {u}, RZ, {p}, !PT",
    "SEL {r}, {r}, {r}, {p}",
    "ISETP.LT.AND {p}, PT, {r}, {r}, {p}",
    "IMAD {r}, {r}, {u}, {r}",
    "IMAD.X {r}, {r}, {r}, {r}, {p}",
    "IMAD.WIDE {pair}, {r}, {r}, {pair}",
    "IMAD.HI {r}, {r}, {r}, {pair}",
    "IMMA.16832.S8.S8 {quad}, {quad}.ROW, {pair}.COL, {quad}",
    "LDG.E.64 {pair}, desc[UR4][{pair}.64]",
    "STG.E desc[UR4][{pair}.64], {r}",
    "LDS {r}, [{r}]",
    "FFMA {r}, {r}, {r}, {r}",
    "FMNMX {r}, {r}, {r}, {p}",
    "STS.128 [{r}], {quad}",
    "S2R {r}, SR_TID.X",
    "UIADD3 {u}, {u}, {u}, URZ",
    "UMOV {u}, {u}",
    "BAR.SYNC.DEFER_BLOCKING 0x0",
    "BRA `({label})",
    "@{p} BRA `({label})",
    "@{p} EXIT",
]


class Names:
    def __init__(self, rng):
        self.rng = rng

    def __getitem__(self, kind):
        prefix, *numbers = {
            "r": ("R", 12),
            "pair": ("R", 0, 12, 2),
            "quad": ("R", 0, 12, 4),
            "p": ("P", 2),
            "u": ("UR", 4, 7),
            "label": ("L", 3),
        }[kind]
        return f"{prefix}{self.rng.randrange(*numbers)}"


def random_program(seed):
    """Few registers, so that dependences are dense, and branches in both directions."""
    rng = random.Random(seed)
    lines = [f"L{n}:" for n in range(3)]
    for template in rng.choices(TEMPLATES, k=25):
        guarded = template[0] not in "U@" and rng.random() < 0.2
        lines.append(("@!{p} " * guarded + template).format_map(Names(rng)))
    rng.shuffle(lines)
    return function(*lines, "EXIT")


def recorded(name):
    return parse_function(
        (Path(__file__).parents[2] / f"hazards/sass-{name}/kernel.sass").read_text(), "k"
    )


def controls(*lines):
    return [str(each.control) for each in schedule(function(*lines)).instructions]


@pytest.mark.parametrize("name", HAZARDS)
def test_the_path_check_flags_what_went_wrong_on_silicon(name):
    # The check holds to the scheduling rule, which some twins undercut elsewhere.
    twin, address = HAZARDS[name]
    new = faults(recorded(f"bad-{name}")) - faults(recorded(f"ok-{twin}"))
    assert any(address in pair for pair in new)


def test_random_programs_are_safe_on_every_path():
    for seed in range(300):
        scheduled = schedule(random_program(seed))
        assert faults(scheduled) == set(), f"seed {seed}\n{scheduled}"
        assert len(encode_function(scheduled)) == 16 * len(scheduled.instructions)


def test_a_loop_loses_no_wait_and_no_cycle_without_a_fault():
    scheduled = schedule(
        function(
            "top:",
            "IMAD R0, R1, R2, R0",
            "STS [R4], R0",
            "ISETP.LT.AND P0, PT, R0, R1, PT",
            "LDS R1, [R5]",
            "@P0 BRA `(top)",
        )
    )
    assert [str(each.control) for each in scheduled.instructions] == [
        "[stall=5 wait=0,5]",
        "[stall=1 read=5]",
        "[stall=2]",
        "[stall=11 write=0 read=5]",
        "[stall=5]",
    ]
    for index, change in [
        (0, {"wait": 1}),
        (0, {"wait": 32}),
        (0, {"stall": 4}),
        (3, {"stall": 10}),
    ]:
        code = list(scheduled.instructions)
        code[index] = code[index]._replace(control=replace(code[index].control, **change))
        assert faults(replace(scheduled, instructions=tuple(code)))


def test_independent_instructions_issue_back_to_back():
    assert controls("MOV R0, R1", "IMAD R2, R3, R4, R5", "MOV R6, R7") == ["[stall=1]"] * 3


def test_a_nop_carries_the_rest_of_a_matrix_latency():
    lines = "IMMA.16832.S8.S8 R0, R4.ROW, R8.COL, RZ", "MOV R10, R3"
    assert controls(*lines) == ["[stall=9]", "[stall=15 yield]", "[stall=1]"]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("MUFU.RCP R0, R1", "lacks the instruction"),
        ("MOV R0, R1.reuse", "reuse"),
        ("BRA 0x0", "label"),
    ],
)
def test_what_the_rules_do_not_cover_is_refused(line, fault):
    with pytest.raises(InputError, match=fault):
        schedule(function(line))
