"""Convert a model's operators in order, from its inputs to its outputs."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from bittrue.base.files import blaming
from bittrue.errors import InputError
from bittrue.golden.graph import Graph, Stored
from bittrue.golden.importers.onnx import cuts, file, session, supported
from bittrue.golden.importers.onnx.batch import Batch
from bittrue.golden.importers.onnx.builder import (
    Builder,
    IntTensor,
    OperatorSteps,
    channels_last,
    in_order,
)
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.port_scales import port_scale
from bittrue.golden.importers.onnx.values import (
    Destination,
    FloatInput,
    Packed,
    Pending,
    Value,
    as_floats,
    float_input,
    is_quantized,
    scaled,
)
from bittrue.golden.ops.base import checked_shape
from bittrue.golden.ops.conversions import Quantize
from bittrue.golden.ops.movement import Reshape

MOST_OPERANDS = 9  # of any operator but Concat; omitted ones are filled in with None
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
_SMALL = 16  # elements of a constant that may be a conversion's scale or zero point


def to_graph(
    model: onnx.ModelProto, name: str, until: Sequence[str] = (), signed: Collection[str] = ()
) -> Graph:
    """Return the graph that a default session runs. `model` is rewritten and cut in place."""
    operators = file.operators(model)
    if not all(op.outputs for op in operators):
        raise InputError("an operator has no output")
    supported.check_static(model, cuts.needed(operators, until))
    with np.errstate(all="ignore"):  # an overflow to infinity saturates, as in the runtime
        unsigned, uncertain = session.rewrite(model, _folded(model, operators), signed)
        operators = cuts.cut(model, until)
        found = supported.refusals(model, operators)
        walk = _Walk(model.graph, operators)
        walk.readers.update(uncertain)  # which has the same effect as a second reader
        with suppress(InputError) if found else nullcontext():
            walk.run()
    if found or walk.faults:
        causes = [f"these are not supported: {', '.join(found)}"] if found else walk.faults
        raise InputError("; ".join([*causes, *cuts.advice(operators, walk.cuttable())]))
    graph = walk.graph(name)
    reported = {t: replace(x, unsigned=False) for t, x in graph.stored.items() if x.key in unsigned}
    return replace(graph, stored={**graph.stored, **reported})


def _folded(model: onnx.ModelProto, operators: Sequence[Operator]) -> dict[str, NDArray[Any]]:
    """Evaluate the small constants. Errors are ignored here, and reported by the conversion."""
    found: dict[str, NDArray[Any]] = {}
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) <= _SMALL and tensor.data_type in supported.TYPES:
            found[tensor.name] = file.array(tensor)
    for op in operators:
        if found.keys() >= set(op.inputs) and not any(supported.refusals_of(op)):
            operands = [*map(found.get, op.inputs), *[None] * MOST_OPERANDS]
            with suppress(InputError, *_MALFORMED):
                result = supported.OPERATORS[op.type][0](Builder(), op, operands)
                if isinstance(result, np.ndarray) and result.size <= _SMALL:
                    found.setdefault(op.outputs[0], result)
    return found


class _Walk:
    def __init__(self, source: onnx.GraphProto, operators: Sequence[Operator]) -> None:
        self.source, self.operators = source, operators
        self.build, self.batch = Builder(), Batch()
        self.values: dict[str, Value] = {}
        self.writers = {name: op for op in operators for name in op.outputs}
        self.stored: dict[int, Stored] = {}
        self.edges: list[int] = []  # the inputs, then the outputs
        self.input_count = 0
        self.requantized: set[str] = set()  # constants that come from dequantized ones
        self.readers = Counter(name for op in operators for name in op.inputs)
        self.readers.update(value.name for value in source.output)
        self.float_inputs: dict[str, IntTensor] = {}
        self.faults: list[str] = []
        self.failed: set[str] = set()
        # Without an image operator nothing needs NHWC, and a Transpose is the backend's work.
        has_images = any(op.type.endswith(("Conv", "ConvTranspose", "Pool")) for op in operators)
        self.keeps_layout = not has_images and any(op.type == "Transpose" for op in operators)
        self.transposed_by: dict[str, int] = {}  # the last Transpose on the way to each value

    def run(self) -> None:
        for tensor in self.source.initializer:
            if tensor.data_type in supported.TYPES:
                self.values[tensor.name] = file.array(tensor)
        for value in self.source.input:
            if (
                value.name not in self.values
                and value.type.tensor_type.elem_type in supported.EDGE_TYPES
            ):
                with blaming(f"the input {value.name!r}"):
                    self._input(value)
        self.input_count = len(self.edges)
        for op in self.operators:
            with self._converting(op, op.outputs):
                if self.failed.isdisjoint(op.inputs) and not any(supported.refusals_of(op)):
                    self._operator(op)
        for value in self.source.output:
            if value.name not in self.failed:
                with self._converting(f"the output {value.name!r}", [value.name]):
                    self._output(value.name)
                    self.batch.check_output(value.name)

    def cuttable(self) -> set[str]:
        """Return the quantized values that a backend would compute, where --until could cut."""
        inside = {node.output for node in self.build.nodes if not isinstance(node.layer, Quantize)}
        return {
            name
            for name, x in self.values.items()
            if isinstance(x, IntTensor) and x.tensor in inside
        }

    def graph(self, name: str) -> Graph:
        inputs, outputs = (
            tuple(self.edges[: self.input_count]),
            tuple(self.edges[self.input_count :]),
        )
        floats = frozenset(x.tensor for x in self.float_inputs.values())
        scales = {t: port_scale(self.stored[t], self.operators, self.values) for t in self.edges}
        return Graph(
            name,
            self.build.shapes,
            tuple(self.build.nodes),
            inputs,
            outputs,
            self.stored,
            float_inputs=floats,
            across_batch=self.batch.across,
            scales={tensor: found for tensor, found in scales.items() if found},
        )

    @contextmanager
    def _converting(self, place: object, results: Sequence[str]) -> Iterator[None]:
        """Record an error and carry on, so that the errors of all branches are listed together."""
        try:
            yield
        except _PlacedError as error:
            self.faults.append(str(error))
        except InputError as error:
            self.faults.append(f"{place}: {error}")
        except _MALFORMED:
            self.faults.append(f"{place}: its inputs or attributes are malformed")
        except RecursionError:
            self.faults.append(f"{place}: too many float operators follow one another")
        self.build.check_limits()
        if results[0] not in self.values:
            self.failed.update(filter(None, results))

    def _input(self, value: onnx.ValueInfoProto) -> None:
        tensor = value.type.tensor_type
        sizes = [dim.dim_value for dim in tensor.shape.dim]
        if not tensor.HasField("shape") or min(sizes[1:], default=1) < 1:
            raise InputError("every size but the batch must be fixed")
        shape = checked_shape("its shape", [max(size, 1) for size in sizes]) if sizes else ()
        if sizes and sizes[0] < 1:
            self.batch.add_input(value.name)
        is_nchw = len(shape) == 4 and not (self.keeps_layout or self._is_transposed(value.name))
        axes = channels_last(4) if is_nchw else in_order(len(shape))
        dtype = np.dtype(np.int16 if tensor.elem_type == TensorProto.INT16 else np.int8)
        x = self.build.tensor(
            IntTensor(0, shape, axes, tensor.elem_type == TensorProto.UINT8, dtype=dtype)
        )
        self.edges.append(x.tensor)
        self.stored[x.tensor] = x.stored(value.name)
        if is_float := tensor.elem_type == TensorProto.FLOAT:
            self.float_inputs[value.name] = x
        self.values[value.name] = float_input(self.build, FloatInput(x)) if is_float else x

    def _is_transposed(self, name: str) -> bool:
        """Whether an input is turned into NCHW first, as in a model that came from TensorFlow."""
        for op in self.operators:
            if op.inputs[:1] == (name,):
                if not op.type.endswith(file.CONVERSIONS):
                    return op.type == "Transpose" and op.attributes.get("perm") == [0, 3, 1, 2]
                name = op.outputs[0]
        return False

    def _operator(self, op: Operator) -> None:
        supported.check_signature(op)
        operands = [self._read(name) if name else None for name in op.inputs]
        operands += [None] * (MOST_OPERANDS - len(operands))
        for name in filter(self.values.__contains__, op.outputs):
            raise InputError(f"it writes {name!r} a second time")
        found = supported.OPERATORS[op.type][0](self.build, op, operands)
        results = found if isinstance(found, list) else [found]
        self.batch.follow(op, operands, results)
        # The session may or may not fold these constants, which changes what it fuses.
        is_requantized = not self.requantized.isdisjoint(op.inputs)
        passes_on = is_requantized or any(isinstance(x, Packed) for x in operands)
        for name, result in zip(op.outputs, results, strict=False):
            if isinstance(result, IntTensor):
                self.stored.setdefault(result.tensor, result.stored(name))
            elif isinstance(result, Pending):
                result = _finishing_as(op, result, is_shared=self.readers[name] > 1)
            elif isinstance(result, Packed) and is_requantized:
                result = replace(result, direct=False)
            elif isinstance(result, np.ndarray) and passes_on and op.type not in ("Shape", "Size"):
                self.requantized.add(name)
            self.values[name] = result
        earlier = [self.transposed_by[x] for x in op.inputs if x in self.transposed_by]
        if self.keeps_layout and (earlier or op.type == "Transpose"):
            last = op.index if op.type == "Transpose" else max(earlier)
            self.transposed_by |= dict.fromkeys(op.outputs, last)

    def _read(self, name: str) -> Value:
        if name not in self.values:
            raise InputError(f"nothing before it writes {name!r}")
        value = self.values[name]
        if isinstance(value, IntTensor) and value.is_index:
            raise InputError("the result of an ArgMax can only be an output")
        return value

    def _output(self, name: str) -> None:
        writer, x = self.writers.get(name), self.float_inputs.get(name) or self.values.get(name)
        if not (writer or isinstance(x, IntTensor)):
            raise InputError("no operator writes it")
        index = writer.index if writer else len(self.operators)
        steps = OperatorSteps(self.build, index, writer.kind if writer else "copy")
        if is_quantized(x):
            real = scaled(index, x)
            x, _ = as_floats(steps, replace(real, codes=self._ordered(name, real.codes)))
        elif isinstance(x, IntTensor) and not x.is_index:
            x = self._ordered(name, x)
        elif isinstance(x, Pending) and (x.in_float or x.wide):
            x = x.in_float() if x.in_float else as_floats(steps, x)[0]
        if not isinstance(x, IntTensor):
            raise InputError(f"{writer} does not depend on any quantized activation")
        if x.tensor in self.edges:
            dtype = np.float32 if name in self.float_inputs else x.dtype
            x = self.build.add(index, Reshape(x.inner, x.inner, "copy", dtype), [x], x)
        self.edges.append(x.tensor)
        self.stored[x.tensor] = x.stored(name)

    def _ordered(self, name: str, x: IntTensor) -> IntTensor:
        """Return an output tensor, applying any Transpose that no layer has carried out yet."""
        if name not in self.transposed_by:
            return x
        return self.build.arranged(self.transposed_by[name], x, in_order(len(x.shape)))


class _PlacedError(InputError):
    """An error whose message already names its operator."""


def _finishing_as(op: Operator, value: Pending, is_shared: bool) -> Pending:
    """Wrap a pending float result, so that errors in finishing it later still name `op`.

    If it has several readers (`is_shared`), onnxruntime does not fuse `op`.
    """

    @contextmanager
    def placed() -> Iterator[None]:
        try:
            yield
        except _PlacedError:
            raise
        except InputError as error:
            raise _PlacedError(f"{op}: {error}") from None

    finished: dict[Destination, IntTensor] = {}

    @placed()
    def finish(target: Destination) -> IntTensor:
        target = replace(target, direct=False) if is_shared else target
        if (key := replace(target, index=0)) not in finished:
            finished[key] = value.finish(target)
        return finished[key]

    return replace(value, finish=finish, wide=value.wide and cache(placed()(value.wide)))
