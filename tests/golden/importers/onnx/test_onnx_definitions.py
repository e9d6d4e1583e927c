"""Corners of the operators' definitions, and where onnxruntime departs from them."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import read_model
from bittrue.golden.importers.onnx.supported import NEWEST_OPSET
from support.onnx_writer import Writer, assert_agrees

PADDINGS = [{}, {"pads": [1, 0, 1, 1]}, *({"auto_pad": m} for m in ("VALID", "SAME_LOWER"))]


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("in_float", [False, True])
def test_each_window_agrees_or_is_refused_by_name(tmp_path, kind, in_float):
    rare = {"dilations": [2, 2]} if kind == "MaxPool" else {"count_include_pad": 1}
    refused = set()
    for padding, ceil_mode, extra in itertools.product(PADDINGS, (0, 1), ({}, rare)):
        w = Writer()
        window = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": ceil_mode}
        x = w.input((1, 8, 6, 6), 0.1)
        y = w.node(kind, [w.real(x)], **window, **padding, **extra)
        y = w.node("Clip", [y, w.constant(np.float32(-20))]) if in_float else y
        w.output(w.quantize(y, w.value((), 0.2, np.int8(0))))
        try:
            assert_agrees(w.save(tmp_path))
        except InputError as error:
            refused |= {n for n in rare if n in str(error)} or {str(error)}
    assert refused == (set(rare) if in_float or kind == "MaxPool" else set())


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [(-9, -20, -1), (3, 2**63 - 1, -1), (2, 2**31 - 1, -2), (9, -9, -1), (-9, 2**63 - 1, 2)],
)
def test_a_slice_past_its_ends(tmp_path, start, end, step):
    w = Writer()
    bounds = [w.constant([n]) for n in (start, end, 0, step)]
    part = w.node("Slice", [w.constant(np.int8([5, 6, 7, 8])), *bounds])
    x = w.input((2,))
    w.output(w.value((), name=w.node("Concat", [x.name, part], axis=0)))
    assert_agrees(w.save(tmp_path))


@pytest.mark.parametrize(
    ("opset", "kind", "attributes", "message"),
    [
        (19, "MaxPool", {}, "kernel_shape"),
        (13, "Squeeze", {"axes": [0]}, r"\(Squeeze\): it is not valid in opset 13 .*axes"),
        (19, "Flatten", {"axis": 1.0}, "it is not valid in opset 19"),
        (NEWEST_OPSET + 1, "Identity", {}, f"opset {NEWEST_OPSET + 1} "),
    ],
)
def test_an_operator_that_its_opset_does_not_define(tmp_path, opset, kind, attributes, message):
    w = Writer("qoperator", opset=opset)
    w.output(w.move(kind, w.input((1, 2, 4, 4)), (), **attributes))
    with pytest.raises(InputError, match=message):
        read_model(w.save(tmp_path))


def test_an_output_dtype_that_contradicts_the_zero_point(tmp_path):
    w = Writer(opset=21)
    x = w.input((4,))
    y = w.node("QuantizeLinear", [w.real(x), *x.parameters], output_dtype=TensorProto.UINT8)
    w.output(w.value((), name=y))
    with pytest.raises(InputError, match="output_dtype is uint8, but its zero point is int8"):
        read_model(w.save(tmp_path))


def test_a_cast_ignores_what_is_only_for_float8(tmp_path):
    w = Writer(opset=24)
    sizes = w.node(
        "Cast", [w.constant(np.float32([2.7, 2]))], to=TensorProto.INT64, round_mode="up"
    )
    w.output(w.value((), name=w.node("Reshape", [w.input((4,)).name, sizes])))
    assert_agrees(w.save(tmp_path))


def test_a_conv_with_both_kinds_of_padding(tmp_path):
    w = Writer()
    operands = [w.input((1, 2, 4, 4)), w.stored(w.codes((3, 2, 2, 2)))]
    w.output(w.operator("Conv", operands, w.value(()), auto_pad="VALID", pads=[1] * 4))
    with pytest.raises(InputError, match="both pads and auto_pad"):
        read_model(w.save(tmp_path))


def test_a_fault_names_its_own_operator_and_not_the_conversion_after_it(tmp_path):
    w = Writer()
    x = w.input((4, 4))
    logs = w.node("LogSoftmax", [w.real(x)])
    w.output(w.quantize(w.node("Relu", [logs]), x))
    with pytest.raises(InputError, match=r"onnx: layer 1 \(LogSoftmax\): its result"):
        read_model(w.save(tmp_path))
