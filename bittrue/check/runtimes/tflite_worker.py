"""The script that runtimes/tflite.py starts: it answers pickled requests until its input ends."""

import math
import os
import pickle
import struct
import sys
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

Tensors = dict[int, NDArray[Any]]

OUTPUTS_SLOT = 8  # in a subgraph's vtable
TABLED = ("ADD", "SUB", "MUL", "LOGISTIC", "TANH", "QUANTIZE", "MAX_POOL_2D")  # by XNNPACK


def litert(content: bytes, main: Any, inputs: Tensors, wanted: list[int]) -> Tensors:
    from ai_edge_litert.interpreter import OpResolverType

    return _interpret(
        content,
        inputs,
        wanted,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )


def default(content: bytes, main: Any, inputs: Tensors, wanted: list[int]) -> Tensors:
    """The outputs of LiteRT's interpreter, with no options and the file as it is."""
    return _interpret(content, inputs, main.OutputsAsNumpy().tolist())


def xnnpack(content: bytes, main: Any, inputs: Tensors, wanted: list[int]) -> Tensors:
    """Preserving tensors would turn XNNPACK off, so a second run has them as outputs."""
    hidden = {*inputs, *_squared(content, main)}
    computed = [index for index in wanted if index not in hidden]
    exposed = _interpret(_with_outputs(content, main, computed), inputs, computed)
    return inputs | exposed | default(content, main, inputs, wanted)


def _squared(content: bytes, main: Any) -> set[int]:
    """Tensors that would change how XNNPACK rounds their own square, if they were outputs."""
    model, written, found = tflite.Model.GetRootAs(content), set(), set()
    for op in map(main.Operators, range(main.OperatorsLength())):
        if tflite.opcode2name(model.OperatorCodes(op.OpcodeIndex()).BuiltinCode()) in TABLED:
            if op.InputsLength() == 2 and op.Inputs(0) == op.Inputs(1) in written:
                found.add(op.Inputs(0))
            written.add(op.Outputs(0))
    return found


def _interpret(content: bytes, inputs: Tensors, wanted: list[int], **options: object) -> Tensors:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=content, **options)
    interpreter.allocate_tensors()
    for index, values in inputs.items():
        interpreter.set_tensor(index, values)
    interpreter.invoke()
    return {index: interpreter.get_tensor(index) for index in wanted}


def _with_outputs(content: bytes, main: Any, outputs: list[int]) -> bytes:
    """Append a vector to the flatbuffer, and point the subgraph's `outputs` at it."""
    edited = bytearray(content) + bytes(-len(content) % 4)
    field = main._tab.Pos + main._tab.Offset(OUTPUTS_SLOT)
    struct.pack_into("<I", edited, field, len(edited) - field)
    return bytes(edited + struct.pack(f"<I{len(outputs)}i", len(outputs), *outputs))


def micro(content: bytes, main: Any, inputs: Tensors, wanted: list[int]) -> Tensors:
    """The outputs come from a second run, whose only option is the size of its memory."""
    from tflite_micro.python.tflite_micro.runtime import Interpreter, InterpreterConfig

    elements = sum(math.prod(_shape(main, index)) for index in wanted)
    arena_size = 2**20 + 8 * elements + 4 * len(content) + 1024 * len(wanted)

    def invoked(**options: object) -> Any:
        interpreter = Interpreter.from_bytes(content, arena_size=arena_size, **options)
        for position in range(main.InputsLength()):
            interpreter.set_input(inputs[main.Inputs(position)], position)
        interpreter.invoke()
        return interpreter

    exposed = invoked(intrepreter_config=InterpreterConfig.kPreserveAllTensors)  # its own spelling
    tensors = {index: np.array(exposed.GetTensor(index, 0)["tensor_data"]) for index in wanted}
    plain = invoked()
    return tensors | {main.Outputs(n): plain.get_output(n) for n in range(main.OutputsLength())}


RUNNERS = {"tflite-micro": micro, "litert": litert, "xnnpack": xnnpack, "default": default}


def answer(match: str, content: bytes, inputs: Tensors) -> Tensors:
    main = tflite.Model.GetRootAs(content).Subgraphs(0)
    if set(inputs) != set(needed := main.InputsAsNumpy().tolist()):
        raise ValueError(f"the model's inputs are tensors {needed}, not {list(inputs)}")
    shaped = {index: x.reshape(_shape(main, index)).copy() for index, x in inputs.items()}
    operators = map(main.Operators, range(main.OperatorsLength()))
    wanted = [*inputs, *(index for op in operators for index in op.OutputsAsNumpy().tolist())]
    return RUNNERS[match](content, main, shaped, wanted)


def _shape(main: Any, index: int) -> list[int]:
    tensor = main.Tensors(index)
    return [tensor.Shape(axis) for axis in range(tensor.ShapeLength())]


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a runtime prints belongs in the log
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        reply: Tensors | str
        try:
            reply = answer(*pickle.load(sys.stdin.buffer))
        except Exception as error:
            reply = str(error)
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
