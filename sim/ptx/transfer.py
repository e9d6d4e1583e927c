"""PTX instructions whose operands have a shape of their own: moves, loads, stores and branches."""

import re
from collections.abc import Callable
from functools import cache

from bittrue.isa.ptx import syntax
from bittrue.isa.ptx.syntax import Address, Group, Instruction, Name
from bittrue.sim.operands import Operand
from bittrue.sim.program import BRANCH, EXIT, TRAP, Definition, move
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.table import REGISTER_TYPES, TYPES
from bittrue.sim.values import U32, U64, Type, Value, branch, load, store

# Waves run one after another on one memory, so ordering and cache hints change nothing.
_HINTS = r"weak|volatile|relaxed|mmio|cta|cluster|gpu|sys|cg|cs|L1::no_allocate"
_HINTS += r"|L[12]::evict_(?:normal|first|last)|L1::evict_unchanged"
_QUALIFIERS = {
    "ld": rf"global|const|param|param::entry|acquire|nc|ca|lu|cv|L2::(?:64|128|256)B|{_HINTS}",
    "ldu": "global",
    "st": rf"global|release|wb|wt|{_HINTS}",
}
_MEMORY_TYPES = f"b8 u8 s8 {REGISTER_TYPES}".split()
_MOVE_TYPES = f"pred {REGISTER_TYPES}".replace(" ", "|")
_VECTORS = {"v2": 2, "v4": 4, "v8": 8}
_CASE = Definition(lambda index, case, label: branch(label, index == case), (U32, U32, U64))


@cache
def _pack(whole: Type, count: int) -> Definition:
    part = Type(whole.bits // count)

    def pack(first: Value, *rest: Value) -> Value:
        shifted = (value.to(whole) << part.bits * n for n, value in enumerate(rest, 1))
        return sum(shifted, first.to(whole))

    return Definition(pack, (part,) * count, (whole,))


@cache
def _unpack(whole: Type, count: int) -> Definition:
    part = Type(whole.bits // count)
    return Definition(
        lambda a: [a >> part.bits * n for n in range(count)], (whole,), (part,) * count
    )


@cache
def _load(type: Type, count: int) -> Definition:
    def vector(base: Value, offset: Value) -> list[Value]:
        first = load(base, type, offset, align=type.size * count)
        return [first, *(load(base + offset, type, n * type.size) for n in range(1, count))]

    return Definition(vector, (U64, U64), (type,) * count)


@cache
def _store(type: Type, count: int) -> Definition:
    def vector(base: Value, offset: Value, first: Value, *rest: Value) -> None:
        store(base, first, offset, align=type.size * count)
        for n, value in enumerate(rest, 1):
            store(base + offset, value, n * type.size)

    return Definition(vector, (U64, U64) + (type,) * count)


def operands(scope: Scope, instruction: Instruction, count: int) -> tuple[syntax.Operand, ...]:
    if len(instruction.operands) != count:
        raise scope.program.error(f"expected {count} operands, found {len(instruction.operands)}")
    return instruction.operands


def _elements(operand: syntax.Operand) -> tuple[syntax.Operand, ...]:
    return operand.items if isinstance(operand, Group) and operand.kind == "{" else (operand,)


def _check_modifiers(scope: Scope, instruction: Instruction, allowed: str) -> list[str]:
    name, *modifiers = instruction.opcode.split(".")
    for modifier in modifiers:
        if not re.fullmatch(allowed, modifier):
            raise scope.program.error(f"unknown modifier .{modifier} on {name}")
    return modifiers


def mov(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    modifiers = _check_modifiers(scope, instruction, _MOVE_TYPES)
    if len(modifiers) != 1:
        raise scope.program.error("mov takes exactly one type")
    type = TYPES[modifiers[0]]
    dst, src = map(_elements, operands(scope, instruction, 2))
    if len(dst) == len(src) == 1:
        definition = move(type)
    elif modifiers[0][0] == "b" and len(dst) * len(src) in (2, 4) and 1 in (len(dst), len(src)):
        definition = _unpack(type, len(dst)) if len(src) == 1 else _pack(type, len(src))
    else:
        raise scope.program.error("mov packs or unpacks 2 or 4 elements, and only of a .b type")
    targets = [scope.target(operand, definition.dst[0]) for operand in dst]
    sources = [scope.source(operand, definition.src[0]) for operand in src]
    scope.program.emit(definition, targets, sources, guard)


def cvta(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    """These spaces all lie in the generic one, at the same addresses."""
    modifiers = _check_modifiers(scope, instruction, "to|global|const|param|u64")
    if modifiers[-1:] != ["u64"] or len(modifiers) != 2 + ("to" in modifiers):
        raise scope.program.error("cvta takes a state space and .u64")
    dst, src = operands(scope, instruction, 2)
    scope.program.emit(move(U64), [scope.target(dst, U64)], [scope.source(src, U64)], guard)


_accesses: dict[str, tuple[Type, int, str | None]] = {}


def _access(scope: Scope, instruction: Instruction) -> tuple[Type, int, str | None]:
    """A load's or store's element type, element count and state space."""
    opcode = instruction.opcode
    if opcode not in _accesses:
        allowed = "|".join([_QUALIFIERS[opcode.partition(".")[0]], *_MEMORY_TYPES, *_VECTORS])
        words = [word.partition("::")[0] for word in _check_modifiers(scope, instruction, allowed)]
        types = [TYPES[word] for word in words if word in TYPES]
        counts = [_VECTORS[word] for word in words if word in _VECTORS] or [1]
        spaces = [word for word in words if word in ("global", "const", "param")]
        if len(types) != 1 or len(counts) != 1 or len(spaces) > 1:
            raise scope.program.error(f"unknown combination of modifiers in {opcode}")
        _accesses[opcode] = types[0], counts[0], spaces[0] if spaces else None
    return _accesses[opcode]


def _address(scope: Scope, operand: syntax.Operand, space: str | None) -> list[Operand]:
    program = scope.program
    if not isinstance(operand, Address):
        raise program.error("expected an address in square brackets")
    if operand.base is None:
        return [program.constant(0), program.constant(operand.offset)]
    declared = scope.symbol(operand.base).space
    if space and declared not in ("reg", space):
        raise program.error(f"{operand.base} is in the .{declared} space, not .{space}")
    return [scope.source(Name(operand.base), U64), program.constant(operand.offset)]


def _vector(scope: Scope, operand: syntax.Operand, count: int) -> tuple[syntax.Operand, ...]:
    elements = _elements(operand)
    if len(elements) != count:
        raise scope.program.error(f"expected {count} elements, found {len(elements)}")
    return elements


def ld(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    type, count, space = _access(scope, instruction)
    data, address = operands(scope, instruction, 2)
    dst = [scope.target(item, type, may_be_wider=True) for item in _vector(scope, data, count)]
    scope.program.emit(_load(type, count), dst, _address(scope, address, space), guard)


def st(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    type, count, space = _access(scope, instruction)
    address, data = operands(scope, instruction, 2)
    src = [scope.source(item, type, may_be_wider=True) for item in _vector(scope, data, count)]
    scope.program.emit(_store(type, count), (), _address(scope, address, space) + src, guard)


def _label_name(scope: Scope, operand: syntax.Operand) -> str:
    if not isinstance(operand, Name) or operand.negated or operand.offset:
        raise scope.program.error("expected a label")
    return operand.text


def _code_label(scope: Scope, name: str) -> Operand:
    key, _ = scope.label(name)
    return scope.program.label(key)


def bra(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    _check_modifiers(scope, instruction, "uni")
    (label,) = operands(scope, instruction, 1)
    scope.program.emit(BRANCH, (), [_code_label(scope, _label_name(scope, label))], guard)


def brx(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    program = scope.program
    _check_modifiers(scope, instruction, "idx|uni")
    index, table = operands(scope, instruction, 2)
    _, label = scope.label(_label_name(scope, table))
    if not label.targets:
        raise program.error(f"{label.name} is not a .branchtargets list")
    for case, name in enumerate(label.targets):
        sources = [scope.source(index, U32), program.constant(case), _code_label(scope, name)]
        program.emit(_CASE, (), sources, guard)
    program.emit(TRAP, guard=guard)  # the index is past the list


def stop(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    _check_modifiers(scope, instruction, "uni" if instruction.opcode.startswith("ret") else "")
    operands(scope, instruction, 0)
    scope.program.emit(TRAP if instruction.opcode == "trap" else EXIT, guard=guard)


TRANSFERS: dict[str, Callable[[Scope, Instruction, Operand | None], None]] = {
    "mov": mov,
    "cvta": cvta,
    "ld": ld,
    "ldu": ld,
    "st": st,
    "bra": bra,
    "brx": brx,
    "ret": stop,
    "exit": stop,
    "trap": stop,
}
