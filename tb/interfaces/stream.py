"""Streams of any width: AXI4-Stream, valid/ready, and valid alone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bittrue.errors import InputError
from bittrue.tb.interfaces.base import Binder, Interface, Keys, Sample, Signal, listed
from bittrue.tb.interfaces.handshake import Receiver, Sender, beat
from bittrue.tb.interfaces.packing import Field
from bittrue.tb.interfaces.wires import Pin
from bittrue.tb.messages import DesignError

Packet = list[tuple[Field, Pin]]  # tensors that travel side by side


class StreamKeys(Keys, frozen=True, kw_only=True):
    carries: str | list[str] | dict[str, str]  # one after another, or each on a port of its own
    packet: int | None = None  # beats from one TLAST to the next, if not a whole tensor
    gap: int = 0  # idle cycles that the design needs after each input beat
    gapless: bool = False  # the design needs a tensor's beats in consecutive cycles


def stream_signals(forward: str, backward: str) -> dict[str, Signal]:
    return {
        "valid": Signal(forward, "tvalid valid vld"),
        "ready": Signal(backward, "tready ready rdy", optional=True),
        "data": Signal(forward, "tdata data dat", 0),
        "last": Signal(forward, "tlast last", optional=True),
        "keep": Signal(forward, "tkeep keep", 0, optional=True),
        "strobe": Signal(forward, "tstrb", 0, optional=True),
    }


class Beat(NamedTuple):
    packet: Packet
    number: int  # in its tensor
    last: bool
    keep: int


class Stream(Interface):
    title = "streams"
    keys = StreamKeys
    signals = stream_signals("input", "output")
    overlaps = True

    def __init__(self, keys: StreamKeys, binder: Binder) -> None:
        names = listed(keys.carries)
        directions = {binder.is_output(name) for name in names}
        if len(directions) != 1:
            raise InputError("a stream carries either inputs or outputs")
        if keys.gap < 0 or (keys.packet is not None and keys.packet < 1):
            raise InputError("gap cannot be negative, and packet must be at least 1")
        self.settings, self.is_output = keys, directions.pop()
        signals = stream_signals("output", "input") if self.is_output else dict(self.signals)
        if isinstance(keys.carries, Mapping):
            del signals["data"]
            self.pins = pins = binder.pins(signals)
            data = [binder.port(port, name) for name, port in keys.carries.items()]
            packets = [[(binder.field(n, pin), pin) for n, pin in zip(names, data, strict=True)]]
        else:
            self.pins = pins = binder.pins(signals)
            data = [pins["data"]]
            packets = [[(binder.field(name, data[0]), data[0])] for name in names]
        for mask in (pins["keep"], pins["strobe"]):
            if mask and 8 * mask.bits != data[0].bits:
                raise InputError(
                    f"{mask.name} has {mask.bits} bits, but {data[0].name} has {data[0].bits}"
                )
        self._packets, self.beats = packets, [b for p in packets for b in self._framed(p)]
        self._qualifiers = [pins["last"], pins["keep"], pins["strobe"]]
        ends = pins["valid"], pins["ready"], [*data, *self._qualifiers]
        self._end = Receiver(*ends) if self.is_output else Sender(*ends, keys.gap)

    def _framed(self, packet: Packet) -> Iterator[Beat]:
        (first, pin), *_ = packet
        if odd := [field for field, _ in packet if field.words != first.words]:
            raise InputError(
                f"{first.name} takes {first.words} beats and {odd[0].name} {odd[0].words}, "
                "so they cannot travel side by side"
            )
        keeps = {
            mask: sum(bool(mask >> 8 * n & 255) << n for n in range(pin.bits // 8))
            for mask in set(first.masks)
        }
        every = self.settings.packet or first.words
        for n, mask in enumerate(first.masks):
            yield Beat(packet, n, (n + 1) % every == 0 or n + 1 == first.words, keeps[mask])

    def reset(self) -> None:
        self._moved = self._due = 0
        self._words: list[list[int]] = []
        if isinstance(self._end, Sender):
            self._end.reset(self.bench)
        else:
            self._end.reset(self.bench, self._take, lambda: self._moved < self._due)
            self._expect(self.beats[0])

    def edge(self) -> int:
        return self._end.edge()

    async def load(self, samples: Sequence[Sample]) -> None:
        self._moved, self._due, self._words = 0, len(samples) * len(self.beats), []

    async def start(self, samples: Sequence[Sample]) -> None:
        if isinstance(self._end, Receiver):
            self._end.begin()
            return
        self._end.hold_back()
        self._end.send(each for sample in samples for each in self._packed(sample))

    def _packed(self, sample: Sample) -> Iterator[tuple[int, bool]]:
        words = {f.name: f.pack(sample[f.name]) for packet in self._packets for f, _ in packet}
        last, keep, strobe = self._qualifiers
        for packet, n, is_last, kept in self.beats:
            value = is_last << last.offset & last.mask
            for field, pin in packet:
                value |= words[field.name][n] << pin.offset
            if keep.bits or strobe.bits:
                value |= beat((keep, kept), (strobe, kept))
            if keep.bits and kept != keep.ones:  # null bytes may hold anything
                pin = packet[0][1]
                null = sum(255 << 8 * k for k in range(keep.bits) if not kept >> k & 1)
                value |= beat((pin, self.bench.rng.getrandbits(pin.bits) & null))
            yield value, not self.settings.gapless or n + 1 == packet[0][0].words

    def _take(self) -> None:
        packet, n, is_last, kept = self.beats[self._moved % len(self.beats)]
        (last, keep, _), size = self._qualifiers, packet[0][0].words
        if last.bits and last.read() != is_last:
            what = "gave no TLAST" if is_last else "raised TLAST"
            raise DesignError(f"{what} on beat {n + 1} of a {size}-beat tensor, on {last.name}")
        if keep.bits and (got := keep.read()) != kept:
            how = f"{got:0{keep.bits}b}, not {kept:0{keep.bits}b}" if got else "low"
            raise DesignError(f"sent a beat with {keep.name} {how}")
        self._words.append([pin.read(field.masks[n]) for field, pin in packet])
        self._moved += 1
        if not (place := self._moved % len(self.beats)):
            self.bench.renew()
        self._expect(self.beats[place])

    def _expect(self, coming: Beat) -> None:
        assert isinstance(self._end, Receiver)
        needed = self._qualifiers[0].mask | self._qualifiers[1].mask
        for field, pin in coming.packet:
            needed |= field.masks[coming.number] << pin.offset
        self._end.needed = needed

    async def finish(self) -> None:
        end = self._end
        if isinstance(end, Sender):
            await self.bench.until(lambda: not end.queue, self._owed)
        else:
            await self.bench.until(lambda: self._moved == self._due, self._owed)

    def _owed(self) -> str:
        end, name, field = self._end, self._end.valid.name, self._packets[0][0][0]
        if field.bits > field.word_bits:
            name += f", where each {field.bits}-bit element of {field.name} takes several"
        if isinstance(end, Sender):
            return f"{end.sent} of {self._due} input beats taken on {name}"
        return f"{self._moved} of {self._due} output beats sent on {name}"

    def excuse(self) -> str:
        if isinstance(end := self._end, Receiver) and end.waiting:
            return f" while {end.ready.name} waits for {end.valid.name}"
        return ""

    async def collect(self) -> Sequence[Sample]:
        samples, beats = [], iter(self._words)
        for _ in range(len(self._words) // len(self.beats)):
            sample = {}
            for packet in self._packets:
                rows = [next(beats) for _ in range(packet[0][0].words)]
                for n, (field, _) in enumerate(packet):
                    sample[field.name] = field.unpack([row[n] for row in rows])
            samples.append(sample)
        return samples
