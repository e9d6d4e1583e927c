"""Where s_waitcnt goes in generated RDNA code, and how many loads it leaves in flight."""

from bittrue.isa.rdna.finish import VGPRS, Instruction, Label, finish
from bittrue.isa.regalloc import Register

V = [Register(VGPRS, fixed=number) for number in range(70)]


def loads(count):
    return [Instruction("global_load_b32", register) for register in V[:count]]


def use(number):
    return Instruction("use", None, [V[number]])


def after_loads(count, *code):
    return [line.strip() for line in finish([*loads(count), *code])[0].splitlines()[count:]]


def test_a_read_waits_for_its_own_load_and_no_later_one():
    assert after_loads(4, use(1), use(0), use(3), use(2)) == [
        "s_waitcnt vmcnt(2)",
        "use v1",
        "use v0",
        "s_waitcnt vmcnt(0)",
        "use v3",
        "use v2",
    ]


def test_overwriting_a_loads_result_waits_for_it():
    assert after_loads(2, Instruction("set", V[0])) == ["s_waitcnt vmcnt(1)", "set v0"]


def test_no_load_stays_in_flight_across_a_branch_or_a_label():
    assert after_loads(2, Instruction("branch", target="end"), *loads(1), Label("end")) == [
        "s_waitcnt vmcnt(0)",
        "branch end",
        "global_load_b32 v0",
        "s_waitcnt vmcnt(0)",
        "end:",
    ]


def test_a_count_never_exceeds_its_six_bits():
    assert after_loads(70, use(0), use(6), use(7)) == [
        "s_waitcnt vmcnt(63)",
        "use v0",
        "use v6",
        "s_waitcnt vmcnt(62)",
        "use v7",
    ]


def test_lds_accesses_are_counted_apart_and_end_before_a_barrier():
    code = [Instruction("ds_load_b32", V[5]), Instruction("ds_store_b32"), use(5)]
    assert after_loads(1, *code, Instruction("s_barrier"), use(0))[2:] == [
        "s_waitcnt lgkmcnt(1)",
        "use v5",
        "s_waitcnt lgkmcnt(0)",
        "s_barrier",
        "s_waitcnt vmcnt(0)",
        "use v0",
    ]
