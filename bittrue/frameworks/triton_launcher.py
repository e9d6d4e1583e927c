"""Launches a kernel that Triton has compiled: its PTX or AMD assembly, on the tensors' memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import torch
from triton.backends.driver import decompose_descriptor, expand_signature
from triton.runtime import _allocation
from triton.runtime.cache import get_cache_manager

from bittrue.base import files
from bittrue.errors import InputError, ToolError
from bittrue.frameworks import tensors
from bittrue.host.allocations import Allocation, Allocations
from bittrue.host.gpu import VirtualGpu
from bittrue.isa import tensor_map
from bittrue.isa.launch import Argument, Bytes, Launch, Scalar, Struct
from bittrue.listing.source import Source

_SUFFIXES = {"ptx": ".ptx", "rdna": ".amdgcn"}
_FLOATS: dict[str, Any] = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp64": np.float64}
_FLOATS |= {"fp32": np.float32, "f32": np.float32}
_NULL = Scalar("u64", 0)


def _listing(src: Any, metadata: Any, isa: str) -> str:
    group = get_cache_manager(metadata.hash).get_group(f"{src.name[:150]}.json") or {}
    for name, path in group.items():
        if name.endswith(_SUFFIXES[isa]):
            return Path(path).read_text()
    raise ToolError(f"Triton kept no assembly of {metadata.name}: unset TRITON_STORE_BINARY_ONLY")


class Launcher:
    def __init__(self, gpu: VirtualGpu, src: Any, metadata: Any) -> None:
        self._gpu, self._metadata, self._signature = gpu, metadata, src.signature
        self._text = _listing(src, metadata, gpu.target.isa)

    def __call__(self, x: int, y: int, z: int, stream: int, *rest: Any) -> None:
        _function, _packed, described, enter, leave, *values = rest
        if enter is not None:
            enter(described)
        if x * y * z:
            self._launch((int(x), int(y), int(z)), stream, values)
        if leave is not None:
            leave(described)

    def _launch(self, grid: tuple[int, int, int], stream: int, values: Sequence[Any]) -> None:
        gpu, metadata = self._gpu, self._metadata
        arguments = _Arguments(getattr(metadata, "tensordesc_meta", None) or ())
        if len(values) != len(self._signature):
            shown = ", ".join(f"{name}: {type}" for name, type in self._signature.items())
            raise InputError(
                f"{metadata.name}({shown}) takes {len(self._signature)} arguments, "
                f"but is given {len(values)}"
            )
        args = [
            argument
            for (name, type), value in zip(self._signature.items(), values, strict=True)
            for argument in arguments.convert(str(name), type, value)
        ]
        grid = grid[0] * metadata.num_ctas, grid[1], grid[2]
        scratch = None
        if size := getattr(metadata, "global_scratch_size", 0) * grid[0] * grid[1] * grid[2]:
            scratch = _allocation._allocator.get()(size, metadata.global_scratch_align, stream)
        args += [arguments.pointer("scratch", scratch), _NULL]  # the second is a profiler's
        arguments.memory.follow(tensors.addressed)
        block = metadata.num_warps * metadata.warp_size, 1, 1
        launch = Launch(metadata.name, grid, block, tuple(args), metadata.shared)
        if metadata.num_ctas > 1:
            launch = launch.with_required_cluster([metadata.num_ctas])
        kernel = gpu.load(Source(self._text, launch), gpu.target.isa, arguments.memory)
        gpu.run(metadata.name, kernel, arguments.memory, barrier="tl.debug_barrier()")


class _Arguments:
    def __init__(self, descriptors: Sequence[Any]) -> None:
        self.memory, self._descriptors = Allocations(), list(descriptors)

    def convert(self, name: str, type: Any, value: Any) -> Iterator[Argument]:
        if isinstance(type, tuple):
            for index, (inner, item) in enumerate(zip(type, value, strict=True)):
                yield from self.convert(f"{name}[{index}]", inner, item)
        elif type.startswith("tensordesc"):
            yield from self._descriptor(name, type, value)
        elif type.startswith("*"):
            yield self.pointer(name, value)
        elif type in _FLOATS:
            with np.errstate(over="ignore"):
                yield Bytes(_FLOATS[type](value).tobytes())
        elif type != "constexpr":
            yield self._integer(name, type, value)

    def _integer(self, name: str, type: str, value: Any) -> Argument:
        if type not in ("i1", "u1") and type[1:] not in ("8", "16", "32", "64"):
            raise InputError(f"{name} has the type {type}, which is not supported")
        if type[1:] == "64" and value >= 1 << 32:
            with suppress(InputError):  # it is an address if it lies in a tensor
                return self.pointer(name, value)
        size = max(int(type[1:]) // 8, 1)
        return Bytes((int(value) % 2 ** (8 * size)).to_bytes(size, "little"))

    def pointer(self, name: str, value: Any) -> Argument:
        if value is None or (isinstance(value, int) and not value):
            return _NULL
        tensor = value if isinstance(value, torch.Tensor) else getattr(value, "base", None)
        address = value if isinstance(value, int) else value.data_ptr()
        if isinstance(tensor, torch.Tensor):
            if (device := tensor.untyped_storage().device).type != "cpu":
                raise InputError(f"{name} is a tensor on {device}, which a kernel cannot reach")
            allocation = tensors.allocation(tensor.untyped_storage(), tensor.dtype)
            return self.memory.pointer(name, allocation, address or allocation.start)
        return self.memory.pointer(name, self._holding(name, address), address)

    def _holding(self, name: str, address: int) -> Allocation:
        for allocation in tensors.addressed():
            if allocation.start <= address < allocation.end:
                return allocation
        raise InputError(f"{name} is the address {address:#x}, which is in no tensor")

    def _descriptor(self, name: str, type: str, value: Any) -> Iterator[Argument]:
        """Convert a tensor descriptor: to a tensor map with TMA, and otherwise to its fields."""
        types = expand_signature([type], self._descriptors, "map")
        if self._descriptors:
            yield self._tensor_map(name, value, self._descriptors.pop(0))
            types, fields = types[1:], [*value.shape, *value.strides]
        else:
            fields = decompose_descriptor(value)
        for inner, field in zip(types, fields, strict=True):
            yield from self.convert(name, inner, field)

    def _tensor_map(self, name: str, value: Any, layout: Mapping[str, Any]) -> Struct:
        if layout.get("is_im2col") or layout["fp4_padded"] or value.round_f32_to_tf32:
            raise InputError(f"{name}: im2col, padded fp4 and tf32 descriptors are not supported")
        with files.blaming(name):
            fields = tensor_map.encode_tiled(
                list(tensor_map.ELEMENT_BYTES)[layout["elem_type"]],
                value.shape[::-1],
                [stride * layout["elem_size"] for stride in value.strides[-2::-1]],
                layout["block_size"][::-1],
                swizzle=tensor_map.SWIZZLE_BYTES[layout["swizzle"]],
                nan_fill=value.padding == "nan",
            )
        return Struct((self.pointer(name, value.base), Bytes(fields)), tensor_map.MAP_ALIGN)
