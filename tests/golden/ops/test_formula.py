import numpy as np
import pytest

from bittrue.errors import InputError
from bittrue.golden import reference
from bittrue.golden.ops import expression as ex
from bittrue.golden.ops import fixed_point
from bittrue.golden.ops.formula import Formula, largest, total
from bittrue.golden.ops.movement import Reshape, view
from bittrue.golden.quant.rounding import Requant, rescale

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(-(2**15), 2**15, (3, 4, 5)).astype(np.int16)
WIDE = X.astype(np.int64)


def test_a_formula_broadcasts_and_wraps_to_its_type():
    x, row = ex.operand(0, X.shape, np.int16), np.arange(5)
    layer = Formula(abs(x) * row - (x < 0) + ex.bit_length(x & 255), np.int16)
    lengths = np.frexp(WIDE & 255)[1]
    expected = (abs(WIDE) * row - (WIDE < 0) + lengths).astype(np.int16)
    assert np.array_equal(reference.evaluate(layer, X), expected)


def test_reductions_visit_their_axes_in_order():
    x = ex.operand(0, X.shape, np.int16)
    assert np.array_equal(
        reference.evaluate(total(x * x, (0, 2), np.int64), X), (WIDE**2).sum((0, 2), keepdims=True)
    )
    assert np.array_equal(reference.evaluate(largest(x, [1]), X), X.max(1, keepdims=True))
    table, so_far = np.array([5, 1, 9, 4]), ex.previous(np.int32)
    layer = Formula(so_far * 31 + ex.constant(table).take(so_far & 3) + x, np.int32, axes=(0, 2))
    expected = np.zeros(4, np.int32)
    for column in WIDE.transpose(0, 2, 1).reshape(-1, 4):
        expected = (expected * np.int64(31) + table[expected & 3] + column).astype(np.int32)
    assert np.array_equal(reference.evaluate(layer, X).ravel(), expected)


@pytest.mark.parametrize("rule", ["q0.31", "q0.15", "single"])
def test_rescaling_is_the_layers_own(rule):
    requant = Requant.from_scale([0.5, 0.25, 3.0, 0.001, 1.0], rule)
    layer = Formula(fixed_point.rescale(ex.operand(0, X.shape, np.int16), requant), np.int64)
    assert np.array_equal(reference.evaluate(layer, X), rescale(WIDE, requant))


def test_an_index_or_a_shift_that_can_leave_its_range_is_refused():
    x = ex.operand(0, (4,))
    with pytest.raises(InputError, match="an index can be -128 to 127, outside 0 to 3"):
        x.take(x)
    with pytest.raises(InputError, match="a shift can be 0 to 127"):
        x >> ex.maximum(x, 0)


@pytest.mark.parametrize(
    "select",
    [lambda x: x[1:, ::-2, 3], lambda x: x.T, lambda x: np.broadcast_to(x[:, :1], (2, 3, 4, 5))],
)
def test_a_view_is_numpys(select):
    assert np.array_equal(reference.evaluate(view(X.shape, select, np.int16), X), select(X))


def test_a_view_of_everything_is_a_reshape():
    assert isinstance(view((1, 4, 1), lambda x: x.T), Reshape)
