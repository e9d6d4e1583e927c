"""Turns an AIR kernel into a program: a register for each value, and phis as copies on edges."""

from collections.abc import Callable, Sequence

from bittrue.isa.air import syntax
from bittrue.isa.air.parse import parse_kernel
from bittrue.isa.air.syntax import Constant, Instruction, Kernel, Local, Space
from bittrue.isa.launch import Launch
from bittrue.sim.air import instructions
from bittrue.sim.air.arguments import bind
from bittrue.sim.air.instructions import BINARY, CASTS, PREDICATES, Term
from bittrue.sim.air.intrinsics import intrinsic
from bittrue.sim.operands import Operand
from bittrue.sim.program import EXIT, TRAP, Definition, Program
from bittrue.sim.values import Type

# Promises to the optimiser, which change no result while they are kept. Every access is volatile.
_HARMLESS_FLAGS = frozenset(
    {"nuw", "nsw", "exact", "disjoint", "nneg", "samesign", "inbounds", "nusw", "volatile"}
    | {"noundef", "range", "zeroext", "signext"}
)


def decode(text: str, launch: Launch) -> Program:
    program = Program(launch)
    _Decoder(program, parse_kernel(text, launch.kernel)).decode()
    return program


class _Decoder:
    def __init__(self, program: Program, kernel: Kernel) -> None:
        self._program, self._kernel = program, kernel
        self._arguments = bind(program, kernel)
        self._block = ""
        self._next_block: str | None = None
        # For each edge (from, to), the value that it gives to each phi.
        self._copies: dict[tuple[str, str], dict[str | None, syntax.Operand]] = {}
        for block in kernel.blocks:
            for phi in block.instructions:
                if phi.opcode == "phi":
                    for source, value in zip(phi.labels, phi.operands, strict=True):
                        self._copies.setdefault((source, block.label), {})[phi.result] = value
        # Pointers known to lead into an air.read buffer, with that argument's name.
        self._read_only: dict[str | None, str] = {
            argument.value.name: argument.value.name
            for argument in kernel.arguments
            if isinstance(argument, syntax.BufferArgument) and not argument.writable
        }

    def decode(self) -> None:
        blocks = self._kernel.blocks
        for block, following in zip(blocks, [*(b.label for b in blocks[1:]), None], strict=True):
            self._block, self._next_block = block.label, following
            self._program.place(block.label)
            for instruction in block.instructions:
                self._instruction(instruction)

    def _instruction(self, instruction: Instruction) -> None:
        opcode = instruction.opcode
        # A phi is no step of its own, so it is not counted as one.
        if opcode != "phi":
            self._program.at(instruction.line, instruction.text)
        for flag in instruction.flags:
            if flag not in _HARMLESS_FLAGS and not (opcode == "icmp" and flag in PREDICATES):
                raise instruction.error(f"unsupported flag '{flag}' on '{opcode}'")
        HANDLERS[opcode](self, instruction)

    def binary(self, instruction: Instruction) -> None:
        self._emit(instruction, instructions.binary(instruction.opcode, _bits(instruction)))

    def compare(self, instruction: Instruction) -> None:
        self._emit(instruction, instructions.compare(instruction.flags[-1], _bits(instruction, 0)))

    def cast(self, instruction: Instruction) -> None:
        source = Type(_bits(instruction, 0), signed=CASTS[instruction.opcode])
        self._emit(instruction, instructions.cast(source, _bits(instruction)))
        if isinstance(instruction.type, syntax.Pointer):
            self._derive_pointer(instruction)

    def select(self, instruction: Instruction) -> None:
        self._emit(instruction, instructions.choose(_bits(instruction)))

    def extract_element(self, instruction: Instruction) -> None:
        vector, index = instruction.operands
        if not isinstance(vector, Local) or vector.name not in self._arguments:
            raise instruction.error(f"unsupported value of type {vector.type}")
        elements = self._arguments[vector.name]
        sizes = _bits(instruction, 1), len(elements), _bits(instruction)
        sources = [self._operand(index), *elements]
        self._emit(instruction, instructions.extract_element(*sizes), sources)

    def element_pointer(self, instruction: Instruction) -> None:
        _bits(instruction)  # refuses a vector of pointers
        assert instruction.indexed is not None
        type: syntax.Type = syntax.Array(0, instruction.indexed)
        terms, sources, offset = [], [self._operand(instruction.operands[0])], 0
        for position, index in enumerate(instruction.operands[1:], 1):
            bits = _bits(instruction, position)
            known = index.value if isinstance(index, Constant) else None
            if isinstance(type, syntax.Struct):
                assert known is not None
                offset, type = offset + type.offsets[known], type.fields[known]
                continue
            assert isinstance(type, syntax.Array | syntax.Vector)
            type = type.element
            if known is None:
                terms.append(Term(bits, type.size))
                sources.append(self._operand(index))
            else:
                sign = 1 << bits - 1
                offset += ((known ^ sign) - sign) * type.size
        if offset:
            terms.append(Term(64, 1))
            sources.append(self._program.constant(offset))
        self._emit(instruction, instructions.element_pointer(tuple(terms)), sources)
        self._derive_pointer(instruction)

    def load(self, instruction: Instruction) -> None:
        _check_space(instruction, "load from", (Space.DEVICE, Space.CONSTANT))
        self._emit(instruction, instructions.load_from(_bits(instruction), instruction.alignment))

    def store(self, instruction: Instruction) -> None:
        _check_space(instruction, "store to", (Space.DEVICE,))
        pointer = instruction.operands[1]
        if isinstance(pointer, Local) and pointer.name in self._read_only:
            buffer = self._read_only[pointer.name]
            raise instruction.error(f"a store to {buffer}, which its metadata marks air.read")
        self._emit(instruction, instructions.store_to(_bits(instruction, 0), instruction.alignment))

    def call(self, instruction: Instruction) -> None:
        definition = intrinsic(instruction.callee)
        if definition is None:
            raise instruction.error(f"unsupported intrinsic '{instruction.callee}'")
        result = ", ".join(f"i{type.bits}" for type in definition.dst) or "void"
        wanted = f"{result} ({', '.join(f'i{type.bits}' for type in definition.src)})"
        found = f"{instruction.type} ({', '.join(str(o.type) for o in instruction.operands)})"
        if found != wanted:
            raise instruction.error(f"'{instruction.callee}' is {wanted}, not {found}")
        self._emit(instruction, definition)

    def phi(self, instruction: Instruction) -> None:
        """The edges into its block do the copying, so only its type is checked here."""
        _bits(instruction)

    def branch(self, instruction: Instruction) -> None:
        if instruction.operands:
            self._enter(instruction.labels[0], guard=self._operand(instruction.operands[0]))
        self._enter(instruction.labels[-1])

    def switch(self, instruction: Instruction) -> None:
        value, *cases = map(self._operand, instruction.operands)
        default, *labels = instruction.labels
        equal = instructions.compare("eq", _bits(instruction, 0))
        matched = self._program.register("matched")
        for case, label in zip(cases, labels, strict=True):
            self._program.emit(equal, [matched], [value, case])
            self._enter(label, guard=matched)
        self._enter(default)

    def _enter(self, label: str, guard: Operand | None = None) -> None:
        program, copies = self._program, self._copies.get((self._block, label), {})
        jumps = guard is not None or label != self._next_block
        sources = [program.label(label), *map(self._operand, copies.values())]
        phis = [program.register(name) for name in copies]
        program.emit(instructions.edge(len(phis), jumps), phis, sources, guard)

    def leave(self, instruction: Instruction) -> None:
        self._program.emit(EXIT if instruction.opcode == "ret" else TRAP)

    def _emit(
        self, instruction: Instruction, definition: Definition, sources: Sequence[Operand] = ()
    ) -> None:
        results = [self._program.register(instruction.result) for _ in definition.dst]
        sources = sources or [self._operand(operand) for operand in instruction.operands]
        self._program.emit(definition, results, sources)

    def _operand(self, operand: syntax.Operand) -> Operand:
        if isinstance(operand, Constant):
            if operand.value is None:
                return self._program.register("undefined")  # which nothing writes
            return self._program.constant(operand.value)
        if operand.name in self._arguments:
            return self._arguments[operand.name][0]
        return self._program.register(operand.name)

    def _derive_pointer(self, instruction: Instruction) -> None:
        base = instruction.operands[0]
        if isinstance(base, Local) and base.name in self._read_only:
            self._read_only[instruction.result] = self._read_only[base.name]


def _bits(instruction: Instruction, operand: int | None = None) -> int:
    """The width of its result, or of one operand, which must be an integer or a pointer."""
    type = instruction.type if operand is None else instruction.operands[operand].type
    if not isinstance(type, syntax.Int | syntax.Pointer):
        raise instruction.error(f"unsupported type {type} in '{instruction.opcode}'")
    return type.bits


def _check_space(instruction: Instruction, action: str, allowed: tuple[Space, ...]) -> None:
    pointer = instruction.operands[-1].type
    assert isinstance(pointer, syntax.Pointer)
    if pointer.space not in allowed:
        names = {space.value: f" ({space.name.lower()})" for space in Space}
        space = f"{pointer.space}{names.get(pointer.space, '')}"
        raise instruction.error(f"unsupported {action} address space {space}")


HANDLERS: dict[str, Callable[[_Decoder, Instruction], None]] = {
    **dict.fromkeys(BINARY, _Decoder.binary),
    **dict.fromkeys(CASTS, _Decoder.cast),
    "icmp": _Decoder.compare,
    "select": _Decoder.select,
    "extractelement": _Decoder.extract_element,
    "getelementptr": _Decoder.element_pointer,
    "load": _Decoder.load,
    "store": _Decoder.store,
    "call": _Decoder.call,
    "phi": _Decoder.phi,
    "br": _Decoder.branch,
    "switch": _Decoder.switch,
    "ret": _Decoder.leave,
    "unreachable": _Decoder.leave,
}
