"""Reads which kernels a listing has, and what their parameters are."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from bittrue.base import files
from bittrue.base.demangle import demangle, parameter_types
from bittrue.errors import InputError
from bittrue.isa.launch import Launch, SassResources
from bittrue.listing.source import Source, is_fatbin, read_source

_PTX_FLOATS = ("f16", "f32", "f64")


class Parameter(NamedTuple):
    size: int | None = None
    type: str = ""  # in C++, if the kernel's symbol holds it
    floating: bool = False  # whether the listing declares it as a float
    spelt: str = ""  # the type as the listing spells it


class Signature(NamedTuple):
    symbol: str
    parameters: tuple[Parameter, ...] | None  # None if the listing does not say

    def __str__(self) -> str:
        if (name := demangle(self.symbol)) != self.symbol or self.parameters is None:
            return name
        return f"{name}({', '.join(each.spelt for each in self.parameters)})"


def _signature(symbol: str, parameters: Sequence[Parameter]) -> Signature:
    types = parameter_types(symbol, len(parameters)) or [each.type for each in parameters]
    return Signature(
        symbol, tuple(p._replace(type=t) for p, t in zip(parameters, types, strict=True))
    )


def _sized(size: int) -> Parameter:
    return Parameter(size, spelt=f"{size} bytes" if size > 1 else "1 byte")


def _in_text(text: str, isa: str) -> list[Signature]:
    if isa == "ptx":
        from bittrue.isa.ptx.parse import parse as parse_ptx

        return [
            _signature(
                kernel.name,
                [
                    Parameter(
                        each.size, floating=each.spelt_type in _PTX_FLOATS, spelt=each.spelt_type
                    )
                    for each in kernel.parameters
                ],
            )
            for kernel in parse_ptx(text).functions
            if kernel.is_kernel and kernel.body
        ]
    if isa == "rdna":
        from bittrue.isa.rdna.parse import parse as parse_rdna

        return [
            _signature(
                name,
                [
                    Parameter(8, "void*", spelt="pointer")
                    if each.kind == "global_buffer"
                    else _sized(each.size)
                    for each in kernel.arguments
                    if not each.kind.startswith("hidden_")
                ],
            )
            for name, kernel in parse_rdna(text).kernels.items()
        ]
    from bittrue.isa.sass.parse import parse_listing

    return [Signature(name, None) for name in parse_listing(text)]


def find_signatures(listing: Path | str, isa: str, arch: str | None = None) -> list[Signature]:
    """Return each kernel's signature. AIR has none, as its arguments are bound by number."""
    if isa == "air":
        return []
    if is_fatbin(listing):
        from bittrue.listing.fatbin import member

        with member(Path(listing), isa, None) as extracted:
            return find_signatures(extracted, isa)
    if isinstance(listing, Path) and listing.suffix.lower() == ".cubin":
        from bittrue.listing.cubin import kernel_usage

        found = [Signature(symbol, None) for symbol in kernel_usage(listing)]
    else:
        text = read_source(listing, isa, blank_launch(""), arch).text
        with nullcontext() if isinstance(listing, str) else files.blaming(listing):
            found = _in_text(text, isa)
    if not found:
        raise InputError("there is no kernel in it; a template needs an explicit instantiation")
    return found


def blank_launch(symbol: str) -> Launch:
    return Launch(symbol, (1, 1, 1), (1, 1, 1), ())


def declared_signature(source: Source) -> Signature:
    """Return the signature of the launch's kernel, with the sizes that a cubin declares."""
    sizes = (source.launch.sass or SassResources()).parameter_sizes
    if sizes is None:
        return Signature(source.launch.kernel, None)
    return _signature(source.launch.kernel, [_sized(size) for size in sizes])
