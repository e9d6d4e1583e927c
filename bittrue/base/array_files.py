"""Read the arrays in users' files a part at a time, so that a large file takes little memory."""

import csv
import io
import math
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from bittrue.base import files
from bittrue.errors import InputError

TABLES = (".csv", ".tsv", ".txt")
RAW = (".bin", ".raw")


@dataclass(frozen=True)
class FileArray:
    """An array in C order, which starts at `offset` in an open stream."""

    stream: IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """These elements, counted through the whole array."""
        with files.undamaged("it"):
            self.stream.seek(self.offset + start * self.dtype.itemsize)
            data = self.stream.read((stop - start) * self.dtype.itemsize)
            return np.frombuffer(data, self.dtype, stop - start)

    def load(self) -> NDArray[Any]:
        return self.read(0, math.prod(self.shape)).reshape(self.shape)


Array = FileArray | NDArray[Any]


@contextmanager
def opened_numpy(path: Path) -> Iterator[Array | Mapping[str, Array]]:
    """The array in a .npy or the arrays in a .npz."""
    with ExitStack() as stack:
        with files.reading(path), files.undamaged(path):
            stream = stack.enter_context(path.open("rb"))
            content: Array | dict[str, Array]
            if stream.peek(6).startswith(npy.MAGIC_PREFIX):
                content = _npy(stream, path.stat().st_size)
            else:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                files.check_unpacked(path, archive)
                content = {
                    each.filename.removesuffix(".npy"): _npy(archive.open(each), each.file_size)
                    for each in archive.infolist()
                    if each.filename.endswith(".npy") and "/._" not in each.filename
                }
        yield content


def _npy(stream: IO[bytes], size: int) -> Array:
    first = npy.read_magic(stream) == (1, 0)
    header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
    shape, fortran_order, dtype = header(stream)
    end = stream.tell() + math.prod(shape) * dtype.itemsize
    if dtype.hasobject or min(shape, default=0) < 0 or end > size:
        raise ValueError
    if fortran_order:  # whose samples are interleaved
        return FileArray(stream, stream.tell(), shape[::-1], dtype).load().T
    return FileArray(stream, stream.tell(), shape, dtype)


@contextmanager
def opened_raw(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[Array]:
    """Samples of this shape and type, end to end and little-endian."""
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
    """A sample a row, or in several rows. For integer `dtype`, whole numbers stay integers."""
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
    """Each row of numbers with its line, after any titles, and less blank lines and comments."""
    width = 0
    with files.reading(path), path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            delimiter = next((each for each in ";\t," if each in line), " ")
            row = next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True), [])
            cells = [cell.strip().replace(",", ".") for cell in row]  # a decimal comma
            while cells and not cells[-1]:
                cells.pop()
            if not cells or (cells[0].startswith("#") and not cells[0].isupper()):  # not #REF!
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
