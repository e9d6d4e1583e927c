"""Write generated files into a user's folder, without overwriting the user's own files.

A record in the folder holds a hash of each file that bittrue wrote.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec

from bittrue.base import files, locks
from bittrue.base.cache import digest
from bittrue.base.text import counted
from bittrue.errors import InputError

RECORD = ".bittrue-files.json"
FORMAT = 1


class _Set(msgspec.Struct):
    """Files that were written together, and make sense only together."""

    kind: str
    digests: dict[str, str]

    def replaces(self, older: "_Set") -> bool:
        changed = (older.digests.get(name, new) != new for name, new in self.digests.items())
        return self.kind == older.kind or any(changed)


class _Record(msgspec.Struct):
    format: int
    sets: list[_Set]


def write(
    folder: Path, kind: str, contents: Mapping[str, bytes], force: bool = False
) -> list[Path]:
    """Write a set of files, such as one backend's, and remove the stale files of the previous set.

    If that would overwrite a file that the user made or edited, nothing is written unless `force`.
    Such a file is never removed. Runs that share the folder take turns.
    """
    new = _Set(kind, {name: digest(content) for name, content in contents.items()})
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with locks.locked(folder):
            before = _recorded(folder)
            ours = {pair for each in (*before, new) for pair in each.digests.items()}
            found = {name: _digest(folder / name) for name in contents}
            theirs = [name for name, now in found.items() if now and (name, now) not in ours]
            if theirs and not force:
                raise _refusal(folder, theirs, before)
            _record(folder, [*before, new])  # in case this run is killed half way
            for name, content in contents.items():
                # An unchanged file keeps its mtime, for `make`.
                if found[name] != new.digests[name]:
                    files.write(folder / name, content)
            after = [*(each for each in before if not new.replaces(each)), new]
            for name in _names(before) - _names(after):
                if (name, _digest(folder / name)) in ours:
                    _remove(folder, name)
            _record(folder, after)
    return [folder / name for name in contents]


def _names(sets: Sequence[_Set]) -> set[str]:
    return {name for each in sets for name in each.digests}


def _digest(path: Path) -> str | None:
    return digest(path.read_bytes()) if path.is_file() else None


def _refusal(folder: Path, names: Sequence[str], before: Sequence[_Set]) -> InputError:
    why = "was edited" if names[0] in _names(before) else "was not written by bittrue"
    more = f" and {counted(len(names) - 1, 'other')}" if len(names) > 1 else ""
    return InputError(
        f"{folder / names[0]} {why}, and this would overwrite it{more}: "
        "give another --out, or add --force"
    )


def _remove(folder: Path, name: str) -> None:
    path = folder / name
    if path.resolve().is_relative_to(folder.resolve()):
        path.unlink()
        with suppress(OSError):  # at the first folder that is not empty
            for parent in PurePosixPath(name).parents[:-1]:
                (folder / parent).rmdir()


def _recorded(folder: Path) -> list[_Set]:
    """Return the recorded sets. If the record is unreadable, every file counts as the user's."""
    with suppress(OSError, ValueError, msgspec.DecodeError):
        record = msgspec.json.decode((folder / RECORD).read_bytes(), type=_Record)
        if record.format == FORMAT:
            return record.sets
    return []


def _record(folder: Path, sets: list[_Set]) -> None:
    document = msgspec.to_builtins(_Record(FORMAT, sets))
    files.write(folder / RECORD, json.dumps(document, indent=2).encode() + b"\n")
