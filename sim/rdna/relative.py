"""Moves whose register numbers have m0 added: how compilers index an array kept in registers."""

from collections.abc import Sequence
from functools import cache, partial

from bittrue.isa.rdna.syntax import Instruction, Name, Register
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import U32, U64, Type, Value, report, select
from bittrue.sim.rdna.operands import SGPR, Operands, Part
from bittrue.sim.rdna.table import SPECIAL, Parameter, Role, UnsupportedError

_BEYOND = "indexes past the kernel's registers"
_WHOLE, _LOW, _HIGH = Part(0, 32), Part(0, 10), Part(16, 10)


@cache
def _read(count: int, word: Type) -> Definition:
    def function(index: Value, *registers: Value) -> Value:
        report(index >= count * word.size // 4, _BEYOND)
        result = registers[0]
        for number in range(1, count):
            result = select(index == number * word.size // 4, registers[number], result)
        return result

    return Definition(function, (U32, *(word,) * count), (word,))


@cache
def _write(count: int, word: Type) -> Definition:
    def function(index: Value, value: Value, *registers: Value) -> Sequence[Value]:
        report(index >= count * word.size // 4, _BEYOND)
        return [select(index == n * word.size // 4, value, old) for n, old in enumerate(registers)]

    return Definition(function, (U32, word, *(word,) * count), (word,) * count)


def _from_here_up(operands: Operands, first: object, parameter: Parameter) -> list[Operand]:
    if not isinstance(first, Register):
        raise UnsupportedError(f"expected a numbered register, found {first}")
    end = max(operands.limits[first.file] - first.count, first.index)
    return [
        operands.register(Register(first.file, index, first.count), *parameter)
        for index in range(first.index, end + 1, first.count)
    ]


def _move(
    kind: Parameter,
    source_index: Part | None,
    destination_index: Part | None,
    operands: Operands,
    instruction: Instruction,
) -> None:
    destination, source = operands.expect(instruction, 2)
    program, m0 = operands.program, operands.source(Name("m0"), SGPR)
    guard = operands.enabled if kind.role is Role.VECTOR else None
    if source_index:
        registers = _from_here_up(operands, source, kind)
        value = (
            program.state("moved") if destination_index else operands.register(destination, *kind)
        )
        sources = [m0.seen_as(source_index), *registers]
        program.emit(_read(len(registers), kind.type), [value], sources, guard)
    else:
        value = operands.source(source, kind._replace(role=Role.ANY) if guard else kind)
    if destination_index:
        registers = _from_here_up(operands, destination, kind)
        sources = [m0.seen_as(destination_index), value, *registers]
        program.emit(_write(len(registers), kind.type), registers, sources, guard)


for unit, word, role in (("v", U32, Role.VECTOR), ("s", U32, Role.SCALAR), ("s", U64, Role.SCALAR)):
    kind = Parameter(word, role)
    SPECIAL[f"{unit}_movrels_b{word.bits}"] = partial(_move, kind, _WHOLE, None)
    SPECIAL[f"{unit}_movreld_b{word.bits}"] = partial(_move, kind, None, _WHOLE)
    if word == U32:
        SPECIAL[f"{unit}_movrelsd_2_b32"] = partial(_move, kind, _LOW, _HIGH)
SPECIAL["v_movrelsd_b32"] = partial(_move, Parameter(U32, Role.VECTOR), _WHOLE, _WHOLE)
