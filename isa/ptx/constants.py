"""Integer constant expressions. As in C with only 64-bit types, but every case is defined."""

import operator
from collections.abc import Callable
from typing import NamedTuple

from bittrue.isa.ptx.scanner import Scanner, token

INTEGER = token(r"(0[xX][0-9a-fA-F]{1,32}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})(U?)(?![\w.])")


class _Number(NamedTuple):
    value: int
    unsigned: bool


_Binary = Callable[[_Number, _Number], _Number]


def _typed(value: int, unsigned: bool) -> _Number:
    bias = 0 if unsigned else 2**63
    return _Number((value + bias) % 2**64 - bias, unsigned)


def _usual(function: Callable[[int, int], int], *, unsigned: bool = False) -> _Binary:
    """Apply C's usual conversions: both operands become unsigned if either is.

    A comparison's result is signed.
    """

    def apply(a: _Number, b: _Number) -> _Number:
        common = unsigned or a.unsigned or b.unsigned
        result = function(_typed(a.value, common).value, _typed(b.value, common).value)
        return _typed(result, common and not isinstance(result, bool))

    return apply


def _shift(function: Callable[[int, int], int]) -> _Binary:
    return lambda a, b: _typed(function(a.value, b.value % 64), a.unsigned)


_UNARY: dict[str, Callable[[_Number], _Number]] = {
    "+": lambda a: a,
    "-": lambda a: _typed(-a.value, a.unsigned),
    "!": lambda a: _typed(not a.value, False),
    "~": lambda a: _typed(~a.value, True),
    "(.s64)": lambda a: _typed(a.value, False),
    "(.u64)": lambda a: _typed(a.value, True),
}
_LEVELS: list[dict[str, _Binary]] = [  # the loosest first
    {"||": _usual(lambda a, b: bool(a or b))},
    {"&&": _usual(lambda a, b: bool(a and b))},
    {"|": _usual(operator.or_)},
    {"^": _usual(operator.xor)},
    {"&": _usual(operator.and_)},
    {"==": _usual(operator.eq), "!=": _usual(operator.ne)},
    {
        "<": _usual(operator.lt),
        "<=": _usual(operator.le),
        ">": _usual(operator.gt),
        ">=": _usual(operator.ge),
    },
    {"<<": _shift(operator.lshift), ">>": _shift(operator.rshift)},
    {"+": _usual(operator.add), "-": _usual(operator.sub)},
    {
        "*": _usual(operator.mul),
        "/": _usual(lambda a, b: a // b if a * b > 0 else -(-a // b)),
        "%": _usual(operator.mod, unsigned=True),
    },
]
_BINARY = {mark: (n, each) for n, level in enumerate(_LEVELS) for mark, each in level.items()}
_UNARY_MARK = token(r"([-+!~]|\(\.[su]64\))")
_BINARY_MARK = token(r"(<<|>>|[<>=!]=|&&|\|\||[-+*&^|<>]|%(?![\w$])|/(?!\*))")


class ConstantReader(Scanner):
    def count(self) -> int:
        return self._literal("a count").value

    def expression(self, wanted: str = "an integer") -> int:
        return self._conditional(wanted).value

    def _conditional(self, wanted: str = "an integer") -> _Number:
        condition = self._binary(wanted, 0)
        if not self.skip("?"):
            return condition
        with self.nested():
            yes = self._conditional()
            self.require(":")
            no = self._conditional()
        return yes if condition.value else no  # ptxas does not give the two a common type

    def _binary(self, wanted: str, loosest: int) -> _Number:
        left = self._unary(wanted)
        while match := _BINARY_MARK.match(self.text, self.position):
            level, apply = _BINARY[match[1]]
            if level < loosest:
                break
            self.position = match.end()
            with self.nested():
                right = self._binary("an integer", level + 1)
            if match[1] in ("/", "%") and not right.value % 2**64:
                raise self.error("a divisor other than zero before this")
            left = apply(left, right)
        return left

    def _unary(self, wanted: str) -> _Number:
        if match := self.accept(_UNARY_MARK):
            with self.nested():
                return _UNARY[match[1]](self._unary("an integer"))
        if not self.skip("("):
            return self._literal(wanted)
        with self.nested():
            inner = self._conditional()
        self.require(")")
        return inner

    def _literal(self, wanted: str) -> _Number:
        digits, suffix = self.expect(INTEGER, wanted).groups()
        value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
        return _Number(value, bool(suffix) or value >= 2**63)
