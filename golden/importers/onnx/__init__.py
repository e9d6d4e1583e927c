"""Import a quantized ONNX model, in QDQ or QOperator form, as onnxruntime computes it.

The graph holds only integer tensors. So a float value of the file stays symbolic (see values.py)
until a QuantizeLinear says how to round it, and only then becomes layers.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from bittrue.base.files import blaming
from bittrue.base.text import pip_install
from bittrue.errors import ToolError
from bittrue.golden.graph import Graph


def read_model(path: Path, layer: int | None = None, until: Sequence[str] = ()) -> Graph:
    """Read the whole model, the part that `until` needs, or only operator number `layer`."""
    if not find_spec("onnx"):
        raise ToolError(
            f"reading .onnx files needs the onnx package: {pip_install('bittrue[onnx]')}"
        )
    from bittrue.golden.importers.onnx import convert, file

    model = file.load(path)
    with blaming(path):
        graph = convert.to_graph(model, path.stem, until)
        return graph if layer is None else graph.only(layer)
