"""A Triton driver that launches on the interpreter, and replacements for Triton's benchmarking."""

import io
import re
import struct
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

import torch
import triton
from elftools.elf.elffile import ELFFile
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.runtime.autotuner import Autotuner

from bittrue.errors import InputError
from bittrue.frameworks import properties
from bittrue.frameworks.triton_launcher import Launcher
from bittrue.host.gpu import VirtualGpu
from bittrue.sim.microcode.arguments import MAX_THREADS

_NVIDIA_REGISTERS = re.compile(rb"\x04\x2f\x08\x00....(....)", re.DOTALL)  # in .nv.info
_AMD_REGISTERS = re.compile(rb"\.vgpr_count(?:\xcc(.)|\xcd(..)|(.))", re.DOTALL)  # MessagePack


class _DeviceIndex(int):
    """Device 0. Each virtual GPU's is distinct, as Triton caches compiled kernels by device."""

    def __eq__(self, other: object) -> bool:
        return self is other if isinstance(other, _DeviceIndex) else other == 0

    __hash__ = int.__hash__


def _registers(binary: bytes) -> int:
    if info := ELFFile(io.BytesIO(binary)).get_section_by_name(".nv.info"):
        found = _NVIDIA_REGISTERS.search(info.data())
        return struct.unpack("<I", found[1])[0] if found else 0
    found = _AMD_REGISTERS.search(binary)
    return int.from_bytes(b"".join(found.groups(b""))) if found else 0


class _Driver(DriverBase):  # type: ignore[misc]
    def __init__(self, gpu: VirtualGpu) -> None:
        self._gpu, self._index = gpu, _DeviceIndex()
        self.utils, self.launcher_cls = self, partial(Launcher, gpu)

    @classmethod
    def is_active(cls) -> bool:
        return True

    def get_current_target(self) -> Any:
        target = self._gpu.target
        backend, arch = ("cuda", target.sm) if target.sm else ("hip", target.name)
        return GPUTarget(backend, arch, target.wave_size)

    def get_current_device(self) -> int:
        return self._index

    def set_current_device(self, device: object) -> None:
        """Do nothing: there is only one device."""

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return torch.device("cuda", 0)

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return properties.capability(self._gpu.target)

    def get_device_properties(self, device: object = None) -> dict[str, object]:
        target = self._gpu.target
        return {
            "arch": target.name,
            "max_shared_mem": target.max_shared_bytes,
            "max_num_regs": properties.REGISTERS,
            "max_threads_per_sm": properties.THREADS,
            "multiprocessor_count": properties.MULTIPROCESSORS,
            "warpSize": target.wave_size,
            "sm_clock_rate": properties.CLOCK_KHZ,
            "mem_clock_rate": properties.CLOCK_KHZ,
            "mem_bus_width": properties.BUS_BITS,
            "cooperativeLaunch": 1,
        }

    def load_binary(self, name: str, binary: bytes, *_: object) -> tuple[str, str, int, int, int]:
        """Return the module, the function, and its registers, spills and thread limit."""
        return name, name, _registers(binary), 0, MAX_THREADS

    def unload_module(self, module: object) -> None:
        """Do nothing: loading allocated nothing."""

    def map_python_to_cpp_type(self, ty: str) -> str:
        raise InputError("compiling a kernel ahead of time is not supported")

    def get_benchmarker(self) -> Callable[..., Any]:
        """Return the autotuner's timer, which counts the instructions of a single run."""
        return partial(_measure, lambda: self._gpu.instructions)

    def get_empty_cache_for_benchmark(self) -> Any:
        return torch.empty(1, device="cuda")

    def clear_cache(self, cache: object) -> None:
        """Do nothing: there is no L2 cache to clear."""


def _measure(
    clock: Callable[[], float],
    fn: Callable[[], object],
    warmup: float = 0,
    rep: float = 0,
    grad_to_none: object = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    start = clock()
    fn()
    return triton.testing._summarize_statistics([clock() - start], quantiles, return_mode)


def _skip_report(mark: Any, *_: object, **__: object) -> None:
    reason = "the interpreter's times say nothing about a GPU's"
    print(f"bittrue: the benchmark {mark.fn.__name__} is not run: {reason}", file=sys.stderr)


def _tune_afresh(tuner: Any, key: object, configs: object, benchmark: Callable[[], None]) -> bool:
    """Autotune without the cache on disk, which a later run on a real GPU would read."""
    benchmark()
    return False


def install(stack: ExitStack, gpu: VirtualGpu) -> None:
    driver, once = _Driver(gpu), partial(_measure, lambda: time.perf_counter() * 1000)

    def in_graph(fn: Callable[[], object], *args: Any, **named: Any) -> Any:
        return once(fn, 0, *args, **named)

    load = triton.compiler.CompiledKernel._init_handles

    def load_for_good(kernel: Any) -> None:
        """A kernel may outlive this driver, so it must not ask to be unloaded when it is freed."""
        load(kernel)
        kernel._module_pid = None

    for owner, names in (
        (triton.runtime.driver, {"_active": driver, "_default": driver}),
        (triton.testing, {"do_bench": once, "do_bench_cudagraph": in_graph}),
        (triton.testing.Mark, {"run": _skip_report}),
        (Autotuner, {"check_disk_cache": _tune_afresh}),
        (triton.compiler.CompiledKernel, {"_init_handles": load_for_good}),
    ):
        stack.enter_context(mock.patch.multiple(owner, **names))
    if triton.knobs.runtime.interpret:
        raise InputError("TRITON_INTERPRET is set, so no kernel would be compiled: unset it")
