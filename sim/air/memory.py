"""Loads, stores, allocas and block copies. Every pointer is a generic address."""

import math
import operator
from collections.abc import Callable
from functools import cache

from bittrue.isa.air import syntax
from bittrue.isa.air.syntax import Constant, Instruction, Pointer, Space, Vector
from bittrue.sim.air.instructions import element_offset, element_pointer, machine_type
from bittrue.sim.air.scope import Scope, expect, known, unsupported
from bittrue.sim.microcode.microops import Flag
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import BRANCH, Definition, Program, move
from bittrue.sim.microcode.values import BOOL, U8, U64, Type, Value, load, select, store
from bittrue.sim.semantics.spaces import LOCAL

Layout = tuple[tuple[int, int], ...]  # each number's offset in bytes, and its bits


def _parts(offset: int, type: Type, alignment: int) -> list[tuple[int, Type, int]]:
    """The accesses that make up one number: their offsets, types and alignments."""
    if type.size in (1, 2, 4, 8):
        return [(offset, type, math.gcd(offset, alignment))]
    return [(at, U8, math.gcd(at, alignment)) for at in range(offset, offset + type.size)]


@cache
def _load(layout: Layout, alignment: int) -> Definition:
    def read(address: Value, offset: int, type: Type) -> Value:
        first, *rest = (
            load(address, part, at, align).to(type)
            for at, part, align in _parts(offset, type, alignment)
        )
        for position, byte in enumerate(rest, 1):
            first |= byte << (8 * position)
        return first

    return Definition(
        lambda address: [read(address, offset, Type(bits)) for offset, bits in layout],
        src=(U64,),
        dst=tuple(Type(bits) for _, bits in layout),
    )


@cache
def _store(layout: Layout, alignment: int) -> Definition:
    def write(*operands: Value) -> None:
        *values, address = operands
        for (offset, _), value in zip(layout, values, strict=True):
            for at, part, align in _parts(offset, value.type, alignment):
                piece = value >> (8 * (at - offset)) if at > offset else value
                store(address, piece.to(part), at, align)

    return Definition(write, src=(*(Type(bits) for _, bits in layout), U64))


def _layout(instruction: Instruction, type: syntax.Type) -> Layout:
    if isinstance(type, syntax.Number):
        return ((0, type.bits),)
    if isinstance(type, Vector) and type.element.bits != 8 * type.element.size:
        raise instruction.error(f"unsupported type {type} in memory")
    return tuple(
        (start + offset, bits)
        for start, member in type.members
        for offset, bits in _layout(instruction, member)
    )


def check_writable(scope: Scope, instruction: Instruction, pointer: syntax.Operand) -> None:
    assert isinstance(pointer.type, Pointer)
    in_constructor = scope.callers[0] != scope.context.kernel.name
    if pointer.type.space == Space.CONSTANT and not in_constructor:
        raise instruction.error("a store to address space 2 (constant)")
    if buffer := scope.context.read_only.get(scope.values(pointer)[0].rows):
        raise instruction.error(f"a store to {buffer}, which its metadata marks air.read")


def access(scope: Scope, instruction: Instruction) -> None:
    sources, type = scope.sources(instruction.operands), instruction.type
    results, definition = [], _store
    if instruction.opcode == "load":
        results, definition = scope.results(instruction), _load
    else:
        type = instruction.operands[0].type
        check_writable(scope, instruction, instruction.operands[1])
    program, first = scope.program, scope.program.step
    program.emit(definition(_layout(instruction, type), instruction.alignment), results, sources)
    if "volatile" in instruction.flags:
        program.mark(first, loads=Flag.VOLATILE, stores=Flag.VOLATILE | Flag.STRONG)


def advance(scope: Scope, instruction: Instruction) -> None:
    assert instruction.indexed is not None
    base, *indices = instruction.operands
    offset, terms, variable = element_offset(instruction.indexed, indices)
    sources = [*scope.sources([base, *variable]), scope.program.constant(offset)]
    scope.program.emit(element_pointer(terms, bool(offset)), scope.results(instruction), sources)
    scope.derive_pointer(instruction)


def allocate(scope: Scope, instruction: Instruction) -> None:
    assert instruction.indexed is not None
    program = scope.program
    count = known(instruction, 0, "the size of an alloca") if instruction.operands else 1
    size, name = count * instruction.indexed.size, f"thread variable {instruction.result}"
    address = LOCAL + program.memory.add_local(name, size, instruction.alignment)
    program.emit(move(U64), scope.results(instruction), [program.constant(address)])


_LESS = Definition(operator.lt, src=(U64, U64), dst=(BOOL,))


def repeat(program: Program, start: Operand, end: Operand, body: Callable[[Operand], None]) -> None:
    """A loop inside one instruction. The body is given the index, and must advance it."""
    index, more = program.state("index"), program.state("more")
    top, test = ("top", program.step), ("test", program.step)
    program.emit(move(U64), [index], [start])
    program.emit(BRANCH, [], [program.label(test)])
    program.place(top)
    body(index)
    program.place(test)
    program.emit(_LESS, [more], [index, end])
    program.emit(BRANCH, [], [program.label(top)], more)


@cache
def _transfer(size: int, fills: bool) -> Definition:
    type = Type(8 * size)

    def step(index: Value, to: Value, source: Value, length: Value) -> Value:
        if fills:
            store(to, source.to(U8).to(type) * (type.max // 255), index, 1)
        else:  # from the far end, where an overlap would otherwise destroy the source
            at = select((source < to) & (to - source < length), length - size - index, index)
            store(to, load(source, type, at, 1), at, 1)
        return index + size

    return Definition(step, src=(U64,) * 4, dst=(U64,))


def copy_bytes(program: Program, to: Operand, source: Operand, length: int) -> None:
    _move_block(
        program, _transfer(math.gcd(length, 8), False), to, source, program.constant(length)
    )


def _move_block(program: Program, step: Definition, *operands: Operand) -> None:
    repeat(
        program,
        program.constant(0),
        operands[-1],
        lambda index: program.emit(step, [index], [index, *operands]),
    )


def block(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    fills = stem.startswith("llvm.memset")
    if len(suffixes) != 3 - fills or suffixes[-1] not in ("i32", "i64"):
        raise unsupported(call)
    to, source = pointer_to(call, suffixes[0]), "i8" if fills else pointer_to(call, suffixes[1])
    expect(call, f"void ({to}, {source}, {suffixes[-1]}, i1)")
    check_writable(scope, call, call.operands[0])
    program, length, count = scope.program, call.operands[2], scope.program.state("length")
    *pointers, given = scope.sources(call.operands[:3])
    program.emit(move(machine_type(length.type)), [count], [given])
    size = math.gcd(length.value or 0, 8) if isinstance(length, Constant) else 1
    _move_block(program, _transfer(size, fills), *pointers, count)


def pointer_to(call: Instruction, suffix: str) -> Pointer:
    """The type that a suffix such as p3i8 stands for."""
    if suffix[:2] not in ("p0", "p1", "p2", "p3"):
        raise unsupported(call)
    return Pointer(64, int(suffix[1]))
