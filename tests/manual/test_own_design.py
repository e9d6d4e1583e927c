"""The examples of docs/own-design.md, on the design that the tutorial fixes."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.tb.verilator.tools import find_verilator
from bittrue.testing import Bench, Scoreboard, write_images
from support.pages import apply_diff, blocks


def snippet(word):
    return next(text for _, text in blocks("docs/own-design.md") if word in text)


def fix():
    apply_diff(dict(blocks("docs/tutorials/verification.md"))["diff"], ".")


@pytest.fixture(autouse=True)
def example(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples / "own_rtl", tmp_path / "own_rtl"))


def test_the_users_file_goes_before_an_offered_image():
    fix()
    Path("weights").mkdir()
    Path("weights/layer_b.mem").write_text("0\n0\n0\n")
    result = bittrue.simulate("layer.toml", dut="my_conv.sv", top="my_conv").backends["rtl"]
    assert result.mismatch
    assert "weights/layer_b.mem" in result.notes[1]
    assert [path.name for path in Path("weights").iterdir()] == ["layer_b.mem"]


def test_the_bench_and_the_scoreboard_can_fail():
    x, scoreboard = np.zeros((1, 6, 6, 2), np.int8), Scoreboard("layer.toml")
    bench = Bench("layer.toml", "my_conv.sv", "my_conv")
    with bench, pytest.raises(AssertionError, match="padding with 0"):
        bench.check(x)
    with pytest.raises(AssertionError, match="108 of 108 outputs differ"):
        scoreboard.check(x, scoreboard.expected(x) ^ 1)


@pytest.mark.parametrize("name", ["test_my_conv", "test_my_listing"])
def test_the_pytest_examples_pass(name):
    fix()
    scope = {}
    exec(snippet(name), scope)
    scope[name]()


@pytest.mark.long  # it compiles Verilator's runtime afresh
def test_the_cocotb_example_passes_under_cocotbs_own_runner(monkeypatch):
    from cocotb_tools.runner import get_results, get_runner

    fix()
    verilator = find_verilator()
    for name, value in verilator.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(verilator.program.parent), prepend=":")
    # A Verilator from conda-forge names compilers that were not fetched with it.
    monkeypatch.setenv("MAKEFLAGS", "CXX=c++ LINK=c++ AR=ar OPT_FAST=-O0 OPT_GLOBAL=-O0")
    monkeypatch.syspath_prepend(Path.cwd())
    Path("my_test.py").write_text(snippet("cocotb"))
    write_images("layer.toml", ".")
    runner = get_runner("verilator")
    runner.build(sources=["my_conv.sv"], hdl_toplevel="my_conv", build_args=["-Wno-fatal"])
    assert get_results(runner.test("my_test", "my_conv", test_dir=Path.cwd())) == (1, 0)
