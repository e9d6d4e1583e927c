"""What one test found, and the folder that keeps each result from the moment that it is known."""

import json
import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal, Self

import msgspec

from bittrue.base import files, schema
from bittrue.base.cache import digest
from bittrue.check.heat import HeatMap
from bittrue.check.layers import LayerRow, LayerVerdict, Timing
from bittrue.errors import BittrueError, ExecutionError, InputError
from bittrue.rtlgen.hdl import identifier

FORMAT = 1

Verdict = Literal["pass", "fail", "error", "skipped", "not run"]


class Check(msgspec.Struct, frozen=True):
    """A backend, a rung of the ladder, a recorded output or the baseline."""

    name: str
    verdict: Verdict
    seconds: float = 0.0
    detail: str = ""
    exit_code: int = 0
    heat: HeatMap | None = None
    by_layer: tuple[LayerVerdict, ...] | None = None  # a backend's; empty if it did not finish

    def having(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)


def broken(name: str, error: BittrueError, seconds: float = 0.0, advice: str = "") -> Check:
    verdict: Verdict = "fail" if error.exit_code == ExecutionError.exit_code else "error"
    return Check(name, verdict, seconds, f"{error}{advice}", error.exit_code)


def worst(exit_codes: Iterable[int]) -> int:
    """A failure outranks what could not be tried."""
    return min(filter(None, exit_codes), default=0)


class Result(msgspec.Struct, frozen=True):
    name: str
    checks: tuple[Check, ...]
    cycles: int | None = None  # for one sample
    retries: int | None = None  # on a board's link
    notes: tuple[str, ...] = ()
    ladder: str = ""  # a board's, as it is printed
    kept: bool = False  # from an earlier run
    replay: str | None = None
    model: tuple[LayerRow, ...] = ()
    timing: Timing | None = None

    def having(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)

    @property
    def exit_code(self) -> int:
        return worst(check.exit_code for check in self.checks)

    @property
    def verdict(self) -> Verdict:
        verdicts = {check.verdict for check in self.checks}
        ranked: tuple[Verdict, ...] = ("fail", "error", "not run", "pass")
        return next((each for each in ranked if each in verdicts), "skipped")

    @property
    def seconds(self) -> float:
        return sum(check.seconds for check in self.checks)


class _Saved(schema.Table, frozen=True):
    format: int
    fingerprint: str
    result: Result


def fingerprint(*inputs: object) -> str:
    """Of everything that a worker is sent, so of every file and option that a test depends on."""
    return digest(version("bittrue"), pickle.dumps(inputs))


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
        if saved and (saved.fingerprint, saved.result.verdict) == (fingerprint, "pass"):
            return saved.result.having(kept=True)
        return None

    def failure(self, name: str) -> Result | None:
        """It stands even if the test has changed since, as only a pass can clear it."""
        saved = self._read(name)
        return saved.result.having(kept=True) if saved and saved.result.verdict == "fail" else None

    def forget(self, name: str) -> None:
        """So that an older pass never stands in for a test that this run does not reach."""
        try:
            if self.folder:
                self._path(name).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"cannot write in {self.folder}: {error.strerror}") from None

    def _read(self, name: str) -> _Saved | None:
        """Whatever cannot be read is run again."""
        try:
            return schema.read(self._path(name), _Saved, FORMAT)
        except InputError:
            return None

    def _path(self, name: str) -> Path:
        assert self.folder
        return self.folder / f"{identifier(name)}-{digest(ascii((self.run, name)))[:12]}.json"
