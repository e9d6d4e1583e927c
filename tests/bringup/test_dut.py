"""A user's design on the virtual board, which plays recorded runs into it at full clock rate."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import bittrue
from bittrue.backends.dut_target import graph_for, read_dut, read_target
from bittrue.bringup.dut import played_on
from bittrue.rtlgen.board.player import HOLD_BITS, depth_for, generate_player
from bittrue.rtlgen.synth.parts import find_part
from bittrue.tb.board.faults import Bit, Edit, Faults, Noise
from bittrue.tb.board.virtual import VirtualBoard
from bittrue.tb.verilator.lint import lint

DESIGNS = Path(__file__).parents[1] / "backends" / "dut"
COPY = {"dut": "design.toml"}
STREAMS = """sources = ["relay.sv"]
interface = [
  { protocol = "stream", prefix = "in_", carries = "input" },
  { protocol = "stream", prefix = "out_", carries = "output" },
]"""
RELAY = """
module relay #(parameter int Wait = 3) (
  input  logic clk, rst, in_valid, out_ready,
  output logic in_ready, out_valid,
  input  logic [31:0] in_data,
  output logic [31:0] out_data
);
  logic full;
  int   left;
  assign in_ready  = !full;
  assign out_valid = full && left == 0;
  always_ff @(posedge clk) begin
    if (left != 0) left <= left - 1;
    if (in_valid && in_ready) {full, left, out_data} <= {1'b1, Wait, in_data};
    if (out_valid && out_ready || rst) full <= 1'b0;
  end
endmodule
"""


@pytest.fixture(autouse=True)
def relay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [[int(n == k) for k in range(4)] for n in range(4)]
    Path("copy.toml").write_text(
        f'kind = "linear"\ninput_shape = [4]\nweights = {rows}\nmultiplier = {2**30}\nshift = -1'
    )
    Path("design.toml").write_text(STREAMS)
    Path("relay.sv").write_text(RELAY)


def played():
    dut = read_dut("copy.toml", "design.toml", None, None)
    return played_on(graph_for(read_target("copy.toml", None, None), dut), dut)


def on_board(depth=256, **faults):
    with VirtualBoard(generate_player(played(), depth), Faults(**faults)) as board:
        return bittrue.regress("copy.toml", port=board.port, **COPY)


def failure(report, rung, exit_code=1):
    (check,) = (each for each in report.tests["copy"].checks if each.exit_code)
    assert (check.name, report.exit_code) == (rung, exit_code), report
    return check.detail


def test_a_sound_design_passes_every_rung_over_a_noisy_line():
    report = on_board(to_board=Noise(flip_at=(200,)), to_host=Noise(flip_at=(300,)))
    assert report, report
    checks = [each.name for each in report.tests["copy"].checks]
    assert checks == ["rtl", "link", "identity", "at full speed", "under stalls"]
    assert report.tests["copy"].retries
    assert "under stalls" in report.to_junit()


def test_a_changed_source_makes_the_bitstream_stale():
    with VirtualBoard(generate_player(played(), 256)) as board:
        Path("relay.sv").write_text(RELAY.replace("Wait = 3", "Wait = 4"))
        report = bittrue.regress("copy.toml", port=board.port, **COPY)
    assert "stale bitstream of relay" in failure(report, "identity")


@pytest.mark.parametrize(("memory", "message"), [(0, "of steps"), (1, "word 5 of the memory")])
def test_a_faulty_memory_is_not_blamed_on_the_design(memory, message):
    bit = Bit(generate_player(played(), 256).memories[memory], 5, 0)
    assert message in failure(on_board(stuck=bit, stuck_at=1), "at full speed")


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "new", "rung", "message"),
    [
        ("Wait, in_data}", "Wait, in_data & ~32'h100}", "at full speed", "out_data was 0x"),
        ("left == 0;", "left inside {0, 2} && out_ready;", "at full speed", "handshake output"),
        ("out_valid && out_ready ||", "out_valid ||", "under stalls", "in simulation"),
    ],
)
def test_hardware_that_differs_from_its_simulation_fails(old, new, rung, message):
    detail = failure(on_board(edits=(Edit("own.sv", old, new),)), rung)
    assert (message in detail, "twice alike" in detail) == (True, True), detail


@pytest.mark.long
def test_a_wait_may_outlast_the_players_counter():
    Path("design.toml").write_text(f"parameters.Wait = {2**HOLD_BITS + 9}\n{STREAMS}")
    assert (report := bittrue.regress("copy.toml", virtual=True, **COPY)), report


@pytest.mark.long
def test_runs_that_no_board_can_repeat_are_refused():
    assert "more than 4 times" in failure(on_board(depth=4), "run", 2)
    free_running = "logic phase;\n  always_ff @(posedge clk) phase <= !phase;\n  assign in_ready"
    text = RELAY.replace("assign in_ready  = !full", f"{free_running} = !full && phase")
    Path("relay.sv").write_text(text)
    report = bittrue.regress("copy.toml", virtual=True, **COPY)
    assert "registers that its reset leaves alone" in failure(report, "run", 2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("interface", 'dpi = ["a.c"]\ninterface', "cannot run the DPI source a.c"),
        ('"stream", prefix = "out_"', '"cocotb", file = "a.c"', "cannot run a cocotb coroutine"),
    ],
)
def test_what_hardware_cannot_drive_is_named(old, new, message):
    Path("a.c").write_text("")
    Path("design.toml").write_text(STREAMS.replace(old, new))
    assert message in failure(bittrue.regress("copy.toml", virtual=True, **COPY), "run", 2)
    with pytest.raises(bittrue.InputError, match=message):
        bittrue.synthesize("copy.toml", board="ulx3s", **COPY)


def test_the_player_is_clean_and_its_depth_suits_the_part():
    own = played()
    warnings = re.findall(r"%\w+-(\w+): (\S+?):", lint(generate_player(own, 256).design))
    assert [
        w
        for w in warnings
        if w[0] != "TIMESCALEMOD" and w[1].startswith(("bt_player", "bt_trace", "relay"))
    ] == []
    assert [depth_for(own, steps, find_part("ice40-up5k")) for steps in (9, 200, 600)] == [
        512,
        512,
        2048,
    ]
    assert depth_for(own, 600, find_part("ecp5-85k")) == 8192
    with pytest.raises(bittrue.InputError, match="at most 4,080 bits"):
        replace(own, input_bits=4081)


@pytest.mark.long
def test_a_design_that_reads_a_memory_passes_and_its_twin_never_reaches_the_board():
    shutil.copytree(DESIGNS / "bugs", ".", dirs_exist_ok=True)
    for bug, expected in ((0, (0, 6)), (104, (1, 1))):
        Path("bug.mem").write_text(f"{bug:x}\n")
        report = bittrue.regress("layer.toml", dut="ram.toml", virtual=True)
        assert (report.exit_code, len(report.tests["layer"].checks)) == expected, report
