"""The API functions of `bittrue lift` and `bittrue asm`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bittrue.base import files
from bittrue.base.files import PathLike
from bittrue.errors import InputError
from bittrue.isa.sass.cubin import write_cubin
from bittrue.isa.sass.parse import parse_listing
from bittrue.isa.sass.syntax import Function
from bittrue.isa.sass.unlift import from_python
from bittrue.isa.targets import HOPPER_ABI
from bittrue.listing.launch_file import read_launch
from bittrue.listing.source import MAX_LISTING_BYTES


def lift(listing: PathLike) -> str:
    """Return every function of a SASS listing as Python, with one call per instruction."""
    functions = _read(listing)
    if others := {each.gpu.name for each in functions.values() if each.gpu.abi != HOPPER_ABI}:
        raise InputError(f"{listing}: only sm_90 can be lifted, not {min(others)}")

    from bittrue.isa.sass.lift import to_python  # LibCST is slow to load

    return to_python(functions.values())


def assemble(
    listing: PathLike, launch: PathLike | Mapping[str, Any], out: PathLike | None = None
) -> bytes:
    """Return the cubin of the kernel that `launch` names, and write it to `out` if given.

    `listing` is SASS or, if its name ends in .py, lifted Python, which is never executed.
    """
    started, _ = read_launch(launch)
    functions = _read(listing)
    with files.blaming(listing):
        if started.kernel not in functions:
            raise InputError(
                f"there is no function named {started.kernel!r}, only {', '.join(functions)}"
            )
        if not functions[started.kernel].instructions:
            raise InputError(f"{started.kernel} has no instructions")
        cubin = write_cubin(functions[started.kernel], started)
    if out is not None:
        files.write(Path(out), cubin)
    return cubin


def _read(listing: PathLike) -> dict[str, Function]:
    if not isinstance(listing, str) and not hasattr(listing, "__fspath__"):
        raise InputError(f"the listing must be a path, not {type(listing).__name__}")
    path = Path(listing)
    text = files.read_text(path, MAX_LISTING_BYTES)
    with files.blaming(listing):
        functions = from_python(text) if path.suffix.lower() == ".py" else parse_listing(text)
        if not functions:
            raise InputError("it holds no function")
    return functions
