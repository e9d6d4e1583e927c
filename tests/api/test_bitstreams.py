import json
import re
import shlex
from pathlib import Path

import pytest

import bittrue
from bittrue.base import output_folder
from bittrue.rtlgen.board import bitstream
from bittrue.rtlgen.board.programmable import ProgrammableBoard
from bittrue.rtlgen.synth import nextpnr, yosys

LAYER = """kind = "linear"
input_shape = [1, 2]
output_channels = 2
weights = { seed = 1 }
input_scale = 0.05
weight_scale = 0.004
output_scale = 0.1
"""
BARE_ECP5 = """part = "ecp5-12k"
package = "caBGA256"
oscillator = { pin = "p6", mhz = 25 }
uart = { rx = "R7", tx = "T6" }
tie_high = ["C4"]
pull_up = ["D4"]
"""


@pytest.fixture
def synth(cli):
    Path("my layer.toml").write_text(LAYER)
    return lambda flags: cli(f"synth 'my layer.toml' --lanes 1 --json r.json {flags}")


def report():
    return json.loads(Path("r.json").read_text())


@pytest.fixture
def placements(monkeypatch):
    """Stands in for Yosys and nextpnr: each placement reaches the next Fmax in the list."""
    reached, path = [], nextpnr.CriticalPath("a", "b", 1, 1)

    def route(mapped, part, options, status, inputs):
        used = dict.fromkeys(("lut", "ff", "dsp", "bram"), 1)
        return nextpnr.Routed(used, reached.pop(0), 75, path, Path("none"))

    monkeypatch.setattr(bitstream, "map_board", lambda *_: yosys.Mapped("top", {}, Path("none")))
    monkeypatch.setattr(nextpnr, "place_and_route", route)
    return reached


@pytest.mark.long
def test_the_icebreaker_gets_a_bitstream_and_its_two_commands(synth):
    flags = "--baud 115200 --option writable=true"
    code, printed, _ = synth(f"--board icebreaker {flags} --out 'my out'")
    result, board = report(), report()["board"]
    assert (code, result["goal_mhz"], result["met_goal"], result["spram"]) == (0, 24, True, 3)
    assert b"\x7e\xaa\x99\x7e" in Path(board["bitstream"]).read_bytes()[:32]  # the preamble
    assert "(PASS at 24.00 MHz)" in Path("my out/nextpnr.log").read_text()
    loader = ["openFPGALoader", "-b", "ice40_generic", "my out/my_layer_board.bin"]
    assert shlex.split(board["load_command"]) == loader
    assert (
        "bittrue regress 'my layer.toml' --lanes 1 --option writable=true --baud 115200 "
        "--port /dev/ttyUSB1"
    ) in printed


@pytest.mark.long
def test_an_ecp5_with_no_button_and_no_leds_gets_a_bitstream(synth):
    Path("bare.toml").write_text(BARE_ECP5)
    code, printed, _ = synth("--board bare.toml --mhz 51 --out out")
    assert (code, report()["goal_mhz"], report()["board"]["load_command"]) == (0, 50, None)
    assert "50 MHz is the fastest clock up to 51" in printed
    assert b"LFE5U-12F-6CABGA256" in Path("out/my_layer_board.bit").read_bytes()[:64]
    assert "(PASS at 50.00 MHz)" in Path("out/nextpnr.log").read_text()
    assert bytes.fromhex("21111043") in Path("out/my_layer_board.bit").read_bytes()[:128]  # IDCODE
    assert Path("out/routed.config").read_text().count("PULLMODE UP") == 2  # uart_rx, and D4
    # The loop filter's settings are attributes, which a front end could drop unnoticed.
    assert re.search(r"ICP_CURRENT 0*1100\n", Path("out/routed.config").read_text())

    Path("bare.toml").write_text(BARE_ECP5.replace("C4", "Z99"))
    code, _, errors = synth("--board bare.toml --mhz 51")
    assert code == 2
    assert re.search("the board file does not suit its FPGA.*Z99", errors)


@pytest.mark.parametrize(
    ("reached", "advice"),
    [
        ([70, 74.9, 69, 71], "4 placements missed timing: use --mhz 62.5"),
        ([51], "1 placement missed timing: use --mhz 25"),
    ],
)
def test_a_miss_leaves_no_bitstream_and_names_a_clock(synth, placements, reached, advice):
    placements += reached
    (stale,) = output_folder.write(Path(), "bitstream", {"my_layer_board.bit": b"an earlier run's"})
    code, printed, _ = synth("--board ulx3s --out .")
    assert (code, report()["board"]["bitstream"], stale.exists()) == (1, None, False)
    assert advice in printed
    assert "us at Fmax" in printed
    assert "openFPGALoader" not in printed


def test_an_edited_source_is_kept_unless_forced(synth, placements):
    placements += [51, 51]
    Path("none").mkdir()  # where the stand-ins say that their files are
    Path("none/top.sv").write_text("generated")
    Path("top.sv").write_text("edited")
    assert synth("--board ulx3s --out .")[0] == 2
    assert Path("top.sv").read_text() == "edited"
    bittrue.synthesize("my layer.toml", board="ulx3s", lanes=1, out=".", force=True)
    assert Path("top.sv").read_text() == "generated"


def test_the_first_placement_that_meets_timing_is_packed(synth, placements, monkeypatch):
    placements += [74, 76, 90]
    monkeypatch.setattr(bitstream, "_pack", lambda *_: Path("packed"))
    code, _, _ = synth("--board ulx3s")
    assert (code, report()["fmax_mhz"], report()["board"]["placements"]) == (0, 76, 2)


@pytest.mark.parametrize(("board", "flash"), [("ulx3s", False), ("icebreaker", True)])
def test_the_load_command_says_if_it_overwrites_flash(synth, placements, monkeypatch, board, flash):
    placements += [200]
    monkeypatch.setattr(bitstream, "_pack", lambda *_: Path("packed"))
    (line,) = re.findall(".*openFPGALoader.*", synth(f"--board {board} --mhz 75")[1])
    assert (
        ("overwrites the board's flash" in line) == report()["board"]["overwrites_flash"] == flash
    )


def test_a_model_that_yosys_finds_too_large_goes_to_the_sdram(synth, monkeypatch):
    def mapped(board, built, status):
        blocks = 1 if isinstance(built, ProgrammableBoard) else 209
        return yosys.Mapped("top", {"DP16KD": blocks}, Path("none"))

    def built(board, built, mapped, status):
        used, path = (
            dict.fromkeys(("lut", "ff", "dsp", "bram"), 1),
            nextpnr.CriticalPath("", "", 1, 1),
        )
        return bitstream.Bitstream(
            nextpnr.Routed(used, 60, 50, path, Path("none")), 1, Path("none")
        )

    monkeypatch.setattr(bitstream, "map_board", mapped)
    monkeypatch.setattr(bitstream, "build", built)
    code, out, _ = synth("--board ulx3s --out out")
    assert (code, report()["goal_mhz"], "runs from SDRAM" in out) == (0, 50, True)
    assert "memory=external" in report()["board"]["regress_command"]
    assert Path("out/core.json").is_file()


@pytest.mark.long
def test_the_sdram_s_pads_and_controller_map_to_an_ecp5(synth):
    options = {"memory": "external"}
    cells = bittrue.synthesize(
        "my layer.toml", board="ulx3s", lanes=1, options=options, route=False
    ).cells
    assert (cells["TRELLIS_IO"], cells["ODDRX1F"], cells["EHXPLLL"]) == (16, 1, 1)


def test_timing_another_clock_than_the_pll_s_is_a_fault(synth, placements):
    placements += [200]
    code, _, errors = synth("--board ulx3s --mhz 100")
    assert code == 3
    assert "nextpnr timed a clock of 75 MHz, not of 100" in errors


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--board ulx3", "did you mean 'ulx3s'"),
        ("--board absent.toml", "cannot read absent.toml"),
        ("--board ulx3s --part ecp5-25k", "a part or a board, not both"),
        ("--baud 9600", "a baud rate needs a board"),
        ("--board ulx3s --baud 0", "baud is 0, outside 300"),
        ("--board icebreaker --baud 4000000", "up to 24 MHz can make 4,000,000 baud"),
        ("--board icebreaker --mhz 5", "slowest clock is 12 MHz"),
    ],
)
def test_bad_flags_are_refused(synth, flags, message):
    code, _, errors = synth(flags)
    assert code == 2
    assert message in errors
