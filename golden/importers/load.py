"""Load the model that a target names, with the rounding of one runtime."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bittrue.base import schema
from bittrue.base.files import PathLike
from bittrue.base.text import either
from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.golden.importers.decompose.joins import with_short_joins
from bittrue.golden.importers.toml import layer_file
from bittrue.golden.ops.base import Layer


class Cut(os.PathLike[str]):
    """A target: the model in a file, up to these tensors, which become its outputs.

    A tensor is its index in a .tflite file, and its name in an .onnx file.
    """

    def __init__(self, path: PathLike, *until: int | str) -> None:
        self.path, self.until = Path(path), tuple(map(str, until))

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


Target = PathLike | Layer | Graph

BUILT_INS = {path.stem: path for path in sorted(Path(__file__).parent.glob("toml/builtin/*.toml"))}
# The runtimes that read each format, the default first.
RUNTIMES = {".tflite": ("tflite-micro", "litert", "xnnpack"), ".onnx": ("onnxruntime",)}
MATCHES = tuple(name for names in RUNTIMES.values() for name in names)
KERNELS = {
    "tflite-micro": "tflite-micro",
    "litert": "LiteRT's reference kernels",
    "xnnpack": "LiteRT's default interpreter",
    "onnxruntime": "a default onnxruntime session",
}


def load(target: Target, layer: int | None = None, match: str | None = None) -> Graph:
    """Return the graph of a built-in, a file or a layer. With `layer`, return only that operator.

    `match` names the runtime whose rounding to follow.
    """
    match = None if match is None else schema.choose("runtime", match, MATCHES)
    if isinstance(target, str | os.PathLike):
        path = _path(Path(target))
        if until := cut_at(target):
            if layer is not None or path.suffix.lower() not in RUNTIMES:
                raise InputError("--until cuts a whole .tflite or .onnx model")
            graph = _read_model(path, None, match, until)
            return replace(graph, origin=(Cut(path.resolve(), *until), None))
        read = _read_model if path.suffix.lower() in RUNTIMES else _read_layer_file
        return replace(read(path, layer, match), origin=(path.resolve(), layer))
    graph = Graph.chain(target) if isinstance(target, Layer) else target
    if not isinstance(graph, Graph):
        raise InputError(f"a target is a name, a path or a layer, not {type(target).__name__}")
    if match not in (None, graph.match):
        raise InputError(f"this target's rounding is already fixed, so it cannot match {match}")
    return graph if layer is None else replace(graph.only(layer), origin=None)


def cut_at(target: object) -> tuple[str, ...]:
    return target.until if isinstance(target, Cut) else ()


def other_matches(graph: Graph) -> dict[str, Graph]:
    """Load the same file for each other runtime that can run it."""
    if graph.origin is None:
        return {}
    path, layer = graph.origin
    found: dict[str, Graph] = {}
    for match in RUNTIMES.get(Path(path).suffix.lower(), MATCHES):
        with suppress(InputError):
            found |= {match: load(path, layer, match)} if match != graph.match else {}
    return found


def matching(match: str) -> str:
    """Describe a --match for a report's heading. LiteRT has two, so those are spelled out."""
    return f"matching {match}" + (f" ({KERNELS[match]})" if match in ("litert", "xnnpack") else "")


def match_notes(graph: Graph) -> tuple[str, ...]:
    """Return a note for --match litert, which is not LiteRT's default, for reports to show."""
    return (matching("litert"),) if graph.match == "litert" else ()


def list_targets() -> dict[str, str]:
    """Return each built-in's description, by name."""
    return {name: layer_file.parse(path).description for name, path in BUILT_INS.items()}


def _read_layer_file(path: Path, layer: int | None, match: str | None) -> Graph:
    return load(layer_file.read_graph(path, match), layer)


def _read_model(
    path: Path, layer: int | None, match: str | None, until: Sequence[str] = ()
) -> Graph:
    suffix = path.suffix.lower()
    match = match or RUNTIMES[suffix][0]
    if match not in RUNTIMES[suffix]:
        raise InputError(f"{match} does not run {suffix} models: match {either(RUNTIMES[suffix])}")
    # Both schemas are slow to import.
    if suffix == ".tflite":
        from bittrue.golden.importers import tflite

        graph = tflite.read_model(path, layer, match, until)
    else:
        from bittrue.golden.importers.onnx import read_model

        graph = read_model(path, layer, until)
    return replace(with_short_joins(graph), match=match)


def _path(target: Path) -> Path:
    if target.suffix.lower() in (".toml", *RUNTIMES):
        return target
    if target.suffix or len(target.parts) > 1:
        raise InputError(f"the target {target} is not a .toml, {either(tuple(RUNTIMES))} file")
    return BUILT_INS[schema.choose("target", str(target), BUILT_INS)]
