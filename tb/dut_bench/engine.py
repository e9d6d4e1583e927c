"""The interface between the DUT bench and a simulator."""

from abc import ABC, abstractmethod
from typing import Any

from bittrue.tb.dut_bench.job import Harness
from bittrue.tb.interfaces.wires import WritePort

ZEROS, ONES, RANDOM = range(3)  # what registers hold at power-up, as Verilator numbers it


class Engine(ABC):
    """Clocks a design whose ports are `harness.wires`, and serves its read ports."""

    two_state: bool  # if so it can power up with other values; if not, X covers them all
    cycle_cost: int  # the cost of one cycle, in cycles of Verilator's C++ loop
    top: Any = None

    def __init__(self) -> None:
        self.coverage: dict[str, bool] = {}

    @abstractmethod
    def power_up(self, harness: Harness, state: int, seed: int, waves: str | None) -> None: ...

    @abstractmethod
    async def run(self, limit: int) -> int:
        """Run `limit` cycles, or until a watched output changes. Return the cycles run."""

    def defer(self, port: WritePort) -> None:  # noqa: B027 - it may wake the bench instead
        """Log this port's writes until power-down, without waking the bench for each."""

    def take_log(self) -> None:  # noqa: B027
        """Store the deferred writes of the last `run`, except one in its final cycle."""

    def driven(self) -> int:
        """Return the inputs of the last cycle, with the read ports' data."""
        raise NotImplementedError

    def failures(self) -> int:
        """Count the assertions that have failed since the last call, if the simulator can."""
        return 0

    def power_down(self, final: bool) -> None:  # noqa: B027 - a simulator may do it as it exits
        """With `final`, run the design's final blocks."""
