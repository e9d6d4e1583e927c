"""A port through which the design reads or writes a RAM that the bench holds."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from bittrue.errors import InputError
from bittrue.tb.interfaces.address_map import Written, byte_mask, place
from bittrue.tb.interfaces.base import FOREVER, Binder, Interface, Keys, Sample, Signal, listed
from bittrue.tb.interfaces.wires import WORD, ReadPort, WritePort

MAX_LATENCY = 1024
_MAX_SPAN = 2**28  # bytes from the first tensor to the end of the last


class MemoryKeys(Keys, frozen=True, kw_only=True):
    carries: str | list[str] | dict[str, int]
    latency: int = 1
    byte_addresses: bool = False
    preloaded: bool = True  # the inputs can be read before the start


class Memory(Interface):
    title = "memory ports"
    keys = MemoryKeys
    signals: ClassVar[Mapping[str, Signal]] = {
        "address": Signal("output", "addr address address0 adr raddr rd_addr waddr wr_addr", 0),
        "enable": Signal("output", "en ce ce0 enable re ren rd_en", optional=True),
        "read_data": Signal("input", "rdata rd_data dout q q0 data din", 0, optional=True),
        "write": Signal("output", "we we0 wen wr_en write", 0, optional=True),
        "write_data": Signal("output", "wdata wr_data din d d0 data dout", 0, optional=True),
    }

    def __init__(self, keys: MemoryKeys, binder: Binder) -> None:
        needed = {
            role
            for name in listed(keys.carries)
            for role in (("write", "write_data") if binder.is_output(name) else ("read_data",))
        }
        pins = binder.pins(
            {k: s._replace(optional=False) if k in needed else s for k, s in self.signals.items()}
        )
        self._address, self._enable, self._write = pins["address"], pins["enable"], pins["write"]
        self._data, read = pins["write_data"], pins["read_data"]
        width = max(self._data.bits, read.bits)
        if self._data and read and self._data.bits != read.bits:
            raise InputError(f"{self._data.name} and {read.name} must be equally wide")
        if self._write.bits > 1 and 8 * self._write.bits != width:
            raise InputError(f"{self._write.name} must have one bit, or one for each byte")
        if not 0 <= keys.latency <= MAX_LATENCY:
            raise InputError(f"latency must be from 0 to {MAX_LATENCY}, not {keys.latency}")
        step = width // 8 if keys.byte_addresses else 1
        if keys.byte_addresses and (width % 8 or step.bit_count() != 1):
            raise InputError(f"words of {width} bits cannot have byte addresses")
        ports = {True: (self._address, self._data), False: (self._address, read)}
        self._placed = place(keys.carries, binder, ports, step)
        self._written = Written(self._placed, keys.prefix.rstrip("_.") or "address", step)
        self._keys, self._shift, self._port = keys, step.bit_length() - 1, None
        if self._write.watch():
            self._enable.watch()
        self.repeats = not (read and self._write)
        self._writer = WritePort(self._write, self._enable, self.edge)
        if not read and self._write.bits <= WORD:
            binder.wires.write_ports.append(self._writer)
        if read:
            base = min(at for at, _ in self._placed)
            words = max(at + field.words for at, field in self._placed) - base
            self._port = port = ReadPort(
                self._address,
                self._enable,
                read,
                keys.latency,
                self._shift,
                base,
                words,
                bytearray(),
            )
            if words * port.stride > _MAX_SPAN:
                raise InputError(f"the tensors of {self._address.name} lie too far apart")
            port.contents = bytearray(words * port.stride)
            binder.wires.read_ports.append(port)

    def reset(self) -> None:
        self._written.clear()
        self._unload()

    def _unload(self) -> None:
        if self._port:
            self._port.loaded = False

    async def load(self, samples: Sequence[Sample]) -> None:
        self._written.clear()
        if not (port := self._port):
            return
        port.contents[:] = self.bench.rng.randbytes(port.words * port.stride)
        words = np.frombuffer(port.contents, np.uint8).reshape(port.words, -1)
        for at, field in self._placed:
            if not field.is_output:
                rows = field.rows(samples[0][field.name])
                own = words[at - port.base : at - port.base + len(rows)]
                own[:, : rows.shape[1]], own[:, rows.shape[1] :] = rows, 0
        if self._keys.preloaded:
            port.loaded = True
            await self.bench.wait(port.latency)

    async def start(self, samples: Sequence[Sample]) -> None:
        if self._port:
            self._port.loaded = True

    def edge(self) -> int:
        write = self._write
        if not write.bits or (self._enable.bits and not self._enable.read()):
            return FOREVER
        if not (strobes := write.read()):
            return FOREVER
        word = self._address.read() >> self._shift
        mask = byte_mask(strobes, write.bits) if write.bits > 1 else self._data.ones
        value = self._data.read(mask & self._written.check(self.bench, word))
        self._written.store(word, value, mask)
        if port := self._port:
            cell = slice(start := (word - port.base) * port.stride, start + port.stride)
            before = int.from_bytes(port.contents[cell], "little")
            port.contents[cell] = (before & ~mask | value).to_bytes(port.stride, "little")
        return FOREVER if self._writer.deferred else 1

    async def finish(self) -> None:
        if not self.bench.controlled:
            await self.bench.until(lambda: not self._written.missing, self._written.owed)

    async def collect(self) -> Sequence[Sample]:
        self._unload()
        return [self._written.sample()]
