"""How a kernel is started. This and the listing's text are all that an interpreter is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

FunctionConstant = bool | int | float | Sequence[bool | int | float]


@dataclass(frozen=True)
class Buffer:
    name: str


@dataclass(frozen=True)
class Scalar:
    type: str  # i32, u32, i64, u64, f32 or f64
    value: int | float


@dataclass(frozen=True)
class DeviceVariable:
    """A variable in global memory, whose address the driver writes into constant bank 4."""

    name: str
    data: bytes
    offset: int  # of its address in the bank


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


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: tuple[int, int, int]  # in blocks
    block: tuple[int, int, int]
    args: tuple[Buffer | Scalar, ...]
    shared_bytes: int = 0
    sass: SassResources | None = None
    # Metal's, each by its name or its decimal index.
    function_constants: Mapping[str, FunctionConstant] = field(default_factory=dict, hash=False)
