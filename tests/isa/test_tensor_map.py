"""The encoder of tensor maps. tests/sim/ptx/test_ptx_tensor_copies.py checks it against ptxas."""

import pytest

from bittrue.errors import InputError
from bittrue.isa.tensor_map import encode_tiled

GOOD = {"element": "f16", "sizes": [64, 48], "strides": [128], "box": [32, 8]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"element": "f8"}, "an element type of u8"),
        ({"sizes": [1] * 6}, "1 to 5 dimensions, not 6"),
        ({"sizes": [0, 4]}, "2 sizes from 1 to"),
        ({"strides": []}, "1 strides"),
        ({"strides": [136]}, "multiples of 16"),
        ({"box": [32, 257]}, "box sizes from 1 to 256"),
        ({"box": [4, 8]}, "a multiple of 16 bytes, not 8"),
        ({"swizzle": 32}, "fit its swizzle of 32 bytes, not 64"),
        ({"swizzle": 3}, "a swizzle of 0, 32"),
        ({"element": "u16", "nan_fill": True}, "a float type"),
    ],
)
def test_what_the_driver_refuses_is_refused(change, message):
    assert len(encode_tiled(**GOOD)) == 120
    with pytest.raises(InputError, match=message):
        encode_tiled(**GOOD | change)
