"""The record, in a generated folder, of what it was generated from."""

from pathlib import Path

import msgspec
import numpy as np

from bittrue.base import schema
from bittrue.base.cache import digest
from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.golden.quant import seeded, validate
from bittrue.golden.reference import evaluate_node
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.hdl import identifier
from bittrue.rtlgen.options import Options

NAME = "bittrue.json"
FORMAT = 1


class Manifest(schema.Table, frozen=True):
    format: int
    target: str
    model: str  # see `model_digest`
    design: str  # see `design_digest`
    options: Options


def model_digest(graph: Graph) -> str:
    """Of what the model computes from one input: no name, file format or generator plays a part."""
    inputs = {
        tensor: seeded.integers("manifest", n, (1, *graph.shapes[tensor]), validate.INT8)
        for n, tensor in enumerate(graph.inputs)
    }
    tensors = graph.propagate(
        {tensor: values.astype(np.int8) for tensor, values in inputs.items()},
        lambda node, operands: evaluate_node(node, operands, samples=1),
    )
    order = (*graph.inputs, *(node.output for node in graph.nodes))
    return digest(*(tensors[tensor].tobytes() for tensor in order))


def design_digest(design: Design) -> str:
    """Of the images before any edit. They fix the order in which tensors are computed."""
    return digest(*design.images.values())


def describe(graph: Graph, options: Options, design: Design) -> bytes:
    name = identifier(graph.name)
    manifest = Manifest(FORMAT, name, model_digest(graph), design_digest(design), options)
    return msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"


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
