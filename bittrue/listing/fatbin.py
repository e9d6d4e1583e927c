"""A fatbin holds a module's cubins and PTX for several architectures. This picks one of them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bittrue.base import files
from bittrue.errors import InputError
from bittrue.isa.targets import architectures
from bittrue.listing.cubin import run_tool

_MAGIC = bytes.fromhex("50ed55ba")
_SUFFIXES = {"sass": "cubin", "ptx": "ptx"}
_LISTED = re.compile(
    r"^(?:ELF|PTX) file +\d+: \S*\.(sm_(\d{2,3})[af]?)\.(cubin|ptx)$", re.MULTILINE
)


def _contents(path: Path) -> list[tuple[str, str]]:
    """Return each member's architecture and suffix, the newest last."""
    content = files.read_bytes(path)
    with files.blaming(path):
        if not content.startswith(_MAGIC):
            raise InputError("this is not a fatbin, such as `nvcc -fatbin` writes")
        listed = run_tool("cuobjdump", path, "-lelf") + run_tool("cuobjdump", path, "-lptx")
    members = sorted(_LISTED.findall(listed), key=lambda member: (int(member[1]), member[0]))
    return [(arch, suffix) for arch, _, suffix in members]


def _choose(path: Path, isa: str | None, arch: str | None) -> tuple[str, str]:
    """Return an ISA and an architecture. A cubin is preferred, as that is what a GPU would run."""
    members = _contents(path)
    for each in _SUFFIXES if isa is None else (isa,):
        usable = [
            name
            for name, suffix in members
            if suffix == _SUFFIXES.get(each)
            and (each == "ptx" or name in architectures(each))
            and arch in (None, name, name.rstrip("af"))
        ]
        if usable:
            return each, usable[-1]
    found = ", ".join(f"{name} {suffix}" for name, suffix in members) or "nothing"
    wanted = f"{isa or 'code'} for {arch}" if arch else f"{isa or 'code'} that can be run"
    raise InputError(f"{path} has no {wanted}: it holds {found}")


def preferred_isa(path: Path, arch: str | None) -> str:
    return _choose(path, None, arch)[0]


@contextmanager
def member(path: Path, isa: str, arch: str | None) -> Iterator[Path]:
    """Extract the newest member in `isa`, or that for `arch`, to a temporary file."""
    ending = f".{_choose(path, isa, arch)[1]}.{_SUFFIXES[isa]}"
    with TemporaryDirectory() as folder, files.blaming(path):
        run_tool("cuobjdump", path, "-xelf" if isa == "sass" else "-xptx", ending, folder=folder)
        extracted = list(Path(folder).iterdir())
        if len(extracted) != 1:
            raise InputError(f"it holds {len(extracted)} files that end in {ending}, and not one")
        try:
            yield extracted[0]
        except InputError as error:
            raise InputError(str(error).replace(str(extracted[0]), ending[1:])) from None
