"""Does the loader's work: gives symbols their addresses, and joins a kernel to what it calls.

Only a debug or a separately compiled cubin has functions outside its kernels.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from bittrue.errors import InputError
from bittrue.isa.launch import Relocation, SassResources
from bittrue.isa.sass.syntax import INSTRUCTION_BYTES, Function, Immediate, Instruction
from bittrue.sim.microcode.program import Program

_IMPORTS = 0xF000_0000  # where the driver's functions are taken to lie
_WITH_OWN_ADDRESSES = frozenset({"BRA", "BSSY", "CALL", "RET", "WARPSYNC"})


def _has_cycle(calls: Iterable[tuple[str, str]]) -> bool:
    graph = TopologicalSorter[str]()
    for caller, callee in calls:
        graph.add(caller, callee)
    try:
        graph.prepare()
    except CycleError:
        return True
    return False


class Linker:
    def __init__(self, program: Program, functions: Mapping[str, Function]) -> None:
        declared, kernel = program.launch.sass or SassResources(), program.launch.kernel
        self._functions = functions
        self._relocations: dict[str, list[Relocation]] = defaultdict(list)
        for relocation in declared.relocations:
            self._relocations[relocation.within].append(relocation)
        data = {each.name: bytearray(each.data) for each in declared.variables}
        self.addresses = {
            name: program.add_variable(name, contents, writable=True)
            for name, contents in data.items()
        }
        self.imports = {name: _IMPORTS + 16 * n for n, name in enumerate(declared.imports)}
        self.addresses |= self.imports
        self._starts = self._lay_out(kernel)
        self.addresses |= self._starts
        for name, contents in data.items():
            self.patch(name, contents)
        self.function, self.recurses = functions[kernel], False
        if any(self._relocations[name] for name in self._starts):
            self.function = self._join(self.function)

    def _lay_out(self, kernel: str) -> dict[str, int]:
        """Return the address of each function that the kernel can reach, with its own as zero."""
        starts, end, reached, seen = {}, 0, [kernel], {kernel}
        for name in reached:
            if name in self._functions and (code := self._functions[name].instructions):
                starts[name], end = end, end + code[-1].address + INSTRUCTION_BYTES
            fresh = dict.fromkeys(r.symbol for r in self._relocations[name] if r.symbol not in seen)
            reached += fresh
            seen.update(fresh)
        return starts

    def patch(self, name: str, contents: bytearray, start: int = 0) -> None:
        """Write the addresses that a variable or a bank holds. Any that is unknown stays null."""
        for each in self._relocations[name]:
            at = start + each.offset
            if each.symbol in self.addresses and each.part == "whole" and at + 8 <= len(contents):
                address = (self.addresses[each.symbol] + each.addend) % 2**64
                contents[at : at + 8] = address.to_bytes(8, "little")

    def _join(self, kernel: Function) -> Function:
        code, owners, callees = list[Instruction](), list[str](), dict[int, str]()
        for name, start in self._starts.items():
            relocations = {each.offset: each for each in self._relocations[name]}
            for instruction in self._functions[name].instructions:
                relocation = relocations.get(instruction.address)
                if relocation and instruction.opcode == "CALL":
                    callees[len(code)] = relocation.symbol
                elif instruction.opcode == "CALL" and instruction.operands == (Immediate(0),):
                    callees[len(code)] = name
                code.append(self._moved(instruction, start, relocation))
                owners.append(name)
        entries = [n for n in range(1, len(code)) if owners[n] != owners[n - 1]]
        returns, jumps = defaultdict(list), {}
        for index, instruction in enumerate(code):
            if instruction.mnemonic.startswith("CALL.ABS") and index not in callees:
                jumps[index] = [*entries, index + 1]
            elif callees.get(index) in self.imports:
                jumps[index] = [index + 1]
            if instruction.opcode == "CALL" and index + 1 < len(code):
                returns[callees.get(index)].append(index + 1)
        for index, instruction in enumerate(code):
            if instruction.mnemonic.startswith("RET.ABS"):
                jumps[index] = returns[owners[index]] + returns[None]
        self.recurses = _has_cycle((owners[index], callee) for index, callee in callees.items())
        return replace(kernel, instructions=tuple(code), labels={}, jumps=jumps)

    def _moved(
        self, instruction: Instruction, start: int, relocation: Relocation | None
    ) -> Instruction:
        operands, modifiers = list(instruction.operands), instruction.modifiers
        numbers = {n: each.value for n, each in enumerate(operands) if isinstance(each, Immediate)}
        if relocation:
            address = self.addresses.get(relocation.symbol)
            if address is None or len(numbers) != 1 or not relocation.part:
                raise InputError(
                    f"line {instruction.line} ({instruction.text}): "
                    f"the reference to {relocation.symbol or 'a symbol'} cannot be linked"
                )
            value = address + relocation.addend >> 32 * (relocation.part == "high")
            operands[min(numbers)] = Immediate(value % 2**32)
            if instruction.opcode == "CALL" and relocation.symbol not in self.imports:
                modifiers = ("REL", *modifiers[1:])
        elif instruction.opcode in _WITH_OWN_ADDRESSES and "ABS" not in modifiers:
            last = len(operands) - 1
            if last in numbers and (instruction.opcode != "WARPSYNC" or "COLLECTIVE" in modifiers):
                operands[last] = Immediate(numbers[last] + start)
        return instruction._replace(
            modifiers=modifiers, operands=tuple(operands), address=instruction.address + start
        )
