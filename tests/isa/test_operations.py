"""Each operation of the builder on each ISA, with its sources in every kind of place."""

import itertools

import numpy as np
import pytest

from bittrue.isa.builder import Builder
from bittrue.isa.compile import compile_plan
from bittrue.isa.ir import Compute, Element, Op, walk
from bittrue.isa.kernels.plan import LayerBuilder
from bittrue.isa.wide import Wide
from support.programs import every_target, every_text_target, execute, judge

LOWEST, HIGHEST = -(2**31), 2**31 - 1
WORDS = [LOWEST, LOWEST + 1, -70_001, -1, 0, 1, 64, 1000, 2**30, HIGHEST]
NARROW = [-(2**23), -255, -1, 0, 3, 2**23 - 1]
COUNTS = [0, 1, 7, 30, 31]


def wrap(value):
    return int(np.uint32(value % 2**32).view(np.int32))


def u32(value):
    return value % 2**32


def flag(condition):
    return condition.select(1, 0)


def mac(a, b, c):
    total = a.builder.variable("total", c)
    total.accumulate(a, b)
    return total


# name: (as built, as Python's integers compute it, the values of each source)
OPERATIONS = {
    "add": (lambda a, b: a + b, lambda a, b: a + b, [WORDS, WORDS]),
    "sub": (lambda a, b: a - b, lambda a, b: a - b, [WORDS, WORDS]),
    "negate": (lambda a: 0 - a, lambda a: -a, [WORDS]),
    "mul": (lambda a, b: a * b, lambda a, b: a * b, [WORDS, WORDS]),
    "and": (lambda a, b: a & b, lambda a, b: a & b, [WORDS, WORDS]),
    "or": (lambda a, b: a | b, lambda a, b: a | b, [WORDS, WORDS]),
    "xor": (lambda a, b: a ^ b, lambda a, b: a ^ b, [WORDS, WORDS]),
    "min": (lambda a, b: a.min(b), min, [WORDS, WORDS]),
    "max": (lambda a, b: a.max(b), max, [WORDS, WORDS]),
    "clamp": (lambda a: a.clamp(-200, 70), lambda a: sorted([a, -200, 70])[1], [WORDS]),
    "left": (lambda a, n: a << n, lambda a, n: a << n, [WORDS, COUNTS]),
    "right": (lambda a, n: a >> n, lambda a, n: a >> n, [WORDS, COUNTS]),
    "logical": (lambda a, n: a.shift_right_unsigned(n), lambda a, n: u32(a) >> n, [WORDS, COUNTS]),
    "lt": (lambda a, b: flag(a < b), lambda a, b: a < b, [WORDS, WORDS]),
    "le": (lambda a, b: flag(a <= b), lambda a, b: a <= b, [WORDS, WORDS]),
    "gt": (lambda a, b: flag(a > b), lambda a, b: a > b, [WORDS, WORDS]),
    "ge": (lambda a, b: flag(a >= b), lambda a, b: a >= b, [WORDS, WORDS]),
    "eq": (lambda a, b: flag(a.equals(b)), lambda a, b: a == b, [WORDS, WORDS]),
    "ne": (lambda a, b: flag(a.differs(b)), lambda a, b: a != b, [WORDS, WORDS]),
    "below": (lambda a, b: flag(a.below(b)), lambda a, b: u32(a) < u32(b), [WORDS, WORDS]),
    "select": (
        lambda a, b, c: (a < 0).select(b, c),
        lambda a, b, c: b if a < 0 else c,
        [WORDS] * 3,
    ),
    "mac": (mac, lambda a, b, c: a * b + c, [NARROW, NARROW, WORDS]),
    "high": (lambda a, b: Wide.product(a, b).high, lambda a, b: (a * b) >> 32, [WORDS, WORDS]),
    "high unsigned": (
        lambda a, b: a.builder.word(Op.MUL_HIGH_UNSIGNED, a, b),
        lambda a, b: (u32(a) * u32(b)) >> 32,
        [WORDS, WORDS],
    ),
    "carry": (
        lambda a, b, c: (Wide(a, b) + Wide.unsigned(c)).high,
        lambda a, b, c: ((a << 32) + u32(b) + u32(c)) >> 32,
        [WORDS] * 3,
    ),
    "funnel": (
        lambda a, b, n: (Wide(a, b) >> n).low,
        lambda a, b, n: ((a << 32) + u32(b)) >> n,
        [WORDS, WORDS, COUNTS],
    ),
    "saturate": (
        lambda a, b: Wide(a, b).saturate(),
        lambda a, b: sorted([(a << 32) + u32(b), LOWEST, HIGHEST])[1],
        [WORDS, WORDS],
    ),
}


def operation_plan(name):
    """A kernel that has each source as a loaded value, a uniform one, or one of two constants."""
    build, exact, domains = OPERATIONS[name]
    cases = list(itertools.product(*domains))
    k = LayerBuilder("probe", len(cases))
    y, expected = k.array("y", Element.INT32, writable=True), []
    with k.each_thread() as index:
        zero, choices = k.word(Op.BLOCK) >> 31, []
        for n, (domain, column) in enumerate(zip(domains, np.int32(cases).T, strict=True)):
            loaded = k.load(k.table(f"source{n}", column), index)
            uniform, literal, inline = domain[2 - n], domain[-1 - n], domain[3]
            choices.append(
                [
                    (loaded, column.tolist()),
                    (zero + uniform, [uniform] * len(cases)),
                    (k.constant(literal), [literal] * len(cases)),
                    (k.constant(inline), [inline] * len(cases)),
                ]
            )
        for row, sources in enumerate(itertools.product(*choices)):
            values, columns = zip(*sources, strict=True)
            k.store(y, index + row * len(cases), build(*values))
            expected.append([wrap(value) for value in map(exact, *columns)])
    return k.plan(), np.int32(expected)


def check(plan, expected, target):
    got = execute(compile_plan(plan, *target), target[0], expected)
    np.testing.assert_array_equal(got, expected)


@every_target
@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_gives_the_exact_result(name, target):
    check(*operation_plan(name), target)


@every_text_target
@pytest.mark.parametrize("name", OPERATIONS)
def test_the_judge_accepts_an_operation(name, target):
    judge(compile_plan(operation_plan(name)[0], *target).text, *target)


def test_the_operations_above_reach_every_primitive():
    bodies = [operation_plan(name)[0].kernel.body for name in OPERATIONS]
    reached = {s.op for body in bodies for s in walk(body) if isinstance(s, Compute)}
    # test_wide_operations.py and test_float_graphs.py run the rest on every ISA.
    rest = {Op.DOT4, Op.FLOAT_ADD, Op.FLOAT_MUL, Op.FLOAT_FMA, Op.FLOAT_MAX}
    assert reached == set(Op) - rest


@pytest.mark.parametrize("name", OPERATIONS)
def test_constants_fold_to_the_exact_result(name):
    build, exact, domains = OPERATIONS[name]
    k = Builder("probe", 1)
    for case in itertools.product(*domains):
        sources = map(k.constant, case)
        result = k.word(Op.MAC, *sources) if name == "mac" else build(*sources)
        assert result.operand == wrap(exact(*case))


def test_division_is_exact_on_both_sides_of_the_largest_multiples():
    k = Builder("probe", 1)
    near_powers = [2**n + step for n in range(2, 31) for step in (-1, 0, 1)]
    for divisor in [*range(1, 700), *near_powers, HIGHEST]:
        top = HIGHEST - HIGHEST % divisor
        for value in (0, divisor - 1, divisor, top - 1, top, HIGHEST):
            quotient, remainder = divmod(k.constant(value), divisor)
            assert (quotient.operand, remainder.operand) == divmod(value, divisor)


@every_target
def test_variables_carry_values_through_nested_loops_and_conditions(target):
    k = LayerBuilder("probe", 150)
    y = k.array("y", Element.INT32, writable=True)
    with k.each_thread() as index:
        a, b = k.variable("a", index), k.variable("b", 1)
        with k.loop(7, 2) as outer, k.when((index + outer) % 3 > 0), k.loop(3) as inner:
            old_a = a + 0  # folds, and must still not follow the variable
            a.set(b)
            with k.when(old_a.below(100)):
                b.set(old_a + b * 3 + inner)
        k.store(y, index, a * 1000 + b)

    def exact(index):
        a, b = index, 1
        for outer, inner in itertools.product(range(0, 7, 2), range(3)):
            if (index + outer) % 3:
                a, b = b, a + b * 3 + inner if a < 100 else b
        return a * 1000 + b

    check(k.plan(), np.int32([exact(index) for index in range(150)]), target)


@every_target
@pytest.mark.parametrize(("length", "step"), [(80, 1), (9, 511), (3, 512)])
def test_a_run_of_loads_can_outreach_an_offset_or_a_wait_counter(length, step, target):
    values = np.arange(length * step + 5, dtype=np.int32) ** 2
    k = LayerBuilder("probe", 5)
    y = k.array("y", Element.INT32, writable=True)
    with k.each_thread() as index:
        for row, word in enumerate(k.load_run(k.table("values", values), index, length, step)):
            k.store(y, index + row * 5, word)
    check(k.plan(), values[np.arange(length)[:, None] * step + np.arange(5)], target)


def test_a_value_cannot_leave_the_block_that_computes_it():
    k = Builder("probe", 32)
    with k.loop(2) as counter:
        inner = counter + 1
    with pytest.raises(ValueError, match="outside the block"):
        inner + 1


def test_a_condition_cannot_steer_python():
    with pytest.raises(TypeError, match="not known until it runs"):
        bool(Builder("probe", 32).word(Op.THREAD) < 3)


def test_a_constant_shift_past_the_word_is_refused():
    with pytest.raises(ValueError, match="0 to 31, not 32"):
        Builder("probe", 32).word(Op.THREAD) << 32
