"""Refuses buffers and scalar arguments whose types contradict what the kernel does with them."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from bittrue.base.demangle import parameter_types
from bittrue.base.files import Arrays
from bittrue.base.text import counted
from bittrue.errors import InputError
from bittrue.golden.ops.floats import is_float
from bittrue.isa.launch import Argument, Buffer, Launch, Scalar, Struct, leaves
from bittrue.sim.machine.kernel import LoadedKernel
from bittrue.sim.microcode.arguments import describe
from bittrue.sim.microcode.footprint import Footprint
from bittrue.sim.microcode.program import Source
from bittrue.sim.microcode.value_types import Untyped, Uses
from bittrue.sim.microcode.values import BF16, F16, F32, F64, Type

_FLOATS = {F16: "float16", BF16: "bfloat16", F32: "float32", F64: "float64"}
_MARK = 0x5B7C_0000  # plus its index, a value that marks an argument; no listing has it


def check_scalars(
    launch: Launch, kernel: LoadedKernel, load: Callable[[Launch], LoadedKernel]
) -> None:
    """Refuse an integer for a float parameter, and a float for an integer one.

    Once decoded, an argument looks like a literal of the same value. So if any constant with that
    value is used as the wrong type, the listing is decoded again with a unique value in each
    argument, to find out whether it is the argument.
    """
    _check_pointers(launch, kernel)
    scalars = [
        (f"{'' if arg is each else 'a member of '}argument {n}", each)
        for n, arg in enumerate(launch.args)
        for each in leaves([arg])
        if _is_wide(each)
    ]
    if not any(_misuse(arg, kernel.value_types.of_constant(_bits(arg))) for _, arg in scalars):
        return
    marks = itertools.count(_MARK)
    types = load(replace(launch, args=tuple(_marked(a, marks) for a in launch.args))).value_types
    for mark, (what, arg) in enumerate(scalars, _MARK):
        uses = types.of_constant(mark)
        unanimous = len(uses) == 1 or all(isinstance(use, Untyped) for use in uses)
        if unanimous and (found := _misuse(arg, uses)):
            wanted, source = found
            raise InputError(
                f"{what} is {describe(arg)}, but {launch.kernel} takes it as {wanted} "
                f"at {source}; its signature is {kernel.signature}"
            )


def _check_pointers(launch: Launch, kernel: LoadedKernel) -> None:
    """Refuses a float for a pointer, and a pointer for a float, where the name gives the types."""
    types = parameter_types(launch.kernel, len(launch.args))
    for n, (arg, type) in enumerate(zip(launch.args, types or (), strict=False)):
        is_float = isinstance(arg, Scalar) and arg.type.startswith("f")
        if (is_float and type.endswith("*")) or (isinstance(arg, Buffer) and type == "double"):
            raise InputError(
                f"argument {n} is {describe(arg)}, but {launch.kernel} takes a {type}; "
                f"its signature is {kernel.signature}"
            )


def _is_wide(argument: Argument) -> TypeGuard[Scalar]:
    return isinstance(argument, Scalar) and argument.size >= 4


def _marked(argument: Argument, marks: Iterator[int]) -> Argument:
    if isinstance(argument, Struct):
        return replace(argument, members=tuple(_marked(m, marks) for m in argument.members))
    return Scalar(f"u{argument.type[1:]}", next(marks)) if _is_wide(argument) else argument


def _bits(scalar: Scalar) -> int:
    dtype = f"<{scalar.type[0]}{int(scalar.type[1:]) // 8}"
    return int.from_bytes(np.array(scalar.value, dtype).tobytes(), "little")


def _misuse(scalar: Scalar, uses: Uses) -> tuple[str, Source] | None:
    if not _bits(scalar):  # zero is the same in every type
        return None
    if scalar.type.startswith("f"):
        source = uses.get(Untyped.INTEGER)
        return ("an integer", source) if source and float(scalar.value).is_integer() else None
    type = F64 if scalar.type.endswith("64") else F32
    # An unsigned value may be a float's bits, unless that float would be subnormal.
    if type in uses and (scalar.type.startswith("i") or scalar.value < 1 << type.fraction):
        return f"an f{type.bits}", uses[type]
    return None


def check_buffers(
    buffers: Arrays, footprints: Mapping[str, Footprint], kernel: LoadedKernel, advice: str = ""
) -> None:
    """Refuse every buffer that the run used as a type other than its array's."""
    complaints = {
        name: f"the buffer {name!r} is {array.dtype.name}, but {found}"
        for name, array in buffers.items()
        if (found := _contradiction(array, footprints[name], kernel))
    }
    if complaints:
        advice = advice or (
            "give the type that you mean in the launch, "
            f'as in "dtypes": {{"{next(iter(complaints))}": TYPE}}'
        )
        raise InputError(f"{'; '.join(complaints.values())}. Convert the data, or {advice}")


def _contradiction(array: NDArray[Any], footprint: Footprint, kernel: LoadedKernel) -> str | None:
    steps = np.flatnonzero(footprint.steps).tolist()
    if not steps or array.itemsize == 1 or array.dtype.kind == "c":
        return None
    touched = footprint.loaded | footprint.stored
    extent = len(touched) - int(touched[::-1].argmax())
    uses = kernel.value_types.of_accesses(steps)
    if len(uses) == 1:
        ((use, source),) = uses.items()
        if isinstance(use, Type) and use in _FLOATS and _is_other_type(array, use, extent):
            return f"the kernel takes it as {_FLOATS[use]} at {source}"
    width = max(map(kernel.value_types.width, steps))
    if width < array.itemsize and _is_indexed_narrowly(array, width, touched, extent):
        return (
            f"the kernel takes it as elements of {counted(width, 'byte')} "
            f"at {kernel.source(steps[0])}"
        )
    # Loads that fill a shared tile show no type, but they stop where narrower floats would end.
    floats, stops_early = kernel.value_types.floats, extent in (array.size * 2, array.size * 4)
    if array.dtype == np.float64 and floats and F64 not in floats and stops_early:
        each = extent // array.size
        return f"the kernel has no float64 arithmetic, and takes {each} bytes for each element"
    return None


def _is_other_type(array: NDArray[Any], used: Type, extent: int) -> bool:
    """Tells whether an array is neither of the float type that is used, nor that type's bits."""
    if is_float(array.dtype):  # a wide element may pack several narrow ones
        return array.dtype.name != _FLOATS[used] and extent <= array.size * used.size
    if array.dtype.kind != "i" or array.itemsize < used.size or used.size < F32.size:
        return False
    subnormal = 1 << used.fraction  # as floats, smaller integers are subnormals or NaNs
    return bool(array.any() and -subnormal < array.min() and array.max() < subnormal)


def _is_indexed_narrowly(
    array: NDArray[Any], width: int, touched: NDArray[np.bool_], extent: int
) -> bool:
    """Tells whether the kernel walks the array as that many narrower elements.

    A copy or a hash by words goes further. A compiler that needs only each element's sign, or only
    each integer's low word, leaves the other words alone.
    """
    elements = touched.reshape(array.size, -1)
    if not elements[:, 0].any():
        return False
    if is_float(array.dtype):
        return extent <= array.size * width
    if not elements[:, width:].any():
        return False
    # numpy makes int64 by default, so that is a likely mistake. Any other type may deliberately
    # hold packed data.
    return extent <= array.size * width if array.dtype == np.int64 else extent == array.size * width
