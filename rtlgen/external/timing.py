"""Estimate an image's cycles on the reference memory.

That memory moves one bus word a cycle, reads and writes together, and answers after 32 cycles.
The estimate follows the commands in order. It spreads each pass's results evenly over its time,
and gives loads whatever share of the bus, or of activation memory's write port, those leave.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bittrue.rtlgen.descriptor import WORDS, Store
from bittrue.rtlgen.external.abi import (
    ALIGNMENT,
    COMMAND_BYTES,
    REFERENCE_LATENCY,
    WRITE_BURST,
    Command,
)
from bittrue.rtlgen.schedule.passes import Pass, Results

_READ = REFERENCE_LATENCY + 8  # for a transfer, besides a cycle for each word
_BURST = 3  # the least from one read burst to the next
_STORE = REFERENCE_LATENCY + 10  # from a pass's end until its last burst is answered
_PIPELINE = 32  # of a pass, before its first result
_QUEUED = 96  # cycles of results that the writer can hold


class Work(NamedTuple):
    """What one piece asks of the core."""

    cycles: int
    port_cycles: int  # in which its results take activation memory's write port
    bus_words: int  # that it writes to external memory,
    writer_cycles: int  # and how long the writer needs for them


def bus_words(start: int, run_bytes: int, pitch: int, bus: int) -> float:
    """Return the average of the bus words that each of some evenly spaced runs touches."""
    grain = math.gcd(pitch, bus)
    return (start % grain + run_bytes - 1) // grain * grain / bus + 1


def read_cycles(run_bytes: int, runs: int, pitch: int, bus: int, start: int = 0) -> float:
    bursts = 1 + (run_bytes - 1) // ALIGNMENT
    return runs * max(bus_words(start, run_bytes, pitch, bus), _BURST * bursts)


def command_cycles(bus: int) -> int:
    """Return what every command costs, besides its own words."""
    return 2 * _READ + COMMAND_BYTES // bus + 1


def piece_work(run: Pass, results: Results, external: bool, bus: int, floats: bool) -> Work:
    cycles, nest = WORDS + run.cycles(floats), run.nest
    if results.tensor is None:
        return Work(cycles, 0, 0, 0)
    full_tiles = nest.outputs // nest.group_outputs * (nest.group_outputs // nest.lanes)
    beats = full_tiles * run.beats(nest.lanes)
    beats += nest.outputs // nest.group_outputs * run.beats(nest.group_outputs % nest.lanes)
    beats = (
        results.size
        if run.task.formula
        else beats * results.size // (nest.outputs * run.output_size)
    )
    if not external:
        return Work(cycles, beats, 0, 0)
    pitch = (results.run_bytes + results.skip) * (results.runs > 1)
    words = results.runs * bus_words(results.offset, results.run_bytes, pitch, bus)
    # A beat takes one cycle more for each edge between bus words that falls inside it.
    width = 1 if run.task.formula else run.split.requantisers
    grain = math.gcd(width, results.offset, pitch, nest.lanes, nest.group_outputs)
    if grain == width:
        straddles = beats * max(width // bus - 1, 0.0)
    else:
        straddles = (results.size - beats * min(grain, bus)) / bus
    return Work(cycles, 0, round(words), round(max(words, beats + straddles)))


class _Span(NamedTuple):
    start: float
    end: float
    bus_share: float  # that loads can have meanwhile
    port_share: float


def finishing_times(commands: Sequence[Command], work: Sequence[Work], bus: int) -> list[int]:
    """Return the cycle in which each piece ends, and then that in which the run does."""
    finished, stored, spans, written = [0.0], [0.0], list[_Span](), 0.0
    fetch = _READ + COMMAND_BYTES // bus
    now, current = 2.0 + fetch, 0
    for command in commands:
        now = max(now + fetch, finished[command.after_passes], stored[command.after_stores]) + 1
        if command.is_last:
            break
        while current < len(spans) and spans[current].end <= now:
            current += 1
        now = _transferred(command, now + _READ, spans[current:], bus)
        if not command.releases:
            continue
        cycles, port_cycles, words, writer_cycles = work[len(finished) - 1]
        start = max(now + 1, finished[-1])
        end, results_start = start + cycles, start + WORDS + _PIPELINE
        if words:
            results_start = max(written, results_start)
            written = max(end, results_start + writer_cycles)
            end = max(end, written - _QUEUED)
            stored.append(written + _STORE + min(words, WRITE_BURST) / 2)
        finished.append(end)
        length = max(max(end, written) - results_start, words, port_cycles, 1)
        shares = 1 - words / length, 1 - port_cycles / length
        spans.append(_Span(results_start, results_start + length, *shares))
    return [round(time) for time in (*finished[1:], now + 2)]


def _transferred(command: Command, now: float, spans: Sequence[_Span], bus: int) -> float:
    """Return when the command's last word arrives, if its first could arrive `now`."""
    source, run_bytes, runs, pitch = command[:4]
    earliest = now + read_cycles(run_bytes, runs, pitch, bus, source)
    left = runs * bus_words(source, run_bytes, pitch, bus)
    by_byte = command.select >> Store.ACTIVATION.number & 1
    for span in spans:
        if now + left <= span.start:
            break
        left, now = left - max(span.start - now, 0), max(now, span.start)
        share = min(span.bus_share, span.port_share if by_byte else 1)
        if left <= (room := max(span.end - now, 0) * share):
            return max(now + left / share if left else now, earliest)
        left, now = left - room, max(now, span.end)
    return max(now + left, earliest)
