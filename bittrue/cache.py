"""Build products kept between runs, named by their content and safe under concurrent use."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs

_COMPLETE = ".complete"


def cache_root() -> Path:
    return Path(
        os.environ.get("BITTRUE_CACHE") or platformdirs.user_cache_path("bittrue")
    ).absolute()


def digest(*parts: str | bytes) -> str:
    """A short name for a sequence of contents."""
    whole = hashlib.sha256()
    for part in parts:
        whole.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return whole.hexdigest()[:20]


def cached_folder(kind: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The folder for `key`, which `fill` writes first unless an earlier call finished doing so.

    It is filled in place, not renamed into place, because tools record their own paths.
    """
    folder = cache_root() / kind / key
    if (folder / _COMPLETE).exists():
        return folder
    from filelock import FileLock  # slow to import, and a warm cache never needs it

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f"{key}.lock")):
        if not (folder / _COMPLETE).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / _COMPLETE).touch()
    return folder
