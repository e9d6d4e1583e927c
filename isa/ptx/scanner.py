"""A cursor in PTX text. A mistake is reported with its line and column."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from bittrue.errors import InputError

MAX_DEPTH = 64
Item = TypeVar("Item")


def token(pattern: str) -> re.Pattern[str]:
    """Compile a token's pattern. It takes the space after it, so the cursor rests on the next."""
    return re.compile(rf"(?:{pattern})\s*", re.ASCII)


_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"', re.DOTALL)
_SPACE = token("")


def _blank_comment(match: re.Match[str]) -> str:
    text = match[0]
    if text.startswith('"'):
        return text
    if text.startswith("/*") and not text[2:].endswith("*/"):
        return "/*"  # never closed: left for the parser to point at
    return "\n".join(" " * len(line) for line in text.split("\n"))


class Scanner:
    def __init__(self, text: str) -> None:
        self.text, self.position = _COMMENT_OR_STRING.sub(_blank_comment, text), 0
        self._line, self._counted, self._depth = 1, 0, 0
        self.accept(_SPACE)

    def line(self, position: int) -> int:
        """Return the line number of a position. Positions must be given in rising order."""
        self._line += self.text.count("\n", self._counted, position)
        self._counted = position
        return self._line

    def error(self, wanted: str) -> InputError:
        column = self.position - self.text.rfind("\n", 0, self.position)
        rest = self.text[self.position : self.position + 30].split()
        found = repr(rest[0]) if rest else "the end of the text"
        line = self.line(self.position)
        return InputError(f"line {line}, column {column}: expected {wanted}, found {found}")

    def accept(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def expect(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        if match := self.accept(pattern):
            return match
        raise self.error(wanted)

    def sees(self, mark: str) -> bool:
        return self.text.startswith(mark, self.position)

    def skip(self, mark: str) -> bool:
        if not self.text.startswith(mark, self.position):
            return False
        self.position += 1
        self.accept(_SPACE)
        return True

    def require(self, mark: str) -> None:
        if not self.skip(mark):
            raise self.error(repr(mark))

    def listed(self, item: Callable[[], Item], end: str) -> tuple[Item, ...]:
        """Read items separated by commas, up to and including `end`."""
        items = [] if self.sees(end) else [item()]
        while self.skip(","):
            items.append(item())
        if not self.skip(end):
            raise self.error(f"',' or {end!r}")
        return tuple(items)

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self._depth == MAX_DEPTH:
            raise self.error(f"at most {MAX_DEPTH} levels of nesting")
        self._depth += 1
        yield
        self._depth -= 1
