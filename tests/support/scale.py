"""A PTX kernel that computes y[i] = factor * x[i] in float32, and its variants."""

import numpy as np

import bittrue

SCALE = """
.version 8.0
.target sm_90
.address_size 64
.visible .entry scale(.param .u64 x, .param .u64 y, .param .f32 factor)
{{
    .reg .pred %p;
    .reg .b16 %h;
    .reg .b32 %i, %t, %n, %w;
    .reg .f32 %f, %v<4>;
    .reg .b64 %x, %y, %d;
    ld.param.u64 %x, [x];
    ld.param.u64 %y, [y];
    ld.param.f32 %f, [factor];
    mov.u32 %i, %ctaid.x;
    mov.u32 %n, %ntid.x;
    mov.u32 %t, %tid.x;
    mad.lo.u32 %i, %i, %n, %t;
    mad.wide.u32 %x, %i, {stride}, %x;
    mad.wide.u32 %y, %i, {stride}, %y;
    {body}
    ret;
}}
"""
PRODUCT = "ld.global.f32 %v0, [%x]; mul.f32 %v0, %v0, %f; st.global.f32 [%y], %v0;"
X = np.arange(1, 9, dtype=np.float32)


def run(inputs, expect=None, body=PRODUCT, stride=4, block=8, args="xy", factor=None, **launch):
    text = SCALE.format(body=body.replace("; ", ";\n"), stride=stride)
    arguments = [*({"buffer": name} for name in args), factor or {"f32": 3.0}]
    launch = {"kernel": "scale", "grid": 1, "block": block, "args": arguments} | launch
    return bittrue.run(text, launch, inputs, expect=expect, isa="ptx")


def copy(bits):
    register = {16: "%h", 32: "%w", 64: "%d"}[bits]
    body = f"ld.global.b{bits} {register}, [%x]; st.global.b{bits} [%y], {register};"
    return {"body": body, "stride": bits // 8}
