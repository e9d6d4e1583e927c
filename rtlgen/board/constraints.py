"""Tying a design to a board's pins: the outermost module, and nextpnr's constraint file."""

from collections.abc import Iterator

from bittrue.rtlgen import hdl
from bittrue.rtlgen.board.boards import Board, Sdram
from bittrue.rtlgen.board.design import BoardTop
from bittrue.rtlgen.board.programmable import ProgrammableBoard
from bittrue.rtlgen.synth.yosys import Sources

_INPUTS = ("clk_in", "uart_rx", "button", "pulled_")
_SDRAM_TIES = {"cke": "1'b1", "cs_n": "1'b0"}


def sdram_of(built: BoardTop, board: Board) -> Sdram | None:
    """Return the SDRAM if the design uses it. Otherwise its pins are left alone."""
    return board.sdram if isinstance(built, ProgrammableBoard) else None


def with_pins(built: BoardTop, board: Board) -> Sources:
    inner, top = built.design, f"{built.design.top}_pins"
    ports = [
        f"  {'input ' if port.startswith(_INPUTS) else 'output'} logic {port}"
        for port in board.pins
    ]
    values = {f"led_{n}": f"leds[{n}]" for n in range(board.status_leds)}
    values |= {f"high_{n}": "1'b1" for n in range(len(board.tie_high))}
    if sdram := sdram_of(built, board):
        for port, pins in sdram.ports.items():
            width = f"[{len(pins) - 1}:0] " if isinstance(pins, tuple) else ""
            ports.append(f"  {'inout  wire ' if port == 'dq' else 'output logic'} {width}{port}")
        values |= {port: level for port, level in _SDRAM_TIES.items() if port in sdram.ports}
    text = hdl.top(
        "pins",
        top=top,
        inner=inner.top,
        ports=",\n".join(ports),
        pads=hdl.top("pins_sdram") if sdram else "",
        leds=built.wiring.leds,
        button="button" if board.button else "1'b0",
        assignments="\n".join(f"  assign {port} = {value};" for port, value in values.items()),
    )
    return Sources(top, {**inner.sources, **hdl.sources_for(text), f"{top}.sv": text}, inner.images)


def constraints(board: Board, sdram: Sdram | None = None) -> tuple[str, str]:
    """The format, "lpf" or "pcf", and the text. nextpnr works the PLL's clock out from it."""
    kind = board.fpga.family.constraints
    lines = list({"lpf": _lpf, "pcf": _pcf}[kind](board))
    for port, pin in sdram.pins.items() if sdram else ():
        lines += _lpf_pin(port, pin, "PULLMODE=NONE SLEWRATE=FAST")
    return kind, "".join(f"{line}\n" for line in lines)


def _pulls(board: Board) -> dict[str, str]:
    """Each towards its idle level, so that a loose input starts no frame and no reset."""
    pulls = {f"pulled_{n}": "UP" for n in range(len(board.pull_up))}
    button = "UP" if board.button and board.button.active_low else "DOWN"
    return pulls | {"uart_rx": "UP", "button": button}


def _lpf(board: Board) -> Iterator[str]:
    yield "SYSCONFIG CONFIG_IOVOLTAGE=3.3;"
    for port, pin in board.pins.items():
        yield from _lpf_pin(port, pin, f"PULLMODE={_pulls(board).get(port, 'NONE')}")
    yield f'FREQUENCY PORT "clk_in" {board.oscillator.mhz} MHz;'


def _lpf_pin(port: str, pin: str, settings: str) -> Iterator[str]:
    yield f'LOCATE COMP "{port}" SITE "{pin}";'
    yield f'IOBUF PORT "{port}" IO_TYPE=LVCMOS33 {settings};'


def _pcf(board: Board) -> Iterator[str]:
    for port, pin in board.pins.items():
        pull = " -pullup yes" if _pulls(board).get(port) == "UP" else ""  # it has no pull-downs
        yield f"set_io{pull} {port} {pin}"
    yield f"set_frequency clk_in {board.oscillator.mhz}"
