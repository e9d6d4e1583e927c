"""Find the scale and zero point of a model's 8-bit inputs and outputs, from their operators."""

from collections.abc import Mapping, Sequence

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.graph import Stored
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.values import Value, quantization

_MOVES = ("Identity", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze")


def port_scale(
    port: Stored, operators: Sequence[Operator], values: Mapping[str, Value]
) -> tuple[float, int] | None:
    """Find a port's scale and zero point: the two inputs after it in a quantized operator."""
    name, zero = str(port.key), np.zeros((), np.uint8 if port.unsigned else np.int8)
    names = {name}
    for op in operators:
        if op.type == "QuantizeLinear" and op.outputs[0] == name:
            at = 0
        elif not (reads := [n for n, read in enumerate(op.inputs) if read in names]):
            continue
        elif op.type.startswith(("DequantizeLinear", "QLinear", "QGemm")):
            at = reads[0]
        else:
            names.update(op.outputs if op.type in _MOVES else ())
            continue
        scale, zero_point, *_ = (*map(values.get, op.inputs[at + 1 : at + 3]), None, None)
        try:
            found = quantization(scale, zero if zero_point is None else zero_point)
        except InputError:
            return None
        return (float(found.scale), found.zero_point) if found.bits == 8 else None
    return None
