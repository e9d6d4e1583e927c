"""Where a suite runs: on the simulated backends, on the netlist, or on a virtual or real board."""

from dataclasses import dataclass

from bittrue.errors import InputError
from bittrue.golden.quant import validate
from bittrue.rtlgen.board.boards import Board, Sdram
from bittrue.rtlgen.board.bridges import check_baud
from bittrue.rtlgen.board.design import BAUD_RANGE, DEFAULT_BAUD
from bittrue.rtlgen.synth.parts import netlist_part


@dataclass(frozen=True)
class Place:
    port: str | None = None
    virtual: bool = False
    baud: int = DEFAULT_BAUD
    netlist_part: str | None = None
    sdram: Sdram | None = None  # of --board

    @property
    def is_board(self) -> bool:
        return self.virtual or self.port is not None

    def __str__(self) -> str:
        if self.is_board:
            return "the virtual board" if self.virtual else f"the board at {self.port}"
        netlist = f" and the netlist for {self.netlist_part}" if self.netlist_part else ""
        return f"the simulated backends{netlist}"


def read_place(
    port: str | None,
    virtual: bool,
    baud: int | None,
    netlist: bool,
    part: str | None,
    board: Board | None,
) -> Place:
    if (port is not None) + bool(virtual) + bool(netlist) > 1:
        raise InputError("choose one of --port, --virtual and --netlist")
    chosen = netlist_part(netlist, part)
    if port == "":
        raise InputError("the port's name is empty")
    if port is not None or virtual:
        rate = validate.integer("baud", DEFAULT_BAUD if baud is None else baud, BAUD_RANGE)
        check_baud(board.bridge if board else None, rate)
        return Place(port, virtual, rate, sdram=board.sdram if board else None)
    if baud is not None:
        raise InputError("a baud rate matters only to a board: add --port or --virtual")
    return Place(netlist_part=chosen.name if chosen else None)
