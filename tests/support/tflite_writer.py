"""Writes .tflite files, with the builders of the published schema."""

from dataclasses import dataclass, field
from functools import partial

import flatbuffers
import numpy as np
import tflite


@dataclass(eq=False)
class Tensor:
    content: np.ndarray  # an activation's gives only its shape and type
    scale: tuple = (1.0,)
    zero_point: tuple = (0,)
    axis: int = 0
    constant: bool = False
    variable: bool = False
    int4: bool = False
    name: bytes = b""
    dynamic: bool = False  # its batch
    fields: dict = field(default_factory=dict)  # further ones of its table

    @property
    def shape(self):
        return self.content.shape

    def stored_bytes(self):
        if not self.int4:
            return self.content.tobytes()
        halves = np.append(self.content.ravel(), [0] * (self.content.size % 2)).astype(np.int8) & 15
        return (halves[::2] | halves[1::2] << 4).tobytes()


@dataclass
class Op:
    name: str
    inputs: list  # None for one that is left out
    output: Tensor
    options_name: str | None = None
    options: dict = field(default_factory=dict)
    more_outputs: list = field(default_factory=list)
    intermediates: list = field(default_factory=list)

    @property
    def outputs(self):
        return [self.output, *self.more_outputs]


def constant(values, dtype=np.int32):
    return Tensor(np.array(values, dtype), (), (), constant=True)


def tensors_of(ops):
    """In the order of their indices."""
    return list(
        dict.fromkeys(x for op in ops for x in (*op.inputs, *op.outputs, *op.intermediates) if x)
    )


def inputs_of(ops):
    written = {y for op in ops for y in (*op.outputs, *op.intermediates)}
    return [x for x in tensors_of(ops) if not (x.constant or x.variable or x in written)]


def model(*ops, unused=(), passed=(), version=3, metadata=(), code_fields=("old", "new")):
    """What no operator writes is an input, and what none reads is an output.

    `unused` are more inputs, and `passed` are inputs that are outputs too.
    In any table, a numbered field is a slot that the `tflite` package does not know.
    """
    builder = flatbuffers.Builder()

    def table(name, extra=None, **fields):
        fields |= extra or {}
        for key, value in fields.items():
            if isinstance(value, np.ndarray):
                fields[key] = builder.CreateNumpyVector(value)
            elif isinstance(value, bytes):
                fields[key] = partial(
                    builder.PrependUOffsetTRelativeSlot, key, builder.CreateString(value), 0
                )
        builder.StartObject(16)
        for key, value in fields.items():
            if callable(value):
                value()
            elif isinstance(key, int):
                builder.PrependInt32Slot(key, value, 0)
            else:
                getattr(tflite, f"{name}Add{key}")(builder, value)
        return builder.EndObject()

    def tables(offsets):
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    numbers = {tensor: index for index, tensor in enumerate([*tensors_of(ops), *unused])}

    def indices(tensors):
        return np.int32([numbers.get(tensor, -1) for tensor in tensors])

    names, codes = list(dict.fromkeys(op.name for op in ops)), []
    for name in names:
        code = getattr(tflite.BuiltinOperator, name)
        old = min(code, 127) if "old" in code_fields else 0
        new = code if "new" in code_fields else 0
        codes.append(
            table(
                "OperatorCode",
                DeprecatedBuiltinCode=old,
                BuiltinCode=new,
                Version=1 + (name == "BROADCAST_TO"),
            )
        )
    buffers, tensors, operators = [table("Buffer")], [], []
    for tensor in numbers:
        if tensor.constant:
            builder.Prep(16, len(data := tensor.stored_bytes()))
            buffers.append(table("Buffer", Data=builder.CreateByteVector(data)))
        quantization = table(
            "QuantizationParameters",
            Scale=np.float32(tensor.scale),
            ZeroPoint=np.int64(tensor.zero_point),
            QuantizedDimension=tensor.axis,
        )
        kind = "INT4" if tensor.int4 else tensor.content.dtype.name.upper()
        tensors.append(
            table(
                "Tensor",
                tensor.fields,
                Name=builder.CreateString(tensor.name),
                Shape=np.int32(tensor.shape),
                **({"ShapeSignature": np.int32([-1, *tensor.shape[1:]])} if tensor.dynamic else {}),
                Type=getattr(tflite.TensorType, kind),
                Buffer=len(buffers) - 1 if tensor.constant else 0,
                Quantization=quantization,
                **({"IsVariable": True} if tensor.variable else {}),
            )
        )
    for op in ops:
        fields = {"Inputs": indices(op.inputs), "Outputs": indices(op.outputs)}
        if op.intermediates:
            fields["Intermediates"] = indices(op.intermediates)
        if op.options_name:
            fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, op.options_name)
            fields["BuiltinOptions"] = table(op.options_name, op.options)
        operators.append(table("Operator", OpcodeIndex=names.index(op.name), **fields))
    read = {x for op in ops for x in op.inputs}
    subgraph = table(
        "SubGraph",
        Tensors=tables(tensors),
        Inputs=indices([*inputs_of(ops), *unused]),
        Outputs=indices([*(y for op in ops for y in op.outputs if y not in read), *passed]),
        Operators=tables(operators),
    )
    notes = [table("Metadata", Name=builder.CreateString(name)) for name in metadata]
    root = table(
        "Model",
        Version=version,
        **({"Metadata": tables(notes)} if notes else {}),
        OperatorCodes=tables(codes),
        Subgraphs=tables([subgraph]),
        Buffers=tables(buffers),
    )
    builder.Finish(root, b"TFL3")
    return bytes(builder.Output())
