"""Generating a model for its backends, running each, and holding it to the golden model."""

import os
import shlex
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bittrue import backends, files, stimulus
from bittrue.backends import Settings
from bittrue.compare import compare_node, first_mismatch
from bittrue.errors import BittrueError, InputError
from bittrue.golden.graph import Graph, Tensors
from bittrue.golden.layers import WeightedLayer
from bittrue.golden.targets import Target, load
from bittrue.report import BackendResult, Report
from bittrue.stimulus import Samples

WAVES = "waves.fst"


def simulate(
    target: Target,
    backend: str | Sequence[str] = "all",
    *,
    input: Samples | None = None,
    expect: Samples | None = None,
    seed: int = Settings.seed,
    layer: int | None = None,
    lanes: int = Settings.lanes,
    arch: str = Settings.arch,
    waves: bool = False,
    out: files.PathLike | None = None,
) -> Report:
    """Runs `target` on each backend and compares every tensor with the golden model's.

    Bad arguments raise InputError; whatever goes wrong in a backend is in the report. With `out`,
    each backend's files are kept in a folder of its name there.
    """
    names = backends.select(backend)
    if waves and (out is None or "rtl" not in names):
        raise InputError("waves need the rtl backend and an output folder")
    settings = Settings(lanes, arch, seed, Path(out or "", "rtl", WAVES) if waves else None)
    graph = load(target, layer)
    golden = stimulus.golden_tensors(graph, input, seed)
    options = {"input": input, "layer": layer} | {
        option: value
        for option, value in {"seed": seed, "lanes": lanes, "arch": arch}.items()
        if value != getattr(Settings, option) or option == "seed"
    }

    expectation = None
    if expect is not None:
        replay = _command(target, {"backend": "golden", **options, "expect": expect})
        expectation = replace(_check_expectation(graph, golden, expect), replay=replay)
    results, outputs = {}, {"golden": _output(graph, golden)}
    for name in names:
        folder = None if out is None else Path(out, name)
        result, tensors = _check_backend(name, graph, golden, settings, folder)
        results[name] = replace(result, replay=_command(target, {"backend": name, **options}))
        if tensors:
            outputs[name] = _output(graph, tensors)
    layers = [node.layer for node in graph.nodes]
    return Report(
        target=graph.name if layer is None else f"{graph.name}, layer {layer}",
        layers=len(layers),
        samples=len(golden[graph.inputs[0]]),
        macs=graph.macs,
        rounding=sorted({each.requant.rule for each in layers if isinstance(each, WeightedLayer)}),
        backends=results,
        expect=expectation,
        warnings=stimulus.warnings(graph, golden),
        outputs=outputs,
    )


def generate(
    target: Target,
    backend: str,
    out: files.PathLike,
    *,
    input: Samples | None = None,
    seed: int = Settings.seed,
    layer: int | None = None,
    lanes: int = Settings.lanes,
    arch: str = Settings.arch,
) -> list[Path]:
    """Writes one backend's files for `target` into `out`, and returns their paths."""
    names, settings = backends.select(backend), Settings(lanes, arch, seed)
    if len(names) != 1:
        raise InputError(f"name one backend of {', '.join(backends.BACKENDS)}, not {backend!r}")
    graph = load(target, layer)
    golden = stimulus.golden_tensors(graph, input, seed)
    return files.write_all(Path(out), backends.create(names[0], graph, settings).files(golden))


def _check_backend(
    name: str, graph: Graph, golden: Tensors, settings: Settings, folder: Path | None
) -> tuple[BackendResult, Tensors]:
    started = time.perf_counter()
    try:
        backend = backends.create(name, graph, settings)
        contents = backend.files(golden) if folder else {}
    except BittrueError as error:
        return BackendResult(time.perf_counter() - started, error=error), {}
    if folder:
        files.write_all(folder, contents)  # a bad folder is no fault of the backend's
        (folder / WAVES).unlink(missing_ok=True)  # an earlier run's would mislead
    try:
        execution = backend.run(golden)
    except BittrueError as error:
        return BackendResult(time.perf_counter() - started, error=error, folder=folder), {}
    result = BackendResult(
        time.perf_counter() - started,
        compared=sum(golden[node.output].size for node in graph.nodes),
        cycles=execution.cycles,
        instructions=execution.instructions,
        mismatch=first_mismatch(graph, golden, execution.tensors),
        folder=folder,
    )
    return result, execution.tensors


def _check_expectation(graph: Graph, golden: Tensors, expect: Samples) -> BackendResult:
    started = time.perf_counter()
    (last,) = (node for node in graph.nodes if node.output in graph.outputs)
    expected = stimulus.read_samples(expect, "output", graph.shapes[last.output])
    if len(expected) != len(golden[last.output]):
        raise InputError(
            "the expected output and the input must hold as many samples, "
            f"not {len(expected)} and {len(golden[last.output])}"
        )
    mismatch = compare_node(last, golden, expected)
    return BackendResult(time.perf_counter() - started, expected.size, mismatch=mismatch)


def _output(graph: Graph, tensors: Tensors) -> NDArray[np.int8]:
    """The model's output, with the samples stacked on its batch axis."""
    (output,) = graph.outputs
    return tensors[output].reshape(-1, *graph.shapes[output][1:])


def _command(target: Target, options: Mapping[str, object]) -> str | None:
    """The shell command that repeats a run, unless the run used objects that no file holds."""
    beside_python = Path(sys.executable).with_name("bittrue")
    reachable = shutil.which("bittrue") or not beside_python.exists()
    words: list[object] = ["bittrue" if reachable else beside_python, "sim", target]
    for option, value in options.items():
        if value is not None:
            words += [f"--{option}", value]
    if not all(isinstance(word, str | int | os.PathLike) for word in words):
        return None
    return shlex.join(map(str, words))
