import json
import re
from pathlib import Path

import pytest

import bittrue
from bittrue.rtlgen.board import boards
from support.bringup import small_board
from support.sdram_board import sdram_board

BUILT_IN = Path(boards.__file__).with_name("boards") / "ulx3s.toml"
SUITE = """
[[test]]
target = "linear"
random = 1
[[test]]
name = "on chip"
target = "linear"
options = { memory = "on_chip" }
[[test]]
name = "floats"
target = "suite/floats.toml"
[[test]]
target = "suite/layer.toml"
options = { memory = "external" }
"""


def test_one_bitstream_runs_every_test_that_suits_its_core(cli, suite, write):
    layer = (
        (suite.parent / "layer.toml")
        .read_text()
        .replace("output_scale = 1.0", "output_scale = 100")
    )
    write("suite/floats.toml", f'rounding = "float32"\n{layer}')
    write("b.json", json.dumps({"format": 1, "cycles": {"linear": 1}}))
    with sdram_board() as board:
        report = bittrue.regress(write("s.toml", SUITE), port=board.port, baseline="b.json")
    verdicts = {name: result.verdict for name, result in report.tests.items()}
    assert list(verdicts.values()) == ["pass", "not run", "not run", "pass"], str(report)
    assert "float_rule=float32" in report.tests["floats"].checks[0].detail
    assert "linear: cycles not checked: this run has no exact count" in report.unchecked


def test_a_test_that_asks_for_external_memory_fails_on_a_board_with_none(cli):
    with small_board() as board:
        code, out, _ = cli(f"linear --port {board.port} --option memory=external")
    assert (code, "with no external memory" in out) == (1, True)


@pytest.mark.long
def test_the_virtual_board_is_built_with_the_board_s_own_chip(cli, suite, write):
    eight_bits = BUILT_IN.read_text().replace("MT48LC16M16", "AS4C32M8").replace(', "E20"]', "]")
    write("narrow.toml", re.sub(r'"E19".*', "", eight_bits))
    code, out, _ = cli(
        "suite/layer.toml --virtual --board narrow.toml --lanes 1 --option memory=external"
    )
    assert (code, "8 data lines, 1 byte mask" in out) == (0, True), out
