"""What the driver sets up for a kernel: the constant banks, the stack and shared memory."""

import math
import struct
from collections.abc import Callable, Mapping

from bittrue.isa.launch import ADDRESS_BANK, ADDRESS_SECTION, SassResources
from bittrue.isa.sass.syntax import Function, Immediate, Register
from bittrue.isa.targets import Feature
from bittrue.sim.microcode.program import Program
from bittrue.sim.sass.linker import Linker
from bittrue.sim.semantics.clock import MULTIPROCESSORS
from bittrue.sim.semantics.spaces import LOCAL, SHARED

_STACK_POINTER = 0xFFFDC0
_MULTIPROCESSORS_AT, _CONSTANT_BANK = 0x10C, 3
_BANK_BYTES = 1 << 16
_CLUSTER_FIELDS, _CLUSTER_SIZE = 0x140, 0x188
_MOST_STATIC_SHARED = 48 << 10
_ROOM_FOR_RECURSION = 4096
_USE_SHARED = frozenset({"LDS", "STS", "ATOMS", "LDSM", "STSM", "LDGSTS", "LD", "ST", "ATOM"})
_USE_SHARED |= {"SYNCS", "UBLKCP", "UTMALDG"}


def _frames(function: Function) -> int:
    """The bytes of all the stack frames, which open by subtracting from R1."""
    total = 0
    for each in function.instructions:
        if each.opcode in ("IADD3", "VIADD"):
            match each.operands:
                case (Register("R", 1), Register("R", 1), Immediate(step), *_) if step >> 31:
                    total += -step % 2**32
    return total


def _cluster_fields(program: Program) -> dict[int, bytes]:
    """Whether there are clusters, their shape, its reciprocals rounded up, and their grid."""
    launch, shape = program.launch, program.cluster
    units = (2 ** (23 + (size - 1).bit_length()) for size in shape)
    inverses = (-(-unit // size) / unit for unit, size in zip(units, shape, strict=True))
    counts = (blocks // size for blocks, size in zip(launch.grid, shape, strict=True))
    fields = struct.pack("<4I3f3I", launch.cluster is not None, *shape, *inverses, *counts)
    return {_CLUSTER_FIELDS: fields, _CLUSTER_SIZE: struct.pack("<I", math.prod(shape))}


class Abi:
    """Where the launch lacks a size, there is room enough for any correct kernel."""

    def __init__(self, program: Program, linker: Linker, banks: Mapping[int, bytes]) -> None:
        function = linker.function
        self._program, launch, self.gpu = program, program.launch, function.gpu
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
            _MULTIPROCESSORS_AT: struct.pack("<I", MULTIPROCESSORS),
            self.gpu.abi.parameter_base: program.packed_arguments(declared.parameter_offsets),
        }
        if self.gpu.abi.memory_descriptor is not None:
            fields[self.gpu.abi.memory_descriptor] = bytes(8)
        if self.gpu.has(Feature.CLUSTERS):
            fields |= _cluster_fields(program)
        self._fill(0, fields)
        self.imports = linker.imports
        for constant in declared.constants:
            if constant.bank in self._contents:
                bank = bytearray(self._contents[constant.bank])
                linker.patch(constant.name, bank, constant.offset)
                first = program.initial_value(constant.name, constant.size)
                bank[constant.offset : constant.offset + len(first)] = first
                self._contents[constant.bank] = bytes(bank)
        addresses = {
            each.offset: struct.pack("<Q", (linker.addresses[each.symbol] + each.addend) % 2**64)
            for each in declared.relocations
            if each.within == ADDRESS_SECTION
            and each.symbol in linker.addresses
            and each.offset < _BANK_BYTES
        }
        if addresses:
            self._fill(ADDRESS_BANK, addresses)

    @property
    def local_window(self) -> int:
        """What turns a local address into a generic one."""
        return LOCAL - self.stack_bottom

    def _add_shared(self, size: int | None, function: Function) -> None:
        dynamic = self._program.launch.shared_bytes
        if size is None and any(each.opcode in _USE_SHARED for each in function.instructions):
            size = min(_MOST_STATIC_SHARED, self.gpu.max_shared_bytes - dynamic) & ~15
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
        if not self._calls_driver or bank != ADDRESS_BANK:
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

    def _pointer(self, offset: int, size: int) -> Callable[[], int] | None:
        """The words of bank 0 that hold addresses, whose memory is mapped only if they are read."""
        abi, mask = self.gpu.abi, (1 << 8 * size) - 1
        (parameters, start), shift = abi.parameter_pointer, offset % 8 * 8
        if size == 4 and offset in (abi.workspace, abi.workspace + 4):
            high = offset == abi.workspace
            return lambda: self._program.memory.grid_workspace() >> 32 * high & mask
        if offset & ~7 == parameters:
            return lambda: self.address(0) + start >> shift & mask
        if offset & ~7 == abi.constant_pointer:
            return lambda: self.address(_CONSTANT_BANK) >> shift & mask
        return None

    def read(self, bank: int, offset: int, size: int) -> int:
        """A constant at a fixed place, which is known before the kernel runs."""
        if bank == 0 and not offset % size and (pointer := self._pointer(offset, size)):
            return pointer()
        data, place, error = self.bank(bank), f"c[{bank:#x}][{offset:#x}]", self._program.error
        if bank == 0 and offset + size > len(data):
            given = len(data) - self.gpu.abi.parameter_base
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
