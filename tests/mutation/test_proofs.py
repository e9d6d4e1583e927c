from dataclasses import replace

import numpy as np
import pytest

from bittrue.check.case import Example
from bittrue.golden.ops.elementwise import CODES, Lookup, Mul
from bittrue.golden.ops.movement import Concat, Reshape
from bittrue.golden.ops.reductions import MaxPool
from bittrue.golden.quant.rounding import Requant
from bittrue.isa.compile import compile_layer
from bittrue.mutation import streams
from bittrue.mutation.edits import find
from bittrue.mutation.proofs import every_input, optimised
from bittrue.mutation.stimulus import Stimulus

LOOKUP = Lookup((3,), CODES)
ONE = Stimulus(seed=0, examples=1)


def verdict_on(isa, old, new, monkeypatch):
    program = compile_layer(LOOKUP, isa)
    *_, edit = find("lookup", program.text, "$^", {"test": [(old, new)]})
    example = Example([(LOOKUP, (0,))], [np.zeros(3, np.int8)])
    monkeypatch.setattr(streams, "plant", lambda *_: streams.Planted(0, example, program, edit, 0))
    return streams.judge(ONE, isa, 0)


@pytest.mark.parametrize(
    ("isa", "old", "new", "verdict", "shown_by"),
    [
        ("air", "zext", "sext", "equivalent", "optimiser"),
        ("ptx", r"ld\.global\.s8", "ld.global.u8", "equivalent", "exhaustion"),
        ("air", r"sext(?= i8 %v\.4 )", "zext", "survived", None),  # wrong below zero
    ],
)
def test_only_a_harmless_change_is_excused(isa, old, new, verdict, shown_by, monkeypatch):
    mutant = verdict_on(isa, old, new, monkeypatch)
    assert (mutant.verdict, mutant.shown_by) == (verdict, shown_by)
    assert ("a real fault" in mutant.detail) == (verdict == "survived")


@pytest.mark.parametrize(("threads", "same"), [(32, True), (33, False)])
def test_llvm_assumes_the_threads_of_the_launch_and_no_fewer(threads, same):
    program = compile_layer(LOOKUP, "air")
    launch = replace(program.launch, block=(threads, 1, 1))
    guard = "%thread_position_in_threadgroup, "
    first, second = (program.text.replace(f"{guard}3", f"{guard}{n}") for n in (32, 33))
    assert (optimised(first, launch) == optimised(second, launch)) == same


def test_each_broadcast_output_meets_every_pair():
    layer = Mul([(2, 1), (3,)], (0, 0), Requant(0, 0))
    first, second = map(np.array, zip(*every_input(np.random.default_rng(0), layer), strict=True))
    pairs = first.astype(int) * 256 + second[:, None]
    assert [len(set(column)) for column in pairs.reshape(-1, 6).T] == [65_536] * 6


def test_each_moved_element_meets_every_code():
    inputs = every_input(np.random.default_rng(0), Concat([(1,), (2,)], 0))
    joined = np.array([np.concatenate(operands) for operands in inputs])
    assert [len(set(column)) for column in joined.T] == [256] * 3


@pytest.mark.parametrize("layer", [MaxPool((1, 2, 2, 1), 2), Reshape((2,), (2,), dtype=np.int32)])
def test_a_reduction_or_a_wide_value_is_not_exhausted(layer):
    assert every_input(np.random.default_rng(0), layer) is None
