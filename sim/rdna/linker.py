"""Finds the functions and variables that a kernel can reach, and gives them addresses."""

from dataclasses import dataclass
from itertools import pairwise
from typing import cast

from bittrue.errors import InputError
from bittrue.isa.rdna.syntax import Instruction, Listing, Relocation
from bittrue.sim.microcode.operands import Operand, View
from bittrue.sim.microcode.program import Program
from bittrue.sim.microcode.values import U32, U64, Slot, Type, Value


@dataclass(frozen=True)
class _Distance(View):
    """One word of the distance from the second row's address to the first's."""

    high: bool
    addend: int

    def read(self, type: Type, *slots: Slot) -> Value:
        target, origin = (slot.read(U64) for slot in slots)
        return ((target + self.addend - origin) >> (32 * self.high)).to(U32).view(type)


class Linker:
    """The address of an instruction is the number of its step."""

    def __init__(self, program: Program, listing: Listing, kernel: str) -> None:
        self._program, self._listing = program, listing
        self._addresses: dict[str, int] = {}
        self._pointers: list[tuple[bytearray, int, str, int]] = []  # data, offset, symbol, addend
        self._tables: dict[str, int] = {}
        self._origin: Operand | None = None
        self._passed = 0  # bytes of code since the origin
        entries = {listing.labels[name] for name in (*listing.functions, *listing.kernels)}
        self._ends = dict(pairwise([*sorted(entries), len(listing.instructions)]))
        self.functions: list[range] = []  # the kernel comes first
        self._reach(kernel)

    def _reach(self, kernel: str) -> None:
        listing, symbols, seen = self._listing, [kernel], {kernel}
        for symbol in symbols:
            found: list[str] = []
            if variable := listing.variables.get(symbol):
                # Compilers widen a load as far as the alignment allows.
                data = variable.data + bytes(-len(variable.data) % variable.alignment)
                self._addresses[symbol] = self._program.add_variable(
                    symbol, data, writable=variable.writable
                )
                self._pointers += [(data, at, *to) for at, to in variable.pointers.items()]
                found = [name for name, _ in variable.pointers.values()]
            elif (entry := listing.labels.get(symbol)) in self._ends:
                body = range(entry, self._ends[entry])
                if body not in self.functions:
                    self.functions.append(body)
                found = [
                    operand.symbol if type(operand) is Relocation else str(operand)
                    for instruction in listing.instructions[body.start : body.stop]
                    for operand in instruction.operands
                    if type(operand) is Relocation or instruction.mnemonic == "s_call_b64"
                ]
            symbols += [name for name in dict.fromkeys(found) if name not in seen]
            seen.update(found)

    def _map(self, name: str, data: bytearray, writable: bool) -> int:
        """The memory keeps `data` itself, so `finish` can still fill it in."""
        return self._program.memory.add_data(name, cast(bytes, data), writable=writable)

    def place(self, label: str) -> None:
        self._addresses[label] = self._program.step
        self._program.place(label)

    def mark_origin(self, origin: Operand) -> None:
        """Relocations count from the address that the last s_getpc_b64 gave."""
        self._origin, self._passed = origin, -4

    def pass_over(self, instruction: Instruction) -> None:
        """Counts its bytes: an addend is how far its own literal lies from the origin.

        Compilers put only scalar instructions in between, whose only literals are relocations.
        """
        if self._origin:
            self._passed += 8 if Relocation in map(type, instruction.operands) else 4

    def relocated(self, relocation: Relocation) -> Operand:
        program, symbol = self._program, relocation.symbol
        kind, _, word = relocation.kind.rpartition("@")
        if word not in ("lo", "hi") or kind not in ("", "abs32", "rel32", "gotpcrel32"):
            raise program.error(f"the relocation {relocation.kind} is not supported")
        if kind == "gotpcrel32":
            target = program.constant(self._table_entry(symbol))
        elif symbol in self._listing.variables:
            target = program.constant(self._addresses[symbol])
        else:
            target = program.label(symbol)
        addend = relocation.addend
        if relocation.origin:
            origin = program.label(relocation.origin)
        elif kind == "abs32":
            origin = program.constant(0)
        elif self._origin:
            origin, addend = self._origin, addend - self._passed - 4
        else:
            raise program.error(f"{relocation} must follow an s_getpc_b64")
        return Operand(target.rows + origin.rows, _Distance(word == "hi", addend))

    def _table_entry(self, symbol: str) -> int:
        if symbol not in self._tables:
            data = bytearray(8)
            self._tables[symbol] = self._map(f"the address of {symbol}", data, writable=False)
            self._pointers.append((data, 0, symbol, 0))
        return self._tables[symbol]

    def finish(self) -> None:
        """Fills in the addresses that data holds, now that the functions have theirs."""
        for data, offset, symbol, addend in self._pointers:
            if symbol not in self._addresses:
                raise InputError(f"the listing takes the address of {symbol}, which it lacks")
            address = (self._addresses[symbol] + addend) & U64.mask
            data[offset : offset + 8] = address.to_bytes(8, "little")
