"""Ctrl-C as a request to stop between examples. A second one stops at once."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from bittrue.errors import ToolError

_requested = threading.Event()


def requested() -> bool:
    return _requested.is_set()


def defer() -> None:
    """For the rest of this process."""
    signal.signal(signal.SIGINT, _note)


@contextmanager
def deferred() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGINT, _note)
    try:
        yield
    except ToolError:
        if requested():  # the signal reaches a compiler too
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, earlier)
        _requested.clear()


def _note(*_: object) -> None:
    if requested():
        raise KeyboardInterrupt
    _requested.set()
