"""The faults that can be planted in a listing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bittrue.mutation.edits import Edit, Replacement, Rules, find, swaps


@dataclass(frozen=True)
class _Syntax:
    hidden: str  # whatever is not an instruction that can run
    register: str
    opcodes: list[tuple[str, Replacement]]


def _words(*pairs: str) -> list[tuple[str, Replacement]]:
    return swaps(*pairs, around=r"(?<![A-Za-z0-9%]){}(?![A-Za-z0-9])")


SYNTAX = {
    "ptx": _Syntax(
        r"^(?!\t[@a-z]).*",
        r"%r\d+",
        _words("add sub", "min max", "shl.b32 shr.u32", "and or", "xor or", "lo hi")
        + _words("lt ge", "gt le", "eq ne", "ld.global.s8 ld.global.u8"),
    ),
    "sass": _Syntax(
        r"^(?! +\[).*|^ +\[.*?\] +|EXIT ;\n\.\w+:\n.*BRA.*|.*NOP.*",  # a trap and padding end it
        r"\bR\d+\b",
        [
            *_words("LT GE", "GT LE", "EQ NE", "LDG.E.S8 LDG.E.U8", "AND OR"),
            *swaps("IADD3 IMAD", around="{}(?= )"),
            (r"IMAD\.HI(\.U32)?", "IMAD"),
            (r"SHF\.L\.", "SHF.R."),
            (r"SHF\.R\.S32", "SHF.L.U32"),
        ],
    ),
    "rdna": _Syntax(
        r"^(?!\t[a-z]).*|.*s_code_end.*",
        r"\bv\d+\b",
        _words("add sub", "subrev add", "min max", "lshlrev_b32 ashrrev_i32", "and or", "xor or")
        + _words("mul_lo mul_hi", "load_i8 load_u8", "lt ge", "gt le", "eq ne", "execz execnz"),
    ),
    "air": _Syntax(
        r"^(?!  \S).*|, align \d+|addrspace\(\d\)|[\[<]\d+ x ",
        r"(?<=i32 )%[\w.]+(?![\w.]| =)|(?<=, )%[\w.]+$",
        _words("add sub", "mul add", "shl ashr", "and or", "xor or", "sext zext")
        + _words("slt sge", "ult uge", "sgt sle", "eq ne"),
    ),
}
_NUMBER = r"(?<![\w.%$])(?:0x[\da-f]+|\d+)(?![\w.:\]])|(?<=\+)(?:0x[\da-f]+|\d+)(?=\])"


def _next_number(found: re.Match[str]) -> str:
    number = int(found[0], 0) + 1
    return hex(number) if found[0].startswith("0x") else str(number)


def mechanical(isa: str, file: str, text: str) -> Iterator[Edit]:
    syntax = SYNTAX[isa]
    registers = list(dict.fromkeys(re.findall(syntax.register, text, re.MULTILINE)))
    earlier = dict(zip(registers[1:], registers, strict=False))  # so likely to hold a value
    rules: Rules = {
        "opcode": syntax.opcodes,
        "operand": [(syntax.register, lambda found: earlier.get(found[0], found[0]))],
        "immediate": [(_NUMBER, _next_number)],
        "dropped": [(r"^.+$", "")],
    }
    return find(file, text, syntax.hidden, rules)
