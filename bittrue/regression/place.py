"""Where a suite runs."""

from dataclasses import dataclass

from bittrue.errors import InputError
from bittrue.golden import validate
from bittrue.rtlgen.board.design import DEFAULT_BAUD
from bittrue.rtlgen.synth.parts import DEFAULT_PART, find_part

BAUDS = (300, 12_000_000)


@dataclass(frozen=True)
class Place:
    port: str | None = None
    virtual: bool = False
    baud: int = DEFAULT_BAUD
    netlist_part: str | None = None

    @property
    def is_board(self) -> bool:
        return self.virtual or self.port is not None

    def __str__(self) -> str:
        if self.is_board:
            return "the virtual board" if self.virtual else f"the board at {self.port}"
        netlist = f" and the netlist for {self.netlist_part}" if self.netlist_part else ""
        return f"the simulated backends{netlist}"


def read_place(
    port: str | None, virtual: bool, baud: int | None, netlist: bool, part: str | None
) -> Place:
    if (port is not None) + bool(virtual) + bool(netlist) > 1:
        raise InputError("choose one of --port, --virtual and --netlist")
    if part is not None and not netlist:
        raise InputError("a part matters only to a netlist: add --netlist")
    if port == "":
        raise InputError("the port's name is empty")
    if port is not None or virtual:
        rate = validate.integer("baud", DEFAULT_BAUD if baud is None else baud, BAUDS)
        return Place(port, virtual, rate)
    if baud is not None:
        raise InputError("a baud rate matters only to a board: add --port or --virtual")
    if not netlist:
        return Place()
    chosen = find_part(DEFAULT_PART if part is None else part)
    if chosen.family.simulation is None:
        raise InputError(f"only an ECP5's or an iCE40's netlist can be simulated, not {part}'s")
    return Place(netlist_part=chosen.name)
