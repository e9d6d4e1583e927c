"""How a kernel is started. This and the listing's text are all that an interpreter is given."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from bittrue.errors import InputError

FunctionConstant = bool | int | float | Sequence[bool | int | float]
AddressOf = Callable[[str], int]  # of the buffer with that name
ADDRESS_BANK = 4  # the constant bank in which SASS finds the addresses of symbols
ADDRESS_SECTION = f".nv.constant{ADDRESS_BANK}"
SCALAR_FORMATS = {
    "bool": "<?",
    "i8": "<b",
    "u8": "<B",
    "i16": "<h",
    "u16": "<H",
    "i32": "<i",
    "u32": "<I",
    "i64": "<q",
    "u64": "<Q",
    "f16": "<e",
    "f32": "<f",
    "f64": "<d",
}


@dataclass(frozen=True)
class Buffer:
    """A pointer into a buffer."""

    name: str
    offset: int = 0  # in bytes
    size = align = 8

    def pack(self, address_of: AddressOf) -> bytes:
        return ((address_of(self.name) + self.offset) % 2**64).to_bytes(8, "little")


@dataclass(frozen=True)
class Scalar:
    type: str  # one of SCALAR_FORMATS
    value: int | float

    @property
    def size(self) -> int:
        return struct.calcsize(SCALAR_FORMATS[self.type])

    align = size

    def pack(self, address_of: AddressOf) -> bytes:
        if self.type not in SCALAR_FORMATS:
            raise InputError(f"has the type {self.type}, not one of {', '.join(SCALAR_FORMATS)}")
        try:
            return struct.pack(SCALAR_FORMATS[self.type], self.value)
        except (struct.error, OverflowError):
            raise InputError(f"is {self.value!r}, which {self.type} cannot hold") from None


@dataclass(frozen=True)
class Bytes:
    data: bytes
    stated_align: int | None = None

    @property
    def size(self) -> int:
        return len(self.data)

    @property
    def align(self) -> int:
        return self.stated_align or (self.size if self.size in (2, 4, 8) else 1)

    def pack(self, address_of: AddressOf) -> bytes:
        return self.data


@dataclass(frozen=True)
class Struct:
    """Members in C layout. As in C++, an empty struct takes one byte."""

    members: tuple["Argument", ...]
    stated_align: int | None = None

    @cached_property
    def align(self) -> int:
        return max([self.stated_align or 1, *(member.align for member in self.members)])

    @cached_property
    def size(self) -> int:
        end = layout(self.members)[-1] + self.members[-1].size if self.members else 1
        return end + -end % self.align

    def pack(self, address_of: AddressOf) -> bytes:
        parts = [member.pack(address_of) for member in self.members]
        return join(layout(self.members), parts).ljust(self.size, b"\0")


Argument = Buffer | Scalar | Bytes | Struct


def layout(arguments: Iterable[Argument]) -> list[int]:
    """Return each argument's offset, when each follows the last at its own alignment."""
    offsets, end = [], 0
    for argument in arguments:
        offsets.append(end + -end % argument.align)
        end = offsets[-1] + argument.size
    return offsets


def join(offsets: Iterable[int], parts: Iterable[bytes]) -> bytes:
    """Put each part at its offset, with zeros between them."""
    whole = bytearray()
    for offset, part in zip(offsets, parts, strict=True):
        whole += bytes(max(offset - len(whole), 0)) + part
    return bytes(whole)


def leaves(arguments: Iterable[Argument]) -> Iterator[Buffer | Scalar | Bytes]:
    for argument in arguments:
        if isinstance(argument, Struct):
            yield from leaves(argument.members)
        else:
            yield argument


@dataclass(frozen=True)
class DeviceVariable:
    """A variable in global memory."""

    name: str
    data: bytes


@dataclass(frozen=True)
class Relocation:
    """A place where the loader writes a symbol's address."""

    within: str  # a function, a variable, or else a section
    offset: int
    part: str  # whole, low or high; empty if its type is unknown
    symbol: str
    addend: int = 0


@dataclass(frozen=True)
class ConstantVariable:
    """A __constant__ variable, which is part of a constant bank."""

    name: str
    bank: int
    offset: int
    size: int


@dataclass(frozen=True)
class SassResources:
    """What a cubin declares and its listing omits."""

    registers: int | None = None
    static_shared_bytes: int | None = None
    stack_bytes: int | None = None
    parameter_sizes: tuple[int, ...] | None = None  # in bytes
    variables: tuple[DeviceVariable, ...] = ()
    max_threads: int | None = None  # in a block
    required_block: tuple[int, ...] | None = None
    parameter_offsets: tuple[int, ...] | None = None
    constants: tuple[ConstantVariable, ...] = ()
    imports: tuple[str, ...] = ()  # the driver's functions
    relocations: tuple[Relocation, ...] = ()
    required_cluster: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: tuple[int, int, int]  # in blocks
    block: tuple[int, int, int]
    args: tuple[Argument, ...]
    shared_bytes: int = 0
    sass: SassResources | None = None
    # Metal's, each by its name or its decimal index.
    function_constants: Mapping[str, FunctionConstant] = field(default_factory=dict, hash=False)
    # By their symbols: what __constant__ and __device__ variables start with,
    variables: Mapping[str, Argument] = field(default_factory=dict, hash=False)
    # and the buffers that hold __device__ variables, or their first bytes.
    variable_buffers: Mapping[str, str] = field(default_factory=dict, hash=False)
    indirect: tuple[str, ...] = ()  # the buffers that only pointers in other buffers lead to
    cluster: tuple[int, int, int] | None = None  # in blocks

    def with_required_cluster(self, required: Sequence[int]) -> "Launch":
        x, y, z = (*required, 1, 1)[:3]
        if self.cluster not in (None, (x, y, z)):
            raise InputError(
                f"{self.kernel} requires the cluster {(x, y, z)}, but the launch has {self.cluster}"
            )
        return replace(self, cluster=(x, y, z))

    @property
    def buffers(self) -> list[str]:
        """The names of all that the kernel is given pointers to."""
        given = leaves([*self.args, *self.variables.values()])
        named = [each.name for each in given if isinstance(each, Buffer)]
        return list(dict.fromkeys([*named, *self.indirect]))
