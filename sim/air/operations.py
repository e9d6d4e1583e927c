"""Decodes the instructions that compute a value, on scalars, vectors and structs."""

from collections.abc import Callable, Sequence

from bittrue.isa.air import syntax
from bittrue.isa.air.syntax import Constant, Instruction, Local
from bittrue.sim.air import float_operations, instructions, memory
from bittrue.sim.air.instructions import machine_type
from bittrue.sim.air.scope import Scope, element, known
from bittrue.sim.microcode.operands import Operand


def _binary(scope: Scope, instruction: Instruction) -> None:
    scope.each(instruction, instructions.binary(instruction.opcode, element(instruction.type).bits))


def _shift(scope: Scope, instruction: Instruction) -> None:
    bits, count = element(instruction.type).bits, instruction.operands[1]
    counts = [None] if isinstance(count, Local) else scope.context.variables.numbers(count)
    if all(n is not None and n < bits for n in counts):
        _binary(scope, instruction)
        return
    definition = instructions.shift_or_poison(instruction.opcode, bits)
    poison = scope.program.register("poison")
    columns = map(scope.values, instruction.operands)
    for result, *sources in zip(scope.results(instruction), *columns, strict=True):
        scope.program.emit(definition, [result], [*sources, poison])


def _float(scope: Scope, instruction: Instruction) -> None:
    type = machine_type(element(instruction.type))
    scope.each(instruction, float_operations.arithmetic(instruction.opcode, type, scope.flush))


def _compare(scope: Scope, instruction: Instruction) -> None:
    predicate, type = instruction.flags[-1], element(instruction.operands[0].type)
    if instruction.opcode == "icmp":
        scope.each(instruction, instructions.compare(predicate, type.bits))
    else:
        scope.each(
            instruction, float_operations.compare(predicate, machine_type(type), scope.flush)
        )


def _convert(scope: Scope, instruction: Instruction) -> None:
    signed = _CONVERSIONS[instruction.opcode]
    source = machine_type(element(instruction.operands[0].type), signed)
    target = machine_type(element(instruction.type), signed)
    scope.each(instruction, float_operations.convert(source, target, scope.flush))


def _reinterpret(scope: Scope, instruction: Instruction) -> None:
    results, sources = scope.results(instruction), scope.sources(instruction.operands)
    before, after = element(instruction.operands[0].type), element(instruction.type)
    scope.program.emit(
        instructions.regroup(len(sources), before.bits, after.bits), results, sources
    )
    scope.derive_pointer(instruction)


def _select(scope: Scope, instruction: Instruction) -> None:
    type = instruction.type
    scope.each(
        instruction, instructions.choose(type.bits if isinstance(type, syntax.Number) else 64)
    )


def _freeze(scope: Scope, instruction: Instruction) -> None:
    scope.each(instruction, instructions.FREEZE)


def _assign(scope: Scope, instruction: Instruction, values: Sequence[Operand]) -> None:
    scope.program.emit(instructions.copy(len(values)), scope.results(instruction), values)


def _vector_element(scope: Scope, instruction: Instruction) -> None:
    vector, *inserted, index = instruction.operands
    elements, new = scope.values(vector), scope.sources(inserted)
    if isinstance(index, Constant) and index.value is not None and index.value < len(elements):
        before, after = elements[: index.value], elements[index.value + 1 :]
        _assign(scope, instruction, before + new + after if new else [elements[index.value]])
        return
    form = instructions.insert_element if new else instructions.extract_element
    other = new or [scope.program.register("undef")]
    sources = [*scope.values(index), *other, *elements]
    definition = form(element(index.type).bits, len(elements))
    scope.program.emit(definition, scope.results(instruction), sources)


def _shuffle(scope: Scope, instruction: Instruction) -> None:
    elements, undefined = scope.sources(instruction.operands[:2]), scope.program.register("undef")
    mask = scope.context.variables.numbers(instruction.operands[2])
    _assign(scope, instruction, [undefined if n is None else elements[n] for n in mask])


def _member(scope: Scope, instruction: Instruction) -> None:
    inserts = instruction.opcode == "insertvalue"
    whole = instruction.operands[0]
    values, type, start = scope.values(whole), whole.type, 0
    for position in range(1 + inserts, len(instruction.operands)):
        *before, (_, type) = type.members[: known(instruction, position, "an index") + 1]
        start += sum(len(member.leaves) for _, member in before)
    end = start + len(type.leaves)
    if inserts:
        values = values[:start] + scope.values(instruction.operands[1]) + values[end:]
    _assign(scope, instruction, values if inserts else values[start:end])


# Whether each reads or makes signed integers.
_CONVERSIONS = {
    **dict.fromkeys(["trunc", "zext", "ptrtoint", "inttoptr"], False),
    **dict.fromkeys(["fptrunc", "fpext", "fptoui", "uitofp"], False),
    **dict.fromkeys(["sext", "fptosi", "sitofp"], True),
}

HANDLERS: dict[str, Callable[[Scope, Instruction], None]] = {
    **dict.fromkeys(instructions.BINARY, _binary),
    **dict.fromkeys(["shl", "lshr", "ashr"], _shift),
    **dict.fromkeys(float_operations.ARITHMETIC, _float),
    **dict.fromkeys(["icmp", "fcmp"], _compare),
    **dict.fromkeys(_CONVERSIONS, _convert),
    **dict.fromkeys(["bitcast", "addrspacecast"], _reinterpret),
    **dict.fromkeys(["extractelement", "insertelement"], _vector_element),
    **dict.fromkeys(["extractvalue", "insertvalue"], _member),
    **dict.fromkeys(["load", "store"], memory.access),
    "select": _select,
    "freeze": _freeze,
    "shufflevector": _shuffle,
    "getelementptr": memory.advance,
    "alloca": memory.allocate,
}
