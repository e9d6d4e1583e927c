"""The rungs for a DUT: the board must repeat, pin for pin, runs that were right in simulation."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from bittrue.backends.dut import DutBackend, weight_images
from bittrue.backends.dut_target import tensor_specs
from bittrue.base.progress import Status
from bittrue.base.text import counted, printable
from bittrue.bringup import contact
from bittrue.bringup.ladder import climb_rungs
from bittrue.bringup.memories import BAD_RAM, UNSTEADY
from bittrue.bringup.report import Climb
from bittrue.check.dut_inputs import Inputs
from bittrue.check.vectors import Vector, stacked
from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.rtlgen.board.design import Wiring
from bittrue.rtlgen.board.player import (
    MAX_STEPS,
    Played,
    PlayerDesign,
    depth_for,
    depth_in,
    generate_player,
)
from bittrue.rtlgen.synth.parts import Part
from bittrue.tb.board.link import Link
from bittrue.tb.board.player import Departure, Player, in_hold_range, played
from bittrue.tb.board.port import BoardError
from bittrue.tb.dut.design import Dut
from bittrue.tb.dut_bench.job import Recording, Step
from bittrue.tb.interfaces.pace import EAGER, RANDOM, Pace

DUT_RUNGS = ("link", "identity", "at full speed", "under stalls")

_MOST_IN_A_RUN, _STALLED = 16, 8  # vectors
_LOGIC = (
    "Check that the bitstream met timing, and try a slower clock. `bittrue sim --netlist` shows "
    "whether synthesis changed the design, as `ifdef SYNTHESIS`, a latch or a delay can."
)


def played_on(graph: Graph, dut: Dut) -> Played:
    if graph.state:
        raise InputError("a board resets your design between runs, so it takes no model with state")
    core = Inputs(graph).core
    return played(dut.bind(tensor_specs(core), weight_images(core), packed=True))


def sized_board(
    graph: Graph, backend: DutBackend, own: Played, wiring: Wiring, part: Part | None = None
) -> PlayerDesign:
    """Simulate one sample, to choose how many steps the board must hold."""
    inputs = Inputs(graph)
    golden = inputs.golden([inputs.draw("uniform", 0, 0)])
    runs = [backend.record(golden, Recording(pace, MAX_STEPS)) for pace in (EAGER, RANDOM)]
    if not all(runs):
        raise InputError(_too_long(own.name, MAX_STEPS))
    return generate_player(own, depth_for(own, max(map(len, runs)), part), wiring)


def climb_dut(
    board: PlayerDesign, backend: DutBackend, port: str, vectors: Iterable[Vector], status: Status
) -> Climb:
    """Whatever is wrong with the port or the board is in the result."""

    def details(link: Link, version: int) -> Iterator[str | None]:
        found = contact.identity_of(link, version)
        if not board.is_in(found):
            raise contact.other_design(found, board.identity, "its sources or ports have changed")
        held = generate_player(board.played, depth_in(found))
        yield f"{printable(found.name)}, hardware {found.hardware.hex()}, {held.depth:,} steps"
        runs, rest = _Runs(link, held, backend, status), iter(vectors)
        first = list(islice(rest, _STALLED))
        yield runs.check(first, rest, EAGER)
        yield runs.check(first, iter(()), RANDOM)

    return climb_rungs(DUT_RUNGS, port, board.wiring.baud, details, status)


class _Runs:
    def __init__(
        self, link: Link, board: PlayerDesign, backend: DutBackend, status: Status
    ) -> None:
        self._board, self._backend, self._status = board, backend, status
        self._player = Player(link, board, backend.design.harness.wires)

    def check(self, waiting: list[Vector], rest: Iterator[Vector], pace: Pace) -> str:
        """Each run starts with a reset, and has as many vectors as the board has room for."""
        room, count, runs, cycles = _MOST_IN_A_RUN, 0, 0, 0
        while waiting := [*waiting, *islice(rest, max(room - len(waiting), 0))]:
            chosen, depth = waiting[:room], self._board.depth
            self._status(f"running {chosen[0].label}, {pace.name}")
            steps = in_hold_range(self._backend.record(stacked(chosen), Recording(pace, depth)))
            if 0 < len(steps) <= depth:
                self._play(steps, chosen, count)
                waiting, count, runs = waiting[room:], count + len(chosen), runs + 1
                cycles += sum(step.cycles for step in steps)
            elif not (room := len(chosen) // 2):
                raise InputError(_too_long(self._board.played.name, depth))
        return f"{counted(count, 'vector')} in {counted(runs, 'run')}, {cycles:,} cycles"

    def _play(self, steps: Sequence[Step], vectors: Sequence[Vector], first: int) -> None:
        player = self._player
        if not player.upload(steps):
            raise BoardError("the memory of steps does not keep what is written to it", BAD_RAM)
        if not (departure := player.play(steps)):
            return
        if not self._records_soundly(departure):
            raise BoardError(f"word {departure.step:,} of the memory of records is faulty", BAD_RAM)
        last = f" to {first + len(vectors) - 1}" if vectors[1:] else ""
        found = f"{departure.what}\nin a run of vector {first} ({vectors[0].label}){last}"
        if player.play(steps) == departure:
            raise BoardError(f"{found}, twice alike", _LOGIC)
        raise BoardError(f"{found}; the fault does not repeat", UNSTEADY)

    def _records_soundly(self, departure: Departure) -> bool:
        records = self._player.records
        patterns = (bytes([value]) * records.width for value in (0, 255))
        return all(self._player.keeps(records, departure.step, each) for each in patterns)


def _too_long(name: str, depth: int) -> str:
    return (
        f"one sample changes {name}'s ports more than {depth:,} times, which is all that the "
        "board's memory can hold: use a smaller target, or a larger FPGA"
    )
