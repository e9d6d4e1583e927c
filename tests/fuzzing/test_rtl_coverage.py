import json
import pickle
import re
from dataclasses import asdict

import pytest
from hypothesis import find

import bittrue
from bittrue.cli import main
from bittrue.errors import InputError
from bittrue.fuzzing import shard
from bittrue.fuzzing.rtl_coverage import RtlCoverage
from bittrue.strategies import examples
from bittrue.tb.verilator import coverage


def record(count, file="bt_walk.sv", line=24, what="if", page="v_branch/bt_walk", lines="24"):
    fields = {"f": file, "l": line, "n": len(what), "page": page, "o": what, "S": lines}
    keys = "".join(f"\x01{key}\x02{value}" for key, value in fields.items())
    return f"C '{keys}' {count}\n"


def merged(*shards, level="line"):
    hits = coverage.Hits()
    for data in shards:
        hits.update(pickle.loads(pickle.dumps(coverage.read(data))))
    return RtlCoverage.of(hits, level)


def place(file, text):
    lines = coverage.modules()[file].splitlines()
    return f"{file}:{next(n for n, line in enumerate(lines, 1) if text in line)}"


def test_a_line_needs_all_of_its_arms_from_any_shards():
    first, second = record(3) + record(0, what="else"), record(0) + record(1, what="else")
    assert merged(first).uncovered_lines["bt_walk.sv:24"] == "else"
    assert merged(second).uncovered_lines["bt_walk.sv:24"] == "if"
    assert merged(first, second).lines_hit == 1


def test_a_missed_block_lists_its_own_lines():
    missed = merged(record(0, line=21, lines="3,21-22,24")).uncovered_lines
    assert [name for name, what in missed.items() if what == "if"] == [
        f"bt_walk.sv:{line}" for line in (21, 22, 24)
    ]


def test_toggles_merge_by_signal_and_bit():
    def toggle(count, what):
        return record(count, what=what, page="v_toggle/bt_walk")

    first = toggle(1, "a[0]:0->1") + toggle(0, "a[0]:1->0") + toggle(0, "b[1]:0->1")
    report = merged(first, toggle(2, "a[0]:1->0"), level="toggle")
    assert (report.toggles_hit, report.toggles, report.untoggled) == (2, 3, {"bt_walk.sv": ["b"]})
    assert "rtl toggles: 2 of 3 (66.6%)" in str(report)


def test_what_no_design_had_is_missed_and_only_the_stated_is_excluded():
    report = merged(record(1, file="harness/bt_bench.sv"))
    assert report.lines_hit == 0
    files = {name.partition(":")[0] for name in report.uncovered_lines}
    packages = {name for name in coverage.modules() if name.endswith("_pkg.sv")}
    assert files == set(coverage.modules()) - packages - {"bt_test_vectors.sv"}
    assert set(report.excluded_lines) == {
        place("bt_core.sv", "gen_bad_lanes"),
        place("bt_mac_array.sv", "gen_bad_ternary"),
        *(place(f"bt_{name}.sv", "gen_read_back") for name in ("core", "elementwise", "rom")),
        place("bt_test_vectors.sv", "endmodule"),
    }


def test_every_generate_block_is_watched():
    named = sum(len(re.findall(r"begin\s*:", text)) for text in coverage.modules().values())
    assert sum(scope.what.startswith("gen_") for scope in coverage.scopes().values()) == named


@pytest.mark.long
def test_a_campaign_measures_live_and_fixed_designs(tmp_path, capsys):
    arguments = ["fuzz", "--backend=rtl", "--examples=1", f"--out={tmp_path}", "--coverage"]
    assert main([*arguments, f"--json={tmp_path}/report"]) == 0
    report = json.loads((tmp_path / "report").read_text())["rtl_coverage"]
    missed = report["uncovered_lines"]
    assert 250 < report["lines_hit"] == report["lines"] - len(missed)
    assert report["toggles"] is None
    for text in ("gen_writable", "if (write) begin", "gen_fixed", "initial $readmemh"):
        assert place("bt_rom.sv", text) not in missed
    assert place("bt_axis_framer.sv", "endmodule") not in missed
    floats = place("bt_requant.sv", "gen_floats")
    assert f"{floats}: gen_floats is in no design" in capsys.readouterr().out
    assert any(line.startswith("bt_arg_max.sv") for line in missed)

    # The live simulator has outlasted that campaign, and must start the next one's counts afresh.
    meter, example = shard.Meter("line"), shard.as_live(find(examples(), bool), 0)
    shard.check(example, "rtl", meter=meter)
    first, again = (asdict(RtlCoverage.of(meter.finish(), "line")) for _ in range(2))
    upload = place("bt_rom.sv", "if (write) begin")
    assert upload not in first["uncovered_lines"]
    assert upload in again["uncovered_lines"]


@pytest.mark.parametrize(
    ("backend", "kind", "message"), [("ptx", "line", "need the rtl"), ("rtl", "branch", "toggle")]
)
def test_refusals(backend, kind, message):
    with pytest.raises(InputError, match=message):
        bittrue.fuzz(backend, coverage=kind)
