"""Read one SASS operand."""

import re
from functools import lru_cache

from bittrue.isa.sass.syntax import (
    CONSTANT_INDEX,
    Constant,
    Float,
    Immediate,
    Label,
    MatrixDescriptors,
    Memory,
    Operand,
    Register,
    Special,
)

NAME = r"[A-Za-z_.$][\w.$]*"
_HEX = r"-?0x[0-9a-fA-F]{1,16}"
_IMMEDIATE = re.compile(_HEX)
_FLOAT = re.compile(r"[-+]?(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|INF|[QS]NAN)", re.ASCII)
_SPECIAL = re.compile(r"SR_[\w.]+|SRZ|gsb0|Rpc\.(?:LO|HI)|U?PR|S?B\d\d?|\{\d(?:,\d)*\}", re.ASCII)
_LABEL = re.compile(rf"`\(({NAME})\)", re.ASCII)
_MEMORY = re.compile(r"(?:desc\[(\w+)\])?\[([^\]]+)\]")
_MATRICES = re.compile(r"gdesc\[UR([1-5]?\d|Z)\]((?:\.\w+)*)", re.ASCII)
_POLICY = re.compile(r"desc\[UR([1-5]?\d)\]", re.ASCII)
_DECORATED = re.compile(
    r"(?P<prefix>[-~!]?)(?P<bar>\|?)"
    r"(?:(?P<file>U?[RP])(?P<index>\d{1,3}|(?<=R)Z|(?<=P)T)"
    r"|c\[(?P<bank>0x[01]?[0-9a-fA-F])\]\[(?P<sum>[^\]]+)\])"
    r"(?P=bar)(?P<suffixes>(?:\.\w+)*)",
    re.ASCII,
)


@lru_cache(maxsize=1 << 14)
def parse_operand(text: str) -> Operand | None:
    """Parse an operand that holds no spaces. Return None if `text` is not one."""
    if found := _DECORATED.fullmatch(text):
        return _register(found) if found["file"] else _constant(found)
    if _IMMEDIATE.fullmatch(text):
        return Immediate(int(text, 16))
    if found := _MEMORY.fullmatch(text):
        return _memory(found[2], found[1])
    if found := _MATRICES.fullmatch(text):
        first = Register("UR", CONSTANT_INDEX["UR"] if found[1] == "Z" else int(found[1]))
        return MatrixDescriptors(first, tuple(found[2].split(".")[1:]))
    if found := _POLICY.fullmatch(text):
        return Memory(None, descriptor=Register("UR", int(found[1])))
    if _FLOAT.fullmatch(text):
        return Float(text)
    if _SPECIAL.fullmatch(text):
        return Special(text)
    if found := _LABEL.fullmatch(text):
        return Label(found[1])
    return None


def _register(found: re.Match[str]) -> Register | None:
    file, prefix, absolute = found["file"], found["prefix"], bool(found["bar"])
    index = CONSTANT_INDEX[file]
    if found["index"].isdigit():
        if int(found["index"]) >= index:
            return None
        index = int(found["index"])
    if (prefix in ("-", "~") or absolute) if file.endswith("P") else prefix == "!":
        return None
    suffixes = found["suffixes"].split(".")[1:]
    others = tuple(suffix for suffix in suffixes if suffix != "reuse")
    return Register(file, index, prefix, absolute, "reuse" in suffixes, others)


def _constant(found: re.Match[str]) -> Constant | None:
    place = _memory(found["sum"], None)
    if place is None or (place.base and place.uniform) or found["prefix"] == "!":
        return None
    return Constant(
        int(found["bank"], 16),
        place.offset,
        place.base or place.uniform,
        found["prefix"],
        bool(found["bar"]),
        tuple(found["suffixes"].split(".")[1:]),
    )


def _memory(address: str, descriptor_name: str | None) -> Memory | None:
    terms = address.split("+")
    offset = int(terms.pop(), 16) if _IMMEDIATE.fullmatch(terms[-1]) else 0
    base, uniform = (
        terms.pop(0) if terms and terms[0].startswith(file) else None for file in ("R", "UR")
    )
    registers = []
    for name, file in ((base, "R"), (uniform, "UR"), (descriptor_name, "UR")):
        found = _DECORATED.fullmatch(name or "")
        register = _register(found) if found and found["file"] == file else None
        if name and not register:
            return None
        registers.append(register)
    return None if terms else Memory(registers[0], offset, registers[1], registers[2])
