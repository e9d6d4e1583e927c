"""Choose how to cut a pass, so that its pieces fit the buffers and take the fewest cycles.

A piece that takes at most half of a buffer can be loaded while the one before it computes.
"""

import bisect
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from bittrue.errors import InputError
from bittrue.rtlgen.descriptor import WORDS, Store
from bittrue.rtlgen.external import timing
from bittrue.rtlgen.external.core import LOOP_BITS
from bittrue.rtlgen.external.footprint import Footprint, footprints
from bittrue.rtlgen.external.pieces import Chunk, Cutter, Piece, Ranges

_SIZES_TRIED = 6  # of each group of loops, from the largest that fits


class BufferTooSmallError(InputError):
    def __init__(self, store: Store, words: int) -> None:
        super().__init__(f"its smallest piece needs {words:,} words of {store.label}")
        self.store, self.words = store, words


class Tiling(NamedTuple):
    pixels: Chunk
    channels: Chunk | None
    terms: Chunk | None = None
    channels_first: bool = False  # each band of pixels gets all its channels before the next band


@dataclass(frozen=True)
class Tiler:
    cutter: Cutter
    room: Mapping[Store, int]  # in words; for activations, what the tensors on chip leave free
    word_beats: Mapping[Store, int]
    staged: Mapping[int, int]  # for each source that is in external memory, its tensor's bytes
    writes_external: bool
    bus_bytes: int

    def check(self) -> None:
        """Raise if not even the smallest piece fits. This is much quicker than `best`."""
        cutter = self.cutter
        whole_sums = Tiling(cutter.pixels[-1], cutter.channels[-1])
        smallest = whole_sums._replace(terms=cutter.terms[-1] if cutter.terms else None)
        if not (self._fits(whole_sums) or self._fits(smallest)):
            raise self._refusal(smallest)

    def best(self) -> Tiling:
        """`check` must have passed."""
        cutter, least = self.cutter, self.cutter.pixels[-1]
        slices = self._fitting([Tiling(least, channels) for channels in cutter.channels])
        found = [
            tiling
            for each in slices
            for tiling in self._fitting([Tiling(pixels, each.channels) for pixels in cutter.pixels])
        ]
        smallest = Tiling(least, cutter.channels[-1])
        if not found:  # one tile at a time, with the accumulators kept from piece to piece
            found = self._fitting([smallest._replace(terms=terms) for terms in cutter.terms])
        costed = (each for tiling in found for each in self._costs(tiling))
        return min(costed, key=itemgetter(0))[1]

    def count(self, tiling: Tiling) -> int:
        return math.prod(each.pieces(self.cutter.whole.nest) for each in tiling[:3] if each)

    def pieces(self, tiling: Tiling) -> Iterator[Piece]:
        nest = self.cutter.whole.nest
        whole: list[Ranges] = [{}]
        pixels, channels, terms = (list(x.ranges(nest)) if x else whole for x in tiling[:3])
        outer, inner = (pixels, channels) if tiling.channels_first else (channels, pixels)
        return (self.cutter.cut({**a, **b, **c}) for a in outer for b in inner for c in terms)

    def footprints(self, piece: Piece) -> dict[int, Footprint]:
        """For each staged source, the one that loads soonest among those that leave most room."""
        share = self.room[Store.ACTIVATION] // max(len(self.staged), 1)

        def rank(footprint: Footprint) -> tuple[float, ...]:
            size = footprint.size
            return max(size, share), size > share // 2, self._load_cycles(footprint)

        return {
            n: min(footprints(piece.reads[n], size, self.cutter.most_gaps), key=rank)
            for n, size in self.staged.items()
        }

    def _first(self, tiling: Tiling) -> Ranges:
        return {n: turns for each in tiling[:3] if each for n, turns in each.first().items()}

    def _needs(self, piece: Piece) -> Counter[Store]:
        needs = Counter({Store.ACTIVATION: sum(x.size for x in self.footprints(piece).values())})
        for block, span in piece.constants:
            needs[block.store] += len(span)
        return needs

    def _fitting(self, tilings: Sequence[Tiling]) -> list[Tiling]:
        """Return the largest few that fit, given tilings in descending order of size."""
        first = 0
        if tilings and not self._fits(tilings[0]):
            first = bisect.bisect_left(tilings, True, 1, key=self._fits)
        return list(filter(self._fits, tilings[first : first + _SIZES_TRIED]))

    def _fits(self, tiling: Tiling) -> bool:
        piece = self.cutter.cut(self._first(tiling))
        if max(loop.turns for loop in piece.run.nest.loops) > 2**LOOP_BITS:
            return False
        return all(words <= self.room[store] for store, words in self._needs(piece).items())

    def _refusal(self, smallest: Tiling) -> InputError:
        for store, words in self._needs(self.cutter.cut(self._first(smallest))).items():
            if words > self.room[store]:
                return BufferTooSmallError(store, words)
        return InputError(f"one of its loops, which cannot be cut, has over {2**LOOP_BITS:,} turns")

    def _load_cycles(self, footprint: Footprint) -> float:
        bus, (run, *outer) = self.bus_bytes, footprint.dimensions
        if not outer:
            return timing.command_cycles(bus) + footprint.size / bus
        planes = outer[1].length if len(outer) > 1 else 1
        rows = timing.read_cycles(run.length, outer[0].length, outer[0].pitch, bus)
        return planes * (timing.command_cycles(bus) + rows)

    def _costs(self, tiling: Tiling) -> Iterator[tuple[tuple[float, ...], Tiling]]:
        """Yield rough cycles for each order of the pieces, taking the first piece as typical."""
        bus, whole, count = self.bus_bytes, self.cutter.whole, self.count(tiling)
        piece, bands = self.cutter.cut(self._first(tiling)), tiling.pixels.pieces(whole.nest)
        work = timing.piece_work(piece.run, piece.results, self.writes_external, bus, floats=False)
        share = whole.nest.turns(0) / piece.run.nest.turns(0)  # the last pieces may be smaller
        compute = max(share * work.writer_cycles, whole.cycles(False) + count * (WORDS + 32))

        loads = {Store.ACTIVATION: sum(map(self._load_cycles, self.footprints(piece).values()))}
        for block, span in piece.constants:
            for store in block.words.keys() & self.word_beats.keys():
                cycles = timing.command_cycles(bus) + len(span) * self.word_beats[store]
                loads[block.store] = loads.get(block.store, 0) + cycles
        differing = {block.store for block, span in piece.constants if span != block.whole.span}
        needs, same_input = self._needs(piece), self._slices_share_input(tiling)

        for channels_first in (False, True)[: 1 + (1 < bands < count)]:
            # How often each memory is loaded. What the inner order repeats stays where it is.
            reloads = channels_first or tiling.terms or whole.task.formula
            repeats = dict.fromkeys(differing, count if reloads else count // bands)
            keeps_input = same_input and (channels_first or bands == 1)
            repeats[Store.ACTIVATION] = bands if keeps_input else count
            total = {store: cycles * repeats.get(store, 1) for store, cycles in loads.items()}
            unhidden = sum(
                total[store] - loads[store]
                for store in loads
                if 2 * needs[store] > self.room[store]
            )
            transfers = sum(total.values()) + share * work.bus_words
            transfers += count * (timing.command_cycles(bus) + WORDS)
            cost = max(compute + unhidden, transfers) + sum(loads.values()) * 3 / 4
            yield (
                (cost, count, bands, channels_first),
                tiling._replace(channels_first=channels_first),
            )

    def _slices_share_input(self, tiling: Tiling) -> bool:
        """Whether pieces that differ only in their channels read the same bytes."""
        if tiling.terms or not tiling.channels:
            return not tiling.terms
        first, loops = tiling.channels.first(), self.cutter.whole.nest.loops
        return not any(loops[n].address and len(first[n]) < loops[n].turns for n in first)
