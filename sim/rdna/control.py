"""Calls, traps and the hardware registers."""

from collections.abc import Callable
from functools import partial

from bittrue.isa.rdna.syntax import Call, Instruction
from bittrue.sim.microcode.program import TRAP, Definition, move
from bittrue.sim.microcode.values import U32, U64, Value, branch
from bittrue.sim.rdna.mode import mode_mask
from bittrue.sim.rdna.operands import SGPR, Operands
from bittrue.sim.rdna.table import SPECIAL, Parameter, Role, UnsupportedError, scalar
from bittrue.sim.rdna.timing import WAIT

_PAIR = Parameter(U64, Role.SCALAR)
_SCRATCH_BASE = ("HW_REG_FLAT_SCR_LO", "HW_REG_FLAT_SCR_HI")


def _link(following: Value, target: Value) -> Value:
    branch(target)
    return following


_CALL = Definition(_link, (U64, U64), (U64,))


def _save_address(target: Parameter | None, operands: Operands, instruction: Instruction) -> None:
    """Writes the next instruction's address, and jumps if there is a target."""
    written = operands.expect(instruction, 2 if target else 1)
    program, result = operands.program, [operands.register(written[0], *_PAIR)]
    label = ("after step", program.step)
    following = program.label(label)
    if target:
        program.emit(_CALL, result, [following, operands.source(written[1], target)])
    else:
        program.emit(move(U64), result, [following])
        operands.linker.mark_origin(following)
    program.place(label)


def _trap(operands: Operands, instruction: Instruction) -> None:
    operands.expect(instruction, 1)
    operands.program.emit(TRAP)


def _set_mode(operands: Operands, position: int, width: int, value: object) -> None:
    bits = operands.within("value", value, range(-(1 << 31), 1 << 32))
    operands.mode = operands.mode.with_field(position, width, bits)
    program, mask = operands.program, ((1 << width) - 1) << position
    sources = [program.state("mode"), program.constant(mask), program.constant(bits << position)]
    program.emit(_INSERT, sources[:1], sources)


_INSERT = Definition(lambda old, mask, new: old & ~mask | new & mask, (U32,) * 3, (U32,))
_EXTRACT = Definition(lambda bits, at, mask: bits >> at & mask, (U32,) * 3, (U32,))


def _set_nibble(position: int, operands: Operands, instruction: Instruction) -> None:
    _set_mode(operands, position, 4, *operands.expect(instruction, 1))


def _mode_field(operands: Operands, register: object) -> tuple[int, int]:
    modelled = mode_mask(operands.target)
    match register:
        case Call("hwreg", ("HW_REG_MODE" | "HW_REG_WAVE_MODE" | 1, int(at), int(width))) if (
            0 <= at < at + width <= 32 and not ((1 << width) - 1) << at & ~modelled
        ):
            return at, width
    raise UnsupportedError(f"only the bits {modelled:#x} of HW_REG_MODE are supported")


def _set_register_to_constant(operands: Operands, instruction: Instruction) -> None:
    register, value = operands.expect(instruction, 2)
    _set_mode(operands, *_mode_field(operands, register), value)


def _set_register(operands: Operands, instruction: Instruction) -> None:
    register, value = operands.expect(instruction, 2)
    if not (isinstance(register, Call) and register.arguments[0] in _SCRATCH_BASE):
        raise UnsupportedError("only the base of scratch memory can be set from a register")
    operands.source(value, SGPR)
    operands.program.emit(WAIT)


def _get_register(operands: Operands, instruction: Instruction) -> None:
    result, register = operands.expect(instruction, 2)
    program, (position, width) = operands.program, _mode_field(operands, register)
    sources = [program.state("mode"), program.constant(position), program.constant(2**width - 1)]
    program.emit(_EXTRACT, [operands.register(result, *SGPR)], sources)


scalar("s_setpc_b64", (U64,), (), branch)
MODE_SETTERS: dict[str, Callable[[Operands, Instruction], None]] = {
    "s_round_mode": partial(_set_nibble, 0),
    "s_denorm_mode": partial(_set_nibble, 4),
    "s_setreg_imm32_b32": _set_register_to_constant,
}
SPECIAL.update(
    MODE_SETTERS,
    s_getpc_b64=partial(_save_address, None),
    s_swappc_b64=partial(_save_address, _PAIR),
    s_call_b64=partial(_save_address, Parameter(U64, Role.LABEL)),
    s_trap=_trap,
    s_sethalt=_trap,
    s_setreg_b32=_set_register,
    s_getreg_b32=_get_register,
)
