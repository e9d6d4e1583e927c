"""A stand-in for cuda.bindings.driver whose GPU is the interpreter."""

import ctypes
import inspect
import re

import numpy as np
from cuda.bindings import driver as real

from bittrue.isa.launch import Buffer, Launch, Scalar
from bittrue.listing.cubin import read_cubin
from bittrue.listing.device.card import GUARD_BYTES
from bittrue.sim.run import run

OK = real.CUresult.CUDA_SUCCESS


class FakeDriver:
    """`after_launch` may damage the allocations; `failing` gives functions an error's name."""

    def __init__(self, folder):
        self.folder, self.capability = folder, {"MAJOR": 9, "MINOR": 0}
        self.memory, self.modules, self.failing, self.calls = {}, {}, {}, []
        self.after_launch = lambda allocations: None

    def __getattr__(self, name):
        genuine = getattr(real, name)
        if not name.startswith("cu"):
            return genuine

        def call(*arguments):
            inspect.signature(genuine).bind(*arguments)
            self.calls.append((name, arguments))
            if name in self.failing:
                return (getattr(real.CUresult, self.failing[name]),)
            result = ANSWERS[name](self, *arguments)
            return (OK,) if result is None else (OK, result)

        return call

    def allocate(self, size):
        base = max(self.memory, default=0) + 2**32
        self.memory[base] = np.zeros(size, np.uint8)
        return real.CUdeviceptr(base)

    def free(self, base):
        del self.memory[int(base)]

    def upload(self, base, host, size):
        ctypes.memmove(self.memory[int(base)].ctypes.data, host, size)

    def download(self, host, base, size):
        ctypes.memmove(host, self.memory[int(base)].ctypes.data, size)

    def load(self, image, count, options, values):
        assert count == len(options) == len(values)
        handle = len(self.calls)
        self.modules[handle] = [image]
        return real.CUmodule(handle)

    def unload(self, module):
        del self.modules[int(module)]

    def function(self, module, name):
        self.modules[int(module)].append(name.decode())
        return real.CUfunction(int(module))

    def launch(self, function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra):
        image, name = self.modules[int(function)]
        if image.startswith(b"\x7fELF"):
            (self.folder / "loaded.cubin").write_bytes(image)
            text, resources, banks = read_cubin(self.folder / "loaded.cubin", name)
            isa, sizes = "sass", resources.parameter_sizes
        else:
            assert image.endswith(b"\0")
            isa, text, resources, banks = "ptx", image[:-1].decode(), None, None
            sizes = [int(bits) // 8 for bits in re.findall(r"\.param\s+\.[a-z](\d+)\s", text)]
        args, allocations = [], {}
        pointers = (ctypes.c_void_p * len(sizes)).from_address(parameters)
        for pointer, size in zip(pointers, sizes, strict=True):
            value = int.from_bytes(ctypes.string_at(pointer, size), "little")
            if value - GUARD_BYTES in self.memory:
                allocations[str(value)] = self.memory[value - GUARD_BYTES]
                args.append(Buffer(str(value)))
            else:
                args.append(Scalar(f"u{8 * size}", value))
        launch = Launch(name, (gx, gy, gz), (bx, by, bz), tuple(args), shared, resources)
        buffers = {key: each[GUARD_BYTES:-GUARD_BYTES] for key, each in allocations.items()}
        for key, result in run(text, isa, launch, buffers, banks).buffers.items():
            buffers[key][:] = result
        self.after_launch(list(allocations.values()))


ANSWERS = {
    "cuInit": lambda *_: None,
    "cuDeviceGet": lambda _, ordinal: real.CUdevice(ordinal),
    "cuDeviceGetName": lambda _, length, device: b"Fake GPU\0".ljust(length),
    "cuDeviceGetAttribute": lambda fake, which, device: fake.capability[which.name[-5:]],
    "cuDevicePrimaryCtxRetain": lambda *_: real.CUcontext(1),
    "cuCtxSetCurrent": lambda *_: None,
    "cuCtxSynchronize": lambda *_: None,
    "cuFuncSetAttribute": lambda *_: None,
    "cuMemAlloc": FakeDriver.allocate,
    "cuMemFree": FakeDriver.free,
    "cuMemcpyHtoD": FakeDriver.upload,
    "cuMemcpyDtoH": FakeDriver.download,
    "cuModuleLoadDataEx": FakeDriver.load,
    "cuModuleUnload": FakeDriver.unload,
    "cuModuleGetFunction": FakeDriver.function,
    "cuLaunchKernel": FakeDriver.launch,
}
