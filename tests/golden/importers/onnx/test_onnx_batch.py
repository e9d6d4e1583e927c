"""Which operators keep the samples of a dynamic batch apart, against onnxruntime."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bittrue.check.runtimes import onnx as runtime
from bittrue.golden.importers.onnx import batch, read_model
from support import onnx_models
from support.onnx_writer import Writer


def assert_apart(w, shape):
    run = runtime._session(w.model().SerializeToString())
    name, x = w.inputs[0].name, w.codes((3, *shape[1:]))
    alone = [next(iter(run({name: sample[None]}).values())) for sample in x]
    (together,) = run({name: x}).values()
    # Float sums may be added in another order.
    np.testing.assert_allclose(together, np.concatenate(alone).astype(int), atol=1)


@settings(max_examples=60)
@given(st.lists(st.sampled_from(onnx_models.STEPS), min_size=1, max_size=2), st.integers(0, 2**32))
def test_what_counts_as_apart_is_apart(tmp_path_factory, steps, seed):
    w, shape = Writer(seed=seed, opset=20), (1, 2, 3, 4)
    x = w.input(shape, dynamic=True)
    for step in steps:
        x = step(w, x)
    w.output(x)
    assume(len(w.inputs) == len(w.outputs) == 1)
    if not read_model(w.save(tmp_path_factory.getbasetemp())).across_batch:
        assert_apart(w, shape)


def tokens(back):
    """A class token, and heads that share an axis with the batch, as in torch's attention."""
    w = Writer()
    x = w.input((1, 3, 4), dynamic=True)
    count = w.node("Shape", [x.name], end=1)

    def sizes(*parts):
        names = [part if isinstance(part, str) else w.constant([part]) for part in parts]
        return [w.node("Concat", names, axis=0)]

    token = w.node("Expand", [w.constant(w.codes((1, 1, 4))), *sizes(count, 1, 1)])
    x = w.move(
        "Transpose", w.named(x, w.node("Concat", [token, x.name], axis=1)), (), perm=[1, 0, 2]
    )
    x = w.move("Reshape", x, (), sizes(4, w.node("Mul", [count, w.constant(2)]), 2))
    x = w.move("Transpose", x, (), perm=[1, 0, 2])
    keys = w.move("Transpose", x, (), perm=[0, 2, 1])
    x = w.between("MatMul", [x, keys], w.value((), 0.3))
    w.output(w.move("Reshape", x, (), sizes(count, 32) if back else sizes(32, count)))
    return w


def test_attention_keeps_its_samples_apart(tmp_path):
    assert not read_model(tokens(back=True).save(tmp_path)).across_batch
    assert_apart(tokens(back=True), (1, 3, 4))
    assert list(read_model(tokens(back=False).save(tmp_path)).across_batch.values()) == ["Reshape"]


@pytest.mark.parametrize("is_known", [True, False])
def test_an_operator_with_no_rule_counts_as_mixing(tmp_path, monkeypatch, is_known):
    w = Writer()
    w.output(w.between("Erf", [w.input((1, 4), dynamic=True)], w.value(())))
    if not is_known:
        monkeypatch.setattr(batch, "_ELEMENTWISE", batch._ELEMENTWISE - {"Erf"})
    assert read_model(w.save(tmp_path)).across_batch == ({} if is_known else {1: "Erf"})
