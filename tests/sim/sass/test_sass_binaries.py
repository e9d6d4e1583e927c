"""Cubins of every architecture, debug builds and fatbins."""

import math
import random
import re
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.errors import InputError
from bittrue.isa.sass.parse import parse_function
from bittrue.listing import cubin
from bittrue.sim.run import run
from support import fresh, judges, silicon
from support import sass_probes as probes

SOURCE = Path(__file__).with_name("linked.cu")
LAUNCH = {"kernel": "k", "grid": 1, "block": 64, "args": [{"buffer": "x"}]}
X = np.arange(64, dtype=np.int32) % 7
FAT = "-fatbin -gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_80,code=[sm_86,sm_120]"
STALLS = "stall counts, as they were measured only on sm_90"
long = pytest.mark.long


def built(folder, options, source=SOURCE):
    command = [judges.tool("ptxas").with_name("nvcc"), "-w", *options.split()]
    path = folder / ("k.fatbin" if "-fatbin" in options else "k.cubin")
    path.write_bytes(fresh.build(source, command, version("nvidia-cuda-nvcc")).read_bytes())
    return path


def checked(path, **options):
    values = [
        (math.factorial(a) if t & 1 else a * (a % 4 + 1) + a % 4 + 7) + 4
        for t, a in enumerate(X.tolist())
    ]
    report = bittrue.run(path, LAUNCH, {"x": X}, expect={"x": np.int32(values[::-1])}, **options)
    assert report.passed, str(report)
    return str(report)


@pytest.mark.parametrize(
    "options",
    [
        "sm_80 -G",
        *(pytest.param(each, marks=long) for each in ("sm_75 -G", "sm_89", "sm_90")),
    ],
)
def test_a_cubin_is_linked_and_says_whether_its_stalls_are_checked(tmp_path, options):
    path = built(tmp_path, f"-cubin -arch={options}")
    assert (STALLS in checked(path)) == ("sm_90" not in options)
    if "-G" in options:
        report = bittrue.run(path, LAUNCH, {"x": X + 2})
        assert not report.passed
        assert "x[t] < 8" in str(report)


@long
@pytest.mark.parametrize("options", ["sm_75", "sm_86", "sm_90 -G"])
@pytest.mark.parametrize("file", ["numbers", "together"])
def test_other_builds_agree_with_native_code(tmp_path, options, file):
    path = built(tmp_path, f"-cubin --fmad=false -arch={options}", fresh.ROOT / f"{file}.cu")
    cases = [case for case in fresh.cases() if case.startswith(file)]
    for case in cases[:: 4 if "-G" in options else 2]:
        launch = fresh.launch(case)
        text, declared, banks = cubin.read_cubin(path, launch.kernel)
        got = run(text, "sass", replace(launch, sass=declared), fresh.buffers(), banks).buffers
        for name, expected in fresh.native(case).items():
            np.testing.assert_array_equal(got[name], expected, name)


OLDER_SPELLINGS = {
    "sm_75": [
        "cvt.rz.f16.f32 %g, %a0",
        "ld.shared.b32 %r0, [%mine]; ld.b32 %r1, [%own]; min.u32 %r2, %r0, %r1",
        "@%p bra A; st.b32 [%own], 1; barrier.sync 1; bra B; A: barrier.sync 1; B: mov.b32 %r0, 1",
    ],
    "sm_80": [
        "cvt.rn.relu.bf16.f32 %g, %a0; cvt.rz.f16x2.f32 %r0, %a0, %a1",
        "red.global.max.s32 [%own], %a1",
        "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%y, %x2}, {%x0}, {%x1}, {%x2, %x0}",
        "mma.sync.aligned.m8n8k32.row.col.s32.s4.u4.s32 {%r0, %r1}, {%a0}, {%a1}, {%a2, %a3}",
        "mma.sync.aligned.m8n8k128.row.col.s32.b1.b1.s32.xor.popc {%r0,%r1},{%a0},{%a1},{%a2,%a3}",
    ],
}


@pytest.mark.parametrize("arch", OLDER_SPELLINGS)
def test_older_spellings_agree_with_ptx(arch):
    statements, buffers = OLDER_SPELLINGS[arch], probes.buffers()
    for number, text in enumerate(probes.assemble(statements, arch=arch)):
        got = run(text, "sass", probes.launch(number), buffers).buffers
        expected = run(probes.module(statements), "ptx", probes.launch(number), buffers).buffers
        for name in buffers:
            np.testing.assert_array_equal(got[name], expected[name], statements[number])


@pytest.mark.parametrize("arch", ["sm_80", pytest.param("sm_90", marks=long)])
def test_copies_are_handed_over_through_an_mbarrier(tmp_path, arch):
    path = built(tmp_path, f"-cubin -arch={arch}", SOURCE.with_name("staged.cu"))
    x = np.arange(192, dtype=np.int32) ** 2
    y = x.reshape(3, 64).sum(axis=0, dtype=np.int32)[::-1]
    for waits in (1, 0):
        launch = LAUNCH | {"block": 96, "args": [{"buffer": "x"}, {"buffer": "y"}, {"i32": waits}]}
        report = bittrue.run(path, launch, {"x": x, "y": y * 0}, expect={"y": y}, schedules=4)
        assert report.passed if waits else "a race" in str(report), str(report)


def test_a_fatbin_runs_its_newest_cubin_or_the_one_named(tmp_path):
    path = built(tmp_path, FAT)
    assert checked(path) != checked(path, arch="sm_75")
    assert parse_function(judges.run_tool("cuobjdump", "-sass", path), "k").gpu.name == "sm_86"
    with pytest.raises(InputError, match="no code for sm_120: it holds sm_75 cubin, sm_86 cubin"):
        checked(path, arch="sm_120")
    with pytest.raises(InputError, match=r"k\.fatbin: sm_86\.cubin: .* but the cubin has k$"):
        bittrue.run(path, LAUNCH | {"kernel": "other"}, {"x": X})


@long
def test_a_fatbin_with_no_cubin_to_run_gives_its_ptx(tmp_path):
    assert STALLS not in checked(built(tmp_path, "-fatbin -arch=sm_120"))


def test_every_unsupported_instruction_is_named_at_once():
    lines = (f"[stall=4] {each} R0, R1 ;" for each in ("TEX.B", "MOV", "SULD.P", "TEX.B"))
    with pytest.raises(InputError, match=r"TEX.B; also unsupported: SULD.P \(line 4\)$"):
        run("Function : k0\n" + "\n".join(lines), "sass", probes.launch(0), probes.buffers())


def test_only_sm_90_is_assembled_or_lifted(tmp_path):
    text = next(silicon.ROOT.glob("*/kernel.sass")).read_text()
    (path := tmp_path / "k.sass").write_text(text.replace("sm_90", "sm_80"))
    with pytest.raises(InputError, match="only sm_90 can be lifted, not sm_80"):
        bittrue.lift(path)
    with pytest.raises(InputError, match="only for sm_90, not for sm_80"):
        bittrue.assemble(path, LAUNCH | {"kernel": re.search(r"Function : (\S+)", text)[1]})


def damaged(content, rng, places):
    data = bytearray(content)
    for _ in range(rng.choice([1, 3, 10])):
        data[rng.choice(places)] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256)])
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)


def test_a_damaged_cubin_is_refused_or_run(tmp_path, monkeypatch):
    """NVIDIA's tools are taken to overlook the damage, so that it reaches this project's code."""
    path = built(tmp_path, "-cubin -arch=sm_80 -G")
    content, rng, refused = path.read_bytes(), random.Random(0), 0
    printed = {o: cubin.run_tool("cuobjdump", path, o) for o in ("-res-usage", "-sass")}
    monkeypatch.setattr(cubin, "run_tool", lambda _, __, option, *rest: printed.get(option, ""))
    with path.open("rb") as file:
        tables = [
            range(section["sh_offset"], section["sh_offset"] + section["sh_size"])
            for section in cubin.ELFFile(file).iter_sections()
            if re.match(r"\.(symtab|rela?\.(text|nv)|nv\.info\.k)", section.name)
        ]
    headers = range(int.from_bytes(content[40:48], "little"), len(content))
    for _ in range(25):
        path.write_bytes(damaged(content, rng, rng.choice([*filter(None, tables), headers])))
        try:
            bittrue.run(path, LAUNCH, {"x": X}, max_steps=10_000)
        except InputError:
            refused += 1
    assert 0 < refused < 25


@long
def test_a_damaged_fatbin_is_refused_or_run(tmp_path):
    path, rng = built(tmp_path, FAT), random.Random(0)
    content = path.read_bytes()
    for _ in range(10):
        path.write_bytes(damaged(content, rng, range(rng.choice([100, len(content)]))))
        with suppress(InputError):
            bittrue.run(path, LAUNCH, {"x": X}, max_steps=10_000)
    path.write_bytes(content[4:])
    with pytest.raises(InputError, match="not a fatbin"):
        checked(path)
