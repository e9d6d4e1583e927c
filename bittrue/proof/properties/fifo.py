"""bt_fifo loses, repeats and reorders nothing while its writer keeps to the margin."""

from collections.abc import Sequence

from bittrue.proof.engines.monitor import Ghosts, Monitor, Step, waited
from bittrue.proof.logic import words
from bittrue.proof.logic.circuit import Circuit, Frame, SymbolicFrame
from bittrue.proof.logic.integers import Int, choose
from bittrue.proof.logic.netlist import Module
from bittrue.proof.logic.solver import UndecidedError
from bittrue.tb.dut.verilog import Parameters


def matching(module: Module, known: Sequence[Parameters]) -> tuple[Parameters, int, int]:
    """Return an instance's parameters, found by its memory's shape, and its depth and margin."""

    def numbers(parameters: Parameters) -> list[int]:
        """Verilator writes a number as in 32'h40."""
        names = ("Width", "Depth", "Margin")
        return [int(str(parameters.get(name, 0)).rpartition("h")[2], 16) for name in names]

    memories = (cell for cell in module.cells if "RD_ADDR" in cell.ports)
    shapes = [[cell.number("WIDTH"), cell.number("SIZE")] for cell in memories]
    alike = [each for each in known if [numbers(each)[:2]] == shapes]
    if len({numbers(each)[2] for each in alike}) != 1:
        raise UndecidedError("a bt_fifo's Margin cannot be told from the shape of its memory")
    _, depth, margin = numbers(alike[0])
    return alike[0], depth, margin


def entry(array: words.Node, index: Int) -> Int:
    return Int.unsigned(words.selected(array, index.bits(array.index_bits)))


def with_entry(array: words.Node, index: Int, value: Int) -> words.Node:
    return words.stored(array, index.bits(array.index_bits), value.bits(array.width))


class FifoState:
    """The registers of one bt_fifo, for invariants. `path` is empty or ends in a dot."""

    def __init__(self, inside: SymbolicFrame, path: str = "") -> None:
        self.entries = inside.memory(f"{path}entries")
        self.bits = len(inside.word(f"{path}read_q"))
        self.write, self.read = inside[f"{path}write_q"], inside[f"{path}read_q"]
        self.has_head, self.head = inside[f"{path}valid_o"], inside[f"{path}data_o"]
        self.is_almost_full = inside[f"{path}almost_full_o"]
        self.level = (self.write - self.read).wrapped(self.bits)  # without the head
        self.count = self.level + self.has_head
        self.oldest = (self.read - self.has_head).wrapped(self.bits)

    def age(self, place: Int) -> Int:
        """Count the entries that will leave before the one at `place`."""
        return (place - self.oldest).wrapped(self.bits)

    def holds(self, place: Int) -> Int:
        return self.age(place) < self.count

    def has_room(self, *coming: Int) -> Int:
        """Say that the entries in the pipeline `coming` fit, and one more unless almost full."""
        most = (1 << self.bits) - 2
        return (sum(coming, self.level) <= most) & (
            self.is_almost_full | (self.level + len(coming) < most)
        )

    @property
    def head_is_oldest(self) -> Int:
        return self.has_head.implies(self.head == entry(self.entries, self.oldest))


class Fifo(Monitor):
    """The ghosts keep a log of the entries, and count those written since almost_full rose."""

    scope = "no entry is lost, repeated, changed or reordered while the writer keeps to the margin"

    def __init__(self, circuit: Circuit, depth: int, margin: int) -> None:
        super().__init__(circuit)
        self._depth, self._margin, self._bits = depth, margin, depth.bit_length()
        self._log = words.new_array(self._bits, circuit.widths["data_i"])
        self._anywhere = Int.between(0, 2**self._bits - 1)
        counts = dict.fromkeys(("newest", "oldest", "late"), self._bits)
        self.registers = counts | {"wait": 3, "stalled": 1}

    def ghosts(self, anything: bool) -> Ghosts:
        return super().ghosts(anything) | {"log": self._log}

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        newest, oldest, log = ghosts["newest"], ghosts["oldest"], ghosts["log"]
        puts, offers, is_almost_full = ports["write_i"], ports["valid_o"], ports["almost_full_o"]
        takes, late = offers & ports["ready_i"], choose(is_almost_full, ghosts["late"] + puts, 0)
        after, is_prompt = waited(ghosts, "wait", (newest != oldest) & offers.negated)
        after |= {
            "log": with_entry(log, newest, ports["data_i"]),
            "newest": newest + puts,
            "oldest": oldest + takes,
            "late": late,
            "stalled": offers & takes.negated,
        }
        claims = {
            "gave an entry that it was not given": offers.implies(newest != oldest),
            "gave the wrong entry": offers.implies(ports["data_o"] == entry(log, oldest)),
            "dropped valid before ready": ghosts["stalled"].implies(offers),
            "lost an entry": is_prompt,
            "was wrong about being empty": ports["empty_o"] == (newest == oldest),
        }
        covers = {"an entry that leaves after a stall": ghosts["stalled"] & takes & puts}
        return Step(after, claims, covers, late <= self._margin)

    def _is_logged(self, fifo: FifoState, ghosts: Ghosts, place: Int) -> Int:
        waits: Int = (place - ghosts["oldest"] - fifo.has_head).wrapped(self._bits) < fifo.level
        return waits.implies(entry(fifo.entries, place) == entry(ghosts["log"], place))

    def instances(self, inside: SymbolicFrame, ghosts: Ghosts) -> Int:
        fifo = FifoState(inside)
        return self._is_logged(fifo, ghosts, ghosts["oldest"] + fifo.has_head)

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        fifo, newest, oldest = FifoState(inside), ghosts["newest"], ghosts["oldest"]
        may_come = choose(fifo.is_almost_full, self._margin - ghosts["late"], self._margin + 1)
        return [
            fifo.write == newest.wrapped(fifo.bits),
            fifo.count == (newest - oldest).wrapped(self._bits),
            ghosts["late"] <= self._margin,
            fifo.level + may_come < self._depth,
            ghosts["wait"] <= fifo.has_head,
            self._is_logged(fifo, ghosts, self._anywhere),
        ]
