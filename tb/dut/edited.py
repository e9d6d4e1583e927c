"""A generated folder, read back as a design after its user has edited it."""

import re
from dataclasses import replace
from pathlib import Path

from bittrue.base import files
from bittrue.errors import InputError
from bittrue.rtlgen.emit.design import Design
from bittrue.tb.dut.design_file import VERILOG
from bittrue.tb.verilator.lint import first_error

_SLOWDOWN = 8  # an edited design's cycle limit is this many times larger


def read_design(folder: Path, generated: Design) -> Design:
    """Return `generated` with the folder's files in place of its own.

    If an edit removed the internal signals that the bench probes, the design is not probed.
    """
    paths = _sources(folder)
    images = sorted(folder.glob("weights/**/*.mem"))
    design = replace(
        generated,
        sources={name: files.read_text(path) for name, path in paths.items()},
        images={image.relative_to(folder).as_posix(): files.read_text(image) for image in images},
        cycle_limit=_SLOWDOWN * generated.cycle_limit,
    )
    if not first_error(design):
        return design
    blind = replace(design, probe=None, state_signal=None, state_names=(), pass_signal=None)
    if error := first_error(blind):
        raise InputError(_located(error, folder, paths, design.top))
    partial = (replace(blind, probe=design.probe), replace(design, probe=None))
    return next((each for each in partial if not first_error(each)), blind)


def _sources(folder: Path) -> dict[str, Path]:
    """Return the files in files.f, each under a name that stays inside the build folder."""
    listing, paths = folder / "files.f", {}
    for number, line in enumerate(files.read_text(listing).splitlines(), 1):
        if not (entry := re.sub(r"(^|\s)(//|#).*", "", line).strip().strip('"')):
            continue
        if entry[0] in "+-" or not entry.endswith(VERILOG):
            raise InputError(f"{listing}:{number}: expected one source file's path, not {entry!r}")
        path = Path(entry)
        outside = path.is_absolute() or ".." in path.parts
        paths[f"outside/{number}/{path.name}" if outside else path.as_posix()] = folder / path
    return paths


def _located(error: str, folder: Path, paths: dict[str, Path], top: str) -> str:
    """Reword Verilator's error so that it points to the user's own file."""
    if not (found := re.fullmatch(r"(.+?):(\d+):\d+: (.*)", error)):
        return f"{folder}: {error}"
    name, line, what = found.groups()
    if name in paths:
        return f"{paths[name]}:{line}: {what}"
    return f"{folder}: the top must keep its name, {top}, and its ports: {what}"
