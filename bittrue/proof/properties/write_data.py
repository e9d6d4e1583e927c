"""bt_dma_packer puts each byte of the results into the right lane of the right bus word."""

from bittrue.proof.engines.monitor import Ghosts, Monitor, Step
from bittrue.proof.logic.circuit import Circuit, Frame, SymbolicFrame
from bittrue.proof.logic.integers import TRUE, Int, choose, every
from bittrue.proof.properties.beats import Beats

_NAME = "output"
_ADDRESS_BITS = 32


def _byte_at(watched: Int, address: Int, mask: Int, data: Int) -> tuple[Int, Int, Int]:
    """Say whether the bytes from `address` on have the watched one. Give its value and lane."""
    lanes = mask.high.bit_length()
    distance = (watched - address).wrapped(_ADDRESS_BITS)
    lane = distance.wrapped(lanes.bit_length())
    return (distance < lanes) & (mask >> lane & 1), (data >> (lane << 3)).wrapped(8), lane


def _ones(mask: Int) -> Int:
    return sum((mask >> n & 1 for n in range(mask.high.bit_length())), Int.of(0))


def _is_zero_outside(mask: Int, data: Int) -> Int:
    lanes = range(mask.high.bit_length())
    return every(*((mask >> n & 1) | (data >> 8 * n & 0xFF == 0) for n in lanes))


class WriteData(Monitor):
    """It follows the bytes of one address, which may be any.

    address_i gives that address in the first cycle, which has no beat. It assumes that a beat
    fills its lowest lanes, and follows on from the beat before unless that one ended a run.
    """

    scope = "no byte is lost, repeated, changed, reordered or moved to another address"

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit)
        self._lane_bits = len(circuit.module.outputs["strobes_o"]).bit_length() - 1
        self.registers = Beats.registers(_NAME, 8) | {"started": 1, "in run": 1}
        self.registers |= dict.fromkeys(("watched", "next"), _ADDRESS_BITS)

    def _in_word(self, ports: Frame, ghosts: Ghosts, word: Int) -> tuple[Int, Int]:
        address = word << self._lane_bits
        return _byte_at(ghosts["watched"], address, ports["strobes_o"], ports["data_o"])[:2]

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        beats, in_run, watched = Beats(_NAME, ghosts), ghosts["in run"], ghosts["watched"]
        valid, address, mask = ports["valid_i"], ports["address_i"], ports["mask_i"]
        takes = valid & ports["ready_o"]
        is_given, given, _ = _byte_at(watched, address, mask, ports["bytes_i"])
        is_strobed, sent = self._in_word(ports, ghosts, ports["word_o"])
        sends = ports["valid_o"] & is_strobed
        after, claims = beats.step(takes & is_given, given, sends, TRUE, ports["hold_i"] | in_run)
        after |= {
            "started": 1,
            "watched": choose(ghosts["started"], watched, address),
            "in run": choose(takes, ports["ends_run_i"].negated, in_run),
            "next": choose(takes, address + _ones(mask), ghosts["next"]),
        }
        claims["sent the wrong byte"] = sends.implies(sent == beats.slots[0])
        covers = {"a byte that is written twice in a row": sends & (beats.count > 1)}
        is_beat = every(mask > 0, mask & mask + 1 == 0, in_run.implies(address == ghosts["next"]))
        return Step(after, claims, covers, valid.implies(ghosts["started"] & is_beat))

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        beats, bits, in_run = Beats(_NAME, ghosts), self._lane_bits, ghosts["in run"]
        has_beat, word, mask, offers = (
            inside[each] for each in ("valid_q", "word_q", "mask_q", "valid_o")
        )
        open_word = choose(has_beat, word, ghosts["next"] >> bits)
        in_word, first = self._in_word(inside, ghosts, choose(offers, inside["word_o"], open_word))
        in_beat, second, lane = _byte_at(ghosts["watched"], word << bits, mask, inside["bytes_q"])
        in_beat &= has_beat
        filled, strobes = (mask | mask - 1) & mask.high, inside["strobes_o"]
        next_strobe = choose(has_beat, mask & -mask, 1 << ghosts["next"].wrapped(bits))
        return [
            ghosts["started"] | (has_beat | offers | in_run | strobes).negated,
            _is_zero_outside(strobes, inside["data_o"]),
            has_beat.implies(
                every(
                    _is_zero_outside(mask, inside["bytes_q"]),
                    (mask.wrapped(2**bits) > 0) & (filled & filled + 1 == 0),
                    ((word << bits) + _ones(filled)).wrapped(_ADDRESS_BITS) == ghosts["next"],
                    inside["ends_run_q"] != in_run,
                )
            ),
            offers | (strobes < choose(has_beat | in_run, next_strobe, 1)),
            beats.count == in_word + in_beat,
            in_word.implies(first == beats.slots[0]),
            in_beat.implies(second == choose(in_word, beats.slots[1], beats.slots[0])),
            beats.wait
            <= choose(offers & in_word, 3, choose(in_beat & in_run.negated, 2 - (lane >> bits), 0)),
        ]
