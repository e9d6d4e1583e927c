"""Choose the design that fits a part: everything on chip if there is room, else external memory."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from msgspec import structs

from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.rtlgen.configure.hardware import Hardware
from bittrue.rtlgen.configure.plan import Plan, plan
from bittrue.rtlgen.descriptor import Store
from bittrue.rtlgen.external.compiler import compile_for
from bittrue.rtlgen.external.core import Core
from bittrue.rtlgen.external.design import core_for
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.schedule.program import Schedule
from bittrue.rtlgen.synth.dsps import with_lut_lanes
from bittrue.rtlgen.synth.estimate import estimate
from bittrue.rtlgen.synth.parts import Part, Usage

_TOO_CLOSE = 0.15
_MOST_HALVINGS = 4  # of a buffer. Below that, the core mostly waits for its memory.

Counting = Callable[[Options], int]


@dataclass(frozen=True)
class Sized:
    """A design, and an estimate of what it takes of a part."""

    options: Options
    count_cycles: Callable[[], int]  # which may have to compile the model
    used: Usage
    lacking: tuple[str, ...]  # the resources of which the part has too few


def options_for_part(
    part: Part, graph: Graph, options: Options, count_block_rams: Counting | None = None
) -> Options:
    """Return `options` with the choices that they leave open made so that the design fits `part`.

    If nothing fits, the memory stays as it was asked for.
    """
    first, *rest = candidates(part, graph, options, count_block_rams=count_block_rams)
    return next((each for each in rest if not each.lacking), first).options


def candidates(
    part: Part,
    graph: Graph,
    options: Options,
    allow_external: bool = True,
    other_block_rams: int = 0,
    count_block_rams: Counting | None = None,
) -> Iterator[Sized]:
    """Yield the design asked for, and then one with external memory if block RAM calls for it.

    `count_block_rams` is slow and exact, and decides where the estimate is too close to call.
    """
    if options.memory == "external":
        yield _external(part, graph, options, other_block_rams)
        return
    planned = plan(graph, options)
    yield (on_chip := _sized(part, options, planned, lambda: planned.cycles, other_block_rams))
    if not ((room := part.capacity.get("bram")) and allow_external and may_go_external(options)):
        return
    blocks = on_chip.used["bram"]
    if count_block_rams and abs(blocks - room) <= _TOO_CLOSE * room:
        blocks = count_block_rams(on_chip.options)
    if blocks > room:
        external = structs.replace(options, memory="external")
        with suppress(InputError):  # the error that matters is then that the model does not fit
            yield _external(part, graph, external, other_block_rams)


def may_go_external(options: Options) -> bool:
    """Streams and uploads are ports that the user asked for, and a bus would take their place."""
    return options.memory is None and options.interface == "memory" and not options.writable


def _external(part: Part, graph: Graph, options: Options, other_block_rams: int) -> Sized:
    """Halve the larger of the buffers whose sizes are not given, until the block RAMs suffice."""
    program = Schedule(graph)
    core = core_for(program, options)
    sizes = _buffer_bytes(core.hardware)
    least = {
        name: size >> _MOST_HALVINGS
        for name, size in sizes.items()
        if getattr(options, name) is None
    }
    room = part.capacity.get("bram", math.inf) - other_block_rams
    while least and estimate(core, part.family)["bram"] > room:
        name = max(least, key=sizes.__getitem__)
        sizes[name] //= 2
        try:
            smaller = structs.replace(options, **{name: sizes[name]})
            core, options = core_for(program, smaller), smaller
        except InputError:  # some layer needs more than that
            least[name] = sizes[name]
        if sizes[name] <= least[name]:
            del least[name]
    return _sized(part, options, core, lambda: compile_for(core, program).cycles, other_block_rams)


def _buffer_bytes(hardware: Hardware) -> dict[str, int]:
    split, depths = hardware.split, hardware.depths
    word_bits = split.out_lanes * split.in_lanes * hardware.arithmetic.weight_bits
    return {
        "weight_buffer": depths[Store.WEIGHT] * word_bits // 8,
        "activation_buffer": depths[Store.ACTIVATION],
    }


def _sized(
    part: Part,
    options: Options,
    design: Plan | Core,
    cycles: Callable[[], int],
    other_block_rams: int,
) -> Sized:
    options, hardware = with_lut_lanes(options, design.hardware, part), design.hardware
    split = replace(hardware.split, lut_lanes=options.lut_lanes or 0)
    used = estimate(replace(design, hardware=replace(hardware, split=split)), part.family)
    used["bram"] += other_block_rams
    lacking = tuple(each for each, count in used.items() if count > part.capacity.get(each, count))
    return Sized(options, cycles, used, lacking)
