"""The host's end of bt_player: upload a recorded run, play it, and compare the pins."""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bittrue.errors import InputError
from bittrue.rtlgen.board.design import Memory
from bittrue.rtlgen.board.player import HOLD_BITS, Played, PlayerDesign
from bittrue.tb.board.link import Link
from bittrue.tb.dut.design import Dut, DutDesign
from bittrue.tb.dut.synthesis import for_yosys
from bittrue.tb.dut_bench.job import Step
from bittrue.tb.interfaces.wires import Pin, Wires

_SPARE_CYCLES = 64  # more than the player's pipeline adds to a run


def played(packed: DutDesign) -> Played:
    """Describe a design that is bound with no spare bits, or say why no board can take it."""
    dut, harness = packed.dut, packed.harness
    if harness.handles:
        raise InputError("a board cannot run a cocotb coroutine: use the other protocols")
    if dut.file.dpi:
        raise InputError(f"a board cannot run the DPI source {dut.file.dpi[0]}")
    if dut.file.is_vhdl:
        raise InputError("a board takes Verilog designs, as Yosys reads no VHDL")
    if dut.simulator != Dut.simulator:
        raise InputError("--simulator does not apply to a board")
    wires = harness.wires
    in_reset = sum(pin.mask for pin, level in harness.resets if level)
    return Played(
        dut.top, for_yosys(packed), wires.input_bits, wires.output_bits, in_reset, wires.steady
    )


class Departure(NamedTuple):
    """The first step in which the board's pins differ from the simulated ones."""

    step: int
    what: str


def in_hold_range(steps: Sequence[Step]) -> list[Step]:
    """Split the steps that last longer than the player can count."""
    most = 1 << HOLD_BITS
    return [
        step._replace(cycles=min(left, most))
        for step in steps
        for left in range(step.cycles, 0, -most)
    ]


class Player:
    """`wires` are the simulation's, on which each port starts a word; the board's are packed."""

    def __init__(self, link: Link, board: PlayerDesign, wires: Wires) -> None:
        self._link, self._wires = link, wires
        self.steps, self.records = board.memories

    def upload(self, steps: Sequence[Step]) -> bool:
        """Say whether the memory kept them."""
        pins, width = self._wires.input_pins, self.steps.width
        words = (_packed(step.inputs, pins) << HOLD_BITS | step.cycles - 1 for step in steps)
        return self.keeps(self.steps, 0, b"".join(w.to_bytes(width, "little") for w in words))

    def keeps(self, memory: Memory, first: int, data: bytes) -> bool:
        """Write some words, and say whether the memory then holds them."""
        self._link.write(memory, first, data)
        width = memory.width
        return all(
            crc == zlib.crc32(data[(block.start - first) * width : (block.stop - first) * width])
            for block, crc in self._link.checksums(memory, range(first, first + len(data) // width))
        )

    def play(self, steps: Sequence[Step]) -> Departure | None:
        """Run the steps that were uploaded."""
        self._link.run(sum(step.cycles for step in steps) + _SPARE_CYCLES, len(steps))
        return next(self._departures(steps, self._link.read(self.records, 0, len(steps))), None)

    def _departures(self, steps: Sequence[Step], records: bytes) -> Iterator[Departure]:
        pins, width, now = self._wires.output_pins, self.records.width, 0
        for n, step in enumerate(steps):
            now += step.cycles
            outputs, moved = divmod(
                int.from_bytes(records[n * width : (n + 1) * width], "little"), 2
            )
            if moved and step.checked:
                span = f"cycles {now - step.cycles + 1:,} to {now:,}"
                yield Departure(n, f"a handshake output moved in {span}, and not in simulation")
            for pin in pins:
                checked = step.checked >> pin.offset & pin.ones
                got, expected = outputs & checked, step.outputs >> pin.offset & checked
                if got != expected:
                    values = f"{got:#x}, and {expected:#x} in simulation"
                    yield Departure(n, f"in cycle {now:,}, {pin.name} was {values}")
                outputs >>= pin.bits


def _packed(value: int, pins: Sequence[Pin]) -> int:
    result = 0
    for pin in reversed(pins):
        result = result << pin.bits | value >> pin.offset & pin.ones
    return result
