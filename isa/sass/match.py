"""Find an instruction's row in the table of forms, and from it the registers that it uses."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache, wraps
from typing import NamedTuple, TypeVar

from bittrue.errors import InputError
from bittrue.isa.sass.forms import FORMS, SIZE_WORDS, SIZED, SPECIAL_REGISTERS, Form, Slot
from bittrue.isa.sass.syntax import (
    CONSTANT_INDEX,
    Constant,
    Immediate,
    Instruction,
    Label,
    Memory,
    Operand,
    Register,
    Special,
)

T = TypeVar("T")
Cell = tuple[str, int]  # one 32-bit register or one predicate: its file and its index


class Match(NamedTuple):
    form: Form
    modifier_bits: int
    operands: tuple[tuple[Slot, Operand], ...]  # with the optional ones filled in
    reads: frozenset[Cell]  # the guard is not among them
    writes: frozenset[Cell]


def per_statement(compute: Callable[[Instruction], T]) -> Callable[[Instruction], T]:
    """Cache a function that depends only on an instruction's guard, mnemonic and operands."""
    cached = lru_cache(maxsize=1 << 14)(lambda statement: compute(Instruction(*statement)))

    @wraps(compute)
    def lookup(instruction: Instruction) -> T:
        try:
            return cached(instruction[:4])
        except InputError:
            return compute(instruction)  # fails again, and now names the line

    return lookup


@per_statement
def match(instruction: Instruction) -> Match:
    """Raise an InputError that names any opcode, modifier or operand that the table lacks."""
    form, modifier_bits = _form(instruction)
    operands = tuple(_bind(instruction, form))
    size = max((SIZE_WORDS.get(name, 1) for name in instruction.modifiers), default=1)
    reads: set[Cell] = set()
    writes: set[Cell] = set()
    for slot, operand in operands:
        for register, words in _registers(operand, size if slot.words == SIZED else slot.words):
            if register.is_constant:
                continue
            if register.index % words or register.index + words > CONSTANT_INDEX[register.file]:
                raise refusal(
                    instruction,
                    f"{register.name} does not start an aligned run of {words} registers",
                )
            cells = ((register.file, register.index + n) for n in range(words))
            (writes if slot.writes else reads).update(cells)
    return Match(form, modifier_bits, operands, frozenset(reads), frozenset(writes))


def refusal(instruction: Instruction, reason: str) -> InputError:
    place = f"line {instruction.line}: " if instruction.line else ""
    return InputError(f"{place}cannot encode `{instruction}`: {reason}")


def _form(instruction: Instruction) -> tuple[Form, int]:
    opcode, modifiers = instruction.opcode, instruction.modifiers
    if opcode not in FORMS:
        raise refusal(instruction, f"the encoder lacks the instruction {opcode}")
    if found := _form_with(opcode, modifiers):
        return found
    known = {name for form in FORMS[opcode] for choice in form.choices for name in choice}
    for name in modifiers:
        if name not in known:
            raise refusal(instruction, f"the encoder lacks the modifier .{name} of {opcode}")
    raise refusal(instruction, f"the encoder lacks the form {instruction.mnemonic}")


@cache
def _form_with(opcode: str, modifiers: tuple[str, ...]) -> tuple[Form, int] | None:
    for form in FORMS[opcode]:
        left, bits = list(modifiers), 0
        for choice in form.choices:
            name = left.pop(0) if left and left[0] in choice else ""
            if name not in choice:
                break
            bits |= choice[name]
        else:
            if not left:
                return form, bits
    return None


def _bind(instruction: Instruction, form: Form) -> Iterator[tuple[Slot, Operand]]:
    left = list(instruction.operands)
    for slot in form.slots:
        if left and _fits(slot, left[0]):
            yield slot, left.pop(0)
        elif slot.optional:
            yield slot, Register(slot.kinds[0], CONSTANT_INDEX[slot.kinds[0]])
        elif left:
            number = len(instruction.operands) - len(left) + 1
            raise refusal(
                instruction, f"the encoder lacks a form with {left[0]} as operand {number}"
            )
        else:
            raise refusal(instruction, "it has too few operands")
    if left:
        raise refusal(instruction, "it has too many operands")


def _fits(slot: Slot, operand: Operand) -> bool:
    kinds = slot.kinds
    match operand:
        case Register(file, _, prefix, False, _, suffixes):
            return file in kinds and prefix in ("", slot.prefix) and suffixes == slot.suffixes
        case Immediate():
            return "imm" in kinds or "number" in kinds or "target" in kinds
        case Constant(_, _, None, prefix, False, ()) if "const" in kinds:
            return prefix in ("", slot.prefix)
        case Constant(_, _, base, "", False, ()):
            return "const+R" in kinds and (base is None or _is_plain(base, "R"))
        case Memory(Register() as base, _, None, None):
            return "shared" in kinds and _is_plain(base, "R")
        case Memory(Register() as base, _, None, Register()):
            return "global" in kinds and _is_plain(base, "R", "64")
        case Special(name):
            return "special" in kinds and name in SPECIAL_REGISTERS
        case Label():
            return "target" in kinds
    return False


def _is_plain(register: Register, file: str, *suffixes: str) -> bool:
    return register == Register(file, register.index, suffixes=suffixes)


def _registers(operand: Operand, words: int) -> list[tuple[Register, int]]:
    """Return the first register and the length of each run of registers in `operand`."""
    match operand:
        case Register():
            return [(operand, words)]
        case Memory(Register() as base, _, _, Register() as descriptor):
            return [(base, 2), (descriptor, 2)]
        case Memory(Register() as base) | Constant(_, _, Register() as base):
            return [(base, 1)]
    return []
