"""`array[index]` as an address. ptxas scales the index by the size of the array's elements."""

import pytest

from bittrue.errors import ExecutionError, InputError
from support import judges, ptx

MODULE = ".global .u32 table[4] = {10, 11, 12, 13}; .shared .u32 tile[4];"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mov.u64 %d0, table[2]; ld.global.u32 %r0, [%d0];", [12, 12]),
        ("ld.global.u16 %r0, table[3];", [13, 13]),
        ("ld.global.u32 %r0, table[%i+1];", [11, 12]),
        ("st.shared.u32 tile[%i], %i; mov.u64 %d0, tile[%i]; ld.shared.u32 %r0, [%d0];", [0, 1]),
    ],
)
def test_an_element_is_an_address(body, expected):
    judges.assemble_ptx(ptx.listing(body, MODULE).replace(" .", "\n."))
    assert ptx.results(body, 2, MODULE) == expected


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("ld.global.u32 %r0, table[4];", ExecutionError, "offset 16 of variable table"),
        ("ld.global.u32 %r0, %x[1];", InputError, "%x is not an array in memory"),
        ("ld.global.u32 %r0, table[tile];", InputError, "the index tile is not a register"),
    ],
)
def test_a_bad_element_is_named(body, error, message):
    with pytest.raises(error, match=message):
        ptx.results(body, 1, MODULE)
