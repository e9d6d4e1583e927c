"""Read any form of listing into the text and the launch that an interpreter takes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from bittrue.base import files, schema
from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.listing.launch_file import read_banks

MAX_LISTING_BYTES = 2**26
_AMD_BINARIES = (".hsaco", ".co", ".hipfb")
ISA_BY_SUFFIX = {
    ".ptx": "ptx",
    ".sass": "sass",
    ".cubin": "sass",
    ".fatbin": "sass",  # or its PTX, if it has no cubin that can be run
    ".s": "rdna",
    **dict.fromkeys(_AMD_BINARIES, "rdna"),
    ".ll": "air",
    ".metallib": "air",
}
_ISAS = dict.fromkeys(ISA_BY_SUFFIX.values())


@dataclass(frozen=True)
class Source:
    text: str
    launch: Launch
    banks: Mapping[int, bytes] | None = None


def choose_isa(name: str) -> str:
    return schema.choose("ISA", str(name), _ISAS)


def is_fatbin(listing: Path | str) -> bool:
    return isinstance(listing, Path) and listing.suffix.lower() == ".fatbin"


def identify(
    listing: files.PathLike,
    isa: str | None,
    other_suffixes: Iterable[str] = (),
    arch: str | None = None,
) -> tuple[Path | str, str]:
    """Return the listing's path and its ISA. A string that comes with `isa` is the text itself."""
    if isinstance(listing, str) and isa is not None:
        return listing.removeprefix("\ufeff"), choose_isa(isa)
    if isinstance(listing, str) and "\n" in listing:
        raise InputError(f"a listing given as text needs its isa: {', '.join(_ISAS)}")
    path = Path(listing)
    if isa is not None:
        return path, choose_isa(isa)
    if is_amd_binary(path):
        return path, "rdna"
    if path.suffix.lower() not in ISA_BY_SUFFIX:
        known = ", ".join([*ISA_BY_SUFFIX, *other_suffixes])
        raise InputError(f"the listing {path} must end in one of {known}")
    if is_fatbin(path):
        from bittrue.listing.fatbin import preferred_isa

        return path, preferred_isa(path, arch)
    return path, ISA_BY_SUFFIX[path.suffix.lower()]


def is_amd_binary(path: Path) -> bool:
    """Recognize AMD binaries by suffix, and HIP programs and libraries by their ELF section."""
    suffix = path.suffix.lower()
    if suffix in ISA_BY_SUFFIX or not path.is_file():
        return suffix in _AMD_BINARIES
    with files.reading(path), path.open("rb") as stream:
        return stream.read(4) == b"\x7fELF" and b"\0.hip_fatbin\0" in stream.read()


def read_source(listing: Path | str, isa: str, launch: Launch, arch: str | None = None) -> Source:
    """Read a listing. `arch` chooses among the members of a fatbin or an offload bundle."""
    if is_fatbin(listing):
        from bittrue.listing.fatbin import member

        with member(Path(listing), isa, arch) as extracted:
            return read_source(extracted, isa, launch)
    if isa == "rdna" and isinstance(listing, Path) and is_amd_binary(listing):
        from bittrue.listing.amd.assembly import assembly, declarations

        content = files.read_bytes(listing)
        with files.blaming(listing):
            if not launch.kernel:  # only the signatures are wanted
                return Source(declarations(content, arch), launch)
            return Source(assembly(content, launch.kernel, arch), launch)
    if arch is not None:
        raise InputError(
            "arch chooses among a fatbin's or a bundle's members: any other listing names its own"
        )
    if isinstance(listing, str):
        return Source(listing, launch)
    if listing.suffix.lower() == ".cubin":
        from bittrue.listing.cubin import read_cubin

        text, declared, banks = read_cubin(listing, launch.kernel)
        if declared.stack_bytes is None and launch.sass:
            declared = replace(declared, stack_bytes=launch.sass.stack_bytes)
        return Source(text, replace(launch, sass=declared), banks)
    if listing.suffix.lower() == ".metallib":
        from bittrue.isa.air.metallib import kernel_text

        content = files.read_bytes(listing)
        with files.blaming(listing):
            return Source(kernel_text(content, launch.kernel), launch)
    text = files.read_text(listing, MAX_LISTING_BYTES)
    return Source(text, launch, read_banks(listing) if isa == "sass" else None)
