"""The baud rates that a board's USB bridge can make.

An FTDI bridge divides its top rate by 1, by 1.5, or by any number of eighths from 2 up
(FTDI's application note AN_120).
"""

from bittrue.errors import InputError
from bittrue.rtlgen.board.design import BAUD_TOLERANCE

TOP_RATES = {
    **dict.fromkeys(("ft230x", "ft231x", "ft232r"), 3_000_000),
    **dict.fromkeys(("ft232h", "ft2232h", "ft4232h"), 12_000_000),
}


def check_baud(bridge: str | None, baud: int) -> None:
    """Refuses a rate that the bridge would miss. Nothing is known of an unnamed bridge."""
    if bridge is None:
        return
    top = TOP_RATES[bridge.strip().lower()]
    eighths = [8, 12, *(max(8 * top // baud + up, 16) for up in (0, 1))]
    nearest = min((8 * top / each for each in eighths), key=lambda rate: abs(rate - baud))
    if abs(nearest / baud - 1) > BAUD_TOLERANCE:
        raise InputError(
            f"the board's USB bridge, an {bridge.upper()}, cannot make {baud:,} baud: "
            f"its nearest rate is {nearest:,.0f}"
        )
