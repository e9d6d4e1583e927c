"""The one address space: buffers and a listing's own data, each in a region of its own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.sim.microops import REGION_SHIFT, Region

# Contents start mid-region, so that an address far off either end still names them, and 256 bytes
# short of a 4 GiB line, so that address arithmetic which loses a carry goes wrong.
_START = (1 << REGION_SHIFT - 1) - 256
_PADDING = 8  # the native loop reads whole words


def _address(region: int) -> int:
    return (region << REGION_SHIFT) + _START


class Area(NamedTuple):
    name: str
    data: bytes | None  # None for a buffer, whose contents come with each run
    writable: bool


class AddressSpace:
    def __init__(self) -> None:
        self.areas = [Area("", b"", writable=False)]  # where null and wild pointers lead
        self.data_bytes = 0

    def add_buffer(self, name: str) -> int:
        area = Area(name, None, writable=True)
        if area not in self.areas:
            self.areas.append(area)
        return _address(self.areas.index(area))

    def add_data(self, name: str, data: bytes, *, writable: bool) -> int:
        self.areas.append(Area(name, data, writable))
        self.data_bytes += len(data)
        return _address(len(self.areas) - 1)


class Memory:
    """An address space during one run. It works on copies of the buffers."""

    def __init__(self, space: AddressSpace, buffers: Mapping[str, NDArray[Any]]) -> None:
        self._areas = space.areas
        self.buffers = {name: _padded_copy(name, array) for name, array in buffers.items()}
        self._contents = [self._array(area) for area in space.areas]
        self.regions = np.array(
            [
                Region(
                    _address(number),
                    host=array.ctypes.data,
                    readable=array.nbytes,
                    writable=array.nbytes if area.writable else 0,
                )
                for number, (area, array) in enumerate(
                    zip(space.areas, self._contents, strict=True)
                )
            ],
            dtype=np.uint64,
        )

    def _array(self, area: Area) -> NDArray[Any]:
        if area.data is not None:
            return _padded_copy(area.name, np.frombuffer(area.data, np.uint8))
        if area.name not in self.buffers:
            given = ", ".join(self.buffers) or "none"
            raise InputError(f"the launch needs the buffer {area.name}, but was given {given}")
        return self.buffers[area.name]

    def explain(self, verb: str, address: int, size: int, align: int) -> str:
        """What is wrong with an access that the native loop refused."""
        access = f"{verb} {size} byte{'s' * (size > 1)} at"
        number = address >> REGION_SHIFT
        if not 0 < number < len(self._areas):
            return f"{access} address {address:#x}, which is in no buffer"
        area, length = self._areas[number], self._contents[number].nbytes
        offset = address - _address(number)
        name = f"buffer {area.name}" if area.data is None else area.name
        if not 0 <= offset <= length - size:
            return f"{access} offset {offset} of {name}, outside its {length} bytes"
        fault = f"is not aligned to {align} bytes" if address % align else "is read-only"
        return f"{access} offset {offset} of {name}, which {fault}"


def _padded_copy(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if not isinstance(array, np.ndarray) or array.dtype.hasobject or not array.dtype.isnative:
        raise InputError(f"buffer {name} must be a numpy array of numbers in native byte order")
    copy = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + _PADDING, np.uint8))
    copy[...] = array
    return copy
