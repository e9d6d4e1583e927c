"""nvcc's PTX for kernels outside the recordings, against the same source run natively."""

import pytest

from support import fresh


@pytest.mark.parametrize("option", ["-lineinfo", "-G"])
@pytest.mark.parametrize("case", fresh.cases())
def test_agrees_with_native_code(case, option):
    fresh.assert_agrees(case, fresh.ptx(case, option), "ptx")
