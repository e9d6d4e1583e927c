"""Parse one RDNA instruction: its mnemonic, operands and modifiers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from bittrue.errors import InputError
from bittrue.isa.rdna.line import NAME, NUMBER, STRING, WORD, Line, integer
from bittrue.isa.rdna.syntax import (
    Call,
    Instruction,
    Modified,
    ModifierValue,
    Name,
    Operand,
    Register,
    Relocation,
)

T = TypeVar("T")

_INDEX = r"\s*(\d{1,4})\s*"
_FLOAT = re.compile(r"-?\d+\.\d*(?:[eE][-+]?\d+)?(?![\w.])")
_REGISTER = re.compile(rf"([vs])(?:(\d{{1,4}})(?:\.([lh]))?(?![\w.$])|\[{_INDEX}(?::{_INDEX})?\])")
_RELOCATION = re.compile(rf"({WORD})@([\w@]+)([-+]\d{{1,10}})?")
_LONG_BRANCH = re.compile(rf"\(({WORD})([-+]\d{{1,10}})?-({WORD})\)(&4294967295|>>32)")
_WRAPPER = re.compile(r"(neg|abs|sext|lit)\(")
_CALL = re.compile(r"(hwreg|sendmsg|swizzle)\(")
_MODIFIER_WITH_VALUE = re.compile(r"(?!(?:neg|abs|sext|lit|hwreg)\()\w+(?:\(|:(?!:))")
_PLAIN = re.compile(r"([a-z]\w*) ((?:[^ ,(]+, )*[^ ,(]+)(?: (.*))?")


@lru_cache(maxsize=1 << 14)
def plain_instruction(text: str) -> Instruction | None:
    """Parse a line in the usual format of compilers. Return None if it needs `read_instruction`."""
    first, dual, second = text.partition(" :: ")
    match = _PLAIN.fullmatch(first)
    if match is None:
        return None
    mnemonic, written, rest = match.groups()
    partner = plain_instruction(second) if dual and "::" not in second else None
    if dual and partner is None:
        return None
    try:
        operands = tuple(map(_whole_operand, written.split(", ")))
        modifiers = _whole_modifiers(rest or "")
    except InputError:
        return None
    return Instruction(mnemonic.lower(), operands, modifiers, 0, text, partner)


def _whole(read: Callable[[Line], T]) -> Callable[[str], T]:
    @lru_cache(maxsize=4096)
    def read_whole(text: str) -> T:
        line = Line(0, text)
        result = read(line)
        line.finish()
        return result

    return read_whole


def read_instruction(line: Line) -> Instruction:
    first = _operation(line)
    if line.skip("::"):
        first = replace(first, partner=_operation(line))
    line.finish()
    return first


def _operation(line: Line) -> Instruction:
    text = " ".join(line.text[line.position :].split())
    mnemonic = line.need(NAME, "an instruction")[0].lower()
    bare = line.at_end() or _MODIFIER_WITH_VALUE.match(line.text, line.position)
    operands = () if bare else _listed(line, _operand)
    return Instruction(mnemonic, operands, _modifiers(line), line.number, text)


def _listed(line: Line, read: Callable[[Line], T]) -> tuple[T, ...]:
    items = [read(line)]
    while line.skip(","):
        items.append(read(line))
    return tuple(items)


def _operand(line: Line, depth: int = 0) -> Operand:
    start = line.position
    if match := line.take(_REGISTER):
        file, single, half, low, high = match.groups()
        first = int(single or low)
        last = int(high or first)
        if last < first:
            line.position = start
            raise line.error(f"the register range {match[0]} runs backwards")
        return Register(file, first, last - first + 1, half)
    if match := line.take(NUMBER):
        return integer(match[0])
    if match := line.take(_FLOAT):
        return float(match[0])
    if depth < 3:  # -|lit(1)| is as deep as modifiers go
        if line.skip("-"):
            return Modified("neg", _operand(line, depth + 1))
        if (match := line.take(_WRAPPER)) or line.skip("|"):
            inner = _operand(line, depth + 1)
            line.close(")" if match else "|")
            return Modified(match[1] if match else "abs", inner)
    if match := line.take(_RELOCATION):
        return Relocation(match[1], match[2], int(match[3] or 0))
    if match := line.take(_LONG_BRANCH):
        word = "hi" if match[4] == ">>32" else "lo"
        return Relocation(match[1], word, int(match[2] or 0), origin=match[3])
    return _call(line) or Name(line.need(NAME, "an operand")[0])


def _call(line: Line) -> Call | None:
    if not (match := line.take(_CALL)):
        return None
    arguments = _listed(line, _atom)
    line.close(")")
    return Call(match[1], arguments)


def _modifiers(line: Line) -> Mapping[str, ModifierValue]:
    modifiers: dict[str, ModifierValue] = {}
    while not (line.at_end() or line.at("::")):
        if modifiers:
            any(line.skip(separator) for separator in "|&,")
        start = line.position
        name = line.need(NAME, "a comma or a modifier")[0]
        if name in modifiers:
            line.position = start
            raise line.error(f"the modifier {name} is given twice")
        modifiers[name] = _modifier_value(line)
    return modifiers


def _modifier_value(line: Line) -> ModifierValue:
    if line.skip("("):
        value = _atom(line)
        line.close(")")
        return value
    if line.at("::") or not line.skip(":"):
        return None
    if not line.skip("["):
        return _call(line) or _atom(line)
    items = _listed(line, Line.number_value)
    line.close("]")
    return items


def _atom(line: Line) -> int | str:
    if match := line.take(NUMBER):
        return integer(match[0])
    if match := line.take(STRING):
        return match[1]
    return line.need(NAME, "a number or a name")[0]


_whole_operand, _whole_modifiers = _whole(_operand), _whole(_modifiers)
