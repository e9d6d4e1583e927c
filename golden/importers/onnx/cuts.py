"""Cut a model for --until, and suggest a cut that leaves out unsupported operators."""

import shlex
from collections.abc import Collection, Sequence

import onnx

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import file
from bittrue.golden.importers.onnx.file import Operator, plain


def needed(operators: Sequence[Operator], until: Collection[str]) -> list[Operator]:
    """Return the operators that the values in `until` depend on, or all if it is empty."""
    written = [name for op in operators for name in op.outputs if name]
    if unknown := [name for name in until if name not in written]:
        last = ", ".join(map(plain, written[-5:]))
        raise InputError(
            f"--until {unknown[0]}: no operator writes that; the last names are {last}"
        )
    wanted, kept = set(until), []
    for op in reversed(operators):
        if not until or not wanted.isdisjoint(op.outputs):
            kept.append(op)
            wanted.update(filter(None, op.inputs))
    return kept[::-1]


def cut(model: onnx.ModelProto, until: Sequence[str]) -> list[Operator]:
    """Make these values the outputs. The operators that remain keep their numbers."""
    graph, kept = model.graph, needed(file.operators(model), until)
    if until:
        numbers, read = {op.index for op in kept}, {name for op in kept for name in op.inputs}
        for index in reversed(range(len(graph.node))):
            if index not in numbers:
                del graph.node[index]
        for values in graph.input, graph.initializer:
            for index in reversed(range(len(values))):
                if values[index].name not in read:
                    del values[index]
        del graph.output[:]
        for name in dict.fromkeys(until):
            graph.output.add(name=name)
    return kept


def advice(operators: Sequence[Operator], usable: Collection[str]) -> list[str]:
    """Suggest --until flags for the last usable values: those that no other usable value needs."""
    covered: set[str] = set()
    last = []
    for op in reversed(operators):
        last += [name for name in reversed(op.outputs) if name in usable and name not in covered]
        if any(name in usable or name in covered for name in op.outputs):
            covered.update(op.inputs)
    flags = " ".join(f"--until {shlex.quote(plain(name))}" for name in reversed(last))
    return [f"what comes before runs with {flags}"] if last else []
