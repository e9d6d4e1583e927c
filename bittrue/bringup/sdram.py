"""Test a board's SDRAM and locate a fault: the data lines, masks and address lines, then the cells.

The lines are tested a byte at a time over the link, and the cells by the board, at full speed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from bittrue.base.progress import Status
from bittrue.base.text import counted
from bittrue.bringup.memories import UNSTEADY, named_bits
from bittrue.rtlgen.board.sdram import Geometry
from bittrue.rtlgen.schedule.nest import ceil_div
from bittrue.tb.board.link import HangError
from bittrue.tb.board.port import BoardError
from bittrue.tb.board.programmable import ProgrammableLink

_WIRING = "Compare the board file's [sdram] pins with the schematic, then look at the soldering."
TIMING = "Try a lower --mhz, and another sdram.phase in the board file."
_SILENT = (
    "Check the chip's power, its clock, CKE, CS#, RAS#, CAS# and WE#. A fault in A2, A4 to A8 "
    f"or A10 does the same, as they set its mode and close its rows. {TIMING}"
)
_BAD_CHIP = "If the same cell fails after a power cycle, the chip is faulty."


def check_lines(board: ProgrammableLink, status: Status) -> str:
    geometry = board.geometry
    status("testing the SDRAM's data lines")
    _check_data_lines(board)
    _check_masks(board)
    status("testing the SDRAM's address lines")
    for lines in _address_lines(geometry):
        _check_address_lines(board, lines)
    data, masks = 8 * geometry.word_bytes, counted(geometry.word_bytes, "byte mask")
    address = geometry.row_bits + geometry.bank_bits
    return f"{data} data lines, {masks}, {address} address lines, {geometry.size >> 20} MiB"


def check_cells(board: ProgrammableLink, size: int, status: Status) -> str:
    """Test the first `size` bytes, so that each bit takes both values."""
    status("testing the SDRAM's cells")
    for seed in (0, _ones(board)):
        try:
            wrong = board.test_at_speed(ceil_div(size, board.geometry.word_bytes), seed)
        except HangError:
            raise BoardError("the memory tester did not finish", UNSTEADY) from None
        if wrong:
            others = f"; {counted(wrong.total - 1, 'other word')} also wrong" * (wrong.total > 1)
            raise cell_fault(board, wrong.word, wrong.got ^ wrong.expected, "at full speed", others)
    return f"{size:,} bytes at full speed"


def cell_fault(
    board: ProgrammableLink, word: int, flipped: int, when: str, others: str = ""
) -> BoardError:
    """Test a word that was wrong on its own, which overwrites it."""
    place = f"SDRAM address {word * board.geometry.word_bytes:#x} ({board.geometry.place(word)})"
    for level, value in enumerate((_ones(board), 0)):
        if stuck := _round_trip(board, word, value) ^ value:
            return BoardError(
                f"{place}: {named_bits(stuck)} is stuck at {level}{others}", _BAD_CHIP
            )
    lines = _names([n for n in range(flipped.bit_length()) if flipped >> n & 1])
    return BoardError(
        f"{place} was wrong on {lines} {when}, and works when it is tested alone{others}",
        f"{TIMING} {UNSTEADY}",
    )


def _ones(board: ProgrammableLink) -> int:
    return (1 << 8 * board.geometry.word_bytes) - 1


def _far_from(board: ProgrammableLink, word: int) -> int:
    """Return a word that no fault in one or two address lines confuses with `word`."""
    return word ^ ((1 << board.geometry.address_bits) - 1)


def _round_trip(board: ProgrammableLink, word: int, value: int) -> int:
    """A line that nothing drives keeps its level, so the complement is sent elsewhere between."""
    board.write_word(word, value)
    board.write_word(_far_from(board, word), value ^ _ones(board))
    return board.read_word(word)


def _check_data_lines(board: ProgrammableLink) -> None:
    """In these patterns every line takes both levels, and every two differ both ways."""
    lines = range(8 * board.geometry.word_bytes)
    halves = [sum(1 << n for n in lines if n >> k & 1) for k in range(lines[-1].bit_length())]
    patterns = [each ^ flip for each in (0, *halves) for flip in (0, _ones(board))]
    # One bad cell is no bad line, so a line must fail in two words.
    wrong, seen = list(lines), {}
    for word in (0, _far_from(board, 0)):
        got = [_round_trip(board, word, pattern) for pattern in patterns]
        seen = {n: tuple(value >> n & 1 for value in got) for n in lines}
        wrong = [n for n in wrong if seen[n] != tuple(each >> n & 1 for each in patterns)]
        if not wrong:
            return

    whole_lanes = [n // 8 for n in lines[::8] if set(lines[n : n + 8]) <= set(wrong)]
    if len(whole_lanes) == board.geometry.word_bytes or len(wrong) > 2 + 8 * len(whole_lanes):
        raise BoardError(
            f"the SDRAM does not return what is written, on {len(wrong)} of its {len(lines)} "
            f"data lines: {patterns[-1]:#x} read back as {got[-1]:#x}",
            _SILENT,
        )
    if whole_lanes:
        lane = whole_lanes[0]
        raise BoardError(
            f"none of DQ{8 * lane} to DQ{8 * lane + 7} carries data, so DQM{lane} is stuck at 1",
            _WIRING,
        )
    first, levels = wrong[0], seen[wrong[0]]
    if len(set(levels)) == 1:
        raise BoardError(f"the SDRAM's DQ{first} is stuck at {levels[0]}", _WIRING)
    if len(alike := [n for n in lines if seen[n] == levels]) > 1:
        raise BoardError(f"the SDRAM's {_names(alike)} are shorted together", _WIRING)
    raise BoardError(
        f"the SDRAM's DQ{first} does not carry its data: it is open, shorted or too slow",
        f"{_WIRING} {TIMING}",
    )


def _check_masks(board: ProgrammableLink) -> None:
    """Write one byte while the other lanes' lines hold ones. Those lanes must not change."""
    size = board.geometry.word_bytes
    for lane in range(size):
        board.write_word(0, 0)
        board.write_word(_far_from(board, 0), _ones(board))
        board.write(lane, b"\0")
        for other, byte in enumerate(board.read(0, size)):
            if other != lane and byte.bit_count() > 1:  # a single bit is a cell's fault
                raise BoardError(
                    f"writing one byte of the SDRAM changed another, so DQM{other} is stuck at 0 "
                    "or shorted",
                    _WIRING,
                )


def _address_lines(geometry: Geometry) -> Iterator[dict[str, int]]:
    """Yield the word that each line selects alone: in a row's address, and then in a column's."""
    rows = geometry.column_bits + geometry.bank_bits
    banks = {f"BA{n}": 1 << (geometry.column_bits + n) for n in range(geometry.bank_bits)}
    yield {f"A{n}": 1 << (rows + n) for n in range(geometry.row_bits)} | banks
    yield {f"column bit {n}": 1 << n for n in range(geometry.column_bits)}


def _check_address_lines(board: ProgrammableLink, lines: dict[str, int]) -> None:
    """Give each line's word its own value. Words that then read alike are one and the same."""
    words = {"": 0, **lines}
    for n, word in enumerate(words.values()):
        board.write_word(word, _tag(board, n))
    alike = defaultdict(list)
    for name, word in words.items():
        alike[board.read_word(word)].append(name)
    for first, *others in alike.values():
        if first and others:
            raise BoardError(
                f"the SDRAM's {_listed([first, *others])} are shorted together", _WIRING
            )
        if others:
            raise _dead_lines(board, {name: lines[name] for name in others})


def _dead_lines(board: ProgrammableLink, dead: dict[str, int]) -> BoardError:
    """Two lines that select nothing alone, and do together, pull each other low."""
    for one, other in combinations(dead, 2):
        board.write_word(0, 0)
        board.write_word(dead[one] | dead[other], _ones(board))
        board.write_word(_far_from(board, 0), _ones(board))
        if board.read_word(0).bit_count() <= 1:
            return BoardError(f"the SDRAM's {one} and {other} are shorted together", _WIRING)
    geometry, word = board.geometry, min(dead.values())
    tops = 1 << (geometry.address_bits - 1), 1 << (geometry.column_bits - 1)
    smaller = " Or the chip is smaller than the board file's sdram.chip."
    return BoardError(
        f"the SDRAM's {_listed(list(dead))} {'are' if len(dead) > 1 else 'is'} stuck or open: "
        f"addresses 0x0 and {word * geometry.word_bytes:#x} are the same word",
        _WIRING + (smaller if set(tops) & set(dead.values()) else ""),
    )


def _tag(board: ProgrammableLink, n: int) -> int:
    """Any two differ in two bits or more, so that a stuck cell cannot make them equal."""
    return (2 * n + n.bit_count() % 2) * (_ones(board) // 0xFF)


def _names(lines: Sequence[int]) -> str:
    return _listed([f"DQ{n}" for n in lines])


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
