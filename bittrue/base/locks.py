"""File locks between processes. The system releases them however their holder exits."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SHARED, ALONE = fcntl.LOCK_SH, fcntl.LOCK_EX
ALONE_IF_FREE = ALONE | fcntl.LOCK_NB  # raises BlockingIOError otherwise


def acquire(path: Path, how: int) -> int:
    """Lock `path`, and return a descriptor that holds the lock until it is closed.

    The holder of an exclusive lock may delete `path`.
    """
    while True:
        flags = os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT
        descriptor = os.open(path, flags, 0o666)
        try:
            fcntl.flock(descriptor, how)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), path.stat()):
                    return descriptor
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)  # the file was deleted during the wait, so lock the new one


@contextmanager
def locked(path: Path, how: int = ALONE) -> Iterator[None]:
    descriptor = acquire(path, how)
    try:
        yield
    finally:
        os.close(descriptor)
