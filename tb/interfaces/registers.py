"""Register maps: the bench is the bus master, and writes, starts, polls and reads."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

from bittrue.errors import InputError
from bittrue.tb.interfaces.address_map import place
from bittrue.tb.interfaces.base import FOREVER, Binder, Interface, Keys, Sample, Signal
from bittrue.tb.interfaces.handshake import Receiver, Sender, beat
from bittrue.tb.interfaces.pace import Pauses
from bittrue.tb.messages import DesignError

_POLL_SHARE = 8  # a long run is polled at this fraction of its time so far


class RegisterKeys(Keys, frozen=True, kw_only=True):
    carries: dict[str, int] = {}  # noqa: RUF012 - msgspec copies it
    setup: tuple[tuple[int, int], ...] = ()  # addresses and values, written before each run
    start: tuple[int, int] | None = None
    done: tuple[int, int] | None = None  # an address, and the bits to wait for
    word_addresses: bool = False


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
        self._step = 1 if keys.word_addresses else read.bits // 8
        ports = {False: (write_at, written), True: (read_at, read)}
        self._placed = place(keys.carries, binder, ports, self._step)
        self.needs_control = any(field.is_output for _, field in self._placed)
        for address, value in (*keys.setup, *filter(None, (keys.start, keys.done))):
            if not (0 <= address <= write_at.ones and 0 <= value <= written.ones):
                raise InputError(f"[{address:#x}, {value:#x}] does not fit the bus")
        if keys.done and not keys.done[1]:
            raise InputError("done needs a bit to wait for")

    async def _write(self, address: int, value: int) -> None:
        raise NotImplementedError

    async def _read(self, address: int, needed: int) -> int:
        raise NotImplementedError

    async def load(self, samples: Sequence[Sample]) -> None:
        for address, value in self._keys.setup:
            await self._write(address, value)
        for at, field in self._placed:
            for n, word in enumerate(() if field.is_output else field.pack(samples[0][field.name])):
                await self._write((at + n) * self._step, word)

    async def start(self, samples: Sequence[Sample]) -> None:
        if self._keys.start:
            await self._write(*self._keys.start)

    async def finish(self) -> None:
        if self._keys.done:
            (address, bits), bench, began = self._keys.done, self.bench, self.bench.now
            while await self._read(address, bits) != bits:
                bench.check_limit(f"no done at {address:#x} {bench.now - began} cycles after start")
                await bench.wait((bench.now - began) // _POLL_SHARE, allowed=False)
            bench.signal_done()

    async def collect(self) -> Sequence[Sample]:
        sample = {}
        for at, field in (each for each in self._placed if each[1].is_output):
            masks = enumerate(field.masks, at)
            sample[field.name] = field.unpack(
                [await self._read(n * self._step, m) for n, m in masks]
            )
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
        self._b = Receiver(p["bvalid"], p["bready"], [p["bresp"]])
        self._r = Receiver(p["rvalid"], p["rready"], [p["rdata"], p["rresp"]])

    def reset(self) -> None:
        self._open: Receiver | None = None
        self._address = self._needed = self._value = 0
        for sender in (self._aw, self._w, self._ar):
            sender.reset(self.bench)
        for receiver in (self._b, self._r):
            receiver.reset(self.bench, self._take, partial(self._is_due, receiver))

    def _is_due(self, receiver: Receiver) -> bool:
        """A response comes only after the cycle that completes its request."""
        return self._open is receiver and not (self._aw.queue or self._w.queue or self._ar.queue)

    def _take(self) -> None:
        response = self._pins["rresp" if self._open is self._r else "bresp"]
        if code := response.read():
            raise DesignError(f"answered {response.name} = {code} at address {self._address:#x}")
        self._value, self._open = self._pins["rdata"].read(self._needed), None

    def edge(self) -> int:
        return min([end.edge() for end in (self._b, self._r, self._aw, self._w, self._ar)])

    async def _transfer(self, requests: Mapping[Sender, int], response: Receiver) -> None:
        self._open = response
        response.begin(may_stop=False)
        for sender, value in requests.items():
            sender.hold_back()
            sender.send([(value, False)])
        await self.bench.until(
            lambda: self._open is None,
            lambda: f"no {response.valid.name} for address {self._address:#x}",
        )

    async def _write(self, address: int, value: int) -> None:
        p, self._address, self._needed = self._pins, address, 0
        data = beat((p["wdata"], value), (p["wstrb"], -1))
        await self._transfer({self._aw: beat((p["awaddr"], address)), self._w: data}, self._b)

    async def _read(self, address: int, needed: int) -> int:
        self._address, self._needed = address, needed
        await self._transfer({self._ar: beat((self._pins["araddr"], address))}, self._r)
        return self._value


class _SharedBus(Registers):
    """A bus with one address, on which the master waits for the slave to end each transfer."""

    _selects: ClassVar[tuple[str, ...]]
    _payload: ClassVar[tuple[str, ...]] = ("address", "write", "write_data", "strobe", "protection")

    def reset(self) -> None:
        self._idle()

    def _idle(self) -> None:
        for role, pin in self._pins.items():
            if role in self._payload:
                pin.scramble(self.bench.rng)
            elif role in self._selects:
                pin.set(0)

    async def _write(self, address: int, value: int) -> None:
        await self._transfer(address, value, 0)

    async def _read(self, address: int, needed: int) -> int:
        return await self._transfer(address, None, needed)

    async def _transfer(self, address: int, value: int | None, needed: int) -> int:
        await self.bench.wait(Pauses(self.bench.rng).next(self.bench.pace.source))
        pins = self._pins
        pins["address"].set(address)
        pins["write"].set(value is not None)
        if value is not None:
            pins["write_data"].set(value)
        await self._access(value is not None, f"no answer for address {address:#x}")
        if pins["error"].read():
            raise DesignError(f"raised {pins['error'].name} at address {address:#x}")
        result = pins["read_data"].read(needed)
        self._idle()
        return result

    async def _access(self, writing: bool, missing: str) -> None:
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
    _selects = ("select",)
    _payload = (*_SharedBus._payload, "enable")  # which the other slaves share

    async def _access(self, writing: bool, missing: str) -> None:
        pins, ready = self._pins, self._pins["ready"].watch()
        for role, value in (("select", 1), ("enable", 0), ("protection", 0), ("strobe", -writing)):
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
    _selects = ("cycle", "request")

    def reset(self) -> None:
        super().reset()
        self._active = False
        self._pins["ack"].watch()

    def edge(self) -> int:
        ack, stall = self._pins["ack"], self._pins["stall"]
        if not self._active and ack.read():
            raise DesignError(f"raised {ack.name} outside a bus cycle")
        if self._active and stall and not stall.read():
            self._pins["request"].set(0)
        return FOREVER

    async def _access(self, writing: bool, missing: str) -> None:
        pins, self._active = self._pins, True
        for role in ("cycle", "request", "strobe"):
            pins[role].set(-1)
        ack, error, _ = pins["ack"], pins["error"].watch(), pins["stall"].watch()
        await self.bench.wait(1, allowed=False)
        await self.bench.until(lambda: ack.read() or error.read(), lambda: missing)
        self._active = False
