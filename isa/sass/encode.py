"""Encode SASS instructions as 128-bit words."""

from bittrue.isa.sass.forms import (
    A_POSITION,
    B_POSITION,
    C_POSITION,
    SPECIAL_REGISTERS,
    UNIFORM_SOURCE,
    Slot,
    Unit,
)
from bittrue.isa.sass.match import Match, match, per_statement, refusal
from bittrue.isa.sass.syntax import (
    CONTROL_SHIFT,
    INSTRUCTION_BYTES,
    PT,
    RZ,
    Constant,
    Control,
    Function,
    Immediate,
    Instruction,
    Memory,
    Operand,
    Register,
    Special,
)

STALLS_WITHOUT_YIELD = range(1, 12)
ADDRESS_OFFSET_BITS = 24

_GUARD_POSITION = 12
_NEGATE_BIT = {A_POSITION: 72, B_POSITION: 63, C_POSITION: 75}
_REUSE_BIT = {A_POSITION: 122, B_POSITION: 123, C_POSITION: 124}

# Only one of B and C may be other than a register. It takes B's bits; opcode bits 9-11 tell which.
_ALL_REGISTERS = 0x200
_LAYOUTS = {
    (B_POSITION, Immediate): 0x800,
    (B_POSITION, Constant): 0xA00,
    (B_POSITION, Register): 0xC00 | UNIFORM_SOURCE,
    (C_POSITION, Immediate): 0x400,
    (C_POSITION, Constant): 0x600,
    (C_POSITION, Register): 0xE00 | UNIFORM_SOURCE,
}
_LAYOUT_MASK = 0xE00


class _OutOfReachError(Exception):
    """An operand or a control field that the word has no bits for."""


def encode_function(function: Function) -> bytes:
    """Pack the instructions from address 0, with each branch relative to its target."""
    words = (encode(function, index) for index in range(len(function.instructions)))
    return b"".join(word.to_bytes(INSTRUCTION_BYTES, "little") for word in words)


def encode(function: Function, index: int) -> int:
    instruction = function.instructions[index]
    word, has_result, branches = _statement(instruction)
    try:
        word |= _control(instruction.control, has_result)
        return word | _branch(function.target(instruction) - index - 1) if branches else word
    except _OutOfReachError as fault:
        raise refusal(instruction, str(fault)) from None


@per_statement
def _statement(instruction: Instruction) -> tuple[int, bool, bool]:
    """Encode all but the control field and a branch's target.

    Also return whether the instruction has a result, and whether it has a target.
    """
    found, branches = match(instruction), False
    try:
        word = found.form.bits | found.modifier_bits | _guard(instruction, found)
        layout, places = _layout(found)
        for slot, operand in found.operands:
            if slot.kinds == ("target",):
                branches = True
            else:
                word |= _operand(slot, operand, places.get(slot.position, slot.position))
    except _OutOfReachError as fault:
        raise refusal(instruction, str(fault)) from None
    return word | layout, any(slot.writes for slot in found.form.slots), branches


def _guard(instruction: Instruction, found: Match) -> int:
    guard = instruction.guard or PT
    file = "UP" if any(slot.writes and "UR" in slot.kinds for slot in found.form.slots) else "P"
    if instruction.guard and guard.file != file:
        raise _OutOfReachError(f"its guard must be a {file} register")
    return _predicate(guard) << _GUARD_POSITION


def _control(control: Control, has_result: bool) -> int:
    if not control.yields and control.stall not in STALLS_WITHOUT_YIELD:
        raise _OutOfReachError(f"a stall of {control.stall} needs `yield`")
    if control.write is not None and not has_result:
        raise _OutOfReachError("it has no result for a write barrier to guard")
    return control.bits << CONTROL_SHIFT


def _layout(found: Match) -> tuple[int, dict[int, int]]:
    """Return the opcode bits that give the kinds of B and C, and any positions that swap."""
    if found.form.bits & _LAYOUT_MASK:
        return 0, {}
    ordinary = "UR" if found.form.unit is Unit.UNIFORM else "R"
    unusual = [
        (slot.position, type(operand))
        for slot, operand in found.operands
        if slot.position in (B_POSITION, C_POSITION)
        and not (isinstance(operand, Register) and operand.file == ordinary)
    ]
    if not unusual:
        return _ALL_REGISTERS, {}
    if len(unusual) > 1:
        raise _OutOfReachError("only one operand may be an immediate, a constant or uniform")
    swaps = {B_POSITION: C_POSITION, C_POSITION: B_POSITION}
    return _LAYOUTS[unusual[0]], swaps if unusual[0][0] == C_POSITION else {}


def _operand(slot: Slot, operand: Operand, position: int) -> int:
    match operand:
        case Register():
            return _register(slot, operand, position)
        case Immediate(value) if slot.bits:
            return _field(value, 0, 2**slot.bits) << position
        case Immediate(value):
            return _field(value, -(2**31), 2**32, bits=32) << position
        case Constant(bank, offset, base, prefix):
            if "const+R" in slot.kinds:
                place = (base or RZ).index << A_POSITION | _signed(offset, 16) << 38
            elif slot.kinds != ("const",) and offset % (4 * slot.words):
                raise _OutOfReachError(f"{operand} is not aligned")
            else:
                place = _signed(offset, 16) << 38
            return place | bank << 54 | bool(prefix) << _NEGATE_BIT[B_POSITION]
        case Memory(Register() as base, offset, _, descriptor):
            place = base.index << A_POSITION | _signed(offset, ADDRESS_OFFSET_BITS) << 40
            return place | (descriptor.index << position if descriptor else 0)
        case Special(name):
            return SPECIAL_REGISTERS[name] << position
    raise AssertionError(f"{operand} fits no slot")


def _register(slot: Slot, register: Register, position: int) -> int:
    if register.reuse and (register.file != "R" or slot.position not in _REUSE_BIT):
        raise _OutOfReachError(f"{register.name} cannot be reused there")
    if register.is_predicate:
        return _predicate(register) << position
    bits = register.index << position
    if register.prefix:
        bits |= 1 << _NEGATE_BIT[position]
    if register.reuse:
        bits |= 1 << _REUSE_BIT[slot.reused_as or slot.position]
    return bits


def _predicate(predicate: Register) -> int:
    return predicate.index | bool(predicate.prefix) << 3


def _branch(instructions_skipped: int) -> int:
    distance = _signed(instructions_skipped * INSTRUCTION_BYTES // 4, 56)
    return (distance & 0xFF) << 16 | distance >> 8 << 34


def _signed(value: int, bits: int) -> int:
    return _field(value, -(1 << (bits - 1)), 1 << (bits - 1), bits)


def _field(value: int, lowest: int, limit: int, bits: int = 64) -> int:
    if not lowest <= value < limit:
        raise _OutOfReachError(f"{value:#x} is outside {lowest:#x} to {limit - 1:#x}")
    return value & (1 << bits) - 1
