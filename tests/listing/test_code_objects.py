"""AMD code objects and offload bundles, as ld.lld and clang's bundler make them."""

import json
import random
import subprocess
from functools import cache

import numpy as np
import pytest

import bittrue
from bittrue.errors import ExecutionError, InputError
from bittrue.isa.ir import Array, Element, Kernel
from bittrue.isa.launch import Buffer, Launch
from bittrue.isa.rdna.wrapper import wrap
from bittrue.isa.targets import TARGETS
from bittrue.listing import compilers
from bittrue.listing.amd.assembly import assembly
from bittrue.sim.run import load, run
from bittrue.tb.verilator import conda
from support import fresh, hip
from support.code_objects import linked
from support.judges import assemble_rdna

CALLS = [case for case in fresh.cases() if case.startswith("calls/")]
LAUNCH = {"kernel": "k", "grid": [1, 1, 1], "block": [32, 1, 1], "args": [{"buffer": "y"}]}


@cache
def calls(arch, options="-O3", *linker_options):
    return linked(hip.listing(fresh.source(CALLS[0]), arch, options), arch, *linker_options)


@pytest.mark.parametrize(
    "build",
    [("gfx1201",), ("gfx1030", "-O0"), ("gfx1100", f"-O3 {hip.WAVE64}", "--strip-all")],
    ids=["gfx1201", "gfx1030", "stripped-wave64"],
)
@pytest.mark.parametrize("case", CALLS)
def test_calls_and_tables_survive_linking(case, build):
    fresh.assert_agrees(case, assembly(calls(*build), fresh.launch(case).kernel), "rdna")


def compiled(folder, body, declarations="", arch="gfx1100", options="-O3"):
    path = folder / "k.hip"
    path.write_text(f'#include "portable.h"\n{declarations}\nKERNEL(32) k(u32* y) {{\n{body}\n}}')
    return linked(hip.listing(path, arch, options), arch)


def run_k(binary):
    launch = Launch("k", (1, 1, 1), (32, 1, 1), (Buffer("y"),))
    return run(assembly(binary, "k"), "rdna", launch, {"y": np.arange(32, dtype=np.uint32)})


def test_python_calls_a_code_objects_kernel(tmp_path):
    body, other = "y[tid_x()] *= gain;", "__device__ u32 gain = 3; KERNEL(32) j(float a) {}"
    (tmp_path / "k.hsaco").write_bytes(compiled(tmp_path, body, other))
    kernels, y = bittrue.load_kernels(tmp_path / "k.hsaco"), np.arange(32, dtype=np.uint32)
    assert repr(kernels) == "j(4 bytes)\nk(pointer)"
    kernels.k(y, grid=1, block=32)
    kernels.write_variable("gain", np.uint32(5))
    kernels.k(y, grid=1, block=32)
    np.testing.assert_array_equal(y, 15 * np.arange(32))


def test_an_overrun_names_its_variable_and_its_source_line(tmp_path):
    tables = "static __device__ const u32 a[4] = {2, 3, 5, 7}, b[4] = {1, 4, 9, 16};"
    body = "u32 at = y[tid_x()];\ny[tid_x()] = a[at] + b[at & 3];"
    with pytest.raises(ExecutionError, match=r"from k\.hip:5: .* lane 4 .* variable a, outside"):
        run_k(compiled(tmp_path, body, tables, options="-O3 -g"))


def test_an_offset_folded_into_an_address_is_no_overrun():
    """Lane 1 reads b[0] from the address of b[-1], which is a's."""
    code = """s_load_b64 s[2:3], s[0:1], 0
        s_getpc_b64 s[4:5]
        s_add_u32 s4, s4, b@rel32@lo+0
        s_addc_u32 s5, s5, b@rel32@hi+8
        v_mov_b32 v1, 4
        global_load_b32 v2, v1, s[4:5]
        s_waitcnt 0
        global_store_b32 v1, v2, s[2:3]"""
    data = (
        f".type {name},@object\n.size {name}, 8\n{name}: .long {values}\n"
        for name, values in (("a", "1, 2"), ("b", "77, 4"))
    )
    assert run_k(linked(hand_written(code, "".join(data)), "gfx1100")).buffers["y"][1] == 77


def hand_written(code, data=""):
    """A listing whose kernel k has one argument."""
    kernel = Kernel("k", (Array("y", Element.INT32, writable=True),), 1, 32, ())
    text = wrap(kernel, TARGETS["gfx1100"], "s_endpgm", 8, 8).text
    return text.replace("s_endpgm", f"{code}\ns_endpgm") + f".rodata\n{data}"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, s2", "computed code addresses are not supported"),
        (".long 0xffffffff", "0xffffffff at 0x.* starts no instruction of gfx1100"),
        ("v_cubeid_f32 v1, v0, v0, v0\nds_append v1", "v_cubeid_f32 .* also unknown: ds_append"),
    ],
)
def test_code_that_cannot_be_followed_is_refused(code, message):
    with pytest.raises(InputError, match=message):
        run_k(linked(hand_written(code), "gfx1100"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: assemble_rdna(hand_written(""), "gfx1100"), "link it with `ld.lld -shared`"),
        (lambda: assemble_rdna("s_endpgm", "gfx942"), "no code for RDNA 2, 3, 3.5 or 4"),
        (lambda: calls("gfx1201"), "names the kernel k, but the code object has structs, "),
        (lambda: b"k: s_endpgm", "neither an AMD code object nor an offload bundle"),
    ],
)
def test_other_files_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        assembly(make(), "k")


@pytest.mark.parametrize("arch", ["gfx1030", "gfx1201"])
def test_a_generated_code_object_runs(arch, tmp_path):
    bittrue.generate("linear", "rdna", tmp_path, arch=arch)
    files = (tmp_path / name for name in ("kernel.hsaco", "launch.json", "inputs.npz"))
    assert bittrue.run(*files, expect=tmp_path / "expected.npz").verdict == "pass"


def bundled(folder, *options, kernel="k"):
    """Each architecture's kernel stores its own number."""
    packages = ["clang-tools", *compilers._CLANG_PACKAGES[1:]]
    bundler = conda.install(["clang-tools 22.*"], packages) / "bin" / "clang-offload-bundler-22"
    targets, inputs = ["host-x86_64-unknown-linux-gnu"], ["--input=/dev/null"]
    for number in (1030, 1201):
        path = folder / f"{number}.hsaco"
        source = folder / f"{kernel}{number}"
        source.mkdir(exist_ok=True)
        path.write_bytes(
            compiled(source, f"y[tid_x()] = {number};", f"#define k {kernel}", arch=f"gfx{number}")
        )
        targets.append(f"hipv4-amdgcn-amd-amdhsa--gfx{number}")
        inputs.append(f"--input={path}")
    output = folder / "k.hipfb"
    command = [bundler, "--type=o", f"--targets={','.join(targets)}", *inputs, f"--output={output}"]
    subprocess.run([*command, "--bundle-align=4096", *options], check=True)
    return output


def run_file(path, arch=None):
    (path.parent / "launch.json").write_text(json.dumps(LAUNCH))
    inputs = {"y": np.zeros(32, np.uint32)}
    return bittrue.run(path, path.parent / "launch.json", inputs, arch=arch).buffers["y"][0]


@pytest.mark.long
@pytest.mark.parametrize("options", [(), ("--compress",)])
def test_arch_picks_a_member_of_a_bundle(options, tmp_path):
    path = bundled(tmp_path, *options)
    assert [run_file(path, arch=arch) for arch in ("gfx1030", "gfx1201")] == [1030, 1201]
    with pytest.raises(InputError, match="code for gfx1030, gfx1201: choose one with --arch"):
        run_file(path)
    with pytest.raises(InputError, match="code for gfx1030, gfx1201: not for gfx1100"):
        run_file(path, arch="gfx1100")
    y = np.zeros(32, np.uint32)
    bittrue.load_kernels(path, arch="gfx1201").k(y, grid=1, block=32)
    assert y[0] == 1201
    assert damaged(path.read_bytes(), "gfx1201", 40) > 5


@pytest.mark.long
def test_a_program_holds_a_bundle_for_each_source_file(tmp_path):
    own = bundled(tmp_path).read_bytes()
    other = bundled(tmp_path, kernel="j").read_bytes()
    (tmp_path / "fatbin").write_bytes(
        b"".join(x + bytes(-len(x) % 4096) for x in (other, own, other))
    )
    (tmp_path / "main.cpp").write_text(
        r'asm(".section .hip_fatbin, \"a\"\n.incbin \"fatbin\"\n.text"); int main() {}'
    )
    subprocess.run(["g++", "main.cpp", "-o", "program"], cwd=tmp_path, check=True)
    assert run_file(tmp_path / "program", arch="gfx1201") == 1201


def damaged(binary, arch, count, kernel="k", seed=0):
    """How many damaged copies are refused. The others must load."""
    rng, refused = random.Random(seed), 0
    launch = Launch(kernel, (1, 1, 1), (32, 1, 1), (Buffer("y"),))
    places = [at for at, byte in enumerate(binary) if byte]
    for _ in range(count):
        copy = bytearray(binary)
        for at in rng.sample(places, rng.choice([1, 2, 16])):
            at += rng.choice([0, 0, 1, 3, 7])  # which reaches the upper bytes of a size
            copy[at : at + 1] = [rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256)])]
        end = rng.randrange(len(copy)) if rng.random() < 0.1 else None
        try:
            load(assembly(bytes(copy[:end]), kernel, arch), "rdna", launch)
        except InputError:
            refused += 1
    return refused


POINTERS = """__device__ u32 counts[4] = {1, 2, 3, 4}, zeros[4];
NOINLINE u32 twice(u32 v) { return 2 * v + zeros[v & 3]; }
__device__ u32 (*steps[2])(u32) = {twice, twice};"""


def test_a_damaged_code_object_is_refused_or_loads(tmp_path):
    body = "u32 v = y[tid_x()];\ny[tid_x()] = steps[v & 1](counts[v & 3]);"
    binary = compiled(tmp_path, body, POINTERS, "gfx1201", "-O3 -g")
    assert run_k(binary).buffers["y"][:5].tolist() == [2, 4, 6, 8, 2]
    assert 10 < damaged(binary, None, 50) < 50
