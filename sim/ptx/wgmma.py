"""PTX's asynchronous products by a warpgroup, and the check on the registers that they hold."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bittrue.isa.ptx import syntax
from bittrue.isa.ptx.syntax import Address, Function, Group, Instruction, Name
from bittrue.isa.targets import Feature
from bittrue.sim.hazards.accumulators import PendingRegisters
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Program
from bittrue.sim.microcode.values import BOOL, U32, U64
from bittrue.sim.ptx.control import check_modifiers, count_operand
from bittrue.sim.ptx.frames import instructions_in
from bittrue.sim.ptx.matrix import ELEMENTS
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.semantics.matrix import Types
from bittrue.sim.semantics.warpgroup import A_REGISTERS, Product, Warpgroup

_PRODUCT = "wgmma.mma_async."
_SHAPE = r"m64n(\d{1,3})k(\d{1,3})"
_MOST_COLUMNS = 256
# The factors' types, which may be mixed; then the accumulator's types, and the depth.
_FAMILIES = {
    ("f16",): (("f16", "f32"), 16),
    ("bf16",): (("f32",), 16),
    ("tf32",): (("f32",), 8),
    ("e4m3", "e5m2"): (("f16", "f32"), 32),
    ("s8", "u8"): (("s32",), 32),
    ("b1",): (("s32",), 256),
}
_TYPE_NAMES = {"s32", "f32", *(name for family in _FAMILIES for name in family)}


def wgmma(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    scope.need(Feature.WARPGROUP_MMA, instruction)
    warpgroup, opcode = Warpgroup(scope.program), instruction.opcode
    if opcode.startswith(_PRODUCT):
        _multiply(scope, instruction, guard)
    elif opcode == "wgmma.wait_group.sync.aligned":
        warpgroup.wait(count_operand(scope, instruction), guard)
    elif opcode in ("wgmma.fence.sync.aligned", "wgmma.commit_group.sync.aligned"):
        scope.operands(instruction, 0)
        (warpgroup.fence if "fence" in opcode else warpgroup.commit)(guard)
    else:
        raise scope.program.unsupported(f"unknown combination of modifiers in {opcode}")


def _shape(scope: Scope, instruction: Instruction) -> tuple[Types, int]:
    """Return a product's types, and how many columns it has."""
    allowed = f"mma_async|sync|aligned|satfinite|and|popc|{_SHAPE}|{'|'.join(_TYPE_NAMES)}"
    names = [word for word in check_modifiers(scope, instruction, allowed) if word in _TYPE_NAMES]
    if len(names) == 3 and (shape := re.search(_SHAPE, instruction.opcode)):
        columns, (d, a, b) = int(shape[1]), names
        for factors, (sums, depth) in _FAMILIES.items():
            fits = int(shape[2]) == depth and columns in range(8, _MOST_COLUMNS + 1, 8)
            if fits and {a, b} <= {*factors} and d in sums:
                return Types(*(ELEMENTS[name] for name in (d, a, b, d))), columns
    raise scope.program.unsupported(f"unknown combination of modifiers in {instruction.opcode}")


def _multiply(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    program, (types, columns) = scope.program, _shape(scope, instruction)
    in_registers = len(instruction.operands) > 1 and isinstance(instruction.operands[1], Group)
    sign_count = 2 * types.a.floating
    layout_count = 2 - in_registers if types.a.bits == 16 else 0
    d, a, b, adds, *literals = scope.operands(instruction, 4 + sign_count + layout_count)
    signs, layouts = literals[:sign_count], literals[sign_count:]
    if any(sign not in (1, -1, U64.mask) for sign in signs) or not {*layouts} <= {0, 1}:
        raise program.error("expected scales of 1 or -1, and transpositions of 0 or 1")
    *_, transposed_a, transposed_b = 0, 0, *layouts
    negated, saturating = signs.count(1) == 1, ".satfinite" in instruction.opcode
    product = Product(types, bool(transposed_a), bool(transposed_b), negated, saturating)
    sums, a_parts = scope.elements(d), scope.elements(a)
    for parts, count in ((sums, columns // 8 * product.registers), (a_parts, A_REGISTERS)):
        if len(parts) != count and (parts is sums or in_registers):
            raise program.error(f"expected {count} elements, found {len(parts)}")
    left = [scope.source(each, U32 if in_registers else U64) for each in a_parts]
    totals = [scope.target(each, U32) for each in sums]
    factors = left, scope.source(b, U64)
    Warpgroup(program).multiply(product, totals, factors, totals, scope.source(adds, BOOL), guard)


class _Register(NamedTuple):
    function: str
    name: str

    def __str__(self) -> str:
        return self.name


def _names(operands: Iterable[syntax.Operand]) -> Iterator[str]:
    for operand in operands:
        if isinstance(operand, Group):
            yield from _names(operand.items)
        elif isinstance(operand, Name):
            yield operand.text
        elif isinstance(operand, Address) and operand.base:
            yield operand.base


class Accumulators:
    """Watches one function's use of the registers of its products.

    Compilers leave moves of them among the products, for ptxas to remove. So a move is no use of a
    result, but passes it on.
    """

    def __init__(self, program: Program, function: Function) -> None:
        warpgroup = Warpgroup(program)
        self._pending = PendingRegisters(program, warpgroup.closed, warpgroup.done)
        self._function, self._results, self._factors = function.name, set[str](), set[str]()
        moved_to = defaultdict[str, list[str]](list)
        for each in instructions_in(function.body):
            if each.opcode.startswith(_PRODUCT):
                self._results.update(_names(each.operands[:1]))
                self._factors.update(self._fragment(each))
            elif each.opcode.startswith("mov."):
                for source in _names(each.operands[1:]):
                    moved_to[source] += _names(each.operands[:1])
        self._accumulators, unfollowed = frozenset(self._results), list(self._results)
        while unfollowed:
            copies = {*moved_to[unfollowed.pop()]} - self._results
            self._results |= copies
            unfollowed += copies

    def _fragment(self, product: Instruction) -> list[str]:
        return list(_names(each for each in product.operands[1:2] if isinstance(each, Group)))

    def _among(self, names: Iterable[str], wanted: Iterable[str]) -> list[_Register]:
        return [_Register(self._function, name) for name in names if name in wanted]

    def before(self, instruction: Instruction, guard: Operand | None) -> None:
        pending, operands = self._pending, instruction.operands
        writes = bool(operands) and not isinstance(operands[0], Address)
        written, read = list(_names(operands[:writes])), list(_names(operands[writes:]))
        results, used = self._among(written, self._results), self._among(read, self._results)
        if instruction.opcode.startswith("mov."):
            if results:
                pending.copy(results, used, guard)
            return
        for register in used:
            pending.check(register, "reads", guard, written=True)
        if instruction.opcode.startswith(_PRODUCT):
            if results:
                pending.take(results, instruction.line, guard, written=True)
            if fragment := self._among(self._fragment(instruction), self._factors):
                pending.take(fragment, instruction.line, guard, written=False)
            return
        for register in self._among(written, self._accumulators):
            pending.check(register, "overwrites", guard, written=True)
        for register in self._among(written, self._factors):
            pending.check(register, "overwrites", guard, written=False)
        if results:
            pending.copy(results, [], guard)
