"""What a model's RTL costs on an FPGA and how fast it runs, as an object, as text and as JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from bittrue import files
from bittrue.backends import refusal
from bittrue.errors import InputError
from bittrue.golden.edges import split_at_edges
from bittrue.golden.targets import Target, load
from bittrue.progress import showing
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import read_options
from bittrue.rtlgen.synth import nextpnr, yosys, yowasp
from bittrue.rtlgen.synth.nextpnr import CriticalPath
from bittrue.rtlgen.synth.parts import DEFAULT_PART, PARTS, Part, find_part, usage
from bittrue.text import JSON_FORMAT, counted, printable, table

MHZ_RANGE = (1, 1000)


@dataclass(frozen=True)
class SynthReport:
    """The timing fields are None, and the counts are Yosys's, if the design was not routed."""

    target: str
    part: str
    lanes: int
    lut: int
    ff: int
    dsp: int
    bram: int
    cells: Mapping[str, int]  # Yosys's, by type
    cycles: int  # of one inference, by the cycle model
    fmax_mhz: float | None
    goal_mhz: float | None
    critical_path: CriticalPath | None
    host: Sequence[str]  # the layers that are not in the design
    caveats: Sequence[str]
    tools: Mapping[str, str]  # their versions
    logs: Sequence[str]

    @property
    def met_goal(self) -> bool | None:
        return self.fmax_mhz >= self.goal_mhz if self.fmax_mhz and self.goal_mhz else None

    @property
    def inference_us(self) -> float | None:
        return self.cycles / self.fmax_mhz if self.fmax_mhz else None

    def to_json(self) -> dict[str, Any]:
        derived = {"met_goal": self.met_goal, "inference_us": self.inference_us}
        return {"format": JSON_FORMAT, **asdict(self), **derived}

    def __str__(self) -> str:
        stage = "placed and routed" if self.fmax_mhz else "Yosys's cell counts, not routed"
        lines = [
            f"{self.target} on {self.part}: {counted(self.lanes, 'lane')}, {stage}",
            *table(list(self._resources()), "<>+>"),
            *self._timing(),
            *([f"on the host, not counted: {', '.join(self.host)}"] if self.host else []),
            *(f"caveat: {caveat}" for caveat in self.caveats),
            *(f"log: {log}" for log in self.logs),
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
        yield f"Fmax: {self.fmax_mhz:.2f} MHz, which {verdict} the goal of {self.goal_mhz:g} MHz"
        yield f"critical path: {path.logic_ns:.2f} ns of logic, {path.routing_ns:.2f} ns of routing"
        yield f"  from {path.start}"
        yield f"  to   {path.end}"
        yield f"{cycles}, {self.inference_us:,.1f} us at Fmax"


def synthesize(
    target: Target,
    part: str = DEFAULT_PART,
    *,
    layer: int | None = None,
    match: str | None = None,
    lanes: int | None = None,
    options: Mapping[str, object] | None = None,
    mhz: float | None = None,
    route: bool = True,
    out: files.PathLike | None = None,
    progress: bool = False,
) -> SynthReport:
    """Synthesises, places and routes the RTL of `target`, aiming for a clock of `mhz`.

    A design that does not fit raises InputError. Without `route` it stops at Yosys's counts,
    whether they fit or not. `out` gets the design, Yosys's script and netlist, and the logs.
    """
    chosen, rtl_options = find_part(part), read_options(lanes, options)
    goal = _goal(chosen, mhz, route)
    router = chosen.family.router if goal else None
    tools = {tool: yowasp.version(tool) for tool in ("yosys", router) if tool}
    with showing(progress) as status:
        graph = load(target, layer, match)
        if reason := refusal("rtl", graph):
            raise InputError(reason)
        pieces = split_at_edges(graph, host_softmax=True)
        if pieces.core is None:
            layers = ", ".join(map(str, graph.nodes))
            raise InputError(f"there is nothing to build, as the host would run it all: {layers}")
        status("generating")
        design = generate(pieces.core, rtl_options)
        mapped = yosys.map_design(design, chosen.family, status)
        logs = [_keep(mapped.folder, out) / yosys.LOG]
        routed = nextpnr.place_and_route(mapped, chosen, goal, status) if goal else None
        logs += [_keep(routed.folder, out) / nextpnr.LOG] if routed else []
    assert design.cycles is not None
    return SynthReport(
        target=graph.name if layer is None else f"{graph.name}, layer {layer}",
        part=chosen.name,
        lanes=rtl_options.multipliers,
        **(routed.used if routed else usage(mapped.cells, chosen.family.mapped)),
        cells=mapped.cells,
        cycles=design.cycles,
        fmax_mhz=routed.fmax_mhz if routed else None,
        goal_mhz=goal,
        critical_path=routed.critical_path if routed else None,
        host=[str(node) for node in (*pieces.before, *pieces.after)],
        caveats=chosen.family.caveats if routed else (),
        tools=tools,
        logs=[str(log) for log in logs],
    )


def _goal(part: Part, mhz: object, route: bool) -> float | None:
    """None if the design is not to be routed."""
    if mhz is None:
        return part.mhz if route else None
    if not (route and part.family.router):
        raise InputError(f"a clock goal needs routing, and this run on {part.name} ends with Yosys")
    lowest, highest = MHZ_RANGE
    if not (isinstance(mhz, Real) and lowest <= float(mhz) <= highest):
        raise InputError(f"mhz must be a number from {lowest} to {highest}, not {mhz!r}")
    return float(mhz)


def _keep(folder: Path, out: files.PathLike | None) -> Path:
    """Copies a step's files to `out`, if there is one, and says where they now are."""
    if out is None:
        return folder
    for path in folder.rglob("[!.]*"):
        if path.is_file():
            files.write(Path(out, path.relative_to(folder)), path.read_bytes())
    return Path(out)
