"""The allocator is judged by running programs twice: on virtual and on physical registers."""

import copy
import random

import pytest

from bittrue.isa.regalloc import OutOfRegistersError, Part, Pool, Register, Step, allocate


def words(operands):
    for operand in operands:
        if isinstance(operand, Part):
            yield operand
        else:
            yield from (operand[word] for word in range(operand.width))


def observed(steps, place, seed):
    """Every value that is read on one random path, where each write makes a new value."""
    rng, cells, seen, at = random.Random(seed), {}, [], 0
    labels = {step.label: index for index, step in enumerate(steps)}
    for clock in range(400):
        if at == len(steps):
            break
        step = steps[at]
        seen += [cells[place(word)] for word in words(step.reads)]
        cells |= {place(word): (clock, word) for word in words(step.writes)}
        at = labels[step.target] if step.target and rng.random() < 0.5 else at + 1
    return seen


def random_steps(rng, pools, ready, depth=0):
    steps, ready = [], list(ready)
    for _ in range(rng.randint(2, 8)):
        reads = [rng.choice([r, r[-1]]) for r in rng.sample(ready, min(len(ready), 2))]
        label, choice = f"L{rng.random()}", rng.random()
        if choice < 0.15 and depth < 2:
            inner = random_steps(rng, pools, ready, depth + 1)
            steps += [Step(label=label), *inner, Step(reads=reads, target=label)]
        elif choice < 0.3 and depth < 2:
            inner = random_steps(rng, pools, ready, depth + 1)
            steps += [Step(reads=reads, target=label), *inner, Step(label=label)]
        elif choice < 0.45 and ready:
            steps.append(Step(writes=[rng.choice(ready)[0]], reads=reads))
        else:
            width = rng.choice([1, 1, 1, 2, 4])
            register = Register(rng.choice(pools), width=width, align=width)
            pieces = [register] if rng.random() < 0.5 else words([register])
            steps += [Step(writes=[piece], reads=reads) for piece in pieces]
            ready.append(register)
    return steps


def test_a_squeezed_budget_is_met_or_refused_but_never_miscompiled():
    fitted = refused = 0
    for seed in range(400):
        rng = random.Random(seed)
        pools = [Pool("one", rng.randint(4, 12)), Pool("other", rng.randint(4, 12))]
        steps = random_steps(rng, pools, [])
        try:
            numbers = allocate(steps)
        except OutOfRegistersError:
            refused += 1
            continue
        fitted += 1
        physical = observed(steps, lambda word, n=numbers: (word.register.pool, n[word]), seed)
        assert physical == observed(steps, lambda word: word, seed)
        assert all(numbers.used(pool) <= pool.size for pool in pools)
        assert all(n % register.align == 0 for register, n in numbers.numbers.items())
    assert fitted > 100
    assert refused > 40


def all_live_at_once(pool, count):
    registers = [Register(pool) for _ in range(count)]
    return [*(Step("load", writes=[r]) for r in registers), Step("sum", reads=registers)]


def test_a_pool_can_be_filled_exactly():
    pool = Pool("vector", 5)
    assert allocate(all_live_at_once(pool, 5)).used(pool) == 5


def test_running_out_names_the_pool_the_pressure_and_the_place():
    with pytest.raises(OutOfRegistersError) as caught:
        allocate(all_live_at_once(Pool("vector", 5), 7))
    assert str(caught.value) == (
        "the kernel does not fit in 5 vector registers: 7 are live at instruction 6 (load)"
    )
    assert str(copy.copy(caught.value)) == str(caught.value)  # as a worker process hands it back


def test_a_fixed_register_is_kept_while_live_and_reused_after():
    pool = Pool("scalar", 2)
    given, early, late = Register(pool, fixed=0), Register(pool), Register(pool)
    steps = [Step(writes=[early]), Step(writes=[late], reads=[given]), Step(reads=[early, late])]
    numbers = allocate(steps)
    assert (numbers[given], numbers[early], numbers[late]) == (0, 1, 0)


def test_nothing_is_live_across_a_step_that_never_falls_through():
    pool = Pool("scalar", 1)
    kept, other = Register(pool), Register(pool)
    steps = [
        Step(writes=[kept]),
        Step(target="later"),
        Step(writes=[other]),
        Step(reads=[other], falls_through=False),
        Step(label="later", reads=[kept]),
    ]
    assert allocate(steps).used(pool) == 1


def test_a_read_that_a_branch_can_reach_before_the_write_is_refused():
    register = Register(Pool("vector", 4), "total")
    steps = [Step(target="end"), Step(writes=[register]), Step(label="end", reads=[register])]
    with pytest.raises(ValueError, match="total can be read before it is written"):
        allocate(steps)


def test_a_tuple_passes_over_free_registers_that_are_not_aligned():
    pool = Pool("general", 8)
    given, quad = Register(pool, fixed=0), Register(pool, width=4, align=4)
    numbers = allocate([Step(writes=[quad]), Step(reads=[given, quad])])
    assert (numbers[quad], numbers[quad[3]]) == (4, 7)
