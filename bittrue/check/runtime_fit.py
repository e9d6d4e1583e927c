"""When the expected outputs do not match, find a runtime whose rounding rules would give them."""

from collections.abc import Callable, Iterator
from functools import partial

from bittrue.base.text import either
from bittrue.check.runtimes import saturation
from bittrue.check.stimulus import Stimulus
from bittrue.golden import reference
from bittrue.golden.graph import Tensors
from bittrue.golden.importers import load

# How many expected values differ from a chunk's tensors, given the number of its first sample.
Misses = Callable[[Tensors, int], int]


def explain(samples: Stimulus, misses: Misses) -> list[str]:
    """Return notes for a run whose golden tensors differ from the expected ones."""

    def by_chunk(evaluate: Callable[[Tensors], Tensors]) -> Iterator[int]:
        return (misses(evaluate(inputs), start) for start, inputs in samples.inputs())

    graph = samples.graph
    if graph.match == "onnxruntime":
        cause = f"{saturation.FAULT}. Record them with {saturation.CURES[0]}=1"
        if not (left := sum(by_chunk(partial(saturation.evaluate_graph, graph)))):
            return [f"every expected value is that of a default session on AVX2: {cause}"]
        if 2 * left < sum(by_chunk(partial(reference.evaluate_graph, graph))):
            return [f"they may come from a default session on AVX2: {cause}"]
    others = load.other_matches(graph)
    notes = [
        f"every expected value is that of {load.KERNELS[match]}: use --match {match}"
        for match, other in others.items()
        if not any(by_chunk(partial(reference.evaluate_graph, other)))
    ]
    if graph.match and others and not notes:
        return [f"nor are they what --match {either(tuple(others))} gives"]
    return notes
