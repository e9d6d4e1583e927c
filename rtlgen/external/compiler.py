"""Compile a model for a programmable core: tile each pass, and schedule the DMA around the pieces.

The DMA carries out one list of commands in order, and the core runs the pieces in order. Every
hazard between the two is resolved here, as a count of finished pieces that a command waits for.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bittrue.errors import InputError
from bittrue.rtlgen.configure.hardware import Hardware, index_bits
from bittrue.rtlgen.descriptor import WORDS, Store
from bittrue.rtlgen.emit import images
from bittrue.rtlgen.emit.streams import Streams
from bittrue.rtlgen.external import timing
from bittrue.rtlgen.external.abi import Command
from bittrue.rtlgen.external.buffers import Buffer
from bittrue.rtlgen.external.core import Core, check_suits, option_for
from bittrue.rtlgen.external.features import features
from bittrue.rtlgen.external.footprint import Footprint
from bittrue.rtlgen.external.image import ImageWriter, Span, packed
from bittrue.rtlgen.external.pieces import Block, Cutter, Located, Piece, Words, cutter_for
from bittrue.rtlgen.external.placement import Lives, Placement, place
from bittrue.rtlgen.external.tiling import BufferTooSmallError, Tiler
from bittrue.rtlgen.schedule.nest import BATCH, ROW, ceil_div
from bittrue.rtlgen.schedule.passes import Pass, Results
from bittrue.rtlgen.schedule.program import Schedule

MAX_PIECES = 2**18
MAX_REGION_BYTES = 2**30
_WORKSPACE = 1 << 40  # added to an offset in the workspace, until the image's size is known
_GRAIN = 64  # bytes of a tensor for which the last store is tracked together
_ON_CHIP_SHARES = (3 / 4, 1 / 2)  # of activation memory, tried in turn; staging gets the rest


@dataclass(frozen=True)
class Compiled:
    core: Core
    program: Schedule
    passes: Sequence[Pass]  # before tiling
    image: bytes
    region_bytes: int
    results: Sequence[Results]  # of each piece
    entries: Sequence[int]  # likewise, the entry of `program` that it belongs to
    finishing_times: Sequence[int]  # likewise, and then the whole run's
    features: frozenset[str]

    @property
    def hardware(self) -> Hardware:
        return self.core.hardware

    @property
    def cycles(self) -> int:
        """An estimate, for the reference memory."""
        return self.finishing_times[-1]

    @property
    def layer_cycles(self) -> dict[int | None, int]:
        """By the tensor that each layer writes. A wait for operands counts for their layer."""
        layers = [*(self.program.entries[n].layer for n in self.entries), None]
        cycles: Counter[int | None] = Counter()
        for layer, own in zip(layers, np.diff(self.finishing_times, prepend=0), strict=True):
            cycles[layer] += int(own)
        return dict(cycles)

    @property
    def streams(self) -> Streams:
        return Streams(self.program, self.passes, self.results)


def compile_for(core: Core, program: Schedule) -> Compiled:
    return _prepared(core, program).compile()


def check_runs(core: Core, program: Schedule) -> None:
    """Raise if the core lacks a unit that the model needs, or if a buffer is too small for it."""
    _prepared(core, program)


def _prepared(core: Core, program: Schedule) -> "_Compiler":
    passes, lives = program.passes(core.hardware.split), Lives(program)
    check_suits(core, [passes[n] for n in lives.steps])
    capacity = core.hardware.depths[Store.ACTIVATION]
    cutters = {}
    for entry in lives.steps:
        offsets = [program.home(tensor)[1] for tensor in passes[entry].task.sources]
        cutters[entry] = cutter_for(passes[entry], core.hardware.arithmetic, offsets)

    def placed(on_chip_share: float) -> _Compiler:
        placement = place(lives, capacity, int(on_chip_share * capacity))
        return _Compiler(core, lives, passes, placement, cutters)

    for share in _ON_CHIP_SHARES:
        with suppress(BufferTooSmallError):
            return placed(share)
    return placed(0)


class _Compiler:
    def __init__(
        self,
        core: Core,
        lives: Lives,
        passes: Sequence[Pass],
        placement: Placement,
        cutters: Mapping[int, Cutter],
    ) -> None:
        self._core, self._lives, self._passes, self._placement = core, lives, passes, placement
        self._program, self._widths = lives.program, images.lane_bits(core.hardware)
        self._word_beats = {
            store: ceil_div(sum(bits), 8 * core.bus_bytes) for store, bits in self._widths.items()
        }
        self._tilers = {entry: self._tiler(entry, cutter) for entry, cutter in cutters.items()}
        for entry, tiler in self._tilers.items():
            try:
                tiler.check()
            except InputError as error:
                why = f"{self._program.layer_name(entry)} cannot be tiled: {error}"
                if isinstance(error, BufferTooSmallError):
                    option = option_for(core.hardware, error.store, error.words)
                    why += f", so it needs a core with {option}" if option else ""
                error.args = (why,)
                raise

        self._image = ImageWriter(len(self._program.graph.inputs) + len(placement.outputs))
        self._addresses = {t: _WORKSPACE + at for t, at in placement.workspace.items()}
        state_start = self._image.append(b"")
        self._addresses |= {t: self._image.append(data) for t, data in lives.state.items()}
        self._state = Span(state_start, self._image.append(b"") - state_start)
        self._addresses |= {t: self._image.share(data) for t, data in lives.constants.items()}
        self._unsigned = {run.load.tensor for run in passes if run.load and run.load.unsigned}

        self._buffers = {store: Buffer(words) for store, words in core.hardware.depths.items()}
        self._blocks: dict[Block, dict[Store, int]] = {}  # offsets in the image
        self._last_stores: dict[int, np.ndarray] = {}  # by tensor and grain
        self._stores = 0  # pieces so far whose results go to external memory
        self._commands: list[Command] = []
        self._descriptors: list[tuple[int, int, images.Fields]] = []  # offset, destination, rest
        self._work: list[timing.Work] = []
        self._features: set[str] = set()

    def compile(self) -> Compiled:
        results, entries = [], []
        for entry, tiler, piece in self._pieces():
            self._add(entry, tiler, piece)
            results.append(piece.results)
            entries.append(entry)
        ending = Command(is_last=True, after_passes=len(results), after_stores=self._stores)
        image, commands, region_bytes = self._link([*self._commands, ending])
        times = timing.finishing_times(commands, self._work, self._core.bus_bytes)
        return Compiled(
            *(self._core, self._program, self._passes, image, region_bytes),
            *(results, entries, times, frozenset(self._features)),
        )

    def _pieces(self) -> Iterator[tuple[int, Tiler, Piece]]:
        tilers = self._tilers
        tilings = {entry: tiler.best() for entry, tiler in tilers.items()}
        if (count := sum(tilers[n].count(each) for n, each in tilings.items())) > MAX_PIECES:
            raise InputError(
                f"the model would take {count:,} passes, and the limit is {MAX_PIECES:,}: "
                "use a larger activation_buffer or weight_buffer"
            )
        for _, step in itertools.groupby(tilers, self._lives.steps.__getitem__):
            pieces = [(n, tilers[n], piece) for n in step for piece in tilers[n].pieces(tilings[n])]
            yield from sorted(pieces, key=lambda each: _matrix_number(each[2]))

    def _tiler(self, entry: int, cutter: Cutter) -> Tiler:
        homes = [self._program.home(tensor)[0] for tensor in cutter.whole.task.sources]
        on_chip = self._placement.on_chip
        return Tiler(
            cutter,
            self._core.hardware.depths | {Store.ACTIVATION: len(self._staging(entry))},
            self._word_beats,
            {n: self._program.sizes[home] for n, home in enumerate(homes) if home not in on_chip},
            entry in self._placement.outputs or cutter.whole.task.output not in on_chip,
            self._core.bus_bytes,
        )

    def _staging(self, entry: int) -> range:
        return self._placement.staging[self._lives.steps[entry]]

    def _add(self, entry: int, tiler: Tiler, piece: Piece) -> None:
        """Add the commands that load a piece. The last of them releases it."""
        hardware, bus = self._core.hardware, self._core.bus_bytes
        loads: list[Command] = []
        sources = self._sources(entry, tiler.footprints(piece), piece, loads)
        places = self._constants(piece.constants, loads)
        run, strides = tiler.cutter.placed(piece, sources, places)
        places |= self._constants([strides.whole] if strides else [], loads)

        send, results = self._passes[entry].send, piece.results
        is_external = tiler.writes_external and results.tensor is not None
        bases = Counter({words.block.store: at for words, at in places.items()})
        destination = self._destination(entry, results, is_external)
        fields = images.descriptor(run, bases, hardware.arithmetic, later=()) | {
            "skip": results.skip,
            "to_stream": is_external,
            "send_unsigned": bool(send and send.unsigned),
            "keeps_sums": piece.keeps_sums,
            "is_last": False,  # the last command ends the run
        }
        loads.append(self._descriptor(destination, fields))
        loads.sort(key=lambda each: (each.after_stores, each.after_passes))
        self._commands += [*loads[:-1], loads[-1]._replace(releases=True)]
        floats = hardware.arithmetic.float_bits > 0
        self._work.append(timing.piece_work(run, results, is_external, bus, floats))
        self._features.update(features(piece, tiler.cutter.whole, sources, is_external))

    def _sources(
        self, entry: int, footprints: Mapping[int, Footprint], piece: Piece, loads: list[Command]
    ) -> list[Located]:
        number, buffer = len(self._descriptors), self._buffers[Store.ACTIVATION]
        start, after = 0, None
        if size := sum(each.size for each in footprints.values()):
            key = entry, tuple(footprints.values())
            start, after = buffer.place(key, size, number, self._staging(entry))
        located = []
        for n, (home, _) in enumerate(map(self._program.home, piece.run.task.sources)):
            if n not in footprints:
                buffer.use(self._placement.on_chip[home], self._program.sizes[home], number)
                located.append(Located(self._placement.on_chip[home]))
                continue
            if after is not None:
                loads += (self._load(home, x, start, after) for x in footprints[n].transfers())
            located.append(Located(start, footprints[n]))
            start += footprints[n].size
        return located

    def _load(self, tensor: int, transfer: Command, start: int, after_passes: int) -> Command:
        source, run_bytes, runs, pitch = transfer[:4]
        grains = _grains(source, (runs - 1) * pitch + run_bytes)
        stores = self._last_stores.get(tensor)
        return transfer._replace(
            source=self._addresses[tensor] + source,
            target=start + transfer.target,
            select=1 << Store.ACTIVATION.number,
            is_unsigned=tensor in self._unsigned,
            after_passes=after_passes,
            after_stores=0 if stores is None else int(stores[grains].max()),
        )

    def _constants(self, needed: Sequence[Words], loads: list[Command]) -> dict[Words, int]:
        """Return where each is on chip. Those for one memory are placed together."""
        by_store, places = defaultdict(list), {}
        for words in needed:
            by_store[words.block.store].append(words)
        for store, group in by_store.items():
            key = tuple((*self._offsets(block).values(), span) for block, span in group)
            size = sum(len(span) for _, span in group)
            start, after = self._buffers[store].place(key, size, len(self._descriptors))
            for words in group:
                if after is not None:
                    loads += self._constant_loads(words, start, after)
                places[words], start = start, start + len(words.span)
        return places

    def _constant_loads(self, words: Words, start: int, after_passes: int) -> Iterator[Command]:
        for store, offset in self._offsets(words.block).items():
            size = self._word_beats[store] * self._core.bus_bytes
            yield Command(
                source=offset + words.span.start * size,
                run_bytes=len(words.span) * size,
                target=start,
                word_beats=self._word_beats[store],
                select=sum(1 << n for n in images.memory_numbers(store, self._core.hardware)),
                after_passes=after_passes,
            )

    def _offsets(self, block: Block) -> dict[Store, int]:
        """Put a block in the image, with each word padded to whole bus words."""
        if block not in self._blocks:
            self._blocks[block] = {}
            for store in (store for store in block.words if store in self._widths):
                rows = images.Image(block.words[store], self._widths[store]).rows
                padded = np.pad(rows, ((0, 0), (0, -rows.shape[1] % self._core.bus_bytes)))
                self._blocks[block][store] = self._image.share(padded.tobytes())
        return self._blocks[block]

    def _destination(self, entry: int, results: Results, is_external: bool) -> int:
        if (tensor := results.tensor) is None:
            return 0
        size = self._program.sizes[tensor]
        if not is_external:
            address = self._placement.on_chip[tensor]
            self._buffers[Store.ACTIVATION].use(address, size, len(self._descriptors))
            return address + results.offset
        self._stores += 1
        if entry in self._placement.outputs:
            return _WORKSPACE + self._placement.outputs[entry] + results.offset
        if tensor not in self._last_stores:
            self._last_stores[tensor] = np.zeros(ceil_div(size, _GRAIN), np.int32)
        reach = results.size + (results.runs - 1) * results.skip
        self._last_stores[tensor][_grains(results.offset, reach)] = self._stores
        return self._addresses[tensor] + results.offset

    def _descriptor(self, destination: int, fields: images.Fields) -> Command:
        """Each field is a word of the descriptor memory, and so takes a bus word."""
        number, slots = len(self._descriptors), self._core.hardware.passes
        size = WORDS * self._core.bus_bytes
        self._descriptors.append((offset := self._image.append(bytes(size)), destination, fields))
        return Command(
            source=offset,
            run_bytes=size,
            target=number % slots << index_bits(WORDS),
            select=1 << Store.DESCRIPTOR.number,
            after_passes=max(number + 1 - slots, 0),
        )

    def _link(self, commands: Sequence[Command]) -> tuple[bytes, list[Command], int]:
        """Put the workspace after the image. Return it, its commands and the region's size."""
        workspace, sizes = self._image.workspace(len(commands)), self._program.sizes
        if (region_bytes := workspace + self._placement.workspace_bytes) > MAX_REGION_BYTES:
            raise InputError(
                f"the model needs {region_bytes:,} bytes of external memory, "
                f"and the limit is {MAX_REGION_BYTES:,}"
            )

        def linked(offset: int) -> int:
            return offset - _WORKSPACE + workspace if offset >= _WORKSPACE else offset

        for offset, destination, fields in self._descriptors:
            words = images.descriptor_words(fields | {"destination": linked(destination)})
            self._image.overwrite(offset, packed(words, self._core.bus_bytes))
        commands = [each._replace(source=linked(each.source)) for each in commands]
        inputs = [Span(linked(self._addresses[t]), sizes[t]) for t in self._program.graph.inputs]
        sends = ((at, self._passes[n].send) for n, at in self._placement.outputs.items())
        outputs = [Span(workspace + at, send.size) for at, send in sends if send]
        image = self._image.finish(
            self._core.id, commands, region_bytes, self._state, inputs, outputs
        )
        return image, commands, region_bytes


def _grains(start: int, size: int) -> slice:
    return slice(start // _GRAIN, ceil_div(start + size, _GRAIN))


def _matrix_number(piece: Piece) -> int:
    """The core holds one matrix at a time, so laying it out and multiplying by it alternate."""
    level = {"writes": BATCH, "reads": ROW}.get(piece.run.task.matrix or "")
    return piece.ranges[level].start if level else 0
