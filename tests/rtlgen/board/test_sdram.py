import re
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

import bittrue
from bittrue.golden.graph import Graph
from bittrue.golden.ops.weighted import Linear
from bittrue.golden.quant.rounding import Requant
from bittrue.rtlgen.board import boards
from bittrue.rtlgen.board.boards import load_board
from bittrue.rtlgen.board.constraints import constraints
from bittrue.rtlgen.board.pll import wiring_for, with_phase
from bittrue.rtlgen.board.programmable import Description
from bittrue.rtlgen.board.sdram import generate_controller
from bittrue.rtlgen.board.sizing import options_for
from bittrue.rtlgen.external.design import configure_and_compile
from bittrue.rtlgen.options import Options
from support.bringup import small_model
from support.sdram_board import OPTIONS, sdram_design

ULX3S = load_board("ulx3s")
TEXT = (Path(boards.__file__).with_name("boards") / "ulx3s.toml").read_text()


def test_only_a_model_that_block_ram_cannot_hold_goes_to_the_sdram():
    weights = np.random.default_rng(0).integers(-127, 128, (512, 1024))
    large = Graph.chain(Linear((1, 1024), weights, Requant.from_scale(0.001)))
    assert options_for(ULX3S, large, Options()) == Options(memory="external", bus_bits=32)
    assert options_for(ULX3S, small_model(), Options()) == Options()
    assert options_for(ULX3S, large, Options(memory="on_chip")).memory == "on_chip"
    assert options_for(structs.replace(ULX3S, sdram=None), large, Options()).memory is None


def test_external_memory_needs_a_board_that_has_some():
    with pytest.raises(bittrue.InputError, match="needs a board with SDRAM"):
        options_for(load_board("icebreaker"), small_model(), OPTIONS)


def test_the_sdram_s_pins_are_constrained_only_if_it_is_used():
    assert '"dq[15]" SITE "J17"' in constraints(ULX3S, ULX3S.sdram)[1]
    assert "J17" not in constraints(ULX3S)[1]


def test_the_chip_s_clock_lags_by_the_board_s_phase():
    shifted = with_phase(wiring_for(ULX3S, 50, 1_000_000), 90).pll_parameters
    assert shifted["Shift"] / (8 * shifted["OutputDivider"]) == 90 / 360
    assert not with_phase(wiring_for(ULX3S, 25, 1_000_000), 90).pll_parameters


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"F19"', '"G2"', "pin G2 is given to both clk_in and clock"),
        ('"J17"', '"J17; x"', r"the pin of dq\[15\]"),
        (', "J17"', "", "sdram.dq needs 8, 16 or 32 pins"),
        ('"MT48LC16M16"', '"--help"', "'--help' is not a name"),
        ('"MT48LC16M16"', '"MT41K64M16"', "LiteDRAM has no MT41K64M16; it has .*MT48LC16M16"),
        (', "G19"', "", "sdram.a has 12 pins, and the MT48LC16M16 has 13"),
        ("ecp5-85k", "ice40-up5k", "only an ECP5"),
        ("phase = 90", "phase = 400", "sdram.phase"),
    ],
)
def test_a_bad_sdram_table_is_refused(old, new, message, tmp_path):
    (path := tmp_path / "mine.toml").write_text(TEXT.replace(old, new, 1))
    with pytest.raises(bittrue.InputError, match=message):
        generate_controller(load_board(path).sdram, 50_000_000)


def test_without_litedram_the_extra_is_named(monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", missing)
    with pytest.raises(bittrue.ToolError, match=re.escape("bittrue[sdram]")):
        generate_controller(ULX3S.sdram, 50_000_000)


def test_a_description_reads_back_and_a_damaged_one_does_not():
    description = sdram_design().description
    stored = bytes(description)
    assert Description.from_bytes(stored + bytes(100)) == description
    assert Description.from_bytes(stored[:99] + bytes(100)) is None


def test_a_model_that_outgrows_the_sdram_is_refused():
    compiled = replace(configure_and_compile(small_model(), OPTIONS), region_bytes=2**25 + 1)
    with pytest.raises(bittrue.InputError, match="the board's SDRAM has 33,554,432"):
        sdram_design().description.check_room(compiled)
