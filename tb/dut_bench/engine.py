"""The seam between the bench and a simulator."""

from abc import ABC, abstractmethod
from typing import Any

from bittrue.tb.dut_bench.job import Harness
from bittrue.tb.interfaces.wires import WritePort

ZEROS, ONES, RANDOM = range(3)  # what registers hold at power-up, as Verilator numbers it


class Engine(ABC):
    """Clocks a design whose ports are `harness.wires`, and serves its read ports."""

    two_state: bool  # it can power up again, from other values; otherwise X stands for them all
    cycle_cost: int  # of a cycle that the bench sleeps through, against the C++ loop's
    top: Any = None

    def __init__(self) -> None:
        self.coverage: dict[str, bool] = {}

    @abstractmethod
    def power_up(self, harness: Harness, state: int, seed: int, waves: str | None) -> None: ...

    @abstractmethod
    async def run(self, limit: int) -> int:
        """Run `limit` cycles, or to the first in which a watched output changes; say how many."""

    def defer(self, port: WritePort) -> None:  # noqa: B027 - it may wake the bench instead
        """Until the power goes, log the port's writes and do not wake for them."""

    def take_log(self) -> None:  # noqa: B027
        """Store the deferred writes of the last `run`, but for one in its last cycle."""

    def driven(self) -> int:
        """Return the inputs of the last cycle, with the read ports' data."""
        raise NotImplementedError

    def failures(self) -> int:
        """Count the assertions that have failed since the last call, if the simulator can."""
        return 0

    def power_down(self, final: bool) -> None:  # noqa: B027 - a simulator may do it as it exits
        """With `final`, run the design's final blocks."""
