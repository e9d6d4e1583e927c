import numpy as np
import pytest

from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant.rounding import Requant
from bittrue.golden.reference import exact_sums
from bittrue.mutation.operands import more_operands

WEIGHTS = np.random.default_rng(0).integers(-128, 128, (4, 2, 3, 5))
OPTIONS = {"requant": Requant(0, 0), "weight_zero_point": 40}


@pytest.mark.parametrize(
    "layer",
    [
        Linear((2, 30), WEIGHTS.reshape(4, 30), **OPTIONS),
        Conv2d((1, 4, 5, 10), WEIGHTS, dilation=2, groups=2, **OPTIONS),
    ],
)
def test_every_channel_meets_both_of_its_extreme_sums(layer):
    random, given = np.random.default_rng(0), [np.zeros(layer.input_shape, np.int8)]
    sums = [exact_sums(layer, *more_operands(random, layer, given)) for _ in range(300)]
    ends = (WEIGHTS.reshape(4, -1) - 40) * np.array([-128, 127])[:, None, None]
    assert np.reshape(sums, (-1, 4)).max(axis=0).tolist() == ends.max(axis=0).sum(axis=1).tolist()
    assert np.reshape(sums, (-1, 4)).min(axis=0).tolist() == ends.min(axis=0).sum(axis=1).tolist()
