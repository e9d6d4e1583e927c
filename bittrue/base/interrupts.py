"""Ctrl-C, or the SIGTERM of a farm's time limit, as a request to stop and report.

A second Ctrl-C stops at once. A second SIGTERM does not, as `timeout` itself sends two.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from bittrue.errors import ToolError

_WORKER_GRACE = 20  # seconds

_requested = threading.Event()
_thread = threading.local()  # a background thread's `cancelled`


def requested() -> bool:
    return _requested.is_set()


def check() -> None:
    """For a long task in a pool's worker, which only notes a signal."""
    if requested():
        raise KeyboardInterrupt


def cancel_on(event: threading.Event) -> None:
    """Let `event` cancel the work of this thread, which no signal reaches."""
    _thread.cancelled = event


def check_cancelled() -> None:
    """Raise KeyboardInterrupt in a background thread whose work has been cancelled."""
    if (event := getattr(_thread, "cancelled", None)) and event.is_set():
        raise KeyboardInterrupt


def defer_in_worker() -> None:
    def terminated(*_: object) -> None:
        _requested.set()
        signal.alarm(_WORKER_GRACE)  # a broken pool sends SIGTERM too, and waits for the death

    signal.signal(signal.SIGINT, _note)
    signal.signal(signal.SIGTERM, terminated)


@contextmanager
def deferred() -> Iterator[None]:
    """Within this block a signal only makes `requested` true."""
    with _handling({signal.SIGINT: _note, signal.SIGTERM: lambda *_: _requested.set()}):
        try:
            yield
        except ToolError:
            if requested():  # the signal reaches a compiler too
                raise KeyboardInterrupt from None
            raise


@contextmanager
def raised() -> Iterator[None]:
    """Within this block SIGTERM raises KeyboardInterrupt, as Ctrl-C does."""

    def terminated(*_: object) -> None:
        if not requested():
            _requested.set()
            raise KeyboardInterrupt

    with _handling({signal.SIGTERM: terminated}):
        yield


@contextmanager
def _handling(handlers: dict[signal.Signals, Callable[..., None]]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(_requested.clear)
            for number, handler in handlers.items():
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _note(*_: object) -> None:
    check()
    _requested.set()
