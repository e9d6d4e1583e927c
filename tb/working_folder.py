"""The folder that a simulation runs in, from which a design's relative paths still work."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

_LEVELS_UP = 3  # how many "../" a path in the design may start with


def working_folder(root: Path, folders: Sequence[Path]) -> Path:
    """Return the folder under `root` to run in. It is nested, so that "../" paths can work."""
    return root.joinpath(*[".bittrue"] * (_LEVELS_UP + 1)) if folders else root


def link_files(working: Path, folders: Sequence[Path]) -> None:
    """Link files into `working`, so that paths relative to any of `folders` resolve there."""
    for folder in folders:
        levels = zip(
            [working, *working.parents[:_LEVELS_UP]], [folder, *folder.parents], strict=False
        )
        for here, there in levels:
            _link(here, there)


def _link(here: Path, there: Path) -> None:
    with contextlib.suppress(OSError):  # the simulator names a file that it then cannot open
        for entry in there.iterdir():
            place = here / entry.name
            if place.is_symlink():
                continue
            if place.is_dir():
                _link(place, entry)
            elif not place.exists():
                place.symlink_to(entry)
