"""Treat Ctrl-C and SIGTERM as requests to stop and report the results so far.

A second Ctrl-C stops at once. A second SIGTERM does not, because `timeout` itself sends two.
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
    """Raise KeyboardInterrupt if a stop was requested. Long tasks call this between steps."""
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
    """Make signals only request a stop, in a pool's worker process."""

    def terminated(*_: object) -> None:
        _requested.set()
        # A broken pool also sends SIGTERM, and waits for this process to exit.
        signal.alarm(_WORKER_GRACE)

    signal.signal(signal.SIGINT, _note)
    signal.signal(signal.SIGTERM, terminated)


@contextmanager
def deferred() -> Iterator[None]:
    """Make signals only set `requested` within the block, without raising."""
    with _handling({signal.SIGINT: _note, signal.SIGTERM: lambda *_: _requested.set()}):
        try:
            yield
        except ToolError:
            if requested():  # the tool failed because the signal reached it too
                raise KeyboardInterrupt from None
            raise


@contextmanager
def raised() -> Iterator[None]:
    """Make SIGTERM raise KeyboardInterrupt within the block, as Ctrl-C does."""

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
