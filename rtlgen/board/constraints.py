"""Tying a design to a board's pins: the outermost module, and nextpnr's constraint file."""

from collections.abc import Iterator

from bittrue.rtlgen import hdl
from bittrue.rtlgen.board.boards import Board
from bittrue.rtlgen.board.design import BoardTop
from bittrue.rtlgen.synth.yosys import Sources

_INPUTS = ("clk_in", "uart_rx", "button", "pulled_")


def with_pins(built: BoardTop, board: Board) -> Sources:
    inner, top = built.design, f"{built.design.top}_pins"
    ports = (
        f"  {'input ' if port.startswith(_INPUTS) else 'output'} logic {port}"
        for port in board.pins
    )
    values = {f"led_{n}": f"leds[{n}]" for n in range(board.status_leds)}
    values |= {f"high_{n}": "1'b1" for n in range(len(board.tie_high))}
    text = hdl.top(
        "pins",
        top=top,
        inner=inner.top,
        ports=",\n".join(ports),
        leds=built.wiring.leds,
        button="button" if board.button else "1'b0",
        assignments="\n".join(f"  assign {port} = {value};" for port, value in values.items()),
    )
    return Sources(top, {**inner.sources, f"{top}.sv": text}, inner.images)


def constraints(board: Board) -> tuple[str, str]:
    """The format, "lpf" or "pcf", and the text. nextpnr works the PLL's clock out from it."""
    kind = board.fpga.family.constraints
    lines = {"lpf": _lpf, "pcf": _pcf}[kind](board)
    return kind, "".join(f"{line}\n" for line in lines)


def _pulls(board: Board) -> dict[str, str]:
    """Each towards its idle level, so that a loose input starts no frame and no reset."""
    pulls = {f"pulled_{n}": "UP" for n in range(len(board.pull_up))}
    button = "UP" if board.button and board.button.active_low else "DOWN"
    return pulls | {"uart_rx": "UP", "button": button}


def _lpf(board: Board) -> Iterator[str]:
    yield "SYSCONFIG CONFIG_IOVOLTAGE=3.3;"
    for port, pin in board.pins.items():
        yield f'LOCATE COMP "{port}" SITE "{pin}";'
        yield f'IOBUF PORT "{port}" IO_TYPE=LVCMOS33 PULLMODE={_pulls(board).get(port, "NONE")};'
    yield f'FREQUENCY PORT "clk_in" {board.oscillator.mhz} MHz;'


def _pcf(board: Board) -> Iterator[str]:
    for port, pin in board.pins.items():
        pull = " -pullup yes" if _pulls(board).get(port) == "UP" else ""  # it has no pull-downs
        yield f"set_io{pull} {port} {pin}"
    yield f"set_frequency clk_in {board.oscillator.mhz}"
