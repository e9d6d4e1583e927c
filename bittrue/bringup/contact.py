"""The first two rungs: does anything answer, and is it the design that we mean?"""

from contextlib import closing

from bittrue.base.text import printable
from bittrue.rtlgen.board import protocol
from bittrue.rtlgen.board.design import BoardDesign
from bittrue.rtlgen.board.protocol import Identity
from bittrue.tb.board.link import Link, NoReplyError
from bittrue.tb.board.port import BoardError, Port

USUAL_BAUDS = (115_200, 1_000_000, 2_000_000, 3_000_000, 500_000, 921_600, 460_800, 230_400, 9_600)
# Seconds at the rate asked for, and at each other: first briskly, then for a slow or noisy board.
ROUNDS = (1.0, 0.1), (6.0, 0.8)

REBUILD = "Run `bittrue synth` with this model and these options, and load the new bitstream."


class ProgrammableCoreError(BoardError):
    """The board holds a programmable core, and a design with everything on chip was expected."""


def greet(link: Link) -> int:
    """The protocol version of the board that answers."""
    port, heard = link.port, b""
    for patience, brief in ROUNDS:
        try:
            return link.hello(patience)
        except NoReplyError:
            heard += link.heard
        if link.sent in link.heard:
            raise BoardError(
                f"{port.name} echoes what it is sent",
                "Look for a jumper between TX and RX, a loopback design, or a console on the port.",
            )
        if baud := _answering_baud(link, brief):
            raise BoardError(
                f"the board answers at {baud:,} baud, not at {port.baud:,}",
                f"Give --baud {baud}. If the bitstream was not built for that rate, its clock "
                "is off by the same ratio: check the board file's oscillator.",
            )
    if heard:
        raise BoardError(
            f"{port.name} sends bytes that are no reply, such as {heard[:8].hex(' ')}, "
            f"at {port.baud:,} baud, and no usual rate does better",
            "Another design or device may be on this port. If not, check the board file's "
            "oscillator and the baud rate, the ground wire and the I/O voltage.",
        )
    raise BoardError(
        f"{port.name} is silent, at {port.baud:,} baud and at the other usual rates",
        "If the heartbeat LED is not blinking, load the bitstream, then check the clock pin and "
        "the button's polarity. If it is, try the board's other port, and swap TX and RX. "
        "A lit link-error LED means that bytes arrive, damaged.",
    )


def _answering_baud(link: Link, patience: float) -> int | None:
    """On the same link, whose sequence numbers keep a late reply from passing for this rate's."""
    port, asked, retries = link.port, link.port.baud, link.retries
    try:
        for baud in USUAL_BAUDS:
            if baud != asked and port.change_baud(baud):
                try:
                    link.hello(patience)
                except NoReplyError:
                    continue
                return baud
    finally:
        port.change_baud(asked)
        link.retries = retries
    return None


def identity_at(path: str, baud: int) -> Identity:
    """What the board on that port holds."""
    with closing(Port(path, baud)) as port:
        link = Link(port)
        return identity_of(link, greet(link))


def identity_of(link: Link, version: int) -> Identity:
    if version != protocol.VERSION:
        raise BoardError(
            f"the board speaks protocol version {version}, and this bittrue {protocol.VERSION}",
            REBUILD,
        )
    return link.identity()


def identify(link: Link, version: int, board: BoardDesign) -> str:
    found, wanted = identity_of(link, version), board.identity
    name = printable(found.name)
    if found.matches(wanted):
        weights = "writable weights" if board.writable else f"weights {found.constants.hex()}"
        return f"{name}, hardware {found.hardware.hex()}, {weights}"
    raise other_design(found, wanted, _change(found, wanted))


def other_design(found: Identity, wanted: Identity, change: str) -> BoardError:
    name = printable(found.name)
    if found.is_programmable:
        return ProgrammableCoreError(
            f"the board holds programmable {name}, not {wanted.name}", REBUILD
        )
    if found.name != wanted.name:
        return BoardError(f"the board holds another model, {name}, not {wanted.name}", REBUILD)
    return BoardError(f"the board holds a stale bitstream of {name}: {change}", REBUILD)


def _change(found: Identity, wanted: Identity) -> str:
    if any(found.constants) != any(wanted.constants):
        return f"it was built {'without' if any(found.constants) else 'with'} writable=true"
    if found.hardware == wanted.hardware:
        return "its weights or other constants have changed since it was built"
    return "it was built for other options, other shapes or ranges, or by another bittrue"
