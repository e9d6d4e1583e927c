"""The fast paths give the same results and the same hazard reports as the plain loop."""

import operator
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from bittrue.isa.launch import Buffer, Launch
from bittrue.listing.launch_file import read_launch
from bittrue.listing.source import ISA_BY_SUFFIX
from bittrue.sim.machine import segments
from bittrue.sim.machine.kernel import LoadedKernel
from bittrue.sim.microcode import functions, values
from bittrue.sim.microcode.model import MemoryModel
from bittrue.sim.microcode.operands import LANE_MASK, THREAD_ID, pair
from bittrue.sim.microcode.program import BRANCH, EXIT, Definition, Program, move
from bittrue.sim.microcode.values import BOOL, I8, I32, I64, U8, U16, U32, U64
from bittrue.sim.run import load
from support import lanes, ptx

TESTS = Path(__file__).parents[2]
NEVER = 1 << 62


@pytest.fixture
def both_tiers(monkeypatch):
    """Run a kernel with every step optimised, and with none, and return their one outcome."""

    def outcome(make, buffers, hot, options):
        monkeypatch.setattr(segments, "HOT", hot)
        kernel = make()
        # Keeping footprints also turns the quick loads off.
        footprints = kernel.empty_footprints(buffers) if hot else None
        try:
            result = kernel.run(buffers, cores=1, footprints=footprints, **options)
        except ExecutionError as error:
            return str(error)
        return result.instructions, {name: x.tobytes() for name, x in result.buffers.items()}

    def compare(make, buffers, **options):
        plain = outcome(make, buffers, NEVER, options)
        assert outcome(make, buffers, 0, options) == plain
        return plain

    return compare


def definitions(type):
    binary = [operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor]
    binary += [operator.lshift, operator.rshift, functions.minimum, functions.maximum]
    binary += [lambda a, b: a + -b, lambda a, b: values.read_lane(a, b), operator.floordiv]
    tests = [operator.lt, operator.eq, operator.ne, lambda a, b: a + b < a]
    yield from (Definition(f, (type, type), (type,)) for f in binary)
    yield from (Definition(f, (type, type), (BOOL,)) for f in tests)
    yield Definition(values.blend, (type,) * 3, (type,))
    yield Definition(values.select, (BOOL, type, type), (type,))
    yield Definition(lambda a, b: (b, a), (type, type), (type, type))
    yield Definition(lambda a, b: a.to(I64) * b.to(I64), (type, type), (I64,))
    yield from (Definition(lambda a, to=to: a.to(to), (type,), (to,)) for to in (I8, U16, I32, U64))


DEFINITIONS = [each for type in (U8, I8, U32, I32, U64, I64) for each in definitions(type)]
DEFINITIONS += [Definition(functions.dot, (a, b, U32), (U32,)) for a, b in ((I32, U32), (U32, U32))]
DEFINITIONS += [Definition(values.ballot, (BOOL,), (U32,)), move(BOOL), move(U64)] * 4
EDGES = [0, 1, 2, 8, 31, 32, 63, 64, 255, 2**31 - 1, 2**31, 2**32 - 1, 2**63, 2**64 - 1]
REGISTERS = 8


def random_kernel(seed, steps=60):
    """Make a loop of random steps on a few registers, with guards, loads and a divergent jump."""
    rng, launch = (
        random.Random(seed),
        Launch("k", (1, 1, 1), (64, 1, 1), (Buffer("x"), Buffer("y"))),
    )
    p = Program(launch, model=MemoryModel(wave_guards=("enabled",)))
    registers = [p.register(n) for n in range(REGISTERS)]
    index, enabled, trips = p.register("index"), p.state("enabled"), p.state("trips")
    p.emit(lanes.INDEX, [index], [p.constant(0), THREAD_ID[0]])
    p.emit(move(BOOL), [enabled], [p.constant(1)])

    def place(buffer, number):
        return p.constant(int.from_bytes(p.arguments[buffer], "little") + 512 * number)

    for number, register in enumerate(registers[: REGISTERS - (seed % 4 == 0)]):
        p.emit(lanes.LOAD, [register], [place(0, number), index])
    for _ in range(256):  # after which the buffer's loads are no longer recorded
        p.emit(lanes.LOAD, [registers[0]], [place(0, 0), index])
    readable = list(registers)

    mask = p.state("mask")

    def source(type):
        if rng.random() < 0.25:
            return p.constant(rng.choice(EDGES))
        if type.bits == 64 and rng.random() < 0.3:
            return pair(*rng.sample(registers, 2))
        return view(rng.choice(readable[-4:] if rng.random() < 0.5 else registers), type)

    def view(register, type):
        return register.seen_as(LANE_MASK) if type == BOOL and rng.random() < 0.3 else register

    p.place("again")
    for step in range(steps):
        p.at(step, f"step {step}")
        definition, guard = rng.choice(DEFINITIONS), None
        sources = [source(type) for type in definition.src]
        targets = [
            view(*each) for each in zip(rng.sample(registers, 2), definition.dst, strict=False)
        ]
        if (kind := rng.random()) < 0.1:
            definition, targets, sources = lanes.LOAD, targets[:1], [place(0, step % 8), index]
        if kind < 0.05 or 0.1 < kind < 0.3:
            guard = rng.choice([source(BOOL), enabled])
        elif kind > 0.8:  # a register that is written once, as compilers' IR has them
            readable.append(p.register(f"step {step}"))
            targets[0] = readable[-1]
        elif kind > 0.78:
            definition, targets, sources = move(BOOL), [enabled], [source(BOOL)]
        p.emit(definition, targets, sources, guard)
        if steps < 20 and rng.random() < 0.4:
            test = Definition(operator.lt, (U32, U32), (BOOL,))
            p.emit(test, [mask.seen_as(LANE_MASK)], rng.sample(registers, 2))
        if steps < 20 and rng.random() < 0.15:
            p.emit(move(U32), [rng.choice(registers)], [mask])
        if step == 20 and seed % 2:
            p.emit(BRANCH, (), [p.label("join")], rng.choice(registers))
        if step == 40:
            p.place("join")
            readable = list(registers)
    p.emit(Definition(lambda n: n + 1, (U32,), (U32,)), [trips], [trips])
    p.emit(
        Definition(lambda to, n: values.branch(to, n < 5), (U64, U32)),
        (),
        [p.label("again"), trips],
    )
    if seed % 3:
        p.emit(move(BOOL), [mask.seen_as(LANE_MASK)], [p.constant(1)])
    for number, register in enumerate([*registers[1:], mask] if steps < 20 else registers):
        p.emit(lanes.STORE, [], [place(1, number), index, register])
    p.emit(EXIT)
    return LoadedKernel(p)


@pytest.mark.parametrize("first_seed", range(0, 120, 40))
def test_random_programs_run_alike(both_tiers, first_seed):
    finished = 0
    for seed in range(first_seed, first_seed + 40):
        rng = np.random.default_rng(seed)
        x = rng.integers(0, 2**64, 64 * REGISTERS, np.uint64)
        x = np.where(rng.random(x.size) < 0.3, rng.choice(np.array(EDGES, np.uint64), x.size), x)
        outcome = both_tiers(lambda seed=seed: random_kernel(seed), {"x": x, "y": np.zeros_like(x)})
        finished += not isinstance(outcome, str)
    assert finished >= 25


STAGES, STAGE = 3, 2048  # bytes: 16 for each of 128 threads


def random_pipeline(seed):
    """Make a kernel that moves tiles through shared memory, with some of its waits left out."""
    rng = random.Random(seed)

    def usually(text):
        return text * (rng.random() < 0.88)

    def address(index, size):
        """Put in %r1 the place in a stage for `index`, which is seldom shared or out of bounds."""
        keep, extra = rng.choice([(127, 0)] * 80 + [(126, 0)] * 3 + [(127, 4), (127, 4 * STAGE)])
        return f"""xor.b32 %r1, {index}, {rng.choice([0, 0, 5, 32, 77]) * (size == 16)};
            and.b32 %r1, %r1, {keep}; mad.lo.u32 %r1, %r1, {size}, %r7;
            add.u32 %r1, %r1, {rng.randrange(STAGES) * STAGE + extra};"""

    def copy():
        return f"""{address("%i", 16)} mad.wide.u32 %d0, %i, 16, %x;
            {guard}cp.async.cg.shared.global [%r1], [%d0 + {16 * rng.randrange(3)}], 16,
            {rng.choice([16, 16, 0])}; cp.async.commit_group; {usually("cp.async.wait_group 0;")}
            {usually("fence.proxy.async;")}"""

    def multiply():
        return f"""{address(rng.choice(["%i", "%r6"]), 16)}
            {guard}ldmatrix.sync.aligned.m8n8.x4{rng.choice(["", ".trans"])}.shared.b16
            {{%a0, %a1, %a2, %a3}}, [%r1];
            {guard}mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {{%s0, %s1, %s2, %s3}},
            {{%a0, %a1, %a2, %a3}}, {{%a2, %a1}}, {{%s0, %s1, %s2, %s3}};"""

    def multiply_together():
        return f"""add.u32 %r1, %r7, {rng.randrange(STAGES) * STAGE}; shr.u32 %r1, %r1, 4;
            cvt.u64.u32 %d1, %r1; add.u64 %d1, %d1, {8 << 16 | 16 << 32}; wgmma.fence.sync.aligned;
            wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{%t0, %t1, %t2, %t3}}, %d1, %d1,
            1, 1, 1, 0, {rng.randrange(2)}; wgmma.commit_group.sync.aligned;
            {usually("wgmma.wait_group.sync.aligned 0;")}"""

    def read():
        return f"{address('%i', 4)} {guard}ld.shared.b32 %r2, [%r1]; add.u32 %r0, %r0, %r2;"

    def store():
        data, fence = rng.choice(["%i", "0"]), rng.choice(["fence.proxy.async;", ""])
        return f"{address('%i', 4)} {guard}st.shared.b32 [%r1], {data}; {fence}"

    body = """.reg .b32 %a<4>, %s<4>, %t<4>; mov.u32 %r7, stages; and.b32 %r6, %i, 31;
        setp.lt.u32 %p0, %i, 32; setp.ge.u32 %p1, %i, 64; mad.lo.u32 %r1, %i, 16, %r7;"""
    body += "".join(f"mov.b32 %{name}{n}, 0;" for name in "astr" for n in (0, 2))
    body += "".join(f"mov.b32 %{name}{n}, 0;" for name in "ast" for n in (1, 3))
    for stage in range(STAGES):
        filling = "@%p1 " * (stage == 1 and rng.random() < 0.1)
        body += f"{filling}st.shared.v4.b32 [%r1 + {stage * STAGE}], {{%i, %r6, %i, %i}};"
    body += "fence.proxy.async; bar.sync 0;"
    for _ in range(8):
        guard = rng.choice(["", "", "@%p0 ", "@%p1 "])
        body += rng.choice([copy, copy, multiply, multiply, multiply_together, read, store])()
        body += rng.choice(["bar.sync 0;"] * 6 + ["@%p1 bar.sync 1, 64;", "bar.warp.sync -1;", ""])
    body += "wgmma.wait_group.sync.aligned 0;"
    body += "".join(f"xor.b32 %r0, %r0, %{name}{n};" for name in "st" for n in range(4))
    body += "mad.wide.u32 %out, %ctaid.x, 512, %out; st.global.b32 [%out], %r0;"
    text = ptx.listing(body, f".shared .align 1024 .b8 stages[{STAGES * STAGE}];")
    return load(text.replace("sm_90", "sm_90a"), "ptx", ptx.launch(128, (2, 1, 1)))


def test_random_pipelines_through_shared_memory_run_alike(both_tiers):
    buffers = {"x": np.random.default_rng(0).normal(size=2 * STAGE).astype(np.float16)}
    buffers["y"], outcomes = np.zeros(256, np.uint32), Counter()
    for seed in range(200):
        outcome = both_tiers(lambda seed=seed: random_pipeline(seed), buffers)
        kinds = re.findall("race|proxy|outside|aligned to|uninit", str(outcome)[:2000])
        outcomes[kinds[-1] if isinstance(outcome, str) and kinds else type(outcome)] += 1
    assert min(outcomes[tuple], outcomes["race"]) >= 30
    assert all(outcomes[kind] for kind in ("proxy", "outside", "aligned to", "uninit"))


TILE = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r6];"
PRODUCT = """shr.u32 %r2, %r7, 4; cvt.u64.u32 %d1, %r2; add.u64 %d1, %d1, 0x1000080000;
    wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r3, %r4},
    %d1, %d1, 0, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;"""
WAIT = "wgmma.wait_group.sync.aligned 0;"


@pytest.mark.parametrize(
    "write", ["st.shared.b64 [%r6], %x", "cp.async.ca.shared.global [%r6], [%x], 8"]
)
@pytest.mark.parametrize(
    ("reads", "races"),
    [
        (TILE, True),  # the writing wave's own load is the last, and must not hide the others
        (f"{TILE} bar.sync 0;", False),
        (f"{PRODUCT} bar.sync 0;", True),
        (f"{PRODUCT} {WAIT} bar.sync 0;", False),
    ],
    ids=["tile", "tile and barrier", "product in flight", "product awaited"],
)
def test_a_tile_may_be_overwritten_only_after_all_its_loads(both_tiers, reads, races, write):
    body = f"""mov.u32 %r7, tiles; mad.lo.u32 %r1, %i, 16, %r7; and.b32 %r6, %i, 31;
        mad.lo.u32 %r6, %r6, 16, %r7; st.shared.v4.b32 [%r1], {{%i, %i, %i, %i}};
        fence.proxy.async; bar.sync 0; setp.ge.u32 %p0, %i, 96;
        {reads} @%p0 {write}; {WAIT} cp.async.wait_all; bar.sync 0;"""
    text = ptx.listing(body, ".shared .align 1024 .b8 tiles[2048];").replace("sm_90", "sm_90a")
    for seed in range(4):
        outcome = both_tiers(lambda: load(text, "ptx", ptx.launch(128)), ptx.buffers(), seed=seed)
        assert ("race" in outcome) if races else not isinstance(outcome, str)


LISTINGS = [
    *TESTS.glob("silicon/bench-conv/kernel.*[sx]"),
    *TESTS.glob("silicon/kernel-mma-half/kernel.ptx"),
    *(path for end in ("ptx", "ll", "s") for path in TESTS.glob(f"sim/hazards/cases/*/*.{end}")),
    *sorted(TESTS.glob("hazards/*/kernel.s*"))[::3],
]


@pytest.mark.parametrize(
    "path",
    sorted(x for x in LISTINGS if not x.parent.name.startswith("limit")),
    ids=lambda x: f"{x.parent.name}/{x.name}",
)
def test_compiled_kernels_and_their_hazards_run_alike(both_tiers, path):
    launch, _ = read_launch(path.with_name("launch.json"))
    with np.load(path.with_name("inputs.npz")) as arrays:
        buffers = dict(arrays)
    both_tiers(lambda: load(path.read_text(), ISA_BY_SUFFIX[path.suffix], launch), buffers)


@pytest.mark.parametrize(
    ("lane_offset", "last_offset", "report"),
    [
        (0, 16, "lane 0 reads 4 bytes at offset 16 of buffer x, outside its 16 bytes"),
        (0, -4, "lane 0 reads 4 bytes at offset -4 of buffer x"),
        (0, 2, "not aligned to 4 bytes"),
        (4, 12, "lane 1 reads 4 bytes at offset 16 of buffer x"),
        (-4, 0, "lane 1 reads 4 bytes at offset -4 of buffer x"),
        (2, 0, "lane 1 reads 4 bytes at offset 2 of buffer x, which is not aligned"),
    ],
)
def test_a_quick_load_leaves_a_late_fault_to_the_checks(
    both_tiers, lane_offset, last_offset, report
):
    text = ptx.listing(f"""
        and.b32 %r1, %i, 1; mad.lo.s32 %r1, %r1, {lane_offset}, {last_offset}; mov.u32 %r2, 0;
    again:
        setp.eq.u32 %p0, %r2, 300; selp.s32 %r3, %r1, 0, %p0; mad.wide.s32 %d0, %r3, 1, %x;
        ld.global.u32 %r0, [%d0]; add.u32 %r2, %r2, 1; @!%p0 bra again;""")
    assert report in both_tiers(lambda: load(text, "ptx", ptx.launch(32)), ptx.buffers(32))


def test_optimised_loops_end_turns_and_endless_runs_at_the_same_instruction(both_tiers):
    def tickets(last_trip):
        text = ptx.listing(f"""shr.u32 %r1, %i, 5; mad.lo.u32 %r1, %r1, 6, {last_trip};
            mov.u32 %r2, 0; again: add.u32 %r2, %r2, 2; setp.ne.u32 %p0, %r2, %r1; @%p0 bra again;
            atom.global.add.u32 %r0, [%x], 1; st.global.u32 [%out], %r0;""")
        return lambda: load(text, "ptx", ptx.launch(256))

    orders = {both_tiers(tickets(300), ptx.buffers(256), seed=seed)[1]["y"] for seed in range(8)}
    assert len(orders) == 8
    assert "loop" in both_tiers(tickets(301), ptx.buffers(256), budget=100_000)


@pytest.mark.parametrize("between", ["movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0;", ""])
def test_a_matrix_instruction_orders_the_loads_before_it_in_a_segment_too(both_tiers, between):
    text = ptx.listing(f"""xor.b32 %r1, %i, 1; mad.wide.u32 %d0, %r1, 4, %y;
        ld.global.u32 %r0, [%d0]; {between} add.u32 %r0, %r0, 1; st.global.u32 [%out], %r0;""")
    outcome = both_tiers(lambda: load(text, "ptx", ptx.launch(32)), ptx.buffers(32))
    assert ("race" in str(outcome)) == (not between)


@pytest.mark.parametrize("first_seed", [0, 60])
def test_short_loops_with_masks_and_loads_run_alike(both_tiers, first_seed):
    """Their checks are made once, and their ballots are dropped if nothing reads them."""
    for seed in range(first_seed, first_seed + 60):
        x = np.random.default_rng(seed).integers(0, 2**64, 64 * REGISTERS, np.uint64)
        both_tiers(lambda seed=seed: random_kernel(seed, 6), {"x": x, "y": np.zeros_like(x)})


def test_only_steps_that_run_often_are_optimised():
    def optimised_steps(trips):
        body = f"""mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1;
            setp.lt.u32 %p0, %r0, {trips}; @%p0 bra again;"""
        kernel = load(ptx.listing(body), "ptx", ptx.launch(32))
        kernel.run(ptx.buffers(32))
        return int((kernel._plan.segments.heat > segments.HOT).sum())

    assert (optimised_steps(100), optimised_steps(100_000)) == (0, 3)
