"""The virtual board itself: its cable, its process, and each fault that it can have."""

import os
import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import pytest
import serial

from bittrue.errors import ExecutionError, InputError
from bittrue.rtlgen.board.design import Wiring
from bittrue.rtlgen.board.protocol import INPUT, Command, Status, request
from bittrue.tb.board.faults import Bit, Edit, Faults, Moment, Noise
from bittrue.tb.board.virtual import VirtualBoard
from support.bringup import never_finishes, wrong_layer
from support.raw_board import board_with_every_rom, connected, plain_board, wait_until

BOARD = plain_board()
WEIGHTS = next(rom for rom in BOARD.roms if rom.name == "weights")
POLL = request(1, Command.POLL)


def test_rams_start_random_from_the_seed():
    def contents(seed):
        with connected(BOARD, seed=seed) as host:
            return host.read(BOARD.activations)

    assert contents(1) == contents(1) != contents(2)


def test_the_rate_is_the_hosts_and_the_port_can_be_reopened():
    with connected(BOARD, baud=115_200) as host:
        host.port.write(POLL)
        wait_until(lambda: host.virtual.panel.cycles > 20_000)
        assert not host.port.in_waiting
        host.port.close()
        host.port.baudrate = 1_020_000
        host.port.open()
        assert host.ask(Command.POLL).status == Status.FRESH


def test_a_clock_far_off_needs_a_rate_as_far_off():
    with connected(BOARD, Faults(clock_error=0.5), baud=1_500_000) as host:
        assert host.ask(Command.POLL).status == Status.FRESH


def test_noise_at_given_bytes_to_the_host():
    with connected(BOARD) as host:
        host.port.write(POLL)
        clean = host.port.read(13)
    faults = Faults(to_host=Noise(drop_at=(1,), double_at=(2, 3), flip_at=(12,)))
    with connected(BOARD, faults) as host:
        host.port.write(POLL)
        got = host.port.read(14)
        assert got[:-1] == bytes(clean[n] for n in (0, 2, 2, 3, 3, *range(4, 12)))
        assert (got[-1] ^ clean[-1]).bit_count() == 1
        assert host.virtual.panel.damaged == 4


@pytest.mark.parametrize("kind", ["drop_at", "double_at", "flip_at"])
def test_noise_at_a_given_byte_to_the_board(kind):
    with connected(BOARD, Faults(to_board=Noise(**{kind: (17,)}))) as host:
        write = request(1, Command.WRITE, INPUT, words=4, data=b"abcd")
        assert host.exchange(write + b"\0").status & Status.BAD_DATA
        got = host.read(BOARD.input, 0, 3)
    flips = [bytes([97, 98 ^ 1 << n, 99]) for n in range(8)]
    assert got in {"drop_at": [b"acd"], "double_at": [b"abb"], "flip_at": flips}[kind]


@pytest.mark.parametrize("kind", ["drop", "double", "flip"])
def test_noise_by_rate_follows_the_seed(kind):
    def damaged(seed):
        faults = Faults(to_board=Noise(**{kind: 0.1}), unplug=Moment("byte in", 2000))
        with connected(BOARD, faults, seed) as host:
            host.port.write(bytes(3000))
            wait_until(lambda: not Path(host.virtual.port).exists())
            return host.virtual.panel.damaged

    counts = [damaged(seed) for seed in (1, 1, 2, 3)]
    assert counts[0] == counts[1]
    assert len(set(counts)) > 1
    assert all(140 < count < 290 for count in counts)


@pytest.mark.parametrize("moment", [Moment("run", 1, 5000), Moment("byte out", 20)])
def test_an_unplugged_port_fails(moment):
    with connected(BOARD, Faults(unplug=moment)) as host:
        host.ask(Command.POLL)
        with pytest.raises(serial.SerialException):
            host.run()


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize(
    "ram", [BOARD.input, BOARD.output, BOARD.activations], ids=lambda m: m.name
)
def test_a_stuck_bit(ram, value):
    with connected(BOARD, Faults(stuck=Bit(ram, 7, 5), stuck_at=value)) as host:
        for fill in (0, 255):
            expected = bytearray([fill] * ram.words)
            host.write(ram, bytes(expected))
            expected[7] = fill & ~32 | value << 5
            assert host.read(ram) == expected


def test_a_flipped_bit_in_each_rom():
    board = board_with_every_rom(writable=False)
    for rom in board.roms:
        with connected(board, Faults(flipped=Bit(rom, rom.words - 1, 3))) as host:
            expected = bytearray(rom.contents[-rom.width :])
            expected[0] ^= 8
            assert host.read(rom, rom.words - 1, 1) == expected


def test_a_wrong_layer_that_no_memory_shows():
    with connected(BOARD, Faults(edits=(wrong_layer(BOARD, 1),))) as host:
        assert host.read(WEIGHTS, command=Command.CHECKSUM) == zlib.crc32(WEIGHTS.contents)
        assert host.wrong_layers() == [1, 2]


def test_a_core_that_never_finishes():
    with connected(BOARD, Faults(edits=(never_finishes(),))) as host:
        host.ask(Command.RUN)
        wait_until(lambda: host.virtual.panel.cycles > BOARD.design.cycle_limit + 9000)
        reply = host.ask(Command.POLL)
        assert reply.status & Status.RUNNING
        assert reply.value > BOARD.design.cycle_limit


def test_a_failed_assertion_is_reported():
    descriptors = BOARD.roms[0]
    faults = Faults(flipped=Bit(descriptors, 2, 0))  # is_last
    with (
        pytest.raises(ExecutionError, match=r"stopped: bt_core_checks.*fetched descriptor 3 of 3"),
        connected(BOARD, faults) as host,
    ):
        host.run()


def test_faults_that_cannot_be():
    writable = board_with_every_rom(writable=True)
    for board, faults, message in [
        (BOARD, Faults(stuck=Bit(WEIGHTS, 0, 0)), "must be in a RAM"),
        (writable, Faults(flipped=Bit(writable.roms[1], 0, 0)), "no image of the weights"),
        (BOARD, Faults(edits=(Edit("bt_core.sv", "absent", ""),)), "0 times, not once"),
        (plain_board(Wiring(leds=2)), Faults(reset=Moment("run", 1)), "third LED"),
        (replace(BOARD, wiring=Wiring(pll="bt_pll_ecp5")), None, "cannot simulate the PLL"),
    ]:
        with pytest.raises(InputError, match=message):
            VirtualBoard(board, faults)
    with pytest.raises(InputError, match="has no bit 8 of word 0"):
        Bit(BOARD.input, 0, 8)


def test_it_dies_with_its_parent():
    script = """
from support.raw_board import connected, plain_board
with connected(plain_board()) as host:
    print(host.virtual.port, flush=True)
    input()
"""
    with (
        subprocess.Popen(
            [sys.executable, "-c", script],
            env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as parent,
        serial.Serial(parent.stdout.readline().strip(), timeout=20) as port,
    ):
        parent.kill()
        with pytest.raises(serial.SerialException):
            port.read()
