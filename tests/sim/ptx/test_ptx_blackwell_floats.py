"""The float instructions that came with sm_100, and that Triton writes for it."""

import numpy as np
import pytest

from support import judges, ptx

SETUP = """mov.f32 %r1, 1.5; mov.f32 %r2, -4.0; mov.f32 %r3, 0f7FC00000;
mov.b64 %d1, {%r1, %r2}; mov.b64 %d2, {%r2, %r2};"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("add.f32x2 %d0, %d1, %d2; mov.b64 {%r0, %r4}, %d0;", -2.5),
        ("mul.rz.ftz.f32x2 %d0, %d1, %d2; mov.b64 {%r4, %r0}, %d0;", 16),
        ("fma.rn.f32x2 %d0, %d1, %d2, %d1; mov.b64 {%r4, %r0}, %d0;", 12),
        ("max.f32 %r0, %r3, %r2, %r1;", 1.5),
        ("min.f32 %r0, %r1, %r2;", -4),
        ("max.abs.f32 %r0, %r1, %r3, %r2;", 4),
        ("cvt.rn.satfinite.e4m3x2.bf16x2 %h0, %r2; cvt.rn.bf16x2.e4m3x2 %r0, %h0;", -4),
        ("cvt.rn.f16.f32 %h0, %r1; sub.f32.f16 %r0, %h0, %r2;", 5.5),
        ("cvt.rn.bf16.f32 %h0, %r1; fma.rn.f32.bf16 %r0, %h0, %h0, %r2;", -1.75),
        ("min.NaN.f32 %r0, %r1, %r2, %r3;", np.nan),
    ],
)
def test_a_result(body, expected):
    text = ptx.listing(SETUP + body).replace("8.8 .target sm_90", "9.2\n.target sm_100a")
    judges.assemble_ptx(text, "sm_100a")
    np.testing.assert_equal(np.uint32(ptx.results(SETUP + body)).view(np.float32), [expected])
