"""Instruction selection for sm_90.

Warps never diverge. A `When` becomes guards on the loads, stores and assignments inside it, and
its loops, whose bounds are constant, are run by every thread. Guards, uniform loops and a guarded
EXIT are the control flow on which the scheduling rules were measured.
"""

from collections.abc import Sequence

from bittrue.isa import ir
from bittrue.isa.ir import Op
from bittrue.isa.launch import Buffer, Launch, SassResources
from bittrue.isa.listing import Listing
from bittrue.isa.regalloc import Register
from bittrue.isa.sass.cubin import PARAMETER_BASE, parameter_layout, register_count, write_cubin
from bittrue.isa.sass.encode import ADDRESS_OFFSET_BITS
from bittrue.isa.sass.schedule import schedule
from bittrue.isa.sass.syntax import (
    INSTRUCTION_BYTES,
    NOT_PT,
    PT,
    RZ,
    Constant,
    Function,
    Immediate,
    Instruction,
    Label,
    Special,
)
from bittrue.isa.sass.virtual import (
    DESCRIPTOR,
    PREDICATES,
    WORDS,
    Global,
    Line,
    Prefixed,
    Virtual,
    assign_registers,
)

MEMORY_DESCRIPTOR = Constant(0, 0x208)
FETCH_LINE = 8  # instructions

_A, _B, _C = range(3)

# An operation's instruction and its sources. A number is that source of the operation.
_PATTERNS: dict[Op, tuple[str, tuple[int | Virtual, ...]]] = {
    Op.THREAD: ("S2R", (Special("SR_TID.X"),)),
    Op.BLOCK: ("S2R", (Special("SR_CTAID.X"),)),
    Op.MOV: ("MOV", (_A,)),
    Op.ADD: ("IADD3", (_A, _B, RZ)),
    Op.MUL: ("IMAD", (_A, _B, RZ)),
    Op.MUL_HIGH: ("IMAD.HI", (_A, _B, RZ)),
    Op.MUL_HIGH_UNSIGNED: ("IMAD.HI.U32", (_A, _B, RZ)),
    Op.MAC: ("IMAD", (_A, _B, _C)),
    Op.AND: ("LOP3.LUT", (_A, _B, RZ, Immediate(0xF0 & 0xCC), NOT_PT)),
    Op.OR: ("LOP3.LUT", (_A, _B, RZ, Immediate(0xF0 | 0xCC), NOT_PT)),
    Op.XOR: ("LOP3.LUT", (_A, _B, RZ, Immediate(0xF0 ^ 0xCC), NOT_PT)),
    Op.SHIFT_LEFT: ("SHF.L.U32", (_A, _B, RZ)),
    Op.SHIFT_RIGHT: ("SHF.R.S32.HI", (RZ, _B, _A)),
    Op.SHIFT_RIGHT_UNSIGNED: ("SHF.R.U32.HI", (RZ, _B, _A)),
    Op.FUNNEL: ("SHF.R.U64", (_B, _C, _A)),
    Op.MIN: ("VIMNMX", (_A, _B, PT)),
    Op.MAX: ("VIMNMX", (_A, _B, NOT_PT)),
    Op.SELECT: ("SEL", (_B, _C, _A)),
}
# A comparison's modifiers, and those for its sources in the other order.
_COMPARISONS = {
    Op.EQUAL: ("EQ", "EQ"),
    Op.NOT_EQUAL: ("NE", "NE"),
    Op.LESS: ("LT", "GT"),
    Op.LESS_EQUAL: ("LE", "GE"),
    Op.LESS_UNSIGNED: ("LT.U32", "GT.U32"),
}
_PRINTED_UNSIGNED = ("MOV", "SEL", "LOP3.LUT")  # as cuobjdump prints their immediates
_LOADS = {ir.Element.INT8: "LDG.E.S8", ir.Element.INT32: "LDG.E"}
_STORES = {ir.Element.INT8: "STG.E.U8", ir.Element.INT32: "STG.E"}


def emit(kernel: ir.Kernel) -> Listing:
    args = tuple(Buffer(array.name) for array in kernel.arrays)
    code = _Selector(kernel, args).code
    function = _with_trailer(schedule(assign_registers(kernel.name, code)))
    resources = SassResources(register_count(function), static_shared_bytes=0, stack_bytes=0)
    grid, block = (kernel.blocks, 1, 1), (kernel.block_size, 1, 1)
    cubin = write_cubin(function, Launch(kernel.name, grid, block, args, sass=resources))
    return Listing("kernel.sass", str(function), {"kernel.cubin": cubin}, resources)


def _with_trailer(function: Function) -> Function:
    """Ends the code as ptxas does: a branch to itself, and a line of NOPs for the prefetcher."""
    end, trap = len(function.instructions), Label(".L_end")
    padding = FETCH_LINE + -(end + 1) % FETCH_LINE
    trailer = [Instruction("BRA", operands=(trap,)), *[Instruction("NOP")] * padding]
    placed = (each._replace(address=n * INSTRUCTION_BYTES) for n, each in enumerate(trailer, end))
    labels = {**function.labels, trap.name: end}
    return Function(function.name, (*function.instructions, *placed), labels)


class _Selector:
    def __init__(self, kernel: ir.Kernel, args: Sequence[Buffer]) -> None:
        self.code: list[Line | Label] = []
        self._registers: dict[ir.Var, Register] = {}
        self._mask: Register | None = None  # the threads that the enclosing `When`s let through
        self._mask_at_birth: dict[ir.Var, Register | None] = {}
        self._parameters = {
            array: Constant(0, PARAMETER_BASE + offset)
            for array, (offset, _) in zip(kernel.arrays, parameter_layout(args), strict=True)
        }
        self._add("ULDC.64", DESCRIPTOR, MEMORY_DESCRIPTOR)
        resident = kernel.arrays[: ir.RESIDENT_POINTERS]
        self._pointers = {array: self._load_pointer(array) for array in resident}
        self._until_exit(kernel.body)

    def _load_pointer(self, array: ir.Array) -> Register:
        pointer = _pair(array.name)
        self._add("LDC.64", pointer, self._parameters[array])
        return pointer

    def _until_exit(self, body: Sequence[ir.Statement]) -> None:
        match body:
            case [*before, ir.When(condition, inner)]:
                self._block(before)
                self._add("EXIT", None, guard=Prefixed("!", self._registers[condition]))
                self._until_exit(inner)
            case _:
                self._block(body)
                self._add("EXIT", None)

    def _block(self, body: Sequence[ir.Statement]) -> None:
        for statement in body:
            match statement:
                case ir.Compute(result, op, sources):
                    mnemonic, operands = self._compute(op, sources)
                    self._assign(mnemonic, result, operands)
                case ir.Load(results, array, index, offsets):
                    places = self._places(array, index, offsets)
                    for result, place in zip(results, places, strict=True):
                        self._assign(_LOADS[array.element], result, [place], accesses=True)
                case ir.Store(array, index, value):
                    (place,), data = self._places(array, index, [0]), self._in_register(value)
                    self._add(_STORES[array.element], None, place, data, guard=self._mask)
                case ir.When():
                    self._when(statement)
                case ir.Loop():
                    self._loop(statement)

    def _when(self, when: ir.When) -> None:
        outer, condition = self._mask, when.condition
        mask = self._registers[condition]
        if self._mask_at_birth[condition] is not outer:
            truth, holds, mask = Register(WORDS), mask, Register(PREDICATES, "mask")
            self._add("SEL", truth, RZ, Immediate(1), Prefixed("!", holds))
            self._add("ISETP.NE.AND", mask, PT, truth, RZ, outer or PT)
        self._mask = mask
        self._block(when.body)
        self._mask = outer

    def _loop(self, loop: ir.Loop) -> None:
        top, again = Label(f".L_{len(self.code)}"), Register(PREDICATES, "again")
        self._assign("MOV", loop.counter, [RZ])
        counter = self._registers[loop.counter]
        self.code.append(top)
        self._block(loop.body)
        self._add("IADD3", counter, counter, Immediate(loop.step), RZ)
        self._add("ISETP.LT.AND", again, PT, counter, Immediate(loop.stop), PT)
        self._add("BRA", None, top, guard=again)

    def _compute(self, op: Op, sources: Sequence[ir.Operand]) -> tuple[str, list[Virtual]]:
        match op, sources:
            case Op.SUB, (a, ir.Var() as b):
                negated = Prefixed("-", self._registers[b])
                return "IADD3", [negated, self._operand(a), RZ]
            case Op.SUB, (a, int() as b):
                return self._compute(Op.ADD, (a, b if b == -(2**31) else -b))
            case Op.SELECT, (ir.Var() as condition, int() as a, ir.Var() as b):
                otherwise = Prefixed("!", self._registers[condition])
                return "SEL", [self._registers[b], self._operand(a % 2**32), otherwise]
            case _, (a, b) if op in _COMPARISONS:
                swapped = isinstance(a, int)
                a, b = (b, a) if swapped else (a, b)
                # Folding the mask in lets a nested `When` use the result as its own mask.
                operands = [PT, self._in_register(a), self._operand(b), self._mask or PT]
                return f"ISETP.{_COMPARISONS[op][swapped]}.AND", operands
        mnemonic, pattern = _PATTERNS[op]
        immediate_at = min(1, len(pattern) - 1)  # operand B
        operands = []
        for position, entry in enumerate(pattern):
            if not isinstance(entry, int):
                operands.append(entry)
            elif isinstance(source := sources[entry], int) and position == immediate_at:
                unsigned = mnemonic in _PRINTED_UNSIGNED
                operands.append(self._operand(source % 2**32 if unsigned else source))
            else:
                operands.append(self._in_register(source))
        return mnemonic, operands

    def _places(self, array: ir.Array, index: ir.Operand, offsets: Sequence[int]) -> list[Global]:
        size, pointer = array.element.size, self._pointers.get(array) or self._load_pointer(array)
        if isinstance(index, int) and (index + max(offsets)) * size < 1 << ADDRESS_OFFSET_BITS - 1:
            return [Global(pointer, (index + offset) * size) for offset in offsets]
        address = _pair("address")
        self._add("IMAD.WIDE", address, self._in_register(index), Immediate(size), pointer)
        return [Global(address, offset * size) for offset in offsets]

    def _assign(
        self, mnemonic: str, result: ir.Var, sources: Sequence[Virtual], accesses: bool = False
    ) -> None:
        """A value born under the current mask dies with it, so it needs no guard to protect it."""
        if result not in self._registers:
            pool = WORDS if result.type is ir.Type.WORD else PREDICATES
            self._registers[result] = Register(pool, result.name)
            self._mask_at_birth[result] = self._mask
        merges = self._mask_at_birth[result] is not self._mask
        guard = self._mask if merges or accesses else None
        self.code.append(Line(mnemonic, self._registers[result], tuple(sources), guard, merges))

    def _add(
        self, mnemonic: str, result: Virtual | None, *sources: Virtual, guard: Virtual | None = None
    ) -> None:
        self.code.append(Line(mnemonic, result, sources, guard))

    def _operand(self, source: ir.Operand) -> Virtual:
        if isinstance(source, ir.Var):
            return self._registers[source]
        return Immediate(source) if source else RZ

    def _in_register(self, source: ir.Operand) -> Virtual:
        if isinstance(source, ir.Var) or source == 0:
            return self._operand(source)
        register = Register(WORDS, "constant")
        self._add("MOV", register, Immediate(source % 2**32))
        return register


def _pair(name: str) -> Register:
    return Register(WORDS, name, width=2, align=2)
