"""Benches of a board's serial link and shell. rtlgen/board/protocol.py is their specification."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from bittrue.mutation.benches.bench import Bench
from bittrue.mutation.benches.script import (
    HOST_DATA_BITS,
    MismatchError,
    Script,
    Trace,
    host,
    packed,
    require,
    when,
)
from bittrue.rtlgen.board import protocol
from bittrue.rtlgen.board.protocol import ESCAPE, FLAG, Command, Reply, Status

_IDENTITY = bytes(range(200, 232))[::-1]
_CYCLES = -1  # as a reply's value: those of the latest run, in which start_o was high until done


def _frame(byte: int) -> list[int]:
    """Return the start bit, the data from the lowest bit, and the stop bit."""
    return [0, *(byte >> n & 1 for n in range(8)), 1]


def _send(s: Script, data: bytes) -> None:
    for bit in (bit for byte in data for bit in _frame(byte)):
        s.tick(s.parameters["ClocksPerBit"], rx_i=bit)


def _received(line: Sequence[int], period: int) -> bytes:
    """Decode a serial line, on which every bit must last exactly one period."""
    data, cycle, idle = bytearray(), 0, [1] * 10 * period
    line = [*line, *idle, 0]
    while (cycle := line.index(0, cycle)) < len(line) - 1:
        data.append(packed(line[cycle + period : cycle + 9 * period : period], 1))
        if line[cycle : cycle + len(idle)] != [x for x in _frame(data[-1]) for _ in range(period)]:
            raise MismatchError(f"the byte that starts in cycle {cycle} is malformed")
        cycle += len(idle)
    return bytes(data)


def _reset(s: Script) -> None:
    s.tick(4, rx_i=1, rst_i=1)
    s.tick(2, rst_i=0)


def _crc32(s: Script) -> None:
    for length in range(40):
        data = s.random.randbytes(length)
        crc = zlib.crc32(data) ^ s.bits(1) << s.bits(5)
        s.pulse(clear_i=1, valid_i=s.bits(1))
        for place, byte in enumerate(whole := data + crc.to_bytes(4, "little")):
            s.expect(1, crc_o=zlib.crc32(whole[: place + 1]))
            s.pulse(valid_i=1, byte_i=byte)
            s.tick(s.bits(1))
        s.expect(1, sound_o=crc == zlib.crc32(data))
        s.tick(2)


def _uart_tx(s: Script) -> None:
    period = s.parameters["ClocksPerBit"]
    s.expect(tx_o=1)  # from configuration on
    s.pulse(rst_i=1)
    for _ in range(40):
        for _ in range(s.bits(2)):
            s.expect(tx_o=1, ready_o=1)
            s.tick(valid_i=0)
        s.expect(tx_o=1, ready_o=1)
        s.tick(valid_i=1, byte_i=(byte := s.bits(8)))
        for bit in _frame(byte):
            for _ in range(period):
                s.expect(tx_o=bit, ready_o=0)
                s.tick(valid_i=s.bits(1), byte_i=s.bits(8))


def _uart_rx(s: Script) -> None:
    period, wanted = s.parameters["ClocksPerBit"], []
    _reset(s)
    for _ in range(200):
        byte, kind = s.bits(8), s.random.choice(["clean", "noisy", "glitch", "unstopped", "reset"])
        if kind == "glitch":
            s.tick(s.random.randint(1, period // 2), rx_i=0)
            s.tick(period, rx_i=1)
        for place, bit in enumerate(_frame(byte)):
            bit &= kind != "unstopped" or place < 9
            for cycle in range(period):  # a noisy bit is right only in its middle
                noisy = kind == "noisy" and 0 < place < 9 and cycle != period // 2
                s.tick(rx_i=bit ^ noisy, rst_i=kind == "reset" and place == 9)
        if kind == "unstopped":  # a line that stays low starts nothing
            s.tick(s.bits(1) * 12 * period)
        s.tick(s.bits(1) + (kind == "unstopped"), rx_i=1, rst_i=0)
        wanted += [] if kind in ("unstopped", "reset") else [(byte,)]
    s.checks.append(
        lambda trace: require("bytes", when(trace("valid_o")[1:], trace("byte_o")[1:]), wanted)
    )


def _framing(s: Script) -> None:
    period = s.parameters["ClocksPerBit"]
    near = [None, None, *range(0x7C, 0x80), *range(0x5C, 0x60)]  # None is a flag
    items = [s.random.choice(near) if s.chance(0.6) else s.bits(8) for _ in range(80)]
    wire = b""
    _reset(s)
    _send(s, ESCAPE)  # which a reset forgets
    s.tick(period)
    s.pulse(rst_i=1)
    for item in [0, *items]:
        stuffed = FLAG if item is None else bytes([item])
        if item is not None and stuffed in (FLAG, ESCAPE):
            stuffed = ESCAPE + bytes([item ^ 0x20])
        wire += stuffed
        s.expect(ready_o=1)
        s.expect(1, ready_o=0)
        s.pulse(send_i=1, is_flag_i=item is None, byte_i=s.bits(8) if item is None else item)
        _send(s, stuffed)
        s.tick(4)

    def check(trace: Trace) -> None:
        flags, got, values = (trace(name)[1:] for name in ("got_flag_o", "got_byte_o", "byte_o"))
        events = when([a | b for a, b in zip(flags, got, strict=True)], got, values)
        require("items", [x if is_byte else None for is_byte, x in events], [0, *items])
        require("bytes sent", _received(trace("tx_o"), period), wire)

    s.checks.append(check)


class _Host:
    """Sends requests, waits as long as each reply can take, and checks the replies at the end."""

    def __init__(self, s: Script) -> None:
        self._script, self._replies = s, list[Reply]()
        s.checks.append(self._check)

    def ask(
        self,
        command: int,
        *where: int,
        data: bytes = b"",
        status: int = 0,
        value: int = 0,
        reply: bytes = b"",
    ) -> None:
        """With BAD_DATA in `status`, the data's CRC is sent wrong."""
        s, (memory, first, words, width) = self._script, (*where, *(0, 0, 1, 1)[len(where) :])
        sequence = s.bits(8)
        request = protocol.request(sequence, command, memory, first, words, width, data)
        if status & Status.BAD_DATA:
            request = request[:-2] + bytes([request[-2] & 63 ^ 1, request[-1] & 63])
        _send(s, request)
        self._replies.append(Reply(protocol.VERSION, sequence, Status(status), value, reply))
        summing = 14 * words * width * (command == Command.CHECKSUM)
        s.tick(summing + (17 + len(reply) * 9 // 8) * (10 * s.parameters["ClocksPerBit"] + 2))

    def _check(self, trace: Trace) -> None:
        frames = _received(trace("tx_o"), self._script.parameters["ClocksPerBit"]).split(FLAG)
        require("bytes between frames", [b"".join(frames[::2])], [b""])
        replies = list(self._replies)
        if counted := [n for n, each in enumerate(replies) if each.value == _CYCLES]:
            runs = [len(list(run)) - 1 for high, run in groupby(trace("start_o")[4:]) if high]
            for n, cycles in zip(counted, runs, strict=False):
                replies[n] = replace(replies[n], value=cycles)
        require("replies", [protocol.parse_reply(each) for each in frames[1::2]], replies)


def _contents(memory: int, first: int, words: int, width: int) -> bytes:
    """Return what bt_link_bench's memories hold."""
    places = ((word, byte) for word in range(first, first + words) for byte in range(width))
    return bytes((memory + word % 251 + 3 * byte + (byte >> 8)) % 256 for word, byte in places)


def _link(s: Script) -> None:
    link, runs, writes = _Host(s), [], []

    def write(memory: int, first: int, words: int, width: int, status: int = 0) -> None:
        data = (FLAG + ESCAPE + s.random.randbytes(words * width))[: words * width]
        link.ask(Command.WRITE, memory, first, words, width, data=data, status=status)
        for n, byte in enumerate(data):
            writes.append(
                (host(1 << memory & 2**24 - 1, first + n // width, n % width, byte), memory)
            )

    _reset(s)
    s.expect(busy_o=0, damaged_o=0, in_memory_o=0)
    link.ask(Command.POLL, status=Status.FRESH)
    link.ask(Command.RUN, 3, 9, status=Status.FRESH | Status.RUNNING)
    link.ask(Command.HELLO)
    for tag, starts in [(3, 1), (3, 0), (1, 1), (1, 0), (3, 1), (2, 1), (2, 0), (0, 1), (0, 1)]:
        s.set(cycles_i=(cycles := s.bits(32) | 2**31))
        passes = s.bits(23) | 2**23
        link.ask(Command.RUN, tag, passes, status=Status.RUNNING, value=cycles)
        runs += [(passes,)] * starts
    s.set(cycles_i=0, running_i=1)
    link.ask(Command.POLL, status=Status.RUNNING)
    for command in (Command.READ, Command.WRITE, Command.CHECKSUM):
        link.ask(command, status=Status.RUNNING | Status.REFUSED)
    link.ask(Command.HELLO)
    sent = 10 * s.parameters["ClocksPerBit"] * len(protocol.request(0, Command.POLL))
    s.set(sent + 60, running_i=0)  # the run ends during the reply, which keeps its status
    link.ask(Command.POLL, status=Status.RUNNING)
    for unknown in (len(Command), 128 | Command.POLL):
        link.ask(unknown, status=Status.REFUSED)
    for where in [(0, 0, 1, 1), (23, 2**24 - 20, 20, 1), (200, 2**23 - 1, 2, 3), (5, 7, 1, 258)]:
        write(*where)
        link.ask(Command.READ, *where, reply=_contents(*where))
        link.ask(Command.CHECKSUM, *where, value=zlib.crc32(_contents(*where)))
    s.set(host_waits_i=1)  # the reply is held back
    link.ask(Command.READ, 4, reply=_contents(4, 0, 1, 1))
    s.expect(busy_o=1)
    s.tick(200 * s.parameters["ClocksPerBit"], host_waits_i=0)
    s.expect(busy_o=0, damaged_o=0, in_memory_o=0)

    write(2, 3, 2, 2, Status.BAD_DATA)
    s.expect(damaged_o=1)
    link.ask(Command.HELLO)
    s.expect(damaged_o=0)
    _send(s, protocol.request(0, Command.WRITE)[:9])  # the next flag abandons it
    s.expect(busy_o=1)
    link.ask(Command.POLL)
    for command in (Command.HELLO, Command.RUN):  # with a wrong CRC, they do nothing
        _send(s, FLAG + b"\1" + protocol.request(0, command)[2:])
        s.tick(100)
        s.expect(damaged_o=1, busy_o=0)
    link.ask(Command.POLL)

    def check(trace: Trace) -> None:
        requests = trace("host_o")[4:]
        written = when(
            [each >> HOST_DATA_BITS & 1 for each in requests], requests, trace("memory_o")[4:]
        )
        require("writes", written, writes)
        require("runs", when(trace("run_o")[1:], trace("passes_o")[1:]), [(9,), *runs])
        require("greetings", when(trace("hello_o")[1:]), [()] * 3)
        idle = when([not each for each in trace("in_memory_o")[4:]], requests)
        require("selects when idle", [any(each >= host(1) for (each,) in idle)], [False])

    s.checks.append(check)


def _shell(s: Script) -> None:
    link, given, made = _Host(s), *(s.parameters[each] for each in ("InputBytes", "OutputBytes"))
    s.expect(core_rst_o=1)  # from configuration on
    _reset(s)
    released = s.now - 2
    s.set(host_byte_i=0xA5)
    link.ask(Command.READ, 15, status=Status.FRESH, reply=b"\xa5")
    link.ask(Command.HELLO)
    link.ask(Command.READ, protocol.IDENTITY, 0, len(_IDENTITY), reply=_IDENTITY)
    for passes in (2**23 + 5, 0):
        inputs, outputs = (bytes(s.bits(7) | n % 2 << 7 for n in range(k)) for k in (given, made))
        link.ask(Command.WRITE, protocol.INPUT, 0, given, data=inputs)
        link.ask(Command.RUN, 0, passes, status=Status.RUNNING)
        s.expect(start_o=1, passes_o=passes, core_rst_o=0)
        for n, byte in enumerate(inputs):
            s.expect(1, in_byte_o=byte)
            s.pulse(in_ready_i=1, in_last_i=n == given - 1)
        for byte in outputs:
            s.pulse(out_valid_i=1, out_byte_i=byte)
            s.tick(s.bits(1))
        s.tick(2, done_i=1)
        s.expect(start_o=0)
        s.set(done_i=0)
        link.ask(Command.HELLO, value=_CYCLES)
        link.ask(Command.READ, protocol.OUTPUT, 0, made, reply=outputs)
        link.ask(Command.READ, protocol.INPUT, 0, given, reply=inputs)

    def check(trace: Trace) -> None:
        leds, half = trace("leds_o")[released:], 1 << (s.parameters["ClockHz"] - 1).bit_length() - 1
        require("the heartbeat", [x & 1 for x in leds], [n // half % 2 for n in range(len(leds))])
        require("the LEDs that were lit", sorted({x >> 1 for x in leds}), [0, 2, 4, 6])

    s.checks.append(check)


def _runner(s: Script) -> None:
    s.pulse(rst_i=1)
    s.expect(running_o=0, cycles_o=0)
    for cycles in (1, 2, 300):
        s.pulse(run_i=1, passes_i=(passes := s.bits(24) | 2**23))
        for n in range(cycles):
            s.expect(running_o=1, start_o=1, passes_o=passes, cycles_o=n)
            s.pulse(run_i=s.bits(1))
        s.expect(1, running_o=1, start_o=0)
        s.tick(2, done_i=1, run_i=1)
        s.tick(2, done_i=0, run_i=0)
        s.expect(running_o=0, start_o=0, cycles_o=cycles)


def _trace_memory(s: Script) -> None:
    size, depth = s.parameters["Bytes"], s.parameters["Depth"]
    words = [bytearray(s.random.randbytes(size)) for _ in range(depth)]
    for address, word in enumerate(words):
        s.pulse(write_i=1, address_i=address, word_i=packed(word))
    for _ in range(200):
        address, byte = s.random.randrange(depth), s.random.randrange(size)
        s.tick(3, selected_i=1, host_i=host(0, address, byte), write_i=s.bits(1))
        s.expect(host_byte_o=words[address][byte])
        words[address][byte] = s.bits(8)
        s.tick(host_i=host(0, address, byte, words[address][byte]))
        s.set(selected_i=0, write_i=0, address_i=(address := s.random.randrange(depth)))
        s.pulse(read_i=1)
        s.tick(2, address_i=s.random.randrange(depth))
        s.expect(word_o=packed(words[address]), host_byte_o=0)


_SERIAL = {"ClocksPerBit": 4, "Version": protocol.VERSION}
_SIZES = {"ClockHz": 1000, "InputBytes": 7, "OutputBytes": 12, "Identity": packed(_IDENTITY)}
BENCHES = [
    Bench("bt_crc32", _crc32),
    *(Bench("bt_uart_tx", _uart_tx, {"ClocksPerBit": period}) for period in (8, 5)),
    *(Bench("bt_uart_rx", _uart_rx, {"ClocksPerBit": period}) for period in (16, 7)),
    Bench("bt_framing", _framing, {"ClocksPerBit": 5}),
    Bench("bt_link", _link, _SERIAL),
    Bench("bt_shell", _shell, _SERIAL | _SIZES),
    Bench("bt_runner", _runner),
    Bench("bt_trace_memory", _trace_memory, {"Bytes": 3, "Depth": 6}),
]
