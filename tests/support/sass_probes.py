"""Kernels of a few PTX statements each, and the SASS that ptxas makes of them.

A statement reads %a0-%a7 (32 bits), %h0-%h2 (16), %x0-%x2 (64) and %p, and writes %r0-%r7, %g,
%y, %q and %s. %t is the thread's number, %own and %mine its 16 bytes of global and shared memory.
"""

import re
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bittrue.isa.launch import Buffer, Launch
from support.judges import run_tool

THREADS = 128
_HEAD = """.visible .entry k{number}(.param .u64 in, .param .u64 out) {{
.reg .b32 %a<8>, %r<8>, %t, %mine; .reg .b16 %h<3>, %g; .reg .b64 %x<3>, %y, %own, %out;
.reg .pred %p, %q, %s;
mov.u32 %t, %tid.x; ld.param.u64 %own, [in]; ld.param.u64 %out, [out];
mad.wide.u32 %own, %t, 64, %own; mad.wide.u32 %out, %t, 64, %out;
ld.global.v4.b32 {{%a0, %a1, %a2, %a3}}, [%own]; ld.global.v4.b32 {{%a4, %a5, %a6, %a7}}, [%own+16];
ld.global.v2.b64 {{%x0, %x1}}, [%own+32]; ld.global.b64 %x2, [%own+48];
ld.global.v2.b16 {{%h0, %h1}}, [%own+56]; ld.global.b16 %h2, [%own+60];
setp.lt.s32 %p, %a7, 0;
"""
_SHARED = """.shared .align 16 .b8 tile[2048]; mov.u32 %mine, tile; mad.lo.u32 %mine, %t, 16, %mine;
st.shared.v4.b32 [%mine], {%a4, %a5, %a6, %a7}; bar.sync 0;
"""
_RESULTS = {
    **{f"%r{n}": f"st.global.b32 [%out+{4 * n}], %r{n};" for n in range(8)},
    "%y": "st.global.b64 [%out+32], %y;",
    "%g": "st.global.b16 [%out+40], %g;",
    "%q": "@%q st.global.b32 [%out+44], 1;",
    "%s": "@%s st.global.b32 [%out+48], 1;",
    "%mine": "bar.sync 0; ld.shared.b64 %x0, [%mine]; st.global.b64 [%out+56], %x0;",
}
_EDGES = (0, -0.0, 1, -1, 0.5, 1.5, -2.5, 255.5, 65504, 2.0**31, -(2.0**31), np.inf, -np.inf, 1e-40)


def module(statements, arch="sm_90"):
    """Kernel `k{n}` holds statement n."""
    text = f".version 8.7\n.target {arch}\n.address_size 64\n"
    for number, statement in enumerate(statements):
        named = set(re.findall(r"%\w+", statement))
        stores = "\n".join(store for name, store in _RESULTS.items() if name in named)
        shared = _SHARED if "%mine" in named else ""
        text += f"{_HEAD.format(number=number)}{shared}{statement};\n{stores}\nret;\n}}\n"
    return text


def assemble(statements, level=3, arch="sm_90"):
    """Each statement's kernel, as a listing of its own."""
    with TemporaryDirectory() as folder:
        source, cubin = Path(folder, "k.ptx"), Path(folder, "k.cubin")
        source.write_text(module(statements, arch))
        run_tool("ptxas", f"-arch={arch}", f"-O{level}", source, "-o", cubin)
        parts = run_tool("cuobjdump", "-sass", cubin).split("Function : ")[1:]
    listings = {part.split()[0]: f".target {arch}\nFunction : {part}" for part in parts}
    return [listings[f"k{number}"] for number in range(len(statements))]


def launch(number):
    return Launch(f"k{number}", (1, 1, 1), (THREADS, 1, 1), (Buffer("in"), Buffer("out")))


def buffers():
    """A quarter of the threads each: any bits, small integers, moderate floats and edges."""
    rng, quarter = np.random.default_rng(5), THREADS // 4
    columns = []
    for dtype, count in ((np.float32, 8), (np.float64, 3), (np.float16, 4)):
        shape, bits = (quarter, count), f"i{np.dtype(dtype).itemsize}"
        with np.errstate(over="ignore"):
            rows = [
                np.frombuffer(rng.bytes(quarter * count * int(bits[1])), bits).reshape(shape),
                rng.integers(0 if bits == "i8" else -8, 40, shape).astype(bits),
                rng.normal(0, 20, shape).astype(dtype).view(bits),
                rng.choice([*_EDGES, np.nan], shape).astype(dtype).view(bits),
            ]
        columns.append(np.concatenate(rows).view(np.uint32))
    return {"in": np.hstack(columns), "out": np.zeros((THREADS, 16), np.uint32)}


def expand(line):
    """Every choice of <a|b>. [@] is the thread's own memory, in the space that the line names."""
    choices = (
        piece.split("|") if n % 2 else [piece] for n, piece in enumerate(re.split("[<>]", line))
    )
    statements = map("".join, product(*choices))
    return [
        each.replace("[@]", "[%mine]" if ".shared" in each else "[%own]") for each in statements
    ]
