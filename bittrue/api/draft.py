"""Draft the design file of a user's RTL."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from bittrue.backends.dut_target import Sources, as_block, read_target, source_paths, tensor_names
from bittrue.base import files
from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.golden.importers.load import Target
from bittrue.tb.dut import design
from bittrue.tb.dut.design_file import Setting
from bittrue.tb.dut.draft import Draft


def draft(
    target: Target,
    dut: Sources,
    top: str | None = None,
    *,
    parameters: Mapping[str, Setting] | None = None,
    layer: int | None = None,
    out: files.PathLike | None = None,
    force: bool = False,
) -> str:
    """Return a design file for `dut`, drafted from its ports, and write it to `out` if given."""
    if not (paths := source_paths(dut)):
        raise InputError("drafting needs your design's sources: add --dut")
    if out is not None and Path(out).exists() and not force:
        raise InputError(f"{out} exists, and may hold your edits: add --force to overwrite it")
    model, (file, origin) = read_target(target, layer, None), design.read_file(paths, top)
    file = replace(file, parameters={**file.parameters, **(parameters or {})})
    ports = design.elaborated(file, origin).found.ports
    if block := as_block(model, raw=False):
        needed = [name for name, operand in block.operands.items() if operand.constant is None]
        extras = [name for name in block.operands if name not in needed]
        sums = "sums" if isinstance(model, Graph) else None
        drafted = Draft(ports, needed, extras, [block.output], sums)
    else:
        assert isinstance(model, Graph)
        names = list(tensor_names(model))
        drafted = Draft(ports, names[: len(model.inputs)], [], names[len(model.inputs) :], None)
    folder = Path() if out is None else Path(out).parent
    located = {
        key: tuple(Path(os.path.relpath(name, folder)).as_posix() for name in getattr(file, key))
        for key in ("sources", "include", "libraries", "dpi")
    }
    text = drafted.text(replace(file, **located))
    if out is not None:
        files.write(Path(out), text.encode())
    return text
