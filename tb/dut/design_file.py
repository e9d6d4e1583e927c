"""A design file: a DUT's sources, and how to drive it. docs/design-file.md is the reference."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from bittrue.base import files, schema
from bittrue.errors import InputError
from bittrue.golden.importers.toml.ports import identifier
from bittrue.golden.quant import validate
from bittrue.tb.interfaces.packing import Layout

FORMAT = 1
VERILOG, VHDL = (".sv", ".v", ".svh", ".vh"), (".vhd", ".vhdl")
_LIST_DEPTH = 16

Setting = bool | int | float | str  # a string is an expression in the design's language


def _empty() -> Any:
    return msgspec.field(default_factory=dict)


class DesignFile(schema.Table, frozen=True, kw_only=True):
    format: int = FORMAT
    sources: tuple[str, ...]
    top: str | None = None
    parameters: dict[str, Setting] = _empty()
    interface_parameters: dict[str, dict[str, Setting]] = _empty()  # by the port's name
    defines: dict[str, Setting] = _empty()
    include: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # folders with a file for each module
    dpi: tuple[str, ...] = ()
    clock: str | list[str] | None = None  # None means every input named like a clock
    period_ns: float = 10
    reset: str | list[str] | None = None
    reset_active: Literal["high", "low"] | None = None
    reset_cycles: int = 16
    reset_wait: int = 1
    overlap: bool = True
    tied: dict[str, int] = _empty()
    tensors: dict[str, Layout] = _empty()
    interface: tuple[dict[str, Any], ...] = ()

    def __post_init__(self) -> None:
        validate.integer("reset_cycles", self.reset_cycles, (1, 10**7))
        validate.integer("reset_wait", self.reset_wait, (1, 10**7))
        if not 0.01 <= self.period_ns <= 1e6:
            raise InputError(f"period_ns must be from 0.01 to 1,000,000, not {self.period_ns}")
        for name in (*self.parameters, *self.defines):
            identifier("the name of a parameter or a macro", name)

    @property
    def is_vhdl(self) -> bool:
        return any(Path(name).suffix.lower() in VHDL for name in self.sources)


def read(path: Path) -> DesignFile:
    """Read a design file, and make its paths relative to the current folder."""
    found = schema.read(path, DesignFile, FORMAT)

    def located(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(schema.beside(path.parent, name)) for name in names)

    keys = ("sources", "include", "libraries", "dpi")
    tables = tuple(
        {**table, "file": str(schema.beside(path.parent, str(table["file"])).absolute())}
        if "file" in table
        else table
        for table in found.interface
    )
    return replace(found, interface=tables, **{key: located(getattr(found, key)) for key in keys})


def expanded(design: DesignFile) -> DesignFile:
    """Replace each file list by what it names, and check that every source can be read."""
    found: dict[str, list[str]] = {key: [] for key in ("sources", "include", "libraries", "define")}
    for name in design.sources:
        is_list = name.lower().endswith(".f")
        for key, value in _entries(Path(name), 0) if is_list else [("sources", name)]:
            found[key].append(value)
    if not (sources := tuple(dict.fromkeys(found["sources"]))):
        raise InputError("the design has no sources")
    for path in map(Path, sources):
        if path.suffix.lower() not in VERILOG + VHDL:
            raise InputError(f"{path} is not a source ({', '.join(VERILOG + VHDL)}) or a .f list")
        files.read_bytes(path)
    if len({Path(name).suffix.lower() in VHDL for name in sources}) > 1:
        raise InputError("the sources must be all Verilog or all VHDL")
    defines = {name: value for name, _, value in (each.partition("=") for each in found["define"])}
    return replace(
        design,
        top=identifier("the top", Path(sources[0]).stem if design.top is None else design.top),
        sources=sources,
        include=(*design.include, *found["include"]),
        libraries=(*design.libraries, *found["libraries"]),
        defines={**defines, **design.defines},
    )


def _entries(path: Path, depth: int) -> Iterator[tuple[str, str]]:
    if depth > _LIST_DEPTH:
        raise InputError(f"{path} lists itself")
    text = re.sub(r"(?s)(?<!\S)(/\*.*?\*/|(//|#)[^\n]*)|\\\n", " ", files.read_text(path))
    # Backslashes in paths, and $(NAME).
    text = re.sub(r"\\(?=[\w.])", "/", re.sub(r"\$\((\w+)\)", r"${\1}", text))
    try:
        words = iter(shlex.split(os.path.expandvars(text)))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    for word in words:
        if word in ("-f", "-F"):
            yield from _entries(path.parent / next(words, ""), depth + 1)
        elif word in ("-v", "-y"):
            yield "sources" if word == "-v" else "libraries", str(path.parent / next(words, ""))
        elif option := re.fullmatch(r"(\+incdir\+|-I)(.+)", word):
            yield from (("include", str(path.parent / each)) for each in option[2].split("+"))
        elif option := re.fullmatch(r"(\+define\+|-D)(.+)", word):
            yield from (("define", each) for each in option[2].split("+") if each)
        elif word.startswith(("+", "-")) and not word.startswith("+libext+"):
            raise InputError(f"{path}: {word} is not an option that bittrue reads in a file list")
        elif not word.startswith("+"):
            yield "sources", str(path.parent / word)


def verilog_settings(settings: Mapping[str, Setting]) -> dict[str, str]:
    return {k: str(int(v) if isinstance(v, bool) else v) for k, v in settings.items()}
