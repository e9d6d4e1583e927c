"""Turn the arguments that say where the RTL comes from into one source."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bittrue.backends.base import Folder, Generated, Netlist, RtlSource, Settings
from bittrue.base.files import PathLike
from bittrue.check.stimulus import Stimulus, opened
from bittrue.errors import InputError
from bittrue.golden.arrays import Samples
from bittrue.golden.graph import Graph
from bittrue.golden.importers.load import Target
from bittrue.rtlgen.synth.parts import netlist_part


@dataclass(frozen=True)
class RtlChoice:
    """The arguments that choose among generated RTL, an edited folder, a netlist and a DUT."""

    netlist: bool
    part: str | None
    rtl: PathLike | None
    dut: PathLike | Sequence[PathLike] | None
    top: str | None
    max_cycles: int | None
    simulator: str | None

    @property
    def is_dut(self) -> bool:
        return (self.dut, self.top, self.max_cycles) != (None, None, None)

    @property
    def other_simulator(self) -> str | None:
        """The simulator for generated RTL, or None for Verilator."""
        if self.simulator is None or self.is_dut:
            return None
        from bittrue.tb.dut.launch import other_simulator

        return other_simulator(self.simulator)

    def dut_graph(
        self,
        target: Target,
        layer: int | None,
        match: str | None,
        source: RtlSource,
        others: Sequence[str],
    ) -> Graph:
        """Return the graph that the DUT must compute.

        `others` names the other backends that run it.
        """
        from bittrue.backends.dut_target import block_of, graph_for, read_target

        assert not isinstance(source, Generated | Folder | Netlist)
        graph = graph_for(read_target(target, layer, match), source)
        if block_of(graph) and others:
            raise InputError(f"{others[0]} takes no operands at run time, and gives no raw sums")
        return graph

    @contextmanager
    def stimulus(
        self,
        graph: Graph,
        given: Samples | None,
        seed: int,
        may_direct: bool,
        reset_every: int | None,
    ) -> Iterator[tuple[Stimulus, list[str]]]:
        """Open the samples. A DUT that is given none gets directed ones, each with a label."""
        if self.is_dut:
            from bittrue.check.dut import directed_stimulus, given_stimulus

            if given is None and may_direct:
                yield directed_stimulus(graph, seed)
                return
        with (
            given_stimulus(graph, given, seed)
            if self.is_dut
            else opened(graph, given, seed, reset_every)
        ) as samples:
            yield samples, []

    def resolve(
        self, target: Target, backends: Sequence[str], settings: Settings, has_options: bool
    ) -> tuple[RtlSource, dict[str, object]]:
        """Return the RTL's source, and the command-line flags that a replay needs to choose it."""
        if "rtl" not in backends and (self.netlist or self.rtl is not None):
            what = "a netlist" if self.netlist else "an RTL folder"
            raise InputError(f"{what} needs the rtl backend")
        if "rtl" not in backends and self.simulator is not None:
            raise InputError("--simulator needs the rtl backend")
        part, source = netlist_part(self.netlist, self.part), settings.source
        flags: dict[str, object] = {"netlist": self.netlist, "part": self.part, "rtl": self.rtl}
        flags["simulator"] = self.simulator
        if self.is_dut:
            from bittrue.backends.dut_target import read_dut, source_paths

            if has_options or self.rtl is not None:
                raise InputError("--lanes, --option and --rtl do not apply to --dut")
            dut = read_dut(target, self.dut, self.top, self.max_cycles, self.simulator)
            own = {"dut": source_paths(self.dut), "top": dut.top, "max-cycles": self.max_cycles}
            return replace(dut, netlist=part), own | flags
        if self.rtl is not None:
            if has_options:
                raise InputError(
                    f"{self.rtl} keeps the lanes and options that it was generated with"
                )
            if not Path(self.rtl).is_dir():
                raise InputError(f"{Path(self.rtl)} is not a folder")
            source = Folder(Path(self.rtl))
        assert isinstance(source, Generated | Folder)
        return Netlist(source, part) if part else source, flags
