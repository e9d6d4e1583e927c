"""The files that say how a model's GPU kernels are joined, and how its state is carried."""

import json
from collections.abc import Mapping

from bittrue.base.files import npz
from bittrue.golden import arrays
from bittrue.golden.graph import Graph
from bittrue.isa.fusion import Stage

FORMAT = 1


def files(graph: Graph, stages: Mapping[str, Stage]) -> dict[str, bytes]:
    """Return the wiring files for `stages`, which are keyed by folder and in running order.

    A kernel that is the whole model needs none.
    """
    if "" in stages and not graph.state:
        return {}
    state = {f"state{n}": each for n, each in enumerate(graph.state)}
    tensors = [*graph.sources, *(stage.node.output for stage in stages.values())]
    document = {
        "format": FORMAT,
        "tensors": {t: {"dtype": graph.dtype(t).name, "shape": graph.shapes[t]} for t in tensors},
        "inputs": arrays.keys("input", graph.inputs),
        "outputs": arrays.keys("output", graph.outputs),
        "state": {name: {"tensor": s.tensor, "next": s.update} for name, s in state.items()},
        "kernels": [
            {
                "folder": folder.rstrip("/") or ".",
                "reads": dict(zip(stage.program.inputs, stage.inputs, strict=True)),
                "writes": {stage.program.output: stage.node.output},
            }
            for folder, stage in stages.items()
        ],
    }
    contents = {"wiring.json": (json.dumps(document, indent=1) + "\n").encode()}
    if state:
        contents["state.npz"] = npz({name: each.initial for name, each in state.items()})
    return contents
