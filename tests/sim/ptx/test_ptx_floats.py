"""PTX float forms that the recordings lack, with the results that the manual gives."""

import pytest

from support.ptx import results

WIDEN = "cvt.u32.u16 %r0, %h0;"
FROM_P0 = "selp.u32 %r0, 1, 0, %p0;"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("max.xorsign.abs.f32 %r0, -3.0, 2.0;", 0xC040_0000),
        ("min.xorsign.abs.f32 %r0, -3.0, -2.0;", 0x4000_0000),
        ("min.NaN.xorsign.abs.f32 %r0, 0f7fc00000, -2.0;", 0x7FFF_FFFF),
        ("div.rp.f32 %r0, 1.0, 3.0;", 0x3EAA_AAAB),
        ("div.rz.f32 %r0, 1.0, 3.0;", 0x3EAA_AAAA),
        ("div.approx.f32 %r0, 0f7f000000, 0f7f000000;", 0),
        ("div.full.f32 %r0, 0f7f000000, 0f7f000000;", 0x3F80_0000),
        (
            "rcp.approx.ftz.f64 %d0, 3.0; mov.b64 {%r1, %r0}, %d0; add.u32 %r0, %r0, %r1;",
            0x3FD5_5555,
        ),
        ("mov.b32 %r1, 0xfc004000; ex2.approx.f16x2 %r0, %r1;", 0x4400),
        ("mov.b32 %r1, 0xff800000; tanh.approx.bf16x2 %r0, %r1;", 0xBF80_0000),
        ("cvt.rna.tf32.f32 %r0, 0f3f801000;", 0x3F80_2000),
        ("cvt.rn.tf32.f32 %r0, 0f3f801000;", 0x3F80_0000),
        ("cvt.rn.satfinite.f16x2.f32 %r0, 1e9, 0fff800000;", 0x7BFF_FBFF),
        (f"cvt.rn.satfinite.e4m3x2.f32 %h0, -1e9, 0fffc00000; {WIDEN}", 0xFE7F),
        (f"cvt.rn.satfinite.relu.e5m2x2.f32 %h0, 1e9, -1.0; {WIDEN}", 0x7B00),
        (f"mov.b32 %r1, 0x3c004000; cvt.rn.satfinite.e4m3x2.f16x2 %h0, %r1; {WIDEN}", 0x3840),
        ("mov.b16 %h0, 0x7f01; cvt.rn.f16x2.e4m3x2 %r0, %h0;", 0x7FFF_1800),
        ("cvt.ftz.f64.f32 %d0, 0f007fffff; mov.b64 {%r1, %r0}, %d0;", 0),
        (f"cvt.rp.f16.f32 %h0, 0f00000001; {WIDEN}", 1),
        (f"set.lt.bf16.s32 %h0, -1, 0; {WIDEN}", 0x3F80),
        (f"testp.normal.f64 %p0, 0.0; {FROM_P0}", 1),
        (f"mov.b32 %r1, 0x7fff0000; setp.nan.f16x2 %p1|%p0, %r1, %r1; {FROM_P0}", 1),
        ("slct.ftz.b32.f32 %r0, 1, 2, 0f80000001;", 1),
    ],
)
def test_forms_that_the_recordings_lack(body, expected):
    assert results(body) == [expected]
