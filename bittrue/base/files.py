"""Read and write users' files, with size limits, clear errors and atomic writes."""

import io
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.base import overwrite_guard
from bittrue.errors import InputError

MAX_FILE_BYTES = 2**30

PathLike = str | os.PathLike[str]
Arrays = Mapping[str, NDArray[Any]]


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Prefix any InputError from the block with `source`: a file, a key or a layer."""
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


def npz(arrays: Arrays, comment: bytes = b"") -> bytes:
    """Return the bytes of a .npz. bfloat16 is stored as its bits.

    numpy.savez is not used, because it cannot store an array named "file".
    """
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
    """Yield a temporary path, which atomically replaces `path` unless the block raises."""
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
    """Turn an OSError from writing `path` into an InputError."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_all(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write files into an internal folder. For a user's folder, use `output_folder.write`."""
    for name, content in contents.items():
        write(folder / name, content)


@contextmanager
def reading(path: Path, limit: int = MAX_FILE_BYTES) -> Iterator[None]:
    """Check that `path` may be read and is not too large, and turn errors into InputError."""
    overwrite_guard.check(path, reading=True)
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is over the limit of {limit:,} bytes")
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None
