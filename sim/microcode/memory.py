"""The one address space: shared and local memory, buffers and a listing's data, a region each."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.base.demangle import demangle
from bittrue.errors import InputError
from bittrue.sim.microcode.footprint import Footprint
from bittrue.sim.microcode.host_calls import HostState
from bittrue.sim.microcode.layout import (
    CONSTANT_TAG,
    FIRST_PEER,
    LOCAL_REGION,
    PEER_MARK,
    RANK_SHIFT,
    REGION_BITS,
    REGION_SHIFT,
    SHARED_REGION,
)
from bittrue.sim.microcode.values import Value

MAX_SHARED, MAX_LOCAL = 227 << 10, 512 << 10
GAP, MOST_GAPS = 128, 64  # a whole turn of shared memory's banks, so no variable changes bank
PADDING = 8  # the native loop reads whole words
# Contents start mid-region, so that an address far off either end still names them, and 256 bytes
# short of a 4 GiB line, so that address arithmetic which loses a carry goes wrong.
_START = (1 << (REGION_SHIFT - 1)) - 256


_SHORT_SHIFT = 16


def shortened(address: int) -> int:
    """Returns 32 bits for the address of small constant data, such as a kernel's parameter."""
    region, offset = divmod(address - CONSTANT_TAG - _START, 1 << REGION_SHIFT)
    return region << _SHORT_SHIFT | offset


def lengthened(short: Value) -> Value:
    """The inverse of `shortened`."""
    region, offset = short >> _SHORT_SHIFT, short.field(0, _SHORT_SHIFT)
    return (region << REGION_SHIFT) + offset + (CONSTANT_TAG + _START)


class Area(NamedTuple):
    name: str
    data: bytes | bytearray | None  # None for a buffer, whose contents come with each run
    writable: bool
    buffer: str | None = None  # the one that holds its first bytes, or all of them
    symbol: str | None = None  # if it is a variable
    first: bytes = b""  # what the launch puts in place of the start of `data`


class FinalValue(NamedTuple):
    area: Area
    data: NDArray[np.uint8]

    @property
    def is_listings_own(self) -> bool:
        return self.data.tobytes() == self.area.data


class Variable(NamedTuple):
    name: str
    offset: int
    size: int


class Window:
    """Shared or local memory: variables one after another, from a base offset.

    Where a listing leaves the layout open, gaps between them catch overruns.
    """

    def __init__(self, name: str, limit: int, base: int = 0, *, spaced: bool = False) -> None:
        self.name, self.limit, self.base, self.size = name, limit, base, 0
        self.variables: list[Variable] = []
        self.gaps: list[slice] = []
        self._spaced, self._align = spaced, 1
        self._packed = 0  # the size without gaps

    def add(self, name: str, size: int, align: int, *, apart: bool = False) -> int:
        self._packed = self._aligned(self._packed, align) + size
        if size < 0 or self._packed > self.limit:
            raise InputError(
                f"{name} makes {self._packed:,} bytes of {self.name}, "
                f"and the limit is {self.limit:,}"
            )
        start = self._aligned(self.size, align)
        if (self._spaced or apart) and self.size and size and len(self.gaps) < MOST_GAPS:
            start = self._aligned(start + GAP, align)
            # Compilers widen a load as far as the variable's alignment.
            self.gaps.append(slice(self._aligned(self.size, self._align), start))
        if size:
            self._align = align
        self.variables.append(Variable(name, start, size))
        self.size = start + size
        return self.base + start

    def _aligned(self, offset: int, align: int) -> int:
        return offset + -(self.base + offset) % max(align, 1)

    def gap_map(self) -> NDArray[np.uint8]:
        """A one for each byte that lies between variables."""
        marks = np.zeros(self.size + PADDING, np.uint8)
        for gap in self.gaps:
            marks[gap] = 1
        return marks

    def variable_at(self, offset: int) -> Variable:
        """The variable that holds an offset, or is nearest in a gap, or else the last before it."""
        for gap in self.gaps:
            if (gap.start + gap.stop) // 2 <= offset < gap.stop:
                offset = gap.stop
        before = [each for each in self.variables if each.offset <= offset and each.size]
        return before[-1] if before else Variable(self.name, 0, self.size)


class AddressSpace:
    def __init__(self, shared_base: int = 0, dynamic_bytes: int = 0, spaced: bool = False) -> None:
        # Region 0 is where null and wild pointers lead; the next two are the windows.
        self.areas = [Area("", b"", writable=False)] * (LOCAL_REGION + 1)
        self.shared = Window("shared memory", MAX_SHARED, shared_base, spaced=spaced)
        self.local = Window("local memory", MAX_LOCAL, spaced=spaced)
        self.windows = {SHARED_REGION: self.shared, LOCAL_REGION: self.local}
        self.data_bytes = 0
        self._dynamic_bytes = dynamic_bytes
        self._dynamic_offset: int | None = None
        self._workspace: int | None = None
        self.buffer_regions: dict[str, int] = {}

    def add_peers(self, count: int) -> None:
        """Gives a region to each block of a cluster. It comes before any other is added."""
        self.areas += self.areas[:1] * count
        self.windows |= {FIRST_PEER + rank: self.shared for rank in range(count)}

    def rank_of(self, region: int) -> int | None:
        return region - FIRST_PEER if region >= FIRST_PEER and region in self.windows else None

    def address(self, region: int) -> int:
        if region in self.windows:
            rank = self.rank_of(region)
            mark = 0 if rank is None else (PEER_MARK | rank) << RANK_SHIFT
            return (region << REGION_SHIFT) + mark + self.windows[region].base
        return (region << REGION_SHIFT) + _START + CONSTANT_TAG * (not self.areas[region].writable)

    def add_buffer(self, name: str) -> int:
        if name in self.buffer_regions:
            return self.address(self.buffer_regions[name])
        return self.add_area(Area(name, None, writable=True, buffer=name))

    def add_data(self, name: str, data: bytes, *, writable: bool) -> int:
        return self.add_area(Area(name, data, writable))

    def add_area(self, area: Area) -> int:
        if len(self.areas) >> REGION_BITS:
            raise InputError(f"{area.name} is past the limit of {1 << REGION_BITS:,} variables")
        if area.buffer is not None:
            self.buffer_regions[area.buffer] = len(self.areas)
        self.areas.append(area)
        self.data_bytes += len(area.data or b"")
        return self.address(len(self.areas) - 1)

    def grid_workspace(self) -> int:
        """The address of the two words that CUDA's driver provides for a grid-wide barrier."""
        if self._workspace is None:
            self._workspace = self.add_data("the grid's barrier", bytes(8), writable=True)
        return self._workspace

    def add_shared(self, name: str, size: int, align: int = 1) -> int:
        return self.shared.add(name, size, align)

    def add_local(self, name: str, size: int, align: int = 1) -> int:
        return self.local.add(name, size, align)

    def dynamic_shared(self, align: int = 16) -> int:
        """Where the launch's own shared bytes start, after the static ones."""
        if self._dynamic_offset is None:
            size = self._dynamic_bytes
            self._dynamic_offset = self.shared.add(
                "dynamic shared memory", size, align if size else 1
            )
        return self._dynamic_offset


class Memory:
    """The buffers and data of one run. It works on copies."""

    def __init__(self, space: AddressSpace, buffers: Mapping[str, NDArray[Any]]) -> None:
        self.space, self.given = space, buffers
        self.footprints: Mapping[str, Footprint] = {}  # for the run to fill in
        self.host = HostState()
        self.buffers = {name: _padded_copy(name, array) for name, array in buffers.items()}
        self.contents = [self._array(area).reshape(-1).view(np.uint8) for area in space.areas]

    def _array(self, area: Area) -> NDArray[Any]:
        if area.data is not None:
            whole = _padded_copy(area.name, np.frombuffer(area.data, np.uint8))
            whole[: len(area.first)] = np.frombuffer(area.first, np.uint8)
            if area.buffer is not None:
                held = self.buffers[area.buffer]
                self.buffers[area.buffer] = np.ndarray(held.shape, held.dtype, whole)
                self.buffers[area.buffer][...] = held
            return whole
        if area.name not in self.buffers:
            given = ", ".join(self.buffers) or "none"
            raise InputError(f"the launch needs the buffer {area.name}, but was given {given}")
        return self.buffers[area.name]

    def variables(self) -> dict[str, FinalValue]:
        """Returns what each writable variable that the kernel can reach holds, by its symbol."""
        return {
            area.symbol: FinalValue(area, data)
            for area, data in zip(self.space.areas, self.contents, strict=True)
            if area.symbol and area.writable
        }

    def _find(self, address: int) -> Variable | None:
        """What an address is in or near, with the address's offset from its start."""
        number = address >> REGION_SHIFT & (1 << REGION_BITS) - 1
        if not 0 < number < len(self.contents):
            return None
        offset = address - self.space.address(number)
        if abs(offset) >> REGION_SHIFT:
            return None
        if number in self.space.windows:
            offset -= (offset + (1 << 31)) & 1 << 32  # their offsets wrap at 32 bits
            name, start, size = self.space.windows[number].variable_at(offset)
            if (rank := self.space.rank_of(number)) is not None:
                name += f" in the block of rank {rank}"
            return Variable(name, offset - start, size)
        area = self.space.areas[number]
        name = f"buffer {area.name}" if area.data is None else area.name
        return Variable(name, offset, len(self.contents[number]))

    def place(self, address: int) -> str:
        found = self._find(address)
        return (
            f"offset {found.offset} of {_readable(found.name)}"
            if found
            else f"address {address:#x}"
        )

    def explain(self, address: int, size: int, align: int) -> str:
        """What is wrong with an access that the native loop refused."""
        found = self._find(address)
        if found is None:
            return "which is in no buffer"
        if not 0 <= found.offset <= found.size - size:
            return f"outside its {found.size} bytes"
        if address % align:
            return f"which is not aligned to {align} bytes"
        if self.space.rank_of(address >> REGION_SHIFT) is not None:
            return (
                "which has not started or has exited: put a barrier of the cluster before the "
                "first access to another block, and after the last"
            )
        return "which is read-only"


def _readable(name: str) -> str:
    return " ".join(map(demangle, name.split(" ")))


def _padded_copy(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if not isinstance(array, np.ndarray) or array.dtype.hasobject or not array.dtype.isnative:
        raise InputError(f"buffer {name} must be a numpy array of numbers in native byte order")
    copy = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + PADDING, np.uint8))
    copy[...] = array
    return copy
