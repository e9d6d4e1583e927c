"""A memory behind the design's AXI4 master. It answers in order, after random delays."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from bittrue.errors import InputError
from bittrue.tb.interfaces.address_map import Written, byte_mask, place
from bittrue.tb.interfaces.base import Binder, Interface, Keys, Sample, Signal
from bittrue.tb.interfaces.handshake import Receiver, Sender, beat
from bittrue.tb.interfaces.pace import EAGER
from bittrue.tb.interfaces.wires import Pin
from bittrue.tb.messages import DesignError

_FIXED, _INCREMENTING, _WRAPPING = range(3)
_PAGE, _MOST_FIXED = 4096, 16
_IDLE = "began a transfer with no run under way"
# A slave may wait for a write's data before it takes the address, or the reverse.
_DATA_FIRST, _ADDRESS_FIRST, _ANY_ORDER = _ORDERS = range(3)
_BURST = ("id", "len", "size", "burst")


class AxiMemoryKeys(Keys, frozen=True, kw_only=True):
    carries: dict[str, int]  # byte addresses
    padded: bool = False  # the design may write all of an output's last word


class _Burst(NamedTuple):
    tag: int
    beats: list[tuple[int, int]]  # the word of each, and the bits of its byte lanes


def _side(required: Mapping[str, Signal], optional: Mapping[str, str]) -> dict[str, Signal]:
    return {**required, **{name: Signal(way, name, 0, True) for name, way in optional.items()}}


READS = _side(
    {n: Signal("output", n) for n in ("arvalid", "rready")}
    | {n: Signal("input", n) for n in ("arready", "rvalid")}
    | {"araddr": Signal("output", "araddr", 0), "rdata": Signal("input", "rdata", 0)},
    {f"ar{n}": "output" for n in _BURST} | dict.fromkeys(("rid", "rlast", "rresp"), "input"),
)
WRITES = _side(
    {n: Signal("output", n) for n in ("awvalid", "wvalid", "bready")}
    | {n: Signal("input", n) for n in ("awready", "wready", "bvalid")}
    | {n: Signal("output", n, 0) for n in ("awaddr", "wdata")},
    {f"aw{n}": "output" for n in _BURST}
    | {"wstrb": "output", "wlast": "output", "bid": "input", "bresp": "input"},
)


class AxiMemory(Interface):
    title = "an AXI4 master"
    keys = AxiMemoryKeys
    signals: ClassVar[Mapping[str, Signal]] = READS | WRITES

    def __init__(self, keys: AxiMemoryKeys, binder: Binder) -> None:
        used = {r for name in keys.carries for r in (WRITES if binder.is_output(name) else READS)}
        self._pins = p = binder.pins(
            {k: s if k in used else s._replace(optional=True) for k, s in self.signals.items()}
        )
        self._bytes = max(p["rdata"].bits, p["wdata"].bits) // 8
        if self._bytes.bit_count() != 1 or {p["rdata"].bits, p["wdata"].bits} - {
            0,
            8 * self._bytes,
        }:
            raise InputError("AXI4 data must be 8 bits times a power of two, the same both ways")
        ports = {False: (p["araddr"], p["rdata"]), True: (p["awaddr"], p["wdata"])}
        self._placed = place(keys.carries, binder, ports, self._bytes)
        self._written = Written(self._placed, "memory", self._bytes)
        inputs = {at + n for at, f in self._placed if not f.is_output for n in range(f.words)}
        self.repeats = inputs.isdisjoint(self._written.needed)
        self._not_its_own = {
            at + field.words - 1: field.past_the_end
            for at, field in self._placed
            if field.is_output and p["wstrb"] and not keys.padded
        }
        self._paced_runs = 0
        self._ar, self._aw = (
            Receiver(p[f"{c}valid"], p[f"{c}ready"], [p[c + n] for n in ("addr", *_BURST)], _IDLE)
            for c in ("ar", "aw")
        )
        self._w = Receiver(p["wvalid"], p["wready"], [p["wdata"], p["wstrb"], p["wlast"]], _IDLE)
        self._r = Sender(
            p["rvalid"], p["rready"], [p[n] for n in ("rid", "rdata", "rlast", "rresp")]
        )
        self._b = Sender(p["bvalid"], p["bready"], [p["bid"], p["bresp"]])

    def reset(self) -> None:
        self._memory: dict[int, int] = {}
        self._bursts: deque[_Burst] = deque()
        self._data: deque[tuple[int, int, int, int]] = deque()  # value, unknown, strobes and last
        self._order = _ANY_ORDER
        self._written.clear()
        takers = (self._ar, self._read), (self._aw, self._address), (self._w, self._take_data)
        for receiver, take in takers:
            receiver.reset(self.bench, take, lambda: self.bench.phase == "running")
        self._r.reset(self.bench)
        self._b.reset(self.bench)

    def edge(self) -> int:
        self._block()
        # The senders go last, and so answer from the cycle after a request.
        return min([end.edge() for end in (self._ar, self._aw, self._w, self._r, self._b)])

    def _block(self) -> None:
        address, length = self._aw.valid, self._pins["awlen"]
        self._w.blocked = self._order == _ADDRESS_FIRST and not self._bursts
        self._aw.blocked = self._order == _DATA_FIRST and (
            not address.read() or len(self._data) <= length.read()
        )

    def excuse(self) -> str:
        for ours, other in ((self._aw, self._w), (self._w, self._aw)):
            if ours.blocked and ours.valid.read():
                return f" while {ours.ready.name} waits for {other.valid.name}, as a slave may"
        return ""

    def _burst(self, channel: str) -> _Burst:
        pins: dict[str, Pin] = {n: self._pins[channel + n] for n in ("addr", *_BURST)}
        address, count = pins["addr"].read(), pins["len"].read() + 1
        size = 1 << pins["size"].read() if pins["size"] else self._bytes
        kind = pins["burst"].read() if pins["burst"] else _INCREMENTING
        first, span = address - address % size, size * count
        bad_wrap = kind == _WRAPPING and (count not in (2, 4, 8, 16) or first != address)
        too_long = kind == _FIXED and count > _MOST_FIXED
        if size > self._bytes or kind > _WRAPPING or bad_wrap or too_long:
            raise DesignError(f"asked for an illegal burst at {address:#x}, on {pins['addr'].name}")
        if kind == _INCREMENTING and first // _PAGE != (first + span - 1) // _PAGE:
            raise DesignError(f"crossed a 4 KB boundary in a burst from {address:#x}")
        places = [address if kind == _FIXED or not n else first + n * size for n in range(count)]
        if kind == _WRAPPING:
            places = [first - first % span + each % span for each in places]
        return _Burst(pins["id"].read(), [self._lanes(each, size) for each in places])

    def _lanes(self, address: int, size: int) -> tuple[int, int]:
        word, lane = divmod(address, self._bytes)
        return word, (1 << 8 * (size - address % size)) - 1 << 8 * lane

    def _read(self) -> None:
        p, (tag, beats) = self._pins, self._burst("ar")
        if not self._r.queue:
            self._r.hold_back()
        for n, (word, lanes) in enumerate(beats, 1):
            self._read_words.setdefault(word)
            noise = self.bench.rng.getrandbits(8 * self._bytes)
            value = self._memory.get(word, noise) & lanes | noise & ~lanes
            answer = beat((p["rid"], tag), (p["rdata"], value), (p["rlast"], n == len(beats)))
            self._r.queue.append((answer, True))

    def _address(self) -> None:
        self._bursts.append(self._burst("aw"))
        self._commit()

    def _take_data(self) -> None:
        data, strobes = self._pins["wdata"], self._pins["wstrb"]
        mask = byte_mask(strobes.read(), self._bytes) if strobes else data.ones
        value, unknown = data.read_known(mask)
        self._data.append((value, unknown, mask, self._pins["wlast"].read()))
        self._commit()

    def _commit(self) -> None:
        while self._bursts and len(self._data) >= len(self._bursts[0].beats):
            tag, beats = self._bursts.popleft()
            for n, (word, lanes) in enumerate(beats, 1):
                value, unknown, mask, last = self._data.popleft()
                if self._pins["wlast"] and last != (n == len(beats)):
                    raise DesignError(f"had WLAST {last} on beat {n} of a burst of {len(beats)}")
                if (strobes := self._pins["wstrb"]) and mask & ~lanes:
                    raise DesignError(f"had {strobes.name} high outside the lanes of beat {n}")
                mask &= lanes
                if mask & self._not_its_own.get(word, 0):
                    raise DesignError(
                        f"overwrote the bytes after its output, in the word at "
                        f"{word * self._bytes:#x} (set `padded` if that is allowed)"
                    )
                if mask and self._written.check(self.bench, word) & unknown & mask:
                    raise DesignError(f"drove X or Z on {self._pins['wdata'].name}")
                self._written.store(word, value, mask)
                self._memory[word] = self._memory.get(word, 0) & ~mask | value & mask
            if not self._b.queue:
                self._b.hold_back()
            self._b.queue.append((beat((self._pins["bid"], tag)), True))

    async def load(self, samples: Sequence[Sample]) -> None:
        self._written.clear()
        self._memory = {
            word: value
            for at, field in self._placed
            if not field.is_output
            for word, value in enumerate(field.pack(samples[0][field.name]), at)
        }
        self._read_words: dict[int, None] = {}  # in order
        if self.bench.pace is EAGER:
            self._order = _ANY_ORDER
        else:
            self._order, self._paced_runs = self._paced_runs % len(_ORDERS), self._paced_runs + 1
        self._block()
        for receiver in (self._ar, self._aw, self._w):
            receiver.begin(may_stop=receiver is self._w)

    def on_done(self) -> None:
        # The last response may be taken in this very cycle.
        if self._bursts or self._data or len(self._b.queue) > self._b.is_moving():
            raise DesignError("said done before its writes were answered")

    async def finish(self) -> None:
        if not self.bench.controlled:
            await self.bench.until(lambda: not self._written.missing, self._written.owed)

    async def collect(self) -> Sequence[Sample]:
        for at, field in (each for each in self._placed if not each[1].is_output):
            if not any(word in self._read_words for word in range(at, at + field.words)):
                first = [f", and first read {w * self._bytes:#x}" for w in self._read_words][:1]
                raise DesignError(
                    f"never read {field.name} at {at * self._bytes:#x}{''.join(first)}"
                )
        return [self._written.sample()]
