"""Convert an AMD code object back to the assembly text that the RDNA interpreter reads."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from bittrue.errors import InputError
from bittrue.isa.rdna.line import WORD
from bittrue.isa.targets import TARGETS, GpuTarget
from bittrue.listing.amd.bundle import code_objects
from bittrue.listing.amd.functions import Code
from bittrue.listing.amd.image import Image, Kernel, Section, read_image, target_of

_ROW_BYTES, _POINTER_BYTES, _WIDEST_LOAD = 64, 8, 16


def assembly(content: bytes, kernel: str, arch: str | None = None) -> str:
    """Return a listing of a kernel and what it calls. `arch` chooses among those of a bundle."""
    target, objects = _choose(content, arch)
    likely = [each for each in objects if f"{kernel}.kd\0".encode() in each]
    images = (read_image(each, target) for each in likely)
    if (image := next((each for each in images if kernel in each.kernels), None)) is None:
        found = ", ".join(_kernels(objects, target)) or "no kernel"
        raise InputError(f"the launch names the kernel {kernel}, but the code object has {found}")
    entry, directives, _ = image.kernels[kernel]
    with TemporaryDirectory() as folder:
        path = Path(folder, "code.hsaco")
        path.write_bytes(image.content)
        code = Code(image, path, wave64=not directives["wavefront_size32"])
        pointed_to = [to for to in image.pointers.values() if isinstance(to, int)]
        code.reach(entry, *filter(code.is_code, pointed_to))
    return _listing(target, _Writer(image, code, kernel).lines(), {kernel: image.kernels[kernel]})


def declarations(content: bytes, arch: str | None = None) -> str:
    """Return a listing that describes every kernel, but has a trap in place of its code."""
    target, objects = _choose(content, arch)
    kernels = _kernels(objects, target)
    return _listing(target, (f"{name}: s_trap 2" for name in kernels), kernels)


def _choose(content: bytes, arch: str | None) -> tuple[GpuTarget, list[bytes]]:
    objects: dict[str, list[bytes]] = {}
    for each in code_objects(content):
        if target := target_of(each):
            objects.setdefault(target.name, []).append(each)
    if not objects:
        raise InputError("it holds no code for RDNA 2, 3, 3.5 or 4")
    if arch is None and len(objects) == 1:
        (arch,) = objects
    if arch not in objects:
        advice = "choose one with --arch" if arch is None else f"not for {arch}"
        raise InputError(f"it holds code for {', '.join(objects)}: {advice}")
    return TARGETS[arch], objects[arch]


def _kernels(objects: list[bytes], target: GpuTarget) -> dict[str, Kernel]:
    return {name: k for each in objects for name, k in read_image(each, target).kernels.items()}


def _listing(target: GpuTarget, body: Iterable[str], kernels: dict[str, Kernel]) -> str:
    lines = [f'.amdgcn_target "amdgcn-amd-amdhsa--{target.name}"', *body]
    for name, kernel in kernels.items():
        fields = (f"\t.amdhsa_{field} {value}" for field, value in kernel.directives.items())
        lines += [f".amdhsa_kernel {name}", *fields, ".end_amdhsa_kernel"]
    metadata = json.dumps({"amdhsa.kernels": [each.metadata for each in kernels.values()]})
    return "\n".join([*lines, ".amdgpu_metadata", metadata, ".end_amdgpu_metadata", ""])


class _Writer:
    def __init__(self, image: Image, code: Code, kernel: str) -> None:
        self._image, self._code = image, code
        pointed_to = {each.target for each in code.references.values()}
        pointed_to |= {to for to in image.pointers.values() if isinstance(to, int)}
        self._pieces = {
            start: (section, end)
            for section in image.sections
            for start, end in pairwise(self._cuts(section, pointed_to))
        }
        self._starts = sorted(self._pieces)
        labelled = {*code.functions, *code.branches.values(), *filter(code.is_code, pointed_to)}
        labelled |= {each.origin for each in code.references.values()}
        self._names = {address: f".L{address:x}" for address in (*labelled, *self._pieces)}
        taken = {kernel}  # local symbols of different source files may share a name
        for address, symbol in sorted((image.functions | image.variables).items()):
            if address in self._names and symbol.name not in taken:
                self._names[address] = symbol.name
                taken.add(symbol.name)
        self._names[image.kernels[kernel].entry] = kernel

    def _cuts(self, section: Section, pointed_to: set[int]) -> list[int]:
        """Split a section into variables, so that accesses are checked against their bounds.

        A linker folds offsets into addresses, so an address that starts no symbol may belong to a
        neighbouring one. If there is such an address, only the exported symbols are split off.
        """
        addresses, variables = section.addresses, self._image.variables
        exact = all(each in variables for each in pointed_to if each in addresses)
        cuts = {
            cut
            for start, symbol in variables.items()
            if start in addresses and (exact or symbol.exported)
            for cut in (start, min(start + symbol.size, addresses.stop))
        }
        return sorted({addresses.start, *cuts, addresses.stop})

    def _symbolic(self, address: int | str) -> str:
        if isinstance(address, str):
            return address if re.fullmatch(WORD, address) else ".Lundefined"
        if address in self._names:
            return self._names[address]
        start = self._starts[max(bisect_right(self._starts, address) - 1, 0)]
        if abs(address - start) >> 31:
            raise InputError(f"there is neither code nor data at {address:#x}")
        return f"{self._names[start]}{address - start:+}"

    def lines(self) -> Iterator[str]:
        yield from self._text()
        for start in self._starts:
            if not self._names[start].endswith(".kd"):
                yield from self._variable(start)

    def _text(self) -> Iterator[str]:
        code, files = self._code, dict[str, int]()
        for address, each in sorted(code.instructions.items()):
            if address in code.functions:
                yield f".type {self._names[address]},@function"
            if address in self._names:
                yield f"{self._names[address]}:"
            if each.source:
                file, line = each.source
                if file not in files:
                    files[file] = len(files) + 1
                    yield f".file {files[file]} {json.dumps(file, ensure_ascii=False)}"
                yield f"\t.loc {files[file]} {line}"
            text, start = each.text, each.text.rpartition(" ")[0]
            if address in code.branches:
                text = f"{start} {self._names[code.branches[address]]}"
            elif reference := code.references.get(address):
                distance = f"{self._symbolic(reference.target)}-{self._names[reference.origin]}"
                text = f"{start} ({distance}){'>>32' if reference.high else '&4294967295'}"
            yield f"\t{text}"

    def _variable(self, start: int) -> Iterator[str]:
        (section, end), pointers = self._pieces[start], self._image.pointers
        alignment = min(start & -start or 1, max(section.align, 1), _WIDEST_LOAD)
        yield ".data" if section.writable else ".rodata"
        yield f".p2align {alignment.bit_length() - 1}\n{self._names[start]}:"
        if section.data is None:
            yield f"\t.zero {end - start}"
            return
        at, base = start, section.addresses.start
        while at < end:
            if at in pointers:
                yield f"\t.quad {self._symbolic(pointers[at])}"
                at += _POINTER_BYTES
            else:
                row = range(at, min(at + _ROW_BYTES, end))
                stop = next(filter(pointers.__contains__, row), row.stop)
                escaped = section.data[at - base : stop - base].hex(" ").replace(" ", "\\x")
                yield f'\t.ascii "\\x{escaped}"'
                at = stop
