"""Running vectors on a board, and tracing a wrong one to its layer."""

import zlib
from dataclasses import replace

import numpy as np

from bittrue.bringup.memories import LOGIC, UNSTEADY, complement, flipped, held
from bittrue.check.compare import Mismatch, compare_node
from bittrue.check.vectors import Vector
from bittrue.golden.graph import Graph
from bittrue.rtlgen.board.design import BoardDesign, Memory, Stop
from bittrue.tb.board.link import HangError, Link
from bittrue.tb.board.port import BoardError


class Runs:
    def __init__(self, link: Link, board: BoardDesign) -> None:
        self._link, self._board, self._core = link, board, board.plan.program.graph
        self._streams = board.design.streams
        self._sends = [run.send for run in board.plan.passes if run.send]
        self._writers = {node.output: node for node in self._core.nodes}
        self._initial = [each.initial.tobytes() for each in self._core.state]
        self._state = self._initial  # what the board should hold; the link began with a reset
        self.passed = 0
        self.cycles: dict[int, Vector] = {}  # each count that was seen, and where it first was
        self.mismatch: Mismatch | None = None

    def check(self, vector: Vector) -> None:
        try:
            got = self._outputs(vector)
        except HangError as hang:
            raise BoardError(f"{vector.label}: {hang}{self._hanging_layer()}", LOGIC) from None
        if got != self._expected(vector):
            raise self._wrong_output(vector, got)
        self.passed += 1

    def check_hidden_layers(self, vector: Vector) -> None:
        """Later layers can round a fault away, or clamp it, so that no output shows it."""
        hidden = [stop for stop in self._board.stops if stop.memory is self._board.activations]
        if hidden:
            self._load(vector)
        for stop in hidden:
            self._link.run(self._board.design.cycle_limit, stop.passes)
            if self._holds(stop, vector):
                continue
            self.mismatch = self._at(stop, vector)
            found = f"{vector.label} gave the right output and a wrong hidden tensor"
            if self.mismatch:
                raise BoardError(f"{found}, in\n{self.mismatch}", LOGIC)
            layer = self._writers[stop.tensor]
            raise BoardError(f"{found}, in {layer}; the fault does not repeat", UNSTEADY)

    def _holds(self, stop: Stop, vector: Vector) -> bool:
        right, at = flipped(vector.golden[stop.tensor], stop.sign_flip), stop.address
        return all(
            checksum == zlib.crc32(right[block.start - at : block.stop - at])
            for block, checksum in self._link.checksums(stop.memory, range(at, at + stop.size))
        )

    def check_cycles(self) -> str:
        expected = self._board.plan.cycles
        for cycles, vector in self.cycles.items():
            if cycles != expected:
                raise BoardError(
                    f"{vector.label} took {cycles:,} cycles, and simulation takes {expected:,}"
                    + self._slow_layer(vector),
                    "The outputs are right, so the control or the counter differs from the RTL "
                    "that was generated. Rebuild it unedited, and check that it met timing.",
                )
        return f"{expected:,} in every run, as in the cycle model that `sim` holds the RTL to"

    def _expected(self, vector: Vector) -> bytes:
        return b"".join(flipped(vector.golden[s.tensor], s.sign_flip) for s in self._sends)

    def _outputs(self, vector: Vector) -> bytes:
        output, expected = self._board.output, self._expected(vector)
        self._load(vector)
        self.cycles.setdefault(self._run(output, 0, expected), vector)
        self._state = [vector.golden[each.update].tobytes() for each in self._core.state]
        return held(self._link, output, expected)

    def _load(self, vector: Vector) -> None:
        self._link.write(self._board.input, 0, self._streams.input(vector.golden, 1).tobytes())
        self._rewind(vector)

    def _rewind(self, vector: Vector) -> None:
        """A frame runs on from the last or from a reset. Only a failed one needs state written."""
        state = [vector.golden[each.tensor].tobytes() for each in self._core.state]
        if state == self._state:
            return
        if state == self._initial:
            self._link.hello()
        else:
            addresses = self._board.plan.program.addresses
            for each, data in zip(self._core.state, state, strict=True):
                self._link.write(self._board.activations, addresses[each.tensor], data)
        self._state = state

    def _run(self, memory: Memory, address: int, expected: bytes, passes: int = 0) -> int:
        """Every bit starts out wrong, so that what an earlier run left there cannot pass."""
        self._link.write(memory, address, complement(expected))
        return self._link.run(self._board.design.cycle_limit, passes)

    def _wrong_output(self, vector: Vector, got: bytes) -> BoardError:
        self.mismatch = self._in_outputs(vector, got)
        if got == complement(self._expected(vector)):
            return BoardError(f"{vector.label}: the run wrote no output at all", LOGIC)
        again = self._outputs(vector)
        if first := next(filter(None, (self._at(s, vector) for s in self._board.stops)), None):
            self.mismatch, found = first, "read back layer by layer, the first bad tensor is in"
        else:
            found = "every layer then read back right; the wrong output was in"
        if again == got:
            summary, advice = "the same wrong output twice", LOGIC
        else:
            second = "right" if again == self._expected(vector) else "wrong in another way"
            summary = f"a wrong output that does not repeat (a second run was {second})"
            advice = UNSTEADY
        return BoardError(f"{vector.label} gave {summary}\n{found}\n{self.mismatch}", advice)

    def _in_outputs(self, vector: Vector, got: bytes) -> Mismatch | None:
        for send in self._sends:
            part, got = got[: send.size], got[send.size :]
            if mismatch := compare_bytes(self._core, vector, send.tensor, part, send.sign_flip):
                return replace(mismatch, explained_by=None)  # its input may have been wrong too
        return None

    def _at(self, stop: Stop, vector: Vector) -> Mismatch | None:
        expected = flipped(vector.golden[stop.tensor], stop.sign_flip)
        self._rewind(vector)
        self._run(stop.memory, stop.address, expected, stop.passes)
        got = self._link.read(stop.memory, stop.address, stop.size)
        return compare_bytes(self._core, vector, stop.tensor, got, stop.sign_flip)

    def _hanging_layer(self) -> str:
        self._link.hello()
        for stop in self._board.stops:
            try:
                self._link.run(self._board.design.cycle_limit, stop.passes)
            except HangError:
                return f"; {self._writers[stop.tensor]} is the first that does not finish"
        return "; after a reset, each layer finished"

    def _slow_layer(self, vector: Vector) -> str:
        self._load(vector)
        for stop in self._board.stops:
            if self._link.run(self._board.design.cycle_limit, stop.passes) != stop.cycles:
                return f"; they first differ in {self._writers[stop.tensor]}"
        return "; run again layer by layer, they agree"


def compare_bytes(
    graph: Graph, vector: Vector, tensor: int, data: bytes, flip: np.int8
) -> Mismatch | None:
    like, writer = vector.golden[tensor], next(n for n in graph.nodes if n.output == tensor)
    got = (np.frombuffer(data, np.int8) ^ flip).view(like.dtype).reshape(like.shape)
    return compare_node(graph, writer, vector.golden, got)
