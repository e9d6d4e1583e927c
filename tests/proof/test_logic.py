"""What every proof rests on: the integers, the solver's terms, the algebra and Yosys's cells."""

import operator
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bittrue.base.progress import silent
from bittrue.errors import ToolError
from bittrue.golden.quant.rounding import FRACTION_BITS, Requant, rescale
from bittrue.proof.logic import algebra, words
from bittrue.proof.logic.circuit import Circuit, unrolled
from bittrue.proof.logic.integers import Int, choose, larger, smaller
from bittrue.proof.logic.netlist import Netlist
from bittrue.proof.logic.solver import Solver
from bittrue.proof.logic.values import Values, drawn
from bittrue.proof.properties import rounding
from bittrue.rtlgen.synth.yosys import Sources
from bittrue.tb.dut import design
from bittrue.tb.dut.design_file import DesignFile
from bittrue.tb.dut.simulator import DutSimulator
from bittrue.tb.interfaces.script import Script

OPERATIONS = [
    *(getattr(operator, name) for name in "add sub mul and_ or_ xor lt le eq ne".split()),  # noqa: SIM905
    lambda a, b: a << (b & 7),
    lambda a, b: a >> (b & 15),
    lambda a, b: choose(a & 1, a, b),
    larger,
    smaller,
]


def pinned(numbers, values):
    return {next(words.nodes_of(n.word)): v for n, v in zip(numbers, values, strict=True)}


def test_symbolic_integers_compute_what_pythons_do():
    rng = random.Random(0)
    for _ in range(150):
        spans = [sorted(rng.sample(range(-300, 300), 2)) for _ in range(3)]
        values = [rng.choice([low, high, rng.randint(low, high)]) for low, high in spans]
        f, g = rng.choices(OPERATIONS, k=2)
        right = int(f(int(g(*values[:2])), values[2]))
        a, b, c = numbers = [Int.between(*span) for span in spans]
        found, fixed = f(g(a, b), c), pinned(numbers, values)
        given = {node: (value % 2**node.width, 0) for node, value in fixed.items()}
        assert found.low <= right <= found.high
        assert Values(words.cone([found.word]), given)[found.word] == right % 2 ** len(found.word)
        assert f(g(*map(Int.of, values[:2])), Int.of(values[2])).known == right
        assert Solver(10).satisfy([found != right], fixed) is None


def test_a_bit_is_known_only_if_no_unknown_bit_can_change_it():
    rng, (a, b) = random.Random(0), (words.variable(4) for _ in range(2))
    made = [words.apply(op, a, b) for op in words.BINARY] + [words.choose(a[:1], a, b)]
    nodes, order = [a[0][0], b[0][0]], words.cone(made)
    for _ in range(300):
        whole = {node: (rng.getrandbits(4), 0) for node in nodes}
        hidden = {node: rng.getrandbits(4) & rng.getrandbits(4) for node in nodes}
        partly = Values(order, {n: (whole[n][0] & ~mask, mask) for n, mask in hidden.items()})
        for word in made:
            value, unknown = partly.gathered(words.runs(word))
            assert Values(order, whole)[word] & ~unknown == value


def test_a_mask_or_a_repeated_choice_keeps_its_value():
    rng, (a, b, c) = random.Random(0), (words.variable(4) for _ in range(3))
    first, second = c[:1], c[1:2]
    inner = words.choose(first, a, b)
    cases = {
        words.apply("and", a, first * 4): lambda a, _, c: a * (c & 1),
        words.apply("and", second * 4, b): lambda _, b, c: b * (c >> 1 & 1),
        words.choose(first, inner, c): lambda a, _, c: a if c & 1 else c,
        words.choose(first, c, inner): lambda _, b, c: c if c & 1 else b,
        words.choose(second, inner, c): lambda a, b, c: (a if c & 1 else b) if c & 2 else c,
    }
    order = words.cone([a, b, c, *cases])
    for _ in range(50):
        values = Values(order, drawn(order, rng))
        for word, expected in cases.items():
            assert values[word] == expected(values[a], values[b], values[c])


def test_algebra_proves_only_what_is_true():
    rng, proved = random.Random(0), 0
    a, b = Int.between(-32, 31), Int.between(0, 63)
    high, low = a >> 3, a.wrapped(3)
    for _ in range(200):
        widths = [rng.choice((6, 8, 9, 10, 12, 12)) for _ in range(2)]
        parts = [
            rng.choice((Int.signed, Int.unsigned))((each * b).bits(width))
            for each, width in zip((high, low), widths, strict=True)
        ]
        ours = ((parts[0] + (parts[1] >> 3) << 3) + parts[1].wrapped(3)).bits(12)
        if algebra.are_equal(ours, theirs := (a * b).bits(12)):
            proved, order = proved + 1, words.cone([ours, theirs])
            samples = (Values(order, drawn(order, rng)) for _ in range(30))
            assert all(each[ours] == each[theirs] for each in samples)
    assert 20 < proved < 180


def test_yosyss_cells_mean_what_verilator_computes():
    path, rng = Path(__file__).with_name("operators.sv"), random.Random(0)
    sources = Sources("operators", {path.name: path.read_text()}, {})
    circuit = Circuit(*Netlist(sources, silent, hierarchy=False).instances("operators"), "clk")
    rows = [{"a": 0, "b": 0, "u": n, "n": n} for n in (*range(8), 0)]  # to fill the memory
    rows += [{k: rng.getrandbits(bits) for k, bits in circuit.widths.items()} for _ in range(150)]
    file = DesignFile(sources=(str(path),), top="operators", reset=[])
    bound = design.elaborated(file, None).bind({}, {})
    harness = replace(bound.harness, interfaces=[Script(bound.harness.wires, [])])
    with DutSimulator(replace(bound, harness=harness), 1000) as simulator:
        sample = {name: np.array([row[name] for row in rows], object) for name in rows[0]}
        (seen,) = simulator.run([sample], range(0), "").outputs
    for n, frame in list(enumerate(unrolled(circuit, rows)))[9:]:
        assert {name: frame[name].known for name in seen} == {k: v[n] for k, v in seen.items()}


@pytest.mark.parametrize("name", FRACTION_BITS)
def test_each_specification_is_the_golden_models_rule_and_no_other(name, monkeypatch):
    rounding.check_against_golden(name)
    other = "q0.31" if name == "single" else "single"
    scaled = rounding.Rule.scaled
    monkeypatch.setattr(rounding.Rule, "scaled", lambda r, *x: scaled(replace(r, name=other), *x))
    with pytest.raises(ToolError, match="differs from the golden model"):
        rounding.check_against_golden(name)


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_a_float_product_that_is_rounded_onto_a_tie_follows_the_golden_model(name):
    bits, moved = FRACTION_BITS[name], 0
    rule = rounding.Rule(name, bits)
    for value in range(257, 1500, 2):
        multiplier = (201 << bits - 1) // value + value // 2 % 2  # the product is near 100.5
        golden = rescale(np.array([value]), Requant(multiplier, 0, name))[0]
        assert rule.scaled(value * multiplier, 0) == golden
        moved += golden != (value * multiplier >> bits - 1) + 1 >> 1
    assert moved > 20
