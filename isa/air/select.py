"""Print a kernel as Apple AIR: LLVM IR in SSA form.

No arithmetic carries `nsw` or `nuw`, so sums wrap and nothing becomes poison, and no float
operation carries a fast-math flag.

Two forms are avoided, which JuliaGPU's GPUCompiler.jl reports that Apple's back end mishandles:
`llvm.vector.reduce`, and a byte address that is taken from another byte address.
"""

import struct
from collections.abc import Sequence
from itertools import count

from bittrue.errors import InputError
from bittrue.isa import ir
from bittrue.isa.air.module import BUILTINS, ELEMENTS, EVENT, module, pointer_type, shared_type
from bittrue.isa.ir import Element, Op, Operand, Type, Var
from bittrue.isa.listing import Listing
from bittrue.isa.targets import GpuTarget

TYPES = {Type.WORD: "i32", Type.PREDICATE: "i1", Type.FLOAT: "float"}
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
    Op.FLOAT_ADD: "fadd",
    Op.FLOAT_MUL: "fmul",
}
INTRINSICS = {
    Op.MUL_HIGH: "air.mul_hi.s.i32",
    Op.MUL_HIGH_UNSIGNED: "air.mul_hi.u.i32",
    Op.MIN: "air.min.s.i32",
    Op.MAX: "air.max.s.i32",
    Op.FLOAT_FMA: "air.fma.f32",
    Op.FLOAT_MAX: "air.fmax.f32",
}
PURE, CONVERGENT = "nounwind readnone", "convergent nounwind"


def emit(kernel: ir.Kernel, target: GpuTarget) -> Listing:
    for array in kernel.arrays + kernel.shared:
        if array.element not in ELEMENTS:
            raise InputError(f"AIR kernels have no {array.element.name.lower()} buffers")
    selector = _Selector()
    selector.select(kernel.body)
    body = selector.allocations + selector.lines
    return Listing("kernel.ll", module(kernel, body, selector.callees))


class _Selector:
    def __init__(self) -> None:
        self.allocations: list[str] = []  # these open the entry block
        self.lines: list[str] = []
        self.callees: set[str] = set()
        self._values: dict[Var, str] = {}  # what each variable holds at the point being printed
        self._partial: dict[Var, str] = {}  # a vector whose lanes are yet to be added to that
        self._bytes: dict[str, str] = {}  # the words that this block has already taken apart
        self._events: list[str] = []  # of the copies not yet waited for
        self._block = "entry"
        self._numbers = count()

    def select(self, body: Sequence[ir.Statement]) -> None:
        for statement in body:
            match statement:
                case ir.Compute(result, Op.DOT4, (a, b, total)):
                    self._dot(result, a, b, total)
                case ir.Compute(result, op, sources):
                    kind = Type.FLOAT if result.type is Type.FLOAT else Type.WORD
                    values = (self._value(source, kind) for source in sources)
                    self._values[result] = self._compute(op, *values, kind=TYPES[kind])
                    self._partial.pop(result, None)
                case ir.Load():
                    self._load(statement)
                case ir.Store():
                    self._store(statement)
                case ir.LoadWords():
                    self._load_words(statement)
                case ir.StoreWords():
                    self._store_words(statement)
                case ir.Barrier():  # for threadgroup memory, across the threadgroup
                    self._call("void", "air.wg.barrier", [("i32", 2), ("i32", 1)], CONVERGENT)
                case ir.Intrinsic("async_copy_2d"):
                    self._copy(statement)
                case ir.Intrinsic("wait_events"):
                    self._wait()
                case ir.Intrinsic(name):
                    raise InputError(f"AIR has no {name} instruction")
                case ir.When():
                    self._when(statement)
                case ir.Loop():
                    self._loop(statement)

    def _compute(self, op: Op, *sources: str, kind: str = "i32") -> str:
        match op:
            case Op.THREAD | Op.BLOCK:
                return f"%{BUILTINS[op]}"
            case Op.MOV:
                return sources[0]
            case Op.MAC:
                return self._compute(Op.ADD, self._compute(Op.MUL, *sources[:2]), sources[2])
            case Op.SELECT:
                test, a, b = sources
                return self._define(f"select i1 {test}, {kind} {a}, {kind} {b}")
            case Op.FUNNEL:
                high, low, places = map(self._widen, sources)
                upper = self._define(f"shl i64 {high}, 32")
                both = self._define(f"or i64 {upper}, {low}")
                shifted = self._define(f"lshr i64 {both}, {places}")
                return self._define(f"trunc i64 {shifted} to i32")
        if op in INTRINSICS:
            return self._call(kind, INTRINSICS[op], [(kind, source) for source in sources])
        return self._define(f"{BINARY[op]} {kind} {', '.join(sources)}")

    def _dot(self, result: Var, a: Operand, b: Operand, total: Operand) -> None:
        """Sum a run of dot products as vectors, so that the lanes are added up only once."""
        x, y = (self._signed_bytes(self._value(word)) for word in (a, b))
        products = self._define(f"mul <4 x i32> {x}, {y}")
        if total is result and result in self._partial:
            products = self._define(f"add <4 x i32> {self._partial[result]}, {products}")
        else:
            self._values[result] = self._value(total)
        self._partial[result] = products

    def _add_lanes(self, *variables: Var) -> None:
        for var in variables:
            vector = self._partial.pop(var)
            for n in range(4):
                lane = self._define(f"extractelement <4 x i32> {vector}, i32 {n}")
                self._values[var] = self._compute(Op.ADD, self._values[var], lane)

    def _select_block(self, body: Sequence[ir.Statement]) -> None:
        self.select(body)
        self._add_lanes(*self._partial)

    def _signed_bytes(self, word: str) -> str:
        if word not in self._bytes:
            packed = "<4 x i8>", self._define(f"bitcast i32 {word} to <4 x i8>")
            self._bytes[word] = self._call("<4 x i32>", "air.convert.s.v4i32.s.v4i8", [packed])
        return self._bytes[word]

    def _load(self, load: ir.Load) -> None:
        array, element = load.array, ELEMENTS[load.array.element]
        index = self._widen(self._value(load.index))
        for result, offset in zip(load.results, load.offsets, strict=True):
            pointer = self._element(array, index, offset)
            value = self._define(f"load {element}, {_access(array, pointer)}")
            if array.element in (Element.INT8, Element.INT16):
                value = self._define(f"sext {element} {value} to i32")
            self._values[result] = value

    def _store(self, store: ir.Store) -> None:
        array, element = store.array, ELEMENTS[store.array.element]
        pointer = self._address(array, store.index)
        value = self._value(store.value, array.element.type)
        if array.element in (Element.INT8, Element.INT16):
            value = self._define(f"trunc i32 {value} to {element}")
        self.lines.append(f"  store {element} {value}, {_access(array, pointer)}")

    def _load_words(self, load: ir.LoadWords) -> None:
        kind, access = self._words(load, len(load.results))
        values = [self._define(f"load {kind}, {access}")]
        if len(load.results) > 1:
            whole = f"{kind} {values[0]}"
            values = [
                self._define(f"extractelement {whole}, i32 {n}") for n in range(len(load.results))
            ]
        self._values.update(zip(load.results, values, strict=True))

    def _store_words(self, store: ir.StoreWords) -> None:
        kind, access = self._words(store, len(store.values))
        words = [self._value(value) for value in store.values]
        value = self._vector("i32", words) if len(words) > 1 else words[0]
        self.lines.append(f"  store {kind} {value}, {access}")

    def _words(self, at: ir.LoadWords | ir.StoreWords, length: int) -> tuple[str, str]:
        """Return the type that holds the words, and the operands that reach them."""
        kind = f"<{length} x i32>" if length > 1 else "i32"
        typed, pointer = self._cast(at.array, self._address(at.array, at.index, at.offset), kind)
        return kind, f"{typed} {pointer}, align {4 * length}"

    def _copy(self, copy: ir.Intrinsic) -> None:
        """Start to fill a shared tile from a matrix of words, with zeros outside the matrix.

        The sources are the index at which the matrix starts, then three pairs of (columns, rows):
        the tile's size, the matrix's size, and the signed place of the tile in the matrix.
        """
        start, *sizes, x, y = copy.sources
        arguments: list[tuple[str, object]] = [("i64", 4), ("i64", 4)]
        sides = zip(copy.arrays, (0, start), (sizes[:2], sizes[2:]), strict=True)
        for array, index, (columns, rows) in sides:
            arguments += [self._cast(array, self._address(array, index), "i8")]
            arguments += [("i64", columns), ("i64", 1)]
            arguments += [("<2 x i64>", f"<i64 {columns}, i64 {rows}>")]
        place = [self._define(f"sext i32 {self._value(at)} to i64") for at in (x, y)]
        arguments += [("<2 x i64>", self._vector("i64", place)), ("i32", 0)]
        name = "air.simdgroup_async_copy_2d.p3i8.p1i8"
        self._events.append(self._call(f"{EVENT}*", name, arguments, CONVERGENT))

    def _wait(self) -> None:
        """Wait for every copy since the last wait, all of which are in this block."""
        events, kind = f"%events.{next(self._numbers)}", f"[{len(self._events)} x {EVENT}*]"
        self.allocations.append(f"  {events} = alloca {kind}, align 8")
        slots = [
            self._define(f"getelementptr inbounds {kind}, {kind}* {events}, i64 0, i64 {n}")
            for n in range(len(self._events))
        ]
        for event, slot in zip(self._events, slots, strict=True):
            self.lines.append(f"  store {EVENT}* {event}, {EVENT}** {slot}, align 8")
        arguments = [("i32", len(slots)), (f"{EVENT}**", slots[0])]
        self._call("void", "air.wait_simdgroup_events", arguments, CONVERGENT)
        self._events = []

    def _when(self, when: ir.When) -> None:
        self._add_lanes(*self._partial)
        number = next(self._numbers)
        taken, join = f"when.{number}", f"join.{number}"
        skipping, before = self._block, self._changed_by(when.body)
        self._enter(taken, f"br i1 {self._value(when.condition)}, label %{taken}, label %{join}")
        self._select_block(when.body)
        finishing = self._block
        self._enter(join, f"br label %{join}")
        for var, old in before.items():
            merged = _phi(var, old, skipping, self._values[var], finishing)
            self._values[var] = self._define(merged)

    def _loop(self, loop: ir.Loop) -> None:
        self._add_lanes(*self._partial)
        number = next(self._numbers)
        head, done = f"loop.{number}", f"done.{number}"
        entering, initial = self._block, {loop.counter: "0", **self._changed_by(loop.body)}
        self._enter(head, f"br label %{head}")
        phis_go_at = len(self.lines)
        phis = {var: f"%{var.name}.{number}" for var in initial}
        self._values |= phis
        self._select_block(loop.body)
        self._values[loop.counter] = self._compute(Op.ADD, phis[loop.counter], str(loop.step))
        again = self._compute(Op.LESS, self._values[loop.counter], str(loop.stop))
        self.lines[phis_go_at:phis_go_at] = [
            f"  {name} = {_phi(var, initial[var], entering, self._values[var], self._block)}"
            for var, name in phis.items()
        ]
        self._enter(done, f"br i1 {again}, label %{head}, label %{done}")

    def _changed_by(self, body: Sequence[ir.Statement]) -> dict[Var, str]:
        """Return the present values of the variables that `body` assigns."""
        assigned = (s.result for s in ir.walk(body) if isinstance(s, ir.Compute))
        return {var: self._values[var] for var in assigned if var in self._values}

    def _enter(self, block: str, branch: str) -> None:
        self.lines += [f"  {branch}", f"{block}:"]
        self._block, self._bytes = block, {}

    def _address(self, array: ir.Array, index: Operand, offset: int = 0) -> str:
        return self._element(array, self._widen(self._value(index)), offset)

    def _element(self, array: ir.Array, index: str, offset: int) -> str:
        """Compute an element's address from the start of its array, in one step."""
        elements = self._define(f"add i64 {index}, {offset}") if offset else index
        if not array.shared_bytes:
            base = f"{ELEMENTS[array.element]}, {pointer_type(array)} %{array.name}"
            return self._define(f"getelementptr inbounds {base}, i64 {elements}")
        whole = shared_type(array)
        base = f"{whole}, {pointer_type(array, whole)} @{array.name}"
        return self._define(f"getelementptr inbounds {base}, i64 0, i64 {elements}")

    def _cast(self, array: ir.Array, pointer: str, pointee: str) -> tuple[str, str]:
        old, new = pointer_type(array), pointer_type(array, pointee)
        return new, pointer if old == new else self._define(f"bitcast {old} {pointer} to {new}")

    def _vector(self, element: str, values: Sequence[str]) -> str:
        kind, vector = f"<{len(values)} x {element}>", "undef"
        for n, value in enumerate(values):
            vector = self._define(f"insertelement {kind} {vector}, {element} {value}, i32 {n}")
        return vector

    def _call(
        self, result: str, name: str, arguments: Sequence[tuple[str, object]], traits: str = PURE
    ) -> str:
        """Emit a call. Each argument is a type and a value."""
        self.callees.add(f"{result} @{name}({', '.join(kind for kind, _ in arguments)}) {traits}")
        call = f"call {result} @{name}({', '.join(f'{kind} {value}' for kind, value in arguments)})"
        if result != "void":
            return self._define(call)
        self.lines.append(f"  {call}")
        return ""

    def _widen(self, value: str) -> str:
        return self._define(f"zext i32 {value} to i64")

    def _value(self, operand: Operand, kind: Type = Type.WORD) -> str:
        if isinstance(operand, Var):
            if operand in self._partial:
                self._add_lanes(operand)
            return self._values[operand]
        return _float(operand) if kind is Type.FLOAT else str(operand)

    def _define(self, instruction: str) -> str:
        name = f"%v.{next(self._numbers)}"
        self.lines.append(f"  {name} = {instruction}")
        return name


def _access(array: ir.Array, pointer: str) -> str:
    return f"{pointer_type(array)} {pointer}, align {array.element.size}"


def _float(bits: int) -> str:
    """Spell a float as LLVM does, by the bits of the equal double."""
    (value,) = struct.unpack("f", struct.pack("i", bits))
    return f"0x{struct.pack('>d', value).hex().upper()}"


def _phi(var: Var, first: str, first_block: str, second: str, second_block: str) -> str:
    return f"phi {TYPES[var.type]} [ {first}, %{first_block} ], [ {second}, %{second_block} ]"
