"""The single-precision instructions with which compilers divide integers and scale results."""

import operator
from functools import partial
from itertools import product

from bittrue.sim.floats import Rounding, round_to_integral, to_float, to_integer
from bittrue.sim.reciprocal import flush, reciprocal
from bittrue.sim.sass.table import FLOAT, Parameter, Role, define
from bittrue.sim.values import F32, I32, I64, U32, U64, Type, Value, select

HALF = Parameter(F32, Role.HALF, "-|")

define("FADD", (FLOAT, FLOAT), (F32,), operator.add)
define("FMUL", (FLOAT, FLOAT), (F32,), operator.mul)
define("HADD2.F32", (HALF, HALF), (F32,), operator.add)
define("MUFU.RCP", (FLOAT,), (F32,), reciprocal)

TYPES = {"": I32, ".U32": U32, ".S64": I64, ".U64": U64}
TO_FLOAT = {"": Rounding.NEAREST, ".RZ": Rounding.ZERO, ".RM": Rounding.DOWN, ".RP": Rounding.UP}
TO_INTEGER = dict(zip(("", ".TRUNC", ".FLOOR", ".CEIL"), TO_FLOAT.values(), strict=True))

for (name, word), (mode, rounding) in product(TYPES.items(), TO_FLOAT.items()):
    define(f"I2F{name}{mode}", (word,), (F32,), partial(to_float, rounding=rounding))
define("I2FP.F32.S32", (I32,), (F32,), to_float)
define("I2FP.F32.U32", (U32,), (F32,), to_float)


def convert(type: Type, rounding: Rounding, flushes: bool, a: Value) -> Value:
    """A NaN gives 0 in 32 bits (.NTZ), and only the top bit in 64."""
    result = to_integer(round_to_integral(flush(a) if flushes else a, rounding), type)
    return select(a == a, result, 1 << 63) if type.bits == 64 else result


for ftz, (name, word), (mode, rounding) in product(("", ".FTZ"), TYPES.items(), TO_INTEGER.items()):
    mnemonic = f"F2I{ftz}{name}{mode}{'.NTZ' if word.bits == 32 else ''}"
    define(mnemonic, (FLOAT,), (word,), partial(convert, word, rounding, bool(ftz)))
