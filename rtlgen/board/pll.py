"""The clocks that a board can make. The PLLs' limits are ecppll's and icepll's, but for one."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import product

from bittrue.errors import InputError
from bittrue.rtlgen.board.boards import Board
from bittrue.rtlgen.board.design import BAUD_TOLERANCE, LEAST_CLOCKS_PER_BIT, Wiring

# ecppll goes down to 3.125 MHz. LiteX and microwatt cite 10 from the data sheet, and the latter
# saw no lock at 2.
_ECP5_LEAST_DETECTOR_MHZ = 10
_ICE40_PLL_PAD = "35"  # of the UP5K's sg48
_ICE40_FILTER_STEPS = (17, 26, 44, 66, 101)  # MHz at the phase detector
_SLACK = 1.0001  # so that a clock which was printed to six digits can be asked for
_MARGIN = 0.95  # of Fmax, since another clock is another design, and is placed anew


@dataclass(frozen=True)
class Clock:
    mhz: Fraction
    module: str = "bt_pll_bypass"
    parameters: Mapping[str, int] = field(default_factory=dict)


def clocks(board: Board) -> list[Clock]:
    """Fastest first, each with its best settings. The oscillator's own needs no PLL."""
    source = Fraction(str(board.oscillator.mhz))
    made = {"ecp5": _ecp5, "ice40": _ice40}[board.fpga.family.name](source, board)
    best = {source: Clock(source)}
    for clock in made:
        best.setdefault(clock.mhz, clock)
    return sorted(best.values(), key=lambda clock: -clock.mhz)


def wiring_for(board: Board, mhz: float, baud: int) -> Wiring:
    """With the fastest clock, up to `mhz`, that can make `baud`."""
    made = clocks(board)
    if not (slow_enough := [clock for clock in made if clock.mhz <= mhz * _SLACK]):
        raise InputError(f"the board's slowest clock is {float(made[-1].mhz):g} MHz, not {mhz:g}")
    for clock in slow_enough:
        with suppress(InputError):
            return Wiring(
                clock_hz=round(clock.mhz * 10**6),
                baud=baud,
                pll=clock.module,
                pll_parameters=clock.parameters,
                leds=max(board.status_leds, 1),
                leds_active_low=board.leds.active_low,
                button_active_low=bool(board.button and board.button.active_low),
            )
    raise InputError(
        f"no clock of the board's up to {mhz:g} MHz can make {baud:,} baud: a bit must be "
        f"{LEAST_CLOCKS_PER_BIT} or more whole cycles, within {BAUD_TOLERANCE:.0%}"
    )


def with_phase(wiring: Wiring, degrees: int) -> Wiring:
    """Delay an ECP5 PLL's second clock. With no PLL, that clock is the first one inverted."""
    if not wiring.pll_parameters:
        return wiring
    eighths = round(8 * wiring.pll_parameters["OutputDivider"] * degrees / 360)
    return replace(wiring, pll_parameters={**wiring.pll_parameters, "Shift": eighths})


def fastest_below(board: Board, fmax_mhz: float, baud: int) -> float | None:
    with suppress(InputError):
        return wiring_for(board, fmax_mhz * _MARGIN, baud).clock_hz / 1e6
    return None


def _ecp5(source: Fraction, board: Board) -> Iterator[Clock]:
    if source > 400:
        return
    for divider, feedback in product(
        range(1, source // _ECP5_LEAST_DETECTOR_MHZ + 1), range(1, 81)
    ):
        mhz = source / divider * feedback
        if 10 <= mhz <= 400:
            # The oscillator runs from 400 to 800 MHz, so one of these two is in range.
            output = min(600 // mhz, 600 // mhz + 1, key=lambda n: abs(n * mhz - 600))
            dividers = {"Input": divider, "Feedback": feedback, "Output": output}
            yield Clock(mhz, "bt_pll_ecp5", {f"{name}Divider": n for name, n in dividers.items()})


def _ice40(source: Fraction, board: Board) -> Iterator[Clock]:
    on_pad = board.pins["clk_in"] == _ICE40_PLL_PAD
    if not 10 <= source <= 133:
        return
    for r, f, q in product(range(source // 10), range(128), range(1, 7)):
        detector = source / (r + 1)
        oscillator = detector * (f + 1)
        if 533 <= oscillator <= 1066 and 16 <= (mhz := oscillator / 2**q) <= 275:
            band = bisect_right(_ICE40_FILTER_STEPS, detector) + 1
            settings = {"DivR": r, "DivF": f, "DivQ": q, "FilterRange": band, "OnPad": int(on_pad)}
            yield Clock(mhz, "bt_pll_ice40", settings)
