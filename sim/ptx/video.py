"""PTX video instructions, whose operands carry selectors: `vadd4.u32.u32.u32 d.b10, a.b0123, …`."""

import re
from collections.abc import Callable
from functools import lru_cache
from operator import add, eq, ge, gt, le, lshift, lt, ne, rshift, sub
from typing import NamedTuple

from bittrue.isa.ptx import syntax
from bittrue.isa.ptx.syntax import Instruction, Name
from bittrue.sim.microcode.functions import join, maximum, minimum, mul_high, saturate
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import I64, U32, U64, Type, Value, constant, select
from bittrue.sim.ptx.arithmetic import Binary
from bittrue.sim.ptx.scope import Scope

_SECONDARY: dict[str, Binary] = {"add": add, "min": minimum, "max": maximum}
_ARITHMETIC: dict[str, Binary] = _SECONDARY | {"sub": sub, "absdiff": lambda a, b: abs(a - b)}
_PRIMARY: dict[str, Binary] = _ARITHMETIC | {
    "avrg": lambda a, b: (a + b + (a + b >= 0).to(I64)) >> 1,
    "shl": lambda a, b: lshift(a, b).to(Type(34, signed=True)).to(I64),
    "shr": rshift,
}
_TESTS: dict[str, Binary] = {"eq": eq, "ne": ne, "lt": lt, "le": le, "gt": gt, "ge": ge}

_TYPE, _TEST, _AFTER = r"\.[us]32", rf"\.(?:{'|'.join(_TESTS)})", r"(?:\.(?:add|min|max))?"
_MODIFIERS = {f"v{name}": rf"(?:{_TYPE}){{3}}(?:\.sat)?{_AFTER}" for name in _ARITHMETIC}
_MODIFIERS |= dict.fromkeys(
    ("vshl", "vshr"), rf"(?:{_TYPE}){{2}}\.u32(?:\.sat)?\.(?:clamp|wrap){_AFTER}"
)
_MODIFIERS["vset"] = rf"(?:{_TYPE}){{2}}{_TEST}{_AFTER}"
_MODIFIERS["vmad"] = rf"(?:{_TYPE}){{3}}(?:\.po)?(?:\.sat)?(?:\.shr7|\.shr15)?"
for _count in "24":
    for _name in (*_ARITHMETIC, "avrg"):
        _MODIFIERS[f"v{_name}{_count}"] = rf"(?:{_TYPE}){{3}}(?:\.sat|\.add)?"
    _MODIFIERS[f"vset{_count}"] = rf"(?:{_TYPE}){{2}}{_TEST}(?:\.add)?"
MNEMONICS = tuple(_MODIFIERS)
# By the number of parts: the selectors of the destination, and of the sources.
_SELECTORS = {
    1: ("b[0-3]|h[01]", "b[0-3]|h[01]"),
    2: ("h(?:1|0|10)", "h[0-3]{2}"),
    4: ("b(?=.)3?2?1?0?", "b[0-7]{4}"),
}


class _Spelling(NamedTuple):
    operation: str
    parts: int
    modifiers: tuple[str, ...]
    selectors: tuple[str, ...]  # of d, a and b
    minus: tuple[bool, ...]  # of a, b and c

    @property
    def signed(self) -> list[bool]:
        """Whether d, a and b are. A comparison names no type for d."""
        signs = [word == "s32" for word in self.modifiers if word in ("s32", "u32")]
        return [False, *signs][-3:]

    def chosen(self, table: dict[str, Binary]) -> Binary | None:
        return next((table[word] for word in self.modifiers if word in table), None)

    def primary(self, a: Value, b: Value, width: int) -> Value:
        if test := self.chosen(_TESTS):
            return test(a, b).to(I64)
        if self.operation in ("shl", "shr"):
            b = minimum(b, 32) if "clamp" in self.modifiers else b & 31
        result = _PRIMARY[self.operation](a, b)
        if "sat" in self.modifiers:
            return saturate(result, Type(width, self.signed[0])).to(I64)
        return result

    def sources(self, a: Value, b: Value) -> list[Value]:
        return [
            word.to(I64).field(*_place(selector), signed)
            for word, selector, signed in zip(
                (a, b), self.selectors[1:], self.signed[1:], strict=True
            )
        ]


def _place(selector: str) -> tuple[int, int]:
    """The position and width of the part that a scalar selector names."""
    width = {"b": 8, "h": 16, "": 32}[selector[:1]]
    return width * int(selector[1:] or 0), width


def _merge(word: Value, part: Value, position: int, width: int) -> Value:
    mask = ((1 << width) - 1) << position
    return word & ~mask | part.to(U32) << position & mask


def _scalar(spelling: _Spelling, a: Value, b: Value, c: Value) -> Value:
    position, width = _place(spelling.selectors[0])
    left, right = spelling.sources(a, b)
    result = spelling.primary(left, right, width)
    if secondary := spelling.chosen(_SECONDARY):
        return secondary(result, c.to(Type(32, spelling.signed[0])).to(I64))
    return result if width == 32 else _merge(c, result, position, width)


def _multiply_add(spelling: _Spelling, a: Value, b: Value, c: Value) -> Value:
    minus_a, minus_b, minus_c = spelling.minus
    signed = any(spelling.signed[1:]) or minus_a != minus_b or minus_c
    left, right = spelling.sources(a, b)
    left = -left if minus_a != minus_b else left
    addend = (~c if minus_c else c).to(Type(32, signed)).to(I64)
    addend += int(minus_c or "po" in spelling.modifiers)
    low = left * right + addend  # the sum has 65 bits, and `high` is its sign
    high = mul_high(left, right) + (addend >> 63) + (low.to(U64) < addend.to(U64)).to(I64)
    shift = sum(int(word[3:]) for word in spelling.modifiers if word.startswith("shr"))
    result = (low.to(U64) >> shift).to(I64) | high << (64 - shift)
    if "sat" not in spelling.modifiers:
        return result
    limits = Type(32, signed)
    beyond = select(high < 0, constant(limits.min, limits), limits.max)
    return select(result >> 63 == high, saturate(result, limits), beyond)


def _simd(spelling: _Spelling, a: Value, b: Value, c: Value) -> Value:
    both, width = join(a, b).to(I64), 32 // spelling.parts
    defaults = ("h10", "h10", "h32") if spelling.parts == 2 else ("b3210", "b3210", "b7654")
    mask, *picks = (
        [int(digit) for digit in (selector or default)[:0:-1]]
        for selector, default in zip(spelling.selectors, defaults, strict=True)
    )
    for part in mask:
        left, right = (
            both.field(width * pick[part], width, signed)
            for pick, signed in zip(picks, spelling.signed[1:], strict=True)
        )
        result = spelling.primary(left, right, width)
        summed = "add" in spelling.modifiers
        c = c + result.to(U32) if summed else _merge(c, result, width * part, width)
    return c


@lru_cache(maxsize=1024)
def _definition(spelling: _Spelling) -> Definition:
    function: Callable[..., Value] = _simd if spelling.parts > 1 else _scalar
    if spelling.operation == "mad":
        function = _multiply_add
    return Definition(lambda a, b, c: function(spelling, a, b, c), (U32,) * 3, (U32,))


def _split(operand: syntax.Operand) -> tuple[syntax.Operand, str, bool]:
    if not isinstance(operand, Name):
        return operand, "", False
    register, _, selector = operand.text.partition(".")
    return operand._replace(text=register, minus=False), selector, operand.minus


def video(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    program, (name, *modifiers) = scope.program, instruction.opcode.split(".")
    if not re.fullmatch(name + _MODIFIERS[name], instruction.opcode):
        raise program.unsupported(f"unknown combination of modifiers in {instruction.opcode}")
    operation, parts = name[1:].rstrip("24"), int(name[-1]) if name[-1] in "24" else 1
    registers, selectors, minus = zip(*map(_split, (*instruction.operands, 0)), strict=True)
    uses_c = parts > 1 or name == "vmad" or selectors[0] or modifiers[-1] in _SECONDARY
    scope.operands(instruction, 4 if uses_c else 3)
    of_d, of_sources = _SELECTORS[parts]
    if name == "vmad" or (parts == 1 and modifiers[-1] in _SECONDARY):
        of_d = ""
    for selector, allowed in zip(selectors, (of_d, of_sources, of_sources, ""), strict=False):
        if selector and not re.fullmatch(allowed, selector):
            raise program.error(f"unknown selector .{selector} on {name}")
    if minus[0] or (any(minus) and name != "vmad"):
        raise program.error("only the sources of vmad can be negated")
    spelling = _Spelling(operation, parts, tuple(modifiers), selectors[:3], minus[1:4])
    sources = [scope.source(register, U32) for register in registers[1:4]]
    program.emit(_definition(spelling), [scope.target(registers[0], U32)], sources, guard)
