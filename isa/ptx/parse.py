"""Reads PTX text. A mistake is reported with its line and column."""

import math
import operator
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TypeVar

from bittrue.errors import InputError
from bittrue.isa.ptx.syntax import (
    TYPE_BITS,
    Address,
    Block,
    Float,
    Function,
    Group,
    Instruction,
    Label,
    Module,
    Name,
    Operand,
    Pointer,
    Variable,
)

MAX_DEPTH = 64
Item = TypeVar("Item")


def _token(pattern: str) -> re.Pattern[str]:
    """Tokens take the space after them, so the cursor always rests on the next one."""
    return re.compile(rf"(?:{pattern})\s*", re.ASCII)


_ID = r"[A-Za-z_$%][\w$]*"
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"', re.DOTALL)
_SPACE = _token("")
_NAME = _token(f"({_ID})")
_INTEGER = _token(
    r"(-?)\s*(0[xX][0-9a-fA-F]{1,32}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})U?(?![\w.])"
)
_HEX_FLOAT = _token(r"0[fF]([0-9a-fA-F]{8})\b|0[dD]([0-9a-fA-F]{16})\b")
_DECIMAL_FLOAT = _token(r"(-?(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?)")
_OPERAND_NAME = _token(rf"([-!]?)\s*({_ID}(?:\.\w+)?)")
_LABEL = _token(rf"({_ID})\s*:(?!:)")
_OPCODE = _token(rf"(?:@\s*(!?)\s*({_ID})\s+)?([a-z]\w*(?:\.\w+(?:::\w+)*)*)")
# Most instructions have only these, and it is quicker to read them in one match.
_PLAIN = rf"(?:{_ID}|0|-?[1-9]\d{{0,19}}|\[{_ID}(?:\+(?:0|-?[1-9]\d{{0,19}}))?\])"
_PLAIN_INSTRUCTION = _token(rf"(([a-z]\w*(?:\.\w+)*)[ \t]+({_PLAIN}(?:, {_PLAIN})*);)")
_STATE_SPACE = _token(r"\.(reg|param|const|global|shared|local)\b")
_TYPE = _token(rf"\.({'|'.join(TYPE_BITS)})\b")
_VECTOR = _token(r"\.v([248])\b")
_ALIGN = _token(r"\.align\b")
_ATTRIBUTE = _token(r"\.attribute\s*\((?:[^()]|\([^()]*\))*\)")
_POINTER = _token(r"\.ptr\b\s*(?:\.(?:const|global|shared|local)\b\s*)?(?:\.align\s+\d+)?")
_LINKAGE = _token(r"\.(?:visible|weak|common)\b")
_EXTERN = _token(r"\.extern\b")
_ALIAS = _token(r"\.alias\b")
_GENERIC = _token(r"generic\s*\(")
_BYTE_MASK = _token(r"(0[xX][fF]{2}(?:00){0,7})\s*\(")
_OPERATOR = _token(r"(<<|>>|[-+*&^|]|/(?!\*))")
_OPERATORS: dict[str, tuple[int, Callable[[int, int], int]]] = {  # with their precedence
    "|": (1, operator.or_),
    "^": (2, operator.xor),
    "&": (3, operator.and_),
    "<<": (4, lambda a, b: a << b % 64),
    ">>": (4, lambda a, b: a >> b % 64),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
    "/": (6, lambda a, b: a // b if a * b > 0 else -(-a // b)),
}
_FUNCTION = _token(r"\.(entry|func)\b")
_TUNING = _token(
    r"\.(maxntid|reqntid|minnctapersm|maxnctapersm|maxnreg|noreturn"
    r"|reqnctapercluster|explicitcluster|maxclusterrank|abi_preserve(?:_control)?)\b"
)
_ADDRESS_SIZE = _token(r"\.address_size\s+(32|64)\b")
_BRANCH_TARGETS = _token(r"\.branchtargets\b")
# Directives that do not change what a kernel computes.
_IGNORED = _token(
    r"\.version\s+\d+\.\d+|\.target\s+\w+(?:\s*,\s*\w+)*|\.(?:file|loc)\s[^\n]*"
    r"|\.(?:pragma|callprototype|calltargets)\b[^;]*;|\.section\s+[\w.]+\s*\{[^}]*\}"
)


def parse(text: str) -> Module:
    return _Parser(text).module()


@lru_cache(maxsize=4096)
def _plain_operand(text: str) -> Operand:
    if text[0] == "[":
        base, _, offset = text[1:-1].partition("+")
        return Address(base, int(offset or 0))
    return int(text) if text[0] in "-0123456789" else Name(text)


def _blank_comment(match: re.Match[str]) -> str:
    text = match[0]
    if text.startswith('"'):
        return text
    if text.startswith("/*") and not text[2:].endswith("*/"):
        return "/*"  # never closed: left for the parser to point at
    return "\n".join(" " * len(line) for line in text.split("\n"))


class _Scanner:
    def __init__(self, text: str) -> None:
        self.text, self.position = _COMMENT_OR_STRING.sub(_blank_comment, text), 0
        self._line, self._counted, self._depth = 1, 0, 0
        self.accept(_SPACE)

    def line(self, position: int) -> int:
        """Positions must be asked about in order."""
        self._line += self.text.count("\n", self._counted, position)
        self._counted = position
        return self._line

    def error(self, wanted: str) -> InputError:
        column = self.position - self.text.rfind("\n", 0, self.position)
        rest = self.text[self.position : self.position + 30].split()
        found = repr(rest[0]) if rest else "the end of the text"
        line = self.line(self.position)
        return InputError(f"line {line}, column {column}: expected {wanted}, found {found}")

    def accept(self, token: re.Pattern[str]) -> re.Match[str] | None:
        match = token.match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def expect(self, token: re.Pattern[str], wanted: str) -> re.Match[str]:
        if match := self.accept(token):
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
        """Items between commas, up to and including `end`."""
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


class _Parser(_Scanner):
    def module(self) -> Module:
        address_size = 32  # PTX's default
        variables: list[Variable] = []
        functions, aliases = [], {}
        while self.position < len(self.text):
            if self.accept(_IGNORED) or self.accept(_LINKAGE):
                continue
            if match := self.accept(_ADDRESS_SIZE):
                address_size = int(match[1])
            elif self.accept(_ALIAS):
                alias = self.name()
                self.require(",")
                aliases[alias] = self.name()
                self.require(";")
            else:
                external = bool(self.accept(_EXTERN))
                if match := self.accept(_FUNCTION):
                    functions.append(self.function(is_kernel=match[1] == "entry"))
                else:
                    declared = self.declaration("a directive")
                    variables += [each._replace(external=external) for each in declared]
        return Module(address_size, tuple(variables), tuple(functions), aliases)

    def function(self, *, is_kernel: bool) -> Function:
        self.accept(_ATTRIBUTE)
        results = self.listed(self.parameter, ")") if self.skip("(") else ()
        name = self.name()
        parameters = self.listed(self.parameter, ")") if self.skip("(") else ()
        tuning = {}
        while match := self.accept(_TUNING) or self.accept(_IGNORED):
            if match.re is _TUNING:
                numbers = [self.count()] if _INTEGER.match(self.text, self.position) else []
                while self.skip(","):
                    numbers.append(self.count())
                tuning[match[1]] = tuple(numbers)
        body = None if self.skip(";") else self.block()
        return Function(name, is_kernel, results, parameters, tuning, body)

    def block(self) -> Block:
        statements: list[Instruction | Label | Variable | Block] = []
        self.require("{")
        while True:
            if match := self.accept(_PLAIN_INSTRUCTION):
                statements.append(self.plain_instruction(match))
            elif self.skip("}"):
                return Block(tuple(statements))
            elif self.sees("{"):
                with self.nested():
                    statements.append(self.block())
            elif self.sees("."):
                if not self.accept(_IGNORED):
                    statements += self.declaration("a declaration")
            elif match := self.accept(_LABEL):
                targets = self.listed(self.name, ";") if self.accept(_BRANCH_TARGETS) else ()
                statements.append(Label(match[1], targets))
            else:
                statements.append(self.instruction())

    def parameter(self) -> Variable:
        return self.declarators("a parameter")()

    def declaration(self, wanted: str) -> tuple[Variable, ...]:
        return self.listed(self.declarators(wanted), ";")

    def declarators(self, wanted: str) -> Callable[[], Variable]:
        """Reads the space and the type, and gives the reader of each name that follows."""
        line, space = self.line(self.position), self.expect(_STATE_SPACE, wanted)[1]
        self.accept(_ATTRIBUTE)
        align = self.count() if self.accept(_ALIGN) else 0
        vector = self.accept(_VECTOR)
        type = self.expect(_TYPE, "a type")[1]
        self.accept(_POINTER)
        align = align or max(TYPE_BITS[type] // 8, 1) * (int(vector[1]) if vector else 1)

        def declarator() -> Variable:
            name, numbered, unsized = self.name(), None, False
            shape = []
            if self.skip("<"):
                numbered = self.count()
                self.require(">")
            while self.skip("["):
                unsized |= self.sees("]")
                shape.append(1 if self.sees("]") else self.count())
                self.require("]")
            shape += [int(vector[1])] if vector else []
            initial = self.initializer(shape, unsized=unsized) if self.skip("=") else []
            elements = len(initial) if unsized else math.prod(shape)
            return Variable(line, space, type, name, numbered, elements, tuple(initial), align)

        return declarator

    def initial_value(self) -> Operand | Pointer:
        mask, generic = self.accept(_BYTE_MASK), self.accept(_GENERIC)
        if not (mask or generic or _NAME.match(self.text, self.position)):
            return self.operand()
        name = self.name()
        if generic:
            self.require(")")
        pointer = Name(name, offset=self.offset())
        if mask:
            self.require(")")
        return Pointer(pointer, bool(generic), int(mask[1], 16) if mask else None)

    def initializer(self, shape: list[int], *, unsized: bool = False) -> list[Operand | Pointer]:
        """Flattened, with zeros after each short row."""
        if not shape:
            return [self.initial_value()]
        self.require("{")
        with self.nested():
            rows = self.listed(lambda: self.initializer(shape[1:]), "}")
        length = math.prod(shape[1:])
        if len(rows) > shape[0] and not unsized:
            raise self.error(f"at most {shape[0]} initial values before this")
        if len(rows) * length > len(self.text) + (1 << 20):
            raise self.error("fewer implied zeros before this")
        return [value for row in rows for value in row + [0] * (length - len(row))]

    def plain_instruction(self, match: re.Match[str]) -> Instruction:
        operands = tuple(map(_plain_operand, match[3].split(", ")))
        return Instruction(self.line(match.start()), match[1], None, match[2], operands)

    def instruction(self) -> Instruction:
        line, start = self.line(self.position), self.position
        negated, guard, opcode = self.expect(_OPCODE, "an instruction or '}'").groups()
        operands = self.listed(
            self.call_operand if opcode.startswith("call") else self.operand, ";"
        )
        text = self.text[start : self.position].rstrip()
        predicate = Name(guard, bool(negated)) if guard else None
        return Instruction(line, text, predicate, opcode, operands)

    def operand(self) -> Operand:
        if match := self.accept(_OPERAND_NAME):
            name = Name(match[2], match[1] == "!", self.offset(), match[1] == "-")
            return Group("|", (name, Name(self.name()))) if self.skip("|") else name
        if self.skip("["):
            base = self.accept(_NAME)
            address = Address(base[1], self.offset()) if base else Address(None, self.expression())
            if self.skip(","):
                with self.nested():
                    return Group("[", (address, *self.listed(self.operand, "]")))
            self.require("]")
            return address
        if match := self.accept(_HEX_FLOAT):
            return Float(bytes.fromhex(match[1] or match[2])[::-1])
        if match := self.accept(_DECIMAL_FLOAT):
            return Float(struct.pack("<d", float(match[1])))
        if self.skip("{"):
            with self.nested():
                return Group("{", self.listed(self.operand, "}"))
        return self.expression("an operand")

    def call_operand(self) -> Operand:
        return Group("(", self.listed(self.operand, ")")) if self.skip("(") else self.operand()

    def expression(self, wanted: str = "an integer", above: int = 0) -> int:
        """A constant expression, as far as its operators bind more tightly than `above`."""
        if self.skip("("):
            with self.nested():
                value = self.expression()
            self.require(")")
        elif self.skip("~"):
            with self.nested():
                value = ~self.expression(above=len(_OPERATORS))
        else:
            value = self.integer(wanted)
        while match := _OPERATOR.match(self.text, self.position):
            precedence, apply = _OPERATORS[match[1]]
            if precedence <= above:
                break
            self.position = match.end()
            right = self.expression(above=precedence)
            if match[1] == "/" and not right:
                raise self.error("a divisor other than zero before this")
            value = (apply(value, right) + 2**63) % 2**64 - 2**63
        return value

    def offset(self) -> int:
        return self.expression() if self.sees("-") or self.skip("+") else 0

    def name(self) -> str:
        return self.expect(_NAME, "a name")[1]

    def count(self) -> int:
        if self.sees("-"):
            raise self.error("a count")
        return self.integer("a count")

    def integer(self, wanted: str = "an integer") -> int:
        minus, digits = self.expect(_INTEGER, wanted).groups()
        value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
        return -value if minus else value
