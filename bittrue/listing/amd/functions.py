"""Disassembles the code that a kernel can reach, and finds the addresses that it forms."""

import re
from bisect import bisect_right
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from bittrue.errors import InputError
from bittrue.listing.amd.image import Image
from bittrue.listing.amd.objdump import Decoded, disassemble

_BRANCH = re.compile(r"s_branch |s_cbranch_|s_call_b64 ")
_GET_PC = re.compile(r"s_getpc_b64 s\[(\d+):(\d+)\]")
_ADD = re.compile(r"s_add(_co)?_u32 s\d+, s(\d+), (\S+)")
_ADD_CARRY = re.compile(r"s_add(c|_co_ci)_u32 s\d+, s(\d+), (\S+)")
# Instructions that compilers put between those three.
_BETWEEN = ("s_wait", "s_delay_alu", "s_nop", "s_sext_i32_i16")
_NUMBER = re.compile(r"(?:lit\()?(-?\d+|0x[\da-f]+)\)?")


class Reference(NamedTuple):
    """One 32-bit half of a PC-relative address, which is added to the result of s_getpc_b64."""

    target: int
    origin: int
    high: bool


class Code:
    def __init__(self, image: Image, path: Path, *, wave64: bool) -> None:
        self._image, self._path, self._wave64 = image, path, wave64
        self._known_starts = sorted({*image.functions, *(k.entry for k in image.kernels.values())})
        self.instructions: dict[int, Decoded] = {}  # these are all by address
        self.branches: dict[int, int] = {}
        self.references: dict[int, Reference] = {}
        self.functions: set[int] = set()

    def is_code(self, address: int) -> bool:
        return any(address in each for each in self._image.code)

    def reach(self, *entries: int) -> None:
        queue = list(entries)
        for start in queue:
            if start in self.functions:
                continue
            self.functions.add(start)
            body = self._body(start)
            self.instructions |= {each.address: each for each in body}
            for index, each in enumerate(body):
                target, is_call = self._target(each, body[index + 1 : index + 9])
                inside = target is not None and start <= target < body[-1].end
                if target is not None and self.is_code(target) and (is_call or not inside):
                    queue.append(target)

    def _body(self, start: int) -> list[Decoded]:
        """Disassemble a function.

        Without a symbol size, it ends at the next function or at padding.
        """
        section = next((each for each in self._image.code if start in each), None)
        if section is None or start % 4:
            raise InputError(f"there is no code at {start:#x}")
        symbol = self._image.functions.get(start)
        size, following = symbol.size if symbol else 0, bisect_right(self._known_starts, start)
        ends = [start + size] if size else self._known_starts[following : following + 1]
        addresses = range(start, min([section.stop, *ends]))
        body = disassemble(self._path, addresses, self._image.target, wave64=self._wave64)
        if not size:
            body[1:] = takewhile(lambda each: each.text not in ("", "s_code_end"), body[1:])
        for each in body:
            if not each.text:
                raise InputError(
                    f"the word {each.words[0]:#010x} at {each.address:#x} starts no instruction "
                    f"of {self._image.target.name}"
                )
        return body

    def _target(self, first: Decoded, following: list[Decoded]) -> tuple[int | None, bool]:
        """Record the address that an instruction forms, and say if a function must start there."""
        if _BRANCH.match(first.text):
            distance = (first.words[0] & 0xFFFF ^ 0x8000) - 0x8000
            self.branches[first.address] = first.end + 4 * distance
            return self.branches[first.address], first.text.startswith("s_call")
        if not first.text.startswith("s_getpc_b64"):
            return None, False
        pair, words = _GET_PC.fullmatch(first.text), []
        additions = [each for each in following if not each.text.startswith(_BETWEEN)][:2]
        for half, (pattern, each) in enumerate(zip((_ADD, _ADD_CARRY), additions, strict=False), 1):
            found = pattern.fullmatch(each.text)
            if (
                pair
                and found
                and found[2] == pair[half]
                and (number := _NUMBER.fullmatch(found[3]))
            ):
                words.append(int(number[1], 0) % 2**32)
        if len(words) < 2:
            raise InputError(
                f"the s_getpc_b64 at {first.address:#x} is not followed by the addition of a "
                "constant: computed code addresses are not supported"
            )
        target = (first.end + words[0] + (words[1] << 32)) % 2**64
        for high, each in enumerate(additions):
            self.references[each.address] = Reference(target, first.end, bool(high))
        return target, False
