"""A GPU, and a kernel that runs on it with guard bytes around each buffer."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bittrue.base.files import Arrays
from bittrue.errors import ExecutionError, InputError, ToolError
from bittrue.isa.launch import Launch
from bittrue.listing.device.driver import Driver

ISAS = ("ptx", "sass")
GUARD_BYTES = 4096  # a multiple of 256, so a buffer is aligned as the driver's own are
# varied, so that a constant fill cannot match it.
_GUARD = (np.arange(GUARD_BYTES) * 167 + 91).astype(np.uint8)


class Card:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves visible."""

    def __init__(self) -> None:
        self.driver = Driver()
        call, attributes = self.driver.call, self.driver.api.CUdevice_attribute
        device = call("cuDeviceGet", 0)
        major, minor = (
            call("cuDeviceGetAttribute", attribute, device)
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.arch = f"sm_{major}{minor}"
        model = call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        self.name = f"{model} ({self.arch})"
        # Kept until the process ends, as making a context takes far longer than a kernel.
        call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", device))

    def load(self, code: str | bytes, launch: Launch) -> "CardKernel":
        """Load a kernel from PTX text or a cubin."""
        if isinstance(code, str):
            return CardKernel(self.driver, code.encode() + b"\0", launch)
        if self.arch != "sm_90":
            raise ToolError(f"the cubin is for sm_90, so it cannot run on {self.name}")
        return CardKernel(self.driver, code, launch)


class Staged(NamedTuple):
    start: Callable[[], object]  # queues one launch
    finish: Callable[[], Arrays]  # waits, checks the guards and reads the buffers back


@dataclass(frozen=True)
class CardKernel:
    driver: Driver
    image: bytes
    launch: Launch

    def run(self, buffers: Arrays) -> Arrays:
        with self.staged(buffers) as staged:
            staged.start()
            return staged.finish()

    @contextmanager
    def staged(self, buffers: Arrays) -> Iterator[Staged]:
        """Put the kernel and copies of its buffers on the GPU for the duration of the block."""
        call, launch = self.driver.call, self.launch
        names = launch.buffers
        with ExitStack() as held:
            function = self._function(held)
            bases = {name: self._upload(held, buffers[name].tobytes()) for name in names}
            values = [
                np.frombuffer(arg.pack(lambda name: bases[name] + GUARD_BYTES), np.uint8)
                for arg in launch.args
            ]
            pointers = np.array([value.ctypes.data for value in values], np.uintp)
            shape = (*launch.grid, *launch.block, launch.shared_bytes)

            def finish() -> Arrays:
                call("cuCtxSynchronize")
                return {name: self._download(name, bases[name], buffers) for name in names}

            parameters = pointers.ctypes.data if values else 0
            yield Staged(
                partial(call, "cuLaunchKernel", function, *shape, 0, parameters, 0), finish
            )

    def _function(self, held: ExitStack) -> object:
        call, shared_bytes = self.driver.call, self.launch.shared_bytes
        module = self.driver.load_module(self.image)
        held.callback(self.driver.release, "cuModuleUnload", module)
        function = call("cuModuleGetFunction", module, self.launch.kernel.encode())
        if shared_bytes:  # a launch with over 48 KiB in all is refused unless this is asked first
            attributes = self.driver.api.CUfunction_attribute
            limit = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call("cuFuncSetAttribute", function, limit, shared_bytes)
        return function

    def _upload(self, held: ExitStack, content: bytes) -> int:
        guarded = np.concatenate([_GUARD, np.frombuffer(content, np.uint8), _GUARD])
        base = self.driver.call("cuMemAlloc", guarded.size)
        held.callback(self.driver.release, "cuMemFree", base)
        self.driver.call("cuMemcpyHtoD", base, guarded.ctypes.data, guarded.size)
        return int(base)

    def _download(self, name: str, base: int, buffers: Arrays) -> np.ndarray:
        like = buffers[name]
        guarded = np.empty(like.nbytes + 2 * GUARD_BYTES, np.uint8)
        self.driver.call("cuMemcpyDtoH", guarded.ctypes.data, base, guarded.size)
        before, content, after = np.split(guarded, [GUARD_BYTES, -GUARD_BYTES])
        for guard, offset in ((before, -GUARD_BYTES), (after, like.nbytes)):
            if (changed := guard != _GUARD).any():
                raise ExecutionError(
                    f"the kernel wrote outside {name}, at byte {offset + int(changed.argmax()):,} "
                    f"of {like.nbytes:,}"
                )
        return content.view(like.dtype).reshape(like.shape)


def open_card(isas: list[str]) -> Card:
    if not set(isas) & set(ISAS):
        raise InputError("only ptx and sass can run on a device")
    return Card()
