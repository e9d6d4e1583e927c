"""Running a GPU listing from files, whoever wrote it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue import files
from bittrue.errors import ExecutionError, InputError
from bittrue.files import Arrays, PathLike
from bittrue.isa.launch import Buffer
from bittrue.launch_file import Tolerance, read_banks, read_launch
from bittrue.report import JSON_FORMAT
from bittrue.text import counted

ISA_BY_SUFFIX = {".ptx": "ptx", ".sass": "sass", ".s": "rdna", ".ll": "air"}


@dataclass(frozen=True)
class RunReport:
    """It is true if the kernel finished and every expected buffer matched."""

    kernel: str
    buffers: Arrays = field(default_factory=dict, repr=False)
    instructions: int = 0
    seconds: float = 0.0  # executing
    compared: int = 0  # elements
    failures: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_json(self) -> dict[str, Any]:
        return {
            "format": JSON_FORMAT,
            "passed": self.passed,
            "kernel": self.kernel,
            "seconds": self.seconds,
            "instructions": self.instructions,
            "compared": self.compared,
            "failures": list(self.failures),
        }

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        if self.failures:
            return "\n  ".join([f"{self.kernel}: FAIL", *self.failures])
        work = f"{counted(self.instructions, 'instruction')} in {self.seconds * 1000:,.1f} ms"
        if not self.compared:
            return f"{self.kernel}: {work}, nothing compared"
        return f"{self.kernel}: PASS, {work}, {counted(self.compared, 'element')} compared"


def run(
    listing: PathLike,
    launch: PathLike,
    inputs: PathLike | Arrays,
    *,
    expect: PathLike | Arrays | None = None,
) -> RunReport:
    """Interprets `listing`, whose suffix names its ISA, on the buffers in `inputs`."""
    path = Path(listing)
    if (isa := ISA_BY_SUFFIX.get(path.suffix.lower())) is None:
        raise InputError(f"the listing {path} must end in one of {', '.join(ISA_BY_SUFFIX)}")
    text = files.read_text(path)
    started, tolerances = read_launch(Path(launch))
    banks = read_banks(path) if isa == "sass" else None
    buffers = _buffers(inputs)
    expected = {} if expect is None else _buffers(expect)
    if expect is not None and not expected:
        raise InputError("there are no expected buffers to compare")
    needed = [arg.name for arg in started.args if isinstance(arg, Buffer)]
    for name in [*needed, *expected, *tolerances]:
        if name not in buffers:
            raise InputError(f"the inputs have no buffer named {name!r}, only {list(buffers)}")
    expected = {name: _like(name, buffers[name], array) for name, array in expected.items()}

    from bittrue.sim.run import load  # bad input is refused before LLVM loads

    try:
        with files.blaming(path):
            outcome = load(text, isa, started, banks).run(buffers)
    except ExecutionError as error:
        return RunReport(started.kernel, failures=(str(error),))
    results = {**buffers, **outcome.buffers}
    differences = (
        _difference(name, results[name], expected[name], tolerances) for name in expected
    )
    return RunReport(
        started.kernel,
        results,
        outcome.instructions,
        outcome.seconds,
        compared=sum(array.size for array in expected.values()),
        failures=tuple(filter(None, differences)),
    )


def _buffers(source: PathLike | Arrays) -> Arrays:
    """Each array as a device would hold it: little-endian, in C order."""
    arrays = files.read_arrays(Path(source)) if isinstance(source, str | os.PathLike) else source
    if not isinstance(arrays, Mapping):
        raise InputError("buffers need names: give a .npz, not a lone array")
    buffers = {name: np.atleast_1d(array) for name, array in arrays.items()}
    for name, array in buffers.items():
        if array.dtype.kind not in "biufc":
            raise InputError(f"the buffer {name!r} must hold numbers, not {array.dtype}")
    return {
        name: np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        for name, array in buffers.items()
    }


def _like(name: str, buffer: NDArray[Any], expected: NDArray[Any]) -> NDArray[Any]:
    """`expected` with as many bytes as `buffer`; wider integers do if their values fit."""
    if expected.nbytes == buffer.nbytes:
        return expected
    if expected.size == buffer.size and {expected.dtype.kind, buffer.dtype.kind} <= set("iu"):
        narrowed = expected.astype(buffer.dtype)
        if np.array_equal(narrowed, expected):
            return narrowed
    raise InputError(
        f"the buffer {name!r} is {buffer.dtype} {buffer.shape}, "
        f"but is expected as {expected.dtype} {expected.shape}"
    )


def _difference(
    name: str, buffer: NDArray[Any], expected: NDArray[Any], tolerances: Mapping[str, Tolerance]
) -> str | None:
    got = buffer.ravel().view(expected.dtype).reshape(expected.shape)
    if name in tolerances and expected.dtype == np.float32:
        allowed = tolerances[name]
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(got, expected, allowed.rtol, allowed.atol, equal_nan=True)
    else:
        raw = f"V{expected.itemsize}"
        wrong = got.view(raw) != expected.view(raw)
    if not wrong.any():
        return None
    first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    return (
        f"{name}: {wrong.sum():,} of {wrong.size:,} elements differ, first at {list(first)}: "
        f"got {_shown(got[first])}, expected {_shown(expected[first])}"
    )


def _shown(value: np.generic) -> str:
    """Floats come with their bits, since two NaNs print alike."""
    return f"{value!s} (0x{value.tobytes()[::-1].hex()})" if value.dtype.kind == "f" else str(value)
