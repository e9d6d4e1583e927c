"""Sub-dword addressing: RDNA 2's way to use a byte or a half of a register as an operand."""

from collections.abc import Mapping
from typing import TypeVar

from bittrue.isa.rdna.syntax import Instruction
from bittrue.sim.microcode.program import Program
from bittrue.sim.rdna.operands import Part
from bittrue.sim.rdna.table import Entry, Role

T = TypeVar("T")

MODIFIERS = ("dst_sel", "dst_unused", "src0_sel", "src1_sel")

# In both tables the first choice is the default.
_FIELDS = {
    "DWORD": Part(0, 32),
    **{f"WORD_{n}": Part(16 * n, 16) for n in range(2)},
    **{f"BYTE_{n}": Part(8 * n, 8) for n in range(4)},
}
_UNUSED = {
    "UNUSED_PRESERVE": {"signed": False, "preserve": True},
    "UNUSED_PAD": {"signed": False, "preserve": False},
    "UNUSED_SEXT": {"signed": True, "preserve": False},
}


def applies(entry: Entry) -> bool:
    data = [each for each in entry.src if each.role not in (Role.MASK, Role.OLD)]
    plain = all(each.role is Role.ANY and each.type.bits <= 32 for each in data)
    return len(data) <= 2 and plain


def source_fields(program: Program, entry: Entry, instruction: Instruction) -> list[Part | None]:
    return [
        _choice(program, instruction, f"src{index}_sel", _FIELDS) if each.role is Role.ANY else None
        for index, each in enumerate(entry.src)
    ]


def destination_field(program: Program, entry: Entry, instruction: Instruction) -> Part:
    field = _choice(program, instruction, "dst_sel", _FIELDS)
    if "clamp" in instruction.modifiers and field.width < entry.dst[0].type.bits:
        raise program.error("clamp is not supported together with a narrow dst_sel")
    return Part(field.position, field.width, **_choice(program, instruction, "dst_unused", _UNUSED))


def _choice(program: Program, instruction: Instruction, name: str, choices: Mapping[str, T]) -> T:
    value = instruction.modifiers.get(name, next(iter(choices)))
    if not isinstance(value, str) or value not in choices:
        raise program.error(f"{name} must be one of {', '.join(choices)}")
    return choices[value]
