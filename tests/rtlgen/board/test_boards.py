import re
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec import structs

import bittrue
from bittrue.golden.partition import split_at_edges
from bittrue.rtlgen.board.boards import Oscillator, load_board
from bittrue.rtlgen.board.constraints import constraints, with_pins
from bittrue.rtlgen.board.design import generate_board
from bittrue.rtlgen.board.pll import clocks, fastest_below, wiring_for
from bittrue.rtlgen.board.sizing import options_for, ram_styles
from bittrue.rtlgen.options import Options

ULX3S, ICEBREAKER = load_board("ulx3s"), load_board("iCEBreaker")
LEAST = """part = "ice40-up5k"
package = "sg48"
oscillator = { pin = 20, mhz = 12 }
uart = { rx = 6, tx = "9" }
"""


@pytest.fixture(scope="module")
def tinyconv(examples):
    return split_at_edges(bittrue.load(examples / "tinyconv.tflite")).core


def clock_and_tool(board, source, mhz, tool, tmp_path):
    """Our settings for the clock nearest `mhz`, and the module that the tool writes for it."""
    board = structs.replace(board, oscillator=Oscillator(board.oscillator.pin, source))
    clock = min(clocks(board), key=lambda clock: abs(clock.mhz - mhz))
    program = Path(sys.executable).with_name(f"yowasp-{tool}")
    command = [program, "-i", str(source), "-o", str(mhz), "-f", "pll.v"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    return clock, (tmp_path / "pll.v").read_text()


@pytest.mark.parametrize(
    ("source", "mhz"), [(25, 75), (25, 62.5), (12, 48), (48, 12), (100, 400), (27, 135)]
)
def test_ecp5_settings_are_ecppll_s(source, mhz, tmp_path):
    clock, module = clock_and_tool(ULX3S, source, mhz, "ecppll", tmp_path)
    theirs = {name: int(n) for name, n in re.findall(r"\.(\w+)_DIV\((\d+)\)", module)}
    assert list(clock.parameters.values()) == [theirs["CLKI"], theirs["CLKFB"], theirs["CLKOP"]]
    assert float(re.search(r'CLKOP="(.*?)"', module)[1]) == pytest.approx(clock.mhz, 1e-5)


@pytest.mark.parametrize(
    ("source", "mhz"), [(12, 24), (12, 16.7), (12, 30), (16, 50), (48, 21), (100, 275), (133, 66.5)]
)
def test_ice40_settings_are_icepll_s(source, mhz, tmp_path):
    clock, module = clock_and_tool(ICEBREAKER, source, mhz, "icepll", tmp_path)
    theirs = [int(bits, 2) for bits in re.findall(r"\(\d'b([01]+)\)", module)]
    assert list(clock.parameters.values()) == [*theirs, 1]
    achieved = re.search(r"Achieved output frequency: +([\d.]+)", module)[1]
    assert float(achieved) == pytest.approx(clock.mhz, abs=0.001)


@pytest.mark.parametrize(
    ("board", "mhz", "baud", "hz", "pll"),
    [
        (ULX3S, 75, 1_000_000, 75_000_000, "bt_pll_ecp5"),
        (ULX3S, 78, 115_200, 75_000_000, "bt_pll_ecp5"),
        (ULX3S, 75, 2_000_000, 62_500_000, "bt_pll_ecp5"),  # 37.5 cycles a bit is 1.3% out
        (ULX3S, 83.4, 115_200, 75_000_000, "bt_pll_ecp5"),  # 25 / 3 is too slow to lock to
        (ICEBREAKER, 15, 1_000_000, 12_000_000, "bt_pll_bypass"),
    ],
)
def test_the_clock_is_the_fastest_that_suits_the_baud_rate(board, mhz, baud, hz, pll):
    wiring = wiring_for(board, mhz, baud)
    assert (wiring.clock_hz, wiring.pll) == (hz, pll)


def test_the_clock_offered_after_a_miss_is_below_fmax():
    assert fastest_below(ULX3S, 76, 1_000_000) == 62.5
    assert fastest_below(ICEBREAKER, 11, 1_000_000) is None


def test_a_board_needs_four_lines(tmp_path):
    (path := tmp_path / "mine.toml").write_text(LEAST)
    board = load_board(path)
    assert board.pins == {"clk_in": "20", "uart_rx": "6", "uart_tx": "9"}
    assert wiring_for(board, 24, 115_200).pll_parameters["OnPad"] == 0


def test_the_ulx3s_pulls_up_wifi_gpio0_of_every_revision_and_drives_neither_pin(tinyconv):
    ports = {pin: port for port, pin in ULX3S.pins.items()}
    design = with_pins(generate_board(tinyconv, Options()), ULX3S)
    for port in (ports["L2"], ports["F1"]):
        assert f'"{port}" IO_TYPE=LVCMOS33 PULLMODE=UP' in constraints(ULX3S)[1]
        assert f"input  logic {port}" in design.sources[f"{design.top}.sv"]


@pytest.mark.parametrize(
    ("board", "loader", "flash"),
    [
        (ULX3S, "ulx3s", False),
        (ULX3S, "ulx3s_dfu", True),
        (ULX3S, "orangeCrab", True),
        (ICEBREAKER, "ice40_generic", True),
    ],
)
def test_which_loaders_write_flash(board, loader, flash):
    assert structs.replace(board, loader=loader).loader_writes_flash == flash


def test_inputs_are_pulled_to_their_idle_levels():
    lpf, pcf = constraints(ULX3S)[1], constraints(ICEBREAKER)[1]
    assert re.findall(r'"(\w+)" .*PULLMODE=(UP|DOWN)', lpf) == [
        ("uart_rx", "UP"),
        ("button", "DOWN"),
        ("pulled_0", "UP"),
        ("pulled_1", "UP"),
    ]
    assert re.findall(r"-pullup yes (\w+)", pcf) == ["uart_rx", "button"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("part =", "format = 2\npart =", "reads format 1, not 2"),
        ("part =", "part", "not valid TOML"),
        ("ice40-up5k", "xc7", "no bitstream for xc7"),
        ("ice40-up5k", "ice40-up6k", "did you mean 'ice40-up5k'"),
        ("sg48", "--help", "package: '--help' is not a name"),
        ('"9"', '"9\\nset_io x 3"', "the pin of uart_tx, .* is not a name"),
        ('"9"', "-9", "the pin of uart_tx"),
        ('"9"', '"6"', "pin 6 is given to both uart_rx and uart_tx"),
        ("12", "nan", "oscillator.mhz"),
        ("part =", 'bridge = "FT231"\npart =', "unknown bridge 'FT231'"),
        ("rx", "rxd", "did you mean 'rx'"),
        ("uart", "#", "the key 'uart' is missing"),
    ],
)
def test_a_bad_board_file_is_refused(old, new, message, tmp_path):
    (path := tmp_path / "mine.toml").write_text(LEAST.replace(old, new, 1))
    with pytest.raises(bittrue.InputError, match=f"mine.toml: .*{message}"):
        load_board(path)


@pytest.mark.parametrize(
    ("board", "asked", "chosen"),
    [
        (ULX3S, Options(), Options()),
        (ICEBREAKER, Options(), Options(lanes=4)),
        (ICEBREAKER, Options(lanes=2), Options(lanes=2)),
        (ICEBREAKER, Options(lanes=16), Options(lanes=16, lut_lanes=12)),
        (ICEBREAKER, Options(lanes=16, lut_lanes=0), Options(16, requantisers=1, lut_lanes=0)),
        (ICEBREAKER, Options(preset="latency"), Options(lanes=4, preset="latency")),
    ],
)
def test_lanes_that_were_left_open_fit_the_dsps(tinyconv, board, asked, chosen):
    assert options_for(board, tinyconv, asked) == chosen


def test_only_memories_with_no_initial_contents_go_to_spram(tinyconv):
    def in_spram(board, writable):
        styles = ram_styles(board, generate_board(tinyconv, Options(lanes=4, writable=writable)))
        return {name for name, style in styles.items() if style == "huge"}

    assert in_spram(ICEBREAKER, False) == {"u_input.cells", "u_output.cells"}
    assert in_spram(ICEBREAKER, True) == {"u_input.cells", "u_output.cells", "u_weights.words"}
    assert not in_spram(ULX3S, True)
