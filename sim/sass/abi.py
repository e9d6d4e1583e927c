"""The constant banks. Bank 0 holds the launch, laid out as the driver does it on an H100."""

import struct
from collections.abc import Mapping

from bittrue.sim.program import Program

_STACK_POINTER = 0xFFFDC0
_DESCRIPTOR_AT, _ARGUMENTS_AT = 0x208, 0x210


class Banks:
    def __init__(self, program: Program, others: Mapping[int, bytes]) -> None:
        launch = program.launch
        fields = {
            0x0: struct.pack("<6I", *launch.block, *launch.grid),
            0x28: struct.pack("<2I", _STACK_POINTER, launch.shared_bytes & 0xFFFF_FFFF),
            _DESCRIPTOR_AT: bytes(8) + program.packed_arguments(),
        }
        first = b""
        for offset, data in fields.items():
            first = first.ljust(offset, b"\0") + data
        self._program = program
        self._contents = {**others, 0: first}
        self._known = [range(offset, offset + len(data)) for offset, data in fields.items()]
        self._addresses: dict[int, int] = {}

    def _bank(self, bank: int) -> bytes:
        if bank not in self._contents:
            raise self._program.error(f"constant bank {bank} was not given")
        return self._contents[bank]

    def read(self, bank: int, offset: int, size: int) -> int:
        """A constant at a fixed place, which is known before the kernel runs."""
        data, place, error = self._bank(bank), f"c[{bank:#x}][{offset:#x}]", self._program.error
        if bank == 0 and offset + size > len(data):
            given = len(data) - _ARGUMENTS_AT
            raise error(f"{place} is past the {given} bytes of arguments that the launch gives")
        if not 0 <= offset <= len(data) - size:
            raise error(f"{place} is outside the bank's {len(data)} bytes")
        if offset % size:
            raise error(f"{place} is not aligned to {size} bytes")
        if bank == 0 and not any(offset in field for field in self._known):
            raise error(f"what the driver keeps at {place} is not known")
        return int.from_bytes(data[offset : offset + size], "little")

    def address(self, bank: int) -> int:
        """Where the bank is in memory, for loads that index it."""
        if bank not in self._addresses:
            name = f"constant bank {bank}"
            self._addresses[bank] = self._program.read_only(name, self._bank(bank))
        return self._addresses[bank]
