"""Run vectors through an image on a board with SDRAM, and trace a wrong output to its layer."""

from bisect import bisect_left
from dataclasses import replace

from bittrue.base.progress import Status
from bittrue.bringup.image import SUSPECTS, Image
from bittrue.bringup.memories import UNSTEADY, complement
from bittrue.bringup.runs import compare_bytes
from bittrue.check.compare import Mismatch
from bittrue.check.vectors import Vector
from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.rtlgen.external.abi import Register
from bittrue.rtlgen.external.compiler import compile_for
from bittrue.rtlgen.schedule.program import Schedule
from bittrue.tb.board.port import BoardError
from bittrue.tb.board.programmable import ProgrammableLink

_MOST_OVERHEAD = 16  # cycles that the board counts around the core's: START, and the interrupt


class ImageRuns:
    def __init__(self, board: ProgrammableLink, image: Image, status: Status) -> None:
        self._board, self._image, self._status = board, image, status
        self._core = image.compiled.program.graph
        self._initial = [each.initial.tobytes() for each in self._core.state]
        self._miscount: str | None = None
        self.passed = 0
        self.cycles: list[int] = []  # by the core's own counter
        self.mismatch: Mismatch | None = None

    def check(self, vector: Vector) -> None:
        if [vector.golden[each.tensor].tobytes() for each in self._core.state] == self._initial:
            self._image.restore()  # a sequence of frames begins
        state = self._image.state()
        try:
            got, cycles = self._image.run(vector.golden)
        except BoardError as error:
            error.args = (f"{vector.label}: {error}",)
            raise
        if got != self._image.expected(vector.golden):
            raise self._wrong_output(vector, got, state)
        self.passed += 1
        self.cycles.append(own := self._board.read_register(Register.CYCLES))
        passes, wanted = (
            self._board.read_register(Register.PASSES),
            len(self._image.compiled.entries),
        )
        if not (0 <= cycles - own <= _MOST_OVERHEAD and passes == wanted):
            self._miscount = self._miscount or (
                f"for {vector.label} the core counted {own:,} cycles and {passes:,} passes, "
                f"but the board counted {cycles:,} cycles and the image has {wanted:,} passes"
            )

    def check_counters(self) -> str:
        """Refreshes move the count from run to run, so there is no exact one to expect."""
        if self._miscount:
            raise BoardError(self._miscount, SUSPECTS)
        return (
            f"{min(self.cycles):,} to {max(self.cycles):,} cycles, by both counters; "
            f"the reference memory would take about {self._image.compiled.cycles:,}"
        )

    def _wrong_output(self, vector: Vector, got: list[bytes], state: bytes) -> BoardError:
        image, expected = self._image, self._image.expected(vector.golden)
        self.mismatch = mismatch = _first_mismatch(image, vector, got)
        image.check(f"after {vector.label} gave a wrong output")
        if got == list(map(complement, expected)):
            return BoardError(f"{vector.label}: the run wrote no output at all", SUSPECTS)
        image.restore(state)
        if (again := image.run(vector.golden)[0]) != got:
            second = "right" if again == expected else "wrong in another way"
            return BoardError(
                f"{vector.label} gave a wrong output that does not repeat (a second run was "
                f"{second}), in\n{mismatch}",
                UNSTEADY,
            )
        found = "the wrong output was in"
        if first := self._first_bad_layer(vector):
            self.mismatch, found = first, "with the model cut short, the first bad tensor is in"
        elif mismatch:
            self.mismatch = replace(mismatch, explained_by=None)  # its input may be wrong too
        return BoardError(
            f"{vector.label} gave the same wrong output twice\n{found}\n{self.mismatch}", SUSPECTS
        )

    def _first_bad_layer(self, vector: Vector) -> Mismatch | None:
        """Hidden tensors stay in the core, so bisect with images of the model's first layers."""
        found: dict[int, Mismatch | None] = {}

        def is_wrong(layers: int) -> bool:
            self._status(f"running {vector.label} through the first {layers} layers")
            description = self._board.description
            compiled = compile_for(description.core, Schedule(_first_layers(self._core, layers)))
            description.check_room(compiled)
            (image := Image(self._board, compiled)).upload(self._status)
            found[layers] = _first_mismatch(image, vector, image.run(vector.golden)[0])
            return found[layers] is not None

        if self._core.state:
            return None
        try:
            counts = range(1, len(self._core.nodes) + 1)
            return found.get(bisect_left(counts, True, key=is_wrong) + 1)
        except InputError:  # a cut that the core cannot run
            return None


def _first_layers(graph: Graph, count: int) -> Graph:
    """Its outputs are all that the rest of the model takes from them."""
    first, rest = graph.nodes[:count], graph.nodes[count:]
    needed = {*graph.outputs, *(tensor for node in rest for tensor in node.inputs)}
    return graph.part(first, tuple(node.output for node in first if node.output in needed))


def _first_mismatch(image: Image, vector: Vector, got: list[bytes]) -> Mismatch | None:
    graph = image.compiled.program.graph
    found = (
        compare_bytes(graph, vector, send.tensor, data, send.sign_flip)
        for send, data in zip(image.sends, got, strict=True)
    )
    return min(filter(None, found), key=lambda each: each.position, default=None)
