"""PTX calls in the forms that nvcc does not write, and calls that go wrong."""

import pytest

from bittrue.errors import ExecutionError, InputError
from support.ptx import results

MODULE = """
.func (.reg .b32 r) triangle(.reg .b32 n) {
  .reg .pred done; .reg .b32 less;
  mov.b32 r, 0; setp.eq.u32 done, n, 0; @done ret;
  sub.u32 less, n, 1; call (r), triangle, (less); add.u32 r, r, n;
}
.func (.param .b32 r) twice(.param .b32 n) {
  .reg .b32 a; ld.param.b32 a, [n]; add.u32 a, a, a; st.param.b32 [r], a; ret;
}
.func (.param .b32 r) doubled(.param .b32 n);
.alias doubled, twice;
.func unused() { frob; }
.extern .func malloc();
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("call (%r0), triangle, (%i);", [0, 1, 3, 6]),
        ("call (%r0), doubled, (%i);", [0, 2, 4, 6]),
        ("mov.b32 %r0, 9; @%p0 call (%r0), twice, (21);", [9, 9, 42, 42]),
        ("@%p0 bra on; call (%r1), triangle, (%i); on: activemask.b32 %r0;", [15] * 4),
        ("mov.b32 %r0, 1; bra on; call malloc; on:", [1] * 4),
    ],
)
def test_calls(body, expected):
    assert results(f"setp.gt.u32 %p0, %i, 1; {body}", 4, MODULE) == expected


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("call (%r0), triangle, (-1);", ExecutionError, "overflows its stack"),
        ("call malloc;", ExecutionError, "calls malloc, which the listing does not define"),
        ("mov.u64 %d0, twice; call %d0, shape;", ExecutionError, "no function with these"),
        ("call (%r0), twice;", InputError, "1 parameters and 1 results, but the call has 0 and 1"),
        (".param .b64 p; call (%r0), twice, (p);", InputError, "n has 4 bytes, but is given 8"),
        (".param .b32 p; call (%r0), twice, (p);", ExecutionError, "st.global"),
    ],
)
def test_a_bad_call_is_reported(body, error, message):
    with pytest.raises(error, match=message):
        results(body, 1, MODULE)
