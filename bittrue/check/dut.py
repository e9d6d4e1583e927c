"""Check a user's design on input after input, in one live simulation."""

from dataclasses import replace
from typing import Self

from bittrue.backends.base import Settings
from bittrue.backends.dut import DutBackend
from bittrue.check.result import BackendResult
from bittrue.check.run import BackendCheck
from bittrue.check.verdict import NO_REMARKS, Verdict
from bittrue.golden.graph import Graph, Tensors
from bittrue.tb.dut.design import Dut
from bittrue.tb.simulator import Simulator


class DutCheck:
    """A context manager, which holds the simulator."""

    def __init__(self, graph: Graph, dut: Dut, seed: int) -> None:
        settings = Settings(seed=seed, source=dut, live=lambda _: self._simulator)
        self._checks = {
            stress: BackendCheck("rtl", graph, replace(settings, stress=stress))
            for stress in (True, False)
        }
        self.graph, self.dut, self.seed = graph, dut, seed
        self.remarks = NO_REMARKS  # of the runs so far
        self.hosted = self._checks[True].hosted
        assert isinstance(self.hosted.backend, DutBackend)
        self._simulator = Simulator(self.hosted.backend.design, seed=seed)

    def __enter__(self) -> Self:
        self._simulator.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._simulator.__exit__()

    def run(self, golden: Tensors, stress: bool = True) -> BackendResult:
        """Raise whatever keeps the design from being tried."""
        result = self._checks[stress].run(golden)
        if result.error and result.verdict is Verdict.ERROR:
            raise result.error
        self.remarks |= result.remarks
        return result
