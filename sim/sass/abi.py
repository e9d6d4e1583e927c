"""What the driver sets up on an H100: the constant banks, the stack and shared memory."""

import struct
from collections.abc import Mapping

from bittrue.isa.launch import SassResources
from bittrue.isa.sass.syntax import Function, Immediate, Register
from bittrue.sim.microcode.program import Program
from bittrue.sim.semantics.spaces import LOCAL, SHARED

SHARED_BASE = 0x400  # the bytes below belong to the driver
_STACK_POINTER = 0xFFFDC0
_DESCRIPTOR_AT, _ARGUMENTS_AT = 0x208, 0x210
_WORKSPACE_WORDS = {0x44: 32, 0x48: 0}  # where ptxas reads %envreg1 and %envreg2
_VARIABLE_BANK = 4
_IMPORTS = 1 << 32  # where the driver's functions are taken to lie
_MOST_STATIC_SHARED, _MOST_SHARED = 48 << 10, 227 << 10
_ROOM_FOR_RECURSION = 4096
_USE_SHARED = frozenset({"LDS", "STS", "ATOMS", "LDSM", "STSM", "LDGSTS", "LD", "ST", "ATOM"})


def _frames(function: Function) -> int:
    """The bytes of all the stack frames, which open by subtracting from R1."""
    total = 0
    for each in function.instructions:
        if each.opcode in ("IADD3", "VIADD"):
            match each.operands:
                case (Register("R", 1), Register("R", 1), Immediate(step), *_) if step >> 31:
                    total += -step % 2**32
    return total


class Abi:
    """Where the launch lacks a size, there is room enough for any correct kernel."""

    def __init__(self, program: Program, function: Function, banks: Mapping[int, bytes]) -> None:
        self._program, launch = program, program.launch
        declared = launch.sass or SassResources()
        if declared.parameter_sizes is not None:
            program.check_arguments(declared.parameter_sizes)
        spelt = "__launch_bounds__", ".reqntid"
        program.check_block(declared.max_threads, declared.required_block, spelt)
        self._add_shared(declared.static_shared_bytes, function)
        self.stack_bottom = _STACK_POINTER - self._add_stack(declared.stack_bytes, function)
        self._contents = dict(banks)
        self._known: dict[int, list[range]] = {}
        self._addresses: dict[int, int] = {}
        self._zeros: int | None = None
        self._calls_driver = any(
            each.mnemonic == "CALL.ABS.NOINC" for each in function.instructions
        )
        fields = {
            0x0: struct.pack("<6I2Q", *launch.block, *launch.grid, SHARED, self.local_window),
            0x28: struct.pack("<2I", _STACK_POINTER, launch.shared_bytes & 0xFFFF_FFFF),
            _DESCRIPTOR_AT: bytes(8) + program.packed_arguments(declared.parameter_offsets),
        }
        self._fill(0, fields)
        addresses = {
            each.offset: program.add_variable(each.name, each.data, writable=True)
            for each in declared.variables
        }
        self.imports = {name: _IMPORTS + offset for offset, name in declared.imports}
        addresses |= {offset: self.imports[name] for offset, name in declared.imports}
        for constant in declared.constants:
            if first := program.initial_value(constant.name, constant.size):
                bank = bytearray(self.bank(constant.bank))
                bank[constant.offset : constant.offset + len(first)] = first
                self._contents[constant.bank] = bytes(bank)
        if addresses:
            self._fill(_VARIABLE_BANK, {at: struct.pack("<Q", to) for at, to in addresses.items()})

    @property
    def local_window(self) -> int:
        """What turns a local address into a generic one."""
        return LOCAL - self.stack_bottom

    def _add_shared(self, size: int | None, function: Function) -> None:
        if size is None and any(each.opcode in _USE_SHARED for each in function.instructions):
            size = min(_MOST_STATIC_SHARED, _MOST_SHARED - self._program.launch.shared_bytes) & ~15
        if size and size > 0:
            self._program.memory.add_shared("static shared memory", size)

    def _add_stack(self, size: int | None, function: Function) -> int:
        if size is None:
            frames = _frames(function)
            size = frames and frames + _ROOM_FOR_RECURSION
        size += -size % 16  # so that an address is aligned here if it is on the card
        if size:
            self._program.memory.add_local("the stack", size)
        return size

    def _fill(self, bank: int, fields: Mapping[int, bytes]) -> None:
        contents = b""
        for offset, data in sorted(fields.items()):
            contents = contents.ljust(offset, b"\0") + data
        self._contents[bank] = contents
        self._known[bank] = [range(offset, offset + len(data)) for offset, data in fields.items()]

    def is_for_driver(self, bank: int, offset: int) -> bool:
        """Whether a constant may be an address that only a call to printf or assert needs."""
        if not self._calls_driver or bank != _VARIABLE_BANK:
            return False
        known = self._known.get(bank, [range(len(self._contents.get(bank, b"")))])
        return not any(offset in field for field in known)

    def bank(self, bank: int) -> bytes:
        if bank not in self._contents:
            raise self._program.error(
                f"constant bank {bank} was not given; run the .cubin, which holds it, "
                "or put it in a kernel.banks.json beside the listing"
            )
        return self._contents[bank]

    def read(self, bank: int, offset: int, size: int) -> int:
        """A constant at a fixed place, which is known before the kernel runs."""
        if bank == 0 and size == 4 and offset in _WORKSPACE_WORDS:
            return self._program.memory.grid_workspace() >> _WORKSPACE_WORDS[offset] & 0xFFFF_FFFF
        data, place, error = self.bank(bank), f"c[{bank:#x}][{offset:#x}]", self._program.error
        if bank == 0 and offset + size > len(data):
            given = len(data) - _ARGUMENTS_AT
            raise error(f"{place} is past the {given} bytes of arguments that the launch gives")
        if not 0 <= offset <= len(data) - size:
            raise error(f"{place} is outside the bank's {len(data)} bytes")
        if offset % size:
            raise error(f"{place} is not aligned to {size} bytes")
        if bank in self._known and not any(offset in field for field in self._known[bank]):
            raise error(f"what the driver keeps at {place} is not known")
        return int.from_bytes(data[offset : offset + size], "little")

    def address(self, bank: int) -> int:
        """Where the bank is in memory, for loads that index it."""
        if bank not in self._addresses:
            name = f"constant bank {bank}"
            self._addresses[bank] = self._program.read_only(name, self.bank(bank))
        return self._addresses[bank]

    def zeros(self) -> int:
        """Where a copy reads the bytes that it is told to fill with zero."""
        if self._zeros is None:
            self._zeros = self._program.read_only("the zeros that pad a copy", bytes(16))
        return self._zeros
