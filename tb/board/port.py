"""A serial port that never blocks for long, and whose errors say what to check."""

import errno
import termios
from collections.abc import Iterator
from contextlib import contextmanager

import serial
from serial.tools.list_ports import comports

from bittrue.base.text import printable
from bittrue.errors import BittrueError

QUIET_SECONDS = 0.04  # over twice the 16 ms for which a USB bridge holds bytes back
_WRITE_SECONDS = 10.0
_BITS_A_BYTE = 10
_FAILURES = (OSError, termios.error)  # pyserial's own are OSErrors
_BAD_RATE = (ValueError, OverflowError, NotImplementedError)


class BoardError(BittrueError):
    """What is wrong with a board, and what to check next."""

    exit_code = 1

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause)
        self.advice = advice


class WrongPortError(BoardError):
    exit_code = 2


class PortUnusableError(BoardError):
    exit_code = 3


class Port:
    """8N1 with no flow control, locked against other programs that lock it."""

    def __init__(self, path: str, baud: int) -> None:
        self.name = printable(path)
        self.baud = baud  # pyserial's own figure keeps a rate that was refused
        if baud < 1:
            raise self._bad_rate(baud)
        try:
            self._serial = serial.Serial(
                path, baud, timeout=QUIET_SECONDS, write_timeout=_WRITE_SECONDS, exclusive=True
            )
        except _FAILURES as error:
            raise self._not_opened(error) from None
        except _BAD_RATE:
            raise self._bad_rate(baud) from None

    def close(self) -> None:
        self._serial.close()

    def change_baud(self, baud: int) -> bool:
        """False if the adapter cannot make that rate."""
        try:
            self._serial.baudrate = baud
        except (*_BAD_RATE, *_FAILURES):  # a port that has gone shows at the next write
            return False
        self.baud = baud
        return True

    def wire_seconds(self, count: int) -> float:
        return count * _BITS_A_BYTE / self.baud

    def write(self, data: bytes) -> None:
        """A second's worth at a time: pyserial's timeout covers a whole write, however slow."""
        step = max(self.baud // _BITS_A_BYTE, 1)
        with self._in_use():
            for start in range(0, len(data), step):
                self._serial.write(data[start : start + step])

    def read(self) -> bytes:
        """What has arrived, or nothing after QUIET_SECONDS."""
        with self._in_use():
            return self._serial.read(max(self._serial.in_waiting, 1))

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        try:
            yield
        except serial.SerialTimeoutException:
            raise PortUnusableError(
                f"{self.name} has stopped taking bytes", "Unplug the board and plug it in again."
            ) from None
        except _FAILURES:
            raise PortUnusableError(
                f"{self.name} went away, as when a board is unplugged",
                "Check the cable and the power, and that no other program reads the port. "
                "A board that lost power needs its bitstream again.",
            ) from None

    def _bad_rate(self, baud: int) -> BoardError:
        return WrongPortError(
            f"{self.name} cannot be set to {baud:,} baud", "Use a rate that the adapter can make."
        )

    def _not_opened(self, error: Exception) -> BoardError:
        number = getattr(error, "errno", None)
        if number in (errno.EACCES, errno.EPERM):
            return PortUnusableError(
                f"you are not permitted to open {self.name}",
                "Join the group that `ls -l` shows for it (often dialout), and log in again.",
            )
        if number in (errno.EBUSY, errno.EWOULDBLOCK):
            return PortUnusableError(
                f"{self.name} is busy",
                "Close the terminal or the other run that has it open; `fuser -v` names it.",
            )
        present = ", ".join(sorted(printable(port.device) for port in comports()))
        advice = f"The ports here are {present}." if present else "No serial port is present."
        missing = number in (errno.ENOENT, errno.ENODEV, errno.ENXIO)
        return WrongPortError(
            f"{self.name} {'does not exist' if missing else 'is not a serial port that works'}",
            f"{advice} Check that the board is plugged in, with a cable that carries data.",
        )
