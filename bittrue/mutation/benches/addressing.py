"""Benches of the loop counters and address generators, which are narrow so that every bit shows."""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from bittrue.mutation.benches.bench import Bench, LiveBench
from bittrue.mutation.benches.script import (
    Script,
    Session,
    descriptor,
    ensure,
    host,
    packed,
    require,
    step,
)
from bittrue.rtlgen.descriptor import LEVELS, Store

_TILE, _PIXEL, _ROW = 3, 5, 6  # loops
_WIDTHS = {"address": 7, "column": 5, "row": 4}
_VALID = step(valid=1)
_HOLD_LATENCY = 10  # three registers in bt_loops, and seven in bt_operands


class _Step(NamedTuple):
    outputs: list[int]  # step_o, terms_o and channels_o
    constants: list[int]  # weight_word_o and tile_o
    idle: int  # cycles after it


def _window(address: int) -> list[int]:
    return [(37 * (address + n) + 11) % 256 for n in range(4)]


def _steps(counts: list[int], deltas: dict[str, list[int]], own: dict[str, int]) -> Iterator[_Step]:
    at, word, tile = {name: own[name] for name in _WIDTHS}, own["weight_base"], own["tile_base"]
    for turns in itertools.product(*map(range, counts[::-1])):
        last = [turn == count - 1 for turn, count in zip(turns[::-1], counts, strict=True)]
        level = [*last, False].index(False)  # the loop that advances next
        columns = ((at["column"] + n) % 2 ** _WIDTHS["column"] for n in range(2))
        inside = [at["row"] < own["rows"] and column < own["columns"] for column in columns]
        used, window = own["tail_mask"] if last[0] else 3, _window(at["address"])
        terms = (window[n] if inside[n] and used >> n & 1 else own["fill"] for n in range(2))
        flags = step(valid=1, in_last_tile=last[_TILE], in_padding=not inside[0])
        flags |= step(ends_tile=level >= _TILE, ends_pixel=level >= _PIXEL, ends_row=level >= _ROW)
        flags |= step(ends_pass=level == LEVELS)
        idle = (level >= _TILE) * (own["row_gap" if level >= _ROW else "tile_gap"] + 2)
        channels = window if inside[0] else [own["fill"]] * 4
        yield _Step([flags, packed(terms), packed(channels)], [word % 32, tile % 8], idle)
        at = {k: (x + deltas[k][level % LEVELS]) % 2 ** _WIDTHS[k] for k, x in at.items()}
        if level >= _PIXEL:
            word, tile = own["weight_base"], own["tile_base"]
        elif not own["uniform"]:
            word, tile = word + 1, tile + (level >= _TILE)


def _operands(s: Session) -> None:
    addresses = deque([0] * 4)
    for number in range(70):
        counts = [s.random.choice([1, 1, 1, 2, 2, 3, 5]) for _ in range(LEVELS)]
        while math.prod(counts) > 60:
            counts[s.random.randrange(LEVELS)] = 1
        deltas = {name: [s.signed(bits) for _ in counts] for name, bits in _WIDTHS.items()}
        sizes = {"weight_base": 5, "tile_base": 3, "fill": 8, "tail_mask": 2, "uniform": 1}
        own = {name: s.bits(bits) for name, bits in (_WIDTHS | sizes).items()}
        own |= {"columns": s.random.randint(8, 31), "rows": s.random.randint(4, 15)}
        own |= {name: s.random.choice([0, 0, 1, 2, 9]) - 2 for name in ("tile_gap", "row_gap")}
        fields = {f"{name}_deltas": packed(each, 32) for name, each in deltas.items()}
        given = descriptor(counts=packed((n - 2 for n in counts), 32), **fields, **own)
        if number % 5 == 0:  # a reset stops a pass at once
            s.cycle(start_i=number > 0)
            for _ in range(s.bits(4)):
                s.cycle(start_i=0)
            s.cycle(start_i=0, rst_i=1)
        s.cycle(pass_i=given, start_i=1, rst_i=0, hold_i=0)
        ensure(not (s["step_o"] | s["early_o"]) & _VALID, "a step is valid before its pass")
        steps = [*_steps(counts, deltas, own)]
        early, late, holds = deque(steps), deque(steps), number % 2
        rows, idle, since, held = 0, None, 0, 0
        while late or since < 3:
            s.cycle(start_i=0, hold_i=holds and s["hold_i"] ^ s.chance(0.06))
            addresses.append(s["address_o"])
            s.set(window_i=packed(_window(addresses.popleft())))
            rows, held = rows + s["ends_row_o"], (held + 1) * s["hold_i"]
            if s["early_o"] & _VALID:
                wanted = early.popleft().constants if early else []
                require("the constants' addresses", [s["weight_word_o"], s["tile_o"]], wanted)
            if s["step_o"] & _VALID:
                ensure(late, "there are too many steps")
                outputs, _, after = late.popleft()
                require("a step", [s["step_o"], s["terms_o"], s["channels_o"]], outputs)
                ensure(idle in (None, since) or (holds and since > (idle or 0)), "a gap is wrong")
                ensure(held <= _HOLD_LATENCY or not since, "a tile started during a hold")
                idle, since = after, 0
            else:
                since += 1
                ensure(since < 300, "it hangs")
        require("rows", [rows], [math.prod(counts[_ROW:])])


def _beats(s: Script) -> None:
    lanes, beat, has_raw = (s.parameters[each] for each in ("OutLanes", "Beat", "HasRaw"))
    s.pulse(rst_i=1)
    for _ in range(100):
        raw, uniform, by_padding, base = s.bits(1), s.bits(1), s.bits(1), s.bits(5)
        unit = 4 if raw and has_raw else 1
        sizes = [unit * s.random.randint(1, lanes) for _ in "tl"]
        fields = {"is_raw": raw, "uniform": uniform, "by_padding": by_padding, "scale_base": base}
        whole, last = (s.field(size, (lanes * 4**has_raw).bit_length()) for size in sizes)
        s.set(pass_i=descriptor(tile_lanes=whole, last_tile_lanes=last, **fields))
        s.pulse(start_i=1)
        row = base
        for _ in range(5):
            padded = [s.bits(1) for _ in range(s.random.randint(1, 4))]
            is_last, ends_pixel, ends_pass = s.bits(1), s.bits(1), s.bits(1)
            for padding in padded[1:]:
                s.expect(load_o=0, mask_o=0)
                s.pulse(step_i=step(valid=1, in_padding=padding))
            s.expect(load_o=1)
            flags = step(in_last_tile=is_last, ends_pixel=ends_pixel, ends_pass=ends_pass)
            s.pulse(step_i=flags | step(valid=1, ends_tile=1, in_padding=padded[0]))
            for n, left in enumerate(range(sizes[is_last], 0, -beat)):
                ends = left <= beat
                advances = ends or n % unit == unit - 1
                s.expect(mask_o=2 ** min(left, beat) - 1, advance_o=advances, quarter_o=n)
                s.expect(ends_pixel_o=ends and ends_pixel, ends_pass_o=ends and ends_pass)
                s.expect(scale_o=base + sum(padded) * by_padding if uniform else row)
                row = base if ends and ends_pixel else row + advances
                s.tick(step_i=s.bits(6))


def _loader(s: Script) -> None:
    s.pulse(rst_i=1)
    for _ in range(150):
        left, address, is_last = s.random.randint(0, 16), s.bits(5), s.bits(1)
        owed, row_bytes, unsigned = s.random.randint(0, left), s.random.randint(0, left), s.bits(1)
        fields = {"load_address": address, "load_unsigned": unsigned, "is_last_load": is_last}
        fields |= {"load_bytes": left - 2, "lead_bytes": owed - 1, "row_bytes": row_bytes}
        s.set(pass_i=descriptor(**fields))
        s.pulse(start_i=1)
        while left:
            valid, ends_row = s.chance(0.7), owed <= 0 and s.chance(0.3)
            s.expect(ready_o=1, last_o=is_last and left == 1, behind_o=owed > 0)
            s.expect(2, write_o=valid)
            s.set(1, byte_i=(byte := s.bits(8)))
            if valid:
                s.expect(2, address_o=address, byte_o=byte ^ unsigned << 7)
            left, address, owed = left - valid, address + valid, owed - valid + ends_row * row_bytes
            s.pulse(valid_i=valid, ends_row_i=ends_row)
        s.expect(ready_o=0, behind_o=0)
        s.expect(2, write_o=0)
        s.tick(3, valid_i=1)
        if s.chance(0.2):  # a reset stops a load at once
            s.pulse(start_i=1)
            s.tick(2)
            s.pulse(rst_i=1)
            s.expect(ready_o=0, write_o=0)
            s.expect(1, write_o=0)
            s.tick(2)


def _results(s: Script) -> None:
    """The output stream is left to bt_output_queue's bench, and to whole designs."""
    beat, latency, external = (s.parameters[each] for each in ("Beat", "Latency", "External"))
    s.pulse(rst_i=1)
    s.expect(arrives_o=0, store_mask_o=0)
    for _ in range(100):
        address, skip, unsigned = s.bits(32), s.bits(32) * s.bits(1), s.bits(1)
        sends, stores = s.bits(1) * external, s.chance(0.8)
        fields = {"destination": address, "skip": skip, "to_stream": sends}
        s.tick(pass_i=descriptor(**fields, send_unsigned=unsigned), stores_i=stores, start_i=1)
        for left in range(6, 0, -1):
            count, ends_pixel, values = (
                s.random.randint(1, beat),
                s.bits(1),
                s.random.randbytes(beat),
            )
            mask = 2**count - 1
            kept = mask * (stores and not sends)
            s.set(latency, bytes_i=packed(values))
            s.expect(latency, arrives_o=1, store_mask_o=kept, store_address_o=address, finished_o=0)
            sent = ((kept & 1) << 8 | mask * sends) << 64 | packed(
                x ^ unsigned << 7 for x in values
            )
            flags = (left == 1 or bool(ends_pixel and skip)) << 1 | (left == 1)
            s.expect(latency, dma_o=((sent << 32 | address) << 2 | flags) * external, valid_o=0)
            s.expect(latency + 1, finished_o=left == 1)
            s.pulse(mask_i=mask, ends_pixel_i=ends_pixel, ends_pass_i=left == 1, start_i=0)
            address = (address + count + skip * ends_pixel) % 2**32
            s.tick(s.bits(1))
        s.tick(latency + 1)
        s.expect(arrives_o=0, store_mask_o=0, filling_o=0)


def _formula_ring(s: Script) -> None:
    width, bits = s.parameters["Width"], s.parameters["RingBits"]
    for _ in range(4):
        s.pulse(start_i=1, read_i=s.bits(1))
        results: list[int] = []
        for _ in range(100):
            immediate, issues = s.bits(width), s.chance(0.8)
            sources = [s.random.randrange(max(4, min(len(results), 2**bits))) for _ in "abc"]
            operands = (results[-n] if n > 3 else (0, 1, -1, immediate)[n] for n in sources)
            s.expect(3, operands_o=packed(operands, width))
            s.set(sources_i=packed(sources, bits), immediate_i=immediate)
            s.pulse(read_i=issues, write_i=issues, result_i=(result := s.bits(width)))
            results += [result] * issues
        s.tick(3)


def _formula_pointers(s: Script) -> None:
    width, count, depth = (s.parameters[each] for each in ("Width", "Pointers", "StrideWords"))
    strides = [s.bits(width) for _ in range(depth)]
    for word, byte in itertools.product(range(depth), range(2)):
        s.pulse(host_i=host(1 << Store.STRIDE.number, word, byte, strides[word] >> 8 * byte & 255))
    for reads in (1, count, 2, count):
        base, pointers = s.random.randint(0, depth - reads * (1 + LEVELS)), [0] * reads
        s.set(base_i=base)
        s.pulse(start_i=1)
        for level in (0, *(s.random.randint(1, LEVELS) for _ in range(20))):
            for n in range(reads):
                s.tick(s.bits(1), level_i=level)
                pointers[n] += strides[base + n * (1 + LEVELS) + level]
                s.set(3, index_i=(index := s.bits(width)))
                s.expect(5, address_o=pointers[n] + index)
                s.pulse(reads_i=1, ends_iteration_i=n == reads - 1)


_NEST = {"InLanes": 2, "Banks": 4, "CountBits": packed([2] * LEVELS), "GapBits": 3}
_NEST |= {"AddrBits": 7, "ColumnBits": 5, "RowBits": 4, "WordBits": 5, "TileBits": 3}
_POINTERS = {"Pointers": 4, "Width": 11, "StrideWords": 64, "WriteBytes": 1}
BENCHES = [
    LiveBench("bt_operands", _operands, _NEST),
    Bench("bt_beats", _beats, {"OutLanes": 8, "Beat": 2, "ScaleBits": 5, "HasRaw": 1}),
    Bench("bt_beats", _beats, {"OutLanes": 7, "Beat": 1, "ScaleBits": 5, "HasRaw": 1}),
    Bench("bt_beats", _beats, {"OutLanes": 3, "Beat": 1, "ScaleBits": 5, "HasRaw": 0}),
    Bench("bt_beats", _beats, {"OutLanes": 4, "Beat": 4, "ScaleBits": 5, "HasRaw": 0}),
    Bench("bt_loader", _loader, {"AddrBits": 5, "CountBits": 4}),
    Bench("bt_results", _results, {"Beat": 8, "AddrBits": 9, "Latency": 4, "External": 1}),
    Bench("bt_results", _results, {"Beat": 2, "AddrBits": 5, "Latency": 12, "External": 0}),
    Bench("bt_formula_ring", _formula_ring, {"Width": 9, "RingBits": 4}),
    Bench("bt_formula_pointers", _formula_pointers, _POINTERS),
]
