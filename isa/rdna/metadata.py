"""Read the YAML in .amdgpu_metadata, which describes each kernel's arguments."""

from typing import Annotated, Any

import msgspec
import yaml

from bittrue.errors import InputError
from bittrue.isa.rdna.line import Line

_MAX_DEPTH = 32
_Bytes = Annotated[int, msgspec.Meta(ge=0, le=1 << 16)]


class _ArgumentEntry(msgspec.Struct, rename=lambda name: f".{name}"):
    offset: _Bytes
    size: _Bytes
    value_kind: str


class KernelEntry(msgspec.Struct, rename=lambda name: f".{name}"):
    name: str
    max_flat_workgroup_size: int
    reqd_workgroup_size: tuple[int, int, int] | None = None
    args: tuple[_ArgumentEntry, ...] = ()


class _Metadata(msgspec.Struct, rename=lambda name: f"amdhsa.{name}"):
    kernels: tuple[KernelEntry, ...]


def read_metadata(opening: Line, document: str) -> dict[str, KernelEntry]:
    try:
        metadata = msgspec.convert(_tree(document), _Metadata, strict=False)
    except (yaml.YAMLError, ValueError, TypeError, msgspec.MsgspecError) as error:
        if mark := getattr(error, "problem_mark", None):
            place = f"line {opening.number + 1 + mark.line}, column {mark.column + 1}"
            raise InputError(f"{place}: the metadata is not valid YAML") from None
        raise opening.error(f"in the metadata, {' '.join(str(error).split())}") from None
    return {kernel.name: kernel for kernel in metadata.kernels}


def _tree(document: str) -> object:
    """Parse YAML to lists, dicts and text.

    `yaml.load` is slower, and deep nesting overflows its C stack.
    """
    stack: list[list[Any]] = [[]]
    for event in yaml.parse(document, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if isinstance(event, yaml.ScalarEvent):
            stack[-1].append(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append([])
            if len(stack) > _MAX_DEPTH:
                raise ValueError("the nesting is too deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            items, is_list = stack.pop(), isinstance(event, yaml.SequenceEndEvent)
            stack[-1].append(items if is_list else dict(zip(items[::2], items[1::2], strict=True)))
        elif isinstance(event, yaml.AliasEvent):
            raise ValueError("aliases are not supported")
    return stack[0][0] if stack[0] else None
