import json
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import pytest

import bittrue
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.synth import nextpnr, yosys, yowasp
from bittrue.rtlgen.synth.dsps import with_lut_lanes
from bittrue.rtlgen.synth.parts import PARTS, usage

SMALL = bittrue.Linear((1, 2), [[100, 2], [3, -77]], bittrue.Requant.from_scale(0.01))


@pytest.mark.long
def test_a_routed_design_is_reported_and_a_missed_goal_is_not_fatal(cli, monkeypatch):
    code, printed, _ = cli("synth linear --lanes 1 --mhz 900 --json r.json --out 'my out'")
    report = json.loads(Path("r.json").read_text())
    assert (code, report["met_goal"]) == (0, False)
    assert "MISSES the goal of 900 MHz" in printed
    log = Path("my out/nextpnr.log").read_text()
    assert f": {report['fmax_mhz']:.2f} MHz" in log.rpartition("Max frequency")[2]
    path = report["critical_path"]
    assert path["logic_ns"] + path["routing_ns"] == pytest.approx(1000 / report["fmax_mhz"], 0.03)
    assert report["inference_us"] == report["cycles"] / report["fmax_mhz"]
    assert report["dsp"] == 5  # a lane, and a requantiser's four

    monkeypatch.delattr(yowasp, "run")  # both steps are cached, and apart
    assert bittrue.synthesize("linear", lanes=1, mhz=900).fmax_mhz == report["fmax_mhz"]
    counts = bittrue.synthesize("linear", lanes=1, route=False)
    assert (counts.fmax_mhz, counts.ff, counts.bram) == (None, report["ff"], report["bram"])
    assert f"Total LUT4s: {counts.lut}/" in " ".join(log.split())
    assert counts.lut <= report["lut"]


@pytest.mark.long
def test_an_ice40_routes_with_no_pins_for_its_outputs():
    report = bittrue.synthesize(SMALL, "ice40-up5k", lanes=1)
    assert report.met_goal
    assert report.dsp == report.cells["SB_MAC16"]
    assert report.lut >= report.cells["SB_LUT4"]


@pytest.mark.long
def test_wide_streams_route_on_a_part_with_few_pins():
    options = {"interface": "axis", "stream_bits": 64}
    report = bittrue.synthesize(SMALL, "ice40-up5k", lanes=1, options=options)
    assert report.met_goal
    assert report.ff > 2 * 64  # the beats' registers are still there


@pytest.mark.parametrize(
    ("part", "cells", "message"),
    [
        ("ecp5-25k", {"MULT18X18D": 73}, r"73 DSPs \(it has 28\): lower --lanes.*--part ecp5-85k"),
        ("ecp5-85k", {"DP16KD": 209}, r"209 block RAMs \(it has 208\).*weights$"),
        (
            "ice40-up5k",
            {"SB_LUT4": 6000, "SB_MAC16": 9},
            r"6,000 LUT4s \(it has 5,280\) and 9 DSPs",
        ),
    ],
)
def test_a_design_that_does_not_fit_is_refused_before_placing(part, cells, message, tmp_path):
    with pytest.raises(bittrue.InputError, match=message):
        nextpnr.place_and_route(yosys.Mapped("big", cells, tmp_path), PARTS[part], [])


@pytest.mark.parametrize(
    ("part", "options", "lut_lanes"),
    [
        ("ice40-up5k", {"lanes": 4}, None),
        ("ice40-up5k", {"lanes": 7}, 3),
        ("ice40-up5k", {"lanes": 7, "lut_lanes": 0}, 0),
        ("ice40-up5k", {"lanes": 7, "requantisers": 4}, None),  # which no LUT lanes make fit
        ("ecp5-85k", {"lanes": 256}, 104),
        ("xc7", {"lanes": 256}, None),
    ],
)
def test_the_lanes_that_lack_a_dsp_go_in_luts(part, options, lut_lanes):
    asked = Options(**{"requantisers": 1, "requant_precision": "q0.31", **options})
    hardware = generate(SMALL, asked).hardware
    assert with_lut_lanes(asked, hardware, PARTS[part]).lut_lanes == lut_lanes


@pytest.mark.long
def test_synth_fills_the_dsps_and_its_netlist_is_right():
    report = bittrue.synthesize("linear", "ice40-up5k", lanes=6, route=False)
    assert (report.dsp, "--option lut_lanes=2" in str(report)) == (8, True)
    options = {"lanes": 6, "lut_lanes": 2}
    assert bittrue.simulate("linear", "rtl", options=options, netlist=True, part="ice40-up5k")


def test_xilinx_cells_count_for_what_they_occupy():
    cells = {"LUT2": 3, "RAM64M": 2, "CARRY4": 9, "FDRE": 4, "FDSE": 1, "RAMB36E1": 2}
    assert usage(cells, PARTS["xc7"].family.mapped) == {"lut": 11, "ff": 5, "dsp": 0, "bram": 4}


@pytest.mark.long
def test_a_failed_tool_gives_its_error_and_its_log():
    design = replace(generate(SMALL, Options(1)), sources={"broken.sv": "module broken(;\n"})
    with pytest.raises(bittrue.ToolError, match=r"broken\.sv:1: ERROR.*yosys\.log"):
        yosys.map_design(design, PARTS["xc7"].family.script)


def test_a_missing_extra_gives_the_install_command(cli, monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "distribution", absent)
    code, _, errors = cli("synth linear")
    assert code == 3
    assert "pip install 'bittrue[synth]'" in errors


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--part ecp6", "unknown part 'ecp6'"),
        ("--mhz nan", "from 1 to 1000"),
        ("--mhz 0", "from 1 to 1000"),
        ("--part xc7 --mhz 100", "a clock goal needs routing"),
    ],
)
def test_bad_flags_are_refused(cli, flags, message):
    code, _, errors = cli(f"synth linear {flags}")
    assert code == 2
    assert message in errors
