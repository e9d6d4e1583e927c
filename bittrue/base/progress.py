"""Show a long run's progress on standard error."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from bittrue.base.text import printable

Status = Callable[[str], None]

QUIET_SECONDS = 2.0  # before anything is shown
PIPE_SECONDS = 10.0  # between plain lines

_displays: list["_Display"] = []  # at most one, which nested runs share
_steps: list[str] = []
_others: list[str] = []  # what background threads are doing
_bars: list[list[float]] = []  # the share done of each nested job; the outermost is shown


def silent(_: str) -> None:
    """Discard a status."""


@contextmanager
def doing(step: str) -> Iterator[None]:
    """Append a slow step to the current status. This is for code that has no `Status` to call."""
    _steps.append(step)
    try:
        yield
    finally:
        _steps.remove(step)


@contextmanager
def alongside(status: str) -> Iterator[None]:
    """Show the status of a background thread after that of the main one."""
    _others.append(status)
    try:
        yield
    finally:
        _others.remove(status)


@contextmanager
def bar() -> Iterator[Callable[[float], None]]:
    """Add a progress bar, and yield a function that sets the fraction done."""
    share: list[float] = []
    _bars.append(share)
    try:
        yield lambda done: share.__setitem__(slice(None), [min(done, 1.0)])
    finally:
        _bars.pop()


@contextmanager
def showing(wanted: bool, first: str = "reading the model") -> Iterator[Status]:
    """Shows the latest status: redrawn in place on a terminal, and otherwise as plain lines."""
    if not (wanted and sys.stderr) or os.environ.get("BITTRUE_PROGRESS") == "0":
        yield silent
        return
    with nullcontext(_displays[0]) if _displays else _Display() as display:
        display.status(first)
        yield display.status


class _Display(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._latest, self._began = "starting", time.monotonic()
        self._finished = threading.Event()

    def __enter__(self) -> "_Display":
        _displays.append(self)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        _displays.remove(self)
        self._finished.set()
        self.join()

    def status(self, text: str) -> None:
        self._latest = text

    def run(self) -> None:
        if self._finished.wait(QUIET_SECONDS):
            return
        with suppress(OSError):  # a closed stderr must not stop the run
            if sys.stderr.isatty():
                self._redraw()
            while not self._finished.is_set():
                print(self._line(), file=sys.stderr, flush=True)
                self._finished.wait(PIPE_SECONDS)

    def _redraw(self) -> None:
        from rich.console import Console  # slow to import, and short runs never need it
        from rich.live import Live

        console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        if console.is_interactive:
            shared = sys.stdout.isatty()  # rich then keeps the line below other output
            with Live(
                console=console, get_renderable=self._line, transient=True, redirect_stdout=shared
            ):
                self._finished.wait()

    def _line(self) -> str:
        statuses = "; ".join(filter(None, [self._latest, *_others]))
        text = printable(": ".join([statuses, *_steps[-1:]]))
        shares = [done for share in _bars for done in share]
        drawn = "".join(f"[{'#' * int(20 * done):.<20}] {done:.0%} " for done in shares[:1])
        return f"[{time.monotonic() - self._began:.0f} s] {drawn}{text}"
