"""Read types and constants, as LLVM prints them."""

import re
import struct
from collections.abc import Callable
from dataclasses import replace

from bittrue.isa.air.syntax import (
    Aggregate,
    Array,
    Constant,
    Expression,
    Float,
    Global,
    Int,
    Local,
    Number,
    Operand,
    Pointer,
    Repeated,
    Struct,
    Type,
    Vector,
    Void,
)
from bittrue.isa.air.tokens import END, Cursor, unquote
from bittrue.isa.air.verify import MAX_NESTING

_SIMPLE_TYPES: dict[str, Type] = {
    "void": Void(),
    "half": Float(16, "half"),
    "bfloat": Float(16, "bfloat"),
    "float": Float(32, "float"),
    **{f"i{bits}": Int(bits) for bits in range(1, 65)},
}
# Every token that opens a type; in front of one, any other word is a flag or an attribute.
_TYPE_START = re.compile(
    r"i\d+|[%<\[{].*|void|ptr|label|half|bfloat|float|double|\w*fp\d+|x86_amx|token|target"
)
_LITERALS = {"true": 1, "false": 0, "null": 0, "zeroinitializer": 0, "undef": None, "poison": None}
_CASTS = ("trunc", "bitcast", "addrspacecast", "ptrtoint", "inttoptr")
_EXPRESSIONS = (*_CASTS, "getelementptr", "add", "sub", "xor")
_VALUE_START = frozenset((*_EXPRESSIONS, *_LITERALS, "splat", "<", "[", "{"))


def read_flags(cursor: Cursor) -> tuple[str, ...]:
    """Read the words in front of a type."""
    flags = []
    while (word := cursor.peek()) not in (END, ",") and not _TYPE_START.fullmatch(word):
        if word != "(":
            flags.append(word)
        cursor.skip()
    return tuple(flags)


class OperandReader:
    def __init__(self, type_texts: dict[str, str], use: Callable[[str, Cursor], None]) -> None:
        """`use` is told of each variable that an operand names."""
        self._type_texts, self._use = type_texts, use
        self._types: dict[str, Type] = {}

    def operand(self, cursor: Cursor) -> Operand:
        kind = self.type(cursor)
        while cursor.peek() not in _VALUE_START and cursor.peek(1) not in (END, *",)]}>", "to"):
            cursor.skip()  # an attribute
        return self.value(cursor, kind)

    def value(self, cursor: Cursor, kind: Type) -> Operand:
        word = cursor.take()
        if word[0] == "%":
            return Local(kind, word)
        if word in _LITERALS:
            return Constant(kind, _LITERALS[word])
        if word[0] == "@":
            self._use(name := unquote(word[1:]), cursor)
            return Global(kind, name)
        if word in _EXPRESSIONS and isinstance(kind, Number):
            return self._expression(cursor, word, kind)
        if isinstance(kind, Int) and word.lstrip("-").isdecimal():
            return Constant(kind, int(word) % 2**kind.bits)
        if isinstance(kind, Float) and word[0] in "-0123456789":
            return Constant(kind, _float_bits(word))
        if word.startswith('c"'):
            return Aggregate(kind, tuple(Constant(Int(8), ord(c)) for c in unquote(word[1:])))
        if word == "splat" and isinstance(kind, Repeated):
            cursor.expect("(")
            return Aggregate(kind, self._list(cursor, ")") * kind.count)
        if word in ("[", "{", "<"):
            packed = word == "<" and cursor.accept("{")
            members = self._list(cursor, "}" if packed else {"[": "]", "{": "}", "<": ">"}[word])
            cursor.expect(*(">" if packed else ""))
            return Aggregate(kind, members)
        raise cursor.error(f"unsupported constant '{word}' of type {kind}")

    def _list(self, cursor: Cursor, closer: str) -> tuple[Operand, ...]:
        operands = []
        while not cursor.accept(closer):
            operands.append(self.operand(cursor))
            cursor.accept(",")
        return tuple(operands)

    def _expression(self, cursor: Cursor, opcode: str, kind: Type) -> Expression:
        while cursor.take() != "(":
            pass  # a flag
        if opcode in _CASTS:
            source = self.operand(cursor)
            cursor.expect("to")
            self.type(cursor)
            cursor.expect(")")
            return Expression(kind, opcode, (source,))
        indexed = self.type(cursor) if opcode == "getelementptr" else None
        cursor.accept(",")
        return Expression(kind, opcode, self._list(cursor, ")"), indexed)

    def type(self, cursor: Cursor, depth: int = 0) -> Type:
        word = cursor.take()
        if word in _SIMPLE_TYPES:
            return _SIMPLE_TYPES[word]
        if depth > MAX_NESTING:
            raise cursor.error(f"types nest more than {MAX_NESTING} deep")
        if word == "ptr":
            space = 0
            if cursor.accept("addrspace"):
                _, space, _ = cursor.take(), int(cursor.take()), cursor.take()
            return Pointer(64, space)
        if word in self._type_texts:
            return self._named_type(word, cursor.line, depth)
        if word == "{" or (word == "<" and cursor.accept("{")):
            fields = []
            while not cursor.accept("}"):
                fields.append(self.type(cursor, depth + 1))
                cursor.accept(",")
            return Struct(tuple(fields), packed=word == "<" and cursor.accept(">"))
        if word in ("[", "<"):
            count = int(cursor.take())
            cursor.expect("x")
            element = self.type(cursor, depth + 1)
            if cursor.take() == "]":
                return Array(count, element)
            assert isinstance(element, Number)
            return Vector(count, element)
        raise cursor.error(f"unsupported type '{word}'")

    def _named_type(self, name: str, line: int, depth: int) -> Type:
        if name not in self._types:
            cursor = Cursor.over(self._type_texts[name], line)
            cursor.expect(name, "=", "type")
            body = self.type(cursor, depth + 1)
            assert isinstance(body, Struct)
            named = self._types[name] = replace(body, name=name)
            _ = named.size, named.width  # cached now, so that a long chain never recurses deeply
        return self._types[name]


def _float_bits(word: str) -> int:
    """Parse a float constant.

    A half is 0xH and its bits, a bfloat 0xR and its bits, and a float is written as the equal
    double.
    """
    if word.startswith(("0xH", "0xR")):
        return int(word[3:], 16)
    double = (
        struct.pack("<Q", int(word, 16)) if word[:2] == "0x" else struct.pack("<d", float(word))
    )
    bits = int.from_bytes(double, "little")
    if bits >> 52 & 0x7FF == 0x7FF:  # converting would make a signalling NaN quiet
        return bits >> 63 << 31 | bits >> 29 & 0x7FFF_FFFF
    return int.from_bytes(struct.pack("<f", *struct.unpack("<d", double)), "little")
