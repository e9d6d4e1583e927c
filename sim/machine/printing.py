"""Serves a kernel's calls to printf and assert, while the native loop is stopped at one."""

import ctypes
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bittrue.sim.microcode.host_calls import HostCall
from bittrue.sim.microcode.layout import LOCAL_REGION, REGION_BITS, REGION_SHIFT, Region
from bittrue.sim.microcode.memory import Memory

MAX_PRINTED_BYTES = 1 << 24
_CUT = f"\n[the kernel printed over {MAX_PRINTED_BYTES:,} bytes: the rest is left out]\n".encode()
_CHUNK = 256
Words = NDArray[np.uint64]
Rows = Callable[[int], Words]


class BadPointerError(Exception):
    def __init__(self, lane: int, address: int, size: int) -> None:
        self.lane, self.address, self.size = lane, address, size


class _Thread:
    def __init__(self, regions: Words, lane: int, stack: int) -> None:
        self._regions, self._lane, self._stack = regions, lane, stack

    def _up_to(self, address: int, size: int) -> bytes:
        """Reads as many of the bytes as lie in the address's region."""
        number = address >> REGION_SHIFT & (1 << REGION_BITS) - 1
        region = self._regions[number if number < len(self._regions) else 0].tolist()
        offset = address - region[Region.ADDRESS] + (self._stack if number == LOCAL_REGION else 0)
        if not 0 <= offset < region[Region.READABLE]:
            return b""
        host = region[Region.HOST] + region[Region.STRIDE] * self._lane + offset
        return ctypes.string_at(host, min(size, region[Region.READABLE] - offset))

    def read(self, address: int, size: int) -> bytes:
        if len(data := self._up_to(address, size)) < size:
            raise BadPointerError(self._lane, address, size)
        return data

    def string(self, address: int, most: int | None = None) -> bytes:
        text = bytearray()
        while most is None or len(text) < most:
            at = address + len(text)
            part, end, _ = (self._up_to(at, _CHUNK) or self.read(at, 1)).partition(b"\0")
            text += part
            if end:
                break
        return bytes(text[:most])


def _call(call: HostCall, lane: int, row: Rows, regions: Words) -> tuple[bytes, int]:
    thread = _Thread(regions, lane, call.stack)
    return call.function(thread, [int(row(n)[lane]) for n in call.arguments])


def print_lanes(call: HostCall, lanes: int, row: Rows, regions: Words, memory: Memory) -> None:
    for lane in np.flatnonzero(row(call.enabled) & 1).tolist():
        if lanes >> lane & 1 and len(memory.printed) <= MAX_PRINTED_BYTES:
            text, result = _call(call, lane, row, regions)
            row(call.result)[lane] = result % (1 << 32)
            memory.printed += text
            if len(memory.printed) > MAX_PRINTED_BYTES:
                memory.printed[MAX_PRINTED_BYTES:] = _CUT


def explain_call(call: HostCall, lane: int, row: Rows, regions: Words, memory: Memory) -> str:
    """Says why a call ended the run."""
    try:
        return _call(call, lane, row, regions)[0].decode(errors="replace")
    except BadPointerError as bad:
        where = f"{memory.place(bad.address)}, {memory.explain(bad.address, bad.size, 1)}"
        return f"{'fails an assertion' if call.fatal else 'calls printf'} that reads {where}"
