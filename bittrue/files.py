"""Reading and writing users' files. Nothing is unpickled, and no file is left half written."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError

MAX_FILE_BYTES = 2**30

PathLike = str | os.PathLike[str]
Arrays = Mapping[str, NDArray[Any]]

_DAMAGED = (
    ValueError,
    EOFError,
    MemoryError,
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


def read_bytes(path: Path) -> bytes:
    with _reading(path):
        return path.read_bytes()


def read_text(path: Path) -> str:
    with _reading(path):
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text") from None


def read_arrays(path: Path) -> NDArray[Any] | Arrays:
    """The array in a .npy or the arrays in a .npz."""
    with _reading(path), path.open("rb") as stream:
        try:
            content = np.load(stream, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content
            if sum(member.file_size for member in content.zip.infolist()) <= MAX_FILE_BYTES:
                return {name: np.asarray(array) for name, array in content.items()}
        except _DAMAGED:
            raise InputError(f"{path} is not a complete .npy or .npz file of numbers") from None
    raise InputError(f"{path} unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes")


def read_array(path: Path, key: str) -> NDArray[Any]:
    """The array in a .npy, or the one that a .npz holds under `key`."""
    content = read_arrays(path)
    if isinstance(content, np.ndarray):
        return content
    if key not in content:
        raise InputError(f"{path} has no array named {key!r}, only {list(content)}")
    return content[key]


def npz(arrays: Arrays) -> bytes:
    """As numpy.savez, which cannot store an array named "file"."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return stream.getvalue()


def write(path: Path, content: bytes) -> None:
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):
            path.write_bytes(content)  # renaming would replace /dev/stdout itself
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{os.urandom(8).hex()}.part")
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_all(folder: Path, contents: Mapping[str, bytes]) -> list[Path]:
    for name, content in contents.items():
        write(folder / name, content)
    return [folder / name for name in contents]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
