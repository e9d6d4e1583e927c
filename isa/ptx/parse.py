"""Read PTX text: directives, declarations and instructions."""

import math
import re
import struct
from collections.abc import Callable
from functools import lru_cache

from bittrue.isa.ptx.constants import INTEGER, ConstantReader
from bittrue.isa.ptx.scanner import token
from bittrue.isa.ptx.syntax import (
    TYPE_BITS,
    Address,
    Block,
    Element,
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

_ID = r"[A-Za-z_$%][\w$]*"
_NAME = token(f"({_ID})")
_HEX_FLOAT = token(r"0[fF]([0-9a-fA-F]{8})\b|0[dD]([0-9a-fA-F]{16})\b")
_DECIMAL_FLOAT = token(r"(-?(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?)")
_OPERAND_NAME = token(rf"([-!]?)\s*({_ID}(?:\.\w+)?)")
_LABEL = token(rf"({_ID})\s*:(?!:)")
_OPCODE = token(rf"(?:@\s*(!?)\s*({_ID})\s+)?([a-z]\w*(?:\.\w+(?:::\w+)*)*)")
# Most instructions have only these, and it is quicker to read them in one match.
_PLAIN = rf"(?:{_ID}|0|-?[1-9]\d{{0,19}}|\[{_ID}(?:\+(?:0|-?[1-9]\d{{0,19}}))?\])"
_PLAIN_INSTRUCTION = token(rf"(([a-z]\w*(?:\.\w+)*)[ \t]+({_PLAIN}(?:, {_PLAIN})*);)")
_STATE_SPACE = token(r"\.(reg|param|const|global|shared|local)\b")
_TYPE = token(rf"\.({'|'.join(TYPE_BITS)})\b")
_VECTOR = token(r"\.v([248])\b")
_ALIGN = token(r"\.align\b")
_ATTRIBUTE = token(r"\.attribute\s*\((?:[^()]|\([^()]*\))*\)")
_POINTER = token(r"\.ptr\b\s*(?:\.(?:const|global|shared|local)\b\s*)?(?:\.align\s+\d+)?")
_LINKAGE = token(r"\.(?:visible|weak|common)\b")
_EXTERN = token(r"\.extern\b")
_ALIAS = token(r"\.alias\b")
_GENERIC = token(r"generic\s*\(")
_BYTE_MASK = token(r"(0[xX][fF]{2}(?:00){0,7})\s*\(")
_FUNCTION = token(r"\.(entry|func)\b")
_TUNING = token(
    r"\.(maxntid|reqntid|minnctapersm|maxnctapersm|maxnreg|noreturn"
    r"|reqnctapercluster|explicitcluster|maxclusterrank|blocksareclusters|abi_preserve(?:_control)?)\b"
)
_ADDRESS_SIZE = token(r"\.address_size\s+(32|64)\b")
_TARGET = token(r"\.target\s+(\w+)(?:\s*,\s*\w+)*")
_BRANCH_TARGETS = token(r"\.branchtargets\b")
# Directives that do not change what a kernel computes.
_IGNORED = token(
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


class _Parser(ConstantReader):
    def module(self) -> Module:
        address_size = 32  # PTX's default
        variables: list[Variable] = []
        functions, aliases, target = [], {}, ""
        while self.position < len(self.text):
            if match := self.accept(_TARGET):
                target = match[1]
            elif self.accept(_IGNORED) or self.accept(_LINKAGE):
                continue
            elif match := self.accept(_ADDRESS_SIZE):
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
        return Module(address_size, tuple(variables), tuple(functions), aliases, target)

    def function(self, *, is_kernel: bool) -> Function:
        self.accept(_ATTRIBUTE)
        results = self.listed(self.parameter, ")") if self.skip("(") else ()
        name = self.name()
        parameters = self.listed(self.parameter, ")") if self.skip("(") else ()
        tuning = {}
        while match := self.accept(_TUNING) or self.accept(_IGNORED):
            if match.re is _TUNING:
                numbers = [self.count()] if INTEGER.match(self.text, self.position) else []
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
        """Read the state space and the type.

        Return a function that reads each name that follows.
        """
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
        """Read an initializer as a flat list, with zeros after each short row."""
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
            if not match[1] and self.skip("["):
                element = Element(match[2], self.address())
                self.require("]")
                return element
            name = Name(match[2], match[1] == "!", self.offset(), match[1] == "-")
            return Group("|", (name, Name(self.name()))) if self.skip("|") else name
        if self.skip("["):
            address = self.address()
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

    def address(self) -> Address:
        base = self.accept(_NAME)
        return Address(base[1], self.offset()) if base else Address(None, self.expression())

    def call_operand(self) -> Operand:
        return Group("(", self.listed(self.operand, ")")) if self.skip("(") else self.operand()

    def offset(self) -> int:
        return self.expression() if self.sees("-") or self.skip("+") else 0

    def name(self) -> str:
        return self.expect(_NAME, "a name")[1]
