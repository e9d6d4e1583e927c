"""Random small ONNX models. `models()` draws a Writer; `writer.save(folder)` gives the file."""

import numpy as np
from hypothesis import strategies as st

from support import onnx_cnn_steps, onnx_steps
from support.onnx_cnn_steps import pick
from support.onnx_writer import Writer, described

PREFIXES = ["t", "module", 'a/b"\n*/ `é\\']
FORMS = [(form, dtype) for form in ("qdq", "qoperator") for dtype in (np.int8, np.uint8)]
FORMS += [("qdq", np.int16), ("qdq", np.uint16)]
STEPS = [*onnx_cnn_steps.STEPS, *onnx_steps.STEPS]


@st.composite
def models(draw, first=None):
    form, dtype = draw(st.sampled_from(FORMS))
    w = Writer(form, dtype, draw(st.integers(0, 2**32)), draw(st.sampled_from(PREFIXES)), opset=20)
    shape = [pick(w, 1, 1, 2), *w.rng.integers(1, 8, pick(w, 3, 3, 3, 2)).tolist()]
    x = w.input(shape, is_float=draw(st.booleans()), dynamic=shape[0] == 1 and draw(st.booleans()))
    steps = draw(
        st.lists(
            st.sampled_from(STEPS),
            min_size=not first,
            max_size=3,
        )
    )
    w.steps = [first, *steps] if first else steps
    for step in w.steps:
        x = step(w, x)
    w.output(x, is_float=draw(st.booleans()))
    if draw(st.booleans()):
        source = w.real(x) if w.form == "qdq" else x.name
        axis, keep = int(w.rng.integers(len(x.shape))), pick(w, 0, 1)
        w.outputs.append(described(w.node("ArgMax", [source], axis=axis, keepdims=keep), np.int64))
    return w
