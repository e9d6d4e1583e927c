"""Run a model in a default onnxruntime session."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.base.files import PathLike
from bittrue.check.runtimes import RuntimeRun, not_installed
from bittrue.errors import ToolError
from bittrue.golden.importers.load import cut_at

UINT8_WEIGHTS = "uint8 weights"  # in place of an option: the same weights, stored 128 higher

Arrays = Mapping[int | str, NDArray[Any]]

UNSTEADY = (
    "onnxruntime's outputs change when its inner tensors are read, so the difference may start "
    "before the layer that is named"
)


def run(path: PathLike, match: str, inputs: Arrays, option: str | None = None) -> RuntimeRun:
    """Run one sample. Return the unchanged file's outputs, and its inner integer tensors."""
    if not (find_spec("onnxruntime") and find_spec("onnx")):
        raise not_installed("onnxruntime")
    import onnxruntime

    from bittrue.golden.importers.onnx import file

    plain, exposed = _sessions(file.load(Path(path)).SerializeToString(), option, cut_at(path))
    outputs, tensors = plain(inputs), exposed(inputs)
    is_steady = all(np.array_equal(y, tensors[name], equal_nan=True) for name, y in outputs.items())
    return RuntimeRun(
        {**tensors, **outputs},
        onnxruntime.__version__,
        f"a session with {_setting(option)}" if option else "a default session",
        () if is_steady else (UNSTEADY,),
    )


def remedy(option: str) -> str:
    return (
        "Quantize with weight_type=QUInt8" if option == UINT8_WEIGHTS else f"Set {_setting(option)}"
    )


def _setting(option: str) -> str:
    return option if option == UINT8_WEIGHTS else f"{option}=1"


@lru_cache(maxsize=1)
def _sessions(
    content: bytes, option: str | None, until: tuple[str, ...]
) -> tuple[Callable[[Arrays], Arrays], ...]:
    """Create the default session, and one that outputs every tensor.

    An output is exempt from the session's rewrites, so the second is given them ready made.
    A cut model has only the second, as the cut alone would change those rewrites.
    """
    import onnx

    from bittrue.golden.importers.onnx import convert

    if option == UINT8_WEIGHTS:
        content, option = _with_unsigned_weights(content, until), None
    model = onnx.load_model_from_string(content)
    plain, signed = (None, ()) if until else _plain_session(content, option)
    graph = convert.to_graph(model, "", until, signed)
    # Asking for a float value between two conversions would undo their fusion. These are integers.
    edges = {value.name for value in (*model.graph.input, *model.graph.output)}
    inner = {x.key: x for x in graph.stored.values() if x.key not in edges}
    for name in inner:
        model.graph.output.add(name=str(name))
    rewritten = _session(model.SerializeToString(), option)

    def exposed(inputs: Arrays) -> Arrays:
        tensors = dict(rewritten(inputs))
        for stored in graph.stored.values():
            if (
                stored.key in tensors
                and (x := tensors[stored.key]).dtype.kind == "u"
                and not stored.unsigned
            ):
                tensors[stored.key] = np.asarray(x ^ 1 << 8 * x.itemsize - 1).view(f"i{x.itemsize}")
        return tensors

    return plain or exposed, exposed


def _plain_session(
    content: bytes, option: str | None
) -> tuple[Callable[[Arrays], Arrays], set[str]]:
    """Create the default session. Also return the conversions that it left as int8."""
    import onnx

    with tempfile.TemporaryDirectory() as folder:
        session = _session(content, option, saved := Path(folder, "optimized.onnx"))
        graph = onnx.load(saved).graph
    signed = {x.name for x in graph.initializer if x.data_type == onnx.TensorProto.INT8}
    quantizers = (node for node in graph.node if node.op_type == "QuantizeLinear")
    return session, {node.output[0] for node in quantizers if signed.intersection(node.input[2:])}


def _with_unsigned_weights(content: bytes, until: tuple[str, ...]) -> bytes:
    """Store as uint8 the int8 weights that the session would multiply by uint8 activations."""
    import onnx

    from bittrue.golden.importers.onnx import convert, file

    model, rewritten = (onnx.load_model_from_string(content) for _ in range(2))
    convert.to_graph(rewritten, "", until)
    arrays = {x.name: file.array(x) for x in rewritten.graph.initializer}
    before, after = ({x.output[0]: x for x in y.graph.node} for y in (model, rewritten))

    def has_type(name: str, dtype: type) -> bool:
        return name in arrays and arrays[name].dtype == dtype

    for name, node in after.items():
        if node.op_type in ("QLinearConv", "QLinearMatMul", "QGemm"):
            zero, holder, place = node.input[2:3], before[name], 3
        elif node.op_type in ("Conv", "MatMul", "Gemm") and after.keys() >= {*node.input[:2]}:
            zero, holder, place = after[node.input[0]].input[2:3], before[node.input[1]], 0
        else:
            continue
        stored = holder.input[place : place + 3 : 2]  # the weights and their zero point
        is_mixed = all(has_type(x, np.uint8) for x in zero) and all(
            has_type(x, np.int8) for x in stored
        )
        for n in (place, place + 2) if is_mixed and len(stored) == 2 else ():
            values = np.asarray(arrays[holder.input[n]].view(np.uint8) ^ 0x80)
            holder.input[n] = f"{name}/uint8/{n}"
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, holder.input[n]))
    return bytes(model.SerializeToString())


@cache
def saturates() -> bool:
    """Tell whether this CPU's onnxruntime gets 255 * 127 + 255 * 127 wrong."""
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "probe",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, (4, 32))],
        [helper.make_tensor_value_info("y", TensorProto.INT32, (4, 16))],
        [numpy_helper.from_array(np.full((32, 16), 127, np.int8), "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    sums = _session(model.SerializeToString())({"x": np.full((4, 32), 255, np.uint8)})["y"]
    return bool((sums != 32 * 255 * 127).any())


def _session(
    model: bytes, option: str | None = None, saved: Path | None = None
) -> Callable[[Arrays], Arrays]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    if saved:
        options.optimized_model_filepath = str(saved)
    if option:
        options.add_session_config_entry(option, "1")
    with _as_tool_error():
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [value.name for value in session.get_outputs()]

    def execute(inputs: Arrays) -> Arrays:
        with _as_tool_error():
            return dict(zip(names, session.run(None, dict(inputs)), strict=True))

    return execute


@contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its errors share no other base
        raise ToolError(f"onnxruntime failed: {' '.join(str(error).split())}") from None
