"""Split LLVM text into tokens, each with its line number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from bittrue.errors import InputError

OPENERS = frozenset("([{<")
CLOSERS = frozenset(")]}>")
END = ""

# A comment, a string or quoted name, a metadata name, a word or label, or any one character.
_TOKEN = re.compile(
    r'[,=]|;.*|[%@$c]?"[^"\0]*":?|![-A-Za-z$._][-\w$.]*|[%@#]?[-+\w$.]+:?|[^ \t]', re.ASCII
)


def error_at(line: int, message: str) -> InputError:
    return InputError(f"line {line}: {message}")


@lru_cache(maxsize=1 << 14)
def tokenize(line: str) -> Sequence[str]:
    tokens: list[str] = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1][0] == ";" else tokens


def unquote(text: str) -> str:
    """Return the characters of a name or a string, without its quotes and escapes."""
    if not text.startswith('"'):
        return text
    escape = r"\\(?:\\|([0-9a-fA-F]{2}))"
    return re.sub(escape, lambda m: chr(int(m[1], 16)) if m[1] else "\\", text[1:-1])


@dataclass
class Cursor:
    """A position in a list of tokens; `lines` runs parallel to it."""

    tokens: list[str]
    lines: list[int]
    position: int = 0

    @classmethod
    def over(cls, text: str, first_line: int = 1) -> "Cursor":
        tokens: list[str] = []
        lines: list[int] = []
        for number, line in enumerate(text.split("\n"), first_line):
            found = tokenize(line)
            tokens += found
            lines += [number] * len(found)
        return cls(tokens, lines)

    def at(self, position: int) -> "Cursor":
        return Cursor(self.tokens, self.lines, position)

    @property
    def line(self) -> int:
        return self.lines[min(self.position, len(self.lines) - 1)]

    def error(self, message: str) -> InputError:
        return error_at(self.line, message)

    def peek(self, ahead: int = 0) -> str:
        position = self.position + ahead
        return self.tokens[position] if position < len(self.tokens) else END

    def take(self) -> str:
        if self.position >= len(self.tokens):
            raise self.error("this form of the statement is not supported")
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.position += found
        return found

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.accept(token):
                raise self.error(f"'{self.peek()}' is not supported here (expected '{token}')")

    def skip(self) -> None:
        """Skip one token, or one bracket and all that it holds."""
        depth = int(self.take() in OPENERS)
        while depth:
            token = self.take()
            depth += (token in OPENERS) - (token in CLOSERS)
