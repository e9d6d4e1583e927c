"""Finding the model that a target names."""

import os
from pathlib import Path

from bittrue import schema
from bittrue.errors import InputError
from bittrue.files import PathLike
from bittrue.golden import layer_file
from bittrue.golden.graph import Graph
from bittrue.golden.layers import Layer

Target = PathLike | Layer | Graph

BUILT_INS = {path.stem: path for path in sorted(Path(__file__).parent.glob("builtin/*.toml"))}


def load(target: Target, layer: int | None = None) -> Graph:
    """The model in a built-in, a .toml, a .tflite or a layer; with `layer`, that one alone."""
    if isinstance(target, str | os.PathLike):
        path = _path(Path(target))
        if path.suffix.lower() == ".tflite":
            from bittrue.golden.tflite_file import read_model  # the schema is slow to import

            return read_model(path, layer)
        target = layer_file.read_layer(path)
    graph = Graph.chain(target) if isinstance(target, Layer) else target
    if not isinstance(graph, Graph):
        raise InputError(f"a target is a name, a path or a layer, not {type(target).__name__}")
    return graph if layer is None else graph.only(layer)


def list_targets() -> dict[str, str]:
    """Each built-in's name and description."""
    return {name: layer_file.parse(path).description for name, path in BUILT_INS.items()}


def _path(target: Path) -> Path:
    if target.suffix.lower() in (".toml", ".tflite"):
        return target
    if target.suffix or len(target.parts) > 1:
        raise InputError(f"the target {target} is not a .toml or .tflite file")
    return BUILT_INS[schema.choose("target", str(target), BUILT_INS)]
