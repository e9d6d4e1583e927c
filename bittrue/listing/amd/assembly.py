"""Writes a code object out as the assembly that it could have come from."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from bittrue.errors import InputError
from bittrue.isa.rdna.line import WORD
from bittrue.isa.targets import GpuTarget
from bittrue.listing.amd.bundle import code_objects
from bittrue.listing.amd.functions import Code
from bittrue.listing.amd.image import Image, Section, read_image, target_of

_ROW_BYTES, _POINTER_BYTES, _WIDEST_LOAD = 64, 8, 16


def assembly(content: bytes, kernel: str | None = None, arch: str | None = None) -> str:
    """Return a listing of `kernel` and what it calls, or of all the kernels of one code object.

    `arch` chooses among the architectures of a bundle.
    """
    image = read_image(*_choose(content, kernel, arch))
    if kernel is not None and kernel not in image.kernels:
        found = ", ".join(image.kernels) or "no kernel"
        raise InputError(f"the launch names the kernel {kernel}, but the code object has {found}")
    kernels = list(image.kernels) if kernel is None else [kernel]
    with TemporaryDirectory() as folder:
        path = Path(folder, "code.hsaco")
        path.write_bytes(image.content)
        code = Code(image, path)
        pointed_to = [to for to in image.pointers.values() if isinstance(to, int)]
        for name in kernels:
            entry, directives, _ = image.kernels[name]
            wave64 = not directives["wavefront_size32"]
            code.reach(entry, *filter(code.is_code, pointed_to), wave64=wave64)
    return "\n".join(_Writer(image, code, kernels).lines()) + "\n"


def _choose(content: bytes, kernel: str | None, arch: str | None) -> tuple[bytes, GpuTarget]:
    chosen: dict[str, tuple[bytes, GpuTarget]] = {}
    for each in code_objects(content):
        target = target_of(each)
        if target and (target.name not in chosen or f"\0{kernel}.kd\0".encode() in each):
            chosen[target.name] = each, target
    if not chosen:
        raise InputError("it holds no code for RDNA 2, 3, 3.5 or 4")
    if arch is None and len(chosen) == 1:
        (arch,) = chosen
    if arch not in chosen:
        advice = 'choose one with "arch" in the launch' if arch is None else f"not for {arch}"
        raise InputError(f"it holds code for {', '.join(chosen)}: {advice}")
    return chosen[arch]


class _Writer:
    def __init__(self, image: Image, code: Code, kernels: list[str]) -> None:
        self._image, self._code, self._kernels = image, code, kernels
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
        taken = set(kernels)  # local symbols of different source files may share a name
        for address, symbol in sorted((image.functions | image.variables).items()):
            if address in self._names and symbol.name not in taken:
                self._names[address] = symbol.name
                taken.add(symbol.name)
        self._entries: dict[int, list[str]] = {}
        for name in kernels:
            self._entries.setdefault(image.kernels[name].entry, []).append(name)

    def _cuts(self, section: Section, pointed_to: set[int]) -> list[int]:
        """Split a section into variables, so that accesses are checked against their bounds.

        A linker folds offsets into addresses, so one that is no symbol's may belong to a neighbour.
        Where there is such an address, only the symbols that the host can name are set apart.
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
        yield f'.amdgcn_target "amdgcn-amd-amdhsa--{self._image.target.name}"'
        yield from self._text()
        for start in self._starts:
            if not self._names[start].endswith(".kd"):
                yield from self._variable(start)
        for name in self._kernels:
            yield f".amdhsa_kernel {name}"
            for field, value in self._image.kernels[name].directives.items():
                yield f"\t.amdhsa_{field} {value}"
            yield ".end_amdhsa_kernel"
        entries = [self._image.kernels[name].metadata for name in self._kernels]
        yield f".amdgpu_metadata\n{json.dumps({'amdhsa.kernels': entries})}\n.end_amdgpu_metadata"

    def _text(self) -> Iterator[str]:
        code, files = self._code, dict[str, int]()
        for address, each in sorted(code.instructions.items()):
            yield from (f"{name}:" for name in self._entries.get(address, ()))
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
