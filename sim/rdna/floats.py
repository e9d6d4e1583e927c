"""The single-precision instructions with which compilers divide integers and scale results.

They round to nearest and keep subnormals; the decoder refuses them in any other mode.
"""

import operator
from functools import partial

from bittrue.sim.floats import Rounding, fma, from_half, round_to_integral, to_float, to_integer
from bittrue.sim.rdna.table import Parameter, Role, vector
from bittrue.sim.reciprocal import reciprocal
from bittrue.sim.values import F32, I32, U16, U32

ONE, TWO, THREE = (F32,), (F32, F32), (F32, F32, F32)
vector("v_add_f32", TWO, ONE, operator.add)
vector("v_sub_f32", TWO, ONE, operator.sub)
vector("v_mul_f32", TWO, ONE, operator.mul)
vector("v_fma_f32", THREE, ONE, fma)
vector("v_fmaak_f32", THREE, ONE, fma)
vector("v_fmamk_f32", THREE, ONE, fma)
vector("v_fmac_f32", (F32, F32, Parameter(F32, Role.OLD)), ONE, fma)
vector("v_rcp_f32", ONE, ONE, reciprocal)
vector("v_rcp_iflag_f32", ONE, ONE, reciprocal)
vector("v_rndne_f32", ONE, ONE, partial(round_to_integral, rounding=Rounding.NEAREST))
vector("v_trunc_f32", ONE, ONE, partial(round_to_integral, rounding=Rounding.ZERO))
vector("v_cvt_f32_f16", (U16,), ONE, from_half)
for suffix, word in (("i32", I32), ("u32", U32)):
    vector(f"v_cvt_f32_{suffix}", (word,), ONE, to_float)
    vector(f"v_cvt_{suffix}_f32", ONE, (word,), partial(to_integer, type=word))
