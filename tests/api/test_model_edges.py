"""What happens at a model's inputs and outputs, and to its layers' numbers."""

import pytest

import bittrue
from bittrue.errors import InputError
from support.onnx_writer import Writer


@pytest.mark.parametrize(("layer", "nearest"), [(0, "1"), (2, "1 or 4"), (9, "4")])
def test_a_missing_layer_names_its_neighbours(tmp_path, layer, nearest):
    w = Writer()
    x = w.between("Tanh", [w.input((1, 4))], w.value((1, 4)))
    w.output(w.between("Tanh", [x], w.value((1, 4))))
    with pytest.raises(InputError, match=f"no layer {layer}: try {nearest}, or see `bittrue info`"):
        bittrue.load(w.save(tmp_path), layer)
