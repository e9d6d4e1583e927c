"""Evaluate a kernel descriptor's expressions, which LLVM leaves unresolved around calls."""

import operator
import re
from collections.abc import Callable
from fractions import Fraction
from functools import reduce

from bittrue.isa.rdna.line import NAME, NUMBER, Line, integer

_MAX_DEPTH = 150

# Each with how tightly it binds, which is the GNU assembler's order and not C's.
_BINARY: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "||": (1, lambda a, b: bool(a or b)),
    "&&": (2, lambda a, b: bool(a and b)),
    "==": (3, lambda a, b: -(a == b)),
    "!=": (3, lambda a, b: -(a != b)),
    "<=": (3, lambda a, b: -(a <= b)),
    ">=": (3, lambda a, b: -(a >= b)),
    "<<": (6, lambda a, n: a << (n & 63)),
    ">>": (6, lambda a, n: (a % 2**64) >> (n & 63)),
    "<": (3, lambda a, b: -(a < b)),
    ">": (3, lambda a, b: -(a > b)),
    "+": (4, operator.add),
    "-": (4, operator.sub),
    "|": (5, operator.or_),
    "&": (5, operator.and_),
    "^": (5, operator.xor),
    "*": (6, operator.mul),
    "/": (6, lambda a, b: int(Fraction(a, b))),
}
_OPERATOR = re.compile("|".join(map(re.escape, _BINARY)))
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "~": operator.invert,
    "!": operator.not_,
}
_FUNCTIONS: dict[str, Callable[..., int]] = {
    "max": lambda *values: max(values),
    "or": lambda *values: reduce(operator.or_, values),
    "alignto": lambda value, step: value + -value % step,
    "totalnumvgprs": max,  # RDNA has no accumulation registers to add
    "extrasgprs": lambda vcc, _flat_scratch, _xnack: 2 * bool(vcc),
}


class Symbols:
    """What `.set` defines. A definition is read only when something needs its value."""

    def __init__(self) -> None:
        self.definitions: dict[str, Line] = {}
        self._values: dict[str, int] = {}

    def evaluate(self, line: Line, depth: int = 0) -> int:
        """Evaluate the rest of the line."""
        line = Line(line.number, line.text, line.position)
        try:
            value = self._expression(line, depth)
        except ZeroDivisionError:
            raise line.error("the expression divides by zero") from None
        line.finish()
        return value

    def _expression(self, line: Line, depth: int, above: int = 0) -> int:
        value = self._term(line, depth)
        while (match := _OPERATOR.match(line.text, line.position)) and _BINARY[match[0]][0] > above:
            line.take(_OPERATOR)
            binding, function = _BINARY[match[0]]
            value = function(value, self._expression(line, depth + 1, binding))
            value = (value + 2**63) % 2**64 - 2**63
        return value

    def _term(self, line: Line, depth: int) -> int:
        if depth > _MAX_DEPTH:
            raise line.error("the expression refers to itself, or is nested too deeply")
        if match := line.take(NUMBER):
            return integer(match[0])
        for sign, function in _UNARY.items():
            if line.skip(sign):
                return int(function(self._term(line, depth + 1)))
        if line.skip("("):
            value = self._expression(line, depth + 1)
            line.close(")")
            return value
        name = line.need(NAME, "a number")[0]
        if name in _FUNCTIONS and line.skip("("):
            return self._call(name, line, depth + 1)
        if name not in self.definitions:
            raise line.error(f"the symbol {name} is not defined")
        if name not in self._values:
            self._values[name] = self.evaluate(self.definitions[name], depth + 1)
        return self._values[name]

    def _call(self, name: str, line: Line, depth: int) -> int:
        arguments = [self._expression(line, depth)]
        while line.skip(","):
            arguments.append(self._expression(line, depth))
        line.close(")")
        try:
            return _FUNCTIONS[name](*arguments)
        except TypeError:
            raise line.error(f"{name} does not take {len(arguments)} arguments") from None
