"""What can be wrong with a virtual board's SDRAM, and the settings of its model in sdram.h."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec import structs

from bittrue.base import schema
from bittrue.errors import InputError
from bittrue.rtlgen.board.sdram import POWER_UP_NS, Controller, Geometry

_CONTROLS = {"we#": 51, "cas#": 52, "ras#": 53, "cs#": 54, "cke": 55}


@dataclass(frozen=True)
class StuckCell:
    word: int
    bit: int
    level: Literal[0, 1]
    from_run: int = 0  # it works until so many runs have started, the memory tester's included


@dataclass(frozen=True)
class SdramFaults:
    """Pins have their data sheet's names: DQ3, A10, BA0, DQM1, RAS#, CAS#, WE#, CS# and CKE."""

    low: tuple[str, ...] = ()  # with CKE among these, the chip is dead
    high: tuple[str, ...] = ()
    shorted: tuple[str, ...] = ()  # to each other
    open: tuple[str, ...] = ()  # data lines
    slow: tuple[str, ...] = ()  # data lines that fail only at full speed
    missing_row_bits: int = 0  # the chip is smaller than the board file says
    cell: StuckCell | None = None


SOUND = SdramFaults()


def pin_numbers(geometry: Geometry) -> dict[str, int]:
    """Return each pin's bit in sdram.h's word of pins."""
    buses = (
        ("dq", 0, 8 * geometry.word_bytes),
        ("a", 32, geometry.row_bits),
        ("ba", 45, geometry.bank_bits),
        ("dqm", 47, geometry.word_bytes),
    )
    return {f"{bus}{n}": first + n for bus, first, width in buses for n in range(width)} | _CONTROLS


def chip_settings(controller: Controller, faults: SdramFaults) -> Iterator[tuple[str, object]]:
    geometry, pins = controller.chip.geometry, pin_numbers(controller.chip.geometry)

    def mask(names: Iterable[str]) -> int:
        return sum({1 << pins[schema.choose("SDRAM pin", name, pins)] for name in names})

    if mask((*faults.open, *faults.slow)) >> 8 * geometry.word_bytes:
        raise InputError("only a data line of the SDRAM can be open or slow")
    yield from structs.asdict(geometry).items()
    for name, time in {**controller.chip.nanoseconds, "power_up": POWER_UP_NS}.items():
        yield name, time * controller.clock_hz / 1e9
    for kind in ("low", "high", "shorted", "open", "slow"):
        yield kind, mask(getattr(faults, kind))
    yield "missing_row_bits", faults.missing_row_bits
    if cell := faults.cell:
        if cell.word >> geometry.address_bits or not 0 <= cell.bit < 8 * geometry.word_bytes:
            raise InputError(f"the SDRAM has no bit {cell.bit} of word {cell.word}")
        yield "cell.word", cell.word
        yield "cell.mask", 1 << cell.bit
        yield "cell.value", cell.level << cell.bit
        yield "cell.from_run", cell.from_run
