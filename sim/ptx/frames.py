"""Which functions a PTX kernel can reach, and where each keeps its local memory."""

from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from bittrue.isa.ptx.syntax import Block, Function, Instruction, Module, Name, Pointer
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Program

FRAME_ALIGN = 32  # that of the widest access


def aligned(size: int, align: int) -> int:
    return size + -size % align


class Frame:
    """One function's local variables: at fixed places, or on the stack if it may be re-entered."""

    def __init__(self, program: Program, function: Function, *, stacked: bool) -> None:
        self.program, self.function, self.stacked = program, function, stacked
        self.size = 0  # on the stack
        self.registers: list[Operand] = []
        self.base = self.link("frame") if stacked else program.constant(0)

    def link(self, name: str) -> Operand:
        """A register of the calling convention's, which belongs to this function."""
        self.registers.append(self.program.state((self, name)))
        return self.registers[-1]

    def allocate(self, name: str, size: int, align: int) -> int:
        """Gives the offset from `base`."""
        if not self.stacked:
            return self.program.memory.add_local(name, size, align)
        self.size = aligned(self.size, align) + size
        return self.size - size


def instructions_in(block: Block | None) -> Iterator[Instruction]:
    for statement in block.statements if block else ():
        if isinstance(statement, Instruction):
            yield statement
        elif isinstance(statement, Block):
            yield from instructions_in(statement)


def _names(function: Function, mnemonic: str) -> Iterator[list[str]]:
    for instruction in instructions_in(function.body):
        if instruction.opcode.partition(".")[0] == mnemonic:
            yield [operand.text for operand in instruction.operands if isinstance(operand, Name)]


class CallGraph:
    def __init__(self, program: Program, module: Module, kernel: Function) -> None:
        by_name = {f.name: f for f in sorted(module.functions, key=lambda f: f.body is not None)}
        by_name |= {alias: by_name[to] for alias, to in module.aliases.items() if to in by_name}
        self.functions = {name: f for name, f in by_name.items() if not f.is_kernel}
        self.addresses = {f.name: 256 * n for n, f in enumerate(self.functions.values(), 1)}
        self.pointed_at = self._pointed_at(module) if self.functions else []
        # Callees come first. The lowest program counter runs, so lanes that skip a call wait.
        self.frames = {
            name: Frame(program, by_name[name], stacked=stacked)
            for name, stacked in (self._callees_first(kernel) if self.functions else {}).items()
            if name != kernel.name
        }

    def _pointed_at(self, module: Module) -> list[Function]:
        names = {name for f in module.functions for names in _names(f, "mov") for name in names}
        values = (value for variable in module.variables for value in variable.initial)
        names |= {value.name.text for value in values if isinstance(value, Pointer)}
        return [function for name, function in self.functions.items() if name in names]

    def _callees(self, function: Function) -> list[Function]:
        return [
            callee
            for names in _names(function, "call")
            for name in names[:1]
            for callee in ([self.functions[name]] if name in self.functions else self.pointed_at)
            if callee.body
        ]

    def _callees_first(self, kernel: Function) -> dict[str, bool]:
        """Each function that is reached, and whether it needs the stack."""
        graph: dict[str, list[str]] = {}
        pending, allocating = [kernel], set()
        while pending:
            if (function := pending.pop()).name not in graph:
                callees = self._callees(function)
                graph[function.name] = [callee.name for callee in callees]
                pending += callees
                allocating |= {function.name for _ in _names(function, "alloca")}
        sorter, order = TopologicalSorter(graph), dict[str, bool]()
        with suppress(CycleError):  # it still gives every function that leads to no cycle
            sorter.prepare()
        while ready := sorter.get_ready():
            order |= {name: name in allocating for name in ready}
            sorter.done(*ready)
        return order | {name: True for name in reversed(graph) if name not in order}
