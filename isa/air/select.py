"""Prints a kernel as Apple AIR: LLVM IR in SSA form.

No arithmetic carries `nsw` or `nuw`, so sums wrap and nothing becomes poison.
"""

from collections.abc import Sequence
from itertools import count

from bittrue.isa import ir
from bittrue.isa.air.module import BUILTINS, ELEMENTS, module, pointer_type
from bittrue.isa.ir import Element, Op, Operand, Var
from bittrue.isa.listing import Listing

BINARY = {
    Op.ADD: "add",
    Op.SUB: "sub",
    Op.MUL: "mul",
    Op.AND: "and",
    Op.OR: "or",
    Op.XOR: "xor",
    Op.SHIFT_LEFT: "shl",
    Op.SHIFT_RIGHT: "ashr",
    Op.SHIFT_RIGHT_UNSIGNED: "lshr",
    Op.EQUAL: "icmp eq",
    Op.NOT_EQUAL: "icmp ne",
    Op.LESS: "icmp slt",
    Op.LESS_EQUAL: "icmp sle",
    Op.LESS_UNSIGNED: "icmp ult",
}
INTRINSICS = {
    Op.MUL_HIGH: "air.mul_hi.s.i32",
    Op.MUL_HIGH_UNSIGNED: "air.mul_hi.u.i32",
    Op.MIN: "air.min.s.i32",
    Op.MAX: "air.max.s.i32",
}


def emit(kernel: ir.Kernel) -> Listing:
    selector = _Selector()
    selector.select(kernel.body)
    return Listing("kernel.ll", module(kernel, selector.lines, selector.intrinsics))


class _Selector:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.intrinsics: set[str] = set()
        self._values: dict[Var, str] = {}  # what each variable holds at the point being printed
        self._block = "entry"
        self._numbers = count()

    def select(self, body: Sequence[ir.Statement]) -> None:
        for statement in body:
            match statement:
                case ir.Compute(result, op, sources):
                    self._values[result] = self._compute(op, *map(self._value, sources))
                case ir.Load():
                    self._load(statement)
                case ir.Store():
                    self._store(statement)
                case ir.When():
                    self._when(statement)
                case ir.Loop():
                    self._loop(statement)

    def _compute(self, op: Op, *sources: str) -> str:
        match op:
            case Op.THREAD | Op.BLOCK:
                return f"%{BUILTINS[op]}"
            case Op.MOV:
                return sources[0]
            case Op.MAC:
                return self._compute(Op.ADD, self._compute(Op.MUL, *sources[:2]), sources[2])
            case Op.SELECT:
                return self._define("select i1 {}, i32 {}, i32 {}".format(*sources))
            case Op.FUNNEL:
                high, low, places = map(self._widen, sources)
                upper = self._define(f"shl i64 {high}, 32")
                both = self._define(f"or i64 {upper}, {low}")
                shifted = self._define(f"lshr i64 {both}, {places}")
                return self._define(f"trunc i64 {shifted} to i32")
        a, b = sources
        if op in INTRINSICS:
            self.intrinsics.add(INTRINSICS[op])
            return self._define(f"call i32 @{INTRINSICS[op]}(i32 {a}, i32 {b})")
        return self._define(f"{BINARY[op]} i32 {a}, {b}")

    def _load(self, load: ir.Load) -> None:
        array, element = load.array, ELEMENTS[load.array.element]
        first = self._address(array, load.index)
        for result, offset in zip(load.results, load.offsets, strict=True):
            pointer = self._advance(array, first, str(offset)) if offset else first
            value = self._define(f"load {element}, {_access(array, pointer)}")
            if array.element is not Element.INT32:
                value = self._define(f"sext {element} {value} to i32")
            self._values[result] = value

    def _store(self, store: ir.Store) -> None:
        array, element = store.array, ELEMENTS[store.array.element]
        pointer, value = self._address(array, store.index), self._value(store.value)
        if array.element is not Element.INT32:
            value = self._define(f"trunc i32 {value} to {element}")
        self.lines.append(f"  store {element} {value}, {_access(array, pointer)}")

    def _when(self, when: ir.When) -> None:
        number = next(self._numbers)
        taken, join = f"when.{number}", f"join.{number}"
        skipping, before = self._block, self._changed_by(when.body)
        self._enter(taken, f"br i1 {self._value(when.condition)}, label %{taken}, label %{join}")
        self.select(when.body)
        finishing = self._block
        self._enter(join, f"br label %{join}")
        for var, old in before.items():
            self._values[var] = self._define(_phi(old, skipping, self._values[var], finishing))

    def _loop(self, loop: ir.Loop) -> None:
        number = next(self._numbers)
        head, done = f"loop.{number}", f"done.{number}"
        entering, initial = self._block, {loop.counter: "0", **self._changed_by(loop.body)}
        self._enter(head, f"br label %{head}")
        phis_go_at = len(self.lines)
        phis = {var: f"%{var.name}.{number}" for var in initial}
        self._values |= phis
        self.select(loop.body)
        self._values[loop.counter] = self._compute(Op.ADD, phis[loop.counter], str(loop.step))
        again = self._compute(Op.LESS, self._values[loop.counter], str(loop.stop))
        self.lines[phis_go_at:phis_go_at] = [
            f"  {name} = {_phi(initial[var], entering, self._values[var], self._block)}"
            for var, name in phis.items()
        ]
        self._enter(done, f"br i1 {again}, label %{head}, label %{done}")

    def _changed_by(self, body: Sequence[ir.Statement]) -> dict[Var, str]:
        """The present values of the variables that `body` assigns."""
        assigned = (s.result for s in ir.walk(body) if isinstance(s, ir.Compute))
        return {var: self._values[var] for var in assigned if var in self._values}

    def _enter(self, block: str, branch: str) -> None:
        self.lines += [f"  {branch}", f"{block}:"]
        self._block = block

    def _address(self, array: ir.Array, index: Operand) -> str:
        return self._advance(array, f"%{array.name}", self._widen(self._value(index)))

    def _advance(self, array: ir.Array, pointer: str, elements: str) -> str:
        base = f"{ELEMENTS[array.element]}, {pointer_type(array)} {pointer}"
        return self._define(f"getelementptr inbounds {base}, i64 {elements}")

    def _widen(self, value: str) -> str:
        return self._define(f"zext i32 {value} to i64")

    def _value(self, operand: Operand) -> str:
        return str(operand) if isinstance(operand, int) else self._values[operand]

    def _define(self, instruction: str) -> str:
        name = f"%v.{next(self._numbers)}"
        self.lines.append(f"  {name} = {instruction}")
        return name


def _access(array: ir.Array, pointer: str) -> str:
    return f"{pointer_type(array)} {pointer}, align {array.element.size}"


def _phi(first: str, first_block: str, second: str, second_block: str) -> str:
    return f"phi i32 [ {first}, %{first_block} ], [ {second}, %{second_block} ]"
