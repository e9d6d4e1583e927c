"""Reach a board with SDRAM: its bytes, its memory tester and its core's registers."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from bittrue.rtlgen.board.design import Memory
from bittrue.rtlgen.board.programmable import REGISTERS, TESTER, Description
from bittrue.rtlgen.external.abi import Register
from bittrue.tb.board.link import Link

_FILL, _VERIFY = 1, 2  # RUN's first_word
_TESTER_SETTINGS, _TESTER_RESULTS, _PASSES = struct.Struct("<2I"), struct.Struct("<3I"), 20
_MOST_CYCLES_A_WORD, _MOST_LATENCY = 4, 100_000


class WrongWord(NamedTuple):
    """The first of the `total` words that the memory tester read back wrong."""

    total: int
    word: int
    got: int
    expected: int


class ProgrammableLink:
    def __init__(self, link: Link, description: Description) -> None:
        self.link, self.description, self.geometry = link, description, description.sdram

    def parts(self, address: int, size: int) -> Iterator[tuple[Memory, int, slice]]:
        """Cut a range of the SDRAM at its pages: yield each, the address in it, and its share."""
        pages, done = self.description.pages, 0
        while done < size:
            page, at = divmod(address + done, pages[0].words)
            share = slice(done, done := min(done + pages[0].words - at, size))
            yield pages[page], at, share

    def write(self, address: int, data: bytes) -> None:
        for page, at, share in self.parts(address, len(data)):
            self.link.write(page, at, data[share])

    def read(self, address: int, size: int) -> bytes:
        parts = self.parts(address, size)
        return b"".join(self.link.read(page, at, s.stop - s.start) for page, at, s in parts)

    def write_word(self, word: int, value: int) -> None:
        size = self.geometry.word_bytes
        self.write(word * size, value.to_bytes(size, "little"))

    def read_word(self, word: int) -> int:
        size = self.geometry.word_bytes
        return int.from_bytes(self.read(word * size, size), "little")

    def read_register(self, register: Register) -> int:
        return int.from_bytes(self.link.read(REGISTERS, register, 4), "little")

    def write_register(self, register: Register, value: int) -> None:
        self.link.write(REGISTERS, register, value.to_bytes(4, "little"))

    def finished_passes(self) -> int:
        """Of the latest run, even after the reset that ends a hang."""
        return int.from_bytes(self.link.read(TESTER, _PASSES, 4), "little")

    def test_at_speed(self, words: int, seed: int) -> WrongWord | None:
        """Have the board fill its first `words` words with a pattern, and read them back."""
        self.link.write(TESTER, 0, _TESTER_SETTINGS.pack(words - 1, seed))
        for action in (_FILL, _VERIFY):
            self.link.run(_MOST_CYCLES_A_WORD * words + _MOST_LATENCY, action)
        results = self.link.read(TESTER, _TESTER_SETTINGS.size, _TESTER_RESULTS.size)
        count, word, got = _TESTER_RESULTS.unpack(results)
        bits = 8 * self.geometry.word_bytes
        expected = seed ^ (word & 1) * ((1 << bits) - 2)  # bt_sdram_tester's pattern
        for shift in range(0, self.geometry.address_bits, bits):
            expected ^= word >> shift & ((1 << bits) - 1)
        return WrongWord(count, word, got, expected) if count else None
