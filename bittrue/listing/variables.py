"""Finds a listing's __constant__ and __device__ variables, and binds users' values to them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from bittrue.base.demangle import demangle
from bittrue.base.files import Arrays
from bittrue.base.text import suggestion
from bittrue.errors import InputError
from bittrue.isa.launch import Bytes, SassResources
from bittrue.listing.source import Source


class Variable(NamedTuple):
    symbol: str
    size: int
    writable: bool

    @property
    def name(self) -> str:
        return demangle(self.symbol).replace("(anonymous namespace)::", "")

    def check_fits(self, size: int) -> None:
        if size > self.size:
            raise InputError(
                f"the variable {self.name} has {self.size:,} bytes, but is given {size:,}: "
                "is the data of the right type?"
            )


def declared_variables(source: Source, isa: str) -> list[Variable]:
    if isa == "ptx":
        from bittrue.isa.ptx.parse import parse as parse_ptx

        return [
            Variable(each.name, each.size, each.space == "global")
            for each in parse_ptx(source.text).variables
            if each.space in ("const", "global") and not each.external
        ]
    if isa == "rdna":
        from bittrue.isa.rdna.parse import parse as parse_rdna

        found = parse_rdna(source.text).variables.items()
        return [Variable(name, len(each.data), each.writable) for name, each in found]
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
    """Resolves the launch's variables, and binds each spare buffer that is named after another."""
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
            variable.check_fits(buffers[name].nbytes)
            if variable.writable:
                held[variable.symbol] = name
            else:
                values[variable.symbol] = Bytes(buffers[name].tobytes())
    return replace(source, launch=replace(launch, variables=values, variable_buffers=held))
