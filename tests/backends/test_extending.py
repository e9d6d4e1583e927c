"""docs/extending/backend.md: its backend takes one module and one row, and nothing else."""

import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import pytest

import bittrue
from bittrue.backends.table import BACKENDS, Traits
from bittrue.check import replay
from bittrue.cli import main
from bittrue.golden.ops.elementwise import CODES, Lookup

PAGE = Path(__file__).parents[2] / "docs/extending/backend.md"
LAYER = Lookup((1, 30), CODES[::-1])


@pytest.fixture
def plain(monkeypatch):
    module = ModuleType("bittrue.backends.plain")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(BACKENDS, "plain", Traits("plain"))
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], vars(module))
    return module


def test_the_backend_is_generated_and_checked(plain, tmp_path, monkeypatch):
    assert bittrue.simulate(LAYER, "plain").backends["plain"].compared == 30
    assert bittrue.generate(LAYER, "plain", tmp_path) == [tmp_path / "table0.bin"]

    def wrong(self, golden, run=plain.Tables.run):
        right = run(self, golden)
        return replace(right, tensors={tensor: ~x for tensor, x in right.tensors.items()})

    monkeypatch.setattr(plain.Tables, "run", wrong)
    assert bittrue.simulate(LAYER, "plain").backends["plain"].mismatch


def test_it_is_fuzzed_and_not_mutated(plain, tmp_path):
    report = bittrue.fuzz("plain", examples=3)
    assert report.examples == {"plain": 3}
    assert "no kernel" in report.failures[0].cause
    assert main([*shlex.split(report.replay)[1:], f"--out={tmp_path}"]) == 1
    with pytest.raises(bittrue.InputError, match="plant faults in: rtl, ptx"):
        bittrue.mutate("ptx,plain")


def test_a_replay_keeps_names_that_look_like_flags():
    flags = {"seed": 0, "time": 1.5, "virtual": False, "only": "-a", "dut": [Path("-b.sv")]}
    words = shlex.split(replay.command("sim", "-c.toml", flags))[2:]
    assert words == ["./-c.toml", "--seed", "0", "--time", "1.5", "--only=-a", "--dut", "./-b.sv"]
    assert replay.command("sim", LAYER, {}) is None
