"""Parse RDNA assembly: its instructions, data, kernel descriptors and argument metadata.

The syntax is llvm-mc's, without its macros and conditionals, or expressions in operands.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto

from bittrue.errors import InputError
from bittrue.isa.rdna import data
from bittrue.isa.rdna.expressions import Symbols
from bittrue.isa.rdna.line import NAME, WORD, Line
from bittrue.isa.rdna.metadata import KernelEntry, read_metadata
from bittrue.isa.rdna.statement import plain_instruction, read_instruction
from bittrue.isa.rdna.syntax import Argument, Instruction, KernelSymbol, Listing

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|;.*|//.*|\#.*|/\*[\s\S]*?(?:\*/|\Z)')
_LABEL = re.compile(rf"({WORD})\s*:(?!:)")
_FIELD = re.compile(r"\s*\.amdhsa_(\w+)\s+(0|[1-9][0-9]{0,18})\s*")
_TARGET = re.compile(r'"amd(?:gcn|gpu[\d.]*)-amd-amdhsa-[^-"]*-(gfx[\w-]+)[^"]*"')
_FUNCTION = re.compile(rf"({WORD})\s*,\s*@function")
_SECTION = re.compile(r'"?([^\s",]+)')
_CODE_END_PADDING = re.compile(r"\d+\s*,\s*4\s*,\s*(3214868480|0xbf9f0000)\s*$")  # s_code_end

_WITHOUT_EFFECT = {
    *(".addrsig", ".addrsig_sym", ".amdhsa_code_object_version", ".file", ".global", ".globl"),
    *(".hidden", ".ident", ".loc", ".local", ".p2align", ".p2alignl", ".protected", ".size"),
    *(".type", ".weak"),
}
_IGNORED_LINE = re.compile(
    rf"(?:{'|'.join(map(re.escape, _WITHOUT_EFFECT - {'.type', '.p2align'}))}) [^:]*"
)


class _Section(Enum):
    CODE = auto()
    CONSTANTS = auto()
    VARIABLES = auto()
    OTHER = auto()  # notes and debugging information


_SECTIONS = {
    ".text": _Section.CODE,
    ".rodata": _Section.CONSTANTS,
    ".data": _Section.VARIABLES,
    ".bss": _Section.VARIABLES,
}


def parse(text: str) -> Listing:
    """Parse a whole `.s` file. Malformed text raises InputError with its line and column."""
    return _Reader(text).listing()


def _blank(match: re.Match[str]) -> str:
    """Blank out a comment, leaving the text after it on the same line and in the same column."""
    if match[0].startswith("/*"):
        return re.sub(r"[^\n]", " ", match[0])
    return match[0] if match[0].startswith('"') else ""


class _Reader:
    def __init__(self, text: str) -> None:
        self._lines = enumerate(_STRING_OR_COMMENT.sub(_blank, text).split("\n"), 1)
        self._arch: str | None = None
        self._section = _Section.CODE
        self._instructions: list[Instruction] = []
        self._labels: dict[str, int] = {}
        self._functions: list[str] = []
        self._descriptors: dict[str, dict[str, int | Line]] = {}
        self._metadata: dict[str, KernelEntry] = {}
        self._data, self._symbols = data.Data(), Symbols()
        seen: dict[str, Instruction] = {}
        for number, line in self._lines:
            words = " ".join(line.split())
            if not words or (words[0] == "." and _IGNORED_LINE.fullmatch(words)):
                continue
            if self._section is not _Section.CODE or words[0] == "." or words[-1] == ":":
                self._statement(Line(number, line.rstrip()))
            elif known := plain_instruction(words) or seen.get(words):
                self._instructions.append(known.on_line(number))
            elif instruction := self._statement(Line(number, line.rstrip())):
                seen[instruction.text] = instruction

    def _statement(self, line: Line) -> Instruction | None:
        while label := line.take(_LABEL):
            if label[1] in self._labels or label[1] in self._data.variables:
                line.position = label.start()
                raise line.error(f"the label {label[1]} is defined twice")
            if self._section is _Section.CODE:
                self._labels[label[1]] = len(self._instructions)
            elif self._section is not _Section.OTHER:
                self._data.start(label[1], writable=self._section is _Section.VARIABLES)
        if line.at("."):
            self._directive(line)
        elif not line.at_end():
            if self._section is not _Section.CODE:
                raise line.error("an instruction must be in a .text section")
            self._instructions.append(read_instruction(line))
            return self._instructions[-1]
        return None

    def _directive(self, line: Line) -> None:
        directive, in_code = line.need(NAME, "a directive"), self._section is _Section.CODE
        match name := directive[0]:
            case ".amdgcn_target":
                self._arch = line.need(_TARGET, 'a target such as "amdgcn-amd-amdhsa--gfx1100"')[1]
            case ".text" | ".rodata" | ".data" | ".bss":
                self._section = _SECTIONS[name]
            case ".section":
                stem = ".".join(line.need(_SECTION, "a section name")[1].split(".")[:2])
                self._section = _SECTIONS.get(stem, _Section.OTHER)
            case ".set":
                symbol = line.need(NAME, "a name")[0]
                line.close(",")
                self._symbols.definitions[symbol] = line
            case ".amdhsa_kernel":
                kernel = line.need(NAME, "a kernel name")[0]
                self._descriptors[kernel] = self._descriptor(line)
            case ".amdgpu_metadata":
                lines = (text.rstrip() for _, text in self._block(line, ".end_amdgpu_metadata"))
                self._metadata |= read_metadata(line, "\n".join(lines))
            case ".type" if function := line.take(_FUNCTION):
                self._functions.append(function[1])
            case ".comm" | ".lcomm":
                self._data.common(line)
            case ".p2align" if not in_code:
                self._data.align(line)
            case ".fill" if in_code and line.take(_CODE_END_PADDING):
                pass
            case _ if name in _WITHOUT_EFFECT or name.startswith(".cfi_"):
                pass
            case _ if self._section is _Section.OTHER:
                pass
            case _ if name in data.DIRECTIVES and not in_code:
                self._data.directive(name, line)
            case _:
                line.position = directive.start()
                where = " among instructions" if name in data.DIRECTIVES else ""
                raise line.error(f"the directive {name} is not supported{where}")

    def _block(self, opening: Line, closing: str) -> Iterator[tuple[int, str]]:
        for number, text in self._lines:
            if text.lstrip().startswith(closing):
                return
            yield number, text
        raise opening.error(f"this block has no {closing}")

    def _descriptor(self, opening: Line) -> dict[str, int | Line]:
        fields: dict[str, int | Line] = {}
        for number, text in self._block(opening, ".end_amdhsa_kernel"):
            if plain := _FIELD.fullmatch(text):
                fields[plain[1]] = int(plain[2])
            elif not (line := Line(number, text.rstrip())).at_end():
                line.close(".amdhsa_")
                fields[line.need(NAME, "a field of the kernel descriptor")[0]] = line
        return fields

    def listing(self) -> Listing:
        if self._arch is None:
            raise InputError("the listing has no .amdgcn_target directive to name its GPU")
        kernels = {name: self._kernel(name) for name in self._descriptors}
        instructions = tuple(self._instructions)
        functions = tuple(name for name in self._functions if name in self._labels)
        variables = self._data.variables
        return Listing(self._arch, instructions, self._labels, kernels, variables, functions)

    def _kernel(self, name: str) -> KernelSymbol:
        if name not in self._labels:
            raise InputError(f"the kernel {name} has a descriptor but no label in the code")
        if name not in self._metadata:
            raise InputError(f"the kernel {name} is missing from .amdgpu_metadata")
        descriptor = {
            field: value if isinstance(value, int) else self._symbols.evaluate(value)
            for field, value in self._descriptors[name].items()
            if field != "inst_pref_size"  # a hint, computed from the size of the encoded code
        }
        entry = self._metadata[name]
        arguments = tuple(Argument(a.offset, a.size, a.value_kind) for a in entry.args)
        return KernelSymbol(
            self._labels[name],
            descriptor,
            arguments,
            entry.max_flat_workgroup_size,
            entry.reqd_workgroup_size,
        )
