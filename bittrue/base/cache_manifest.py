"""A cache entry's manifest: the list of its files, which marks it complete and reveals damage."""

import json
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

NAME = ".bittrue-seal"
FORMAT = 1
_UNREADABLE = OSError, ValueError, LookupError, TypeError, AttributeError


def write(folder: Path) -> None:
    """Write the manifest. This must be the last write to the folder; a partial one is invalid."""
    listed = {
        str(path.relative_to(folder)): [*_outline(found), found.st_mtime_ns, _checksum(path)]
        for path, found in _files(folder)
        if path.name != NAME
    }
    (folder / NAME).write_text(json.dumps({"format": FORMAT, "files": listed}), encoding="ascii")


def is_intact(folder: Path) -> bool:
    """Check a folder against its manifest. Only a file whose mtime has changed is read."""
    try:
        record = json.loads((folder / NAME).read_bytes())
        for name, (*outline, modified, checksum) in record["files"].items():
            found = os.lstat(f"{folder}/{name}")  # a Path for each would cost more than the stat
            if _outline(found) != outline:
                return False
            if found.st_mtime_ns != modified and _checksum(folder / name) != checksum:
                return False
        return bool(record["format"] == FORMAT)
    except _UNREADABLE:
        return False


def size(folder: Path) -> int:
    """Return a folder's bytes: from its manifest, or by adding up its files if it has none."""
    try:
        return sum(each[0] for each in json.loads((folder / NAME).read_bytes())["files"].values())
    except _UNREADABLE:
        return sum(found.st_size for _, found in _files(folder))


def _files(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for parent, folders, names in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *names)):
            with suppress(FileNotFoundError):  # another run is building or removing it
                if not stat.S_ISDIR((found := path.lstat()).st_mode):
                    yield path, found


def _outline(found: os.stat_result) -> list[int]:
    """Return a file's size, and its type and executable bit."""
    return [found.st_size, stat.S_IFMT(found.st_mode) | found.st_mode & stat.S_IXUSR]


def _checksum(path: Path) -> int:
    return zlib.crc32(bytes(path.readlink()) if path.is_symlink() else path.read_bytes())
