"""The programmable core on a board with SDRAM. Its bitstream depends on no model.

The board describes its own core, so a host can compile an image for it with no other file.
"""

import math
import zlib
from dataclasses import dataclass
from typing import Self

import msgspec

from bittrue.base.cache import digest
from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.rtlgen import hdl
from bittrue.rtlgen.board import protocol
from bittrue.rtlgen.board.design import BoardTop, Memory, Wiring, top_text
from bittrue.rtlgen.board.protocol import Identity
from bittrue.rtlgen.board.sdram import CONTROLLER_FILE, POWER_UP_NS, Controller, Geometry
from bittrue.rtlgen.descriptor import FIELDS
from bittrue.rtlgen.external import abi
from bittrue.rtlgen.external.compiler import Compiled
from bittrue.rtlgen.external.core import Core
from bittrue.rtlgen.external.design import TOP, configure_and_compile, core_sources
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.synth.yosys import Sources

FORMAT = 1
REGISTERS = Memory("core's registers", protocol.REGISTERS, 64)
DESCRIPTION = Memory("description", protocol.DESCRIPTION, 1024)
TESTER = Memory("memory tester", protocol.TESTER, 32)
MAX_CYCLES = 2**32 - 2**28  # so that a poll sees the board's counter pass it before it wraps

_MOST_JSON_BYTES = 2**16
_SLOWDOWN = 16  # against the reference memory of the same width, if every burst changes row


@dataclass(frozen=True)
class Description:
    """What the memory DESCRIPTION holds, as compressed JSON."""

    core: Core
    sdram: Geometry
    format: int = FORMAT

    @classmethod
    def from_bytes(cls, data: bytes) -> Self | None:
        """Return None if the data is damaged, or of another format."""
        try:
            text = zlib.decompressobj().decompress(data, _MOST_JSON_BYTES)
            found = msgspec.json.decode(text, type=cls)
        except (zlib.error, msgspec.DecodeError):
            return None
        return found if found.format == FORMAT else None

    def __bytes__(self) -> bytes:
        return zlib.compress(msgspec.json.encode(self), 9)

    @property
    def identity(self) -> Identity:
        built = digest(f"{self.core.id} {abi.FORMAT}", msgspec.json.encode(self), *FIELDS)
        return Identity.of(bytes.fromhex(built), protocol.PROGRAMMABLE, f"core {self.core.id:08x}")

    @property
    def pages(self) -> tuple[Memory, ...]:
        """The SDRAM's bytes, in as many memories as the link needs to address them."""
        page = min(self.sdram.size, protocol.MAX_WORDS)
        return tuple(Memory("SDRAM", n, page) for n in range(self.sdram.size // page))

    def check_room(self, compiled: Compiled) -> None:
        if compiled.region_bytes > self.sdram.size:
            raise InputError(
                f"the model needs {compiled.region_bytes:,} bytes of external memory, "
                f"and the board's SDRAM has {self.sdram.size:,}"
            )

    def cycle_limit(self, compiled: Compiled) -> int:
        narrower = self.core.bus_bytes // self.sdram.word_bytes
        return min(_SLOWDOWN * narrower * compiled.cycles, MAX_CYCLES)


@dataclass(frozen=True)
class ProgrammableBoard(BoardTop):
    design: Sources
    description: Description
    controller: Controller

    @property
    def memories(self) -> tuple[Memory, ...]:
        return *self.description.pages, REGISTERS, DESCRIPTION, TESTER

    @property
    def longest_run(self) -> int:
        return MAX_CYCLES


def programmable_for(
    graph: Graph, options: Options, controller: Controller, wiring: Wiring | None = None
) -> tuple[ProgrammableBoard, Compiled]:
    """Configure a core for a model, which must fit the SDRAM."""
    compiled = configure_and_compile(graph, options)
    board = generate_programmable(compiled.core, controller, wiring)
    board.description.check_room(compiled)
    return board, compiled


def generate_programmable(
    core: Core, controller: Controller, wiring: Wiring | None = None
) -> ProgrammableBoard:
    wiring, chip, geometry = wiring or Wiring(), controller.chip, controller.chip.geometry
    description = Description(core, geometry)
    stored = bytes(description)
    assert len(stored) <= DESCRIPTION.words
    sdram = {
        "Bytes": geometry.word_bytes,
        "RowBits": geometry.row_bits,
        "BankBits": geometry.bank_bits,
        "ColumnBits": geometry.column_bits,
        "WaitCycles": math.ceil(POWER_UP_NS * controller.clock_hz / 1e9),
        "CasLatency": chip.cas_latency,
    }
    body = hdl.top(
        "board_sdram",
        core=TOP,
        bus_bytes=core.bus_bytes,
        word_bytes=geometry.word_bytes,
        address_bits=geometry.address_bits,
        description_bytes=DESCRIPTION.words,
        description=f"{8 * DESCRIPTION.words}'h{stored[::-1].hex()}",
        sdram_parameters=hdl.parameters(sdram),
    )
    ports = hdl.top("board_sdram_ports", **msgspec.structs.asdict(geometry))
    top, identity = f"{TOP}_board", description.identity
    text = top_text(TOP, "A programmable core", wiring, identity, {"InputBytes": 1}, body, ports)
    sources = core_sources(core) | {CONTROLLER_FILE: controller.verilog}
    sources |= hdl.sources_for(text) | {f"{top}.sv": text}
    return ProgrammableBoard(Sources(top, sources, {}), wiring, identity, description, controller)
