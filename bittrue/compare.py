"""Finding where a backend's tensors first leave the golden model's."""

from dataclasses import dataclass

import numpy as np

from bittrue.golden import reference
from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.layers import WeightedLayer

_AXES = {2: ("batch", "channel"), 4: ("batch", "y", "x", "channel")}


@dataclass(frozen=True)
class Mismatch:
    """The first wrong element of the first layer that has one."""

    layer: int
    kind: str
    differing: int
    outputs: int
    sample: int
    index: tuple[int, ...]  # in the layer's output tensor
    got: int
    expected: int  # the golden model's value
    accumulator: int | None

    def __str__(self) -> str:
        axes = _AXES.get(len(self.index), ())
        named = [f"{axis}={at}" for axis, at in zip(axes, self.index, strict=False)]
        accumulator = "" if self.accumulator is None else f" (accumulator {self.accumulator})"
        return (
            f"layer {self.layer} ({self.kind}): {self.differing:,} of {self.outputs:,} outputs "
            f"differ from the golden model\n"
            f"  first in sample {self.sample} at [{', '.join(named or map(str, self.index))}]: "
            f"got {self.got}, golden {self.expected}{accumulator}"
        )


def first_mismatch(graph: Graph, golden: Tensors, got: Tensors) -> Mismatch | None:
    for node in graph.nodes:
        if mismatch := compare_node(node, golden, got[node.output]):
            return mismatch
    return None


def compare_node(node: Node, golden: Tensors, got: Tensor) -> Mismatch | None:
    expected = golden[node.output]
    assert got.shape == expected.shape
    wrong = got != expected
    if not wrong.any():
        return None
    sample, *index = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
    accumulator = None
    if isinstance(node.layer, WeightedLayer):
        x = reference.batched(node.layer, golden[node.inputs[0]][sample])
        accumulator = int(reference.accumulators(node.layer, x).flat[wrong[sample].argmax()])
    return Mismatch(
        layer=node.index,
        kind=node.layer.kind,
        differing=int(wrong.sum()),
        outputs=wrong.size,
        sample=sample,
        index=tuple(index),
        got=int(got[sample, *index]),
        expected=int(expected[sample, *index]),
        accumulator=accumulator,
    )
