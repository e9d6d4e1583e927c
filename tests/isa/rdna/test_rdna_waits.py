"""Where s_waitcnt goes in generated RDNA code, and how many loads it leaves in flight."""

from bittrue.isa.rdna.finish import SGPRS, VGPRS, Instruction, Label, finish
from bittrue.isa.regalloc import Register
from bittrue.isa.targets import TARGETS

V = [Register(VGPRS, fixed=number) for number in range(70)]


def loads(count):
    return [Instruction("global_load_b32", register) for register in V[:count]]


def use(number):
    return Instruction("use", None, [V[number]])


def after_loads(count, *code, arch="gfx1100"):
    text, _ = finish([*loads(count), *code], TARGETS[arch])
    return [line.strip() for line in text.splitlines()[count:]]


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


def test_rdna4_waits_on_each_counter_by_itself():
    both = Instruction("use", None, [V[0], V[5]])
    assert after_loads(2, Instruction("ds_load_b32", V[5]), both, arch="gfx1201")[1:] == [
        "s_wait_loadcnt 1",
        "s_wait_dscnt 0",
        "use v0, v5",
    ]


def test_rdna4_waits_for_a_write_to_sgprs_that_the_vector_unit_reads():
    count, mask, private = (Register(SGPRS, fixed=number) for number in (0, 2, 4))
    code = [
        Instruction("s_set", private),
        Instruction("s_set", count, [private]),
        Instruction("v_cmp", mask, [count]),
        Instruction("s_use", None, [mask, count]),
        Instruction("v_use", None, [mask]),
    ]
    assert after_loads(0, *code, arch="gfx1201") == [
        "s_set s4",
        "s_set s0, s4",
        "s_wait_alu 0xfffe",
        "v_cmp s2, s0",
        "s_use s2, s0",
        "s_wait_alu 0xf1ff",
        "v_use s2",
    ]
    assert len(after_loads(0, *code)) == len(code)
