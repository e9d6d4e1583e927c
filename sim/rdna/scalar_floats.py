"""Floats in scalar registers, from RDNA 3.5 on. Each gives what its vector twin does."""

from bittrue.isa.rdna.mnemonics import expand
from bittrue.sim.microcode.values import F16, F32, U32, Value
from bittrue.sim.rdna.floats import RELATIONS
from bittrue.sim.rdna.mode import FloatMode
from bittrue.sim.rdna.table import ALU, SCC, Parameter, Role, scalar


def define_twin(name: str, twin: str) -> None:
    entry = ALU[twin]

    def plain(*sources: Value, mode: FloatMode | None = None) -> Value:
        result = entry.function(*sources, mode=mode)
        assert isinstance(result, Value)
        return result

    src = tuple(each if each.role is Role.OLD else each.type for each in entry.src)
    (dst,) = (SCC if each.role is Role.MASK else each.type for each in entry.dst)
    scalar(name, src, (dst,), entry.function if name.startswith("v_") else plain)


for name in expand(
    "{add,sub,mul,min,max,min_num,max_num,minimum,maximum,fmac,ceil,floor,trunc,rndne}_f{16,32} "
    f"fma{{ak,mk}}_f32 cmp_{{{','.join(RELATIONS)}}}_f{{16,32}} "
    "cvt_{f32_i32,f32_u32,i32_f32,u32_f32,f16_f32,f32_f16,pk_rtz_f16_f32}"
):
    define_twin(f"s_{name}", f"v_{name}")
for name in expand("{exp,log,rcp,rsq,sqrt}_f{16,32}"):
    define_twin(f"v_s_{name}", f"v_{name}")


def widen_high_half(word: Value, *, mode: FloatMode | None = None) -> Value:
    result = ALU["v_cvt_f32_f16"].function((word >> 16).view(F16), mode=mode)
    assert isinstance(result, Value)
    return result


scalar("s_cvt_hi_f32_f16", (Parameter(U32, Role.SCALAR),), (F32,), widen_high_half)
