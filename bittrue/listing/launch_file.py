"""Read and write launch.json, and read the constant banks that may be beside a SASS listing."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from bittrue.base import files, schema
from bittrue.errors import InputError
from bittrue.isa.launch import Argument, Buffer, Bytes, Launch, SassResources, Scalar, Struct

FORMAT = 1
MAX_LAUNCH_THREADS = 2**32  # a GPU allows grids that no interpreter would finish
MAX_STRUCT_DEPTH = 32
_OPTIONS = {"offset": ("buffer",), "align": ("bytes", "struct")}  # the kinds that each goes with
DTYPES = (
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64"),
)

Size = Annotated[int, Meta(ge=0, lt=2**31)]
Extent = Annotated[int, Meta(ge=1, lt=2**31)]
Extents = Extent | Annotated[list[Extent], Meta(min_length=1, max_length=3)]
Number = bool | int | float


class Tolerance(schema.Table, frozen=True):
    rtol: Annotated[float, Meta(ge=0)] = 0.0
    atol: Annotated[float, Meta(ge=0)] = 0.0


class BufferRules(NamedTuple):
    """What a launch says about its buffers, by their names."""

    tolerance: Mapping[str, Tolerance]  # floats that need only be close to what is expected
    dtypes: Mapping[str, str]  # the elements that the kernel takes, which a listing does not say


class _Argument(schema.Table, frozen=True):
    buffer: str | None = None
    offset: Annotated[int, Meta(ge=0, lt=2**39)] | None = None
    i8: int | None = None
    u8: int | None = None
    i16: int | None = None
    u16: int | None = None
    i32: int | None = None
    u32: int | None = None
    i64: int | None = None
    u64: int | None = None
    f16: float | None = None
    f32: float | None = None
    f64: float | None = None
    boolean: bool | None = msgspec.field(default=None, name="bool")
    bytes: str | None = None
    struct: "list[_Argument] | None" = None
    align: Literal[1, 2, 4, 8, 16, 32, 64, 128] | None = None


_ARGUMENT_FIELDS = msgspec.structs.fields(_Argument)


class _Sass(schema.Table, frozen=True):
    registers: Size | None = None
    static_shared_bytes: Size | None = None
    stack_bytes: Size | None = None


class _Document(schema.Table, frozen=True):
    kernel: str
    grid: Extents
    block: Extents
    args: list[_Argument]
    shared_bytes: Size = 0
    cluster: Extents | None = None
    sass: _Sass | None = None
    tolerance: dict[str, Tolerance] = msgspec.field(default_factory=dict)
    dtypes: dict[str, str] = msgspec.field(default_factory=dict)
    function_constants: dict[str, Number | list[Number]] = msgspec.field(default_factory=dict)
    variables: dict[str, _Argument] = msgspec.field(default_factory=dict)
    format: int = FORMAT


def read_launch(source: files.PathLike | Mapping[str, Any]) -> tuple[Launch, BufferRules]:
    if isinstance(source, Mapping):
        with files.blaming("the launch"):
            return _launch(schema.check_format(_plain(source), FORMAT))
    table = schema.read_table(Path(source), FORMAT)
    with files.blaming(source):
        return _launch(table)


def launch_json(
    launch: Launch,
    tolerance: Mapping[str, Tolerance] | None = None,
    buffers: files.Arrays | None = None,
) -> bytes:
    document = {
        "kernel": launch.kernel,
        "grid": launch.grid,
        "block": launch.block,
        "shared_bytes": launch.shared_bytes,
        "args": [_written(argument) for argument in launch.args],
    }
    if launch.cluster:
        document["cluster"] = launch.cluster
    if launch.sass:
        document["sass"] = _Sass(*(getattr(launch.sass, key) for key in _Sass.__struct_fields__))
    if tolerance:
        document["tolerance"] = tolerance
    if buffers:
        document["dtypes"] = {name: array.dtype.name for name, array in buffers.items()}
    if launch.function_constants:
        document["function_constants"] = launch.function_constants
    if launch.variables:
        document["variables"] = {name: _written(each) for name, each in launch.variables.items()}
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def read_banks(listing: Path) -> dict[int, bytes] | None:
    for path in (listing.with_suffix(".banks.json"), listing.with_name("kernel.banks.json")):
        if path.exists():
            table = schema.read_table(path, FORMAT)
            table.pop("format", None)
            with files.blaming(path):
                return dict(_bank(key, digits) for key, digits in table.items())
    return None


def _bank(key: str, digits: Any) -> tuple[int, bytes]:
    try:
        return int(key), bytes.fromhex(digits)
    except (TypeError, ValueError):
        raise InputError(f"{key!r}: a bank is its number, then pairs of hex digits") from None


def _launch(table: dict[str, Any]) -> tuple[Launch, BufferRules]:
    document = schema.convert(table, _Document)
    with files.blaming("dtypes"):
        dtypes = {k: schema.choose("type", name, DTYPES) for k, name in document.dtypes.items()}
    launch = Launch(
        document.kernel,
        _three(document.grid),
        _three(document.block),
        tuple(_argument(f"args[{n}]", given) for n, given in enumerate(document.args)),
        document.shared_bytes,
        SassResources(**msgspec.structs.asdict(document.sass)) if document.sass else None,
        document.function_constants,
        {name: _argument(f"variables.{name}", each) for name, each in document.variables.items()},
        cluster=None if document.cluster is None else _three(document.cluster),
    )
    check_threads(launch)
    return launch, BufferRules(document.tolerance, dtypes)


def check_threads(launch: Launch) -> None:
    if (threads := math.prod((*launch.grid, *launch.block))) > MAX_LAUNCH_THREADS:
        raise InputError(
            f"grid and block make {threads:,} threads, over the limit of {MAX_LAUNCH_THREADS:,}"
        )


def _plain(value: object) -> object:
    """Convert a value to JSON's types: tuples to lists, and numpy's numbers to Python's."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _three(extents: int | list[int]) -> tuple[int, int, int]:
    x, y, z, *_ = [*([extents] if isinstance(extents, int) else extents), 1, 1]
    return x, y, z


def _argument(place: str, argument: _Argument, depth: int = 0) -> Argument:
    fields = {each.encode_name: getattr(argument, each.name) for each in _ARGUMENT_FIELDS}
    kinds = [key for key in fields if key not in _OPTIONS]
    given = [key for key in kinds if fields[key] is not None]
    if len(given) != 1:
        raise InputError(f"{place} needs exactly one of {', '.join(kinds)}")
    kind, value = given[0], fields[given[0]]
    for option, allowed in _OPTIONS.items():
        if fields[option] is not None and kind not in allowed:
            raise InputError(f"{place}: {option} goes with {' or '.join(allowed)}, not with {kind}")
    if kind == "buffer":
        return Buffer(value, argument.offset or 0)
    if kind == "bytes":
        return Bytes(_from_hex(place, value), argument.align)
    if kind != "struct":
        return Scalar(kind, value)
    if depth == MAX_STRUCT_DEPTH:
        raise InputError(f"structs nest more than {MAX_STRUCT_DEPTH} deep")
    members = (_argument(f"{place}.struct[{n}]", each, depth + 1) for n, each in enumerate(value))
    return Struct(tuple(members), argument.align)


def _from_hex(place: str, digits: str) -> bytes:
    with suppress(ValueError):
        if data := bytes.fromhex(digits):
            return data
    raise InputError(f"{place}: bytes takes pairs of hex digits, the lowest address first")


def _written(argument: Argument) -> dict[str, Any]:
    """Convert an argument to its JSON form. This is the inverse of `_argument`."""
    if isinstance(argument, Scalar):
        return {argument.type: argument.value}
    if isinstance(argument, Buffer):
        return {"buffer": argument.name} | ({"offset": argument.offset} if argument.offset else {})
    align = {"align": argument.stated_align} if argument.stated_align else {}
    if isinstance(argument, Bytes):
        return {"bytes": argument.data.hex()} | align
    return {"struct": [_written(member) for member in argument.members]} | align
