"""Any other protocol, driven by the user's own cocotb coroutine."""

import runpy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bittrue.errors import InputError
from bittrue.tb.interfaces.base import FOREVER, Binder, Interface, Keys, Sample, listed
from bittrue.tb.messages import DesignError


class CoroutineKeys(Keys, frozen=True, kw_only=True):
    carries: str | list[str]
    file: str
    function: str = "run"


class Coroutine(Interface):
    """`await function(dut, inputs)` runs one sample, and returns its outputs by name."""

    title = "your own coroutine"
    keys = CoroutineKeys

    def __init__(self, keys: CoroutineKeys, binder: Binder) -> None:
        self._shapes = binder.leave_the_rest(listed(keys.carries))
        self._outputs = [name for name in self._shapes if binder.is_output(name)]
        self._keys = keys
        self._task: Any = None
        self._function: Any = None

    def reset(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = None
        for handle in self.bench.top._free_inputs:
            handle.value = 0

    def edge(self) -> int:
        return 1 if self._task else FOREVER

    async def start(self, samples: Sequence[Sample]) -> None:
        import cocotb

        shapes = self._shapes.items()
        inputs = {n: samples[0][n].reshape(shape) for n, shape in shapes if n not in self._outputs}
        self._task = cocotb.start_soon(self._guarded(inputs))

    async def _guarded(self, inputs: Sample) -> object:
        """Run the coroutine, and return its exception, which would otherwise end the simulation."""
        try:
            self._function = self._function or runpy.run_path(self._keys.file)[self._keys.function]
            return await self._function(self.bench.top, inputs)
        except Exception as error:
            return error

    async def finish(self) -> None:
        await self.bench.until(self._task.done, lambda: f"{self._keys.function} has not returned")

    async def collect(self) -> Sequence[Sample]:
        result, where = self._task.result(), f"{self._keys.function} in {self._keys.file}"
        self._task = None
        if isinstance(result, AssertionError):
            raise DesignError(f"failed a check of {where}: {result}")
        if isinstance(result, Exception):
            raise InputError(f"{where} raised {result!r}")
        sample = {}
        for name in self._outputs:
            try:
                values = np.asarray(
                    result[name] if isinstance(result, Mapping) else result, np.int64
                )
                sample[name] = values.reshape(self._shapes[name]).ravel()
            except (KeyError, TypeError, ValueError):
                raise InputError(
                    f"{where} must return {name}, as integers of shape {self._shapes[name]}"
                ) from None
        return [sample]
