import io
import re
import threading

import pytest

from bittrue import progress


class Screen(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.isatty, self.seen = lambda: terminal, threading.Event()

    def flush(self):
        if "layer 3" in self.getvalue():
            self.seen.set()


@pytest.mark.parametrize(
    ("terminal", "pattern"),
    [(True, r"(\r\x1b\[K\[\d+ s\] [\w ]+)+\r\x1b\[K"), (False, r"(\[\d+ s\] [\w ]+\n)+")],
)
def test_a_terminal_is_redrawn_and_a_pipe_gets_plain_lines(monkeypatch, terminal, pattern):
    monkeypatch.setattr("sys.stderr", screen := Screen(terminal))
    monkeypatch.setattr(progress, "TERMINAL_SECONDS" if terminal else "PIPE_SECONDS", (0, 0.01))
    with progress.showing(True) as status:
        status("layer 3")
        assert screen.seen.wait(60)
    assert re.fullmatch(pattern, screen.getvalue())
