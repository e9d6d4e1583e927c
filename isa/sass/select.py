"""Instruction selection for sm_90.

Warps never diverge. A `When` becomes guards on the loads, stores and assignments inside it, and
its loops, whose bounds are constant, are run by every thread. Guards, uniform loops and a guarded
EXIT are the control flow on which the scheduling rules were measured.
"""

from collections.abc import Sequence

from bittrue.errors import InputError
from bittrue.isa import ir
from bittrue.isa.ir import Op
from bittrue.isa.launch import Buffer, Launch, SassResources
from bittrue.isa.listing import Listing
from bittrue.isa.regalloc import Register
from bittrue.isa.sass.cubin import (
    PARAMETER_BASE,
    SHARED_BASE,
    parameter_layout,
    register_count,
    write_cubin,
)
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
from bittrue.isa.sass.tuples import FRAGMENTS, MATRIX_PRODUCT, aligned, homes, is_run
from bittrue.isa.sass.virtual import (
    DESCRIPTOR,
    PREDICATES,
    WORDS,
    Global,
    Held,
    Line,
    Prefixed,
    Run,
    Shared,
    Virtual,
    assign_registers,
)
from bittrue.isa.targets import GpuTarget

MEMORY_DESCRIPTOR = Constant(0, 0x208)
FETCH_LINE = 8  # instructions
ARRAY_ALIGNMENT = 16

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
    Op.DOT4: ("IDP.4A.S8.S8", (_A, _B, _C)),
    Op.FLOAT_ADD: ("FADD", (_A, _B)),
    Op.FLOAT_MUL: ("FMUL", (_A, _B)),
    Op.FLOAT_FMA: ("FFMA", (_A, _B, _C)),
    Op.FLOAT_MAX: ("FMNMX", (_A, _B, NOT_PT)),
}
_NO_IMMEDIATE = (Op.DOT4, Op.FLOAT_ADD, Op.FLOAT_MUL, Op.FLOAT_FMA, Op.FLOAT_MAX)
# A comparison's modifiers, and those for its sources in the other order.
_COMPARISONS = {
    Op.EQUAL: ("EQ", "EQ"),
    Op.NOT_EQUAL: ("NE", "NE"),
    Op.LESS: ("LT", "GT"),
    Op.LESS_EQUAL: ("LE", "GE"),
    Op.LESS_UNSIGNED: ("LT.U32", "GT.U32"),
}
_SPECIAL_CASES = frozenset({Op.SUB, Op.SELECT, *_COMPARISONS})
_PRINTED_UNSIGNED = ("MOV", "SEL", "LOP3.LUT")  # as cuobjdump prints their immediates
_SIZES = {1: ".U8", 2: ".U16", 4: "", 8: ".64", 16: ".128"}  # by bytes


def emit(kernel: ir.Kernel, target: GpuTarget) -> Listing:
    args = tuple(Buffer(array.name) for array in kernel.arrays)
    selector = _Selector(kernel, args)
    function = _with_trailer(schedule(assign_registers(kernel.name, selector.code)))
    resources = SassResources(register_count(function), selector.shared_bytes, stack_bytes=0)
    grid, block = (kernel.blocks, 1, 1), (kernel.block_size, 1, 1)
    cubin = write_cubin(function, Launch(kernel.name, grid, block, args, sass=resources))
    return Listing("kernel.sass", str(function), {"kernel.cubin": cubin}, resources)


def _with_trailer(function: Function) -> Function:
    """End the code as ptxas does: a branch to itself, and a line of NOPs for the prefetcher."""
    end, trap = len(function.instructions), Label(".L_end")
    padding = FETCH_LINE + -(end + 1) % FETCH_LINE
    first, *rest = range(end, end + 1 + padding)
    trailer = [Instruction("BRA", operands=(trap,), address=first * INSTRUCTION_BYTES)]
    trailer += [Instruction("NOP", address=n * INSTRUCTION_BYTES) for n in rest]
    labels = {**function.labels, trap.name: end}
    return Function(function.name, (*function.instructions, *trailer), labels)


class _Selector:
    def __init__(self, kernel: ir.Kernel, args: Sequence[Buffer]) -> None:
        self.code: list[Line | Label] = []
        self._registers: dict[ir.Var, Held] = {**homes(kernel.body)}
        self._addresses: dict[ir.Operand, dict[ir.Array, Register]] = {}  # by index, while valid
        self._mask: Held | None = None  # the threads that the enclosing `When`s let through
        self._mask_at_birth: dict[ir.Var, Held | None] = {}
        self._parameters = {
            array: Constant(0, PARAMETER_BASE + offset)
            for array, (offset, _) in zip(kernel.arrays, parameter_layout(args), strict=True)
        }
        self.shared_bytes = 0
        self._shared: dict[ir.Array, int] = {}
        for array in kernel.shared:
            self._shared[array] = SHARED_BASE + self.shared_bytes
            self.shared_bytes += array.shared_bytes + -array.shared_bytes % ARRAY_ALIGNMENT
        self._add("ULDC.64", DESCRIPTOR, MEMORY_DESCRIPTOR)
        resident = kernel.arrays[: ir.RESIDENT_POINTERS]
        self._pointers = {array: self._load_pointer(array) for array in resident}
        self._until_exit(kernel.body)

    def _load_pointer(self, array: ir.Array) -> Register:
        pointer = aligned(array.name, 2)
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
                    self._assign(mnemonic, [result], operands)
                case ir.Load(results, array, index, offsets):
                    places = self._places(array, index, offsets)
                    for result, place in zip(results, places, strict=True):
                        self._load(array, array.element.size, [result], place)
                case ir.LoadWords(results, array, index, offset):
                    self._load(
                        array, 4 * len(results), results, *self._places(array, index, [offset])
                    )
                case ir.Store(array, index, value):
                    self._store(
                        array, array.element.size, [value], *self._places(array, index, [0])
                    )
                case ir.StoreWords(array, index, offset, values):
                    self._store(
                        array, 4 * len(values), values, *self._places(array, index, [offset])
                    )
                case ir.Barrier():
                    self._add("BAR.SYNC.DEFER_BLOCKING", None, Immediate(0))
                case ir.Intrinsic():
                    self._intrinsic(statement)
                case ir.When():
                    self._when(statement)
                case ir.Loop():
                    self._loop(statement)

    def _load(self, array: ir.Array, size: int, results: Sequence[ir.Var], place: Virtual) -> None:
        opcode = "LDS" if array.shared_bytes else "LDG.E"
        self._assign(opcode + _SIZES[size].replace("U", "S"), results, [place], accesses=True)

    def _store(
        self, array: ir.Array, size: int, values: Sequence[ir.Operand], place: Virtual
    ) -> None:
        opcode = "STS" if array.shared_bytes else "STG.E"
        data = self._gathered(values) if len(values) > 1 else self._in_register(values[0])
        self._add(opcode + _SIZES[size], None, place, data, guard=self._mask)

    def _intrinsic(self, intrinsic: ir.Intrinsic) -> None:
        if intrinsic.name != MATRIX_PRODUCT:
            raise InputError(f"SASS has no intrinsic {intrinsic.name}")
        a, b, c = (intrinsic.sources[fragment] for fragment in FRAGMENTS)
        sources = self._gathered(a, "ROW"), self._gathered(b, "COL"), self._gathered(c)
        self._assign("IMMA.16832.S8.S8", intrinsic.results, sources)

    def _gathered(self, values: Sequence[ir.Operand], *suffixes: str) -> Run:
        words = [self._registers[value] for value in values if isinstance(value, ir.Var)]
        if len(words) < len(values) or not is_run(words):
            copy = aligned("gathered", len(values))
            words = [copy[n] for n in range(copy.width)]
            for word, value in zip(words, values, strict=True):
                mnemonic, operands = self._compute(Op.MOV, [value])
                self._add(mnemonic, word, *operands)
        return Run(tuple(words), suffixes)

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
        self._assign("MOV", [loop.counter], [RZ])
        counter = self._registers[loop.counter]
        self.code.append(top)
        self._addresses.clear()  # the body may change an index, and would have to keep them live
        self._block(loop.body)
        self._addresses.clear()
        self._add("IADD3", counter, counter, Immediate(loop.step), RZ)
        self._add("ISETP.LT.AND", again, PT, counter, Immediate(loop.stop), PT)
        self._add("BRA", None, top, guard=again)

    def _compute(self, op: Op, sources: Sequence[ir.Operand]) -> tuple[str, list[Virtual]]:
        match (op, sources) if op in _SPECIAL_CASES else None:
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
        immediate_at = None if op in _NO_IMMEDIATE else min(1, len(pattern) - 1)  # operand B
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

    def _places(self, array: ir.Array, index: ir.Operand, offsets: Sequence[int]) -> list[Virtual]:
        size = array.element.size
        if array.shared_bytes:
            start, base = self._shared[array], None
            if isinstance(index, int):
                start += index * size
            else:
                base = self._registers[index] if size == 1 else self._address(array, index)
            return [Shared(base, start + offset * size) for offset in offsets]
        if isinstance(index, int) and (index + max(offsets)) * size < 1 << (
            ADDRESS_OFFSET_BITS - 1
        ):
            pointer = self._pointer(array)
            return [Global(pointer, (index + offset) * size) for offset in offsets]
        address = self._address(array, index)
        return [Global(address, offset * size) for offset in offsets]

    def _pointer(self, array: ir.Array) -> Register:
        return self._pointers.get(array) or self._load_pointer(array)

    def _address(self, array: ir.Array, index: ir.Operand) -> Register:
        """Compute an address without a guard, so that it serves later accesses under any mask."""
        known = self._addresses.setdefault(index, {})
        if array not in known:
            scaled = self._in_register(index), Immediate(array.element.size)
            known[array] = aligned("address", 1 if array.shared_bytes else 2)
            if array.shared_bytes:
                self._add("IMAD", known[array], *scaled, RZ)
            else:
                self._add("IMAD.WIDE", known[array], *scaled, self._pointer(array))
        return known[array]

    def _assign(
        self,
        mnemonic: str,
        results: Sequence[ir.Var],
        sources: Sequence[Virtual],
        accesses: bool = False,
    ) -> None:
        """Emit an instruction that defines `results`.

        A value first defined under the current mask is used only under it, and so needs no guard.
        """
        merges = False
        for result in results:
            if result not in self._registers:
                pool = PREDICATES if result.type is ir.Type.PREDICATE else WORDS
                self._registers[result] = Register(pool, result.name)
            merges |= self._mask_at_birth.setdefault(result, self._mask) is not self._mask
            self._addresses.pop(result, None)
        words = tuple([self._registers[result] for result in results])
        if len(words) == 1 or (is_run(words) and not merges):
            guard = self._mask if merges or accesses else None
            target = words[0] if len(words) == 1 else Run(words)
            self.code.append(Line(mnemonic, target, tuple(sources), guard, merges))
            return
        whole = aligned("scattered", len(words))
        self._add(mnemonic, whole, *sources, guard=self._mask if accesses else None)
        for word, result in enumerate(results):
            self._assign("MOV", [result], [whole[word]])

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
