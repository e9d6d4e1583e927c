"""The board's RTL, through its pins."""

import itertools
import zlib
from dataclasses import replace

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from bittrue.golden.graph import Graph
from bittrue.rtlgen.board import protocol
from bittrue.rtlgen.board.design import Wiring, generate_board
from bittrue.rtlgen.board.protocol import (
    ESCAPE,
    FLAG,
    Command,
    Identity,
    Reply,
    Status,
    parse_reply,
    request,
)
from bittrue.rtlgen.descriptor import Store
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.synth.parts import find_part
from bittrue.tb.board.faults import Bit, Faults, Moment
from bittrue.tb.board.virtual import VirtualBoard
from bittrue.tb.dut.netlist import netlist_design
from support.raw_board import board_with_every_rom, connected, dense, plain_board, wait_until

BOARD = plain_board()
UNEVEN = Wiring(242_000, baud=9600)  # 25.2 cycles a bit, and a heartbeat within reach
HEARTBEAT, LINK_ERROR, RUNNING, LINK_BUSY = 1, 2, 4, 8
EVERY_BYTE = bytes(range(256))


@pytest.fixture
def host():
    with connected(BOARD) as host:
        host.ask(Command.HELLO)
        yield host


def flipped(frame, position):
    return frame[:position] + bytes([frame[position] ^ 0x80]) + frame[position + 1 :]


@pytest.mark.parametrize("seed", range(8))
def test_it_wakes_fresh_and_silent_from_any_state(seed):
    with connected(BOARD, seed=seed) as host:
        assert host.ask(Command.POLL) == Reply(protocol.VERSION, 1, Status.FRESH, 0, b"")
        assert host.ask(Command.HELLO).status == 0
        assert host.ask(Command.POLL).status == 0
        assert host.wrong_layers() == []


def test_identity(host):
    data = host.ask(Command.READ, protocol.IDENTITY, words=protocol.IDENTITY_BYTES).data
    assert Identity.from_bytes(data) == BOARD.identity


def test_rams_are_separate_and_a_write_keeps_to_its_range(host):
    random, rams = np.random.default_rng(0), (BOARD.input, BOARD.output, BOARD.activations)
    contents = [bytearray(random.bytes(ram.words)) for ram in rams]
    for ram, data in zip(rams, contents, strict=True):
        host.write(ram, bytes(data))
        host.write(ram, b"abc", first=5)
        data[5:8] = b"abc"
    for ram, data in zip(rams, contents, strict=True):
        assert host.read(ram) == data
        assert host.read(ram, ram.words - 1, 1) == data[-1:]
        assert host.read(ram, 3, 9, Command.CHECKSUM) == zlib.crc32(data[3:12])


@pytest.mark.parametrize("special", [*FLAG, *ESCAPE])
def test_escapes_in_every_field(host, special):
    host.write(BOARD.input, EVERY_BYTE)
    assert host.read(BOARD.input, 0, 256) == EVERY_BYTE
    assert host.exchange(request(special, Command.POLL)).sequence == special
    assert host.ask(special).status == Status.REFUSED
    assert host.ask(Command.READ, special).data == b"\0"  # no such memory
    assert host.read(BOARD.input, special, 1) == bytes([special])
    assert len(host.ask(Command.READ, protocol.INPUT, width=special + 1).data) == special + 1

    def with_special_crc(make):
        return next(n for n in itertools.count() if special in zlib.crc32(make(n)).to_bytes(4))

    first = with_special_crc(
        lambda n: bytes([1, Command.POLL, 0, *2 * n.to_bytes(3, "little"), 0, 0])
    )
    assert host.ask(Command.POLL, first=first).status == 0
    sequence = with_special_crc(lambda n: bytes([protocol.VERSION, n, 0, 0, 0, 0, 0]))
    assert host.exchange(request(sequence, Command.POLL)).sequence == sequence
    header = bytes([1, Command.WRITE, protocol.INPUT, 0, 0, 0, 1, 0, 0, 0, 0])
    header += zlib.crc32(header).to_bytes(4, "little")
    for before in (header, b""):  # a WRITE's second CRC, and then a reply's value
        data = with_special_crc(lambda n, before=before: before + n.to_bytes(2)).to_bytes(2)
        host.write(BOARD.input, data)
        assert host.read(BOARD.input, 0, 2, Command.CHECKSUM) == zlib.crc32(data)


def test_a_damaged_header_gets_no_reply_and_writes_nothing(host):
    before = host.read(BOARD.input)
    write = request(7, Command.WRITE, protocol.INPUT, words=4, data=b"abcd")
    for position in range(1, 16):
        silence = bytes(20)  # time for a reply to begin
        assert host.exchange(flipped(write, position) + silence + request(8, 1)).sequence == 8
    assert host.read(BOARD.input) == before


@pytest.mark.parametrize("position", [16, 19, 20, 23])
def test_damaged_data_is_reported_once(host, position):
    write = request(7, Command.WRITE, protocol.INPUT, words=4, data=b"abcd")
    assert host.exchange(flipped(write, position)).status == Status.BAD_DATA
    assert host.ask(Command.POLL).status == 0


def test_a_flag_restarts_a_request_cut_at_any_byte(host):
    write = request(*FLAG, Command.WRITE, protocol.INPUT, words=4, data=b"a\x7e\x7db")
    for length in range(len(write)):
        assert host.exchange(write[:length] + request(8, Command.POLL)).sequence == 8


def test_a_flag_ends_a_reply_or_a_checksum(host):
    for command, pause in itertools.product([Command.READ, Command.CHECKSUM], range(12)):
        endless = request(7, command, protocol.INPUT, words=protocol.MAX_WORDS)
        host.port.write(endless + bytes(pause) + request(8, Command.POLL))
        while not (reply := parse_reply(host.frame())):
            pass
        assert reply.sequence == 8


def test_memories_are_refused_while_it_runs_and_a_repeated_run_changes_nothing(host):
    before = host.read(BOARD.input)
    asked = [Command.RUN, Command.READ, Command.WRITE, Command.CHECKSUM, Command.RUN]
    # Sent together, with pauses, so that the host's own speed plays no part.
    host.port.write(b"".join(request(n, n, protocol.INPUT) + bytes(18) for n in asked))
    replies = [parse_reply(host.frame() + host.frame()) for _ in asked]
    busy, refused = Status.RUNNING, Status.RUNNING | Status.REFUSED
    assert [reply.status for reply in replies[:4]] == [busy, refused, refused, refused]
    assert not any(reply.data for reply in replies)
    wait_until(lambda: not host.virtual.panel.leds & RUNNING)
    assert host.ask(Command.POLL).value == BOARD.design.cycles
    assert host.virtual.panel.runs == 1
    assert host.read(BOARD.input) == before


def test_a_reply_that_says_finished_has_the_whole_count_wherever_the_run_ends(host):
    running, last = set(), BOARD.design.cycles // 80  # in bytes on the wire
    for pause in range(last - 24, last - 10):
        host.port.write(request(1, Command.RUN) + bytes(pause) + request(2, Command.POLL))
        _, reply = (parse_reply(host.frame() + host.frame()) for _ in range(2))
        assert reply.status == Status.RUNNING or reply.value == BOARD.design.cycles
        running.add(reply.status == Status.RUNNING)
        wait_until(lambda: not host.virtual.panel.leds & RUNNING)
    assert running == {False, True}


def test_hello_ends_a_run_at_any_point(host):
    for pause in range(16, 140, 31):
        host.port.write(request(1, Command.RUN) + bytes(pause) + request(2, Command.HELLO))
        assert [parse_reply(host.frame() + host.frame()).sequence for _ in range(2)] == [1, 2]
        assert host.ask(Command.POLL) == Reply(protocol.VERSION, 1, Status(0), 0, b"")
        assert host.wrong_layers() == []


def test_the_button_ends_a_run_and_is_reported():
    faults = Faults(reset=Moment("run", 2, BOARD.design.cycles // 2))
    with connected(BOARD, faults) as host:
        host.ask(Command.HELLO)
        assert host.run().status == 0
        host.ask(Command.RUN)
        wait_until(lambda: not host.virtual.panel.leds & RUNNING)
        assert host.ask(Command.POLL) == Reply(protocol.VERSION, 1, Status.FRESH, 0, b"")
        assert host.wrong_layers() == []


@pytest.mark.parametrize(
    "wiring",
    [
        Wiring(),
        Wiring(24_000_000, leds=2, leds_active_low=True, button_active_low=True),
        Wiring(75_000_000),
        UNEVEN,
    ],
    ids=lambda wiring: f"{wiring.clocks_per_bit} cycles a bit",
)
def test_dividers_with_the_clock_two_percent_off(wiring):
    board = plain_board(wiring)
    for error in (-0.02, 0, 0.02):
        with connected(board, Faults(clock_error=error)) as host:
            host.write(board.input, EVERY_BYTE)
            assert host.read(board.input, 0, 256) == EVERY_BYTE
            assert not host.virtual.panel.leds & LINK_ERROR
            assert host.run().value == board.design.cycles


def test_leds():
    with connected(plain_board(UNEVEN)) as host:

        def shows(led, lit):
            wait_until(lambda: bool(host.virtual.panel.leds & led) == lit)

        assert host.virtual.panel.leds == 0
        host.port.write(flipped(request(1, Command.POLL), 1) + FLAG)
        shows(LINK_ERROR, lit=True)
        shows(LINK_BUSY, lit=True)
        host.ask(Command.HELLO)
        shows(LINK_ERROR | LINK_BUSY, lit=False)
        host.ask(Command.RUN)
        assert host.virtual.panel.runs == 1
        shows(RUNNING, lit=False)
        while host.virtual.panel.cycles < 2**17:
            assert not host.virtual.panel.leds & HEARTBEAT or host.virtual.panel.cycles >= 2**17
            host.ask(Command.POLL)
        host.ask(Command.POLL)
        assert host.virtual.panel.leds & HEARTBEAT


@pytest.mark.parametrize("writable", [False, True])
def test_every_kind_of_rom(writable):
    board = board_with_every_rom(writable)
    kinds = {store.label for store in Store} - {"tables", "activations"}
    assert {rom.name for rom in board.roms} == kinds | {"tables, copy 0", "tables, copy 1"}
    with connected(board) as host:
        for rom in board.roms:
            if writable:
                host.write(rom, rom.contents)
            else:
                host.write(rom, bytes(byte ^ 1 for byte in rom.contents[: rom.width]))
        for rom in board.roms:
            words = min(rom.words, 300)
            assert host.read(rom, rom.words - words, words) == rom.contents[-words * rom.width :]
            assert host.read(rom, command=Command.CHECKSUM) == zlib.crc32(rom.contents), rom.name
        assert host.wrong_layers() == []
        if writable:
            weights = next(rom for rom in board.roms if rom.name == "weights")
            host.write(weights, bytes(len(weights.contents)))
            assert host.wrong_layers() == [1, 2, 3]


@pytest.mark.long
def test_the_netlist():
    board = generate_board(Graph.chain(dense(6, 5), dense(5, 3)), Options(lanes=1))
    how = find_part("ecp5-85k").family.simulation
    board = replace(board, design=netlist_design(board.design, how))
    with connected(board) as host:
        assert host.ask(Command.POLL).status == Status.FRESH
        assert [host.read(rom) for rom in board.roms] == [rom.contents for rom in board.roms]
        assert host.wrong_layers() == []
    stuck = VirtualBoard(board, Faults(stuck=Bit(board.input, 0, 0)))
    with pytest.raises(ExecutionError, match="there is no RAM at"), stuck:
        pass
