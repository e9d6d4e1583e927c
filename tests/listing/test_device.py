import json
import sys

import numpy as np
import pytest
from cuda.bindings import driver as real

import bittrue
from bittrue.cli import main
from bittrue.listing.device.card import GUARD_BYTES, Card
from support.fake_driver import FakeDriver

LAYER = bittrue.Linear(
    (2, 5), np.arange(15).reshape(3, 5) - 7, bittrue.Requant.from_scale(np.full(3, 0.05))
)
STORE = """.version 8.0
.target sm_90
.address_size 64
.visible .entry store(.param .u32 value, .param .u64 out) {
  .reg .b32 %r<2>;
  .reg .b64 %rd<2>;
  ld.param.u32 %r1, [value];
  ld.param.u64 %rd1, [out];
  st.global.u32 [%rd1], %r1;
  ret;
}
"""


def run_store(**options):
    args = [{"i32": -7}, {"buffer": "out"}]
    launch = {"kernel": "store", "grid": [1], "block": [1], "args": args, "shared_bytes": 65536}
    inputs = {"out": np.zeros(1, np.int32)}
    return bittrue.run(STORE, launch, inputs, isa="ptx", device=True, **options)


def flip(offset):
    def damage(allocations):
        allocations[-1][offset] ^= 1

    return damage


def flip_every_buffer(allocations):
    for allocation in allocations:
        allocation[GUARD_BYTES] ^= 1


@pytest.fixture
def fake(monkeypatch, tmp_path):
    driver = FakeDriver(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", driver)
    yield driver
    assert not driver.memory
    assert not driver.modules


def test_the_card_gets_rows_of_its_own(fake):
    report = bittrue.simulate(LAYER, "ptx,sass,rdna", device=True)
    assert report, str(report)
    assert list(report.rows) == ["ptx", "ptx-device", "sass", "sass-device", "rdna"]
    assert report.to_json()["backends"]["sass-device"]["card"] == "Fake GPU (sm_90)"
    assert "on Fake GPU (sm_90)" in str(report)
    assert np.array_equal(report.outputs["sass-device"], report.outputs["golden"])
    images = [arguments[0] for name, arguments in fake.calls if name == "cuModuleLoadDataEx"]
    assert [image.startswith(b"\x7fELF") for image in images] == [False, True]


def test_a_wrong_byte_fails_the_card_alone(fake):
    fake.after_launch = flip_every_buffer
    rows = bittrue.simulate(LAYER, "ptx", device=True).rows
    assert [row.verdict for row in rows.values()] == ["pass", "fail"]
    assert rows["ptx-device"].mismatch.differing == 1


@pytest.mark.parametrize(("offset", "byte"), [(GUARD_BYTES - 1, -1), (-GUARD_BYTES, 4)])
def test_a_store_beside_a_buffer_is_caught(fake, offset, byte):
    fake.after_launch = flip(offset)
    message = f"on the GPU: the kernel wrote outside out, at byte {byte} of 4"
    assert run_store().failures == (message,)


@pytest.mark.parametrize(
    ("function", "error", "code"),
    [
        ("cuLaunchKernel", "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", 1),
        ("cuCtxSynchronize", "CUDA_ERROR_ILLEGAL_ADDRESS", 1),
        ("cuMemAlloc", "CUDA_ERROR_OUT_OF_MEMORY", 3),
        ("cuModuleLoadDataEx", "CUDA_ERROR_INVALID_PTX", 3),
    ],
)
def test_driver_errors_are_named(fake, function, error, code):
    fake.failing[function] = error
    report = bittrue.simulate(LAYER, "ptx", device=True)
    assert report.exit_code == code
    assert f"{function} failed with {error}" in str(report.rows["ptx-device"].error)


def test_a_cubin_needs_sm_90(fake):
    fake.capability["MAJOR"] = 10
    rows = bittrue.simulate(LAYER, "ptx,sass", device=True).rows
    assert [row.verdict for row in rows.values()] == ["pass", "pass", "pass", "error"]
    assert "cannot run on Fake GPU (sm_100)" in str(rows["sass-device"].error)


def test_scalars_and_dynamic_shared_memory_reach_the_card(fake):
    report = run_store(expect={"out": np.array([-7], np.int32)})
    assert (report.passed, report.card) == (True, "Fake GPU (sm_90)")
    calls = dict(fake.calls)
    assert calls["cuFuncSetAttribute"][2] == calls["cuLaunchKernel"][7] == 65536


def test_run_holds_the_card_to_the_interpreter_with_nothing_expected(fake):
    fake.after_launch = flip(GUARD_BYTES)
    (failure,) = run_store().failures
    assert "against the interpreter's" in failure
    assert "got -8, expected -7" in failure


@pytest.mark.parametrize("suffix", ["ptx", "sass", "cubin"])
def test_generated_files_run_on_the_card(fake, capsys, suffix):
    bittrue.generate(LAYER, "ptx" if suffix == "ptx" else "sass", ".")
    files = "--launch launch.json --inputs inputs.npz --expect expected.npz"
    assert main(f"run kernel.{suffix} {files} --device".split()) == 0
    assert "Fake GPU" in capsys.readouterr().out
    assert "cuLaunchKernel" in dict(fake.calls)


@pytest.mark.parametrize("line", ["sim absent", "run a.ptx --launch b --inputs c", "fuzz"])
def test_what_is_missing_is_said_before_any_work(fake, monkeypatch, capsys, line):
    fake.failing["cuInit"] = "CUDA_ERROR_NO_DEVICE"
    assert main([*line.split(), "--device"]) == 3
    assert "there is no GPU" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    assert main([*line.split(), "--device"]) == 3
    assert "pip install 'bittrue[cuda]'" in capsys.readouterr().err


def test_other_backends_have_no_device():
    with pytest.raises(bittrue.InputError, match="only ptx and sass"):
        bittrue.simulate(LAYER, "rdna", device=True)


def test_the_real_bindings_take_our_arguments(fake):
    """They convert the arguments before they look for the driver."""
    try:
        real.cuDriverGetVersion()
    except RuntimeError:
        assert run_store()
    else:
        pytest.skip("a real driver must not be given the fake one's handles")
    for name, arguments in dict(fake.calls).items():
        with pytest.raises(RuntimeError):
            getattr(real, name)(*arguments)


def test_fuzz_runs_each_example_on_the_card(fake, tmp_path):
    assert main(["fuzz", "--backend=ptx", "--examples=4", "--device", "--json=f.json"]) == 0
    assert json.loads((tmp_path / "f.json").read_text())["examples"] == {"ptx": 4}
    assert sum(name == "cuLaunchKernel" for name, _ in fake.calls) >= 4


def test_fuzz_says_when_only_the_card_is_wrong(fake):
    def damage_the_third(allocations):
        if sum(name == "cuLaunchKernel" for name, _ in fake.calls) == 3:
            flip_every_buffer(allocations)

    fake.after_launch = damage_the_third
    report = bittrue.fuzz("ptx", examples=5, seed=1, device=True)
    assert (report.exit_code, report.examples) == (1, {"ptx": 5})
    assert [failure.cause.startswith("on the card") for failure in report.failures] == [True]
    assert "differ from the golden model" in str(report)


@pytest.mark.parametrize("isa", ["ptx", "sass"])
def test_on_a_real_card(isa):
    try:
        card = Card()
    except bittrue.ToolError as error:
        pytest.skip(str(error))
    if card.arch != "sm_90":
        pytest.skip(f"the kernels are for sm_90, not {card.name}")
    report = bittrue.fuzz(isa, examples=25, device=True)
    assert report, str(report)
