"""The record, in a generated folder, of what it was generated from."""

from pathlib import Path

import msgspec

from bittrue.base import schema
from bittrue.base.cache import digest
from bittrue.errors import InputError
from bittrue.golden.graph import Graph, Tensor
from bittrue.golden.quant import seeded, validate
from bittrue.golden.reference import evaluate_graph
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.hdl import identifier
from bittrue.rtlgen.options import Options

NAME = "bittrue.json"
FORMAT = 1
_FRAMES = 3  # so that how state moves on is part of a model's digest


class Manifest(schema.Table, frozen=True):
    format: int
    target: str
    model: str  # see `model_digest`
    design: str  # see `design_digest`
    options: Options


def model_digest(graph: Graph) -> str:
    """Of what the model computes from fixed inputs: no name, format or generator plays a part."""
    frames = _FRAMES if graph.state else 1

    def drawn(n: int, tensor: int) -> Tensor:
        dtype = graph.dtype(tensor)
        shape = (frames, *graph.shapes[tensor])
        bounds = validate.signed_range(min(8 * dtype.itemsize, 16))
        return seeded.integers("manifest", n, shape, bounds).astype(dtype)

    tensors = evaluate_graph(graph, {t: drawn(n, t) for n, t in enumerate(graph.inputs)})
    order = (*graph.inputs, *(node.output for node in graph.nodes))
    return digest(*(tensors[tensor].tobytes() for tensor in order))


def design_digest(design: Design) -> str:
    """Of the images before any edit. They fix the order in which tensors are computed."""
    return digest(*design.images.values())


def describe(graph: Graph, options: Options, design: Design) -> bytes:
    name = identifier(graph.name)
    manifest = Manifest(FORMAT, name, model_digest(graph), design_digest(design), options)
    return msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"


def is_for(folder: Path, graph: Graph) -> bool:
    path = folder / NAME
    return path.is_file() and schema.read(path, Manifest, FORMAT).model == model_digest(graph)


def read(folder: Path, graph: Graph) -> Manifest:
    """Refuses a folder that was not generated for `graph`."""
    path = folder / NAME
    if not path.is_file():
        raise InputError(f"{folder} has no {NAME}, so `bittrue gen --backend rtl` did not write it")
    manifest = schema.read(path, Manifest, FORMAT)
    if manifest.model != model_digest(graph):
        raise InputError(
            f"{folder} was generated for another target, {manifest.target!r}: its layers, "
            f"weights or rounding differ from those of this {graph.name!r}"
        )
    return manifest
