"""A board with SDRAM: the sequence passes a sound one, and locates each injected fault."""

import re
from contextlib import closing

import numpy as np
import pytest
from msgspec import structs

import bittrue
from bittrue.bringup.programmable import climb_programmable
from bittrue.golden.graph import Graph
from bittrue.golden.ops.weighted import Linear
from bittrue.golden.quant.rounding import Requant
from bittrue.rtlgen.board import programmable
from bittrue.rtlgen.board.design import DEFAULT_BAUD
from bittrue.rtlgen.board.protocol import Command, request
from bittrue.tb.board.faults import Moment, Noise
from bittrue.tb.board.port import Port
from bittrue.tb.board.sdram_faults import SdramFaults, StuckCell
from bittrue.tb.board.virtual import VirtualBoard
from support.bringup import failure, small_model
from support.rtl import streaming
from support.sdram_board import OPTIONS, climb_sdram, sdram_board, sdram_design

SILENT = "does not return what is written"


def test_a_sound_board_passes_every_step():
    result = climb_sdram()
    assert [rung.verdict for rung in result.rungs] == ["pass"] * 9, str(result)
    assert result.vectors == 12
    assert "16 data lines, 2 byte masks, 15 address lines, 32 MiB" in str(result)


def test_a_noisy_line_damages_no_image():
    result = climb_sdram(to_board=Noise(flip_at=(5000, 5400, 6500)))
    assert (result.passed, result.retries) == (True, 3), str(result)


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"low": ("DQ0",)}, "DQ0 is stuck at 0"),
        ({"high": ("DQ13",)}, "DQ13 is stuck at 1"),
        ({"open": ("DQ3",)}, "DQ3 does not carry its data"),
        ({"shorted": ("DQ7", "DQ8")}, "DQ7 and DQ8 are shorted"),
        ({"low": ("DQM0",)}, "DQM0 is stuck at 0"),
        ({"high": ("DQM1",)}, "DQM1 is stuck at 1"),
        ({"high": ("A1",)}, "A1 is stuck or open: addresses 0x0 and 0x2000 are the same"),
        ({"low": ("A10",)}, "A10 is stuck"),
        ({"low": ("A3", "A9")}, "A3 and A9 are stuck"),
        ({"high": ("BA1",)}, "BA1 is stuck"),
        ({"shorted": ("A3", "A9")}, "A3 and A9 are shorted"),
        ({"shorted": ("A12", "BA0")}, "A12 and BA0 are shorted"),
        ({"missing_row_bits": 1}, "A12 is stuck.*the chip is smaller"),
        ({"low": ("CKE",)}, f"{SILENT}.*CKE"),
        ({"high": ("WE#",)}, f"{SILENT}.*WE#"),
        ({"low": ("A5",)}, f"{SILENT}.*A4 to A8"),
    ],
    ids=str,
)
def test_a_faulty_line_is_named(faults, message):
    said = failure(climb_sdram(sdram=SdramFaults(**faults)), "SDRAM lines")
    assert re.search(message, said, re.DOTALL), said


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (StuckCell(0, 3, 1), "0x0 (bank 0, row 0, column 0): bit 3 is stuck at 1"),
        (StuckCell(701, 9, 0), "0x57a (bank 1, row 0, column 189): bit 9 is stuck at 0"),
    ],
)
def test_a_stuck_cell_is_not_taken_for_a_line(cell, message):
    assert message in failure(climb_sdram(sdram=SdramFaults(cell=cell)), "SDRAM cells")


def test_a_line_that_fails_only_at_full_speed_points_to_timing():
    said = failure(climb_sdram(sdram=SdramFaults(slow=("DQ9",))), "SDRAM cells")
    assert "wrong on DQ9 at full speed" in said
    assert "sdram.phase" in said


def test_a_cell_that_fails_after_the_upload_is_not_blamed_on_the_core():
    magic_is_hit = SdramFaults(cell=StuckCell(0, 0, 1, from_run=6))
    said = failure(climb_sdram(sdram=magic_is_hit), "directed vectors")
    assert "column 0): bit 0 is stuck at 1" in said


@pytest.mark.parametrize(
    ("logic", "rung", "message"),
    [
        ("layer", "directed vectors", "the first bad tensor is in\n  layer 1 (conv2d)"),
        ("hang", "directed vectors", "cycles, in layer 2 (linear)"),
        ("mute", "directed vectors", "wrote no output at all"),
        ("count", "counters", "but the board counted"),
        ("register", "identity", "register MAGIC reads"),
    ],
)
def test_a_fault_in_the_logic_is_traced(logic, rung, message):
    assert message in failure(climb_sdram(logic=logic), rung)


def test_a_fault_in_one_run_is_said_not_to_repeat():
    assert "does not repeat" in failure(climb_sdram(logic="layer", in_run=8), "directed vectors")


@pytest.mark.parametrize(("logic", "rule"), [("no wait", "power-up"), ("no refresh", "tREFI")])
def test_the_chip_s_model_checks_its_controller(logic, rule):
    with pytest.raises(bittrue.ExecutionError, match=f"broke a rule: .*{rule}"):
        climb_sdram(logic=logic)


def test_the_same_bitstream_runs_another_model_even_after_a_run_was_cut_short():
    weights = np.random.default_rng(1).integers(-127, 128, (40, 200))
    models = Graph.chain(Linear((1, 200), weights, Requant.from_scale(0.0004))), small_model()
    with sdram_board() as board:
        for graph in models:
            result = climb_programmable(graph, graph, board.port, DEFAULT_BAUD, random=0)
            assert result.passed, str(result)
            with closing(Port(board.port, DEFAULT_BAUD)) as port:
                port.write(request(100, Command.RUN) + request(101, Command.HELLO))


def test_a_reset_in_mid_run_is_called_that():
    result = climb_sdram(reset=Moment("run", 7, cycles=500))
    assert "the board was reset" in failure(result, "directed vectors")


@pytest.mark.long
def test_frames_carry_state_on_and_a_new_sequence_starts_afresh():
    graph, controller = streaming(), sdram_design().controller
    widest = structs.replace(OPTIONS, bus_bits=128)
    with VirtualBoard(programmable.programmable_for(graph, widest, controller)[0]) as board:
        result = climb_programmable(graph, graph, board.port, DEFAULT_BAUD, random=3)
    assert result.passed, str(result)


def test_a_model_that_needs_another_core_is_refused():
    first, *_ = (node.layer for node in small_model().nodes)
    floats = Linear(
        (1, 4), first.weights[:, 0, 0].repeat(2, 1), Requant.from_scale(0.01, "float32")
    )
    assert "float_rule=float32" in failure(climb_sdram(Graph.chain(floats)), "identity")


def test_a_bitstream_of_another_release_is_stale(monkeypatch):
    with sdram_board() as board:
        monkeypatch.setattr(programmable, "FORMAT", 2)
        report = bittrue.regress("linear", port=board.port)
    assert (report.exit_code, "built by another bittrue" in str(report)) == (1, True)
