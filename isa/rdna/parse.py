"""Reads RDNA assembly: its instructions, kernel descriptors and argument metadata.

The syntax is llvm-mc's, without its macros, conditionals and expressions.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated

import msgspec

from bittrue.errors import InputError
from bittrue.isa.rdna.syntax import (
    Argument,
    Instruction,
    Kernel,
    Listing,
    Modified,
    ModifierValue,
    Name,
    Operand,
    Register,
    Relocation,
)

_WORD = r"[A-Za-z_.$][\w.$]*"
_INTEGER = r"-?(?:0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})(?![\w.])"
_INDEX = r"\s*(\d{1,4})\s*"

_STRING_OR_COMMENT = re.compile(
    r'"(?:[^"\\\n]|\\.)*"|(?:;|//|^[ \t]*#).*|/\*[\s\S]*?(?:\*/|\Z)', re.MULTILINE
)
_SPACE = re.compile(r"\s*")
_LABEL = re.compile(rf"({_WORD})\s*:(?!:)")
_NAME = re.compile(_WORD)
_NUMBER = re.compile(_INTEGER)
_FLOAT = re.compile(r"-?\d+\.\d*(?:[eE][-+]?\d+)?(?![\w.])")
_REGISTER = re.compile(rf"([vs])(?:(\d{{1,4}})(?:\.([lh]))?(?![\w.$])|\[{_INDEX}(?::{_INDEX})?\])")
_RELOCATION = re.compile(rf"({_WORD})@([\w@]+)([-+]\d{{1,10}})?")
_WRAPPER = re.compile(r"(neg|abs|sext)\(")
_MODIFIER_WITH_VALUE = re.compile(r"(?!(?:neg|abs|sext)\()\w+(?:\(|:(?!:))")
_TARGET = re.compile(r'"amdgcn-amd-amdhsa-[^-"]*-(gfx\w+)[^"]*"')
_SECTION = re.compile(r'"?([^\s",]+)')

_WITHOUT_EFFECT = {
    *(".addrsig", ".addrsig_sym", ".amdhsa_code_object_version", ".file", ".global", ".globl"),
    *(".hidden", ".ident", ".loc", ".p2align", ".p2alignl", ".protected", ".set", ".size"),
    *(".type", ".weak"),
}
_DATA = {".ascii", ".asciz", ".byte", ".fill", ".long", ".quad", ".short", ".zero"}
_CODE_END_PADDING = re.compile(r"\d+\s*,\s*4\s*,\s*(3214868480|0xbf9f0000)\s*$")  # s_code_end


def parse(text: str) -> Listing:
    """Parses a whole `.s` file. Malformed text raises InputError with its line and column."""
    reader = _Reader(_lines(text))
    for line in reader.lines:
        reader.statement(line)
    return reader.listing()


class _Line:
    """A cursor over one line, which always rests on something other than white space."""

    def __init__(self, number: int, text: str) -> None:
        self.number = number
        self.text = text
        self._move(0)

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


def _lines(text: str) -> Iterator[_Line]:
    def blank(match: re.Match[str]) -> str:  # keeps what follows on its line and in its column
        if match[0].startswith("/*"):
            return re.sub(r"[^\n]", " ", match[0])
        return match[0] if match[0].startswith('"') else ""

    for number, line in enumerate(_STRING_OR_COMMENT.sub(blank, text).split("\n"), 1):
        yield _Line(number, line.rstrip())


def _integer(text: str) -> int:
    digits = text.removeprefix("-")
    return int(text, 8 if digits.startswith("0") and digits.isdigit() else 0)


def _instruction(line: _Line) -> Instruction:
    first = _operation(line, " ".join(line.text[line.position :].split()))
    if line.skip("::"):
        first = replace(first, partner=_operation(line, first.text))
    line.finish()
    return first


def _operation(line: _Line, text: str) -> Instruction:
    mnemonic = line.need(_NAME, "an instruction")[0].lower()
    operands = []
    if not (line.at_end() or _MODIFIER_WITH_VALUE.match(line.text, line.position)):
        operands.append(_operand(line))
        while line.skip(","):
            operands.append(_operand(line))
    modifiers: dict[str, ModifierValue] = {}
    while not (line.at_end() or line.at("::")):
        if modifiers:
            any(line.skip(separator) for separator in "|&,")
        start = line.position
        name = line.need(_NAME, "a comma or a modifier")[0]
        if name in modifiers:
            line.position = start
            raise line.error(f"the modifier {name} is given twice")
        modifiers[name] = _modifier_value(line)
    return Instruction(mnemonic, tuple(operands), modifiers, line.number, text)


def _operand(line: _Line, depth: int = 0) -> Operand:
    start = line.position
    if match := line.take(_REGISTER):
        file, single, half, low, high = match.groups()
        first = int(single or low)
        last = int(high or first)
        if last < first:
            line.position = start
            raise line.error(f"the register range {match[0]} runs backwards")
        return Register(file, first, last - first + 1, half)
    if match := line.take(_NUMBER):
        return _integer(match[0])
    if match := line.take(_FLOAT):
        return float(match[0])
    if depth < 2:  # -|v1| is as deep as modifiers go
        if line.skip("-"):
            return Modified("neg", _operand(line, depth + 1))
        if (match := line.take(_WRAPPER)) or line.skip("|"):
            inner = _operand(line, depth + 1)
            line.close(")" if match else "|")
            return Modified(match[1] if match else "abs", inner)
    if match := line.take(_RELOCATION):
        return Relocation(match[1], match[2], int(match[3] or 0))
    return Name(line.need(_NAME, "an operand")[0])


def _modifier_value(line: _Line) -> ModifierValue:
    if line.skip("("):
        value = _number_or_name(line)
        line.close(")")
        return value
    if line.at("::") or not line.skip(":"):
        return None
    if not line.skip("["):
        return _number_or_name(line)
    items = [_integer(line.need(_NUMBER, "a number")[0])]
    while line.skip(","):
        items.append(_integer(line.need(_NUMBER, "a number")[0]))
    line.close("]")
    return tuple(items)


def _number_or_name(line: _Line) -> int | str:
    if match := line.take(_NUMBER):
        return _integer(match[0])
    return line.need(_NAME, "a number or a name")[0]


_Bytes = Annotated[int, msgspec.Meta(ge=0, le=1 << 16)]


class _ArgumentEntry(msgspec.Struct, rename=lambda name: f".{name}"):
    offset: _Bytes
    size: _Bytes
    value_kind: str


class _KernelEntry(msgspec.Struct, rename=lambda name: f".{name}"):
    name: str
    max_flat_workgroup_size: int
    args: tuple[_ArgumentEntry, ...] = ()


class _Metadata(msgspec.Struct, rename=lambda name: f"amdhsa.{name}"):
    kernels: tuple[_KernelEntry, ...]


@dataclass
class _Reader:
    lines: Iterator[_Line]
    arch: str | None = None
    in_code: bool = True
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    descriptors: dict[str, dict[str, int]] = field(default_factory=dict)
    metadata: dict[str, _KernelEntry] = field(default_factory=dict)

    def statement(self, line: _Line) -> None:
        while label := line.take(_LABEL):
            if label[1] in self.labels:
                line.position = label.start()
                raise line.error(f"the label {label[1]} is defined twice")
            if self.in_code:
                self.labels[label[1]] = len(self.instructions)
        if line.at("."):
            self._directive(line)
        elif not line.at_end():
            if not self.in_code:
                raise line.error("an instruction must be in a .text section")
            self.instructions.append(_instruction(line))

    def _directive(self, line: _Line) -> None:
        directive = line.need(_NAME, "a directive")
        match name := directive[0]:
            case ".amdgcn_target":
                self.arch = line.need(_TARGET, 'a target such as "amdgcn-amd-amdhsa--gfx1100"')[1]
            case ".text" | ".rodata" | ".data" | ".bss":
                self.in_code = name == ".text"
            case ".section":
                self.in_code = line.need(_SECTION, "a section name")[1].startswith(".text")
            case ".amdhsa_kernel":
                kernel = line.need(_NAME, "a kernel name")[0]
                self.descriptors[kernel] = self._descriptor(line)
            case ".amdgpu_metadata":
                self._read_metadata(line)
            case ".fill" if line.take(_CODE_END_PADDING):
                pass
            case _ if name in _WITHOUT_EFFECT or (name in _DATA and not self.in_code):
                pass
            case _:
                line.position = directive.start()
                where = " among instructions" if name in _DATA else ""
                raise line.error(f"the directive {name} is not supported{where}")

    def _block(self, opening: _Line, closing: str) -> Iterator[_Line]:
        for line in self.lines:
            if line.at(closing):
                return
            yield line
        raise opening.error(f"this block has no {closing}")

    def _descriptor(self, opening: _Line) -> dict[str, int]:
        fields = {}
        for line in self._block(opening, ".end_amdhsa_kernel"):
            if not line.at_end():
                line.close(".amdhsa_")
                name = line.need(_NAME, "a field of the kernel descriptor")[0]
                fields[name] = _integer(line.need(_NUMBER, "a number")[0])
                line.finish()
        return fields

    def _read_metadata(self, opening: _Line) -> None:
        lines = self._block(opening, ".end_amdgpu_metadata")
        document = "\n".join(line.text for line in lines)
        try:
            metadata = msgspec.yaml.decode(document, type=_Metadata)
        except (msgspec.MsgspecError, ValueError) as error:
            if mark := getattr(error.__context__, "problem_mark", None):
                place = f"line {opening.number + 1 + mark.line}, column {mark.column + 1}"
                raise InputError(f"{place}: the metadata is not valid YAML") from None
            raise opening.error(f"in the metadata, {' '.join(str(error).split())}") from None
        self.metadata |= {kernel.name: kernel for kernel in metadata.kernels}

    def listing(self) -> Listing:
        if self.arch is None:
            raise InputError("the listing has no .amdgcn_target directive to name its GPU")
        kernels = {}
        for name, descriptor in self.descriptors.items():
            if name not in self.labels:
                raise InputError(f"the kernel {name} has a descriptor but no label in the code")
            if name not in self.metadata:
                raise InputError(f"the kernel {name} is missing from .amdgpu_metadata")
            entry = self.metadata[name]
            arguments = tuple(Argument(a.offset, a.size, a.value_kind) for a in entry.args)
            threads = entry.max_flat_workgroup_size
            kernels[name] = Kernel(self.labels[name], descriptor, arguments, threads)
        return Listing(self.arch, tuple(self.instructions), self.labels, kernels)
