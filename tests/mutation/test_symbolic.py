"""A kernel is called equivalent only if it is: each method must refuse real faults."""

from dataclasses import replace

import numpy as np
import pytest

from bittrue.golden.ops.elementwise import CODES, Lookup
from bittrue.golden.ops.expression import operand
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.weighted import Linear
from bittrue.golden.quant.rounding import Requant
from bittrue.isa.compile import compile_layer
from bittrue.mutation.stimulus import Stimulus
from bittrue.mutation.streams import judge, symbolic
from bittrue.mutation.streams.optimiser import optimised
from bittrue.mutation.streams.prover import Prover, _extended, _word
from bittrue.mutation.streams.terms import ARITHMETIC, Terms
from bittrue.proof.logic import words
from bittrue.proof.logic.solver import UndecidedError
from bittrue.sim.microcode.microops import Op
from bittrue.sim.run import load

ISAS = ["ptx", "sass", "rdna", "air"]
LOOKUP = Lookup((3,), CODES)
TERNARY = Linear((1, 3), [[1, -1, 1], [-2, 1, 0]], Requant.from_scale(0.1), weight_bits=2)
# Only one int32 in 2**32 shows a change of this constant, so no test would.
THRESHOLD = Formula(operand(0, (3,), np.int32) < 123456789, np.int8)


def is_proved(layer, isa, old, new):
    program = compile_layer(layer, isa)
    assert old in program.text
    texts = program.text, program.text.replace(old, new)
    try:
        symbolic.prove_equivalent(program, *(load(each, isa, program.launch) for each in texts))
    except UndecidedError:
        return False
    return True


@pytest.mark.parametrize(
    ("layer", "old", "new", "harmless"),
    [
        (LOOKUP, "ld.global.s8 %r3", "ld.global.u8 %r3", True),  # only the low byte is stored
        (LOOKUP, "ld.global.s8 %r1", "ld.global.u8 %r1", False),
        (TERNARY, ", 127;", ", 128;", True),  # the accumulator cannot reach the clamp
        (TERNARY, ", 127;", ", 37;", False),  # and it reaches 38 on very few inputs
        (THRESHOLD, "123456789", "123456790", False),
    ],
)
def test_only_a_harmless_change_is_proved(layer, old, new, harmless):
    assert is_proved(layer, "ptx", old, new) == harmless


@pytest.mark.long
@pytest.mark.parametrize("isa", ISAS)
def test_no_mutant_that_gives_a_wrong_output_is_proved(isa, monkeypatch):
    stimulus, wrong = Stimulus(seed=0, examples=30), 0
    monkeypatch.setattr(symbolic, "SECONDS", 0.5)
    for number in range(20):
        if judge.judge(stimulus, isa, number).detail == "a wrong output":
            planted, wrong = judge.plant(stimulus, isa, number), wrong + 1
            program = planted.program
            texts = program.text, planted.edit.apply(program.text)
            with pytest.raises(UndecidedError):
                symbolic.prove_equivalent(program, *(load(x, isa, program.launch) for x in texts))
    assert wrong >= 4


def random_terms(seed):
    random, terms = np.random.default_rng(seed), Terms(4)
    made = [terms.variable(n, bits, bits == 8) for n, bits in enumerate([8, 8, 16, 32, 1])]
    made += [terms.constant(random.integers(-9, 70, 4).astype(np.uint64)) for _ in range(4)]
    for _ in range(60):
        op, width = Op(random.choice(list(ARITHMETIC))), int(random.choice([1, 8, 16, 32, 32, 64]))
        args = (made[n] for n in random.integers(len(made), size=ARITHMETIC[op][0]))
        made.append(terms.apply(op, width, 1 < width < 64 and random.random() < 0.5, *args))
    return terms, made


def test_every_value_lies_in_its_range():
    for seed in range(60):
        for term in random_terms(seed)[1]:
            (low, high), values = term.exact, term.values.view(np.int64)
            assert ((low <= values) & (values <= high)).all(), (seed, term.op)


def test_the_solver_gives_each_micro_op_the_meaning_that_numpy_does():
    for term in (each for seed in range(20) for each in random_terms(seed)[1] if each.args):
        args = (words.constant(int(x.values.flat[0]), 64) for x in term.args)
        assert words.known(_extended(term, _word(term, *args))) == term.values.flat[0], term.op


@pytest.mark.parametrize("bits", [20, 64])  # by exhaustion, and by the solver
def test_one_differing_value_stops_a_proof(bits):
    terms, everywhere = Terms(1), np.ones(1, bool)
    x = terms.variable("x", bits)
    twice = terms.apply(Op.ADD, bits, False, x, x)
    shifted = terms.apply(Op.SHIFT_LEFT, bits, False, x, terms.constant(1))
    rare = terms.apply(Op.EQUAL, 1, False, x, terms.constant(0xABCDE))
    assert Prover(20).equal(twice, shifted, everywhere)
    assert not Prover(20).equal(twice, terms.apply(Op.XOR, bits, False, shifted, rare), everywhere)


@pytest.mark.parametrize(("entry", "same"), [(1000, True), (1001, False)])
def test_a_proof_sees_every_entry_of_a_table(entry, same):
    terms, table = Terms(1), np.arange(2**16, dtype=np.int32) * 2
    table[54321] = entry
    looked_up = terms.lookup(table, terms.variable("x", 16))
    even = terms.apply(Op.AND, 32, False, looked_up, terms.constant(2**32 - 2))
    assert Prover(20).equal(looked_up, even, np.ones(1, bool)) == same


@pytest.mark.parametrize(("threads", "same"), [(32, True), (33, False)])
def test_llvm_assumes_the_threads_of_the_launch_and_no_fewer(threads, same):
    program = compile_layer(LOOKUP, "air")
    launch = replace(program.launch, block=(threads, 1, 1))
    guard = "%thread_position_in_threadgroup, "
    first, second = (program.text.replace(f"{guard}3", f"{guard}{n}") for n in (32, 33))
    assert (optimised(first, launch) == optimised(second, launch)) == same
