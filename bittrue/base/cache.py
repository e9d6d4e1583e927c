"""The cache of build products, which are named by a hash of their inputs and shared between runs.

An entry is the folder KIND/KEY, and is valid once its manifest exists. Readers take a shared lock
on a file beside the folder, whose mtime orders LRU eviction. Eviction takes that lock exclusively.
"""

import hashlib
import math
import os
import re
import shutil
import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from bittrue.base import cache_manifest, locks, progress
from bittrue.errors import InputError, ToolError

DEFAULT_GB = 5
FAILURES_KEPT = 10  # failed builds are kept because errors point to their logs
_MOST_HELD = 64  # each takes a file descriptor
_USE, _BUILD = ".bittrue-use", ".bittrue-build"
_KEY = re.compile("[0-9a-f]{20}")

_held: dict[Path, int] = {}  # the locks on the entries that this process used last
_holding = threading.Lock()


@dataclass(frozen=True)
class Entry:
    folder: Path
    size: int
    last_used: float
    finished: bool


def cache_root() -> Path:
    chosen = os.environ.get("BITTRUE_CACHE") or platformdirs.user_cache_path("bittrue")
    return Path(chosen).expanduser().absolute()


def bound() -> int:
    """Return the cache's size limit in bytes."""
    text = os.environ.get("BITTRUE_CACHE_GB") or DEFAULT_GB
    with suppress(ValueError):
        if 0 <= (size := float(text) * 1e9) < math.inf:
            return round(size)
    raise InputError(f"BITTRUE_CACHE_GB must be a number of gigabytes, such as 2.5, not {text!r}")


def digest(*parts: str | bytes) -> str:
    """Return a short hash of a sequence of contents."""
    whole = hashlib.sha256()
    for part in parts:
        whole.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return whole.hexdigest()[:20]


def find(kind: str, key: str) -> Path | None:
    """Return the folder for `key` if it is valid. Nothing is built, locked or marked as used."""
    folder = cache_root() / kind / key
    return folder if cache_manifest.is_intact(folder) else None


def cached_folder(kind: str, key: str, fill: Callable[[Path], None], doing: str = "") -> Path:
    """Return the folder for `key`, first calling `fill` to write it if it is missing or damaged.

    The folder is filled in place, not renamed into place, because tools record their own paths.
    `doing` is shown as progress meanwhile.
    """
    folder = cache_root() / kind / key
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        use = locks.acquire(folder.with_suffix(_USE), locks.SHARED)
    except OSError as error:
        if cache_manifest.is_intact(folder):  # a read-only cache still serves what it has
            return folder
        raise ToolError(
            f"cannot write in the cache, {cache_root()}: {error.strerror}; "
            "name another folder in BITTRUE_CACHE"
        ) from None
    try:
        os.utime(use)
        if not cache_manifest.is_intact(folder):
            _build(folder, fill, doing)
    except BaseException:
        os.close(use)
        raise
    _hold(folder, use)
    return folder


def entries() -> list[Entry]:
    """List the entries, most recently used first.

    Only folders with bittrue's lock or manifest count, because the root may hold other files.
    """
    root = cache_root()
    locked = [path.with_suffix("") for path in root.glob(f"*/*{_USE}")]
    complete = [path.parent for path in root.glob(f"*/{'?' * 20}/{cache_manifest.NAME}")]
    found = [
        Entry(
            folder,
            cache_manifest.size(folder),
            _last_used(folder),
            (folder / cache_manifest.NAME).exists(),
        )
        for folder in {*locked, *complete}
        if _KEY.fullmatch(folder.name) and not folder.parent.is_symlink()
    ]
    return sorted(found, key=lambda entry: -entry.last_used)


def discard(folder: Path) -> bool:
    """Remove an entry unless another process is using it, and return whether it was removed."""
    with _holding:
        if folder in _held:
            os.close(_held.pop(folder))
    return _remove(folder)


def _build(folder: Path, fill: Callable[[Path], None], doing: str) -> None:
    most = bound()
    with ExitStack() as stack:
        with progress.doing("waiting for another run's build"):
            stack.enter_context(locks.locked(folder.with_suffix(_BUILD)))
        stack.callback(folder.with_suffix(_BUILD).unlink, missing_ok=True)
        if cache_manifest.is_intact(folder):
            return
        stack.callback(_trim, most)
        _empty(folder)
        folder.mkdir()
        with progress.doing(doing) if doing else nullcontext():
            fill(folder)
        cache_manifest.write(folder)


def _trim(most: int) -> None:
    """Remove old failed builds, and then the least recently used entries, down to `most` bytes."""
    found = entries()
    failed = [entry for entry in found if not entry.finished]
    gone = {entry for entry in failed[FAILURES_KEPT:] if _remove(entry.folder)}
    kept = [entry for entry in found if entry not in gone]
    excess = sum(entry.size for entry in kept) - most
    for entry in reversed(kept):
        if excess > 0 and _remove(entry.folder):
            excess -= entry.size


def _remove(folder: Path) -> bool:
    try:
        with locks.locked(folder.with_suffix(_USE), locks.ALONE_IF_FREE):
            _empty(folder)
            folder.with_suffix(_BUILD).unlink(missing_ok=True)
            folder.with_suffix(_USE).unlink()
    except OSError:  # another process is using it, or it is read-only
        return False
    return True


def _empty(folder: Path) -> None:
    if folder.is_symlink() or not folder.is_dir():
        folder.unlink(missing_ok=True)
    else:
        (folder / cache_manifest.NAME).unlink(missing_ok=True)
        shutil.rmtree(folder)


def _hold(folder: Path, use: int) -> None:
    """Keep an entry's lock open, so that no other process evicts it while this one may use it."""
    with _holding:
        if folder in _held:
            os.close(_held.pop(folder))
        _held[folder] = use
        if len(_held) > _MOST_HELD:
            os.close(_held.pop(next(iter(_held))))


def _last_used(folder: Path) -> float:
    try:
        return folder.with_suffix(_USE).stat().st_mtime
    except OSError:
        return 0
