"""The host's end of the link: requests that are repeated until a sound reply comes."""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bittrue.rtlgen.board import protocol
from bittrue.rtlgen.board.design import Memory
from bittrue.rtlgen.board.protocol import FLAG, Command, Identity, Reply, Status
from bittrue.tb.board.port import BoardError, Port

PATIENCE = 20.0  # seconds of waiting, beyond the bytes' own time, over all tries of one request
MAX_TRIES = 50
LEAST_CHUNK, MOST_CHUNK = 16, 1024  # bytes
CHECKSUM_BYTES = 4096

_CLEAN_WAIT = 2.0  # until a byte has been lost, a late reply more likely means a busy host
_LEAST_WAIT = 0.1
_BACKOFF = 1.5
_REPLY_BYTES = 13
_POLL_PAUSES = 0.001, 0.02
_IDENTITY = Memory("identity", protocol.IDENTITY, protocol.IDENTITY_BYTES)


class NoReplyError(BoardError):
    """Every try of a request failed."""


class HangError(BoardError):
    """The core runs and does not finish."""


class _Request(NamedTuple):
    """In the order that protocol.request takes."""

    command: Command
    memory: int = 0
    first: int = 0
    words: int = 1
    width: int = 1
    data: bytes = b""


class Link:
    def __init__(self, port: Port) -> None:
        self.port = port
        self.retries = 0
        self.chunk = MOST_CHUNK
        self.sent = self.heard = b""  # by the latest try, and by all tries of the latest request
        self._sequences = itertools.cycle(range(1, 256))  # an echoed HELLO reads as a reply to 0
        self._tags = itertools.cycle((1, 2))  # of runs, so that a repeated request starts no other
        self._lossy = False  # a request other than HELLO has had to be repeated
        self._slowest = 0.0  # of the recent replies, in seconds

    def hello(self, patience: float = PATIENCE) -> int:
        """Resets the core, and returns the board's protocol version."""
        return self._ask(lambda: _Request(Command.HELLO), patience).version

    def identity(self) -> Identity:
        return Identity.from_bytes(self.read(_IDENTITY, 0, _IDENTITY.words))

    def read(self, memory: Memory, first: int, words: int) -> bytes:
        data = bytearray()

        def next_chunk() -> _Request:
            done = len(data) // memory.width
            count = min(self._chunk_words(memory), words - done)
            return _Request(Command.READ, memory.number, first + done, count, memory.width)

        while len(data) < words * memory.width:
            data += self._ask(next_chunk).data
        return bytes(data)

    def write(self, memory: Memory, first: int, data: bytes) -> None:
        done, part, width = 0, b"", memory.width

        def next_chunk() -> _Request:
            nonlocal part
            part = data[done : done + self._chunk_words(memory) * width]
            at, words = first + done // width, len(part) // width
            return _Request(Command.WRITE, memory.number, at, words, width, part)

        while done < len(data):
            self._ask(next_chunk)
            done += len(part)

    def checksums(self, memory: Memory, words: range | None = None) -> Iterator[tuple[range, int]]:
        """The CRC-32 of each block of those words, or of all."""
        step = max(CHECKSUM_BYTES // memory.width, 1)
        words = range(memory.words) if words is None else words
        for first in words[::step]:
            block = range(first, min(first + step, words.stop))
            reply = self._command(Command.CHECKSUM, memory.number, first, len(block), memory.width)
            yield block, reply.value

    def run(self, cycle_limit: int, passes: int = 0) -> int:
        """Runs that many passes, or all, and returns the cycles. Only cycles make a hang."""
        reply, cycles = self._command(Command.RUN, next(self._tags), passes), -1
        pause, longest = _POLL_PAUSES
        while Status.RUNNING in reply.status:
            time.sleep(pause)
            reply, pause = self._command(Command.POLL), min(2 * pause, longest)
            if reply.value > cycle_limit:
                raise HangError(f"the core had not finished after {cycle_limit:,} cycles")
            if reply.value <= cycles and Status.RUNNING in reply.status:
                raise HangError(f"the core is running, and its cycle count stands at {cycles:,}")
            cycles = reply.value
        return cycles

    def _chunk_words(self, memory: Memory) -> int:
        return max(self.chunk // memory.width, 1)

    def _command(
        self, command: Command, memory: int = 0, first: int = 0, words: int = 1, width: int = 1
    ) -> Reply:
        return self._ask(lambda: _Request(command, memory, first, words, width))

    def _ask(self, make: Callable[[], _Request], patience: float = PATIENCE) -> Reply:
        """Each try makes its request anew, as the chunk may have shrunk."""
        wait = max(_LEAST_WAIT if self._lossy else _CLEAN_WAIT, 2 * self._slowest)
        wait = min(wait, patience / 4)  # the first try after a change of rate is often lost
        left, self.heard = patience, b""
        for tries in itertools.count(1):
            request, started = make(), time.monotonic()
            reply, timed_out = self._try(request, min(wait, left))
            if reply and Status.BAD_DATA not in reply.status:
                self._slowest = max(time.monotonic() - started, 0.9 * self._slowest)
                self.chunk = min(self.chunk + self.chunk // 16, MOST_CHUNK)
                return reply
            if timed_out:
                left, wait = left - wait, wait * _BACKOFF
            if left <= 0 or tries == MAX_TRIES:
                break
            self.retries += 1
            self._lossy |= request.command is not Command.HELLO
            self.chunk = max(self.chunk // 2, LEAST_CHUNK)
        raise self._no_reply(request.command, tries)

    def _try(self, request: _Request, wait: float) -> tuple[Reply | None, bool]:
        """The reply, and whether time ran out. An earlier try's reply does not count: this try's
        data may have been damaged, and written all the same.
        """
        sequence, size = next(self._sequences), request.words * request.width
        self.sent = protocol.request(sequence, *request)
        self.port.write(self.sent)
        # At worst every byte is escaped. The board sums bytes faster than it could send them.
        on_wire = len(self.sent) + 2 * (_REPLY_BYTES + size * (not request.data))
        deadline = time.monotonic() + self.port.wire_seconds(on_wire) + wait
        pending, damaged, late = b"", False, False
        while not late:
            late = time.monotonic() > deadline  # one more read, in case it was the host that slept
            got = self.port.read()
            if damaged and not got and not pending:
                return None, False
            self.heard = (self.heard + got)[-MOST_CHUNK:]
            *frames, pending = (pending + got).split(FLAG)
            for reply in map(protocol.parse_reply, filter(None, frames)):
                if reply and reply.sequence == sequence:
                    return _checked(request, reply), False
                damaged = reply is None
        return None, True

    def _no_reply(self, command: Command, tries: int) -> BoardError:
        if self.heard:
            return NoReplyError(
                f"the line is too noisy: {command.name} failed {tries} times running",
                "Try another cable with no hub, or a bitstream with a lower baud rate.",
            )
        return NoReplyError(
            f"the board has stopped answering: {tries} tries of {command.name} met silence",
            "If the heartbeat LED has stopped, the board is held in reset or has lost its "
            "clock, its power or its bitstream. If not, check the wires.",
        )


def _checked(request: _Request, reply: Reply) -> Reply:
    if request.command is Command.HELLO:  # whose status another version may lay out differently
        return Reply(reply.version, reply.sequence, Status(0), 0, b"")
    if Status.FRESH in reply.status:
        raise BoardError(
            "the board was reset in mid-run",
            "Unless its button was pressed or it was reprogrammed, the PLL lost its lock: "
            "check the power supply under load, and the clock.",
        )
    size = request.words * request.width * (request.command is Command.READ)
    if Status.REFUSED in reply.status or len(reply.data) != size:
        raise BoardError(
            f"the board did not carry out a sound {request.command.name} request",
            "Check that no other program writes to the port, and that the bitstream met timing.",
        )
    return reply
