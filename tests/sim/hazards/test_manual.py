"""The examples in docs/hazards.md, and what a report says about the source."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.sim.machine import kernel
from bittrue.sim.microcode.origins import Origins
from support import bugs, fresh, hip

PAGE = (Path(__file__).parents[3] / "docs" / "hazards.md").read_text()
EXAMPLES = dict(re.findall(r"### (.*)\n\n```cuda\n((?:.*\n){5})```", PAGE))
REPORTS = {
    "Between blocks": "Blocks run in no order",
    "Between waves": "Put __syncthreads",
    "Between lanes": "Put __syncwarp",
    "A lost update": "an update is lost: use an atomic",
    "A fence or `volatile` where a barrier is needed": "makes no thread wait",
    "A flag or a ticket with no fence": "needs a fence of the device's scope",
    "An atomic of too narrow a scope": "give it the scope of the device",
    "A copy in flight": "copy from there",
    "Uninitialised memory": "uninitialised",
    "A shuffle from outside the mask": "outside the mask",
    "An integer division by zero": "divided by zero",
    "An access out of bounds": "outside its 32 bytes",
    "A barrier in divergent code": "only part of the block",
    "An endless loop or a deadlock": "loop forever",
}
# NVIDIA's header for these needs more of the toolkit than the compiler's wheel has.
PIPELINE = """__device__ void __pipeline_memcpy_async(int *to, int *from, int) {
  int at = __cvta_generic_to_shared(to);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(at), "l"(from) : "memory");
}
__device__ void __pipeline_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
__device__ void __pipeline_wait_prior(int) { asm volatile("cp.async.wait_group 0;" ::: "memory"); }
"""
SPLIT_K = """#include "portable.h"
DEV void add(u32 *to, u32 value) {
  *to += value;
}
__global__ __attribute__((launch_bounds(64))) void split_k(u32 *x, u32 *y) {
  add(y + tid_x(), x[tid_x()]);
}
"""


def run(listing, name, block=64, **options):
    launch = {"kernel": name, "grid": 2, "block": block, "args": [{"buffer": n} for n in "xy"]}
    return bittrue.run(listing, launch, bugs.buffers(), **options)


@pytest.fixture(scope="module")
def listing(tmp_path_factory):
    start = re.search(r"```cpp\n__global__ void k(.*\n.*\n.*\n)", PAGE)[1]
    kernels = (
        f'extern "C" __global__ void {twin}{number}{start}{body.replace(old, "")}}}\n'
        for number, body in enumerate(EXAMPLES.values())
        for twin, old in (("faulty", ""), ("mended", "// fix:"))
    )
    path = tmp_path_factory.mktemp("manual") / "examples.cu"
    path.write_text(PIPELINE + "".join(kernels))
    return fresh.nvcc(path)


def test_every_example_is_tried():
    assert list(EXAMPLES) == list(REPORTS)
    assert PAGE.count("```cuda") == len(EXAMPLES)


@pytest.mark.parametrize(("number", "title"), list(enumerate(EXAMPLES)))
def test_an_example_is_reported_until_it_is_mended(listing, number, title, monkeypatch):
    monkeypatch.setattr(kernel, "BUDGET", 10_000)
    monkeypatch.setattr(kernel, "BUDGET_PER_BYTE", 0)
    assert REPORTS[title] in run(listing, f"faulty{number}", isa="ptx").hazard
    assert run(listing, f"mended{number}", isa="ptx", schedules=3).hazard is None


@pytest.fixture
def source(tmp_path):
    (tmp_path / "sum.cu").write_text(SPLIT_K)
    return tmp_path / "sum.cu"


@pytest.mark.parametrize("target", ["ptx", "cubin", "rdna"])
def test_a_report_has_the_source_lines_and_the_kernels_own_name(source, target):
    if target == "cubin":
        source.with_suffix(".cubin").write_bytes(bugs.cubin(source, "-lineinfo").read_bytes())
        report = run(source.with_suffix(".cubin"), "_Z7split_kPjS_")
    elif target == "ptx":
        report = run(fresh.nvcc(source, "-lineinfo"), "_Z7split_kPjS_", isa="ptx")
    else:
        report = run(hip.listing(source, "gfx1100", "-O3 -g"), "_Z7split_kPjS_", isa="rdna")
    origin = "from sum.cu:3" + ("" if target == "rdna" else ", inlined at sum.cu:6")
    assert re.search(
        rf"\) from sum.cu:\d.*: block .* wrote at .*\) {origin}: a race", report.hazard
    )
    assert str(report).startswith("split_k(unsigned int*, unsigned int*): FAIL")
    assert report.to_json()["kernel"] == "_Z7split_kPjS_"


def test_air_gives_source_lines_in_its_metadata():
    text = """store i32 1, ptr %y, !dbg !4
    ret void
    !1 = !DIFile(filename: "dir/k.metal", directory: "/")
    !2 = distinct !DISubprogram(name: "k", file: !1, line: 3)
    !3 = distinct !DILexicalBlock(scope: !2, line: 5)
    !4 = !DILocation(line: 7, column: 2, scope: !3, inlinedAt: !5)
    !5 = !DILocation(line: 20, scope: !2)"""
    origins = Origins(re.sub(r"(?m)^ +", "", text), "air")
    assert [origins.find(1), origins.find(2)] == ["k.metal:7, inlined at k.metal:20", ""]


def test_a_line_that_is_inlined_into_itself_is_given_once():
    text = '.file 1 "k.cu"\n.loc 1 7 2, function_name f, inlined_at 1 7 30\nret;'
    assert Origins(text, "ptx").find(3) == "k.cu:7"


def test_a_cubin_keeps_its_launch_bounds(source):
    source.with_suffix(".cubin").write_bytes(bugs.cubin(source).read_bytes())
    with pytest.raises(bittrue.InputError, match=r"allows 64 threads .* the launch has 65"):
        run(source.with_suffix(".cubin"), "_Z7split_kPjS_", block=65)


def test_rdna_keeps_its_required_block(source):
    text = hip.listing(source, "gfx1100").replace(
        "    .name: ", "    .reqd_workgroup_size: [64, 1, 1]\n    .name: "
    )
    with pytest.raises(bittrue.InputError, match=r"requires the block \(64, 1, 1\)"):
        run(text, "_Z7split_kPjS_", block=32, isa="rdna")


def test_schedules_find_a_result_that_depends_on_the_order(source, cli):
    source.write_text(SPLIT_K.replace("*to += value", "atomic_swap(to, bid_x() + 1)"))
    Path("k.ptx").write_text(fresh.nvcc(source))
    launch = {"kernel": "_Z7split_kPjS_", "grid": 2, "block": 64}
    Path("launch.json").write_text(json.dumps(launch | {"args": [{"buffer": n} for n in "xy"]}))
    np.savez("in.npz", x=np.ones(64, np.uint32), y=np.zeros(64, np.uint32))
    np.savez("out.npz", y=np.full(64, 2, np.uint32))
    command = "run k.ptx --launch launch.json --inputs in.npz"
    assert cli(f"{command} --expect out.npz")[0] == 0
    assert "in each of 5 schedules, seeds 2 to 6" in cli(f"{command} --seed 2 --schedules 5")[1]
    code, out, _ = cli(f"{command} --expect out.npz --schedules 20")
    seed = re.search(r"repeat this schedule with (--seed \d+)", out)[1]
    assert (code, *cli(f"{command} --expect out.npz {seed}")[:2]) == (1, 1, out)
    for wrong in ("--seed -1", "--schedules 0"):
        code, _, err = cli(f"{command} {wrong}")
        assert (code, "must be a whole number" in err) == (2, True)
