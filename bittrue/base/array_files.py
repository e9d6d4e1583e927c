"""Read the arrays in users' files a part at a time, so that a large file takes little memory."""

import csv
import io
import math
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from bittrue.base import files
from bittrue.errors import InputError

TABLES = (".csv", ".tsv", ".txt")
RAW = (".bin", ".raw")
_DAMAGED = (
    ValueError,
    EOFError,
    MemoryError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class FileArray:
    """An array in C order, which starts at `offset` in an open stream."""

    stream: IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """Read the elements from `start` to `stop` of the flattened array."""
        with _undamaged("it"):
            self.stream.seek(self.offset + start * self.dtype.itemsize)
            data = self.stream.read((stop - start) * self.dtype.itemsize)
            return np.frombuffer(data, self.dtype, stop - start)

    def load(self) -> NDArray[Any]:
        return self.read(0, math.prod(self.shape)).reshape(self.shape)


Array = FileArray | NDArray[Any]


@contextmanager
def opened_numpy(path: Path) -> Iterator[Array | Mapping[str, Array]]:
    """Open the array in a .npy, or the arrays in a .npz, without reading their data yet."""
    with ExitStack() as stack:
        with files.reading(path), _undamaged(path):
            stream = stack.enter_context(path.open("rb"))
            content: Array | dict[str, Array]
            if stream.peek(6).startswith(npy.MAGIC_PREFIX):
                content = _npy(stream, path.stat().st_size)
            else:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                _check_unpacked(path, archive)
                content = {
                    each.filename.removesuffix(".npy"): _npy(archive.open(each), each.file_size)
                    for each in archive.infolist()
                    if each.filename.endswith(".npy") and "/._" not in each.filename
                }
        yield content


def read_arrays(path: Path) -> NDArray[Any] | files.Arrays:
    """Read the whole array in a .npy, or all the arrays in a .npz."""
    with opened_numpy(path) as content, files.blaming(path):
        if isinstance(content, Mapping):
            return {name: _in_memory(array) for name, array in content.items()}
        return _in_memory(content)


def read_array(path: Path, key: str) -> NDArray[Any]:
    """Read the array in a .npy, or the array named `key` in a .npz."""
    content = read_arrays(path)
    if isinstance(content, np.ndarray):
        return content
    if key not in content:
        raise InputError(f"{path} has no array named {key!r}, only {list(content)}")
    return content[key]


def _in_memory(array: Array) -> NDArray[Any]:
    """Return a writable copy."""
    return np.array(array.load() if isinstance(array, FileArray) else array)


def _check_unpacked(path: Path, archive: zipfile.ZipFile) -> None:
    limit = files.MAX_FILE_BYTES
    if sum(member.file_size for member in archive.infolist()) > limit:
        raise InputError(f"{path} unpacks to more than the limit of {limit:,} bytes")


@contextmanager
def _undamaged(name: object) -> Iterator[None]:
    """Turn the many errors that a damaged file can raise into one InputError."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGED:
        raise InputError(f"{name} is not a complete .npy or .npz file of numbers") from None


def _npy(stream: IO[bytes], size: int) -> Array:
    first = npy.read_magic(stream) == (1, 0)
    header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
    shape, fortran_order, dtype = header(stream)
    end = stream.tell() + math.prod(shape) * dtype.itemsize
    if dtype.hasobject or min(shape, default=0) < 0 or end > size:
        raise ValueError
    if fortran_order:  # its samples are interleaved, so it is read whole
        return FileArray(stream, stream.tell(), shape[::-1], dtype).load().T
    return FileArray(stream, stream.tell(), shape, dtype)


@contextmanager
def opened_raw(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[Array]:
    """Open a file of raw little-endian samples of this shape and type."""
    with files.reading(path):
        stream, sample = path.open("rb"), math.prod(shape) * dtype.itemsize
    with stream:
        count, spare = divmod(size := stream.seek(0, io.SEEK_END), sample)
        if spare or not count:
            raise InputError(
                f"{path} has {size:,} bytes, and a sample of {dtype} {shape} has {sample:,}"
            )
        yield FileArray(stream, 0, (count, *shape), dtype.newbyteorder("<"))


@contextmanager
def opened_table(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[Array]:
    """Open a text table, in which each sample takes one row or several.

    If `dtype` is an integer type and every value is whole, the values are read as integers.
    """
    size, count, whole = math.prod(shape), 0, dtype.kind in "iu"
    with tempfile.TemporaryFile() as reals, tempfile.TemporaryFile() as integers:
        for line, row in _rows(path):
            if size % len(row):
                raise InputError(
                    f"{path}, line {line}: it has {len(row):,} values, and a sample has {size:,}"
                )
            count += len(row)
            whole = whole and bool(((row == np.trunc(row)) & (np.abs(row) < 2**53)).all())
            reals.write(row.tobytes())
            integers.write(row.astype(np.int64).tobytes() if whole else b"")
        if count % size or not count:
            raise InputError(f"{path} has {count:,} values, and a sample has {size:,}")
        stream, kind = (integers, np.int64) if whole else (reals, np.float64)
        yield FileArray(stream, 0, (count // size, *shape), np.dtype(kind))


def _rows(path: Path) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """Yield each row of numbers with its line number. Skip headers, blank lines and comments."""
    width = 0
    with files.reading(path), path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            delimiter = next((each for each in ";\t," if each in line), " ")
            row = next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True), [])
            cells = [cell.strip().replace(",", ".") for cell in row]  # a decimal comma
            while cells and not cells[-1]:
                cells.pop()
            # #REF! is a spreadsheet's error.
            if not cells or (cells[0].startswith("#") and not cells[0].isupper()):
                continue
            wrong = [cell for cell in cells if not _is_number(cell)]
            if len(wrong) == len(cells) and not (width or cells[0].lower().startswith("0x")):
                continue
            if wrong:
                raise InputError(f"{path}, line {number}: {wrong[0]!r} is not a number")
            if len(cells) != (width := width or len(cells)):
                raise InputError(
                    f"{path}, line {number}: it has {len(cells):,} values, not {width:,} as above"
                )
            yield number, np.array(cells, np.float64)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
