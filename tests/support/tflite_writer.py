"""Writes one-operator .tflite files, with the builders of the published schema."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
import tflite


@dataclass
class Tensor:
    content: np.ndarray  # an activation's gives only its shape and type
    scale: tuple = (1.0,)
    zero_point: tuple = (0,)
    axis: int = 0
    constant: bool = False


def model(operator, options_name, options, inputs, output):
    builder = flatbuffers.Builder()

    def table(name, **fields):
        getattr(tflite, f"{name}Start")(builder)
        for key, value in fields.items():
            getattr(tflite, f"{name}Add{key}")(builder, value)
        return getattr(tflite, f"{name}End")(builder)

    def numbers(values, dtype):
        return builder.CreateNumpyVector(np.array(values, dtype))

    def tables(offsets):
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    buffers, tensors = [table("Buffer")], []
    for tensor in [*inputs, output]:
        if tensor.constant:
            data = builder.CreateByteVector(tensor.content.tobytes())
            buffers.append(table("Buffer", Data=data))
        quantization = table(
            "QuantizationParameters",
            Scale=numbers(tensor.scale, np.float32),
            ZeroPoint=numbers(tensor.zero_point, np.int64),
            QuantizedDimension=tensor.axis,
        )
        tensors.append(
            table(
                "Tensor",
                Shape=numbers(tensor.content.shape, np.int32),
                Type=getattr(tflite.TensorType, tensor.content.dtype.name.upper()),
                Buffer=len(buffers) - 1 if tensor.constant else 0,
                Quantization=quantization,
            )
        )
    only = table(
        "Operator",
        Inputs=numbers(range(len(inputs)), np.int32),
        Outputs=numbers([len(inputs)], np.int32),
        BuiltinOptionsType=getattr(tflite.BuiltinOptions, options_name),
        BuiltinOptions=table(options_name, **options),
    )
    subgraph = table(
        "SubGraph",
        Tensors=tables(tensors),
        Inputs=numbers([0], np.int32),
        Outputs=numbers([len(inputs)], np.int32),
        Operators=tables([only]),
    )
    code = getattr(tflite.BuiltinOperator, operator)
    codes = tables([table("OperatorCode", DeprecatedBuiltinCode=min(code, 127), BuiltinCode=code)])
    root = table(
        "Model",
        Version=3,
        OperatorCodes=codes,
        Subgraphs=tables([subgraph]),
        Buffers=tables(buffers),
    )
    builder.Finish(root, b"TFL3")
    return bytes(builder.Output())
