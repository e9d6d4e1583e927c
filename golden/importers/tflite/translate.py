"""Translate one operator into nodes of the graph, or into constants if it reads only those."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bittrue.errors import InputError
from bittrue.golden import reference
from bittrue.golden.graph import Node
from bittrue.golden.importers.tflite import delegation, islands
from bittrue.golden.importers.tflite.operators import Operator
from bittrue.golden.importers.tflite.readers import Reader
from bittrue.golden.importers.tflite.tensors import INTEGERS, Tensor
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.expression import Expression, Op, operand
from bittrue.golden.ops.movement import Constant, Reshape

Output = tuple[int, tuple[int, ...]]  # the tensor that a step wrote, and its shape


def translate(operator: Operator, reader: Reader) -> list[Node]:
    """Run an operator's reader, and return its nodes. Those that write outputs get its caveat."""
    subgraph, floats = operator.subgraph, islands.sliced(operator)
    subgraph.read_as_codes = set() if floats is None else {floats, *operator.outputs}
    try:
        reading = reader(operator)
        results = operator.results
    finally:
        subgraph.read_as_codes = set()
    if isinstance(reading, np.ndarray):
        _check_shape(operator, operator.result, reading.shape or (1,))
        operator.subgraph.folded[operator.result.index] = reading
        return []
    if isinstance(reading, Layer):
        inputs = tuple(x.index for x in operator.operands)
        operator.steps.nodes.append(
            Node(operator.index, reading, inputs, next(operator.subgraph.spare))
        )
        outputs = [(operator.steps.nodes[-1].output, reading.output_shape)]
    else:
        outputs = _stored(operator, [reading] if isinstance(reading, Expression) else reading or [])
    if reading is not None and len(outputs) != len(operator.results):
        raise InputError(f"it has {len(operator.results)} outputs")
    if what := delegation.failure(operator):
        operator.beyond_runtime(what, "the operator's usual rule applies")
    names = {} if floats is None else {floats: subgraph.islands[floats].codes.value}
    for (tensor, shape), y in zip(outputs, results, strict=False):
        _check_shape(operator, y, shape)
        if floats is None:
            names[tensor] = y.index
        else:
            codes = operand(tensor, y.shape)
            subgraph.islands[y.index] = subgraph.islands[floats]._replace(codes=codes)
    nodes = [_renamed(operator, node, names) for node in operator.steps.nodes]
    subgraph.state = [replace(s, update=names.get(s.update, s.update)) for s in subgraph.state]
    return _with_constants(operator, nodes)


def _stored(operator: Operator, results: Sequence[Expression]) -> list[Output]:
    outputs = []
    for result, y in zip(results, operator.results, strict=False):
        written = [node.output for node in operator.steps.nodes]
        stored = result
        if result.op is not Op.OPERAND:
            stored = operator.steps.compute(result, operator.kind, y.dtype)
        elif result.value not in written:
            same = Reshape(result.shape, result.shape, operator.kind, result.dtype)
            stored = operator.steps.add(same, result)
        if stored.dtype != y.of_type(*INTEGERS, "bool").dtype:
            raise InputError(f"{y.type} output, where {stored.dtype} is computed")
        outputs.append((stored.value, stored.shape))
    return outputs if len(outputs) == len(results) else []


def _check_shape(operator: Operator, y: Tensor, shape: tuple[int, ...]) -> None:
    """Check a computed shape against the declared one, and adopt it if that is dynamic.

    LiteRT infers each shape again, and later operators use that. tflite-micro keeps the declared
    shape, which may add or drop axes of size 1, or keep FULLY_CONNECTED's leading axes.
    """
    if y.is_constant:
        raise InputError("its output is a constant")
    computed = shape if operator.computed_shape is None else operator.computed_shape or (1,)
    if computed == (declared := y.stored.shape or (1,)):
        return
    if operator.is_micro:
        if operator.name == "FULLY_CONNECTED":
            declared, computed = (math.prod(declared[:-1]), declared[-1]), shape
        if [n for n in declared if n != 1] == [n for n in computed if n != 1]:
            return
    if not y.has_open_shape:
        raise InputError(f"it computes shape {computed}, but its output is {y.shape}")
    if operator.is_micro:
        operator.beyond_runtime("a dynamic shape", "it is inferred")
    y.resize(operator.computed_shape or shape)


def _renamed(operator: Operator, node: Node, names: dict[int, int]) -> Node:
    node = replace(node, inputs=tuple(names.get(tensor, tensor) for tensor in node.inputs))
    if node.output not in names:
        return node
    return replace(node, output=names[node.output], caveat=operator.caveat, bound=operator.bound)


def _with_constants(operator: Operator, nodes: list[Node]) -> list[Node]:
    """Put a Constant node before the operator's nodes for each constant operand.

    If all the operands are constant, evaluate the operator now, and return no nodes.
    """
    read = dict.fromkeys(tensor for node in nodes for tensor in node.inputs)
    constants = {x.index: x for x in operator.operands if x.is_constant and x.index in read}
    written = {node.output for node in nodes}
    if (
        operator.outputs
        and nodes
        and read.keys() <= constants.keys() | written
        and not operator.bound
    ):
        values = {index: x.constant()[None] for index, x in constants.items()}
        for node in nodes:
            values[node.output] = reference.evaluate_node(node, [values[t] for t in node.inputs], 1)
        operator.subgraph.folded |= {index: values[index] for index in operator.outputs}
        return []
    spares = {index: next(operator.subgraph.spare) for index in constants}
    first = [
        Node(operator.index, Constant(x.of_type(*INTEGERS).constant(), x.dtype), (), spares[index])
        for index, x in constants.items()
    ]
    return first + [
        replace(node, inputs=tuple(spares.get(t, t) for t in node.inputs)) for node in nodes
    ]
