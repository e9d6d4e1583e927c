"""The result of one test, and the store that saves results for `--failed`."""

import json
import pickle
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Self

import msgspec

from bittrue.base import files, schema
from bittrue.base.cache import digest
from bittrue.check.heat import HeatMap
from bittrue.check.layers import LayerRow, LayerStatus, Timing
from bittrue.check.result import BackendResult
from bittrue.check.verdict import NO_REMARKS, Remarks, Verdict, worst_exit_code
from bittrue.errors import BittrueError, InputError
from bittrue.rtlgen.hdl import identifier

FORMAT = 1


class Check(msgspec.Struct, frozen=True):
    """One check of a test: a backend, a bring-up step, an expected output or the baseline."""

    name: str
    verdict: Verdict
    seconds: float = 0.0
    detail: str = ""
    exit_code: int = 0
    heat: HeatMap | None = None
    by_layer: tuple[LayerStatus, ...] | None = None  # a backend's; empty if it did not finish

    def having(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)


def broken(name: str, error: BittrueError, seconds: float = 0.0, advice: str = "") -> Check:
    return Check(name, Verdict.of(error), seconds, f"{error}{advice}", error.exit_code)


def as_check(name: str, result: BackendResult, passed: str, wrong: str = "") -> Check:
    """Convert a backend's result. `passed` describes a pass, and `wrong` follows a mismatch."""
    if result.error and not result.mismatch:
        return broken(name, result.error, result.seconds)
    detail = f"{result.mismatch}{wrong}" if result.mismatch else passed
    heat = result.mismatch.heat if result.mismatch else None
    return Check(name, result.verdict, result.seconds, detail, result.exit_code, heat)


class Result(msgspec.Struct, frozen=True):
    name: str
    checks: tuple[Check, ...]
    cycles: int | None = None  # for one sample
    retries: int | None = None  # on a board's link
    notes: tuple[str, ...] = ()
    ladder: str = ""  # the printed steps of a board's bring-up sequence
    kept: bool = False  # from an earlier run
    replay: str | None = None
    model: tuple[LayerRow, ...] = ()
    timing: Timing | None = None
    remarks: Remarks = NO_REMARKS

    def having(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)

    @property
    def exit_code(self) -> int:
        return worst_exit_code(check.exit_code for check in self.checks)

    @property
    def verdict(self) -> Verdict:
        return Verdict.worst(check.verdict for check in self.checks)

    @property
    def seconds(self) -> float:
        return sum(check.seconds for check in self.checks)


class _Saved(schema.Table, frozen=True):
    format: int
    fingerprint: str
    result: Result


def fingerprint(*inputs: object) -> str:
    """Hash everything that a test depends on: its files, its options and bittrue's source."""
    return digest(_source_digest(), pickle.dumps(inputs))


@cache
def _source_digest() -> str:
    """Hash bittrue's own source, because editing a clone changes no version number."""
    packages = ("", ".golden", ".isa", ".rtlgen", ".sim", ".tb")
    folders = (Path(import_module(f"bittrue{name}").__path__[0]) for name in packages)
    found = {path for folder in folders for path in folder.rglob("*.*") if path.suffix != ".pyc"}
    return digest(*(path.read_bytes() for path in sorted(found) if path.is_file()))


@dataclass(frozen=True)
class Store:
    folder: Path | None  # None keeps nothing
    run: str  # tells one suite, and one place to run it, from another

    def save(self, result: Result, fingerprint: str) -> None:
        if self.folder:
            saved = msgspec.to_builtins(_Saved(FORMAT, fingerprint, result))
            files.write(self._path(result.name), json.dumps(saved, indent=2).encode() + b"\n")

    def passed(self, name: str, fingerprint: str) -> Result | None:
        saved = self._read(name)
        if saved and (saved.fingerprint, saved.result.verdict) == (fingerprint, Verdict.PASS):
            return saved.result.having(kept=True)
        return None

    def failure(self, name: str) -> Result | None:
        """Return a saved failure, even if the test has changed since: only a pass clears it."""
        saved = self._read(name)
        return (
            saved.result.having(kept=True)
            if saved and saved.result.verdict == Verdict.FAIL
            else None
        )

    def forget(self, name: str) -> None:
        """Delete a saved result, so that an old pass is not reused if this run stops early."""
        try:
            if self.folder:
                self._path(name).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"cannot write in {self.folder}: {error.strerror}") from None

    def _read(self, name: str) -> _Saved | None:
        """Return a saved result, or None if it is unreadable, so that the test runs again."""
        try:
            return schema.read(self._path(name), _Saved, FORMAT)
        except InputError:
            return None

    def _path(self, name: str) -> Path:
        assert self.folder
        return self.folder / f"{identifier(name)}-{digest(ascii((self.run, name)))[:12]}.json"
