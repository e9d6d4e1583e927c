"""One call's values as the machine's operands. Every number of a vector or a struct has its own."""

from collections.abc import Sequence

from bittrue.isa.air import syntax
from bittrue.isa.air.syntax import Constant, Instruction, Local, Number, Vector
from bittrue.sim.air.variables import Variables
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition, Program

MAX_WIDTH = 4096  # numbers in one value
MAX_OPERANDS = 1_000_000  # in a kernel, once its calls are inlined and its vectors taken apart


class Context:
    """What all the scopes of a kernel share."""

    def __init__(self, program: Program, kernel: syntax.EntryPoint) -> None:
        self.program, self.kernel = program, kernel
        self.variables = Variables(program, kernel)
        # Pointers known to lead into an air.read buffer, with that argument's name.
        self.read_only: dict[tuple[int, ...], str] = {}
        self.calls = self.operands = 0

    def check_size(self) -> None:
        if self.operands + self.program.step > MAX_OPERANDS:
            raise self.program.error(f"the kernel has over {MAX_OPERANDS} operands once inlined")


class Scope:
    def __init__(self, context: Context, callers: tuple[str, ...]) -> None:
        """`callers` ends with the function itself."""
        self.context, self.program, self.callers = context, context.program, callers
        self.flush = context.kernel.flushes_denormals
        context.calls += 1
        context.check_size()
        is_kernel = callers == (context.kernel.name,)
        self._prefix = "" if is_kernel else f"call {context.calls}:"
        self.bound: dict[str | None, list[Operand]] = {}

    def values(self, operand: syntax.Operand) -> list[Operand]:
        if isinstance(operand, Local):
            found = self.bound.get(operand.name)
            return (
                found if found and len(found) == 1 else self.registers(operand.name, operand.type)
            )
        program = self.program
        if isinstance(operand, Constant) and operand.value:
            return [program.constant(operand.value)]
        self._count(operand.type)
        return [
            program.register("undef") if number is None else program.constant(number)
            for number in self.context.variables.numbers(operand)
        ]

    def sources(self, operands: Sequence[syntax.Operand]) -> list[Operand]:
        values: list[Operand] = []
        for operand in operands:
            values += self.values(operand)
        return values

    def results(self, instruction: Instruction) -> list[Operand]:
        return self.registers(instruction.result, instruction.type)

    def registers(self, name: str | None, type: syntax.Type) -> list[Operand]:
        register, full = self.program.register, f"{self._prefix}{name}"
        if isinstance(type, Number):
            return self.bound.setdefault(name, [register(full)])
        count = self._count(type)
        if name not in self.bound:
            self.bound[name] = [register(f"{full}[{n}]") for n in range(count)]
        return self.bound[name]

    def _count(self, type: syntax.Type) -> int:
        self.context.operands += type.width
        if type.width > MAX_WIDTH:
            raise self.program.error(f"a value holds more than {MAX_WIDTH} numbers")
        self.context.check_size()
        return len(type.leaves)

    def label(self, name: object) -> tuple[str, object]:
        return self._prefix, name

    def each(self, instruction: Instruction, definition: Definition) -> None:
        """Applies a definition to each element in turn. A scalar operand serves them all."""
        results = self.results(instruction)
        if len(results) == 1:
            self.program.emit(definition, results, self.sources(instruction.operands))
            return
        columns = [self.values(operand) for operand in instruction.operands]
        for n, result in enumerate(results):
            self.program.emit(definition, [result], [c[n % len(c)] for c in columns])

    def derive_pointer(self, instruction: Instruction) -> None:
        read_only = self.context.read_only
        for base in self.values(instruction.operands[0]) if read_only else ():
            if base.rows in read_only:
                read_only[self.results(instruction)[0].rows] = read_only[base.rows]


def element(type: syntax.Type) -> Number:
    scalar = type.element if isinstance(type, Vector) else type
    assert isinstance(scalar, Number)
    return scalar


def expect(call: Instruction, *signatures: str) -> None:
    """LLVM does not know an intrinsic's signature, so a call is held to it here."""
    found = f"{call.type} ({', '.join([str(operand.type) for operand in call.operands])})"
    if found not in signatures:
        raise call.error(f"'{call.callee}' is {signatures[0]}, not {found}")


def unsupported(call: Instruction) -> Exception:
    return call.error(f"unsupported intrinsic '{call.callee}'")


def known(instruction: Instruction, position: int, role: str) -> int:
    operand = instruction.operands[position]
    if not isinstance(operand, Constant) or operand.value is None:
        raise instruction.error(f"{role} must be a constant")
    return operand.value
