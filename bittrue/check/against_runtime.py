"""Check the golden model against the runtime that it claims to match."""

import itertools
import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bittrue.base.progress import Status
from bittrue.check.compare import Mismatch, compare_node, gaps_between
from bittrue.check.result import BackendResult, DefaultGap, Difference, measured
from bittrue.check.runtimes import RuntimeRun, onnx, saturation, tflite
from bittrue.errors import BittrueError, InputError, ToolError
from bittrue.golden import reference
from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.importers.load import RUNTIMES, Cut, Target, cut_at

EachSample = Callable[[Callable[[Any], RuntimeRun]], list[RuntimeRun]]  # calls it with each input


def model_file(target: Target, layer: int | None) -> Cut:
    if layer is None and isinstance(target, str | os.PathLike):
        path = Path(target)
        if path.suffix.lower() in RUNTIMES:
            return Cut(path, *cut_at(target))
    raise InputError("a runtime can run only a whole .tflite or .onnx file")


def check(path: Cut, graph: Graph, golden: Tensors, status: Status) -> BackendResult:
    """Run the runtime as a user would, and with options only where the match needs them."""
    started, match = time.perf_counter(), str(graph.match)
    inputs = {graph.stored[t].key: graph.stored[t].outward(golden[t]) for t in graph.inputs}
    count = len(golden[graph.inputs[0]])
    frames = [{key: x[n, ...] for key, x in inputs.items()} for n in range(count)]

    def each_sample(run: Callable[[Any], RuntimeRun]) -> list[RuntimeRun]:
        runs = []
        for n, frame in enumerate(frames):
            status(f"{match}: sample {n + 1} of {count}")
            runs.append(run(frame))
        return runs

    try:
        if match == "onnxruntime":
            result = _check_onnx(path, graph, golden, each_sample)
        else:
            status(f"{match}: running")
            result = _compare(graph, golden, tflite.run(path, match, frames))
        if match == "litert":
            result = _with_litert_default(result, path, graph, golden, frames)
    except BittrueError as error:
        result = BackendResult(0, error=error)
    return replace(result, seconds=time.perf_counter() - started)


def _with_litert_default(
    result: BackendResult, path: Cut, graph: Graph, golden: Tensors, frames: Sequence[Any]
) -> BackendResult:
    try:
        runs = tflite.run(path, "default", frames)
    except ToolError as error:
        return replace(result, notes=[*result.notes, f"with its default options, {error}"])
    return replace(result, default_gap=_gap(graph, golden, runs, "--match xnnpack follows it"))


def _check_onnx(path: Cut, graph: Graph, golden: Tensors, each_sample: EachSample) -> BackendResult:
    """Compare with onnxruntime.

    Its known CPU fault excuses a difference only if the option that avoids the fault removes all of
    it.
    """
    run = partial(onnx.run, path, "onnxruntime")
    plain = each_sample(run)
    result = _compare(graph, golden, plain)
    if result.passed or not (graph.macs and onnx.saturates()):
        return result
    for option in (*saturation.CURES, onnx.UINT8_WEIGHTS):
        with suppress(ToolError):  # each stops some models from loading
            cured = _compare(graph, golden, each_sample(partial(run, option=option)))
            if cured.passed:
                gap = _gap(graph, golden, plain, f"{saturation.FAULT}. {onnx.remedy(option)}")
                return replace(cured, default_gap=replace(gap, is_fault=True))
    uncured = f"on this CPU, {saturation.FAULT}, but no session option removes this difference"
    return replace(result, notes=[*result.notes, uncured])


def _gap(graph: Graph, golden: Tensors, runs: Sequence[RuntimeRun], remedy: str) -> DefaultGap:
    theirs = _exposed(graph, runs)
    gaps = np.concatenate([gaps_between(golden[t], theirs[t]).ravel() for t in graph.outputs])
    return DefaultGap(runs[0].configuration, *measured(gaps), remedy, gaps.size // len(runs))


def _exposed(graph: Graph, runs: Sequence[RuntimeRun]) -> Tensors:
    stored = {n.output: graph.stored[n.output] for n in graph.nodes if n.output in graph.stored}
    for form in stored.values():
        if (theirs := runs[0].tensors.get(form.key)) is not None and theirs.size != math.prod(
            form.shape
        ):
            raise ToolError(
                f"{graph.match} cannot run the model: it gives tensor {form.key} the shape "
                f"{theirs.shape}, where {form.shape} is computed. Convert it with a fixed batch"
            )
    return {
        tensor: form.inward(np.stack([run.tensors[form.key] for run in runs]), graph.shapes[tensor])
        for tensor, form in stored.items()
        if form.key in runs[0].tensors
    }


def _carried(graph: Graph, golden: Tensors, exposed: Tensors) -> Tensors:
    """Return each frame's state, computed from the runtime's own tensors in earlier frames."""
    numbers = itertools.count()

    def run(sources: Tensors) -> Tensors:
        frame = next(numbers)

        def step(node: Node, operands: Sequence[Tensor]) -> Tensor:
            if node.output in exposed:
                return exposed[node.output][frame : frame + 1]
            return reference.evaluate_node(node, operands, 1)

        return graph.propagate(sources, step)

    return graph.over_frames(golden, run)


def _compare(graph: Graph, golden: Tensors, runs: Sequence[RuntimeRun]) -> BackendResult:
    """Compare each layer on the runtime's own inputs, so a caveat excuses no later layer."""
    mismatch: Mismatch | None = None
    exposed, differences = _exposed(graph, runs), []
    notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    # Tensors that the runtime does not show, after a caveat. Only clamps and moves read them.
    hidden: dict[int, Node] = {}

    def step(node: Node, operands: Sequence[Tensor]) -> Tensor:
        nonlocal mismatch
        ours = reference.evaluate_node(node, operands, len(runs))
        ours = ours.reshape(golden[node.output].shape)
        inherited = [hidden[tensor] for tensor in node.inputs if tensor in hidden]
        excuse = node if node.caveat else max(inherited, key=lambda n: n.bound, default=None)
        if (theirs := exposed.get(node.output)) is None:
            hidden.update({node.output: excuse} if excuse else {})
            return ours
        unexcused = theirs
        if excuse:
            gaps = gaps_between(ours, theirs)
            differences.append(Difference.of(excuse, gaps))
            unexcused = np.where(gaps <= excuse.bound, ours, theirs)
        if not mismatch:
            local = {**dict(zip(node.inputs, operands, strict=True)), node.output: ours}
            mismatch = compare_node(graph, node, local, unexcused)
            if mismatch and excuse:
                notes.append(f"{excuse} is past its caveat's bound of {excuse.bound:.3g}")
        return theirs

    graph.propagate(_carried(graph, golden, exposed) if graph.state else golden, step)
    return BackendResult(
        0,
        compared=sum(tensor.size for tensor in exposed.values()),
        mismatch=mismatch,
        version=runs[0].version,
        configuration=runs[0].configuration,
        differences=differences,
        notes=notes,
    )
