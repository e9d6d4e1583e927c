"""bt_dma's AXI4 master keeps to the protocol and to its region.

Nothing is assumed of the image, of the core's results, or of when the host starts and aborts. The
memory may stall, fail and return any data, but answers only bursts that it has taken.
"""

from bittrue.proof.engines.monitor import Ghosts, Step
from bittrue.proof.logic import words
from bittrue.proof.logic.circuit import Circuit, Frame, SymbolicFrame
from bittrue.proof.logic.integers import Int, choose, every
from bittrue.proof.properties.fifo import FifoState, entry, with_entry
from bittrue.proof.properties.read_data import Reader
from bittrue.proof.properties.registers import Channel, Region, RegisterPort
from bittrue.rtlgen.external import abi

_INCREMENTING = 1  # AxBURST
_PAGE_BITS = 12
_COUNT_BITS = 8  # the ghosts number bursts modulo 256, which is more than can be under way
_ADDRESS_FIELDS = ("id", "addr", "len", "size", "burst", "lock", "cache", "prot")
_ALIGNMENT_BITS = abi.ALIGNMENT.bit_length() - 1
_BLOCK_BITS = abi.WRITE_BURST.bit_length() - 1
_LAST_INDEX = abi.WRITE_BURST - 1
_REGION, _STOP = 1, 8  # two of bt_dma_sequencer's states


def _since(later: Int, earlier: Int) -> Int:
    return (later - earlier).wrapped(_COUNT_BITS)


class _Bursts(RegisterPort):
    """What reads and writes share. It follows the register port, to know the region."""

    search_depth = 32  # a run gets as far as its first command
    longest_step = 1  # the invariants need no more, and a longer step is slow to fail

    def __init__(self, circuit: Circuit, prefix: str) -> None:
        super().__init__(circuit)
        self._prefix, self._bursts = prefix, Channel(circuit, prefix, *_ADDRESS_FIELDS)
        self._lane_bits = (circuit.widths["m_axi_rdata"] // 8).bit_length() - 1
        self.registers = {**self.registers, **self._bursts.registers}

    def _placement(self, address: Int, length: Int, region: Region) -> dict[str, Int]:
        last = address + (length << self._lane_bits) + (2**self._lane_bits - 1)
        return {
            "is not aligned to the bus": address.wrapped(self._lane_bits) == 0,
            "crosses a 4 KB boundary": address >> _PAGE_BITS == last >> _PAGE_BITS,
            "leaves the region": (address >= region.base) & (last < region.base + region.size),
        }

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        step, prefix = super().step(ports, ghosts), self._prefix
        offers, address, length, size, kind = (
            ports[prefix + each] for each in ("valid", "addr", "len", "size", "burst")
        )
        rules = self._placement(address, length, self.region(ports, ghosts))
        rules["is not of whole, incrementing words"] = (size == self._lane_bits) & (
            kind == _INCREMENTING
        )
        step.ghosts |= self._bursts.after(ports)
        step.claims |= self._bursts.claim(ports, ghosts) | {
            f"offered a burst at {prefix}addr that {what}": offers.implies(holds)
            for what, holds in rules.items()
        }
        return step

    def _is_between_runs(self, inside: SymbolicFrame) -> Int:
        """The first cycle of a run counts too: it only checks the region."""
        return inside["u_sequencer.busy_o"].negated | inside["idle_q"]

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        """The registers hold the host's region, and a run goes ahead only if that is sound."""
        base, size = self.region(inside, ghosts)
        busy, stops, state = (inside[f"u_sequencer.{n}"] for n in ("busy_o", "stops_o", "state_q"))
        end = inside["u_registers.base_o"] + inside["size"]
        is_sound = (inside["u_registers.base_o"].wrapped(_ALIGNMENT_BITS) == 0) & (end <= 2**32)
        checks_region = state == _REGION
        return [
            *super().invariants(inside, ghosts),
            inside["u_registers.base_o"] == base,
            inside["u_registers.size_o"] == size,
            inside["u_registers.start_o"].implies(inside["s_axil_bvalid"] & busy.negated),
            (inside["u_registers.done_q"] | inside["irq"]).implies(busy.negated),
            checks_region == (busy & inside["idle_q"]),
            checks_region.implies(inside["u_sequencer.bad_region_q"] | is_sound),
            stops == (self._is_between_runs(inside) | (state >= _STOP)),
            stops | is_sound,
        ]


class ReadBursts(_Bursts):
    scope = (
        "for any image, host and memory, a burst holds until it is taken, stays within 4 KB and "
        "the region, and ends before the interrupt"
    )

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit, "m_axi_ar")
        self.registers = {**self.registers, "outstanding": _COUNT_BITS}

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        step, outstanding = super().step(ports, ghosts), ghosts["outstanding"]
        ends = ports["m_axi_rvalid"] & ports["m_axi_rready"] & ports["m_axi_rlast"]
        step.ghosts["outstanding"] = outstanding + self._bursts.moves(ports) - ends
        step.claims["raised its interrupt while a read was outstanding"] = ports["irq"].implies(
            (outstanding == 0) & ports["m_axi_arvalid"].negated
        )
        step.covers = {"a read burst that is answered": ends}
        step.assumed &= ports["m_axi_rvalid"].implies(outstanding > 0)
        return step

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        def own(name: str) -> Int:
            return inside[f"u_reader.{name}"]

        reader, state = Reader(inside, "u_reader."), own("state_q")
        last = (own("at_q") >> _ALIGNMENT_BITS << _ALIGNMENT_BITS) | own("last_q")
        idle, measure, _, issue = range(4)
        return [
            *super().invariants(inside, ghosts),
            *reader.counts(ghosts["outstanding"]),
            self._is_between_runs(inside).implies((state == idle) & (reader.bursts.count == 0)),
            (state > measure).implies(last >= own("at_q")),
            (state == issue).implies(own("outside_q") | (last < own("size_i"))),
        ]


class WriteBursts(_Bursts):
    """The ghosts count the bursts on each channel, and log their lengths on both of the first two.

    For the invariants, they also number the bursts as the writer closes them, log their lengths
    there, and tag each queued word with its burst and its index in that.
    """

    scope = (
        "for any results, host and memory, a burst holds until it is taken, stays within 4 KB and "
        "the region, has AWLEN + 1 words with WLAST on the last, and ends before the interrupt"
    )

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit, "m_axi_aw")
        self._words = Channel(circuit, "m_axi_w", "data", "strb", "last")
        counts = dict.fromkeys(("addressed", "sent", "answered", "word", "closed"), _COUNT_BITS)
        self.registers = {**self.registers, **self._words.registers, **counts}
        self._logs = {
            **{name: words.new_array(_COUNT_BITS, 8) for name in ("awlens", "wlens")},
            "lengths": words.new_array(_COUNT_BITS, _BLOCK_BITS),
            "tags": words.new_array(_COUNT_BITS, _COUNT_BITS + _BLOCK_BITS),
        }
        self._anywhere = Int.between(0, 2**_COUNT_BITS - 1)

    def ghosts(self, anything: bool) -> Ghosts:
        return super().ghosts(anything) | self._logs

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        step = super().step(ports, ghosts)
        addressed, sent, answered, word = (
            ghosts[each] for each in ("addressed", "sent", "answered", "word")
        )
        awvalid, awlen, wvalid, wlast, bvalid = (
            ports[f"m_axi_{each}"] for each in ("awvalid", "awlen", "wvalid", "wlast", "bvalid")
        )
        moves, answers = self._words.moves(ports), bvalid & ports["m_axi_bready"]
        step.ghosts |= self._words.after(ports) | {
            "addressed": addressed + self._bursts.moves(ports),
            "sent": sent + (moves & wlast),
            "answered": answered + answers,
            "word": choose(moves & wlast, 0, word + moves),
            "awlens": with_entry(ghosts["awlens"], addressed, awlen),
            "wlens": with_entry(ghosts["wlens"], sent, word),
        }
        lead = _since(addressed, answered) - _since(sent, answered)  # of the addresses
        length = choose(lead > 0, entry(ghosts["awlens"], sent), awlen)
        is_known = (lead > 0) | ((lead == 0) & awvalid)
        is_quiet = (addressed == answered) & (sent == answered) & (word == 0)
        step.claims |= self._words.claim(ports, ghosts) | {
            "sent another number of words than AWLEN gives": every(
                is_known.implies((word <= length) & wvalid.implies(wlast == (word == length))),
                ((lead < 0) & awvalid).implies(awlen == entry(ghosts["wlens"], addressed)),
            ),
            "raised its interrupt while a write was outstanding": ports["irq"].implies(
                is_quiet & (awvalid | wvalid).negated
            ),
        }
        step.covers = {
            "a write burst that is answered": answers,
            "words that go before their address": (lead < 0) & awvalid,
            "an address that goes before its several words": (lead > 0) & moves & (word > 0),
        }
        step.assumed &= bvalid.implies((addressed != answered) & (sent != answered))
        return step

    def history(self, inside: SymbolicFrame, ghosts: Ghosts) -> Ghosts:
        writer = _Writer(inside, ghosts)
        closed = ghosts["closed"] + (writer["has_word"] & writer["ends_burst"])
        return {
            "closed": choose(inside["idle_q"], ghosts["sent"], closed).wrapped(_COUNT_BITS),
            "lengths": with_entry(ghosts["lengths"], ghosts["closed"], writer.open_words),
            "tags": writer.tags,
        }

    def _is_legal(self, inside: SymbolicFrame, address: Int, length: Int) -> list[Int]:
        """Restate the placement rules with fewer wide adders, which are slow to compare."""
        block_bit, base = self._lane_bits + _BLOCK_BITS, inside["u_registers.base_o"]
        index = (address >> self._lane_bits & _LAST_INDEX) + length
        last = address >> block_bit << block_bit | index.wrapped(_BLOCK_BITS) << self._lane_bits
        return [
            (address.wrapped(self._lane_bits) == 0) & (index <= _LAST_INDEX),
            address >= base,
            (last | 2**self._lane_bits - 1) < base + inside["size"],
        ]

    def _address_is_legal(self, inside: SymbolicFrame, ghosts: Ghosts, place: Int) -> list[Int]:
        writer = _Writer(inside, ghosts)
        fifo = writer.addresses
        address, awlen = (queued := entry(fifo.entries, place)) >> _BLOCK_BITS, queued & _LAST_INDEX
        has_its_length = awlen == writer.length(ghosts["addressed"] + fifo.age(place))
        facts = *self._is_legal(inside, address, awlen), has_its_length
        return [fifo.holds(place).implies(each) for each in facts]

    def instances(self, inside: SymbolicFrame, ghosts: Ghosts) -> Int:
        writer = _Writer(inside, ghosts)
        return every(
            *writer.word_is_tagged(writer.words.oldest),
            *self._address_is_legal(inside, ghosts, writer.addresses.oldest),
            *writer.length_is_logged(ghosts["sent"]),
            *writer.length_is_logged(ghosts["addressed"]),
        )

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        addressed, sent, answered, closed, word = (
            ghosts[each] for each in ("addressed", "sent", "answered", "closed", "word")
        )
        writer = _Writer(inside, ghosts)
        is_closing, is_checked, waiting, index, stops = (
            writer[each] for each in ("closed_q", "checked_q", "waiting_q", "index_q", "stop_i")
        )
        coming, first = (
            (writer["has_word"], is_closing, is_checked),
            writer["first_q"] & _LAST_INDEX,
        )
        dropped = _since(closed, sent) - waiting - is_closing - is_checked
        is_legal = every(*self._is_legal(inside, writer["address_q"], writer["length_q"]))
        return [
            *super().invariants(inside, ghosts),
            writer.words.has_room(writer["has_word"]) & writer.words.head_is_oldest,
            writer.addresses.has_room(*coming) & writer.addresses.head_is_oldest,
            writer.outstanding.has_room(*coming),
            self._is_between_runs(inside).implies(writer.outstanding.count == 0),
            writer.outstanding.count == _since(addressed, answered) + writer.addresses.count,
            writer.outstanding.count == _since(sent, answered) + waiting,
            word <= choose(waiting, _LAST_INDEX, 0),
            writer.tag(writer.words.oldest) == sent << _BLOCK_BITS | word,
            choose(writer["halted_q"] | stops, dropped >= 0, dropped == 0),
            writer["in_burst_q"].implies(
                every(is_closing.negated, first <= index, index < _LAST_INDEX)
            ),
            is_closing.implies(index - first == writer.length(closed - 1)),
            is_checked.implies(writer["length_q"] == writer.length(closed - 1 - is_closing)),
            is_checked.implies(is_legal | writer["outside_q"] | stops),
            *writer.word_is_tagged(self._anywhere),
            *self._address_is_legal(inside, ghosts, self._anywhere),
            *writer.length_is_logged(self._anywhere),
        ]


class _Writer:
    """bt_dma_writer's registers in one cycle, beside the ghosts of WriteBursts."""

    def __init__(self, inside: SymbolicFrame, ghosts: Ghosts) -> None:
        self._inside, self._ghosts = inside, ghosts
        self.words, self.addresses, self.outstanding = (
            FifoState(inside, f"u_writer.u_{each}.")
            for each in ("words", "addresses", "outstanding")
        )
        so_far = choose(
            self["in_burst_q"], self["index_q"] - (self["first_q"] & _LAST_INDEX) + 1, 0
        )
        self.open_words: Int = so_far.wrapped(_BLOCK_BITS)  # of the burst that is not yet closed
        next_tag = ghosts["closed"] << _BLOCK_BITS | self.open_words
        self.tags = with_entry(ghosts["tags"], self.words.write, next_tag)

    def __getitem__(self, name: str) -> Int:
        return self._inside[f"u_writer.{name}"]

    def length(self, burst: Int) -> Int:
        return entry(self._ghosts["lengths"], burst)

    def tag(self, place: Int) -> Int:
        return entry(self.tags, place.wrapped(self.words.bits))

    def word_is_tagged(self, place: Int) -> list[Int]:
        fifo, tag, closed = self.words, self.tag(place), self._ghosts["closed"]
        burst, index = tag >> _BLOCK_BITS, tag & _LAST_INDEX
        is_last = entry(fifo.entries, place) >> fifo.entries.width - 1
        following = choose(is_last, (burst + 1).wrapped(_COUNT_BITS) << _BLOCK_BITS, tag + 1)
        length = self.length(burst)
        facts = (
            self.tag(place + 1) == following,
            _since(closed, burst) <= (fifo.write - place).wrapped(fifo.bits),
            (burst == closed).implies(is_last.negated & (index < self.open_words)),
            (burst != closed).implies((index <= length) & (is_last == (index == length))),
        )
        return [fifo.holds(place).implies(each) for each in facts]

    def length_is_logged(self, burst: Int) -> list[Int]:
        ghosts = self._ghosts
        return [
            (_since(burst, ghosts["answered"]) < _since(ghosts[count], ghosts["answered"])).implies(
                entry(ghosts[log], burst) == self.length(burst)
            )
            for log, count in (("awlens", "addressed"), ("wlens", "sent"))
        ]
