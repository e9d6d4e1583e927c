"""Board files, built in or a user's. docs/synthesis.md is the format's reference."""

import os
import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from bittrue.base import files, schema
from bittrue.errors import InputError
from bittrue.rtlgen.board.bridges import TOP_RATES
from bittrue.rtlgen.synth.parts import Part, find_part

FORMAT = 1
STATUS_LEDS = 4
MAX_SDRAM_MHZ = 133

_BUILT_IN = Path(__file__).with_name("boards")

Pin = str | int
Megahertz = Annotated[float, Meta(ge=1, le=1000)]


class Oscillator(schema.Table, frozen=True):
    pin: Pin
    mhz: Megahertz


class Uart(schema.Table, frozen=True):
    """As the FPGA sees it."""

    rx: Pin
    tx: Pin


class Button(schema.Table, frozen=True):
    pin: Pin
    active_low: bool = False


class Leds(schema.Table, frozen=True):
    pins: tuple[Pin, ...] = ()
    active_low: bool = False


class Sdram(schema.Table, frozen=True):
    """An SDR chip. Each list of pins starts at bit 0."""

    chip: str  # LiteDRAM's name for it
    clock: Pin
    ras_n: Pin
    cas_n: Pin
    we_n: Pin
    a: tuple[Pin, ...]
    ba: tuple[Pin, ...]
    dqm: tuple[Pin, ...]
    dq: tuple[Pin, ...]
    cke: Pin | None = None  # these two may be tied on the board
    cs_n: Pin | None = None
    mhz: Annotated[float, Meta(ge=1, le=MAX_SDRAM_MHZ)] = (
        50  # the default clock of a design that uses it
    )
    phase: Annotated[int, Meta(ge=1, le=359)] = 90  # degrees by which its clock lags

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9]+", self.chip):
            raise InputError(f"sdram.chip: {self.chip!r} is not a name such as MT48LC16M16")
        if len(self.dq) not in (8, 16, 32) or len(self.dq) != 8 * len(self.dqm):
            raise InputError("sdram.dq needs 8, 16 or 32 pins, and sdram.dqm one for each 8")

    @property
    def ports(self) -> dict[str, Pin | tuple[Pin, ...]]:
        names = ("clock", "cke", "cs_n", "ras_n", "cas_n", "we_n", "a", "ba", "dqm", "dq")
        return {name: pins for name in names if (pins := getattr(self, name)) is not None}

    @property
    def pins(self) -> dict[str, str]:
        """By the top's port, or by a bit of it."""
        pins: dict[str, Pin] = {}
        for port, each in self.ports.items():
            if isinstance(each, tuple):
                pins |= {f"{port}[{n}]": pin for n, pin in enumerate(each)}
            else:
                pins[port] = each
        return {port: str(pin).upper() for port, pin in pins.items()}


class Board(schema.Table, frozen=True):
    part: str
    package: str
    oscillator: Oscillator
    uart: Uart
    format: int = FORMAT
    mhz: Megahertz | None = None  # the default clock, if not the oscillator's
    button: Button | None = None
    leds: Leds = Leds()
    tie_high: tuple[Pin, ...] = ()
    pull_up: tuple[Pin, ...] = ()
    bridge: str | None = None  # the USB chip at the other end of the UART
    loader: str | None = None  # openFPGALoader's name for the board
    port: str = "/dev/ttyUSB0"
    sdram: Sdram | None = None

    def __post_init__(self) -> None:
        if not self.fpga.family.packer:
            raise InputError(f"part: there is no bitstream for {self.fpga.name}, only a cell count")
        if not re.fullmatch(r"[A-Za-z]+[0-9]+", self.package):
            raise InputError(f"package: {self.package!r} is not a name such as CABGA381 or sg48")
        if self.bridge is not None:
            schema.choose("bridge", self.bridge, TOP_RATES)
        if self.sdram and self.fpga.family.name != "ecp5":
            raise InputError(f"sdram: only an ECP5 has a design for it, not {self.fpga.name}")
        owners: dict[str, str] = {}
        for port, pin in (self.pins | (self.sdram.pins if self.sdram else {})).items():
            if not re.fullmatch(r"[A-Z]{0,2}[0-9]{1,3}", pin):
                raise InputError(f"the pin of {port}, {pin!r}, is not a name such as G2 or 35")
            if (owner := owners.setdefault(pin, port)) != port:
                raise InputError(f"pin {pin} is given to both {owner} and {port}")

    @property
    def fpga(self) -> Part:
        return find_part(self.part)

    @property
    def loader_writes_flash(self) -> bool:
        """openFPGALoader fills SRAM over JTAG, but flash on an iCE40 or through DFU."""
        loader = (self.loader or "").lower()
        return self.fpga.family.name == "ice40" or "dfu" in loader or loader == "orangecrab"

    @property
    def status_leds(self) -> int:
        return min(len(self.leds.pins), STATUS_LEDS)

    @property
    def pins(self) -> dict[str, str]:
        """By the top's port."""
        pins = {"clk_in": self.oscillator.pin, "uart_rx": self.uart.rx, "uart_tx": self.uart.tx}
        pins |= {"button": self.button.pin} if self.button else {}
        pins |= {f"led_{n}": pin for n, pin in enumerate(self.leds.pins[:STATUS_LEDS])}
        pins |= {f"high_{n}": pin for n, pin in enumerate(self.tie_high)}
        pins |= {f"pulled_{n}": pin for n, pin in enumerate(self.pull_up)}
        return {port: str(pin).upper() for port, pin in pins.items()}


def load_board(name: files.PathLike) -> Board:
    """A built-in by its name, or a .toml file."""
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"board must be a name or the path of a .toml file, not {name!r}")
    path = Path(name)
    if path.suffix.lower() != ".toml":
        known = sorted(each.stem for each in _BUILT_IN.glob("*.toml"))
        path = _BUILT_IN / f"{schema.choose('board', os.fspath(name), known)}.toml"
    return schema.read(path, Board, FORMAT)
