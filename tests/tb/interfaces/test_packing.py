import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bittrue.tb.interfaces.packing import Field, Layout, TensorSpec

BYTES = TensorSpec((2, 3), 8, 8, True, False)
SUMS = TensorSpec((2,), 32, 9, True, True)


@pytest.mark.parametrize(
    ("spec", "width", "layout", "values", "words"),
    [
        (BYTES, 32, {}, [1, 2, 3, 4, 5, -1], [0x04030201, 0xFF05]),
        (BYTES, 32, {"msb_first": True}, [1, 2, 3, 4, 5, -1], [0x01020304, 0x05FF0000]),
        (BYTES, 32, {"lanes": 3}, [1, 2, 3, 4, 5, -1], [0x030201, 0xFF0504]),
        (BYTES, 48, {"bits": 16}, [1, 2, 3, 4, 5, -1], [0x3_0002_0001, 0xFFFF_0005_0004]),
        (BYTES, 48, {"transpose": [1, 0]}, [1, 2, 3, 4, 5, 6], [0x060305020401]),
        (BYTES, 48, {"reshape": [3, 2], "transpose": [1, 0]}, [1, 2, 3, 4, 5, 6], [0x060402050301]),
        (SUMS, 8, {}, [0x01020304, -2], [4, 3, 2, 1, 0xFE, 0xFF, 0xFF, 0xFF]),
        (SUMS, 16, {"bits": 32}, [0x01020304, -2], [0x0304, 0x0102, 0xFFFE, 0xFFFF]),
        (SUMS, 18, {}, [5, -2], [5, 0x3FFFE]),
        (SUMS, 48, {}, [5, -2], [5, 2**48 - 2]),
        (SUMS, 48, {"lanes": 2}, [5, -2], [0xFFFFFE_000005]),
    ],
)
def test_elements_lie_where_the_manual_says(spec, width, layout, values, words):
    field = Field("t", spec, Layout(**layout), "port", width, 0)
    assert field.pack(np.array(values)) == words
    assert field.unpack(words).tolist() == values


@given(st.data(), st.integers(1, 64), st.integers(1, 9), st.integers(1, 40), st.booleans())
def test_any_layout_gives_its_values_back(data, bits, lanes, count, msb_first):
    values = data.draw(
        st.lists(
            st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1), min_size=count, max_size=count
        )
    )
    spec, layout = TensorSpec((count,), 8, 1, True, False), Layout(bits, lanes, msb_first)
    field = Field("t", spec, layout, "port", bits * lanes + 3, 0)
    assert field.unpack(field.pack(np.array(values))).tolist() == values
    assert sum(mask.bit_count() for mask in field.masks) == bits * count
