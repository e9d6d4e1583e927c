"""A bench of the whole formula engine, which runs random programs against a model of them."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bittrue.mutation.benches.bench import Bench, LiveBench
from bittrue.mutation.benches.script import (
    Session,
    descriptor,
    ensure,
    host,
    packed,
    require,
    wrapped,
)
from bittrue.rtlgen.descriptor import LEVELS, Opcode, Store

_WIDTH, _RING_BITS, _ADDRESS_BITS, _CONSTANT_BITS = 64, 5, 9, 24
_INSTRUCTIONS, _POINTERS, _STRIDE_WORDS, _CONSTANTS = 64, 8, 128, 64
_LENGTH = 24  # of a program, in which every eighth instruction gives a result of eight bytes
_LATENCY = 11  # instructions, before a result can be an operand
_HOLD_LATENCY = 24  # cycles: the pipeline, and then a result's bytes
_READS = (Opcode.LOAD, Opcode.LOOK_UP)


class _Instruction(NamedTuple):
    opcode: Opcode
    is_result: bool
    size: int
    places: int
    sources: list[int]
    immediate: int

    def word(self) -> int:
        action = ((self.opcode << 1 | self.is_result) << 2 | self.size) << 6 | self.places
        sources = action << 3 * _RING_BITS | packed(self.sources[::-1], _RING_BITS)
        return sources << _WIDTH | self.immediate % (1 << _WIDTH)


def _window(address: int) -> int:
    return (address % (1 << _ADDRESS_BITS) + 1) * 0x9E3779B97F4A7C15 % 2**64


def _program(s: Session) -> Iterator[_Instruction]:
    reads = 0
    for n in range(_LENGTH):
        is_result, opcode = n % 8 == 7, s.random.choice([Opcode.MUL_ADD, Opcode.MIN])
        if reads < _POINTERS and s.chance(0.7 if is_result else 0.25):
            opcode, reads = s.random.choice([Opcode.LOAD, *_READS]), reads + 1
        sources = [s.random.choice([0, 1, 2, 3, 3, *range(_LATENCY, n + 1)]) for _ in "abc"]
        places = s.bits(2 if opcode in _READS else s.random.choice([1, 6]))
        yield _Instruction(opcode, is_result, s.bits(2), places, sources, s.signed(_WIDTH))


def _levels(counts: Sequence[int]) -> Iterator[int]:
    """Give 0 for the first iteration, and then 1 + the loop that has advanced."""
    for turns in itertools.product(*map(range, counts[::-1])):
        yield next((n for n, turn in enumerate(turns[::-1], 1) if turn), 0)


def _results(
    program: list[_Instruction], counts: list[int], strides: list[int], constants: list[int]
) -> Iterator[int]:
    ring, pointers = list[int](), [0] * _POINTERS
    for level in _levels(counts):
        reads = itertools.count()
        for each in program:
            a, b, c = (ring[-n] if n > 3 else (0, 1, -1, each.immediate)[n] for n in each.sources)
            if each.opcode in _READS:
                n = next(reads)
                pointers[n] = pointers[n] * bool(level) + strides[n * (1 + LEVELS) + level]
                address = pointers[n] + (a + c << each.places)
                value = constants[address % _CONSTANTS]
                if each.opcode is Opcode.LOAD:
                    value = wrapped(_window(address), 8 << each.size)
            else:
                value = min(a, b) if each.opcode is Opcode.MIN else wrapped(a * b + c, _WIDTH)
                value >>= each.places
            ring.append(0 if each.is_result else value)  # a result makes way for the pass's start
            yield from [value] * each.is_result


def _formula(s: Session) -> None:
    addresses = deque([0] * 4)

    def cycle(**inputs: int) -> None:
        s.cycle(**inputs)
        addresses.append(s["address_o"])
        s.set(window_i=_window(addresses.popleft()))

    def write(store: Store, first: int, words: Sequence[int], bits: int) -> None:
        for (n, word), byte in itertools.product(enumerate(words, first), range(-(-bits // 8))):
            cycle(host_i=host(1 << store.number, n, byte, word >> 8 * byte & 255))
        cycle(host_i=0)

    strides = [s.bits(_ADDRESS_BITS) for _ in range(_STRIDE_WORDS)]
    constants = [s.signed(_CONSTANT_BITS) for _ in range(_CONSTANTS)]
    cycle(rst_i=1)
    s.set(rst_i=0)
    write(Store.STRIDE, 0, strides, _ADDRESS_BITS)
    write(Store.CONSTANT, 0, constants, _CONSTANT_BITS)
    for number in range(3 * LEVELS):
        program, first = [*_program(s)], s.random.randint(0, _INSTRUCTIONS - _LENGTH)
        words = [each.word() for each in program]
        write(Store.INSTRUCTION, first, words, 13 + 3 * _RING_BITS + _WIDTH)
        counts, base = [1] * LEVELS, s.random.randint(0, _STRIDE_WORDS - _POINTERS * (1 + LEVELS))
        counts[s.random.randrange(LEVELS)], counts[number % LEVELS] = 3, 2
        results = [*_results(program, counts, strides[base:], constants)]
        fields = {"program_first": first, "program_last": first + _LENGTH - 1, "stride_base": base}
        fields |= {"warm_up": -1, "interleave": 1, "outputs": len(results) - 2, "byte_mask": 255}
        s.set(pass_i=descriptor(counts=packed((n - 2 for n in counts), 32), **fields))
        if number % 4 == 0:  # a reset stops a pass at once
            for n in range(s.random.randint(1, 40)):
                cycle(start_i=n == 0)
            cycle(start_i=0, rst_i=1)
            for _ in range(_HOLD_LATENCY):
                cycle(rst_i=0)
                ensure(not s["valid_o"], "it goes on after a reset")
        cycle(start_i=1)
        sent, held, idle = [], 0, 0
        while idle < 2 * _HOLD_LATENCY:
            cycle(start_i=0, hold_i=number % 2 and s["hold_i"] ^ s.chance(0.04))
            held, idle = (held + 1) * s["hold_i"], (idle + 1 - s["hold_i"]) * (not s["valid_o"])
            if s["valid_o"]:
                sent.append((s["byte_o"], s["last_o"]))
                ensure(held <= _HOLD_LATENCY, "it goes on during a hold")
                ensure(len(sent) <= 8 * len(results), "there are too many results")
        data = packed(results, _WIDTH).to_bytes(8 * len(results), "little")
        require("bytes", sent, [(byte, n == len(data)) for n, byte in enumerate(data, 1)])
        s.set(hold_i=0)


_SIZES = {"Width": _WIDTH, "RingBits": _RING_BITS, "Instructions": _INSTRUCTIONS, "Banks": 8}
_SIZES |= {"Pointers": _POINTERS, "PointerBits": _ADDRESS_BITS, "AddrBits": _ADDRESS_BITS}
_SIZES |= {"StrideWords": _STRIDE_WORDS, "Constants": _CONSTANTS, "ConstantBits": _CONSTANT_BITS}
BENCHES: list[Bench] = [
    LiveBench("bt_formula", _formula, _SIZES | {"CountBits": packed([2] * LEVELS), "WriteBytes": 1})
]
