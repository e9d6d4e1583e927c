"""The host memory that one launch reaches, as the kernel's buffers.

A buffer is a whole allocation, so views and offsets into it alias as they do on a GPU. Addresses
that lie in an array of pointers are translated on the way in and out.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.isa.launch import Buffer

_SMALL = 1 << 32  # a table of pointers may also hold sizes and flags below this
Words = NDArray[np.uint64]


class Allocation(NamedTuple):
    start: int
    data: NDArray[Any]  # contiguous; it keeps the memory's owner alive

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Allocation":
        """Finds the allocation that a contiguous array is a view of."""
        root, view = array, array.base
        while isinstance(view, np.ndarray):
            root = view if view.flags.forc and not view.dtype.hasobject else root
            view = view.base
        data = root.ravel("K").view(np.uint8)
        whole = data.size % array.itemsize == 0 and not array.dtype.names
        return cls(root.ctypes.data, data.view(array.dtype) if whole else data)

    @property
    def end(self) -> int:
        return self.start + self.data.nbytes

    @property
    def words(self) -> Words | None:
        """The elements as 64-bit words, or None if their type cannot hold addresses."""
        return self.data.view(np.uint64) if self.data.dtype in (np.int64, np.uint64) else None


def _owners(words: Words, starts: Sequence[int], sizes: Sequence[int]) -> NDArray[np.intp] | None:
    """Returns the index of the range that each word points into, or -1.

    It returns nothing unless the words are a table of pointers, so data is never taken for one.
    """
    large = np.flatnonzero(words + np.uint64(_SMALL) >= 2 * _SMALL)
    if not large.size or not starts:
        return None
    first, order = np.array(starts, np.uint64), np.argsort(starts)
    found = order[np.searchsorted(first[order], words[large], "right") - 1]
    if (words[large] - first[found] > np.array(sizes, np.uint64)[found]).any():
        return None
    owners = np.full(words.size, -1, np.intp)
    owners[large] = found
    return owners


class Allocations:
    def __init__(self) -> None:
        self.named: dict[str, Allocation] = {}

    def pointer(self, name: str, allocation: Allocation, address: int) -> Buffer:
        """Adds an allocation under that name, unless it is known, and points into it."""
        for known, other in self.named.items():
            if (other.start, other.end) == (allocation.start, allocation.end):
                if allocation.data.flags.writeable and not other.data.flags.writeable:
                    self.named[known] = allocation
                return Buffer(known, address - other.start)
            if other.start < allocation.end and allocation.start < other.end:
                raise InputError(f"{name} and {known} overlap, but are not views of one array")
        while name in self.named:
            name += "'"
        self.named[name] = allocation
        return Buffer(name, address - allocation.start)

    def follow(self, candidates: Callable[[], Sequence[Allocation]]) -> None:
        """Adds those of the candidates that tables of pointers lead to."""
        pending = [name for name, each in self.named.items() if each.words is not None]
        known = candidates() if pending else ()
        starts, sizes = [each.start for each in known], [each.data.nbytes for each in known]
        for name in pending:
            words = self.named[name].words
            if words is None or (owners := _owners(words, starts, sizes)) is None:
                continue
            for owner, index in zip(*np.unique(owners, return_index=True), strict=True):
                count = len(self.named)
                if owner >= 0:
                    added = self.pointer(f"{name}[{index}]", known[owner], starts[owner])
                    pending += [added.name] if len(self.named) > count else []

    def for_kernel(self, addresses: Mapping[str, int]) -> dict[str, NDArray[Any]]:
        hosts = {name: each.start for name, each in self.named.items()}
        return {n: self._moved(each.data, hosts, addresses) for n, each in self.named.items()}

    def take_back(self, results: Mapping[str, NDArray[Any]], addresses: Mapping[str, int]) -> None:
        hosts = {name: each.start for name, each in self.named.items()}
        for name, (_, data) in self.named.items():
            result = self._moved(results[name], addresses, hosts).view(np.uint8)
            if data.flags.writeable:
                data.view(np.uint8)[...] = result
            elif not np.array_equal(data.view(np.uint8), result):
                raise InputError(f"the kernel changes {name}, which is a read-only array")

    def _moved(
        self, data: NDArray[Any], old: Mapping[str, int], new: Mapping[str, int]
    ) -> NDArray[Any]:
        """Moves the pointers in a table from one set of addresses to the other."""
        starts, sizes = [old[n] for n in self.named], [a.data.nbytes for a in self.named.values()]
        words = Allocation(0, data).words
        if words is None or (owners := _owners(words, starts, sizes)) is None:
            return data
        shifts = np.array([*((new[n] - old[n]) % 2**64 for n in self.named), 0], np.uint64)
        return (words + shifts[owners]).view(data.dtype)
