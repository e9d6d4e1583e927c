"""Generated RTL is proved, and each property fails on a fault that is injected for it."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import bittrue

QUICK = ["multiply-accumulate", "accumulators", "start and done", "output queue"]
# Each fault: the target, its options, the file, its text, the wrong text, and what the replay says.
FAULTS = {
    "requantizer, q0.15": (
        "q15",
        {},
        "bt_requant",
        "scaled < 0 ? -1 : 1",
        "1",
        "where q0.15 gives",
    ),
    "requantizer, single": (
        *("linear", {}, "bt_multiply"),
        *("low_q[2*Limb-1:Limb]", "low_q[2*Limb-2:Limb]", "where single gives"),
    ),
    "multiply-accumulate": (
        *("ternary", {}, "bt_mac_products"),
        *("[n])) << 1", "[n] + (inputs_q[n] == 77))) << 1", "in lane 0, for a tile"),
    ),
    "accumulators": ("linear", {}, "linear_kernel", r"AccBits\(\d+\)", "AccBits(17)", "and has 17"),
    "addresses": (
        *("linear", {}, "bt_beats"),
        *("scale_o + 1'b1", "scale_o + 2'd2", "the run that visits them is wrong|read scale row"),
    ),
    "start and done": (
        "linear",
        {},
        "bt_control",
        "if (!start_i) state_d",
        "state_d",
        "dropped done",
    ),
    "output queue": (
        *("linear", {}, "bt_output_queue"),
        *("fetch || (fetched_valid_q && !take)", "fetch", "sent the wrong byte|lost a byte"),
    ),
    "memory ports": (
        *("linear", {}, "bt_memory_ports"),
        *("if (done_i) next_y_q <= '0;", "", "wrote at the wrong address"),
    ),
    "stream ports": (
        *("linear", {"interface": "axis"}, "bt_axis_register"),
        *("ready_o ? data_i : spare_q", "data_i", "the wrong (beat|byte)"),
    ),
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def edited(target, options, file, old, new):
    bittrue.generate(target, "rtl", "rtl", options=options)
    path = Path("rtl", f"{file}.sv")
    text, count = re.subn(old if "\\" in old else re.escape(old), new, path.read_text())
    assert count == 1
    path.write_text(text)
    return {"target": target, "rtl": "rtl"}


def standings(report):
    return {name: each.standing for name, each in report.properties.items()}


def test_a_whole_design_is_proved_in_every_report(cli):
    code, out, _ = cli("prove q15 --json p.json --junit p.xml --html p.html")
    found = json.loads(Path("p.json").read_text())
    assert (code, found["passed"], "8 proved" in out) == (0, True, True), out
    assert {each["standing"] for each in found["properties"].values()} == {"proved"}
    assert ElementTree.parse("p.xml").getroot().attrib["tests"] == "8"
    assert Path("p.html").read_text().count(" PROVED<") == 8
    assert not Path("build").exists()


@pytest.mark.parametrize(
    "options",
    [{"interface": "axis", "requantisers": 2}, {"fast_mac": False, "in_lanes": 4, "lut_lanes": 5}],
)
def test_other_options_are_proved(options):
    only = [*QUICK, *(["stream ports"] if "interface" in options else [])]
    report = bittrue.prove("linear", options=options, only=only)
    assert report, report
    assert "; addresses" in report.unchecked[-1]


@pytest.mark.long
@pytest.mark.parametrize("name", FAULTS)
def test_each_property_fails_on_its_fault_and_the_simulation_agrees(name):
    *edit, message = FAULTS[name]
    report = bittrue.prove(**edited(*edit), only=name, out="out")
    found = report.properties[name]
    assert (report.exit_code, found.standing) == (1, "failed"), report
    assert re.search(message, found.detail), found.detail
    assert [Path(each).stat().st_size > 0 for each in found.files] == [True, True]


@pytest.mark.long
def test_a_fault_in_the_lut_multiplier_is_found():
    fault = "bt_lut_multiply", "'0 - once", "'0 - once - (once == 77)"
    report = bittrue.prove(
        **edited("linear", {"lut_lanes": 1}, *fault), only="multiply-accumulate", out="out"
    )
    assert standings(report) == {"multiply-accumulate": "failed"}, report


def test_a_renamed_register_leaves_a_bound_and_no_pass(cli):
    bittrue.generate("linear", "rtl", "rtl")
    path = Path("rtl/bt_memory_ports.sv")
    path.write_text(path.read_text().replace("next_y_q", "coming_q"))
    code, out, _ = cli("prove linear --rtl rtl --only 'memory ports' --json p.json --junit p.xml")
    (found,) = json.loads(Path("p.json").read_text())["properties"].values()
    assert (code, found["standing"], found["depth"], "BOUNDED" in out) == (3, "bounded", 24, True)
    assert ElementTree.parse("p.xml").getroot().attrib["errors"] == "1"


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "why"),
    [
        (
            "addresses",
            "bt_loader",
            "address_o + 1'b1",
            "address_o + byte_o[0]",
            "depend on the data",
        ),
        ("addresses", "bt_core_checks", "load_in_range: assert", "assert", "load_in_range is gone"),
        ("start and done", "bt_control", "state_d == Done;", "1'b0;", "could be vacuous"),
        ("memory ports", "bt_memory_ports", "posedge clk_i", "negedge clk_i", "rising edge"),
    ],
)
def test_what_cannot_be_proved_is_undecided(name, file, old, new, why):
    report = bittrue.prove(**edited("linear", {}, file, old, new), only=name)
    assert (report.exit_code, standings(report)) == (3, {name: "undecided"}), report
    assert why in str(report)
    assert 'class="badge pass"' not in report.to_html()


def test_edited_weights_and_a_time_limit_are_undecided():
    bittrue.generate("linear", "rtl", "rtl")
    image = Path("rtl/weights/linear_w.mem")
    image.write_text("".join(reversed(image.read_text().splitlines(keepends=True))))
    report = bittrue.prove("linear", rtl="rtl", only=["accumulators", "requantizer"], seconds=0.01)
    assert (report.exit_code, set(standings(report).values())) == (3, {"undecided"})
    assert "--seconds sets the limit" in str(report)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--only adresses", "did you mean 'addresses'"),
        ("--seconds 0", "seconds must be a positive number"),
        ("--rtl . --lanes 4", "choose one of"),
        ("--rtl nowhere", "is not a folder"),
    ],
)
def test_bad_arguments_are_named(words, message, cli):
    code, _, errors = cli(f"prove linear {words}")
    assert (code, message in errors) == (2, True), errors
