"""Reading and writing users' files. Nothing is unpickled, and no file is left half written."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.base import overwrite_guard
from bittrue.errors import InputError

MAX_FILE_BYTES = 2**30

PathLike = str | os.PathLike[str]
Arrays = Mapping[str, NDArray[Any]]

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


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Puts the name of a file, a key or a layer in front of any complaint about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    with reading(path, limit):
        return path.read_bytes()


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    with reading(path, limit):
        return path.read_text(encoding="utf-8-sig")


def read_arrays(path: Path) -> NDArray[Any] | Arrays:
    """The array in a .npy or the arrays in a .npz."""
    with reading(path), path.open("rb") as stream, undamaged(path):
        content = np.load(stream, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        check_unpacked(path, content.zip)
        return {name: np.asarray(array) for name, array in content.items()}


def check_unpacked(path: Path, archive: zipfile.ZipFile) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes")


@contextmanager
def undamaged(name: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGED:
        raise InputError(f"{name} is not a complete .npy or .npz file of numbers") from None


def read_array(path: Path, key: str) -> NDArray[Any]:
    """The array in a .npy, or the one that a .npz holds under `key`."""
    content = read_arrays(path)
    if isinstance(content, np.ndarray):
        return content
    if key not in content:
        raise InputError(f"{path} has no array named {key!r}, only {list(content)}")
    return content[key]


def npz(arrays: Arrays, comment: bytes = b"") -> bytes:
    """As numpy.savez, which cannot store an array named "file". bfloat16 is stored as its bits."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.comment = comment
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                plain = array.view(np.uint16) if array.dtype.name == "bfloat16" else array
                np.save(member, plain, allow_pickle=False)
    return stream.getvalue()


def write(path: Path, content: bytes) -> None:
    with writing(path), drafting(path) as draft:
        draft.write_bytes(content)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A file to write, which becomes `path` in one step unless the block raises."""
    overwrite_guard.check(path, reading=False)
    if overwrite_guard.is_stream(path):
        yield path
        return
    final = Path(os.path.realpath(path))  # a link stays a link
    draft = final.with_name(f".{os.urandom(8).hex()}.part")
    with writing(path):
        final.parent.mkdir(parents=True, exist_ok=True)
        if final.exists() and not os.access(final, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        draft.touch()
    try:
        yield draft
        with writing(path):
            with suppress(FileNotFoundError):
                draft.chmod(final.stat().st_mode)
            draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_all(folder: Path, contents: Mapping[str, bytes]) -> None:
    """For a folder of our own. A user's folder takes `generated.write`."""
    for name, content in contents.items():
        write(folder / name, content)


@contextmanager
def reading(path: Path, limit: int = MAX_FILE_BYTES) -> Iterator[None]:
    overwrite_guard.check(path, reading=True)
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is over the limit of {limit:,} bytes")
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None
