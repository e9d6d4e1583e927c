"""No layer passes unless it was compared, and no cycles are shown that were not measured."""

import json
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.backends.base import Execution, Settings
from bittrue.backends.hosted import Hosted
from bittrue.check.compare import first_mismatch
from bittrue.check.layers import layer_statuses
from bittrue.check.stimulus import golden_tensors
from bittrue.cli import main
from bittrue.golden.graph import Graph, Node
from bittrue.golden.ops.conversions import Dequantize
from bittrue.regression.results import Store
from support.bringup import small_model

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def verdicts(graph, backend, seen, wrong=None, **facts):
    golden, hosted = golden_tensors(graph, None, 0), Hosted(backend, graph, Settings())
    tensors = {t: ~golden[t] if t == wrong else golden[t] for t in (0, *seen)}
    execution = Execution(tensors, **facts)
    mismatch = first_mismatch(hosted.core, golden, execution)
    return list(layer_statuses(graph, hosted, execution, mismatch))


def test_a_branch_beside_the_failure_is_not_blamed_and_does_not_pass():
    layer = bittrue.Linear((1, 2), np.eye(2, dtype=int), bittrue.Requant.from_scale(0.5))
    # The first two are one operator, as when a file's operator becomes several layers.
    wiring = [(0, 0), (0, 1), (1, 1), (2, 2), (3, 4)]
    nodes = tuple(Node(op, layer, (read,), n + 1) for n, (op, read) in enumerate(wiring))
    graph = Graph("fork", dict.fromkeys(range(6), (1, 2)), nodes, (0,), (3, 5))
    found = verdicts(graph, "ptx", range(6), wrong=2)
    assert found == ["pass", "fail", "not compared", "downstream", "downstream"]


def test_what_cannot_be_seen_does_not_pass():
    graph = Graph.chain(*(node.layer for node in small_model().nodes), Dequantize((1, 5), 0.1, 0))
    assert verdicts(graph, "rtl", [3], outputs_only=True) == ["hidden", "hidden", "pass", "host"]
    assert verdicts(graph, "rtl", [3], 3, outputs_only=True) == ["hidden", "hidden", "fail", "host"]
    fused = bittrue.simulate("fused", "ptx").backends["ptx"]
    assert fused.by_layer == ("fused", "fused", "pass")


def test_cycles_are_split_only_if_the_model_gives_the_measured_total():
    graph = small_model()
    info = bittrue.info(graph)
    timing = bittrue.simulate(graph, "rtl", out="out").backends["rtl"].timing
    assert timing.by_layer == tuple(layer.cycles for layer in info.layers)
    assert graph.macs / (timing.cycles * timing.multipliers) == info.rtl.multipliers_busy
    assert bittrue.simulate(graph, "rtl", rtl="out/rtl").backends["rtl"].timing is None


def test_a_kept_result_keeps_its_layers():
    first, again = (bittrue.regress("linear", out="kept", failed=f) for f in (False, True))
    assert again.tests["linear"] == first.tests["linear"].having(kept=True)
    assert again.tests["linear"].timing


@pytest.mark.parametrize(
    "command", ["sim linear --backend ptx", "fuzz --backend ptx --examples 1", "regress linear"]
)
@pytest.mark.parametrize("bad", ["--html", "--json"])
def test_a_bad_path_loses_no_other_copy(command, bad, capsys):
    Path("file").touch()
    paths = {"--html": "page.html", "--json": "report.json", bad: "file/below"}
    assert main([*command.split(), *(f"{flag}={path}" for flag, path in paths.items())]) == 2
    printed = capsys.readouterr()
    assert "PASS" in printed.out
    assert "cannot write file/below" in printed.err
    if bad == "--html":
        assert json.loads(Path("report.json").read_text())["passed"]
    else:
        assert "<title>PASS: " in Path("page.html").read_text(encoding="utf-8")


def test_a_saved_failure_keeps_its_heat_map_and_json_has_none(wrong_weight):
    wrong_weight()
    report, store = bittrue.regress("linear"), Store(Path("kept"), "run")
    result = report.tests["linear"]
    assert any(check.heat for check in result.checks)
    store.save(result, "")
    assert store.failure("linear") == result.having(kept=True)
    for each in (report, bittrue.simulate("linear", "ptx")):
        assert '"heat"' not in json.dumps(each.to_json())
