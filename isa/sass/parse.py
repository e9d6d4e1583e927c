"""Parse SASS listings: cuobjdump's, `nvdisasm -c -hex`'s, and bittrue's with control prefixes."""

import re
from collections.abc import Mapping
from functools import lru_cache

from bittrue.errors import InputError
from bittrue.isa.sass.operands import NAME, parse_operand
from bittrue.isa.sass.syntax import (
    BARRIERS,
    CONTROL_BITS,
    CONTROL_SHIFT,
    INSTRUCTION_BYTES,
    Control,
    Float,
    Function,
    Instruction,
    Operand,
    Register,
)
from bittrue.isa.targets import architectures, target_for

ARCHITECTURES = architectures("sass")

# Two kinds of comment are data: an instruction's address, and a word of its encoding.
_ADDRESS = r"/\*([0-9a-f]{4,8})\*/"
_WORD = r"/\*[ \t]*+0x([0-9a-fA-F]{16})[ \t]*+\*/"
_COMMENT = re.compile(
    r"/(?:/[^\n]*|\*(?![0-9a-f]{4,8}\*/|[ \t]*+0x[0-9a-fA-F]{16}[ \t]*+\*/).*?(\*/|\Z))", re.DOTALL
)
_INSTRUCTION = re.compile(
    rf"\s*+(?:{_ADDRESS}[ \t]*+)?(\[[^\]\n]*+\])?[ \t]*+([@A-Z][^;:\n]*+);"
    rf"(?:\s*+{_WORD}\s*+{_WORD})?"
)
_OTHER = re.compile(
    rf"\s*+(?:(?:Function[ \t]*:[ \t]*|\.section[ \t]+\.text\.)(?P<function>{NAME})(?:,.*)?"
    r"|(?:code[ \t]+for|\.target)[ \t]+(?P<architecture>\w+)"
    rf"|(?P<label>{NAME}):"
    r"|\.(?:headerflags|elftype|section(?:info|flags)|align|global|weak|type|size|other)\b.*"
    r"|Fatbin .*|[a-z_ ]+ = .*|compressed|\.{4,}|={4,}"
    rf"|{_ADDRESS}|{_WORD}|\Z)",
    re.ASCII,
)
_UP_TO_NEXT_PART = re.compile(r".*?(?=^[ \t]*code for|\Z)", re.DOTALL | re.MULTILINE)
_HEAD = re.compile(r"(?:@(\S*)\s+)?([A-Z][A-Z0-9_]*(?:\.\w+)*)(?:\s+|\Z)", re.ASCII)
_OPERAND = re.compile(r"\s*+((?:\{[^}]*+\}|[^,])*+)(,?)")
_REGISTER_THEN_TARGET = re.compile(r"^(U?R\w+)\s+(?=[-0`])")
_SPLIT_WORD = re.compile(r"\w\s+\w")
_BARRIER = f"[0-{BARRIERS - 1}]"
_CONTROL_ITEM = re.compile(
    rf"stall=(?:1[0-5]|\d)|yield|(?:write|read)={_BARRIER}|wait={_BARRIER}(?:,{_BARRIER})*",
    re.ASCII,
)

_Statement = tuple[str, tuple[str, ...], tuple[Operand, ...], Register | None]


class _MalformedError(Exception):
    """Raised with an offset into the piece of text being read, and the fault."""


def parse_listing(text: str) -> dict[str, Function]:
    """Return every function in `text`, by name.

    Of a fatbin's several versions of a function, the newest supported one is taken.
    """
    return _Reader(text).read()


def parse_function(text: str, name: str) -> Function:
    return find_function(parse_listing(text), name)


def find_function(functions: Mapping[str, Function], name: str) -> Function:
    if name not in functions:
        raise InputError(
            f"the listing has no function named {name!r}; it has {', '.join(functions) or 'none'}"
        )
    return functions[name]


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.text = _COMMENT.sub(self._blank, text)
        self.functions: dict[str, Function] = {}
        self.name: str | None = None
        self.instructions: list[Instruction] = []
        self.labels: dict[str, int] = {}
        self.line, self.counted_to = 1, 0
        self.gpu = target_for("sass")
        self.defined: set[tuple[str, str]] = set()  # with their architectures
        self.refusal: InputError | None = None  # of the first part that is skipped

    def read(self) -> dict[str, Function]:
        position = 0
        while position < len(self.text):
            if found := _INSTRUCTION.match(self.text, position):
                self._instruction(found)
            elif found := _OTHER.match(self.text, position):
                self._other(found)
                if found["architecture"] and found["architecture"] not in ARCHITECTURES:
                    found = _UP_TO_NEXT_PART.match(self.text, found.end()) or found
            else:
                raise self._error(
                    len(self.text) - len(self.text[position:].lstrip()),
                    "expected a label, a directive or an instruction that ends in `;`",
                )
            position = found.end()
        self._close_function()
        if self.refusal and not any(each.instructions for each in self.functions.values()):
            raise self.refusal
        return self.functions

    def _instruction(self, found: re.Match[str]) -> None:
        given_address, prefix, body, low_word, high_word = found.groups()
        start, body = found.start(3), body.rstrip()
        if self.name is None:
            raise self._error(start, "an instruction must follow a `Function : NAME` line")
        try:
            statement = _statement(body)
        except _MalformedError as fault:
            raise self._error(start + fault.args[0], fault.args[1]) from None
        if low_word and "NAN" in body:
            statement = _with_payload(statement, int(low_word[:8], 16))
        try:
            if prefix:
                control = _control_from_prefix(prefix)
            elif high_word:
                control = _control_from_word(high_word[:6])
            else:
                raise self._error(
                    start,
                    f"`{body}` needs a control prefix such as [stall=4] or its two encoding words",
                )
        except _MalformedError as fault:
            raise self._error(
                found.start(2 if prefix else 5) + fault.args[0], fault.args[1]
            ) from None
        address = self.instructions[-1].address + INSTRUCTION_BYTES if self.instructions else 0
        if given_address:
            earliest, address = address, int(given_address, 16)
            if address < earliest or address % INSTRUCTION_BYTES:
                raise self._error(found.start(1), "addresses must be rising multiples of 16")
        self.line += self.text.count("\n", self.counted_to, start)
        self.counted_to = start
        self.instructions.append(Instruction(*statement, control, address, self.line, body))

    def _other(self, found: re.Match[str]) -> None:
        if name := found["function"]:
            self._close_function()
            if (name, self.gpu.name) in self.defined:
                raise self._error(found.start("function"), f"{name} is defined twice")
            self.defined.add((name, self.gpu.name))
            self.name, self.instructions, self.labels = name, [], {}
        elif label := found["label"]:
            if label in self.labels:
                raise self._error(found.start("label"), f"{label} is defined twice")
            self.labels[label] = len(self.instructions)
        elif (architecture := found["architecture"]) in ARCHITECTURES:
            if self.instructions:
                self._close_function()
            self.gpu = ARCHITECTURES[architecture]
        elif architecture and not self.refusal:
            fault = f"SASS is supported for {', '.join(ARCHITECTURES)}, not {architecture}"
            self.refusal = self._error(found.start("architecture"), fault)

    def _close_function(self) -> None:
        if self.name is not None:
            function = Function(self.name, tuple(self.instructions), self.labels, self.gpu)
            if self.functions.get(self.name, function).gpu.sm <= self.gpu.sm:
                self.functions[self.name] = function
            self.name, self.instructions, self.labels = None, [], {}

    def _blank(self, comment: re.Match[str]) -> str:
        """Replace a comment with spaces, so that lines and columns stay where they were."""
        if comment[1] == "":
            raise self._error(comment.start(), "this comment is never closed")
        return "\n".join(" " * len(line) for line in comment[0].split("\n"))

    def _error(self, position: int, fault: str) -> InputError:
        line = self.text.count("\n", 0, position) + 1
        column = position - self.text.rfind("\n", 0, position)
        return InputError(f"line {line}, column {column}: {fault}")


@lru_cache(maxsize=1 << 14)
def _statement(body: str) -> _Statement:
    head = _HEAD.match(body)
    if not head:
        raise _MalformedError(0, "expected an opcode and its modifiers, such as IMAD.WIDE")
    guard = None if head[1] is None else _guard(head[1])
    opcode, *modifiers = head[2].split(".")
    return opcode, tuple(modifiers), _operands(body, head.end()), guard


def _with_payload(statement: _Statement, word: int) -> _Statement:
    """Give a NaN its bits from the encoding, as the text calls every NaN QNAN."""
    opcode, modifiers, operands, guard = statement
    exact = (Float(each.text, word) if isinstance(each, Float) else each for each in operands)
    return opcode, modifiers, tuple(exact), guard


def _guard(text: str) -> Register:
    guard = parse_operand(text)
    if not isinstance(guard, Register) or not guard.is_predicate or guard.suffixes:
        raise _MalformedError(1, f"a guard must be a predicate, not {text[:40]!r}")
    return guard


def _operands(body: str, position: int) -> tuple[Operand, ...]:
    operands = []
    body = body[:position] + _REGISTER_THEN_TARGET.sub(_with_comma, body[position:])
    for found in _OPERAND.finditer(body, position) if position < len(body) else ():
        text = found[1].rstrip()
        operand = parse_operand(text)
        if operand is None and not _SPLIT_WORD.search(text):
            operand = parse_operand("".join(text.split()))
        if operand is None:
            raise _MalformedError(found.start(1), f"expected an operand, not {text[:40]!r}")
        operands.append(operand)
        if not found[2]:
            break
    return tuple(operands)


def _with_comma(found: re.Match[str]) -> str:
    """Insert the comma that RET and BRX leave out between their operands."""
    return f"{found[1]},".ljust(len(found[0]))


@lru_cache(maxsize=1 << 12)
def _control_from_word(top_digits: str) -> Control:
    control = Control.from_bits(int(top_digits, 16) >> (CONTROL_SHIFT - 104) & 2**CONTROL_BITS - 1)
    if BARRIERS in (control.write, control.read):
        raise _MalformedError(0, f"this word names barrier {BARRIERS}, which does not exist")
    return control


@lru_cache(maxsize=1 << 12)
def _control_from_prefix(prefix: str) -> Control:
    items: dict[str, str] = {}
    for item in re.finditer(r"[^\s\[\]]+", prefix):
        key, _, value = item[0].partition("=")
        if not _CONTROL_ITEM.fullmatch(item[0]) or key in items:
            raise _MalformedError(
                item.start(),
                "a control prefix takes stall=0..15, yield, write=0..5, read=0..5 and "
                f"wait=0,1,... once each, not {item[0][:40]!r}",
            )
        items[key] = value
    if "stall" not in items:
        raise _MalformedError(0, "a control prefix must give its stall")
    write, read = (int(items[key]) if key in items else None for key in ("write", "read"))
    wait = sum(1 << n for n in range(BARRIERS) if str(n) in items.get("wait", ""))
    return Control(int(items["stall"]), "yield" in items, write, read, wait)
