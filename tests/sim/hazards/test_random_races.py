"""Random kernels, whose races are also worked out by comparing every pair of accesses."""

import random
from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from bittrue.sim.machine import runs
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


def random_wave_steps(rng):
    """Loads and stores by whole waves, mostly of one shape. Some stores change only odd lanes."""
    shapes = [(4, 4), (1, 1), (8, 8), (16, 4), (12, 4), (6, 2)]
    usual, lines = rng.choice(shapes), []
    for number in range(1, rng.randrange(4, 10)):
        stride, size = usual if rng.random() < 0.85 else rng.choice(shapes)
        offset = 48 + 32 * stride * rng.randrange(2) + rng.randrange(0, stride, size)
        offset += stride * (rng.random() < 0.1)
        first = 64 * rng.choice([0, 0, 0, 1, 2]) + 32 * (rng.random() < 0.3)
        lanes = 32 if rng.random() < 0.85 else 5
        value = f"selp.b64 %d1, {number * 0x0101_0101_0101_0101}, %d1, %p1;"
        changing = "%p1" if rng.random() < 0.3 else "%p0"
        access = rng.choice(
            [
                f"@%p0 ld.global.u{8 * size} %d1, [%d0+{offset}];",
                f"@%p0 ld.global.u{8 * size} %d1, [%d0+{offset}]; bar.sync 0;",
                f"mov.b64 %d1, 0; {value.replace('%p1', changing)}"
                f"@%p0 st.global.u{8 * size} [%d0+{offset}], %d1;",
            ]
        )
        lines.append(
            f"sub.u32 %r2, %r1, {first}; setp.lt.u32 %p0, %r2, {lanes};"
            f"mad.wide.u32 %d0, %r2, {stride}, %y; {access}"
        )
    return "\n".join(lines)


def test_whole_waves_get_the_verdict_that_a_history_of_single_cells_gives(monkeypatch):
    monkeypatch.setattr(runs, "ALONE", 1)
    monkeypatch.setattr(runs, "SLICE", 20)
    start = """mov.u32 %r1, %ctaid.x; mad.lo.u32 %r1, %r1, 64, %i; setp.eq.u32 %p2, %r1, {};
        and.b32 %r2, %i, 1; setp.eq.u32 %p1, %r2, 1;
        @%p2 ld.global.u32 %r0, [%y]; @%p2 ld.global.u32 %r0, [%y+1196];"""

    def outcome(body, reader_of_both_ends, cores):
        text = listing(start.format(reader_of_both_ends) + body + "ret;")
        given = {"x": np.zeros(1), "y": np.zeros(300, np.uint32)}
        try:
            return load(text, "ptx", launch(64, (3, 1, 1))).run(given, cores).buffers["y"].tolist()
        except ExecutionError as error:
            return str(error).partition("): ")[2]

    rng, reported = random.Random(0), 0
    for _ in range(100):
        body = random_wave_steps(rng)
        expected = outcome(body, 0, 1)
        assert outcome(body, 999, 1) == outcome(body, 999, 2) == expected, body
        reported += "a race" in expected
    assert 20 < reported < 80
