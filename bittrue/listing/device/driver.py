"""NVIDIA's cuda-bindings, with its status codes turned into errors."""

from importlib import import_module
from typing import Any

from bittrue.base.text import pip_install, printable
from bittrue.errors import ExecutionError, ToolError

_LOG_BYTES = 16384
_RUNNING = ("cuLaunchKernel", "cuCtxSynchronize")  # a failure in these is the kernel's fault


class Driver:
    def __init__(self) -> None:
        try:
            self.api: Any = import_module("cuda.bindings.driver")
        except ImportError:
            raise ToolError(
                f"running on a GPU needs the cuda extra: run `{pip_install('bittrue[cuda]')}`"
            ) from None
        try:
            self.call("cuInit", 0)
        except RuntimeError:  # how the bindings say that they found no libcuda
            raise ToolError("there is no GPU to run on: no NVIDIA driver is installed") from None
        except ToolError as error:
            raise ToolError(f"there is no GPU to run on: {error}") from None

    def call(self, function: str, *arguments: object) -> Any:
        """Call a driver function, raise if it fails, and return its result if it has one."""
        status, *results = getattr(self.api, function)(*arguments)
        if status != self.api.CUresult.CUDA_SUCCESS:
            kind = ExecutionError if function in _RUNNING else ToolError
            raise kind(f"{function} failed with {status.name}")
        return results[0] if results else None

    def load_module(self, image: bytes) -> Any:
        """Loads PTX or a cubin. A failure quotes the log of the driver's compiler."""
        log, option = bytearray(_LOG_BYTES), self.api.CUjit_option
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        try:
            return self.call("cuModuleLoadDataEx", image, len(options), options, [log, len(log)])
        except ToolError as error:
            lines = log.partition(b"\0")[0].decode(errors="replace").splitlines()
            raise ToolError("\n  ".join([str(error), *map(printable, lines)])) from None

    def release(self, function: str, handle: object) -> None:
        """Free a resource, ignoring errors: after a fault every call fails, which would hide it."""
        getattr(self.api, function)(handle)
