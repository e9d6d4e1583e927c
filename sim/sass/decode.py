"""Decodes a SASS listing into a program: operands, guards, labels and returns."""

from collections.abc import Callable, Mapping

from bittrue.isa.launch import Launch
from bittrue.isa.sass.parse import parse_function
from bittrue.isa.sass.syntax import (
    PT,
    Float,
    Function,
    Immediate,
    Instruction,
    Label,
    Register,
    Special,
)
from bittrue.sim.program import TRAP, Definition, Program, move
from bittrue.sim.sass import arithmetic, bitwise, floats, warp  # noqa: F401 (they fill ALU)
from bittrue.sim.sass.abi import Banks
from bittrue.sim.sass.memory import MEMORY
from bittrue.sim.sass.operands import Operands, Step
from bittrue.sim.sass.table import ALU, PREDICATE, UNIFORM_OPCODES, Parameter, Role, definition
from bittrue.sim.values import U32, U64, branch

_BRANCH_IF_EQUAL = Definition(lambda target, a, b: branch(target, a == b), (U64, U64, U64))
_NOTHING = Step(Definition(lambda: None), [], [])  # so that a jump past it does not count it
_CONVERGENCE_BARRIERS = frozenset(Special(f"B{n}") for n in range(16))


def decode(text: str, launch: Launch, banks: Mapping[int, bytes]) -> Program:
    program = Program(launch)
    function = parse_function(text, launch.kernel)
    decoder = _Decoder(function, Operands(program, Banks(program, banks)))
    for index, instruction in enumerate(function.instructions):
        program.place(index)
        decoder.emit(instruction)
    return program


class _Decoder:
    def __init__(self, function: Function, operands: Operands) -> None:
        self._function, self._operands, self._program = function, operands, operands.program
        self._irregular: dict[str, Callable[[Instruction], list[Step]]] = {
            "NOP": self._nothing,
            "BSSY": self._converge,
            "BSYNC": self._converge,
            "BREAK": self._converge,
            "RET.REL.NODEC": self._return,
            "HFMA2.MMA": self._move_halves,
        }

    def emit(self, instruction: Instruction) -> None:
        operands, program = self._operands, self._program
        program.at(instruction.line, instruction.text)
        opcode, name = instruction.opcode, instruction.mnemonic
        operands.uniform = opcode.startswith("U") and opcode[1:] in UNIFORM_OPCODES
        name = name[1:] if operands.uniform else name
        if name in ALU:
            steps = [self._regular(name, instruction)]
        elif name in MEMORY:
            steps = [MEMORY[name](operands, instruction)]
        elif name in self._irregular:
            steps = self._irregular[name](instruction)
        else:
            raise program.error(f"unknown instruction {instruction.mnemonic}")
        guard = None
        if instruction.guard and instruction.guard != PT:
            guard = operands.source(instruction.guard, PREDICATE)
        for step in steps:
            program.emit(*step, guard)

    def _regular(self, name: str, instruction: Instruction) -> Step:
        operands, forms, written = self._operands, ALU[name], instruction.operands
        if len(written) not in forms:
            counts = " or ".join(map(str, sorted(forms)))
            raise self._program.error(
                f"{instruction.mnemonic} takes {counts} operands, not {len(written)}"
            )
        entry = forms[len(written)]
        dst = list(map(operands.destination, written, entry.dst))
        src, tables = [], []
        for operand, parameter in zip(written[len(dst) :], entry.src, strict=True):
            if parameter.role is Role.LABEL:
                src.append(self._program.label(self._function.target(instruction)))
            elif parameter.role is not Role.TABLE:
                src.append(operands.source(operand, parameter))
            elif isinstance(operand, Immediate) and operand.value in range(256):
                tables.append(operand.value)
            else:
                raise operands.unfit(operand)
        return Step(definition(entry, *tables), dst, src)

    def _nothing(self, instruction: Instruction) -> list[Step]:
        self._operands.expect(instruction, 0)
        return [_NOTHING]

    def _converge(self, instruction: Instruction) -> list[Step]:
        """The machine rejoins lanes where their paths meet, without being told."""
        opens = instruction.opcode == "BSSY"
        barrier = self._operands.expect(instruction, 2 if opens else 1)[0]
        if barrier not in _CONVERGENCE_BARRIERS:
            raise self._operands.unfit(barrier)
        if opens:
            self._function.target(instruction)
        return [_NOTHING]

    def _return(self, instruction: Instruction) -> list[Step]:
        """Goes to whichever instruction after a call the register pair names, or traps."""
        register, origin = self._operands.expect(instruction, 2)
        if origin not in (Immediate(0), Label(self._function.name)):
            raise self._operands.unfit(origin)
        address, program = self._operands.destination(register, Parameter(U64)), self._program
        code = self._function.instructions
        returns = [
            [program.label(index), address, program.constant(code[index].address)]
            for index in range(1, len(code))
            if code[index - 1].opcode == "CALL"
        ]
        return [*(Step(_BRANCH_IF_EQUAL, [], src) for src in returns), Step(TRAP, [], [])]

    def _move_halves(self, instruction: Instruction) -> list[Step]:
        """Compilers write -0 * 0 + c to move a constant through the half-precision pipe."""
        match instruction.operands:
            case (
                result,
                Register("R", 255, "-"),
                Register("R", 255, ""),
                Float() as high,
                Float() as low,
            ) if "NAN" not in high.text + low.text:
                operands = self._operands
                bits = operands.float_bits(high, "e") << 16 | operands.float_bits(low, "e")
                return [Step(move(U32), operands.words(result, 1), [self._program.constant(bits)])]
        raise self._program.error("HFMA2.MMA is supported only as `-RZ, RZ` and two numbers")
