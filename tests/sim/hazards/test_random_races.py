"""Random kernels, whose races are also worked out by comparing every pair of accesses."""

import random
from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from bittrue.sim.run import load
from support.ptx import launch, listing

BLOCKS, THREADS, WORDS = 2, 64, 4
THREAD_CHOICES = (0, 1, 2, 32, 33)
KINDS = {"ld": 6, "st": 3, "red": 3, "bar": 5, "warp": 3}


def random_steps(rng):
    """Each is a kind, and for an access its block, threads, space, offset and size."""
    space, steps = rng.choice(["shared", "global"]), []
    for kind in rng.choices(list(KINDS), list(KINDS.values()), k=rng.randrange(3, 14)):
        size = 4 if kind == "red" else rng.choice([1, 2, 4, 4, 8])
        threads = rng.sample(THREAD_CHOICES, 1 if kind == "st" else rng.choice([1, 1, 2]))
        offset = rng.randrange(0, 4 * WORDS, size)
        steps.append((kind, int(rng.random() < 0.15), threads, space, offset, size))
    return steps


def as_ptx(steps):
    lines = [".shared .align 8 .b8 s[16]; st.shared.v2.u64 [s], {0, 0}; bar.sync 0;"]
    for number, (kind, block, threads, space, offset, size) in enumerate(steps, 1):
        place = f"[{'s' if space == 'shared' else '%y'}+{offset}]"
        value = int.from_bytes([number * 16] * size, "little")  # no store leaves a byte as it was
        guard = f"setp.eq.u32 %p0, %i, {threads[0]}; setp.eq.or.u32 %p0, %i, {threads[-1]}, %p0;"
        guard += f"mov.u32 %r1, %ctaid.x; setp.eq.and.u32 %p0, %r1, {block}, %p0; @%p0"
        lines.append(
            {
                "ld": f"{guard} ld.{space}.u{8 * size} %d0, {place};",
                "st": f"{guard} st.{space}.u{8 * size} {place}, {value};",
                "red": f"{guard} red.{space}.xor.b32 {place}, 0x01010101;",
                "bar": "bar.sync 0;",
                "warp": "bar.warp.sync -1;",
            }[kind]
        )
    return listing("\n".join(lines))


def has_race(steps):
    barriers, warp_barriers, by_byte = 0, 0, defaultdict(list)
    for kind, block, threads, space, offset, size in steps:
        barriers += kind == "bar"
        warp_barriers += kind == "warp"
        for thread in threads if kind in ("ld", "st", "red") else ():
            for byte in range(offset, offset + size):
                access = kind, block, thread, barriers, warp_barriers
                by_byte[byte, space == "shared" and block].append(access)

    def race(a, b):
        ordered = a[2] == b[2] or a[3] != b[3] or (a[2] // 32 == b[2] // 32 and a[4] != b[4])
        return (a[0] != b[0] or a[0] == "st") and not (a[1] == b[1] and ordered)

    return any(race(*pair) for accesses in by_byte.values() for pair in combinations(accesses, 2))


@pytest.mark.parametrize("batch", range(4))
def test_a_race_is_reported_exactly_if_there_is_one(batch):
    rng, verdicts = random.Random(batch), []
    for _ in range(150):
        steps = random_steps(rng)
        kernel = load(as_ptx(steps), "ptx", launch(THREADS, (BLOCKS, 1, 1)))
        verdicts.append(has_race(steps))
        for seed in range(3):
            try:
                kernel.run({"x": np.zeros(1), "y": np.zeros(WORDS, np.uint32)}, seed=seed)
                reported = ""
            except ExecutionError as error:
                reported = str(error)
            assert ("a race" in reported) == bool(reported) == verdicts[-1], (steps, seed, reported)
    assert 30 < sum(verdicts) < 120
