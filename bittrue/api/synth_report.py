"""The report of `bittrue synth`: an FPGA design's size and speed, as an object, text and JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from bittrue.base.text import JSON_FORMAT, counted, printable, table
from bittrue.rtlgen.synth.nextpnr import CriticalPath
from bittrue.rtlgen.synth.parts import PARTS


@dataclass(frozen=True)
class OnBoard:
    """The part of the report that only a build for a board has."""

    name: str
    baud: int
    notes: Sequence[str]
    placements: int = 0  # how many seeds were tried
    bitstream: str | None = None  # only if it was routed and met timing
    slower_mhz: float | None = None  # after a miss, the board's fastest clock safely below Fmax
    load_command: str | None = None
    overwrites_flash: bool = False  # whether the load command does
    regress_command: str | None = None  # None if the target is a Python object

    def lines(self) -> Iterator[str]:
        yield from (f"note: {note}" for note in self.notes)
        if self.bitstream:
            yield f"bitstream: {self.bitstream}"
        elif self.placements:
            tries, slower = counted(self.placements, "placement"), self.slower_mhz
            remedy = f"use --mhz {slower:g}" if slower else "lower --baud and --mhz"
            yield f"no bitstream, as {tries} missed timing: {remedy}"
        if self.load_command:
            effect = ", which overwrites the board's flash" if self.overwrites_flash else ""
            yield f"load it{effect}:  {self.load_command}"
        if self.regress_command:
            yield f"check it: {self.regress_command}"


@dataclass(frozen=True)
class SynthReport:
    """A design's resources and timing.

    If the design was not routed, the timing fields are None and the counts are Yosys's.
    """

    target: str
    part: str
    lanes: int | None  # None for a DUT
    lut: int
    ff: int
    dsp: int
    bram: int
    cells: Mapping[str, int]  # Yosys's, by type
    cycles: int  # of one inference, by the cycle model; for a DUT, as simulated
    fmax_mhz: float | None
    goal_mhz: float | None
    critical_path: CriticalPath | None
    host: Sequence[str]  # the layers that are not in the design
    caveats: Sequence[str]
    tools: Mapping[str, str]  # each tool's version
    logs: Sequence[str]
    spram: int = 0
    board: OnBoard | None = None
    notes: Sequence[str] = ()

    @property
    def met_goal(self) -> bool | None:
        return self.fmax_mhz >= self.goal_mhz if self.fmax_mhz and self.goal_mhz else None

    @property
    def inference_us(self) -> float | None:
        """One inference's time: at the board's clock if timing was met, or else at Fmax."""
        mhz = self.goal_mhz if self.board and self.met_goal else self.fmax_mhz
        return self.cycles / mhz if mhz else None

    def to_json(self) -> dict[str, Any]:
        derived = {"met_goal": self.met_goal, "inference_us": self.inference_us}
        return {"format": JSON_FORMAT, **asdict(self), **derived}

    def __str__(self) -> str:
        stage = "placed and routed" if self.fmax_mhz else "Yosys's cell counts, not routed"
        what = "your own design" if self.lanes is None else counted(self.lanes, "lane")
        place = f"{self.board.name} ({self.part})" if self.board else self.part
        lines = [
            f"{self.target} on {place}: {what}, {stage}",
            *table(list(self._resources()), "<>+>"),
            *self._timing(),
            *([f"on the host, not counted: {', '.join(self.host)}"] if self.host else []),
            *(f"note: {note}" for note in self.notes),
            *(f"caveat: {caveat}" for caveat in self.caveats),
            *(f"log: {log}" for log in self.logs),
            *(self.board.lines() if self.board else ()),
        ]
        return "\n".join(map(printable, lines))

    def _resources(self) -> Iterator[list[str]]:
        part = PARTS[self.part]
        for resource, name in part.resources.items():
            used, most = getattr(self, resource), part.capacity.get(resource)
            yield [
                name,
                f"{used:,}",
                *((f"of {most:,}", f"{used / most:.0%}") if most else ("", "")),
            ]

    def _timing(self) -> Iterator[str]:
        cycles = f"one inference: {counted(self.cycles, 'cycle')}"
        if not (path := self.critical_path):
            yield cycles
            return
        verdict = "meets" if self.met_goal else "MISSES"
        goal = f"the {'clock' if self.board else 'goal'} of {self.goal_mhz:g} MHz"
        yield f"Fmax: {self.fmax_mhz:.2f} MHz, which {verdict} {goal}"
        yield f"critical path: {path.logic_ns:.2f} ns of logic, {path.routing_ns:.2f} ns of routing"
        yield f"  from {path.start}"
        yield f"  to   {path.end}"
        speed = f"{self.goal_mhz:g} MHz" if self.board and self.met_goal else "Fmax"
        yield f"{cycles}, {self.inference_us:,.1f} us at {speed}"
