"""Register maps: the bench is the bus master, and writes, starts, polls and reads."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from bittrue.errors import InputError
from bittrue.tb.interfaces.address_map import byte_mask, place
from bittrue.tb.interfaces.base import FOREVER, Binder, Interface, Keys, Sample, Signal
from bittrue.tb.interfaces.handshake import Receiver, Sender, beat
from bittrue.tb.interfaces.pace import EAGER, Pauses
from bittrue.tb.messages import DesignError

_POLL_SHARE = 8  # the gap between polls is the run's length so far, divided by this
_POLL_GRACE = 1000  # extra cycles for a poll, so that a hang is not blamed on the bus
_MOST_IN_FLIGHT = 16  # requests on AXI4-Lite
_UNASKED = "answered a request that was not made"


class _Write(NamedTuple):
    address: int
    value: int
    strobes: int = -1


class RegisterKeys(Keys, frozen=True, kw_only=True):
    carries: dict[str, int] = {}  # noqa: RUF012 - msgspec copies it
    setup: tuple[tuple[int, int], ...] = ()  # addresses and values, written before each run
    start: tuple[int, int] | None = None
    done: tuple[int, int] | None = None  # an address, and the bits to wait for
    word_addresses: bool = False
    byte_writes: bool = False  # the design honours byte strobes, which are optional in AXI4-Lite


class Registers(Interface):
    keys = RegisterKeys
    _write_ports: ClassVar[tuple[str, str]] = ("address", "write_data")
    _read_ports: ClassVar[tuple[str, str]] = ("address", "read_data")

    def __init__(self, keys: RegisterKeys, binder: Binder) -> None:
        self._keys, self.controls = keys, keys.done is not None
        self._pins = pins = binder.pins(self.signals)
        (write_at, written), (read_at, read) = (
            (pins[address], pins[data]) for address, data in (self._write_ports, self._read_ports)
        )
        if written.bits != read.bits or read.bits % 8:
            raise InputError(f"{written.name} and {read.name} must be equally many whole bytes")
        self._bytes = read.bits // 8
        self._step = 1 if keys.word_addresses else self._bytes
        if keys.byte_writes and not (pins.get("strobe") or pins.get("wstrb")):
            raise InputError("byte_writes needs a port for the byte strobes")
        ports = {False: (write_at, written), True: (read_at, read)}
        self._placed = place(keys.carries, binder, ports, self._step)
        self.needs_control = any(field.is_output for _, field in self._placed)
        for address, value in (*keys.setup, *filter(None, (keys.start, keys.done))):
            if not (0 <= address <= write_at.ones and 0 <= value <= written.ones):
                raise InputError(f"[{address:#x}, {value:#x}] does not fit the bus")
        if keys.done and not keys.done[1]:
            raise InputError("done needs a bit to wait for")

    async def _write(self, writes: Sequence[_Write]) -> None:
        raise NotImplementedError

    async def _read(self, reads: Sequence[tuple[int, int]]) -> list[int]:
        """Read registers. Each read is an address, and a mask of the bits that are needed."""
        raise NotImplementedError

    async def load(self, samples: Sequence[Sample]) -> None:
        await self._write([_Write(*each) for each in self._keys.setup])
        for at, field in (each for each in self._placed if not each[1].is_output):
            words = enumerate(field.pack(samples[0][field.name]), at)
            await self._write([part for n, word in words for part in self._parts(n, word)])

    def _parts(self, place: int, word: int) -> Iterator[_Write]:
        """Write a word whole, or in two parts with noise in the bytes that are not strobed."""
        address, rng, size = place * self._step, self.bench.rng, self._bytes
        if not self._keys.byte_writes or self.bench.pace is EAGER:
            yield _Write(address, word)
            return
        first = rng.getrandbits(size)
        for strobes in (first, ~first):
            noise = rng.getrandbits(8 * size) & ~byte_mask(strobes, size)
            yield _Write(address, word ^ noise, strobes)

    async def start(self, samples: Sequence[Sample]) -> None:
        if self._keys.start:
            await self._write([_Write(*self._keys.start)])

    async def finish(self) -> None:
        if not self._keys.done:
            return
        (address, bits), bench, began = self._keys.done, self.bench, self.bench.now
        while True:
            bench.allow(grace := _POLL_GRACE + (bench.now - began) // _POLL_SHARE)
            if await self._read([(address, bits)]) == [bits]:
                break
            bench.allow(-grace)
            bench.check_limit(
                f"no done {bench.now - began} cycles after start, as the bits {bits:#x} at "
                f"{address:#x} were never set: check `start` and `done` too"
            )
            await bench.wait((bench.now - began) // _POLL_SHARE, allowed=False)
        bench.signal_done()

    async def collect(self) -> Sequence[Sample]:
        sample = {}
        for at, field in (each for each in self._placed if each[1].is_output):
            reads = [(n * self._step, mask) for n, mask in enumerate(field.masks, at)]
            sample[field.name] = field.unpack(await self._read(reads))
        return [sample]


class AxiLite(Registers):
    title = "AXI4-Lite"
    signals: ClassVar[Mapping[str, Signal]] = {
        **{n: Signal("input", n) for n in ("awvalid", "wvalid", "bready", "arvalid", "rready")},
        **{n: Signal("output", n) for n in ("awready", "wready", "bvalid", "arready", "rvalid")},
        **{n: Signal("input", n, 0) for n in ("awaddr", "wdata", "araddr")},
        "rdata": Signal("output", "rdata", 0),
        **{n: Signal("input", n, 0, optional=True) for n in ("wstrb", "awprot", "arprot")},
        **{n: Signal("output", n, 2, optional=True) for n in ("bresp", "rresp")},
    }
    _write_ports, _read_ports = ("awaddr", "wdata"), ("araddr", "rdata")

    def __init__(self, keys: RegisterKeys, binder: Binder) -> None:
        super().__init__(keys, binder)
        p = self._pins
        self._aw = Sender(p["awvalid"], p["awready"], [p["awaddr"], p["awprot"]])
        self._w = Sender(p["wvalid"], p["wready"], [p["wdata"], p["wstrb"]])
        self._ar = Sender(p["arvalid"], p["arready"], [p["araddr"], p["arprot"]])
        self._b = Receiver(p["bvalid"], p["bready"], [p["bresp"]], _UNASKED)
        self._r = Receiver(p["rvalid"], p["rready"], [p["rdata"], p["rresp"]], _UNASKED)

    def reset(self) -> None:
        self._open: Receiver | None = None
        self._senders: Sequence[Sender] = ()
        self._requests: Sequence[tuple[int, int]] = ()  # each address, and the bits to read
        self._values: list[int] = []  # one for each response so far
        for sender in (self._aw, self._w, self._ar):
            sender.reset(self.bench)
        for receiver in (self._b, self._r):
            receiver.reset(self.bench, self._take, partial(self._is_due, receiver))

    def _is_due(self, receiver: Receiver) -> bool:
        """A response comes only after the cycle that completes its request."""
        return self._open is receiver and all(s.sent > len(self._values) for s in self._senders)

    def _take(self) -> None:
        address, needed = self._requests[len(self._values)]
        response = self._pins["rresp" if self._open is self._r else "bresp"]
        if code := response.read():
            raise DesignError(f"answered {response.name} = {code} at address {address:#x}")
        self._values.append(self._pins["rdata"].read(needed))

    def edge(self) -> int:
        return min([end.edge() for end in (self._b, self._r, self._aw, self._w, self._ar)])

    async def _transfer(
        self, requests: Sequence[tuple[int, int]], beats: Mapping[Sender, list[int]], end: Receiver
    ) -> list[int]:
        """Issue requests and return their responses. Under stalls, several are in flight."""
        values: list[int] = []
        size = 1 if self.bench.pace is EAGER else _MOST_IN_FLIGHT
        for first in range(0, len(requests), size):
            self._open, self._senders = end, list(beats)
            self._requests, self._values = requests[first : first + size], []
            end.begin(may_stop=False)
            for sender, own in beats.items():
                sender.hold_back()
                sender.send((each, size > 1) for each in own[first : first + size])
            await self.bench.until(lambda: len(self._values) == len(self._requests), self._owed)
            values += self._values
        return values

    def _owed(self) -> str:
        assert self._open
        count, name = len(self._values), self._open.valid.name
        if self._requests[1:]:
            return f"{name} answered {count} of {len(self._requests)} requests in a row"
        return f"no {name} for address {self._requests[count][0]:#x}"

    async def _write(self, writes: Sequence[_Write]) -> None:
        p = self._pins
        addresses = [beat((p["awaddr"], each.address)) for each in writes]
        data = [beat((p["wdata"], each.value), (p["wstrb"], each.strobes)) for each in writes]
        requests = [(each.address, 0) for each in writes]
        await self._transfer(requests, {self._aw: addresses, self._w: data}, self._b)

    async def _read(self, reads: Sequence[tuple[int, int]]) -> list[int]:
        addresses = [beat((self._pins["araddr"], address)) for address, _ in reads]
        return await self._transfer(reads, {self._ar: addresses}, self._r)


class _SharedBus(Registers):
    """A bus with one address, on which the master waits for the slave to end each transfer."""

    _selects: ClassVar[tuple[str, ...]]
    _read_strobes: ClassVar[int]
    _payload: ClassVar[tuple[str, ...]] = ("address", "write", "write_data", "strobe", "protection")

    def reset(self) -> None:
        self._idle()

    def _idle(self) -> None:
        for role, pin in self._pins.items():
            if role in self._payload:
                pin.scramble(self.bench.rng)
            elif role in self._selects:
                pin.set(0)

    async def _write(self, writes: Sequence[_Write]) -> None:
        for each in writes:
            await self._transfer(each.address, each, 0)

    async def _read(self, reads: Sequence[tuple[int, int]]) -> list[int]:
        return [await self._transfer(address, None, needed) for address, needed in reads]

    async def _transfer(self, address: int, write: _Write | None, needed: int) -> int:
        await self.bench.wait(Pauses(self.bench.rng).next(self.bench.pace.source))
        pins = self._pins
        pins["address"].set(address)
        pins["write"].set(write is not None)
        pins["strobe"].set(write.strobes if write else self._read_strobes)
        if write:
            pins["write_data"].set(write.value)
        await self._access(f"no answer for address {address:#x}")
        if pins["error"].read():
            raise DesignError(f"raised {pins['error'].name} at address {address:#x}")
        result = pins["read_data"].read(needed)
        self._idle()
        if self.bench.pace is not EAGER:
            self._drive_decoy(address)
        return result

    def _drive_decoy(self, address: int) -> None:
        """Drive a write to the last address without its select, which the design must ignore."""
        if self.bench.rng.getrandbits(1):
            for role, value in (("address", address), ("write", 1), ("strobe", -1)):
                self._pins[role].set(value)

    async def _access(self, missing: str) -> None:
        raise NotImplementedError


class Apb(_SharedBus):
    title = "APB"
    signals: ClassVar[Mapping[str, Signal]] = {
        "select": Signal("input", "psel"),
        "enable": Signal("input", "penable"),
        "write": Signal("input", "pwrite"),
        "address": Signal("input", "paddr", 0),
        "write_data": Signal("input", "pwdata", 0),
        "read_data": Signal("output", "prdata", 0),
        "strobe": Signal("input", "pstrb", 0, optional=True),
        "protection": Signal("input", "pprot", 0, optional=True),
        "ready": Signal("output", "pready", optional=True),
        "error": Signal("output", "pslverr", optional=True),
    }
    _selects, _read_strobes = ("select",), 0
    # PENABLE is shared, so it may toggle while unselected.
    _payload = (*_SharedBus._payload, "enable")

    async def _access(self, missing: str) -> None:
        pins, ready = self._pins, self._pins["ready"].watch()
        for role, value in (("select", 1), ("enable", 0), ("protection", 0)):
            pins[role].set(value)
        await self.bench.wait(1, allowed=False)
        pins["enable"].set(1)
        await self.bench.wait(1, allowed=False)
        await self.bench.until(lambda: not ready or ready.read(), lambda: missing)


class Wishbone(_SharedBus):
    """Classic cycles, or pipelined ones if the design has STALL."""

    title = "Wishbone"
    signals: ClassVar[Mapping[str, Signal]] = {
        "cycle": Signal("input", "cyc"),
        "request": Signal("input", "stb"),
        "write": Signal("input", "we"),
        "address": Signal("input", "adr addr", 0),
        "write_data": Signal("input", "dat data dat_w wdata", 0),
        "read_data": Signal("output", "dat data dat_r rdata", 0),
        "strobe": Signal("input", "sel", 0, optional=True),
        "ack": Signal("output", "ack"),
        "stall": Signal("output", "stall", optional=True),
        "error": Signal("output", "err", optional=True),
    }
    _selects, _read_strobes = ("cycle", "request"), -1

    def reset(self) -> None:
        super().reset()
        self._active = False
        self._pins["ack"].watch()

    def _drive_decoy(self, address: int) -> None:
        super()._drive_decoy(address)
        # Only both together start a transfer.
        self._pins[self.bench.rng.choice(self._selects)].set(1)

    def edge(self) -> int:
        ack, stall = self._pins["ack"], self._pins["stall"]
        if not self._active and ack.read():
            raise DesignError(f"raised {ack.name} outside a bus cycle")
        if self._active and stall and not stall.read():
            self._pins["request"].set(0)
        return FOREVER

    async def _access(self, missing: str) -> None:
        pins, self._active = self._pins, True
        for role in self._selects:
            pins[role].set(1)
        ack, error, _ = pins["ack"], pins["error"].watch(), pins["stall"].watch()
        await self.bench.wait(1, allowed=False)
        await self.bench.until(lambda: ack.read() or error.read(), lambda: missing)
        self._active = False
