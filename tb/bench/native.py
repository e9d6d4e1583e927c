"""The functions of verilator/main.cpp, which are part of the running executable."""

import ctypes

from cocotb.handle import SimHandleBase

_program = ctypes.CDLL(None)
_program.bt_variable.restype = ctypes.c_void_p
_program.bt_take_recorded.restype = ctypes.c_void_p
_program.bt_clock.argtypes = (ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p, ctypes.c_int)


def _address(variable: SimHandleBase) -> int:
    scope, _, name = variable._path.rpartition(".")
    address: int | None = _program.bt_variable(scope.encode(), name.encode())
    if address is None:
        raise LookupError(f"{variable._path} is not public")
    return address


def read(memory: SimHandleBase, count: int, offset: int = 0) -> bytes:
    """Read part of a byte-wide memory directly, as cocotb's handles would take seconds."""
    return ctypes.string_at(_address(memory) + offset, count)


def write(memory: SimHandleBase, data: bytes, offset: int = 0) -> None:
    ctypes.memmove(_address(memory) + offset, data, len(data))


def clock(clk: SimHandleBase, limit: int, watched: SimHandleBase | None, wanted: int) -> int:
    pointer = None if watched is None else _address(watched)
    return int(_program.bt_clock(_address(clk), limit, pointer, wanted))


def take_recorded() -> bytes:
    """Return the bytes that the probe has recorded since the last call."""
    size = ctypes.c_size_t()
    return ctypes.string_at(_program.bt_take_recorded(ctypes.byref(size)), size.value)


def take_coverage(path: str) -> None:
    _program.bt_take_coverage(path.encode())


def take_failures() -> int:
    return int(_program.bt_take_failures())
