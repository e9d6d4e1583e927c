import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import bittrue
from bittrue.base import cache, cache_manifest
from bittrue.base.cache import cached_folder, digest

HOLDER = """
import sys
from bittrue.base.cache import cached_folder, digest
def fill(folder):
    print("filling", flush=True)
    sys.stdin.readline()
cached_folder("rtl", digest(sys.argv[1]), fill)
print("using", flush=True)
sys.stdin.readline()
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("BITTRUE_CACHE", str(tmp_path / "a cache"))
    monkeypatch.delenv("BITTRUE_CACHE_GB", raising=False)
    monkeypatch.setattr(cache, "_held", {})
    yield tmp_path / "a cache"
    for descriptor in cache._held.values():
        os.close(descriptor)


def entry(name, built=None):
    def fill(folder):
        if built is not None:
            built.append(name)
        (folder / "bin").mkdir()
        (folder / "bin" / "tool").write_bytes(b"x" * 1000)
        (folder / "bin" / "tool").chmod(0o755)
        (folder / "link").symlink_to("bin")

    return cached_folder("rtl", digest(name), fill)


@contextmanager
def another_process(name):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER, name], **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


DAMAGE = {
    "truncated": lambda folder: os.truncate(folder / "bin/tool", 500),
    "emptied": lambda folder: os.truncate(folder / "bin/tool", 0),
    "deleted": lambda folder: (folder / "bin/tool").unlink(),
    "changed": lambda folder: (
        (folder / "bin/tool").write_bytes(b"y" * 1000),
        os.utime(folder / "bin/tool", (1, 1)),
    ),
    "not executable": lambda folder: (folder / "bin/tool").chmod(0o644),
    "link deleted": lambda folder: (folder / "link").unlink(),
    "seal emptied": lambda folder: os.truncate(folder / cache_manifest.NAME, 0),
    "seal truncated": lambda folder: os.truncate(folder / cache_manifest.NAME, 30),
    "seal of another shape": lambda folder: (folder / cache_manifest.NAME).write_text(
        '{"files": []}'
    ),
    "seal deleted": lambda folder: (folder / cache_manifest.NAME).unlink(),
    "a file in its place": lambda folder: (shutil.rmtree(folder), folder.touch()),
    "cache deleted": lambda folder: shutil.rmtree(folder.parents[1]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt_once(damage):
    built = []
    DAMAGE[damage](entry("a", built))
    for _ in range(2):
        assert (entry("a", built) / "link/tool").read_bytes() == b"x" * 1000
    assert built == ["a", "a"]


def test_a_copy_with_new_dates_is_still_good():
    built = []
    os.utime(entry("a", built) / "bin/tool", (1, 1))
    entry("a", built)
    assert built == ["a"]


def test_two_at_once_build_once():
    built, ready = [], threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: (ready.wait(), entry("a", built))[1], range(4)))
    assert (len(folders), built) == (1, ["a"])


def test_a_killed_build_is_never_taken_for_finished():
    with another_process("a") as state:
        assert state == "filling"
        assert bittrue.clear_cache().entries == 1
    built = []
    entry("a", built)
    assert built == ["a"]


def test_the_least_recently_used_goes_first_but_never_one_in_use(monkeypatch):
    monkeypatch.setattr(cache, "_MOST_HELD", 0)
    folders = {name: entry(name) for name in "abcd"}
    with another_process("a") as state:
        assert state == "using"
        for age, name in enumerate("abcd"):
            os.utime(folders[name].with_suffix(cache._USE), (age, age))
        entry("b")
        monkeypatch.setenv("BITTRUE_CACHE_GB", "4.5e-6")
        entry("e")
        assert {name for name, folder in folders.items() if folder.exists()} == {"a", "b", "d"}
        assert bittrue.cache_info().size <= 4500
        assert bittrue.clear_cache().entries == 1
        assert cache_manifest.is_intact(folders["a"])
    assert bittrue.clear_cache().entries == 0


def test_a_run_keeps_what_it_uses_under_any_bound(monkeypatch):
    monkeypatch.setenv("BITTRUE_CACHE_GB", "0")
    assert all(map(cache_manifest.is_intact, [entry("a"), entry("b")]))


def test_failed_builds_keep_their_logs_and_do_not_pile_up(root):
    def fail(folder):
        (folder / "log").touch()
        raise bittrue.ToolError("no")

    for number in range(cache.FAILURES_KEPT + 5):
        with pytest.raises(bittrue.ToolError):
            cached_folder("rtl", digest(str(number)), fail)
        assert (root / "rtl" / digest(str(number)) / "log").exists()
    assert len(list(root.glob("rtl/*"))) <= 2 * (cache.FAILURES_KEPT + 1)


def test_clearing_a_home_folder_removes_only_our_own(cli, root):
    theirs = ["notes.txt", "rtl/top.sv", f"rtl/{digest('theirs')}/a.sv", f"x/{digest('y')}.lock"]
    for name in theirs:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("mine")
    (entry("a") / "outside").symlink_to(root / "rtl")
    entry("b").with_suffix(cache._USE).unlink()
    code, out, _ = cli("cache")
    assert (code, "of at most 5 GB" in out, out.split()[-4:]) == (
        0,
        True,
        ["rtl", "2", "0.0", "MB"],
    )
    assert cli("cache --clear") == (0, f"{root}: empty, with a limit of 5 GB\n", "")
    assert {p for p in root.rglob("*") if p.is_file()} == {root / name for name in theirs}


@pytest.mark.parametrize("text", ["lots", "-1", "nan", "inf"])
def test_a_bad_bound_is_named(cli, monkeypatch, text):
    monkeypatch.setenv("BITTRUE_CACHE_GB", text)
    code, _, err = cli("cache")
    assert (code, "BITTRUE_CACHE_GB must be a number" in err) == (2, True)


def test_a_cache_that_cannot_be_written_is_named(root):
    root.touch()
    with pytest.raises(bittrue.ToolError, match="name another folder in BITTRUE_CACHE"):
        entry("a")
