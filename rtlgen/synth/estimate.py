"""Estimate a core's LUTs, DSPs and block RAMs from its parameters, without running a tool."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bittrue.rtlgen.configure.hardware import Hardware, index_bits
from bittrue.rtlgen.configure.plan import Plan
from bittrue.rtlgen.descriptor import FIELD_BITS, WORDS
from bittrue.rtlgen.emit.images import lane_bits, memory_images, memory_numbers
from bittrue.rtlgen.external.core import Core
from bittrue.rtlgen.schedule.nest import ceil_div
from bittrue.rtlgen.synth.dsps import dsps_needed
from bittrue.rtlgen.synth.parts import Family, Usage

_QUEUE_WORDS = 512  # of bt_output_queue, and at most of bt_dma_writer's two large queues
_BITS_IN_A_LUT = 16
_MOST_WORDS_IN_LOGIC = 64


class Ram(NamedTuple):
    words: int
    bits: int
    copies: int = 1
    written_bits: int | None = None  # at a time, if that is less than a word; 0 for a ROM


def estimate(design: Plan | Core, family: Family) -> Usage:
    """The LUTs are rough, and the other counts close."""
    luts, blocks = _logic(design), 0
    for ram in _rams(design):
        is_rom = ram.written_bits == 0
        if ram.words <= _MOST_WORDS_IN_LOGIC and (is_rom or family.has_lut_ram):
            luts += ram.copies * ram.bits * ceil_div(ram.words, _BITS_IN_A_LUT)
        else:
            blocks += ram.copies * block_rams(ram, family)
    return {"lut": luts, "dsp": dsps_needed(design.hardware), "bram": blocks}


def block_rams(ram: Ram, family: Family) -> int:
    """Count the blocks of one copy, in the shape that takes fewest."""
    bits = ram.bits
    if (part := ram.written_bits) and part < bits:  # each part needs its own write enables
        bits = ceil_div(bits, part) * ceil_div(part, family.enabled_bits) * family.enabled_bits
    return min(
        # Yosys folds a ROM that is deeper than a block into the block's spare width.
        ceil_div(ceil_div(ram.words, depth) * bits, width)
        if ram.written_bits == 0
        else ceil_div(ram.words, depth) * ceil_div(bits, width)
        for depth, width in family.block_shapes
    )


def _rams(design: Plan | Core) -> Iterator[Ram]:
    hardware = design.hardware
    split, engine = hardware.split, hardware.engine
    yield Ram(hardware.activation_rows, 8, split.banks)
    yield Ram(hardware.matrix_words, 8 * split.out_lanes * split.in_lanes, written_bits=8)
    yield Ram(2**engine.ring_bits, engine.formula_bits, 3)
    beat = 9 * split.requantisers + 1
    if isinstance(design, Core):
        yield from (Ram(_QUEUE_WORDS, beat + 33), Ram(_QUEUE_WORDS, 9 * design.bus_bytes + 1))
        yield from _written(hardware, 8 * design.bus_bytes)
    else:
        yield Ram(_QUEUE_WORDS, beat)
        yield from _written(hardware, 8) if hardware.writable else _roms(design)


def _written(hardware: Hardware, at_a_time: int) -> Iterator[Ram]:
    yield Ram(hardware.passes << index_bits(WORDS), FIELD_BITS, 1, at_a_time)
    for store, widths in lane_bits(hardware).items():
        copies = len(memory_numbers(store, hardware))
        yield Ram(hardware.depths[store], sum(widths), copies, at_a_time)


def _roms(design: Plan) -> Iterator[Ram]:
    """Yosys drops each bit that is the same in every word."""
    for store, image in memory_images(design).items():
        varying = np.unpackbits(np.bitwise_or.reduce(image.rows ^ image.rows[0])).sum()
        yield Ram(len(image.rows), int(varying), len(memory_numbers(store, design.hardware)), 0)


def _logic(design: Plan | Core) -> int:
    """In LUT4s, fitted to designs that Yosys has mapped for the ECP5."""
    hardware, split = design.hardware, design.hardware.split
    return (
        900
        + 30 * split.out_lanes * split.in_lanes
        + 100 * split.lut_lanes
        + (1100 if hardware.arithmetic.float_bits else 500) * split.requantisers
        + 40 * split.banks
        + 45 * hardware.engine.formula_bits
        + 1000 * hardware.writable
        + (4000 + 150 * design.bus_bytes if isinstance(design, Core) else 0)
    )
