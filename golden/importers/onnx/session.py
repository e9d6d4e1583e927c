"""The rewrites by which a default onnxruntime session on x86-64 changes a model's results.

They edit the model in place, and keep each node's position and each value's name. A "pair" is a
QuantizeLinear followed by a DequantizeLinear.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import file
from bittrue.golden.importers.onnx.values import CODE_TYPES
from bittrue.golden.quant.rounding import round_away

QUANTIZE, DEQUANTIZE = file.CONVERSIONS
# The session removes a Transpose by moving it, and the others if they do nothing.
_REMOVABLE = ("Transpose", "Expand", "Slice")
_PRODUCTS = ("Gemm", "MatMul")


class _Grid(NamedTuple):
    scale: np.float32
    zero_point: int
    dtype: np.dtype[Any]


class Rewritten(NamedTuple):
    unsigned: frozenset[str]  # the int8 values that have become uint8
    uncertain: frozenset[str]  # the results of operators that may or may not be fused


def rewrite(
    model: onnx.ModelProto, folded: Mapping[str, NDArray[Any]], signed: Collection[str] = ()
) -> Rewritten:
    """Apply the session's rewrites.

    `folded` has the small constants that nodes compute. The values in `signed` are known to
    stay int8. Every node must have an output.
    """
    graph = _Graph(model)
    _drop_copies(graph, model, folded)
    quantizers = [node for node in model.graph.node if node.op_type == QUANTIZE]
    # Each sweep merges neighbours, so four pairs become two before they become one.
    for sweep in itertools.count():
        merges = sum(node.op_type == QUANTIZE and _merge_pairs(graph, node) for node in quantizers)
        if not sweep:
            graph.fold(folded)
            if not _is_dynamic(model):
                graph.drop_shapes()
            _share_twins(graph, quantizers)
            _cancel_transposes(graph, model)
        elif not merges:
            break
    measured = graph.drop_shapes()  # those of a dynamic batch may be gone too
    # The session computes equal nodes once, and then that one node has all their readers.
    twins = defaultdict(list)
    for node in quantizers:
        # It computes the conversion of a constant beforehand, so that stays int8.
        if (
            node.op_type == QUANTIZE
            and node.output[0] in graph.varying
            and (grid := graph.grid(node))
        ):
            twins[graph.source(node.input[0]), grid].append(node)
    lone = [
        nodes[0] for nodes in twins.values() if len(nodes) == 1 and nodes[0].output[0] not in signed
    ]
    unsigned = frozenset(node.output[0] for node in lone if _make_unsigned(graph, node))
    del model.graph.value_info[:]  # whose types may now be wrong
    uncertain = set(_after_transposes(graph, model))
    for node in (node for node in lone if node.output[0] in unsigned):
        (dequantize,) = filter(None, graph.readers(node))
        if is_measured := not measured.isdisjoint([node.output[0], dequantize.output[0]]):
            uncertain.update(x.output[0] for x in graph.readers(dequantize) if x)
        if is_measured or _may_merge(graph, node, unsigned):
            uncertain.add(graph.source(node.input[0]))
    return Rewritten(unsigned, frozenset(uncertain))


def _is_dynamic(model: onnx.ModelProto) -> bool:
    return any(dim.dim_value < 1 for x in model.graph.input for dim in x.type.tensor_type.shape.dim)


class _Graph:
    """An index of the model that looks through Identity nodes, which the session removes first."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._proto = proto = model.graph
        self._outputs = {value.name for value in proto.output}
        self._writers: dict[str, NodeProto] = {}
        self._readers = defaultdict(list)
        self._constants = {tensor.name: tensor for tensor in proto.initializer}
        self._names = {*self._constants, *(value.name for value in proto.input)}
        for value in proto.input if model.ir_version >= 4 else ():  # a caller may override these
            self._constants.pop(value.name, None)
        self.cancelled: set[str] = set()  # results of Transposes, which count as Identity
        self.varying = {value.name for value in proto.input} - self._constants.keys()
        # Only values that are written once, before they are read, are followed: a file may hold
        # a cycle, which the importer refuses later.
        for node in proto.node:
            if (
                not self._names.issuperset(filter(None, node.input))
                or node.output[0] in self._names
            ):
                continue
            self._names.update(node.output)
            self._writers |= dict.fromkeys(filter(None, node.output), node)
            for name in node.input:
                self._readers[name].append(node)
            # The session does not fold a product of dequantized constants.
            first = (
                self._writers.get(node.input[0])
                if node.op_type in _PRODUCTS and node.input
                else None
            )
            if not self.varying.isdisjoint(node.input) or (first and first.op_type == DEQUANTIZE):
                self.varying.update(filter(None, node.output))
            if node.op_type == "Constant" and node.attribute:
                self._constants[node.output[0]] = _literal(node.attribute[0])
        self._names.update(name for node in proto.node for name in (*node.input, *node.output))

    def fold(self, values: Mapping[str, NDArray[Any]]) -> None:
        for name in values.keys() & self._writers.keys() - self.varying:
            self._constants.setdefault(name, numpy_helper.from_array(values[name]))

    def drop_shapes(self) -> set[str]:
        """Stop counting Shape and Size as readers. Returns the values that they read."""
        measured = set()
        for name, readers in list(self._readers.items()):
            kept = [node for node in readers if node.op_type not in ("Shape", "Size")]
            if len(kept) < len(readers):
                self._readers[name], writer = kept, self.writer(name)
                if writer and writer.op_type == DEQUANTIZE and not self.readers(writer):
                    self.make_copy(writer, writer.input[0])
                measured.add(self.source(name))
        return measured

    def writer(self, name: str) -> NodeProto | None:
        return self._writers.get(self.source(name))

    def source(self, name: str) -> str:
        while (node := self._writers.get(name)) and node.op_type == "Identity" and node.input:
            name = node.input[0]
        return name

    def readers(self, node: NodeProto) -> list[NodeProto | None]:
        """Return a node for each use of this node's result, and None if it is a model output."""
        found: list[NodeProto | None] = []
        names = [node.output[0]]
        for name in names:
            found += [None] * (name in self._outputs)
            for reader in self._readers[name]:
                if reader.op_type == "Identity" or reader.output[0] in self.cancelled:
                    names.append(reader.output[0])
                else:
                    found.append(reader)
        return found

    def is_transposed(self, name: str) -> bool:
        return name in self._writers and self._writers[name].op_type == "Transpose"

    def make_copy(self, node: NodeProto, name: str) -> None:
        """Turn a node into an Identity of an earlier value."""
        self._readers[node.input[0]] = [n for n in self._readers[node.input[0]] if n is not node]
        self._readers[name].append(node)
        node.op_type, node.domain, node.input[:] = "Identity", "", [name]
        del node.attribute[:]

    def sole_reader(self, node: NodeProto, *op_types: str) -> NodeProto | None:
        reader, *others = self.readers(node) or [None]
        return reader if reader and reader.op_type in op_types and not others else None

    def grid(self, node: NodeProto) -> _Grid | None:
        """Return a conversion's scale and zero point, if each is a single constant."""
        tensors = [self._constants.get(self.source(name)) for name in node.input[1:]]
        if len(tensors) != 2 or tensors[0] is None or tensors[1] is None:
            return None
        scale, zero = file.array(tensors[0]), file.array(tensors[1])
        if scale.size != 1 or zero.size != 1 or scale.dtype != np.float32:
            return None
        is_valid = zero.dtype in CODE_TYPES and 0 < scale.item() < np.inf
        return _Grid(scale.flat[0], zero.item(), zero.dtype) if is_valid else None

    def set_grid(self, nodes: list[NodeProto], grid: _Grid) -> None:
        names = self._add(np.array(grid.scale)), self._add(np.array(grid.zero_point, grid.dtype))
        for node in nodes:
            node.input[1:] = names

    def _add(self, values: NDArray[Any]) -> str:
        name = f"rewritten{len(self._names)}"
        while name in self._names:
            name += "_"
        self._names.add(name)
        self._constants[name] = numpy_helper.from_array(values, name)
        self._proto.initializer.append(self._constants[name])
        return name


def _literal(attribute: onnx.AttributeProto) -> TensorProto:
    is_float = attribute.name == "value_float"
    return numpy_helper.from_array(np.array(attribute.f, np.float32)) if is_float else attribute.t


def _drop_copies(graph: _Graph, model: onnx.ModelProto, folded: Mapping[str, NDArray[Any]]) -> None:
    """Turn a Dropout, and a Cast of a conversion's result to its own type, into an Identity."""
    for node in model.graph.node:
        if not (node.input and graph.writer(node.output[0]) == node):
            continue
        is_copy = node.op_type == "Dropout" and not any(node.input[2:]) and not any(node.output[1:])
        if node.op_type == "Cast" and (writer := graph.writer(node.input[0])):
            own = TensorProto.FLOAT if writer.op_type == DEQUANTIZE else None
            if (
                writer.op_type == QUANTIZE
                and (zero := folded.get([*writer.input, "", ""][2])) is not None
            ):
                own = helper.np_dtype_to_tensor_dtype(zero.dtype)
            is_copy = any(x.name == "to" and x.i == own for x in node.attribute)
        if is_copy:
            graph.make_copy(node, node.input[0])
            del node.output[1:]


def _share_twins(graph: _Graph, quantizers: list[NodeProto]) -> None:
    """Compute equal conversions of a Transpose's result once, so that it has a sole reader."""
    firsts: dict[tuple[str, _Grid], NodeProto] = {}
    for node in quantizers:
        grid = graph.grid(node) if node.op_type == QUANTIZE else None
        if grid and graph.is_transposed(source := graph.source(node.input[0])):
            first = firsts.setdefault((source, grid), node)
            if first is not node:
                graph.make_copy(node, first.output[0])


def _cancel_transposes(graph: _Graph, model: onnx.ModelProto) -> None:
    """Mark the Transposes that the session moves across conversions, and merges or cancels."""
    for first in model.graph.node:
        if first.op_type != "Transpose" or first.output[0] in graph.cancelled:
            continue
        node = first
        while conversion := graph.sole_reader(node, *file.CONVERSIONS):
            node = conversion
        if second := graph.sole_reader(node, "Transpose"):
            there, back = ([n for perm in x.attribute for n in perm.ints] for x in (first, second))
            graph.cancelled.add(first.output[0])
            if np.argsort(there).tolist() == back:
                graph.cancelled.add(second.output[0])


def _merge_pairs(graph: _Graph, first: NodeProto) -> bool:
    """Replace two pairs of conversions in a row by one that spans the range they share."""
    middle = graph.sole_reader(first, DEQUANTIZE)
    second = middle and graph.sole_reader(middle, QUANTIZE)
    if not (middle and second):
        return False
    readers = graph.readers(second)
    last = [node for node in readers if node and node.op_type == DEQUANTIZE]
    a, b = graph.grid(first), graph.grid(second)
    if not (a and b and a.dtype == b.dtype and graph.grid(middle) == a):
        return False
    if not last or len(last) < len(readers) or any(graph.grid(node) != b for node in last):
        return False
    if a != b:
        graph.set_grid([first, *last], _shared_range(a, b))
    for node in middle, second:
        node.op_type, node.domain = "Identity", ""
        del node.input[1:], node.attribute[:]
    return True


def _shared_range(a: _Grid, b: _Grid) -> _Grid:
    ends = np.array([np.iinfo(a.dtype).min, np.iinfo(a.dtype).max], np.float32)
    (low_a, high_a), (low_b, high_b) = ((ends - x.zero_point) * x.scale for x in (a, b))
    low, high = max(low_a, low_b), min(high_a, high_b)
    if not low < high < np.inf:
        raise InputError("two conversions in a row share no range for onnxruntime to merge them on")
    scale = (high - low) / (ends[1] - ends[0])
    return _Grid(scale, int(round_away(ends[0] - low / scale)), a.dtype)


def _may_merge(graph: _Graph, quantize: NodeProto, unsigned: Collection[str]) -> bool:
    """Tell whether only removable operators separate this pair from one that stays int8."""
    node: NodeProto | None = quantize
    while node and (node := graph.sole_reader(node, *file.CONVERSIONS, *_REMOVABLE)):
        if node.op_type == QUANTIZE and node.output[0] not in unsigned:
            return any(x and x.op_type == DEQUANTIZE for x in graph.readers(node))
    return False


def _after_transposes(graph: _Graph, model: onnx.ModelProto) -> Iterator[str]:
    """Yield the results of int8 Adds and Muls that the session may move a Transpose past.

    That move gives the int8 operand a new pair, which is uint8.
    """
    reached: set[str] = set()
    for node in model.graph.node:
        passes = node.op_type not in ("Conv", "ConvTranspose", "MatMul", "Gemm")
        if node.op_type == "Transpose" or (passes and not reached.isdisjoint(node.input)):
            reached.update(filter(None, node.output))
            writers = map(graph.writer, node.input) if node.op_type in ("Add", "Mul") else ()
            grids = [graph.grid(x) for x in writers if x and x.op_type == DEQUANTIZE]
            if any(grid and grid.dtype == np.int8 for grid in grids):
                yield node.output[0]


def _make_unsigned(graph: _Graph, quantize: NodeProto) -> bool:
    """Turn an int8 pair into uint8, unless its values have another reader.

    The session gives each reader of a DequantizeLinear a copy of its own before this.
    """
    dequantize = graph.sole_reader(quantize, DEQUANTIZE)
    grid = graph.grid(quantize)
    if not (dequantize and grid and grid.dtype == np.int8 and len(graph.readers(dequantize)) == 1):
        return False
    other = graph.grid(dequantize)
    if not other or other[1:] != grid[1:]:
        return False
    for node, old in (quantize, grid), (dequantize, other):
        graph.set_grid([node], _Grid(old.scale, old.zero_point + 128, np.dtype(np.uint8)))
    for attribute in quantize.attribute:
        if attribute.name == "output_dtype" and attribute.i == TensorProto.INT8:
            attribute.i = TensorProto.UINT8
    return True
