"""Running a model under onnxruntime's fused integer kernels."""

from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.check.runtimes import RuntimeRun, not_installed
from bittrue.errors import ToolError

SETTINGS = {
    "session.qdqisint8allowed": "1",  # or int8 operators become uint8 ones, or stay in float
    "session.disable_double_qdq_remover": "1",  # which would replace two scales by a third
}
SATURATION = (
    "onnxruntime is at fault on this CPU: without VNNI it adds pairs of uint8 x int8 products in "
    "16 bits, which saturate, so layers with uint8 inputs and int8 weights can differ"
)


def run(path: Path, match: str, inputs: Mapping[int | str, NDArray[Any]]) -> RuntimeRun:
    """One sample's outputs, and every tensor of codes on the way to them."""
    if not (find_spec("onnxruntime") and find_spec("onnx")):
        raise not_installed("onnxruntime")
    import onnxruntime

    from bittrue.golden.importers.onnx import file, read_model

    graph, model = read_model(path), file.load(path)
    # Asking for a float value between two conversions would undo their fusion. These are codes.
    edges = {value.name for value in (*model.graph.input, *model.graph.output)}
    for stored in graph.stored.values():
        if stored.key not in edges:
            model.graph.output.add(name=str(stored.key))
    tensors = _execute(model.SerializeToString(), inputs)
    is_exposed = any(stored.unsigned for stored in graph.stored.values()) and graph.macs
    notes = [SATURATION] if is_exposed and saturates() else []
    return RuntimeRun(tensors, onnxruntime.__version__, notes)


@cache
def saturates() -> bool:
    """Whether 255 * 127 + 255 * 127 comes out wrong."""
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "probe",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, (4, 32))],
        [helper.make_tensor_value_info("y", TensorProto.INT32, (4, 16))],
        [numpy_helper.from_array(np.full((32, 16), 127, np.int8), "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    sums = _execute(model.SerializeToString(), {"x": np.full((4, 32), 255, np.uint8)})["y"]
    return bool((sums != 32 * 255 * 127).any())


def _execute(
    model: bytes, inputs: Mapping[int | str, NDArray[Any]]
) -> dict[int | str, NDArray[Any]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # The level above this one changes layouts to suit the CPU, and with them QLinearAdd's rounding.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    for name, value in SETTINGS.items():
        options.add_session_config_entry(name, value)
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        results = session.run(None, dict(inputs))
    except Exception as error:  # its errors share no other base
        raise ToolError(f"onnxruntime failed: {' '.join(str(error).split())}") from None
    return {value.name: array for value, array in zip(session.get_outputs(), results, strict=True)}
