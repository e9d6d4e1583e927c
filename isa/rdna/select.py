"""Instruction selection for RDNA, in wave32.

Uniform values and loop counters live in SGPRs, and so does a predicate, as a mask of lanes.
"""

from collections.abc import Sequence
from itertools import count

from bittrue.errors import InputError
from bittrue.isa import ir
from bittrue.isa.ir import Op, Operand, Type, Var
from bittrue.isa.listing import Listing
from bittrue.isa.rdna.finish import (
    INLINE_CONSTANTS,
    SGPRS,
    VGPRS,
    Held,
    Instruction,
    Label,
    finish,
    pool_of,
    waits,
)
from bittrue.isa.rdna.wrapper import POINTER_BYTES, shared_layout, user_sgprs, wrap
from bittrue.isa.regalloc import Part, Register
from bittrue.isa.targets import Feature, GpuTarget

Value = Held | int

SCALAR = {
    Op.ADD: "s_add_i32",
    Op.SUB: "s_sub_i32",
    Op.MUL: "s_mul_i32",
    Op.MUL_HIGH: "s_mul_hi_i32",
    Op.MUL_HIGH_UNSIGNED: "s_mul_hi_u32",
    Op.AND: "s_and_b32",
    Op.OR: "s_or_b32",
    Op.XOR: "s_xor_b32",
    Op.SHIFT_LEFT: "s_lshl_b32",
    Op.SHIFT_RIGHT: "s_ashr_i32",
    Op.SHIFT_RIGHT_UNSIGNED: "s_lshr_b32",
    Op.MIN: "s_min_i32",
    Op.MAX: "s_max_i32",
}
# These have a short encoding when their second source is a VGPR. Each row has the opcode that
# takes the sources in order, if there is one, and the opcode that takes them swapped.
TWO_SOURCE = {
    Op.ADD: ("v_add_nc_u32", "v_add_nc_u32"),
    Op.SUB: ("v_sub_nc_u32", "v_subrev_nc_u32"),
    Op.AND: ("v_and_b32", "v_and_b32"),
    Op.OR: ("v_or_b32", "v_or_b32"),
    Op.XOR: ("v_xor_b32", "v_xor_b32"),
    Op.SHIFT_LEFT: (None, "v_lshlrev_b32"),
    Op.SHIFT_RIGHT: (None, "v_ashrrev_i32"),
    Op.SHIFT_RIGHT_UNSIGNED: (None, "v_lshrrev_b32"),
    Op.MIN: ("v_min_i32", "v_min_i32"),
    Op.MAX: ("v_max_i32", "v_max_i32"),
    Op.FLOAT_ADD: ("v_add_f32", "v_add_f32"),
    Op.FLOAT_MUL: ("v_mul_f32", "v_mul_f32"),
    Op.FLOAT_MAX: ("v_max_f32", "v_max_f32"),
}
VECTOR = {
    Op.MOV: "v_mov_b32_e32",
    Op.MUL: "v_mul_lo_u32",
    Op.MUL_HIGH: "v_mul_hi_i32",
    Op.MUL_HIGH_UNSIGNED: "v_mul_hi_u32",
    Op.MAC: "v_mad_i32_i24",
    Op.DOT4: "v_dot4_i32_i8",
    Op.FLOAT_FMA: "v_fma_f32",
    Op.FUNNEL: "v_alignbit_b32",
    Op.EQUAL: "v_cmp_eq_u32_e64",
    Op.NOT_EQUAL: "v_cmp_ne_u32_e64",
    Op.LESS: "v_cmp_lt_i32_e64",
    Op.LESS_EQUAL: "v_cmp_le_i32_e64",
    Op.LESS_UNSIGNED: "v_cmp_lt_u32_e64",
}
# By the bytes moved. A byte is loaded with its sign extended.
LOADS, STORES = ({1: f"{c}8", 2: f"{c}16", 4: "b32", 8: "b64", 16: "b128"} for c in "ib")
BOTH_SIGNED = "neg_lo:[1,1,0]"
MATRIX_PRODUCT = "wmma.s8"
CONSTANT_BUS_SLOTS = 2  # for the SGPRs and the one literal that a vector instruction reads


def emit(kernel: ir.Kernel, target: GpuTarget) -> Listing:
    selector = _Selector(target)
    selector.select_kernel(kernel)
    code, registers = finish(selector.code, target)
    return wrap(kernel, target, code, registers.used(VGPRS), registers.used(SGPRS))


class _Selector:
    def __init__(self, target: GpuTarget) -> None:
        self.code: list[Instruction | Label] = []
        self._target = target
        self._registers: dict[Var, Held] = {}
        self._sums: dict[tuple[Var, ...], Register] = {}  # each WMMA keeps its own in one tuple
        self._shared: dict[ir.Array, int] = {}
        self._pointers: dict[ir.Array, Register] = {}
        self._positions: dict[ir.Array, int] = {}
        self._arguments = Register(SGPRS, "arguments", width=2, fixed=0)
        self._labels = count()
        self._builtins = {
            Op.THREAD: Register(VGPRS, "thread", fixed=0),
            Op.BLOCK: Register(SGPRS, "block", fixed=user_sgprs(target)),
        }

    def select_kernel(self, kernel: ir.Kernel) -> None:
        self._positions = {array: position for position, array in enumerate(kernel.arrays)}
        self._shared, _ = shared_layout(kernel, self._target)
        for each in ir.walk(kernel.body):
            if isinstance(each, ir.Intrinsic) and each.results not in self._sums:
                sums = self._sums[each.results] = Register(VGPRS, "sums", width=len(each.results))
                self._registers |= {var: sums[n] for n, var in enumerate(each.results)}
        if self._target.has(Feature.IDS_IN_TRAP_REGISTERS):
            self._add("s_mov_b32", self._builtins[Op.BLOCK], "ttmp9")
        accesses = ir.Load | ir.Store | ir.LoadWords | ir.StoreWords
        used = {s.array for s in ir.walk(kernel.body) if isinstance(s, accesses)}
        resident = [array for array in kernel.arrays[: ir.RESIDENT_POINTERS] if array in used]
        self._pointers = self._load_pointers(resident)
        self._select(kernel.body)
        self._add("s_endpgm", None)

    def _load_pointers(self, arrays: Sequence[ir.Array]) -> dict[ir.Array, Register]:
        pointers = {array: Register(SGPRS, array.name, width=2, align=2) for array in arrays}
        for array, pointer in pointers.items():
            offset = hex(self._positions[array] * POINTER_BYTES)
            self._add("s_load_b64", pointer, self._arguments, offset)
        self.code += waits({"s_load": 0}, self._target)
        return pointers

    def _pointer(self, array: ir.Array) -> Register:
        return self._pointers.get(array) or self._load_pointers([array])[array]

    def _select(self, body: Sequence[ir.Statement]) -> None:
        for statement in body:
            match statement:
                case ir.Compute(result, op, _) if op in self._builtins and not result.mutable:
                    self._registers[result] = self._builtins[op]
                case ir.Compute(result, op, sources):
                    self._compute(result, op, [self._value(source) for source in sources])
                case ir.Load(results, array, index, offsets):
                    address = self._address(array, index)
                    for var, offset in zip(results, offsets, strict=True):
                        self._load([var], array, address, offset, array.element.size)
                case ir.LoadWords(results, array, index, offset):
                    self._load(
                        results, array, self._address(array, index), offset, 4 * len(results)
                    )
                case ir.Store(array, index, value):
                    self._store([value], array, self._address(array, index), 0, array.element.size)
                case ir.StoreWords(array, index, offset, values):
                    self._store(values, array, self._address(array, index), offset, 4 * len(values))
                case ir.Barrier() if self._target.has(Feature.SPLIT_BARRIER):
                    self._add("s_barrier_signal", None, -1)
                    self._add("s_barrier_wait", None, -1)
                case ir.Barrier():
                    self._add("s_barrier", None)
                case ir.Intrinsic():
                    self._matrix_product(statement)
                case ir.When():
                    self._when(statement)
                case ir.Loop():
                    self._loop(statement)

    def _matrix_product(self, product: ir.Intrinsic) -> None:
        """Select a WMMA. The intrinsic's sources are the two factors, and then its own results."""
        if product.name != MATRIX_PRODUCT or not self._target.has(Feature.WMMA):
            raise InputError(f"RDNA {self._target.generation.name} has no {product.name}")
        words = [self._value(each) for each in product.sources[: -len(product.results)]]
        half, sums = len(words) // 2, self._sums[product.results]
        sources = self._in_tuple(words[:half]), self._in_tuple(words[half:]), sums
        self.code.append(Instruction("v_wmma_i32_16x16x16_iu8", sums, sources, BOTH_SIGNED))

    def _compute(self, var: Var, op: Op, sources: list[Value]) -> None:
        scalar = var.uniform and op in SCALAR and not any(map(_is_vgpr, sources))
        pool = SGPRS if scalar or var.type is Type.PREDICATE else VGPRS
        if (result := self._registers.get(var)) is None:
            result = self._registers[var] = Register(pool, var.name)
        if scalar:
            self._add(SCALAR[op], result, *sources)
        elif op in self._builtins:
            self._add(VECTOR[Op.MOV], result, self._builtins[op])
        else:
            self._vector(result, op, sources)

    def _vector(self, result: Held, op: Op, sources: list[Value]) -> None:
        sources = self._within_constant_bus(sources)
        if op is Op.SELECT:
            self._add("v_cndmask_b32_e64", result, *reversed(sources))
        elif op is Op.DOT4 and self._target.has(Feature.MIXED_SIGN_DOT):
            self.code.append(Instruction("v_dot4_i32_iu8", result, sources, BOTH_SIGNED))
        elif op is Op.FLOAT_FMA and sources[2] == result and _is_vgpr(sources[1]):
            self.code.append(Instruction("v_fmac_f32_e32", result, sources[:2], accumulates=True))
        elif op in TWO_SOURCE:
            name, swapped = TWO_SOURCE[op]
            if name is None or not _is_vgpr(sources[1]):
                name, sources = swapped, sources[::-1]
            self._add(name + ("_e32" if _is_vgpr(sources[1]) else "_e64"), result, *sources)
        else:
            self._add(VECTOR[op], result, *sources)

    def _within_constant_bus(self, sources: list[Value]) -> list[Value]:
        """Copy to VGPRs the sources that do not fit the constant bus.

        A mask always fits, because it comes first.
        """
        on_bus: list[Value] = []
        legal: list[Value] = []
        for source in sources:
            is_literal = isinstance(source, int) and source not in INLINE_CONSTANTS
            is_sgpr = isinstance(source, Register) and source.pool == SGPRS
            if (is_literal or is_sgpr) and source not in on_bus:
                second_literal = is_literal and any(isinstance(other, int) for other in on_bus)
                if second_literal or len(on_bus) == CONSTANT_BUS_SLOTS:
                    source = self._in_vgpr(source)
                else:
                    on_bus.append(source)
            legal.append(source)
        return legal

    def _load(
        self, results: Sequence[Var], array: ir.Array, address: Held, offset: int, size: int
    ) -> None:
        loaded = Register(VGPRS, results[0].name, width=len(results))
        self._registers |= {var: loaded[n] for n, var in enumerate(results)}
        self._access(f"load_{LOADS[size]}", loaded, [address], array, offset)

    def _store(
        self, values: Sequence[Operand], array: ir.Array, address: Held, offset: int, size: int
    ) -> None:
        data = self._in_tuple([self._value(value) for value in values])
        self._access(f"store_{STORES[size]}", None, [address, data], array, offset)

    def _access(
        self, opcode: str, result: Held | None, sources: list[Held], array: ir.Array, offset: int
    ) -> None:
        offset = offset * array.element.size + self._shared.get(array, 0)
        opcode = ("ds_" if array.shared_bytes else "global_") + opcode
        pointer = [] if array.shared_bytes else [self._pointer(array)]
        modifier = f"offset:{offset}" if offset else ""
        self.code.append(Instruction(opcode, result, [*sources, *pointer], modifier))

    def _in_tuple(self, words: Sequence[Value]) -> Held:
        """Gather words into consecutive VGPRs. Words that were loaded together need no copies."""
        if len(words) == 1:
            return self._in_vgpr(words[0])
        if isinstance(first := words[0], Part):
            whole = first.register
            if words == [whole[n] for n in range(whole.width)]:
                return whole
        gathered = Register(VGPRS, "stored", width=len(words))
        for n, word in enumerate(words):
            self._add(VECTOR[Op.MOV], gathered[n], word)
        return gathered

    def _when(self, when: ir.When) -> None:
        label, outer_lanes = f".Lskip{next(self._labels)}", Register(SGPRS, "saved exec")
        self._add("s_and_saveexec_b32", outer_lanes, self._value(when.condition))
        self.code.append(Instruction("s_cbranch_execz", target=label))
        self._select(when.body)
        self.code.append(Label(label))
        self._add("s_mov_b32", None, "exec_lo", outer_lanes)

    def _loop(self, loop: ir.Loop) -> None:
        label = f".Lloop{next(self._labels)}"
        counter = self._registers[loop.counter] = Register(SGPRS, loop.counter.name)
        self._add("s_mov_b32", counter, 0)
        self.code.append(Label(label))
        self._select(loop.body)
        self._add("s_add_i32", counter, counter, loop.step)
        self._add("s_cmp_lt_i32", None, counter, loop.stop)
        self.code.append(Instruction("s_cbranch_scc1", target=label))

    def _address(self, array: ir.Array, index: Operand) -> Held:
        """Return the element's distance in bytes from the start of its buffer, in a VGPR."""
        if array.element.size == 1:
            return self._in_vgpr(self._value(index))
        offset = Register(VGPRS, "offset")
        places = array.element.size.bit_length() - 1
        self._vector(offset, Op.SHIFT_LEFT, [self._value(index), places])
        return offset

    def _in_vgpr(self, value: Value) -> Held:
        if isinstance(value, Held) and _is_vgpr(value):
            return value
        copy = Register(VGPRS)
        self._add(VECTOR[Op.MOV], copy, value)
        return copy

    def _value(self, operand: Operand) -> Value:
        return operand if isinstance(operand, int) else self._registers[operand]

    def _add(self, opcode: str, result: Held | None, *sources: Value | str) -> None:
        self.code.append(Instruction(opcode, result, sources))


def _is_vgpr(value: Value) -> bool:
    return isinstance(value, Held) and pool_of(value) == VGPRS
