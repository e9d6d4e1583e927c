"""Finds a listing's __constant__ and __device__ variables, and binds users' values to them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.base.demangle import demangle
from bittrue.base.files import Arrays
from bittrue.base.text import suggestion
from bittrue.errors import InputError
from bittrue.isa.launch import Bytes, SassResources
from bittrue.listing.source import Source

_PTX_WORDS = ("s32", "u32", "f32", "s64", "u64", "f64")  # not halves, which may be given as bits


class Variable(NamedTuple):
    symbol: str
    size: int
    writable: bool
    align: int = 1  # in bytes; 1 if the listing does not say
    ptx_type: str = ""

    @property
    def name(self) -> str:
        return demangle(self.symbol).replace("(anonymous namespace)::", "")

    def check_fits(self, size: int) -> None:
        if size > self.size:
            raise InputError(
                f"the variable {self.name} has {self.size:,} bytes, but is given {size:,}: "
                "is the data of the right type?"
            )

    def check_takes(self, value: NDArray[Any] | np.generic) -> None:
        """Refuse an array that is too large, or whose type the declaration rules out.

        Compilers declare an array as bytes, so then only its alignment shows its elements' size.
        """
        self.check_fits(value.nbytes)
        dtype, is_typed = value.dtype, self.ptx_type in _PTX_WORDS
        if dtype.kind in "USmM" or not dtype.isnative:
            raise InputError(f"the variable {self.name} is given {dtype}, which a GPU cannot hold")
        if dtype.itemsize == 1 or dtype.names:
            return
        if 1 < self.align < dtype.alignment:
            declared = f"has elements of at most {self.align} bytes"
        elif is_typed and self.ptx_type.startswith("f") != (dtype.kind in "fc"):
            declared = f"is declared as .{self.ptx_type}"
        else:
            return
        raise InputError(
            f"the variable {self.name} {declared}, but is given {dtype}: "
            "convert the data, or pass its bytes with .view(np.uint8)"
        )


def declared_variables(source: Source, isa: str) -> list[Variable]:
    if isa == "ptx":
        from bittrue.isa.ptx.parse import parse as parse_ptx

        return [
            Variable(each.name, each.size, each.space == "global", each.align, each.type)
            for each in parse_ptx(source.text).variables
            if each.space in ("const", "global") and not each.external
        ]
    if isa == "rdna":
        from bittrue.isa.rdna.parse import parse as parse_rdna

        found = parse_rdna(source.text).variables.items()
        return [
            Variable(name, len(each.data), each.writable, each.alignment) for name, each in found
        ]
    declared = source.launch.sass or SassResources()
    return [
        *(Variable(each.name, len(each.data), True) for each in declared.variables),
        *(Variable(each.name, each.size, False) for each in declared.constants),
    ]


def find_variable(name: str, variables: Iterable[Variable]) -> Variable | None:
    """Finds a variable by its symbol, or by its C++ name with or without the namespace."""
    variables = list(variables)
    exact = [each for each in variables if name in (each.symbol, each.name)]
    found = exact or [each for each in variables if each.name.endswith(f"::{name}")]
    if len(found) > 1:
        raise InputError(f"{name!r} could be {' or '.join(each.symbol for each in found)}")
    return found[0] if found else None


def require_variable(name: str, variables: list[Variable]) -> Variable:
    if found := find_variable(name, variables):
        return found
    names = [each.name for each in variables if not each.symbol.startswith(("$", ".", "__"))]
    hint = suggestion(name, names) or f"; it has {', '.join(names) or 'none'}"
    raise InputError(f"the listing has no variable named {name!r}{hint}")


def with_variables(source: Source, isa: str, buffers: Arrays) -> Source:
    """Resolve the launch's variables, and bind each non-argument input that names a variable."""
    launch, given = source.launch, set(source.launch.buffers)
    spare = [name for name in buffers if name not in given]
    if not spare and not launch.variables:
        return source
    declared = declared_variables(source, isa)
    values = {require_variable(n, declared).symbol: each for n, each in launch.variables.items()}
    held: dict[str, str] = {}
    for name in spare:
        if variable := find_variable(name, declared):
            if variable.symbol in values or variable.symbol in held:
                raise InputError(f"the variable {variable.name} is given two values")
            variable.check_takes(buffers[name])
            if variable.writable:
                held[variable.symbol] = name
            else:
                values[variable.symbol] = Bytes(buffers[name].tobytes())
    return replace(source, launch=replace(launch, variables=values, variable_buffers=held))
