"""Holding the golden model to the runtime that it claims to match."""

import os
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

from bittrue.base.progress import Status
from bittrue.check.compare import Mismatch, compare_node
from bittrue.check.result import BackendResult, Difference
from bittrue.check.runtimes import RuntimeRun
from bittrue.errors import BittrueError, InputError
from bittrue.golden import reference
from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.importers.load import RUNTIMES, Target


def model_file(target: Target, layer: int | None) -> Path:
    if layer is None and isinstance(target, str | os.PathLike):
        path = Path(target)
        if path.suffix.lower() in RUNTIMES:
            return path
    raise InputError("a runtime can run only a whole .tflite or .onnx file")


def check(path: Path, graph: Graph, golden: Tensors, status: Status) -> BackendResult:
    started = time.perf_counter()
    runtime = import_module(f"bittrue.check.runtimes{path.suffix.lower()}")
    inputs = {graph.stored[t].key: graph.stored[t].outward(golden[t]) for t in graph.inputs}
    count = len(golden[graph.inputs[0]])
    runs: list[RuntimeRun] = []
    try:
        for n in range(count):
            status(f"{graph.match}: sample {n + 1} of {count}")
            runs.append(runtime.run(path, graph.match, {k: x[n, ...] for k, x in inputs.items()}))
    except BittrueError as error:
        return BackendResult(time.perf_counter() - started, error=error)
    exposed = _exposed(graph, runs)
    mismatch, differences = _compare(graph, golden, exposed)
    return BackendResult(
        time.perf_counter() - started,
        compared=sum(tensor.size for tensor in exposed.values()),
        mismatch=mismatch,
        version=runs[0].version,
        differences=differences,
        notes=list(dict.fromkeys(note for run in runs for note in run.notes)),
    )


def _exposed(graph: Graph, runs: Sequence[RuntimeRun]) -> Tensors:
    stored = {n.output: graph.stored[n.output] for n in graph.nodes if n.output in graph.stored}
    return {
        tensor: form.inward(np.stack([run.tensors[form.key] for run in runs]), graph.shapes[tensor])
        for tensor, form in stored.items()
        if form.key in runs[0].tensors
    }


def _compare(
    graph: Graph, golden: Tensors, exposed: Tensors
) -> tuple[Mismatch | None, list[Difference]]:
    """Each layer starts from the runtime's own tensors, so one caveat excuses no later layer."""
    mismatch: Mismatch | None = None
    differences = []
    hidden: dict[int, Node] = {}  # tensors that the runtime does not show, after a caveat
    count = len(golden[graph.inputs[0]])

    def step(node: Node, operands: Sequence[Tensor]) -> Tensor:
        nonlocal mismatch
        ours = reference.evaluate_node(node, operands, count)
        ours = ours.reshape(golden[node.output].shape)
        inherited = next((hidden[tensor] for tensor in node.inputs if tensor in hidden), None)
        excuse = node if node.caveat else inherited
        if (theirs := exposed.get(node.output)) is None:
            hidden.update({node.output: excuse} if excuse else {})
            return ours
        if excuse:
            gaps = np.abs(theirs.astype(np.float64) - ours)
            measured = int(np.count_nonzero(gaps)), gaps.size, float(gaps.max())
            differences.append(Difference(excuse.index, excuse.layer.kind, *measured))
        elif not mismatch:
            local = {**dict(zip(node.inputs, operands, strict=True)), node.output: ours}
            mismatch = compare_node(graph, node, local, theirs)
        return theirs

    graph.propagate(golden, step)
    return mismatch, differences
