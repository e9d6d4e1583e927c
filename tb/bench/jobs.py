"""The base of every bench: run a job, and turn any failure into a report."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from bittrue.tb.messages import DesignError, FailedAssertionError, Fault, Run


class JobRunner(ABC):
    def __init__(self, reset: Callable[[], Awaitable[None]], stage: str) -> None:
        self._recover = reset
        self._stage = stage  # ends the sentence that reports a fault

    async def run(self) -> list[Run] | Fault:
        try:
            return await self._run_job()
        except DesignError as error:
            fault = Fault(str(error), self._stage)
        except FailedAssertionError:
            fault = Fault(None, self._stage)
        with contextlib.suppress(FailedAssertionError):  # or the next job would get the blame
            await self._recover()
        return fault

    @abstractmethod
    async def _run_job(self) -> list[Run]: ...
