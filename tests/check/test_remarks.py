"""No command and no format loses a warning, a caveat or what was not checked."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.check.verdict import Remarks, Verdict
from bittrue.golden.graph import Graph
from bittrue.golden.ops.conversions import Dequantize
from bittrue.testing import Scoreboard

WARNING, CAVEAT, UNCHECKED = "do not fit 32 bits", "no exact result", "not checked: layer 1"


def model():
    layer = bittrue.Linear(
        (1, 8),
        np.full((8, 8), 100) - 200 * np.eye(8, dtype=int),
        bittrue.Requant.from_scale(2.0**-25),
        bias=[2**31 - 1, -(2**31)] * 4,
    )
    graph = Graph.chain(layer, Dequantize((1, 8), 0.1, 0))
    first, second = graph.nodes
    return replace(graph, nodes=(replace(first, caveat=CAVEAT), second))


@pytest.mark.parametrize(
    "command",
    [
        "sim linear --backend rtl",
        "regress linear --junit r.xml",
        "regress linear --virtual --junit r.xml",
    ],
)
def test_every_format_has_them(cli, monkeypatch, command):
    for module in ("api.simulate", "regression.suite"):
        monkeypatch.setattr(f"bittrue.{module}.load", lambda *_: model())
    code, out, err = cli(f"{command} --json r.json --html r.html")
    assert code == 0, out
    assert WARNING in err
    for text in (out + err, *(path.read_text() for path in Path().glob("r.*"))):
        assert [each for each in (WARNING, CAVEAT, UNCHECKED) if each not in text] == []
    saved = json.loads(Path("r.json").read_text())
    assert all(saved[kind] for kind in ("warnings", "caveats", "unchecked"))


def test_a_kept_result_still_has_them(monkeypatch, tmp_path):
    monkeypatch.setattr("bittrue.regression.suite.load", lambda *_: model())
    monkeypatch.setattr("bittrue.regression.run.fingerprint", lambda *_: "")
    first, again = (bittrue.regress("linear", out=tmp_path, failed=f) for f in (False, True))
    assert again.tests["linear"].kept
    assert again.remarks == first.remarks != Remarks()


def test_python_results_have_them():
    report = bittrue.simulate(model(), "rtl")
    for text in (str(report), "\n".join(report.backends["rtl"].remarks.lines())):
        assert [each for each in (WARNING, CAVEAT, UNCHECKED) if each not in text] == []
    scoreboard, x = Scoreboard(model()), np.ones((1, 8), np.int8)
    result = scoreboard.check(x, scoreboard.expected(x))
    assert WARNING in " ".join(result.warnings)
    assert CAVEAT in result.caveats[0]


def test_a_whole_takes_its_worst_part():
    assert Verdict.worst([Verdict.PASS, Verdict.ERROR, Verdict.FAIL]) is Verdict.FAIL
    assert Verdict.worst([Verdict.SKIPPED, Verdict.PASS, Verdict.CAVEAT]) is Verdict.CAVEAT
    assert Verdict.worst([]) is Verdict.RAN


@pytest.mark.long
def test_synthesis_gives_the_caveats_and_names_the_kernels(monkeypatch):
    monkeypatch.setattr("bittrue.api.synthesis.load", lambda *_: replace(model(), match="litert"))
    text = str(bittrue.synthesize("linear", "ice40-up5k", lanes=1, route=False))
    assert (CAVEAT in text, "reference kernels" in text) == (True, True)
