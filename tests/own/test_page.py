"""docs/own-design.md, followed step by step."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.cli import main
from bittrue.tb.tools import find_verilator
from bittrue.testing import Bench, Scoreboard, write_images

PAGE = (Path(__file__).parents[2] / "docs" / "own-design.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def fix():
    old, new = (line[1:] for line in blocks("diff")[0].splitlines())
    Path("my_conv.sv").write_text(Path("my_conv.sv").read_text().replace(old, new))


@pytest.fixture(autouse=True)
def example(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples / "own_rtl", tmp_path / "own_rtl"))


def test_the_commands_fail_as_shown_and_pass_after_the_fix(capsys):
    commands = [shlex.split(block.splitlines()[-1])[1:] for block in blocks("sh")]
    for command, shown in zip(commands, blocks("text"), strict=True):
        assert main(command) == 1
        assert shown in capsys.readouterr().out
    fix()
    assert [main(command) for command in commands] == [0, 0]


def test_the_users_file_goes_before_an_offered_image():
    fix()
    Path("weights").mkdir()
    Path("weights/layer_b.mem").write_text("0\n0\n0\n")
    result = bittrue.simulate("layer.toml", dut="my_conv.sv", top="my_conv").backends["rtl"]
    assert result.mismatch
    assert "weights/layer_b.mem" in result.notes[-1]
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
    exec(next(block for block in blocks("python") if name in block), scope)
    scope[name]()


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
    Path("my_test.py").write_text(next(block for block in blocks("python") if "cocotb" in block))
    write_images("layer.toml", ".")
    runner = get_runner("verilator")
    runner.build(sources=["my_conv.sv"], hdl_toplevel="my_conv", build_args=["-Wno-fatal"])
    assert get_results(runner.test("my_test", "my_conv", test_dir=Path.cwd())) == (1, 0)
