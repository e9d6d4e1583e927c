"""Saying what a long run is doing, on standard error."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from bittrue.base.text import printable

Status = Callable[[str], None]

TERMINAL_SECONDS = (2.0, 0.2)  # before the first line, and between lines
PIPE_SECONDS = (2.0, 10.0)
_ERASE_LINE = "\r\x1b[K"

_displays: list["_Display"] = []  # at most one, which nested runs share
_steps: list[str] = []


def silent(_: str) -> None:
    """A status that nobody sees."""


@contextmanager
def doing(step: str) -> Iterator[None]:
    """Adds a slow step to whatever status is showing, for code that was handed none."""
    _steps.append(step)
    try:
        yield
    finally:
        _steps.remove(step)


@contextmanager
def showing(wanted: bool, first: str = "reading the model") -> Iterator[Status]:
    """Shows the latest status: redrawn in place on a terminal, and otherwise as plain lines."""
    if not wanted or os.environ.get("BITTRUE_PROGRESS") == "0":
        yield silent
        return
    with ExitStack() as stack:
        display = _displays[0] if _displays else stack.enter_context(_running())
        display.status(first)
        yield display.status


class _Display:
    def __init__(self, stream: TextIO) -> None:
        self.in_place = stream.isatty() and os.environ.get("TERM") != "dumb"
        self.stopped = threading.Event()
        self._quiet, self._interval = TERMINAL_SECONDS if self.in_place else PIPE_SECONDS
        self._stream, self._latest, self._drawn = stream, "starting", False
        self._started = self._last_output = time.monotonic()
        self._lock = threading.RLock()

    def status(self, text: str) -> None:
        self._latest = text

    def show(self) -> None:
        pause = self._quiet
        while not self.stopped.wait(pause):
            with self._lock:
                if time.monotonic() - self._last_output >= self._quiet:
                    self._draw()
            pause = self._interval

    def make_way(self) -> None:
        """For other output, after which it stays away for a while."""
        with self._lock:
            self._last_output = time.monotonic()
            if self._drawn:
                self._drawn = False
                self._print(_ERASE_LINE)

    def _draw(self) -> None:
        text = printable(": ".join([self._latest, *_steps[-1:]]))
        line = f"[{time.monotonic() - self._started:.0f} s] {text}"
        fitted = _ERASE_LINE + line[: shutil.get_terminal_size().columns - 1]
        self._drawn = self.in_place
        self._print(fitted if self.in_place else f"{line}\n")

    def _print(self, text: str) -> None:
        try:
            print(text, end="", file=self._stream, flush=True)
        except OSError:  # nobody is listening, which is no reason to stop the run
            self.stopped.set()


class _Sharing:
    """A stream that shares the terminal with a display."""

    def __init__(self, stream: TextIO, display: _Display) -> None:
        self._stream, self._display = stream, display

    def __getattr__(self, name: str) -> Any:
        if name in ("write", "buffer"):
            self._display.make_way()
        return getattr(self._stream, name)


@contextmanager
def _running() -> Iterator[_Display]:
    display = _Display(sys.stderr)
    thread = threading.Thread(target=display.show, daemon=True)
    with ExitStack() as stack:
        if display.in_place:
            stack.enter_context(redirect_stdout(cast(TextIO, _Sharing(sys.stdout, display))))
            stack.enter_context(redirect_stderr(cast(TextIO, _Sharing(sys.stderr, display))))
        _displays.append(display)
        thread.start()
        try:
            yield display
        finally:
            _displays.remove(display)
            display.stopped.set()
            thread.join()
            display.make_way()
