"""Serves a kernel's calls to printf and assert, while the native loop is stopped at one."""

import ctypes
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bittrue.sim.microcode.host_calls import HostCall, UnservedError
from bittrue.sim.microcode.layout import REGION_BITS, REGION_SHIFT, Region
from bittrue.sim.microcode.memory import Memory

MAX_PRINTED_BYTES = 1 << 24
_CUT = f"\n[the kernel printed over {MAX_PRINTED_BYTES:,} bytes: the rest is left out]\n".encode()
_CHUNK = 256
Words = NDArray[np.uint64]
Rows = Callable[[int], Words]


class _Thread:
    def __init__(self, regions: Words, lane: int, memory: Memory, doing: str) -> None:
        self._regions, self._lane, self._memory, self._doing = regions, lane, memory, doing
        self.state = memory.host

    def _find(self, address: int, least: int, limit: Region) -> tuple[int, int]:
        """Returns the host's address, and how many bytes of the region lie from there on."""
        number = address >> REGION_SHIFT & (1 << REGION_BITS) - 1
        region = self._regions[number if number < len(self._regions) else 0].tolist()
        offset = address - region[Region.ADDRESS]
        if not 0 <= offset <= region[limit] - least:
            verb = "reads" if limit is Region.READABLE else "writes"
            where = f"{self._memory.place(address)}, {self._memory.explain(address, least, 1)}"
            raise UnservedError(f"{self._doing} that {verb} {where}")
        host = region[Region.HOST] + region[Region.STRIDE] * self._lane + offset
        return host, region[limit] - offset

    def read(self, address: int, size: int) -> bytes:
        return ctypes.string_at(self._find(address, size, Region.READABLE)[0], size)

    def write(self, address: int, data: bytes) -> None:
        ctypes.memmove(self._find(address, len(data), Region.WRITABLE)[0], data, len(data))

    def string(self, address: int, most: int | None = None) -> bytes:
        text = bytearray()
        while most is None or len(text) < most:
            host, left = self._find(address + len(text), 1, Region.READABLE)
            part, end, _ = ctypes.string_at(host, min(left, _CHUNK)).partition(b"\0")
            text += part
            if end:
                break
        return bytes(text[:most])


def serve(call: HostCall, lanes: int, row: Rows, regions: Words, memory: Memory) -> int | None:
    """Makes each lane's call. Returns the lane whose call ends the run, if one does."""
    state, doing = memory.host, "fails an assertion" if call.fatal else "calls printf"
    for lane in np.flatnonzero(row(call.enabled) & 1).tolist():
        if not lanes >> lane & 1:
            continue
        thread = _Thread(regions, lane, memory, doing)
        try:
            text, result = call.function(thread, [int(row(n)[lane]) for n in call.arguments])
            if call.fatal:
                raise UnservedError(text.decode(errors="replace"))
        except UnservedError as error:
            state.failure = str(error)
            return int(lane)
        row(call.result)[lane] = result % (1 << 32)
        if len(state.printed) <= MAX_PRINTED_BYTES:
            state.printed += text
            if len(state.printed) > MAX_PRINTED_BYTES:
                state.printed[MAX_PRINTED_BYTES:] = _CUT
    return None
