"""Holding the golden model to arrays that the user recorded."""

import time

import numpy as np

from bittrue.base.text import counted
from bittrue.check.compare import Mismatch, compare_node
from bittrue.check.result import BackendResult
from bittrue.errors import InputError
from bittrue.golden import arrays
from bittrue.golden.arrays import Samples
from bittrue.golden.graph import Graph, Tensors

_RECORDED = "tensor_"  # and then what the runtime calls it


def check(graph: Graph, golden: Tensors, expect: Samples) -> BackendResult:
    """The outputs cover every sample. Recorded tensors may cover only the first few."""
    started, count = time.perf_counter(), len(golden[graph.inputs[0]])
    known = {f"{_RECORDED}{graph.as_stored(tensor).key}": tensor for tensor in graph.shapes}
    with arrays.opened(expect, "output") as named:
        recorded = arrays.take(graph, named, {k: t for k, t in known.items() if k in named})
        keys = arrays.keys("output", graph.outputs)
        optional = recorded.keys() - graph.inputs and not any(k.startswith("output") for k in named)
        outputs = {} if optional else arrays.take(graph, named, keys)
        _check_same_run(graph, golden, outputs, recorded, count)
        strays = [key for key in named if key.startswith(_RECORDED) and key not in known]

    compared = 0
    mismatch: Mismatch | None = None
    for node in graph.nodes:
        found = [each[node.output] for each in (outputs, recorded) if node.output in each]
        compared += max((array.size for array in found), default=0)
        for array in found:
            first = {tensor: golden[tensor][: len(array)] for tensor in (*node.inputs, node.output)}
            mismatch = mismatch or compare_node(graph, node, first, array)
    notes = []
    if strays:
        notes.append(f"no layer writes {counted(len(strays), 'array')}, such as {strays[0]!r}")
    return BackendResult(time.perf_counter() - started, compared, mismatch=mismatch, notes=notes)


def _check_same_run(
    graph: Graph, golden: Tensors, outputs: Tensors, recorded: Tensors, count: int
) -> None:
    wrong = [len(y) for y in outputs.values() if len(y) != count]
    if wrong := wrong or [len(y) for y in recorded.values() if len(y) > count]:
        raise InputError(
            "the expected output and the input must hold as many samples, "
            f"not {wrong[0]} and {count}"
        )
    for tensor in recorded.keys() & graph.inputs:
        if not np.array_equal(
            recorded[tensor], golden[tensor][: len(recorded[tensor])], equal_nan=True
        ):
            raise InputError("its tensors were recorded for another input than this run's")
