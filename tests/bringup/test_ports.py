"""Ports with no board behind them, and lines that a virtual board cannot stand in for."""

import errno
import os
import select
import threading
import tty
import zlib
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
import serial

from bittrue.bringup import contact
from bittrue.rtlgen.board.design import Memory
from bittrue.rtlgen.board.protocol import FLAG, Status
from bittrue.tb.board import link, port
from bittrue.tb.board.link import Link
from bittrue.tb.board.port import BoardError, Port
from support.bringup import climb_small, failure

RAM = Memory("input", 16, 4096)


@contextmanager
def terminal(answer=lambda _: b""):
    """A port whose far end answers each burst of bytes."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    done = threading.Event()

    def serve():
        while not done.is_set():
            if select.select([ours], [], [], 0.02)[0]:
                os.write(ours, answer(os.read(ours, 65536)))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(theirs)
    finally:
        done.set()
        thread.join()
        os.close(ours)
        os.close(theirs)


class Line:
    """A port in a time of its own. `answer` gives a request's reply and how late that comes."""

    def __init__(self, monkeypatch, answer, baud=1_000_000):
        self.answer, self.baud, self.now, self.coming, self.sizes = answer, baud, 0.0, [], []
        monkeypatch.setattr(link, "time", SimpleNamespace(monotonic=lambda: self.now))

    wire_seconds = Port.wire_seconds

    def write(self, data):
        frame = data[1:].replace(b"\x7d\x5e", b"\x7e").replace(b"\x7d\x5d", b"\x7d")
        self.sizes.append(len(frame))
        sent, late = self.answer(frame[0])
        self.coming.append((self.now + self.wire_seconds(len(data + sent)) + late, sent))

    def read(self):
        self.now += port.QUIET_SECONDS
        return self.coming.pop(0)[1] if self.coming and self.coming[0][0] <= self.now else b""


def reply(sequence, status=0, value=0, data=b""):
    body = bytes([1, sequence, status]) + value.to_bytes(4, "little") + data
    body += zlib.crc32(body).to_bytes(4, "little")
    return FLAG + body.replace(b"\x7d", b"\x7d\x5d").replace(FLAG, b"\x7d\x5e") + FLAG


def test_a_missing_port_is_met_with_those_present(tmp_path, monkeypatch):
    monkeypatch.setattr(port, "comports", lambda: [SimpleNamespace(device="/dev/ttyUSB1")])
    said = failure(climb_small(str(tmp_path / "ttyUSB0")), "link", exit_code=2)
    assert "ttyUSB0 does not exist" in said
    assert "The ports here are /dev/ttyUSB1." in said


def test_a_file_is_no_port_and_is_left_alone(tmp_path):
    (path := tmp_path / "notes").write_text("mine")
    assert "is not a serial port" in failure(climb_small(str(path)), "link", exit_code=2)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("baud", [0, -1, 2**70])
def test_an_impossible_baud_rate(baud):
    with terminal() as path:
        assert "cannot be set to" in failure(climb_small(path, baud=baud), "link", exit_code=2)


def test_a_rate_that_is_refused_is_not_taken_for_the_ports():
    with terminal() as path, closing(Port(path, 9600)) as opened:
        assert (opened.change_baud(2**70), opened.baud) == (False, 9600)


def test_a_platform_with_only_the_standard_rates(monkeypatch):
    without = serial.serialposix.PlatformSpecificBase._set_special_baudrate
    monkeypatch.setattr(serial.Serial, "_set_special_baudrate", without)
    with terminal() as path, pytest.raises(BoardError, match="cannot be set to 123,456"):
        Port(path, 123_456)


def test_a_long_request_on_a_slow_wire_is_not_a_stuck_port(monkeypatch):
    """pyserial's timeout covers a whole write, and a UART's driver waits for the wire."""
    sent = []

    def write(self, data):
        if 10 * len(data) / self.baudrate > self.write_timeout:
            raise serial.SerialTimeoutException
        sent.append(data)

    monkeypatch.setattr(serial.Serial, "write", write)
    with terminal() as path, closing(Port(path, 300)) as opened:
        opened.write(request := bytes(range(256)) * 4)
    assert b"".join(sent) == request


def test_a_busy_port():
    with terminal() as path, closing(Port(path, 9600)):
        assert f"{path} is busy" in failure(climb_small(path), "link", exit_code=3)


def test_a_port_that_is_not_permitted(monkeypatch):
    """Root may open anything, so the system's refusal is a mock."""
    with terminal() as path:
        really = os.open

        def refusing(name, *rest, **options):
            if name == path:
                raise PermissionError(errno.EACCES, "Permission denied")
            return really(name, *rest, **options)

        monkeypatch.setattr(os, "open", refusing)
        said = failure(climb_small(path), "link", exit_code=3)
    assert "not permitted" in said
    assert "dialout" in said


def test_an_echo_is_called_that():
    with terminal(lambda data: data) as path:
        assert "echoes what it is sent" in failure(climb_small(path), "link")


@pytest.mark.parametrize(
    ("answer", "cause"), [(b"", "is silent"), (b"login: ", "no reply, such as 6c 6f 67")]
)
def test_silence_and_garbage_are_told_apart(monkeypatch, answer, cause):
    monkeypatch.setattr(contact, "ROUNDS", [(1.0, 0.01)])
    with terminal(lambda _: answer) as path:
        assert cause in failure(climb_small(path), "link")


@pytest.mark.parametrize("baud", [300, 9600, 3_000_000])
def test_a_slow_wire_and_a_usb_bridge_cause_no_retry(monkeypatch, baud):
    line = Line(monkeypatch, lambda n: (reply(n, data=FLAG * 1024), 0.032), baud)
    monkeypatch.setattr(link, "_CLEAN_WAIT", link._LEAST_WAIT)  # as after a lost byte
    host = Link(line)
    assert host.read(RAM, 0, RAM.words) == FLAG * RAM.words
    assert host.retries == 0


def test_the_waits_grow_to_suit_a_slow_board(monkeypatch):
    host = Link(Line(monkeypatch, lambda n: (reply(n), 2.5)))
    for _ in range(20):
        host.write(RAM, 0, b"x")
    assert host.retries == 1


def test_a_late_reply_does_not_vouch_for_a_later_write(monkeypatch):
    answers = iter([(0, 2.5), (Status.BAD_DATA, 0), (0, 0)])

    def answer(sequence):
        status, late = next(answers)
        return reply(sequence, status), late

    Link(line := Line(monkeypatch, answer)).write(RAM, 0, b"x")
    assert len(line.sizes) == 3


def test_a_noisy_line_shrinks_its_chunks_and_a_clean_one_grows_them(monkeypatch):
    line = Line(monkeypatch, lambda n: (reply(n, Status.BAD_DATA * (n < 6)), 0))
    Link(line).write(RAM, 0, bytes(RAM.words))
    data = [size - 19 for size in line.sizes]
    assert data[:6] == [1024, 512, 256, 128, 64, 32]
    assert data[-2] > 200
    assert sum(data[5:]) == RAM.words


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda n: b"", "stopped answering"),
        (lambda n: b"\x7enoise\x7e", "too noisy"),
        (lambda n: b"no flag", "too noisy"),
        (lambda n: reply(n, Status.BAD_DATA), "too noisy"),
        (lambda n: reply(n, Status.REFUSED), "did not carry out"),
        (lambda n: reply(n, data=b"unasked"), "did not carry out"),
    ],
)
def test_retries_are_bounded(monkeypatch, answer, cause):
    line = Line(monkeypatch, lambda n: (answer(n), 0))
    with pytest.raises(BoardError, match=cause):
        Link(line).write(RAM, 0, b"x")
    assert line.now < link.PATIENCE + 2
    assert len(line.sizes) <= link.MAX_TRIES
