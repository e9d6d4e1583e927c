"""bt_dma_reader hands on each word that the memory returns, and reports each error."""

from bittrue.proof.engines.monitor import Ghosts, Monitor, Step
from bittrue.proof.logic.circuit import Circuit, Frame, SymbolicFrame
from bittrue.proof.logic.integers import Int, choose
from bittrue.proof.properties.beats import Beats
from bittrue.proof.properties.fifo import FifoState
from bittrue.rtlgen.external.abi import Command
from bittrue.rtlgen.external.image import packed

_NAME = "AXI read"
_PLAIN, _UNSIGNED = (
    int.from_bytes(packed(Command(is_unsigned=each).words()), "little") for each in (False, True)
)


class Reader:
    """bt_dma_reader's registers, for invariants. `path` is empty or ends in a dot."""

    def __init__(self, inside: SymbolicFrame, path: str = "") -> None:
        skid = f"{path}u_read_channel"
        self.bursts = FifoState(inside, f"{path}u_outstanding.")
        self._offers = inside[f"{path}arvalid_o"]
        self._has_word, self._has_spare = inside[f"{skid}.valid_o"], inside[f"{skid}.ready_o"] == 0
        self._word_ends, self._spare_ends = (
            Int.unsigned(inside.word(f"{skid}.{each}")[-1:]) for each in ("data_o", "spare_q")
        )

    def counts(self, outstanding: Int) -> list[Int]:
        """Say that the FIFO has an entry for each burst, from its offer to its last word."""
        ended = (self._has_word & self._word_ends) + (self._has_spare & self._spare_ends)
        newest_ends = choose(self._has_spare, self._spare_ends, self._word_ends)
        return [
            self._has_spare.implies(self._has_word),
            self.bursts.has_room(),
            self.bursts.count == self._offers + outstanding + ended,
            self.bursts.has_head | (outstanding + ended == 0),
            (self._has_word & newest_ends.negated).implies(outstanding > 0),
        ]


class ReadData(Monitor):
    """It assumes that the memory answers only bursts that it has taken.

    It also assumes that a command's is_unsigned holds while a word is inside.
    """

    scope = "no word is lost, repeated, changed or reordered, and each error is reported"

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit)
        self._bits = bits = circuit.widths["rdata_i"]
        self._signs = int.from_bytes(b"\x80" * (bits // 8), "little")
        self.registers = Beats.registers(_NAME, bits + 2)
        self.registers |= {"outstanding": 8, "flips": 1, "stalled": 1}

    def _claims(self, ports: Frame, ghosts: Ghosts) -> dict[str, Int]:
        oldest, offers = Beats(_NAME, ghosts).slots[0], ports["valid_o"]
        data = oldest.wrapped(self._bits) ^ choose(ghosts["flips"], self._signs, 0)
        is_new_error = offers & ghosts["stalled"].negated & (oldest >> self._bits & 1)
        return {
            "gave the wrong word": offers.implies(ports["data_o"] == data),
            "dropped valid before ready": ghosts["stalled"].implies(offers),
            "hid a read error, or made one up": ports["failed_o"] == is_new_error,
        }

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        beats, outstanding = Beats(_NAME, ghosts), ghosts["outstanding"]
        arrives, offers = ports["rvalid_i"] & ports["rready_o"], ports["valid_o"]
        beat = Int.unsigned(sum(map(ports.word, ("rdata_i", "rerror_i", "rlast_i")), ()))
        issued = ports["arvalid_o"] & ports["arready_i"]
        flips = ports["command_i"] & (_PLAIN ^ _UNSIGNED) != 0
        after, claims = beats.step(arrives, beat, offers, ports["ready_i"])
        after |= {
            "outstanding": outstanding + issued - (arrives & ports["rlast_i"]),
            "flips": flips,
            "stalled": offers & ports["ready_i"].negated,
        }
        claims |= self._claims(ports, ghosts)
        claims["was idle with a read outstanding"] = ports["idle_o"].implies(
            (outstanding == 0) & (beats.count == 0)
        )
        covers = {"three words waiting": beats.count > 2, "an error": ports["failed_o"]}
        assumed = ports["rvalid_i"].implies(outstanding > 0)
        assumed &= (beats.count > 0).implies(flips == ghosts["flips"])
        return Step(after, claims, covers, assumed)

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        beats, offers = Beats(_NAME, ghosts), inside["valid_o"]
        return [
            *Reader(inside).counts(ghosts["outstanding"]),
            *self._claims(inside, ghosts).values(),
            beats.are_in(inside, "u_read_channel", gone=offers),
            beats.wait <= offers,
        ]
