"""Read an .onnx file and its external data into plain values."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import external_data_helper, helper, numpy_helper
from onnx.checker import ValidationError

from bittrue.base.files import blaming
from bittrue.errors import InputError
from bittrue.golden.quant import limits

CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
NODES_PER_OPERATOR = 8  # each one brings its conversions and constants


@dataclass(frozen=True)
class Operator:
    index: int
    type: str  # with its domain in front, unless that is the default
    opset: int  # of the default domain
    inputs: tuple[str, ...]  # an omitted one is ""
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    node: onnx.NodeProto

    @property
    def base_type(self) -> str:
        """The type without its domain. For a QOperator, the float operator that it fuses."""
        name = self.type.removeprefix("com.microsoft.").removeprefix("QLinear")
        return "Gemm" if name == "QGemm" else name

    @property
    def kind(self) -> str:
        """Its name in reports."""
        return re.sub("(?<=[a-z])(?=[A-Z])", "_", self.base_type).lower()

    def __str__(self) -> str:
        return f"layer {self.index} ({plain(self.type)})"


def load(path: Path) -> onnx.ModelProto:
    """Read the model with all its external data, and check the limits on size."""
    content = limits.read_model_bytes(path)
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.ir_version and model.graph.output and _opset(model)):
        raise InputError(f"{path} is not a complete ONNX model")
    with blaming(path):
        nodes = model.graph.node
        limits.check("nodes", len(nodes), NODES_PER_OPERATOR * limits.MAX_OPERATORS)
        count = sum(node.op_type not in (*CONVERSIONS, "Constant") for node in nodes)
        limits.check("operators", count, limits.MAX_OPERATORS)
        widest = max((len(node.input) for node in nodes), default=0)
        limits.check("operands in one operator", widest, limits.MAX_OPERANDS)
        named = {tensor.name for tensor in model.graph.initializer}
        edges = sum(value.name not in named for value in model.graph.input)
        limits.check("inputs and outputs", edges + len(model.graph.output), limits.MAX_OPERANDS)
        tensors = stored_tensors(model)
        elements = sum(abs(math.prod(tensor.dims)) for tensor in tensors)
        limits.check("weights", elements, limits.MAX_WEIGHTS)
        size = len(content)
        for tensor in filter(external_data_helper.uses_external_data, tensors):
            size += _load_external(tensor, path.parent)
            limits.check("bytes", size, limits.MAX_MODEL_BYTES)
    return model


def stored_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    return [*model.graph.initializer, *(a.t for a in attributes if a.HasField("t"))]


def operators(model: onnx.ModelProto) -> list[Operator]:
    opset = _opset(model)
    return [
        Operator(
            index,
            str(
                node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
            ),
            opset,
            tuple(node.input),
            tuple(node.output),
            {attribute.name: _value(attribute) for attribute in node.attribute},
            node,
        )
        for index, node in enumerate(model.graph.node)
    ]


def array(tensor: onnx.TensorProto) -> NDArray[Any]:
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError):
        raise InputError(f"the data of {tensor.name!r} does not fit its shape") from None


def plain(name: str) -> str:
    """Escape a name from the file, so that it is safe to print on one line."""
    return ascii(name)[1:-1]


def _opset(model: onnx.ModelProto) -> int:
    return max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0)


def _value(attribute: onnx.AttributeProto) -> Any:
    try:
        value = helper.get_attribute_value(attribute)
    except ValueError:
        raise InputError(f"the attribute {attribute.name!r} has no value") from None
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _load_external(tensor: onnx.TensorProto, folder: Path) -> int:
    """Reads one tensor's data, and returns its size in bytes."""
    try:
        info = external_data_helper.ExternalDataInfo(tensor)
        source = (folder / info.location).resolve()
        if not source.is_relative_to(folder.resolve()):
            raise ValueError("it lies outside the model's folder")
        size = info.length or source.stat().st_size - (info.offset or 0)
        limits.check("bytes of external data", size, limits.MAX_MODEL_BYTES)
        external_data_helper.load_external_data_for_tensor(tensor, str(folder))
    except (OSError, ValueError, TypeError, RuntimeError, ValidationError) as error:
        cause = plain(str(error))
        raise InputError(f"cannot read the external data of {tensor.name!r}: {cause}") from None
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]
    return len(tensor.raw_data)
