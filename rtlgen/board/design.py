"""A kernel inside a board's top, and the map of it that the host needs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from bittrue.base.cache import digest
from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.rtlgen import hdl
from bittrue.rtlgen.board import protocol
from bittrue.rtlgen.board.protocol import Identity
from bittrue.rtlgen.configure.plan import Plan, plan
from bittrue.rtlgen.descriptor import FIELDS, Store
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.emit.images import Image, memory_images, memory_numbers
from bittrue.rtlgen.generate import kernel
from bittrue.rtlgen.hdl import identifier
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.schedule.passes import DONE
from bittrue.rtlgen.synth.yosys import Sources

BAUD_RANGE = (300, 12_000_000)
DEFAULT_BAUD = 1_000_000  # exact on FTDI's bridges, and from any whole number of megahertz
LEAST_CLOCKS_PER_BIT = 8
BAUD_TOLERANCE = 0.01  # leaves the rest of a UART's margin to the other end


@dataclass(frozen=True)
class Wiring:
    """The defaults are the virtual board's."""

    clock_hz: int = LEAST_CLOCKS_PER_BIT * DEFAULT_BAUD  # after the PLL
    baud: int = DEFAULT_BAUD
    pll: str = "bt_pll_bypass"
    pll_parameters: Mapping[str, int] = field(default_factory=dict)
    leds: int = 4
    leds_active_low: bool = False
    button_active_low: bool = False

    def __post_init__(self) -> None:
        clocks = self.clocks_per_bit
        error = abs(self.clock_hz / max(clocks, 1) / self.baud - 1)
        if clocks < LEAST_CLOCKS_PER_BIT or error > BAUD_TOLERANCE:
            raise InputError(
                f"a clock of {self.clock_hz / 1e6:g} MHz cannot make {self.baud:,} baud: a bit "
                f"must be {LEAST_CLOCKS_PER_BIT} or more whole cycles, within {BAUD_TOLERANCE:.0%}"
            )

    @property
    def clocks_per_bit(self) -> int:
        return round(self.clock_hz / self.baud)


@dataclass(frozen=True)
class Memory:
    name: str
    number: int
    words: int
    width: int = 1  # bytes a word
    contents: bytes | None = None  # of a memory of constants
    layers: tuple[int | None, ...] = ()  # for each word of those, the tensor that its layer writes

    def __post_init__(self) -> None:
        if self.words > protocol.MAX_WORDS:
            raise InputError(
                f"a board's memory has at most {protocol.MAX_WORDS:,} words, "
                f"and the {self.name} would need {self.words:,}"
            )


@dataclass(frozen=True)
class Stop:
    """Where a layer's tensor is, once the core has run `passes` passes in `cycles` cycles."""

    tensor: int
    passes: int
    cycles: int
    memory: Memory
    address: int
    size: int
    sign_flip: np.int8


@dataclass(frozen=True)
class BoardTop(ABC):
    """Whatever sits behind the link."""

    design: Design | Sources
    wiring: Wiring
    identity: Identity

    @property
    @abstractmethod
    def memories(self) -> tuple[Memory, ...]: ...

    @property
    @abstractmethod
    def longest_run(self) -> int:
        """In cycles."""

    def is_in(self, found: Identity) -> bool:
        """Say whether a board of that identity holds this design."""
        return found.matches(self.identity)


@dataclass(frozen=True)
class BoardDesign(BoardTop):
    design: Design
    plan: Plan
    input: Memory
    output: Memory
    activations: Memory
    roms: tuple[Memory, ...]

    @property
    def memories(self) -> tuple[Memory, ...]:
        return self.input, self.output, self.activations, *self.roms

    @property
    def longest_run(self) -> int:
        return self.design.cycle_limit

    @property
    def writable(self) -> bool:
        return self.plan.hardware.writable

    @property
    def stops(self) -> tuple[Stop, ...]:
        """One for each layer that has a pass, in order."""
        program, passes = self.plan.program, self.plan.passes
        ends = {entry.layer: n for n, entry in enumerate(program.entries)}
        cycles, stops = list(accumulate(self.plan.pass_cycles)), []
        for tensor, n in ends.items():
            if tensor is None:
                continue
            send, size = passes[n].send, program.sizes[tensor]
            memory = self.output if send else self.activations
            address, flip = (0, send.sign_flip) if send else (program.addresses[tensor], np.int8(0))
            stops.append(Stop(tensor, n + 1, cycles[n] + DONE, memory, address, size, flip))
        return tuple(stops)


def top_text(
    name: str,
    what: str,
    wiring: Wiring,
    identity: Identity,
    sizes: Mapping[str, int],
    core: str,
    ports: str = "",
) -> str:
    """Write the module NAME_board, in which `core` stands beside bt_shell."""
    shell = {
        "ClockHz": wiring.clock_hz,
        "ClocksPerBit": wiring.clocks_per_bit,
        "Version": protocol.VERSION,
        "Identity": f"256'h{bytes(identity)[::-1].hex()}",
        **sizes,
    }
    pll = f" #(\n{hdl.parameters(wiring.pll_parameters)}\n  )" if wiring.pll_parameters else ""
    return hdl.top(
        "board",
        top=f"{name}_board",
        what=what,
        baud=wiring.baud,
        pll=wiring.pll + pll,
        pressed=int(not wiring.button_active_low),
        leds=wiring.leds,
        led_inversion="~" if wiring.leds_active_low else "",
        shell_parameters=hdl.parameters(shell),
        core=core,
        ports=ports,
    )


def generate_board(core: Graph, options: Options, wiring: Wiring | None = None) -> BoardDesign:
    """The link feeds the core itself, so the `interface` option plays no part."""
    wiring, chosen, name = wiring or Wiring(), plan(core, options), identifier(core.name)
    hardware, images = chosen.hardware, memory_images(chosen)
    inner, parameters = kernel(chosen, images, "memory"), hdl.parameters(hardware.parameters)
    contents = "" if hardware.writable else digest(*(i.rows.tobytes() for i in images.values()))
    sizes = {"InputBytes": max(inner.input_bytes, 1), "OutputBytes": inner.output_bytes}
    built = digest(parameters, str(sizes), *FIELDS)
    identity = Identity.of(bytes.fromhex(built), bytes.fromhex(contents), name)
    core_text = hdl.top("board_core", name=name, parameters=parameters)
    top, text = f"{name}_board", top_text(name, "A kernel", wiring, identity, sizes, core_text)
    sources = hdl.sources_for(text) | {f"{top}.sv": text}
    return BoardDesign(
        design=replace(inner, top=top, sources=sources, upload=None, probe=None),
        wiring=wiring,
        plan=chosen,
        identity=identity,
        input=Memory("input", protocol.INPUT, sizes["InputBytes"]),
        output=Memory("output", protocol.OUTPUT, inner.output_bytes),
        activations=Memory(
            "activations", Store.ACTIVATION.number, hardware.activation_rows * hardware.split.banks
        ),
        roms=tuple(_roms(chosen, images)),
    )


def _roms(chosen: Plan, images: Mapping[Store, Image]) -> Iterator[Memory]:
    stored, entries = chosen.constants, chosen.program.entries
    for store, image in images.items():
        blocks = zip(stored.owners[store], stored.blocks[store], strict=True)
        owners = [entries[n] for n, block in blocks for _ in block]
        layers = tuple(each.layer for each in (entries if store == Store.DESCRIPTOR else owners))
        numbers, (words, width) = memory_numbers(store, chosen.hardware), image.rows.shape
        for copy, number in enumerate(numbers):
            name = store.label + (f", copy {copy}" if len(numbers) > 1 else "")
            yield Memory(name, number, words, width, image.rows.tobytes(), layers or (None,))
