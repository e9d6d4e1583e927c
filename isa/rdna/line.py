"""A cursor over one line of RDNA assembly, and the words that lines are made of."""

import re

from bittrue.errors import InputError

WORD = r"[A-Za-z_.$][\w.$]*"
NAME = re.compile(WORD)
NUMBER = re.compile(
    r"-?(?:0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})(?![\w.])"
)
STRING = re.compile(r'"((?:[^"\\\n]|\\.)*)"')
_SPACE = re.compile(r"\s*")


def integer(text: str) -> int:
    digits = text.removeprefix("-")
    return int(text, 8 if digits.startswith("0") and digits.isdigit() else 0)


class Line:
    """A cursor over one line, which always rests on something other than white space."""

    def __init__(self, number: int, text: str, position: int = 0) -> None:
        self.number = number
        self.text = text
        self._move(position)

    def _move(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        assert space is not None
        self.position = space.end()

    def error(self, problem: str) -> InputError:
        return InputError(f"line {self.number}, column {self.position + 1}: {problem}")

    def at_end(self) -> bool:
        return self.position == len(self.text)

    def at(self, literal: str) -> bool:
        return self.text.startswith(literal, self.position)

    def skip(self, literal: str) -> bool:
        if found := self.at(literal):
            self._move(self.position + len(literal))
        return found

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.position):
            self._move(match.end())
        return match

    def expected(self, what: str) -> InputError:
        rest = self.text[self.position :].split()
        found = repr(rest[0][:40]) if rest else "the end of the line"
        return self.error(f"expected {what}, found {found}")

    def need(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if match := self.take(pattern):
            return match
        raise self.expected(what)

    def close(self, literal: str) -> None:
        if not self.skip(literal):
            raise self.expected(repr(literal))

    def finish(self) -> None:
        if not self.at_end():
            raise self.expected("the end of the line")

    def number_value(self) -> int:
        return integer(self.need(NUMBER, "a number")[0])
