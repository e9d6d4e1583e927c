"""Benches of the queues and memories, and of the host's way into them."""

import itertools
from functools import cache

import numpy as np

from bittrue.golden.graph import Graph
from bittrue.golden.ops.elementwise import CODES, Lookup
from bittrue.mutation.benches.bench import Bench
from bittrue.mutation.benches.script import Script, Trace, host, packed, require, step, when
from bittrue.rtlgen.descriptor import FIELD_BITS, FIELDS, Store
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.emit.images import memory_numbers
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Capacity, Options

_QUEUE_DEPTH, _QUEUE_MARK = 512, 192  # beats


def _output_queue(s: Script) -> None:
    beat, sent, ready = s.parameters["Beat"], list[tuple[int, bool]](), [0]

    def cycle(gives: bool, takes: bool) -> None:
        values, last = [s.bits(8) for _ in range(beat)], s.chance(0.2)
        count = s.random.randint(1, beat) * gives
        sent.extend((values[n], last and n == count - 1) for n in range(count))
        ready.append(takes)
        s.tick(mask_i=2**count - 1, bytes_i=packed(values), last_i=last, ready_i=takes)

    s.pulse(rst_i=1)
    for gives, takes in [(1, 0), (0.1, 0.9), (0.5, 0.5), (1, 1), (1, 0)]:
        for level in range(_QUEUE_DEPTH - 4):
            if not takes:  # two beats move on to the output's registers
                s.expect(2, filling_o=level - 2 >= _QUEUE_MARK)
            cycle(s.chance(gives), s.chance(takes))
        for _ in range(2 * beat * _QUEUE_DEPTH):
            cycle(gives=False, takes=s.chance(0.7))
    s.expect(valid_o=0)

    def check(trace: Trace) -> None:
        taken = [a & b for a, b in zip(trace("valid_o"), ready, strict=False)]
        require("bytes", when(taken, trace("byte_o"), trace("last_o")), sent)

    s.checks.append(check)


def _matrix(s: Script) -> None:
    size, count = s.parameters["Bytes"], s.parameters["Words"]
    for length in (count, count // 2, 1):
        words = [s.bits(8 * size) for _ in range(count)]
        s.pulse(start_i=1)
        for byte in b"".join(word.to_bytes(size, "little") for word in words):
            s.pulse(write_i=1, byte_i=byte)
            s.tick(s.bits(1))
        s.tick(2)
        s.pulse(start_i=1)
        for first in range(0, count - length + 1, length):  # a matrix for each row
            for pixel in (1, 2, 3):
                for n in range(length):
                    ends = n == length - 1
                    s.expect(2, word_o=words[first + n])
                    s.pulse(step_i=step(valid=1, ends_pixel=ends, ends_row=ends and pixel == 3))
                    s.tick(s.bits(1), step_i=s.bits(6))


def _activations(s: Script) -> None:
    banks, rows, lanes = (s.parameters[each] for each in ("Banks", "Rows", "WriteLanes"))
    cells = [0] * (banks * rows)
    for address in range(len(cells)):
        s.tick(write_address_i=address, write_mask_i=1)
    for _ in range(1500):
        address, values = s.random.randint(0, len(cells) - banks), [s.bits(8) for _ in range(lanes)]
        s.expect(5, window_o=packed(cells[address:][:banks]))
        s.set(read_address_i=address)
        address, count = s.random.randint(0, len(cells) - lanes), s.random.randint(0, lanes)
        cells[address : address + count] = values[:count]
        s.tick(write_address_i=address, write_mask_i=2**count - 1, write_bytes_i=packed(values))


def _write_and_read_back(s: Script, width: int, depth: int) -> list[int]:
    """Fill a memory through the host's port, check it through the same, and return its words."""
    words = [s.bits(width) for _ in range(depth)]
    places = [(word, byte) for word in range(depth) for byte in range(-(-width // 8))]
    s.random.shuffle(places)
    for word, byte in places:
        s.tick(selected_i=1, host_i=host(0, word, byte, words[word] >> 8 * byte & 255))
        s.tick(selected_i=0, host_i=host(0, word, byte, s.bits(8)))  # meant for another memory
        s.expect(host_byte_o=0)
    for word, byte in places:
        s.tick(4, selected_i=1, host_i=host(0, word, byte))
        s.expect(host_byte_o=words[word] >> 8 * byte)
    s.tick(selected_i=0)
    return words


def _rom(s: Script) -> None:
    words = _write_and_read_back(s, s.parameters["Width"], s.parameters["Depth"])
    for _ in range(100):
        s.expect(2, word_o=words[address := s.random.randrange(len(words))])
        s.tick(read_i=1, address_i=address)
        if s.chance(0.3):  # the word holds while read_i is low
            s.tick(address_i=s.random.randrange(len(words)))
            s.tick(3, read_i=0)
            s.expect(word_o=words[address])


def _wide_rom(s: Script) -> None:
    """Check the DMA's port, which writes one word while the core reads another."""
    width, depth, size = (s.parameters[each] for each in ("Width", "Depth", "WriteBytes"))
    words, parts = [0] * depth, -(-width // (8 * size))
    for turn in range(8 * depth):
        word, other = turn % depth, (turn + s.random.randrange(1, depth)) % depth
        words[word] = s.bits(width)
        for part in range(parts):
            s.expect(2, host_byte_o=0, **({"word_o": words[other]} if turn >= depth else {}))
            data = (words[word] | s.bits(128) << width) >> 8 * size * part & 2 ** (8 * size) - 1
            s.tick(selected_i=1, host_i=host(0, word, part, data), read_i=1, address_i=other)


def _descriptors(s: Script) -> None:
    fields = sum(words for words, _ in FIELDS.values())
    for index, word in enumerate(_write_and_read_back(s, fields * FIELD_BITS, 3)):
        s.tick(fields + 2, fetch_i=1, index_i=index)
        s.expect(-2, fetched_o=1)
        s.expect(pass_o=word)
        s.tick(2, fetch_i=0)
        s.expect(pass_o=word)


def _upload(s: Script) -> None:
    s.pulse(rst_i=1)
    # The last is too long to finish, but must not end early.
    for words, size in [(1, 1), (3, 2), (300, 1), (2, 400), (2**23 + 1, 2)]:
        select = s.bits(24) | 2**23
        header = select | words - 1 << 24 | size - 1 << 48
        for byte in header.to_bytes(8, "little"):
            s.pulse(valid_i=1, byte_i=byte)
            s.tick(s.bits(1))
        for place in range(min(words * size, 1000)):
            s.expect(host_o=host(select, *divmod(place, size), byte := s.bits(8)))
            s.expect(last_o=place == words * size - 1)
            s.pulse(valid_i=1, byte_i=byte)
            s.tick(s.bits(1))


def _host_walk(s: Script) -> None:
    for _ in range(30):
        first, words, size = s.bits(24) | 4, s.random.randint(1, 3), s.random.choice([1, 3, 512])
        s.set(first_word_i=first - words + 1, last_word_i=first, last_byte_i=size - 1)
        s.pulse(start_i=1)
        for place in range(words * size):
            word = first - words + 1 + place // size
            s.expect(word_o=word, byte_o=place % size, last_o=place == words * size - 1)
            s.pulse(step_i=1)
            s.tick(s.bits(1))


def _axis_framer(s: Script) -> None:
    sizes = [s.parameters["Bytes"] >> 32 * n & 2**32 - 1 for n in range(s.parameters["Tensors"])]
    for _ in range(12):
        s.pulse(rst_i=1)
        broken = False
        for size in sizes * 3:
            length = size if s.chance(0.8) else s.random.randint(1, size + 3)
            for place in range(max(size, length)):
                given, passed, byte = place < length, place < size, s.bits(8)
                s.set(byte_i=byte, last_i=place == length - 1 if given else s.bits(1))
                while s.chance(0.3):  # one side is missing, so nothing moves
                    waits_for_input = given and (not passed or s.chance(0.5))
                    s.expect(**{"valid_o" if waits_for_input else "ready_o": 0})
                    s.tick(valid_i=not waits_for_input, ready_i=waits_for_input)
                s.expect(valid_o=passed, ready_o=given)
                s.expect(1, **({"byte_o": byte if given else 0} if passed else {}))
                s.tick(valid_i=given or s.bits(1), ready_i=passed or s.bits(1))
            broken |= length != size
            s.tick(valid_i=0)
            s.expect(error_o=broken)


_TABLES = [np.roll(CODES, n) for n in (3, 20, 50)]


@cache
def _three_lookups() -> Design:
    graph = Graph.chain(*(Lookup((4,), table) for table in _TABLES))
    small = dict.fromkeys(("weight_words", "scale_rows", "matrix_words", "passes"), 8)
    small |= dict.fromkeys(("instructions", "stride_words", "constants", "pointers"), 8)
    capacity = Capacity(
        256, 64, table_pages=4, pair_tables=1, ring_bits=4, float_rule=None, **small
    )
    return generate(graph, Options(lanes=2, in_lanes=1, requantisers=2), capacity)


def _read_back(s: Script) -> None:
    plan = _three_lookups().plan
    assert plan
    absent = {Store.WEIGHT_ZERO: "FastMac"} | dict.fromkeys(
        (Store.MULTIPLIER, Store.SHIFT), "SharedRequant"
    )
    stores = [each for each in Store if not s.parameters.get(absent.get(each, ""))]
    selects = [1 << n for store in stores for n in memory_numbers(store, plan.hardware)]
    cells = [(select, word, s.bits(8)) for select in selects for word in range(8)]
    # Memories that were written together can be read together.
    together = [[(a | b, 0, s.bits(8))] for a, b in itertools.combinations(selects, 2)]
    s.pulse(rst_i=1)
    s.tick(30)
    for group in (cells, *together):
        for select, word, byte in group:
            s.tick(4, host_i=host(select, word, 0, byte))
        for select, word, byte in group:
            s.expect(6, host_byte_o=byte)
            s.tick(7, host_i=host(select, word))


def _core(s: Script) -> None:
    """Check what only a board uses: reading the memories back, and stopping after some passes."""
    design = _three_lookups()
    assert design.plan
    data, whole = design.upload or b"", design.plan.cycles
    _read_back(s)
    while data:
        header = int.from_bytes(data[:8], "little")
        select, words, size = header % 2**24, (header >> 24) % 2**24 + 1, (header >> 48) + 1
        for place, byte in enumerate(data[8:][: words * size]):
            s.tick(host_i=host(select, *divmod(place, size), byte))
        data = data[8 + words * size :]
    s.tick(8, host_i=0, in_valid_i=1, in_byte_i=5, out_ready_i=1)

    starts, count = [], len(design.plan.passes)
    for passes in (*range(1, count), 0, 2**23 + 1):
        starts.append(s.now)
        s.tick(whole + 4, start_i=1, passes_i=passes)
        s.tick(4, start_i=0)

    def check(trace: Trace) -> None:
        done = trace("done_o")
        cycles = [[*done[start:], 1].index(1) for start in starts]
        require("cycles, which grow with the passes", cycles[:-1], sorted(set(cycles)))
        require("cycles of whole runs", cycles[-2:], [whole] * 2)
        sent = when(trace("out_valid_o")[1:], trace("out_byte_o")[1:])
        require("outputs", sent, [((5 - 3 - 20 - 50) % 256,)] * 8)

    s.checks.append(check)


def benches() -> list[Bench]:
    plan, readable = _three_lookups().plan, {"WriteBytes": 1, "ReadBack": 1}
    assert plan
    core = plan.hardware.parameters | {"ReadBack": 1}
    return [
        *(Bench("bt_output_queue", _output_queue, {"Beat": beat}) for beat in (4, 2, 1)),
        Bench("bt_matrix", _matrix, {"Bytes": 3, "Words": 12}),
        Bench("bt_matrix", _matrix, {"Bytes": 1, "Words": 4}),
        Bench("bt_activations", _activations, {"Banks": 8, "Rows": 6, "WriteLanes": 4}),
        Bench("bt_activations", _activations, {"Banks": 1, "Rows": 8, "WriteLanes": 1}),
        *(
            Bench("bt_rom", _rom, {"Width": width, "Depth": depth} | readable)
            for width, depth in [(257, 5), (8, 2), (128, 1)]
        ),
        *(
            Bench("bt_rom", _wide_rom, {"Width": width, "Depth": 5, "WriteBytes": size})
            for width, size in [(264, 16), (20, 4)]
        ),
        Bench("bt_descriptors", _descriptors, {"Passes": 3} | readable),
        Bench("bt_upload", _upload),
        Bench("bt_host_walk", _host_walk),
        Bench("bt_axis_framer", _axis_framer, {"Tensors": 3, "Bytes": packed([2, 9, 1], 32)}),
        Bench("bt_axis_framer", _axis_framer, {"Tensors": 1, "Bytes": 16}),
        Bench("bt_core", _core, core),
        Bench("bt_core", _read_back, core | {"FastMac": 1, "SharedRequant": 1}),
    ]
