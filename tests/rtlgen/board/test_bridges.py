from pathlib import Path

import pytest

import bittrue
from bittrue.bringup.contact import USUAL_BAUDS
from bittrue.rtlgen.board.bridges import check_baud


@pytest.mark.parametrize("bridge", ["FT231X", "ft2232h"])
@pytest.mark.parametrize("baud", [300, 1_500_000, *USUAL_BAUDS])
def test_the_usual_rates_can_be_made(bridge, baud):
    assert check_baud(bridge, baud) is None


@pytest.mark.parametrize(
    ("bridge", "baud", "nearest"),
    [
        ("FT231X", 5_000_000, "3,000,000"),
        ("FT231X", 2_400_000, "2,000,000"),
        ("FT231X", 1_600_000, "1,500,000"),
        ("FT231X", 1_234_000, "1,263,158"),
        ("FT2232H", 9_000_000, "8,000,000"),
        ("FT2232H", 5_000_000, "5,052,632"),
    ],
)
def test_other_rates_are_refused_with_the_nearest(bridge, baud, nearest):
    with pytest.raises(bittrue.InputError, match=f"an {bridge}, cannot make .* is {nearest}$"):
        check_baud(bridge, baud)


@pytest.mark.parametrize("line", ["synth", "regress --port absent", "regress --virtual"])
def test_a_rate_is_refused_before_the_model_is_read(cli, line):
    code, _, errors = cli(f"{line} absent.tflite --board ulx3s --baud 5000000")
    assert code == 2
    assert "FT231X, cannot make 5,000,000 baud" in errors


def test_a_board_file_may_name_the_12f_and_no_bridge(cli):
    Path("board.toml").write_text(
        'part = "ecp5-12k"\npackage = "CABGA381"\n'
        'oscillator = { pin = "G2", mhz = 25 }\nuart = { rx = "M1", tx = "L4" }\n'
    )
    code, printed, _ = cli("regress linear --board board.toml --baud 5000000 --port absent")
    assert code == 2
    assert "does not exist" in printed
