"""Gathers a listing's unsupported instructions, so that one error can name them all."""

from typing import Self

from bittrue.errors import InputError


class UnsupportedError(InputError):
    """An instruction or a modifier is not known. Decoding can go on to find the others."""


class Refusals:
    """On leaving, raises the first refusal with a list of the rest, in place of any later error."""

    def __init__(self) -> None:
        self._first: UnsupportedError | None = None
        self._lines: dict[str, int] = {}

    def add(self, mnemonic: str, line: int, error: UnsupportedError) -> None:
        self._first = self._first or error
        self._lines.setdefault(mnemonic, line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._first and (error is None or isinstance(error, InputError)):
            _, *others = (f"{name} (line {line})" for name, line in self._lines.items())
            rest = f"; also unsupported: {', '.join(others)}" if others else ""
            raise InputError(f"{self._first}{rest}") from None
