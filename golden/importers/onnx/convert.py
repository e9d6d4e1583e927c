"""Walking a model's operators, from its inputs to its outputs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto

from bittrue.base.files import blaming
from bittrue.errors import InputError
from bittrue.golden.graph import Graph, Stored
from bittrue.golden.importers.onnx import file, session, supported
from bittrue.golden.importers.onnx.batch import Batch
from bittrue.golden.importers.onnx.builder import Builder, Codes, channels_last, in_order
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.port_scales import port_scale
from bittrue.golden.importers.onnx.values import (
    Destination,
    Pending,
    Scaled,
    Value,
    as_floats,
    clamped,
    scaled,
)
from bittrue.golden.ops.base import checked_shape
from bittrue.golden.ops.conversions import Quantize
from bittrue.golden.ops.movement import Reshape

MOST_OPERANDS = 9  # of any operator but Concat; omitted ones are filled in with None


def to_graph(model: onnx.ModelProto, name: str) -> Graph:
    """The graph that a default session runs. `model` is rewritten as that session does."""
    operators = file.operators(model)
    if found := supported.refusals(model, operators):
        raise InputError(f"these are not supported: {', '.join(found)}")
    is_float = all(x.type.tensor_type.elem_type == TensorProto.FLOAT for x in model.graph.output)
    if is_float and not any(op.type.endswith(file.CONVERSIONS) for op in operators):
        raise InputError("this is a float model: quantize it to int8 or uint8 first")
    with np.errstate(all="ignore"):  # an overflow to infinity saturates, as in the runtime
        unsigned = session.rewrite(model)
        graph = _Walk(model.graph, file.operators(model)).graph(name)
    signed = {t: replace(x, unsigned=False) for t, x in graph.stored.items() if x.key in unsigned}
    return replace(graph, stored={**graph.stored, **signed})


class _Walk:
    def __init__(self, source: onnx.GraphProto, operators: Sequence[Operator]) -> None:
        self.source, self.operators = source, operators
        self.build, self.batch = Builder(), Batch()
        self.values: dict[str, Value] = {x.name: file.array(x) for x in source.initializer}
        self.stored: dict[int, Stored] = {}
        self.edges: list[int] = []  # the inputs, then the outputs
        self.readers = Counter(name for op in operators for name in op.inputs)
        self.readers.update(value.name for value in source.output)
        self.float_inputs: dict[str, Codes] = {}
        self.faults: list[str] = []
        self.failed: set[str] = set()
        # Without an image operator nothing needs NHWC, and a Transpose is the backend's work.
        has_images = any(op.type.endswith(("Conv", "Pool")) for op in operators)
        self.keeps_layout = not has_images and any(op.type == "Transpose" for op in operators)
        self.transposed_by: dict[str, int] = {}  # the last Transpose on the way to each value

    def graph(self, name: str) -> Graph:
        for value in self.source.input:
            if value.name not in self.values:
                with blaming(f"the input {value.name!r}"):
                    self._input(value)
        inputs = tuple(self.edges)
        for op in self.operators:
            with self._converting(op, op.outputs[0]):
                if self.failed.isdisjoint(op.inputs):
                    self._operator(op)
        for value in self.source.output:
            if value.name not in self.failed:
                with self._converting(f"the output {value.name!r}", value.name):
                    self._output(value.name)
        if self.faults:
            raise InputError("; ".join(self.faults))
        nodes, outputs = tuple(self.build.nodes), tuple(self.edges[len(inputs) :])
        floats = frozenset(x.tensor for x in self.float_inputs.values())
        scales = {t: port_scale(self.stored[t], self.operators, self.values) for t in self.edges}
        return Graph(
            name,
            self.build.shapes,
            nodes,
            inputs,
            outputs,
            self.stored,
            float_inputs=floats,
            across_batch=self.batch.across,
            scales={tensor: found for tensor, found in scales.items() if found},
        )

    @contextmanager
    def _converting(self, place: object, result: str) -> Iterator[None]:
        """Notes a fault and goes on, so that the faults of all branches are listed together."""
        try:
            yield
        except _PlacedError as error:
            self.faults.append(str(error))
        except InputError as error:
            self.faults.append(f"{place}: {error}")
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
            self.faults.append(f"{place}: its inputs or attributes are malformed")
        except RecursionError:
            self.faults.append(f"{place}: too many float operators follow one another")
        self.build.check_limits()
        if result not in self.values:
            self.failed.add(result)

    def _input(self, value: onnx.ValueInfoProto) -> None:
        tensor = value.type.tensor_type
        sizes = [dim.dim_value for dim in tensor.shape.dim]
        if not tensor.HasField("shape") or min(sizes[1:], default=1) < 1:
            raise InputError("every size but the batch must be fixed")
        shape = checked_shape("its shape", [max(size, 1) for size in sizes]) if sizes else ()
        if sizes and sizes[0] < 1:
            self.batch.batched.add(value.name)
        is_nchw = len(shape) == 4 and not (self.keeps_layout or self._is_transposed(value.name))
        axes = channels_last(4) if is_nchw else in_order(len(shape))
        x = self.build.tensor(Codes(0, shape, axes, tensor.elem_type == TensorProto.UINT8))
        self.edges.append(x.tensor)
        self.stored[x.tensor] = x.stored(value.name)

        def finish(target: Destination) -> Codes:
            y = target.quantization
            layer = Quantize(x.inner, float(y.scale), y.zero_point, "even")
            output = self.build.add(target.index, layer, [x], target.like(x))
            return clamped(self.build, output, target)

        if is_float := tensor.elem_type == TensorProto.FLOAT:
            self.float_inputs[value.name] = x
        self.values[value.name] = Pending(shape, finish) if is_float else x

    def _is_transposed(self, name: str) -> bool:
        """Whether an input is turned into NCHW first, as in a model that came from TensorFlow."""
        for op in self.operators:
            if op.inputs[:1] == (name,):
                if not op.type.endswith(file.CONVERSIONS):
                    return op.type == "Transpose" and op.attributes.get("perm") == [0, 3, 1, 2]
                name = op.outputs[0]
        return False

    def _operator(self, op: Operator) -> None:
        supported.check_signature(op, self.source.node[op.index])
        operands = [self._read(name) if name else None for name in op.inputs]
        operands += [None] * (MOST_OPERANDS - len(operands))
        name = op.outputs[0]
        if name in self.values:
            raise InputError(f"it writes {name!r} a second time")
        result = supported.OPERATORS[op.type][0](self.build, op, operands)
        self.batch.follow(op, operands, result)
        if isinstance(result, Codes):
            self.stored.setdefault(result.tensor, result.stored(name))
        elif isinstance(result, Pending):
            result = _finishing_as(op, result, is_shared=self.readers[name] > 1)
        self.values[name] = result
        earlier = [self.transposed_by[x] for x in op.inputs if x in self.transposed_by]
        if self.keeps_layout and (earlier or op.type == "Transpose"):
            self.transposed_by[name] = op.index if op.type == "Transpose" else max(earlier)

    def _read(self, name: str) -> Value:
        if name not in self.values:
            raise InputError(f"nothing before it writes {name!r}")
        value = self.values[name]
        if isinstance(value, Codes) and value.is_index:
            raise InputError("the result of an ArgMax can only be an output")
        return value

    def _output(self, name: str) -> None:
        writers = [op.index for op in self.operators if op.outputs[0] == name]
        x = self.float_inputs.get(name) or self.values.get(name)
        if not (writers or isinstance(x, Codes)):
            raise InputError("no operator writes it")
        index = writers[0] if writers else len(self.operators)
        if isinstance(x, Scaled) or (isinstance(x, Pending) and x.lossless):
            real = scaled(index, x)
            x = as_floats(self.build, index, replace(real, codes=self._ordered(name, real.codes)))
        elif isinstance(x, Codes) and not x.is_index:
            x = self._ordered(name, x)
        elif isinstance(x, Pending) and x.in_float:
            x = x.in_float()
        if not isinstance(x, Codes):
            raise InputError(f"{self.operators[index]} has no quantized result")
        if x.tensor in self.edges:
            dtype = np.float32 if name in self.float_inputs else np.int8
            x = self.build.add(index, Reshape(x.inner, x.inner, "copy", dtype), [x], x)
        self.edges.append(x.tensor)
        self.stored[x.tensor] = x.stored(name)

    def _ordered(self, name: str, x: Codes) -> Codes:
        """An output's codes, after any Transpose that no layer has carried out yet."""
        if name not in self.transposed_by:
            return x
        return self.build.arranged(self.transposed_by[name], x, in_order(len(x.shape)))


class _PlacedError(InputError):
    """One whose message already names its operator."""


def _finishing_as(op: Operator, value: Pending, is_shared: bool) -> Pending:
    """A later operator finishes a float result, but a fault in it is still that of `op`.

    Several readers keep `op` from being fused.
    """

    def finish(target: Destination) -> Codes:
        try:
            return value.finish(replace(target, direct=False) if is_shared else target)
        except _PlacedError:
            raise
        except InputError as error:
            raise _PlacedError(f"{op}: {error}") from None

    return replace(value, finish=finish)
