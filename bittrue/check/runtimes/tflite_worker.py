"""The script that runtimes/tflite.py starts: it answers pickled requests until its input ends."""

import math
import os
import pickle
import struct
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

Tensors = dict[int, NDArray[Any]]
Invoke = Callable[[Tensors], Tensors]  # runs one frame, and keeps its variables for the next

OUTPUTS_SLOT, OPERATORS_SLOT = 8, 10  # in a subgraph's vtable
TABLED = ("ADD", "SUB", "MUL", "LOGISTIC", "TANH", "QUANTIZE", "MAX_POOL_2D")  # by XNNPACK


def litert(content: bytes, main: Any, written: list[int]) -> list[Invoke]:
    from ai_edge_litert.interpreter import OpResolverType

    reference = {"experimental_op_resolver_type": OpResolverType.BUILTIN_REF}
    return [_interpreter(content, written, **reference, experimental_preserve_all_tensors=True)]


def default(content: bytes, main: Any, written: list[int]) -> list[Invoke]:
    """Return the outputs of LiteRT's interpreter, with no options and the file as it is."""
    return [_interpreter(content, main.OutputsAsNumpy().tolist())]


def xnnpack(content: bytes, main: Any, written: list[int]) -> list[Invoke]:
    """Run with XNNPACK. Preserving tensors turns it off, so a second interpreter outputs them."""
    hidden = _squared(content, main)
    shown = [index for index in written if index not in hidden]
    return [
        _interpreter(_with_outputs(content, main, shown), shown),
        *default(content, main, shown),
    ]


def _squared(content: bytes, main: Any) -> set[int]:
    """Find the tensors whose square XNNPACK would round differently if they were outputs."""
    model, written, found = tflite.Model.GetRootAs(content), set(), set()
    for op in map(main.Operators, range(main.OperatorsLength())):
        if tflite.opcode2name(model.OperatorCodes(op.OpcodeIndex()).BuiltinCode()) in TABLED:
            if op.InputsLength() == 2 and op.Inputs(0) == op.Inputs(1) in written:
                found.add(op.Inputs(0))
            written.add(op.Outputs(0))
    return found


def _interpreter(content: bytes, wanted: list[int], **options: object) -> Invoke:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=content, **options)
    interpreter.allocate_tensors()

    def invoke(inputs: Tensors) -> Tensors:
        for index, values in inputs.items():
            interpreter.set_tensor(index, values)
        interpreter.invoke()
        return {index: interpreter.get_tensor(index) for index in wanted}

    return invoke


def _with_operators(content: bytes, main: Any, kept: list[int]) -> bytes:
    """Shorten the vector in place. Each entry is an offset from where that entry stands."""
    edited, start = bytearray(content), main._tab.Vector(main._tab.Offset(OPERATORS_SLOT))
    offsets = [main.Operators(index)._tab.Pos - start - 4 * n for n, index in enumerate(kept)]
    struct.pack_into(f"<{len(kept) + 1}I", edited, start - 4, len(kept), *offsets)
    return bytes(edited)


def _with_outputs(content: bytes, main: Any, outputs: list[int]) -> bytes:
    """Append a vector to the flatbuffer, and point the subgraph's `outputs` at it."""
    edited = bytearray(content) + bytes(-len(content) % 4)
    field = main._tab.Pos + main._tab.Offset(OUTPUTS_SLOT)
    struct.pack_into("<I", edited, field, len(edited) - field)
    return bytes(edited + struct.pack(f"<I{len(outputs)}i", len(outputs), *outputs))


def micro(content: bytes, main: Any, written: list[int]) -> list[Invoke]:
    """Run in tflite-micro.

    The outputs come from a second interpreter, whose only option is the size of its memory.
    """
    from tflite_micro.python.tflite_micro.runtime import Interpreter, InterpreterConfig

    elements = sum(math.prod(_shape(main, index)) for index in range(main.TensorsLength()))
    # SPACE_TO_BATCH_ND reads memory that it never sets. From 32 MB up, malloc gives zeros.
    arena_size = 2**25 + 8 * elements + 4 * len(content) + 1024 * main.TensorsLength()
    preserving = {"intrepreter_config": InterpreterConfig.kPreserveAllTensors}  # its own spelling
    # A memory plan in the file would overwrite tensors. The new name has the same length.
    unplanned = content.replace(b"OfflineMemoryAllocation", b"UnusedMemoryAllocations")
    exposed = Interpreter.from_bytes(unplanned, arena_size=arena_size, **preserving)
    plain = Interpreter.from_bytes(content, arena_size=arena_size)

    def invoke(inputs: Tensors) -> Tensors:
        for interpreter in exposed, plain:
            for position in range(main.InputsLength()):
                interpreter.set_input(inputs[main.Inputs(position)], position)
            interpreter.invoke()
        tensors = {index: np.array(exposed.GetTensor(index, 0)["tensor_data"]) for index in written}
        return tensors | {main.Outputs(n): plain.get_output(n) for n in range(main.OutputsLength())}

    return [invoke]


RUNNERS = {"tflite-micro": micro, "litert": litert, "xnnpack": xnnpack, "default": default}


def answer(
    match: str, content: bytes, frames: list[Tensors], cut: tuple[list[int], list[int]] | None
) -> list[Tensors]:
    """Serve one request. `cut` gives the operators to keep, and the new outputs."""
    main = tflite.Model.GetRootAs(content).Subgraphs(0)
    if cut:
        content = _with_outputs(_with_operators(content, main, cut[0]), main, cut[1])
        main = tflite.Model.GetRootAs(content).Subgraphs(0)
    if set(frames[0]) != set(needed := main.InputsAsNumpy().tolist()):
        raise ValueError(f"the model's inputs are tensors {needed}, not {list(frames[0])}")
    operators = map(main.Operators, range(main.OperatorsLength()))
    outputs = (op.Outputs(n) for op in operators for n in range(op.OutputsLength()))
    written = [t for t in outputs if main.Tensors(t).Type() != tflite.TensorType.RESOURCE]
    interpreters, replies = RUNNERS[match](content, main, written), []
    for frame in frames:
        inputs = {index: x.reshape(_shape(main, index)).copy() for index, x in frame.items()}
        tensors = inputs | {t: y for run in interpreters for t, y in run(inputs).items()}
        replies.append({t: y.view(np.int8) if y.dtype == bool else y for t, y in tensors.items()})
    return replies


def _shape(main: Any, index: int) -> list[int]:
    tensor = main.Tensors(index)
    return [tensor.Shape(axis) for axis in range(tensor.ShapeLength())]


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a runtime prints belongs in the log
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        reply: list[Tensors] | str
        try:
            reply = answer(*pickle.load(sys.stdin.buffer))
        except Exception as error:
            reply = str(error)
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
