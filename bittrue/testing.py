"""Helpers for users' own pytest and cocotb tests. docs/own-design.md has examples."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.backends.dut import weight_images
from bittrue.backends.dut_target import Sources, graph_for, read_dut, read_target
from bittrue.base import files, output_folder
from bittrue.check import expectation, stimulus
from bittrue.check.chunks import over_chunks
from bittrue.check.dut import DutCheck, given_stimulus
from bittrue.check.result import BackendResult
from bittrue.check.stimulus import Stimulus
from bittrue.golden import arrays
from bittrue.golden.arrays import Samples
from bittrue.golden.graph import Tensors
from bittrue.golden.importers.load import Target, load

__all__ = ["Bench", "Scoreboard", "drive", "write_images"]

_LATER_EFFORT = 0.01  # the fraction of the stress scenarios for each check after the first


class Scoreboard:
    """The golden model of a target, in the model's own layout and types."""

    def __init__(self, target: Target) -> None:
        self._graph = load(target)

    def expected(self, input: Samples) -> Any:
        """Return the golden model's output, or a dict of outputs if there are several."""
        golden = stimulus.golden_tensors(self._graph, input, 0)
        outputs = arrays.outputs(self._graph, golden, "output")
        return outputs.get("output", outputs)

    def check(self, input: Samples, output: Samples) -> BackendResult:
        """Raises AssertionError, with the first wrong value and a diagnosis, if any is wrong."""
        with (
            stimulus.opened(self._graph, input, 0) as samples,
            expectation.opened(self._graph, output, samples.count) as expected,
        ):
            return _passed(samples, expected.check)


class Bench:
    """A context manager for one live simulation of your RTL, under the checks of `sim --dut`."""

    def __init__(
        self,
        target: Target,
        dut: Sources,
        top: str | None = None,
        *,
        seed: int = 0,
        max_cycles: int | None = None,
        simulator: str | None = None,
    ) -> None:
        model, design = (
            read_target(target, None, None),
            read_dut(target, dut, top, max_cycles, simulator),
        )
        self._check = DutCheck(graph_for(model, design), design, seed)
        self._effort = 1.0

    def __enter__(self) -> Self:
        self._check.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._check.__exit__()

    def check(self, input: Samples) -> BackendResult:
        """Raises AssertionError for a wrong value, and ExecutionError for a broken protocol."""
        with given_stimulus(self._check.graph, input, 0) as samples:
            return _passed(samples, self._run)

    def _run(self, golden: Tensors, _: int) -> BackendResult:
        effort, self._effort = self._effort, _LATER_EFFORT
        return self._check.run(golden, effort)


def _passed(samples: Stimulus, check: Callable[[Tensors, int], BackendResult]) -> BackendResult:
    result = over_chunks(samples, check)
    if not result.passed:
        raise result.error or AssertionError(str(result.mismatch))
    return result


def write_images(target: Target, folder: files.PathLike) -> list[Path]:
    """Write the weights/*.mem images that `sim --dut` provides to a design."""
    images = weight_images(load(target))
    contents = {name: text.encode() for name, text in images.items()}
    return output_folder.write(Path(folder), "images", contents)


async def drive(
    dut: Any, input: ArrayLike, shape: tuple[int, ...], *, max_cycles: int = 1_000_000, **names: str
) -> NDArray[np.int8]:
    """From a cocotb test, runs one sample through the memory ports, for an output of `shape`.

    You start the clock and do the reset. `names` maps ports, as in `x_addr="in_addr"`.
    """
    from cocotb.triggers import RisingEdge

    def port(key: str) -> Any:
        return getattr(dut, names.get(key, key))

    values = np.asarray(input).astype(np.uint8).ravel().tolist()
    output, written = np.zeros(shape, np.uint8), np.zeros(shape, bool)
    edge, finished = RisingEdge(port("clk")), False
    port("start").value = 1
    for _ in range(max_cycles):
        await edge
        address = port("x_addr").value
        if address.is_resolvable and int(address) < len(values):
            port("x_dout").value = values[int(address)]
        if port("y_we").value == 1:
            place = int(port("y_addr").value)
            if place >= output.size:
                raise AssertionError(f"wrote y[{place}], outside the {output.size} output bytes")
            output.flat[place], written.flat[place] = int(port("y_din").value), True
        if port("done").value == 1:
            port("start").value, finished = 0, True
        elif finished:
            break
    else:
        raise AssertionError(f"done did not rise and fall within {max_cycles:,} cycles")
    if not written.all():
        raise AssertionError(f"never wrote y[{written.argmin()}]")
    return output.view(np.int8)
