import io
import re
import sys
import threading
from importlib import import_module

import pytest

import bittrue
from bittrue.base import progress
from bittrue.base.background import Background
from bittrue.base.cache import cached_folder, digest
from bittrue.cli import COMMANDS, main


class Screen(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.isatty, self._changed = lambda: terminal, threading.Condition()

    def flush(self):
        with self._changed:
            self._changed.notify_all()

    def wait_for(self, text):
        with self._changed:
            assert self._changed.wait_for(lambda: text in self.getvalue(), 60)


@pytest.fixture
def attach(monkeypatch):
    def attached(terminal):
        monkeypatch.setattr("sys.stderr", screen := Screen(terminal))
        monkeypatch.setattr("sys.stdout", screen)
        return screen

    monkeypatch.delenv("BITTRUE_PROGRESS", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "PIPE_SECONDS", 0.01)
    return attached


@pytest.mark.parametrize(
    ("terminal", "pattern"),
    [
        (True, r"[^\n]*\[\d+ s\] layer 3\n\x1b\[\?25h\r\x1b\[1A\x1b\[2K"),
        (False, r"(\[\d+ s\] [\w ]+\n)+"),
    ],
)
def test_a_terminal_is_redrawn_and_a_pipe_gets_plain_lines(attach, terminal, pattern):
    screen = attach(terminal)
    with progress.showing(True), progress.showing(True) as status:
        status("layer 3")
        screen.wait_for("layer 3")
    assert re.fullmatch(pattern, screen.getvalue())


def test_the_line_is_erased_before_other_output(attach):
    screen = attach(terminal=True)
    with progress.showing(True, "a\x1b[2Jname"):
        screen.wait_for("name")
        sys.stdout.write("result\n")
    assert "a\\x1b[2Jname\r\x1b[2Kresult\n" in screen.getvalue()
    assert sys.stdout is screen


@pytest.mark.parametrize("command", [each for each in COMMANDS if each != "exec"])
def test_every_command_shows_progress(attach, monkeypatch, command):
    screen, module = attach(terminal=False), import_module(f"bittrue.cli.{command}")
    monkeypatch.setattr(module, "execute", lambda _: screen.wait_for(f"s] bittrue {command}") or 0)
    assert main([command, *module.EXAMPLE.partition(" > ")[0].split()]) == 0


def test_a_first_build_is_shown(attach, monkeypatch, tmp_path):
    monkeypatch.setenv("BITTRUE_CACHE", str(tmp_path))
    screen = attach(terminal=False)
    with progress.showing(True, "ptx"):
        cached_folder("a", digest(), lambda _: screen.wait_for("s] ptx: compiling"), "compiling")
    assert bittrue.clear_cache().entries == 0


def test_a_background_task_is_shown_beside_the_main_one(attach):
    screen = attach(terminal=False)
    with progress.showing(True, "ptx") as status, Background() as background:
        running = background.start("rtl", lambda: screen.wait_for("s] rtl\n"))
        screen.wait_for("s] ptx; rtl\n")
        status("")
        running.result()


def test_it_can_be_turned_off(attach, monkeypatch):
    monkeypatch.setenv("BITTRUE_PROGRESS", "0")
    with progress.showing(True) as status:
        assert status is progress.silent
