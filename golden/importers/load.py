"""Finding the model that a target names, as one runtime would compute it."""

import os
from dataclasses import replace
from pathlib import Path

from bittrue.base import schema
from bittrue.base.files import PathLike
from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.golden.importers.toml import layer_file
from bittrue.golden.ops.base import Layer

Target = PathLike | Layer | Graph

BUILT_INS = {path.stem: path for path in sorted(Path(__file__).parent.glob("toml/builtin/*.toml"))}
# The runtimes that read each format, the default first.
RUNTIMES = {".tflite": ("tflite-micro", "litert", "xnnpack"), ".onnx": ("onnxruntime",)}
MATCHES = tuple(name for names in RUNTIMES.values() for name in names)


def load(target: Target, layer: int | None = None, match: str | None = None) -> Graph:
    """The model in a built-in, a file or a layer; with `layer`, that one alone.

    `match` names the runtime whose rounding to follow.
    """
    match = None if match is None else schema.choose("runtime", match, MATCHES)
    if isinstance(target, str | os.PathLike):
        path = _path(Path(target))
        if path.suffix.lower() in RUNTIMES:
            return _read_model(path, layer, match)
        target = layer_file.read_graph(path, match)
    graph = Graph.chain(target) if isinstance(target, Layer) else target
    if not isinstance(graph, Graph):
        raise InputError(f"a target is a name, a path or a layer, not {type(target).__name__}")
    if match not in (None, graph.match):
        raise InputError(f"this target's rounding is already fixed, so it cannot match {match}")
    return graph if layer is None else graph.only(layer)


def list_targets() -> dict[str, str]:
    """Each built-in's name and description."""
    return {name: layer_file.parse(path).description for name, path in BUILT_INS.items()}


def _read_model(path: Path, layer: int | None, match: str | None) -> Graph:
    suffix = path.suffix.lower()
    match = match or RUNTIMES[suffix][0]
    if match not in RUNTIMES[suffix]:
        raise InputError(f"{match} does not run {suffix} models: match {_either(RUNTIMES[suffix])}")
    # Both schemas are slow to import.
    if suffix == ".tflite":
        from bittrue.golden.importers import tflite

        return replace(tflite.read_model(path, layer, match), match=match)
    from bittrue.golden.importers.onnx import read_model

    return replace(read_model(path, layer), match=match)


def _path(target: Path) -> Path:
    if target.suffix.lower() in (".toml", *RUNTIMES):
        return target
    if target.suffix or len(target.parts) > 1:
        raise InputError(f"the target {target} is not a .toml, {_either(tuple(RUNTIMES))} file")
    return BUILT_INS[schema.choose("target", str(target), BUILT_INS)]


def _either(names: tuple[str, ...]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
