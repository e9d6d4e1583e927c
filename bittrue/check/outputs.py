"""Collect the outputs of every chunk. Large outputs go to a memory-mapped temporary file."""

import tempfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_IN_MEMORY = 2**22  # bytes of one array


class OutputSpool:
    def __init__(self) -> None:
        self._streams: dict[str, IO[bytes]] = {}
        self._like: dict[str, NDArray[Any]] = {}

    def add(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, array in arrays.items():
            if name not in self._streams:
                self._streams[name] = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
                self._like[name] = array[:0].copy()
            self._streams[name].write(array.tobytes())

    def finish(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {}
        for name, stream in self._streams.items():
            with stream:
                like, size = self._like[name], stream.tell()
                stream.seek(0)
                if size > _IN_MEMORY:
                    flat = np.asarray(np.memmap(stream, like.dtype, "c"))
                else:
                    flat = np.frombuffer(bytearray(stream.read()), like.dtype)
            arrays[name] = flat.reshape(-1, *like.shape[1:])
        return arrays
