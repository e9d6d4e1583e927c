"""Monitors for the generated design's handshakes: each module between the core and a port."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from bittrue.proof.engines.monitor import Ghosts, Monitor, Pick, Step, waited
from bittrue.proof.logic import words
from bittrue.proof.logic.circuit import Circuit, Frame, SymbolicFrame
from bittrue.proof.logic.integers import Int, choose, every, some
from bittrue.proof.properties.beats import Beats


class StartAndDone(Monitor):
    """The monitor of bt_control."""

    registers: Mapping[str, int] = dict.fromkeys(("asked", "was_done", "was_start"), 1)
    enumerated = tuple(registers)
    scope = "done rises only after a start, holds until start falls, and then falls"

    def drive(self, ghosts: Ghosts, pick: Pick) -> Mapping[str, Any]:
        flags = (name for name, width in self.circuit.widths.items() if width == 1)
        return {name: pick(name) for name in flags if name != "rst_i"} | {"rst_i": 0}

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        start, done, was_done = ports["start_i"], ports["done_o"], ghosts["was_done"]
        asked = (ghosts["asked"] | start) & done.negated
        claims = {
            "raised done with no start": done.implies(was_done | ghosts["asked"]),
            "dropped done while start was high": (was_done & ghosts["was_start"]).implies(done),
            "held done after start fell": (was_done & done).implies(ghosts["was_start"]),
        }
        after = {"asked": asked, "was_done": done, "was_start": start}
        return Step(after, claims, {"a done that falls": was_done & done.negated})


class MemoryPorts(Monitor):
    """The monitor of bt_memory_ports."""

    scope = "each input byte is read, and each output byte written, once and in order"

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit)
        x_bits, y_bits = (len(circuit.module.outputs[f"{each}_addr_o"]) for each in "xy")
        self.registers = {"taken": x_bits, "sent": y_bits, "due": 1, "place": y_bits, "byte": 8}

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        taken, sent, sends, writes = (
            ghosts["taken"],
            ghosts["sent"],
            ports["out_valid_i"],
            ports["y_we_o"],
        )
        after = {
            "taken": choose(ports["in_ready_i"], choose(ports["in_last_i"], 0, taken + 1), taken),
            "sent": choose(ports["done_i"], 0, sent + sends),
            "due": sends,
            "place": sent,
            "byte": ports["out_byte_i"],
        }
        claims = {
            "read the wrong input byte": ports["x_addr_o"] == taken,
            "lost a write, or made one up": writes == ghosts["due"],
            "wrote at the wrong address": writes.implies(ports["y_addr_o"] == ghosts["place"]),
            "wrote the wrong byte": writes.implies(ports["y_din_o"] == ghosts["byte"]),
        }
        return Step(after, claims, {"a write": writes})

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        return [inside["next_y_q"] == ghosts["sent"]]


def _are_in(beats: Beats, inside: SymbolicFrame, register: str) -> Int:
    """Return the condition that a skid buffer holds exactly these beats."""
    return beats.are_in(inside, register) & (beats.wait == 0)


class AxisPorts(Monitor):
    """The monitor of bt_axis_ports. It assumes that packets have the right lengths."""

    scope = "no beat is lost, repeated, changed or reordered either way, under any stalls"

    def __init__(self, circuit: Circuit, packets: Sequence[int]) -> None:
        super().__init__(circuit)
        self._ends = list(itertools.accumulate(packets))
        places = dict.fromkeys(("arrived", "passed"), self._ends[-1].bit_length())
        beats = Beats.registers("input", 9) | Beats.registers("output", 9)
        self.registers = beats | places | {"due": 1, "byte": 8, "stalled": 1}

    def _is_last(self, place: Int) -> Int:
        return some(*(place == end - 1 for end in self._ends))

    def _next(self, place: Int, moves: Int) -> Int:
        return Int.of(choose(moves & (place == self._ends[-1] - 1), 0, place + moves))

    def drive(self, ghosts: Ghosts, pick: Pick) -> Mapping[str, Any]:
        last = choose(pick("valid"), self._is_last(ghosts["arrived"]), pick("noise"))
        return {"rst_i": 0, "s_valid_i": pick("valid"), "s_last_i": last}

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        def beat(data: str, last: str) -> Int:
            return Int.unsigned(ports.word(data) + ports.word(last))

        inputs, outputs = Beats("input", ghosts), Beats("output", ghosts)
        arrives, offers = ports["s_valid_i"] & ports["s_ready_o"], ports["m_valid_o"]
        passes, leaves = (
            ports["in_valid_o"] & ports["in_ready_i"],
            ports["out_valid_i"] & ports["out_ready_o"],
        )
        ours, claims = inputs.step(
            arrives, beat("s_data_i", "s_last_i"), ports["in_valid_o"], ports["in_ready_i"]
        )
        theirs, more = outputs.step(
            leaves, beat("out_byte_i", "out_last_i"), offers, ports["m_ready_i"]
        )
        after = (
            ours
            | theirs
            | {
                "arrived": self._next(ghosts["arrived"], arrives),
                "passed": self._next(ghosts["passed"], passes),
                "due": passes,
                "byte": inputs.slots[0],
                "stalled": offers & ports["m_ready_i"].negated,
            }
        )
        claims |= more | {
            "gave the core the wrong byte": ghosts["due"].implies(
                ports["in_byte_o"] == ghosts["byte"]
            ),
            "sent the wrong beat": offers.implies(beat("m_data_o", "m_last_o") == outputs.slots[0]),
            "dropped TVALID before TREADY": ghosts["stalled"].implies(offers),
            "raised frame_error on a packet of the right length": ports["frame_error_o"].negated,
        }
        has_room = (inputs.count < Beats.DEPTH) & (outputs.count < Beats.DEPTH)
        covers = {"two beats waiting each way": (inputs.count > 1) & (outputs.count > 1) & passes}
        return Step(after, claims, covers, has_room)

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        inputs, place = Beats("input", ghosts), ghosts["passed"]
        second = self._next(place, inputs.count > 0)
        tensor = sum((place >= end for end in self._ends), Int.of(0))
        end = sum((choose(tensor == n, end, 0) for n, end in enumerate(self._ends)), Int.of(0))
        left = (end - 2 - place).wrapped(len(inside.word("u_framer.count_q")))
        return [
            _are_in(inputs, inside, "u_input"),
            _are_in(Beats("output", ghosts), inside, "u_output"),
            place < self._ends[-1],
            ghosts["arrived"] == self._next(second, inputs.count > 1),
            (inputs.count > 0).implies(inputs.slots[0] >> 8 == self._is_last(place)),
            (inputs.count > 1).implies(inputs.slots[1] >> 8 == self._is_last(second)),
            inside["u_framer.tensor_q"] == tensor,
            inside["u_framer.count_q"] == left,
            (inside["u_framer.filling_q"] | inside["u_framer.cutting_q"]).negated,
        ]


class OutputQueue(Monitor):
    """The monitor of bt_output_queue. Its ghosts log the beats, and the next byte due."""

    scope = "no byte is lost, repeated, changed or reordered, under any stalls, while it has room"

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit)
        self._lanes = circuit.widths["mask_i"]
        sizes = (cell.number("SIZE") for cell in circuit.stores if cell.kind != "$dff")
        self._bits = (max(sizes, default=4) - 1).bit_length()
        self._log = words.new_array(self._bits, 9 * self._lanes + 1)
        self._anywhere = Int.between(0, 2**self._bits - 1)
        places = dict.fromkeys(("newest", "oldest"), self._bits)
        self.registers = places | {"lane": self._lanes.bit_length(), "wait": 3, "stalled": 1}

    def ghosts(self, anything: bool) -> Ghosts:
        return super().ghosts(anything) | {"log": self._log}

    def _entry(self, array: words.Node, place: Int) -> Int:
        return Int.unsigned(words.selected(array, place.bits(self._bits)))

    def _fields(self, entry: Int) -> tuple[Int, Int, Int]:
        """Split a queue entry into its bytes, its mask and its last flag."""
        lanes = self._lanes
        return entry.wrapped(8 * lanes), (entry >> 8 * lanes).wrapped(lanes), entry >> 9 * lanes

    def _is_beat(self, entry: Int) -> Int:
        mask = self._fields(entry)[1]
        return (mask > 0) & (mask & mask + 1 == 0)

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        newest, oldest, lane, log = (ghosts[each] for each in ("newest", "oldest", "lane", "log"))
        given = ports.word("bytes_i") + ports.word("mask_i") + ports.word("last_i")
        puts, offers = ports["mask_i"] > 0, ports["valid_o"]
        data, mask, last = self._fields(self._entry(log, oldest))
        ends, takes = mask >> lane <= 1, offers & ports["ready_i"]
        after, is_prompt = waited(ghosts, "wait", (newest != oldest) & offers.negated)
        after |= {
            "log": words.stored(log, newest.bits(self._bits), given),
            "newest": newest + puts,
            "oldest": oldest + (takes & ends),
            "lane": choose(takes, choose(ends, 0, lane + 1), lane),
            "stalled": offers & takes.negated,
        }
        claims = {
            "sent a byte that it was not given": offers.implies(newest != oldest),
            "sent the wrong byte": offers.implies(ports["byte_o"] == (data >> (lane << 3)) & 255),
            "marked the wrong byte as the last": offers.implies(ports["last_o"] == last & ends),
            "dropped valid before ready": ghosts["stalled"].implies(offers),
            "lost a byte": is_prompt,
        }
        has_room = (newest + 1).wrapped(self._bits) != oldest
        assumed = puts.implies(self._is_beat(Int.unsigned(given)) & has_room)
        covers = {"a byte that leaves after a stall": ghosts["stalled"] & takes & puts}
        return Step(after, claims, covers, assumed)

    def _is_logged(self, inside: SymbolicFrame, ghosts: Ghosts, place: Int) -> Int:
        entry, read = self._entry(inside.memory("entries"), place), inside["read_q"]
        waits = (place - read).wrapped(self._bits) < (inside["write_q"] - read).wrapped(self._bits)
        return waits.implies((entry == self._entry(ghosts["log"], place)) & self._is_beat(entry))

    def instances(self, inside: SymbolicFrame, ghosts: Ghosts) -> Int:
        return self._is_logged(inside, ghosts, inside["read_q"])

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        oldest, lane, log, bits = ghosts["oldest"], ghosts["lane"], ghosts["log"], self._bits
        write, read = inside["write_q"], inside["read_q"]
        has_head, has_fetched = inside["valid_o"], inside["fetched_valid_q"]
        first, fetched = self._entry(log, oldest), inside["fetched_q"]
        (data, mask, last), head = self._fields(first), self._fields(inside["head_q"])
        is_head = every(head[0] == data >> (lane << 3), head[1] == mask >> lane, head[2] == last)
        return [
            write == ghosts["newest"],
            read == (oldest + has_head + has_fetched).wrapped(bits),
            (write - oldest).wrapped(bits) >= has_head + has_fetched,
            choose(has_head, is_head & self._is_beat(first), lane == 0),
            has_fetched.implies(
                (fetched == self._entry(log, oldest + has_head)) & self._is_beat(fetched)
            ),
            ghosts["wait"] <= choose(has_head, 2, has_fetched),
            self._is_logged(inside, ghosts, self._anywhere),
        ]
