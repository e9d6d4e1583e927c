"""Gives PyTorch's CPU build a `cuda` device.

A tensor on it is a CPU tensor whose storage is marked. PyTorch's own operators run on the CPU, and
their results are marked if an operand was.
"""

import ctypes
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from bittrue.errors import InputError
from bittrue.host.allocations import Allocation

_GPU, _CPU, _MARK = torch.device("cuda", 0), torch.device("cpu"), "_bittrue_on_gpu"
_JUNK = 0xCD  # fills a new tensor, so that an element that no kernel stores cannot be right by luck
_Tensor = torch.Tensor
_UNINITIALISED = {torch.empty, torch.empty_like, torch.empty_strided}
_UNINITIALISED |= {_Tensor.new_empty, _Tensor.new_empty_strided}
_QUESTIONS = {  # the answers for a tensor on the GPU
    _Tensor.device.__get__: _GPU,
    _Tensor.is_cuda.__get__: True,
    _Tensor.is_cpu.__get__: False,
    _Tensor.get_device: 0,
    _Tensor.record_stream: None,
}
_CONVERSIONS = {torch.as_tensor, torch.asarray}
_IN_FLOAT32 = {  # under a GPU's autocast, but not under the CPU's
    *("softmax", "log_softmax", "softmin", "softplus", "layer_norm", "group_norm", "normalize"),
    *("sum", "cumsum", "cumprod", "norm", "dist", "renorm", "cosine_similarity", "logsumexp"),
    *("exp", "expm1", "log", "log2", "log10", "log1p", "pow", "__pow__", "__rpow__", "rsqrt"),
    *("reciprocal", "acos", "asin", "cosh", "sinh", "tan", "erfinv"),
}
_addressed: "weakref.WeakSet[Any]" = weakref.WeakSet()  # storages whose address has been asked for


def _tensors(value: object) -> Iterator[Any]:
    if isinstance(value, _Tensor):
        if value.layout == torch.strided and value.is_cpu:
            yield value
    elif isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, int | float):
                yield from _tensors(item)


def _is_gpu(device: Any) -> bool:
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda" and device.index:
        raise InputError(f"there is one GPU, so there is no {device}")
    return bool(device.type == "cuda")


def _autocast(function: Callable[..., Any], args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """Calls an operator under the CPU's autocast, if the GPU's is on."""
    halves = torch.float16, torch.bfloat16
    if not torch.is_autocast_enabled("cuda") or torch.get_autocast_dtype("cuda") not in halves:
        return function(*args, **named)
    if getattr(function, "__name__", "") in _IN_FLOAT32 and named.get("dtype") is None:
        args = [each.float() if getattr(each, "dtype", None) in halves else each for each in args]
    with torch.autocast("cpu", torch.get_autocast_dtype("cuda"), cache_enabled=False):
        return function(*args, **named)


def allocation(storage: Any, dtype: Any = None) -> Allocation:
    """Returns a storage's memory: as words if it may hold addresses, and otherwise as bytes."""
    size = storage.nbytes()
    memory: Any = (ctypes.c_uint8 * size).from_address(storage.data_ptr())
    memory.owner = storage
    words = dtype in (torch.int64, torch.uint64) and size % 8 == 0
    return Allocation(storage.data_ptr(), np.frombuffer(memory, np.uint64 if words else np.uint8))


def addressed() -> list[Allocation]:
    """Returns the allocations that the program may have stored pointers to."""
    return [allocation(each, each._bittrue_dtype) for each in _addressed if each.nbytes()]


class _GpuTensors(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        # The autograd engine creates gradients without going through this mode.
        self.in_backward = False

    def on_gpu(self, tensor: object) -> bool:
        return any(
            getattr(each.untyped_storage(), _MARK, self.in_backward) for each in _tensors(tensor)
        )

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        named = dict(kwargs or {})
        if function in _QUESTIONS and self.on_gpu(args[0]):
            return _QUESTIONS[function]
        if function is _Tensor.data_ptr and any(True for _ in _tensors(args[0])):
            _addressed.add(storage := args[0].untyped_storage())
            storage._bittrue_dtype = args[0].dtype
        elif function in (_Tensor.cuda, _Tensor.cpu):
            device = (*args[1:], named.get("device"))[0] or "cuda"
            return self._move(args[0], function is _Tensor.cuda and _is_gpu(device))
        elif function is _Tensor.to:
            return self._to(args[0], list(args[1:]), named)
        elif function is _Tensor.type_as:
            return self._to(args[0], [*args[1:], *named.values()], {})
        elif function is _Tensor.pin_memory:
            return args[0].clone()
        elif function is torch._C._nn._parse_to:
            return function(*args, **named)
        return self._call(function, args, named)

    def _call(
        self, function: Callable[..., Any], args: Sequence[Any], named: dict[str, Any]
    ) -> Any:
        device, operands = named.get("device"), [*_tensors([*args, *named.values()])]
        if device is None and function in _device._device_constructors():
            device = _device.CURRENT_DEVICE
        gpu = self.on_gpu(operands) if device is None else _is_gpu(device)
        if device is not None and gpu:
            named["device"] = _CPU
        if "pin_memory" in named:
            named["pin_memory"] = False
        result = _autocast(function, args, named) if gpu else function(*args, **named)
        if function in _CONVERSIONS and device is not None:
            borrowed = not isinstance(args[0] if args else None, _Tensor)
            result = self._move(result.clone() if gpu and borrowed else result, gpu)
        if gpu or self.in_backward:
            old = [each.untyped_storage() for each in operands]
            for tensor in _tensors(result):
                if not any(tensor.untyped_storage() is storage for storage in old):
                    setattr(tensor.untyped_storage(), _MARK, gpu)
        if gpu and function in _UNINITIALISED and "out" not in named:
            result.untyped_storage().fill_(_JUNK)
        return result

    def _move(self, tensor: Any, gpu: bool, original: Any = None) -> Any:
        """Returns the tensor on that device, copied if it would share memory with another's."""
        original = tensor if original is None else original
        if not any(True for _ in _tensors(tensor)):
            return tensor
        if tensor.untyped_storage() is original.untyped_storage():
            if self.on_gpu(original) == gpu:
                return tensor
            tensor = tensor.clone()
        setattr(tensor.untyped_storage(), _MARK, gpu)
        return tensor

    def _to(self, tensor: Any, args: list[Any], named: dict[str, Any]) -> Any:
        gpu = self.on_gpu(tensor)
        if named.get("device") is not None:
            gpu = _is_gpu(named["device"])
            named["device"] = _CPU if gpu else named["device"]
        elif args and isinstance(args[0], _Tensor):
            gpu = self.on_gpu(args[0])
        elif args and isinstance(args[0], str | int | torch.device):
            gpu = _is_gpu(args[0])
            args[0] = _CPU if gpu else args[0]
        return self._move(tensor.to(*args, **named), gpu, tensor)


def _load_onto_gpu(storage: Any, location: str) -> Any:
    if not location.startswith("cuda"):
        return None
    setattr(storage, _MARK, True)
    return storage


def allow_checkpoints(stack: ExitStack) -> None:
    """Stop activation checkpointing from comparing tensors' devices.

    It records a tensor's device where this mode is off, so sees the CPU, and checks it where the
    mode is on.
    """
    checks = sys.modules["torch.utils.checkpoint"]._allowed_determinism_checks_to_fns
    stack.enter_context(
        mock.patch.dict(checks, default=lambda x: {"shape": x.shape, "dtype": x.dtype})
    )


def install(stack: ExitStack) -> None:
    mode, run_backward = _GpuTensors(), torch.autograd._engine_run_backward

    def backward(outputs: Any, *args: Any, **named: Any) -> Any:
        """Re-enter the mode, which PyTorch leaves during a call, for custom backward passes."""
        with mock.patch.object(mode, "in_backward", mode.on_gpu(outputs)), mode:
            return run_backward(outputs, *args, **named)

    stack.enter_context(mock.patch.object(torch.autograd, "_engine_run_backward", backward))
    loaders = [(0, lambda storage: None, _load_onto_gpu), *torch.serialization._package_registry]
    stack.enter_context(mock.patch.object(torch.serialization, "_package_registry", loaders))
    stack.enter_context(mode)
