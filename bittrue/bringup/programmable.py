"""The bring-up sequence of a board with SDRAM. The model is compiled for the core that it holds."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain

from bittrue.base.progress import Status, silent
from bittrue.base.text import counted, printable
from bittrue.bringup import contact, sdram
from bittrue.bringup.image import Image
from bittrue.bringup.image_runs import ImageRuns
from bittrue.bringup.ladder import climb_rungs, on_the_host, run_all
from bittrue.bringup.memories import LOGIC
from bittrue.bringup.report import Climb
from bittrue.check import vectors as make
from bittrue.check.stimulus import Stimulus
from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.rtlgen.board.programmable import DESCRIPTION, Description
from bittrue.rtlgen.external import abi
from bittrue.rtlgen.external.abi import Register
from bittrue.rtlgen.external.compiler import Compiled, compile_for
from bittrue.rtlgen.schedule.program import Schedule
from bittrue.tb.board.link import Link
from bittrue.tb.board.port import BoardError, Port
from bittrue.tb.board.programmable import ProgrammableLink

SDRAM_RUNGS = (
    "link",
    "identity",
    "SDRAM lines",
    "SDRAM cells",
    "image upload",
    "directed vectors",
    "random vectors",
    "counters",
    "first vector again",
)


def climb_programmable(
    graph: Graph,
    core: Graph,
    port: str,
    baud: int,
    *,
    vectors: Sequence[tuple[str, Stimulus]] = (),
    random: int = 8,
    seed: int = 0,
    status: Status = silent,
) -> Climb:
    """`core` is the part of `graph` that the RTL runs."""
    runs: ImageRuns | None = None

    def details(link: Link, version: int) -> Iterator[str | None]:
        nonlocal runs
        board = ProgrammableLink(link, description_of(link, version))
        _check_registers(board)
        status("compiling for the board's core")
        compiled = compile_for_board(board.description, core)
        lanes = compiled.hardware.split.out_lanes * compiled.hardware.split.in_lanes
        yield f"programmable core {compiled.core.id:08x}, {counted(lanes, 'lane')}"
        yield sdram.check_lines(board, status)
        yield sdram.check_cells(board, compiled.region_bytes, status)
        (image := Image(board, compiled)).upload(status)
        yield f"{len(compiled.image):,} bytes"
        runs, directed = ImageRuns(board, image, status), make.as_frames(core, make.directed(core))
        first = next(directed)
        yield run_all(runs.check, chain([first], directed, make.given(core, vectors)), status)
        yield run_all(runs.check, make.as_frames(core, make.random(core, random, seed)), status)
        yield runs.check_counters()
        image.check("after the runs")
        runs.check(first)
        runs.check_counters()
        yield "the same output, and the image is unchanged"

    climbed = climb_rungs(SDRAM_RUNGS, port, baud, details, status)
    climbed = replace(climbed, unchecked=on_the_host(graph, core))
    return replace(climbed, mismatch=runs.mismatch, vectors=runs.passed) if runs else climbed


def description_at(path: str, baud: int) -> Description:
    with closing(Port(path, baud)) as port:
        link = Link(port)
        return description_of(link, contact.greet(link))


def description_of(link: Link, version: int) -> Description:
    found = contact.identity_of(link, version)
    if not found.is_programmable:
        raise BoardError(
            f"the board holds {printable(found.name)}, with no external memory", contact.REBUILD
        )
    description = Description.from_bytes(link.read(DESCRIPTION, 0, DESCRIPTION.words))
    if not (description and description.identity.matches(found)):
        raise BoardError(
            f"the board holds a stale bitstream of {printable(found.name)}: "
            "it was built by another bittrue",
            contact.REBUILD,
        )
    return description


def compile_for_board(description: Description, core: Graph) -> Compiled:
    try:
        description.check_room(compiled := compile_for(description.core, Schedule(core)))
    except InputError as error:
        raise BoardError(str(error), contact.REBUILD) from None
    return compiled


def _check_registers(board: ProgrammableLink) -> None:
    for register, expected in (
        (Register.MAGIC, abi.CORE_MAGIC),
        (Register.FORMAT, abi.FORMAT),
        (Register.CORE, board.description.core.id),
    ):
        if (got := board.read_register(register)) != expected:
            raise BoardError(
                f"the core's register {register.name} reads {got:#x}, not {expected:#x}", LOGIC
            )
