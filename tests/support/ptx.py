"""Small PTX kernels for tests."""

import numpy as np

from bittrue.isa.launch import Buffer, Launch
from bittrue.sim.run import run

BODY_LINE = 6  # where a body starts in the listing


def listing(body, module=""):
    """A kernel `k` with buffers in %x and %y, the thread's index in %i and &y[%i] in %out."""
    return f""".version 8.8 .target sm_90 .address_size 64 {module}
.visible .entry k(.param .u64 x, .param .u64 y) {{
.reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<8>, %i; .reg .b64 %d<8>, %x, %y, %out;
ld.param.u64 %x, [x]; ld.param.u64 %y, [y];
mov.u32 %i, %tid.x; mad.wide.u32 %out, %i, 4, %y;
{body}
}}
"""


def launch(threads=1, grid=(1, 1, 1)):
    return Launch("k", grid, (threads, 1, 1), (Buffer("x"), Buffer("y")))


def buffers(threads=1):
    return {"x": np.arange(-8, 8, dtype=np.int8), "y": np.zeros(threads, np.uint32)}


def results(body, threads=1, module=""):
    """What each thread leaves in %r0."""
    text = listing(f"{body} st.global.u32 [%out], %r0;", module)
    return run(text, "ptx", launch(threads), buffers(threads)).buffers["y"].tolist()
