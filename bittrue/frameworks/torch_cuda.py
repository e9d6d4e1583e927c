"""Replace `torch.cuda` with a fake that has one GPU, on which every launch finishes at once."""

import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

from bittrue.errors import InputError
from bittrue.frameworks import properties
from bittrue.isa.targets import GpuTarget

_HIP_VERSION, _CUDA_VERSION = "7.0.0", "13.0"
_IGNORED = (
    *("init", "synchronize", "empty_cache", "set_stream", "set_device", "ipc_collect"),
    *("reset_peak_memory_stats", "reset_max_memory_allocated"),
)
_BYTE_COUNTS = (
    "memory_allocated",
    "max_memory_allocated",
    "memory_reserved",
    "max_memory_reserved",
)


def _always(value: object) -> Callable[..., Any]:
    return lambda *_, **__: value


class Event:
    def __init__(self, *_: object, **__: object) -> None:
        self._time = 0.0

    def record(self, stream: object = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: "Event") -> float:
        """Returns the interpreter's milliseconds, which say nothing about a GPU's."""
        return (end._time - self._time) * 1000

    synchronize = wait = _always(None)
    query = _always(True)


class Stream(nullcontext[Any]):
    cuda_stream = device_index = 0
    device = torch.device("cuda", 0)

    def __init__(self, *_: object, **__: object) -> None:
        super().__init__(self)

    def record_event(self, event: Event | None = None) -> Event:
        (event := event or Event()).record()
        return event

    synchronize = wait_stream = wait_event = _always(None)
    query = _always(True)


class _Device(nullcontext[None]):
    def __init__(self, device: object) -> None:
        super().__init__()


class _Graph:
    def __init__(self, *_: object, **__: object) -> None:
        raise InputError("CUDA graphs are not supported: launch the kernels directly")


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class _Generator(torch.Generator, metaclass=_AnyGenerator):  # type: ignore[misc]
    def __new__(cls, device: object = "cpu") -> Any:
        return torch._C.Generator("cpu")


def install(stack: ExitStack, target: GpuTarget) -> None:
    major, minor = properties.capability(target)
    described = SimpleNamespace(
        name=properties.device_name(target),
        gcnArchName=target.name,
        major=major,
        minor=minor,
        total_memory=properties.MEMORY_BYTES,
        multi_processor_count=properties.MULTIPROCESSORS,
        max_threads_per_multi_processor=properties.THREADS,
        regs_per_multiprocessor=properties.REGISTERS,
        shared_memory_per_block=min(target.max_shared_bytes, 48 << 10 if target.sm else 64 << 10),
        shared_memory_per_block_optin=target.max_shared_bytes,
        shared_memory_per_multiprocessor=target.max_shared_bytes,
        L2_cache_size=properties.CACHE_BYTES,
        warp_size=target.wave_size,
    )
    answers = {
        **dict.fromkeys(_IGNORED),
        **dict.fromkeys(_BYTE_COUNTS, 0),
        **dict.fromkeys(("is_available", "is_bf16_supported"), True),
        **dict.fromkeys(("current_stream", "default_stream", "stream"), Stream()),
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": (major, minor),
        "get_device_name": described.name,
        "get_device_properties": described,
        "get_arch_list": [target.name],
        "mem_get_info": (properties.MEMORY_BYTES,) * 2,
        "_lazy_init": None,
    }
    cuda: dict[str, object] = {name: _always(value) for name, value in answers.items()}
    cuda |= {
        "Event": Event,
        "Stream": Stream,
        "device": _Device,
        "device_of": _Device,
        "CUDAGraph": _Graph,
    }
    cuda |= dict.fromkeys(("manual_seed", "manual_seed_all"), torch.default_generator.manual_seed)
    cuda["get_rng_state"] = lambda device=0: torch.get_rng_state()
    cuda["set_rng_state"] = lambda state, device=0: torch.set_rng_state(state)
    cuda["initial_seed"] = torch.initial_seed
    version = {"cuda": _CUDA_VERSION} if target.sm else {"cuda": None, "hip": _HIP_VERSION}
    for module, names in (
        (torch.cuda, cuda),
        (torch.cuda.nvtx, dict.fromkeys(("range_push", "range_pop", "mark"), _always(None))),
        (torch.accelerator, {"synchronize": _always(None)}),
        (torch.version, version),
        (torch, {"Generator": _Generator}),
    ):
        stack.enter_context(mock.patch.multiple(module, **names))
