"""Waits and stalls: schedules recorded on an H100, small cases, and real kernels made wrong."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from bittrue.golden.reference import evaluate
from bittrue.isa.compile import compile_layer
from bittrue.isa.launch import Buffer, Launch
from bittrue.isa.rdna.parse import parse
from bittrue.isa.sass.parse import parse_function
from bittrue.isa.sass.syntax import BARRIERS
from bittrue.listing.launch_file import read_launch
from bittrue.sim.rdna import hazards as rdna
from bittrue.sim.run import run
from bittrue.sim.sass import hazards as sass
from support import kernel_cases, silicon
from support.judges import run_tool
from support.snippets import run_rdna

RECORDED = Path(__file__).parents[2] / "hazards"
# The addresses of the instruction that goes wrong and of the one that it depends on.
FAULTS = {
    "alu-alu": (0xD0, 0xC0, "reads R7 3 cycles after .* add up to 4"),
    "alu-imad": (0xD0, 0xC0, "reads R7 4 cycles after .* add up to 5"),
    "imad-alu": (0xD0, 0xC0, "reads R7 4 cycles after .* add up to 5"),
    "guard": (0xE0, 0xD0, "reads P0 5 cycles after .* add up to 13"),
    "uniform": (0x100, 0xF0, "reads UR8 2 cycles after .* add up to 6"),
    "imma": (0xF0, 0xD0, "reads R16 5 cycles after .* add up to 11"),
    "waw": (0xC0, 0xB0, "overwrites R6 before .* written it: a wait for barrier 1 is missing"),
    "read-barrier": (0x110, 0x100, "overwrites R8 before .* read it: a wait for barrier 2"),
    "reuse": (0xE0, 0xD0, "may read the old value of R6"),
    "linear-missing-load-wait": (0x240, 0x1C0, "reads R20 before .* barrier 2 is missing"),
    "linear-wide-stall": (0x2B0, 0x2A0, "reads R22 2 cycles after"),
    "linear-alu-stall": (0x2D0, 0x2C0, "reads R25 2 cycles after"),
    "linear-store-stall": (0x2F0, 0x2E0, "reads R26 1 cycle after"),
    "shared-bar-stall": (0x120, 0x110, "reads shared memory 5 cycles after .* add up to 6"),
    "shared-barrier-gap": (0x130, 0x120, "reads R9 before .* 2 cycles to see barrier 2"),
}


def run_recorded(case):
    folder = RECORDED / case
    launch, _ = read_launch(folder / "launch.json")
    with np.load(folder / "inputs.npz") as inputs:
        return run((folder / "kernel.sass").read_text(), "sass", launch, dict(inputs)).buffers


@pytest.mark.parametrize("case", sorted(path.name for path in RECORDED.glob("sass-ok-*")))
def test_a_schedule_that_was_right_on_silicon_gives_its_bytes(case):
    buffers = run_recorded(case)
    with np.load(RECORDED / case / "expected.npz") as expected:
        for name in expected:
            np.testing.assert_array_equal(buffers[name], expected[name])


@pytest.mark.parametrize("name", FAULTS)
def test_a_schedule_that_was_wrong_on_silicon_is_reported(name):
    *addresses, fault = FAULTS[name]
    function = parse_function((RECORDED / f"sass-bad-{name}/kernel.sass").read_text(), "k")
    second, first = (function.instructions[function.index_at[each]] for each in addresses)
    with pytest.raises(ExecutionError, match=fault) as caught:
        run_recorded(f"sass-bad-{name}")
    assert str(caught.value).startswith(f"line {second.line} ({second.text}): block (")
    assert f"line {first.line} ({first.text})" in str(caught.value)


def test_the_recorded_kernel_without_its_barrier_is_reported():
    with pytest.raises(ExecutionError, match=r"line 43 \(LDS R9"):
        run_recorded("sass-bad-shared-missing-bar")


def run_sass(code):
    """R2 is the address of a buffer, R0 the lane, and P0 holds from lane 5 up."""
    prologue = [
        "ULDC.64 UR4, c[0x0][0x208]",
        "LDC.64 R2, c[0x0][0x210]",
        "S2R R0, SR_LANEID",
        "ISETP.GE.AND P0, PT, R0, 0x5, PT",
        "MOV R1, 0x400",
        "STS [R1], RZ",
        *(f"MOV R{n}, RZ" for n in range(4, 10)),
    ]
    lines = [f"[stall=0 yield] {line}" for line in prologue] + code.split("; ") + ["EXIT"]
    lines = [line.replace("@x", "desc[UR4][R2.64]") for line in lines]
    lines = [line if "[stall" in line or ":" in line else f"[stall=15] {line}" for line in lines]
    text = "\n".join(["Function : k", *(line + ";" * (":" not in line) for line in lines)])
    launch = Launch("k", (1, 1, 1), (32, 1, 1), (Buffer("x"),), 4)
    run(text, "sass", launch, {"x": np.zeros(4, np.uint32)})


LOAD = "[stall=2 write=0] LDG.E R4, @x"
TWO_LOADS = f"{LOAD}; [stall=2 write=0] LDG.E R5, @x; DEPBAR.LE SB0, 0x1"
LOOP = "top:; MOV R5, R4; IADD3 R6, R6, 0x1, RZ; ISETP.LT.AND P1, PT, R6, {}, PT; " + LOAD
BLOCK_Z = "[stall=2] S2UR UR6, SR_CTAID.Z"
BLOCK_Y = "[stall=2 write=2] S2UR UR7, SR_CTAID.Y"
SASS_CASES = [
    (f"{LOAD}; @P0 MOV R5, R4", "lane 5 reads R4 before line 14"),
    (f"{LOAD}; @!P0 BRA `(end); MOV R5, R4; end:", "lane 5 reads R4"),
    (f"{LOAD}; @P0 BRA `(end); [stall=1 wait=0] NOP; end:; MOV R5, R4", "lane 5 reads R4"),
    (f"{LOAD}; ISETP.GT.AND P1, PT, R0, 0x40, PT; @!P1 EXIT; MOV R5, R4", None),
    ("[stall=2 write=0] @P0 LDG.E R4, @x; @!P0 MOV R4, RZ", None),
    (f"{LOAD}; [stall=0 yield] NOP; MOV R5, R4", None),
    (LOOP.format("0x1") + "; @P1 BRA `(top)", None),
    (LOOP.format("0x2") + "; @P1 BRA `(top)", r"line 15 .* reads R4 before line 18"),
    ("LDG.E.128 R4, @x; MOV R8, R7", "reads R7 .* sets no write barrier"),
    ("[stall=2 read=0] LDG.E R4, @x; [stall=1 wait=0] MOV R5, R4", "reads R4"),
    (f"{LOAD}; MOV R3, RZ", "overwrites R3 .* has read it"),
    (f"{LOAD}; [stall=2 write=1] LDG.E R5, @x; [stall=1 wait=1] MOV R6, R4", "reads R4"),
    (f"{LOAD}; [stall=2 read=1] LDG.E R5, @x; [stall=1 wait=1] MOV R3, RZ", None),
    (f"{TWO_LOADS}; MOV R6, R4", None),
    (f"{TWO_LOADS}; MOV R6, R5", "reads R5"),
    ("LDS R4, [R1]; [stall=2 write=0] LDS R5, [R1]; [stall=1 wait=0] MOV R6, R4", None),
    ("LDS R4, [R1]; [stall=2 read=0] LDS R5, [R1]; [stall=1 wait=0] MOV R6, R4", "reads R4"),
    ("[stall=2 write=0] LDS R5, [R1]; LDS R4, [R1]; [stall=1 wait=0] MOV R6, R4", "reads R4"),
    ("STS [R1], R4; LDS R4, [R1]", None),
    ("MUFU.RCP R4, R5; [stall=2 write=0] F2I.NTZ R6, R7; [stall=1 wait=0] MOV R8, R4", None),
    ("[stall=2 write=0] F2F.F64.F32 R4, R6; DADD R6, R8, R4", "reads R4"),
    ("[stall=1 yield write=0] LDS R4, [R1]; [stall=1 wait=0] MOV R5, R4", None),
    ("[stall=1] MOV R4, RZ; [stall=2] @P0 BRA `(on); NOP; on:; MOV R5, R4", "lane 5 reads R4 3 "),
    ("[stall=2] MOV R4, RZ; [stall=2] @P0 BRA `(on); NOP; on:; MOV R5, R4", None),
    ("[stall=12] ISETP.NE.AND P1, PT, RZ, RZ, PT; @P1 MOV R4, RZ", "lane 0 reads P1 12 cycles"),
    ("[stall=3] IADD3 R4, P1, R4, R4, RZ; IADD3.X R5, RZ, RZ, RZ, P1, !PT", "reads P1 3 cycles"),
    ("[stall=3] MOV R5, RZ; IMAD.WIDE R6, R0, R0, R4", None),
    ("[stall=2] MOV R5, RZ; IMAD.WIDE R6, R0, R0, R4", "reads R5 2 cycles"),
    ("[stall=5] UIADD3 UR6, UR4, 0x1, URZ; UMOV UR6, URZ", "overwrites UR6 5 cycles"),
    (f"{BLOCK_Z}; {BLOCK_Y}; [stall=9 wait=2] UMOV UR8, UR6", None),
    (f"{BLOCK_Y}; {BLOCK_Z}; [stall=9 wait=2] UMOV UR8, UR6", "reads UR6 before"),
    ("[stall=2] UIADD3 UR6, UR4, 0x1, URZ; UMOV UR4, URZ", "overwrites UR4 2 cycles"),
    ("IADD3 R5, R4.reuse, R0, RZ; MOV R4, R0; IADD3 R6, R4, R0, RZ", "old value of R4"),
    ("IADD3 R4, R4.reuse, R0, RZ; IADD3 R6, R0, R4, RZ; IADD3 R6, R4, R0, RZ", None),
    ("IADD3 R5, R4.reuse, R0, RZ; IADD3 R6, R4, R0, RZ", None),
]


def expect(fault, action, *args, **options):
    if fault is None:
        action(*args, **options)
    else:
        with pytest.raises(ExecutionError, match=fault):
            action(*args, **options)


@pytest.mark.parametrize(("code", "fault"), SASS_CASES)
def test_sass_is_reported_only_where_a_lane_goes_wrong(code, fault):
    expect(fault, run_sass, code)


V1, V2 = (f"global_load_b32 v{n}, v9, s[60:61]" for n in (1, 2))
S4, S5 = (f"s_load_b32 s{n}, s[60:61], 0" for n in (4, 5))
LDS = "ds_store_b32 v9, v9; ds_load_b32 v1, v9"
FLAT = "v_mov_b32 v4, s60; v_mov_b32 v5, s61; flat_load_b32 v1, v[4:5]"
USE = "v_mov_b32 v3, v1"
RDNA_CASES = [
    (f"{V1}; {USE}", r"line 5 \(v_mov_b32 v3, v1\): .* lane 0 uses v1 before line 4 .* vmcnt"),
    (f"{V1}; v_mov_b32 v1, 0", "uses v1"),
    (f"{V1}; v_dual_mov_b32 v4, v0 :: v_dual_mov_b32 v3, v1", "uses v1"),
    (f"{V1}; {V1}", None),
    (f"{V1}; global_load_b32 v1, v1, s[60:61]", "uses v1"),
    (f"{V1}; {V2}; s_waitcnt vmcnt(1); {USE}", None),
    (f"{V2}; {V1}; s_waitcnt vmcnt(1); {USE}", "uses v1"),
    (f"{V1}; global_store_b32 v9, v9, s[60:61]; s_waitcnt vmcnt(1); {USE}", "uses v1"),
    (f"{V1}; s_waitcnt lgkmcnt(0); {USE}", "uses v1"),
    (f"{V1}; s_waitcnt_vmcnt null, 0; {USE}", None),
    (f"{V1}; s_waitcnt 0x3f7; {USE}", None),
    (f"{V1}; s_waitcnt 0x7f7; {USE}", "uses v1"),
    (f"{V1}; s_mov_b32 exec_lo, 0x60; {USE}", "lane 5 uses v1"),
    (f"s_mov_b32 exec_lo, 1; {V1}; s_mov_b32 exec_lo, 2; v_mov_b32 v1, 0", None),
    (f"{V1}; s_cmp_eq_u32 0, 0; s_cbranch_scc1 .Lend; {USE}; .Lend:", None),
    (f"{V1}; s_cmp_eq_u32 0, 0; s_cbranch_scc1 .Lend; s_waitcnt 0; .Lend:; {USE}", "uses v1"),
    (f"{S4}; {S5}; s_waitcnt lgkmcnt(1); s_mov_b32 s6, s4", "uses s4 .* in any order"),
    (f"{S4}; {S4}", "uses s4"),
    (f"{LDS}; ds_load_b32 v2, v9; s_waitcnt lgkmcnt(1); {USE}", None),
    (f"{LDS}; {S4}; s_waitcnt lgkmcnt(1); {USE}", "uses v1 .* lgkmcnt"),
    (f"{FLAT}; s_waitcnt vmcnt(0); {USE}", "uses v1 .* lgkmcnt"),
    (f"{FLAT}; s_waitcnt lgkmcnt(0); {USE}", "uses v1 .* vmcnt"),
    (f"global_atomic_add_u32 v1, v9, v9, s[60:61] glc; {USE}", "uses v1"),
    ("global_load_d16_hi_b16 v9, v9, s[60:61]; v_mov_b16 v3.l, v9.l", None),
    ("global_load_d16_b16 v9, v9, s[60:61]; v_mov_b16 v3.l, v9.l", "uses v9"),
]


def run_without_waits(code, threads=32):
    options = {"data": [0] * 4, "block": (threads, 1, 1), "group_segment_fixed_size": 256}
    run_rdna(f"v_mov_b32 v9, 0; {code}", [], waits=False, **options)


@pytest.mark.parametrize(("code", "fault"), RDNA_CASES)
def test_rdna_is_reported_only_where_a_lane_goes_wrong(code, fault):
    expect(fault, run_without_waits, code)


def test_an_lds_write_must_finish_before_a_barrier_between_waves():
    store = "v_lshlrev_b32 v1, 2, v0; ds_store_b32 v1, v0"
    run_without_waits(f"{store}; s_barrier")
    run_without_waits(f"{store}; s_waitcnt lgkmcnt(0); s_barrier", 64)
    expect("reaches the barrier before line 5", run_without_waits, f"{store}; s_barrier", 64)


def sass_mutants(text, kernel):
    """The listing without each wait in turn."""
    function = parse_function(text, kernel)
    code = function.instructions
    for index, each in enumerate(code):
        for bit in (1 << n for n in range(BARRIERS) if each.control.wait >> n & 1):
            weaker = each._replace(control=replace(each.control, wait=each.control.wait - bit))
            mutant = replace(function, instructions=(*code[:index], weaker, *code[index + 1 :]))
            yield f"{each.text}, without {bit=}", str(mutant)


def rdna_mutants(text, _):
    """The listing with each count one higher in turn, and without each wait."""
    for found in re.finditer(r"(?<=vmcnt\()\d+|(?<=lgkmcnt\()\d+|s_waitcnt(?= .*$)", text, re.M):
        before, after = text[: found.start()], text[found.end() :]
        weaker = str(int(found[0]) + 1) if found[0].isdigit() else "s_nop 0 //"
        line, following = before.count("\n") + 1, after.splitlines()[1]
        yield f"line {line}: {weaker} before {following}", before + weaker + after


MUTANTS = {"sass": sass_mutants, "rdna": rdna_mutants}


def unreported(mutants, action):
    missed, mutants = [], list(mutants)
    assert mutants
    for name, text in mutants:
        try:
            action(text)
            missed.append(name)
        except ExecutionError as error:
            if " before line " not in str(error):
                raise
    return missed


@pytest.mark.parametrize(
    "listing",
    [
        f"{case}/kernel.{suffix}"
        for case in ("kernel-gemm-int8", "kernel-conv-dp4a")
        for suffix in ("sass", "gfx1100.s", "gfx1030.s")
    ],
)
def test_every_wait_of_a_compiled_kernel_is_missed_when_gone(listing):
    path = silicon.ROOT / listing
    isa, case = silicon.ISAS[path.suffix], path.parent.name
    launch, inputs = silicon.read_launch(case), silicon.read_arrays(case, "inputs")
    mutants = MUTANTS[isa](path.read_text(), launch.kernel)
    assert unreported(mutants, lambda text: run(text, isa, launch, inputs)) == []


# The generators are more careful than they need be in these places.
SPARE = {
    "sass": r"LDG\S* (R\d+), .*\[\1\.64.*bit=32",  # loads keep their order
    "rdna": r".* before \.Lloop",  # the loop's own waits cover it
}


@pytest.mark.parametrize("target", [("sass",), ("rdna", "gfx1100"), ("rdna", "gfx1030")])
def test_every_wait_of_a_generated_kernel_is_missed_when_gone(target):
    layer, x = kernel_cases.build("linear")
    program, isa = compile_layer(layer, *target), target[0]
    buffers = {**program.constants, "x": x, program.output: evaluate(layer, x)}
    mutants = MUTANTS[isa](program.text, program.launch.kernel)
    missed = unreported(mutants, lambda text: run(text, isa, program.launch, buffers))
    assert [name for name in missed if not re.match(SPARE[isa], name)] == []


@pytest.mark.parametrize("listing", silicon.listings("*.sass") + silicon.listings("*.s"))
def test_recorded_compiler_output_needs_no_checks_at_run_time(listing):
    text = (silicon.ROOT / listing).read_text()
    launch = silicon.read_launch(listing.partition("/")[0])
    if listing.endswith(".sass"):
        assert sass.find_hazards(parse_function(text, launch.kernel)) == []
    else:
        assert rdna.find_hazards(parse(text), launch) == []


@pytest.mark.parametrize("case", ["op-warp", "op-f64", "op-atomics", "kernel-mma-int8"])
def test_unoptimised_ptxas_output_has_no_hazard(case, tmp_path):
    cubin = tmp_path / "kernel.cubin"
    run_tool("ptxas", "-arch=sm_90", "-O0", silicon.ROOT / case / "kernel.ptx", "-o", cubin)
    text = run_tool("cuobjdump", "-sass", cubin)
    assert sass.find_hazards(parse_function(text, silicon.read_launch(case).kernel)) == []
