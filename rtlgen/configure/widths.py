"""How wide the datapath's arithmetic must be, and which of its parts can be left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from bittrue.errors import InputError
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import FLOAT_RULES, FRACTION_BITS, Requant
from bittrue.golden.quant.validate import signed_bits
from bittrue.rtlgen.configure import constants
from bittrue.rtlgen.descriptor import Unit
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.schedule.task import UNSCALED, Task

MIN_ACC_BITS = 9  # an operand's width
MIN_SUM_BITS = 17  # bt_multiply cuts the sum at bit 16
WIDEST = 32


class RefusedOptionError(InputError):
    """The RTL could run the model, but not with this option."""


@dataclass(frozen=True)
class Arithmetic:
    """Each field is the parameter of bt_core with the same name."""

    weight_bits: int
    acc_bits: int
    sum_bits: int
    table_bits: int
    multiplier_bits: int
    float_bits: int
    fast_mac: bool
    ternary: bool
    shared_requant: bool
    has_clamp: bool


def narrowest(tasks: Sequence[Task], options: Options) -> Arithmetic:
    """The least that gives the same results, except where `options` asks for more."""
    macs = [task for task in tasks if task.unit is Unit.MAC]
    fast_mac, weight_bits = _weight_format(macs, options)
    two_bits = fast_mac and weight_bits == 2
    uniform = not any(np.ptp(t.scale.multiplier) or np.ptp(t.scale.shift) for t in tasks)
    clamped = any(task.clamp != validate.INT8 for task in tasks)
    if clamped and options.fuses_relu is False:
        raise _refusal("fuses_relu=false", "a layer has a fused activation")

    sums = (task.values(fast_mac) + task.folded_bias(fast_mac) for task in tasks)
    sum_bits = min(max(MIN_SUM_BITS, *map(signed_bits, sums)), WIDEST)
    widest_sum = max((signed_bits(task.values(fast_mac)) for task in macs), default=0)
    acc_bits = min(max(widest_sum, MIN_ACC_BITS), sum_bits)
    if (asked := options.accumulator_bits or acc_bits) < acc_bits:
        raise _refusal(f"accumulator_bits={asked}", f"some input gives a sum of {acc_bits} bits")
    tables = (task.values(fast_mac) for task in tasks if task.unit is Unit.TABLE)
    floats = _float_bits([task.scale for task in tasks])
    return Arithmetic(
        weight_bits=weight_bits,
        acc_bits=asked,
        sum_bits=max(sum_bits, asked),
        table_bits=max(map(signed_bits, tables), default=1),
        multiplier_bits=_multiplier_bits(tasks, floats, options.requant_precision),
        float_bits=floats,
        fast_mac=fast_mac,
        ternary=_saving(
            "ternary_fast_path",
            options.ternary_fast_path,
            two_bits,
            "it needs fast_mac and 2-bit weights",
        ),
        shared_requant=_saving(
            "shared_requant", options.shared_requant, uniform, "a layer has more than one scale"
        ),
        has_clamp=clamped or bool(options.fuses_relu),
    )


def retrainable(tasks: Sequence[Task], options: Options) -> Arithmetic:
    """For any weights, biases and scales of these shapes, except where `options` asks for less."""
    macs = [task for task in tasks if task.unit is Unit.MAC]
    terms = max((task.weights.shape[-1] for task in macs), default=1)
    roomy = {
        "fast_mac": not any(task.weight_zeros.any() or task.matrix for task in macs),
        "weight_bits": 8,
        "accumulator_bits": min(signed_bits(np.array(terms * 255**2)), WIDEST),
        "shared_requant": False,
        "requant_precision": "q0.31",
        "fuses_relu": True,
    }
    unset = {name: value for name, value in roomy.items() if getattr(options, name) is None}
    least = narrowest(tasks, structs.replace(options, **unset))
    adds = any(task.unit is Unit.TABLE and task.requant is not UNSCALED for task in tasks)
    floats = _float_bits([task.requant for task in tasks])  # new scales may allow no stand-in
    return replace(
        least,
        sum_bits=WIDEST,
        table_bits=WIDEST if adds else 8,
        multiplier_bits=max(least.multiplier_bits, floats),
        float_bits=floats,
    )


def widest(float_rule: str | None) -> Arithmetic:
    """For any model that needs no other float rule."""
    floats = FRACTION_BITS[float_rule] if float_rule else 0
    return Arithmetic(
        weight_bits=8,
        acc_bits=WIDEST,
        sum_bits=WIDEST,
        table_bits=WIDEST,
        multiplier_bits=max(floats, 31),
        float_bits=floats,
        fast_mac=False,
        ternary=False,
        shared_requant=False,
        has_clamp=True,
    )


def _weight_format(macs: Sequence[Task], options: Options) -> tuple[bool, int]:
    """Without subtractors the stored weights have their zero points taken off, so may be wider."""
    centred = max((signed_bits(task.weights) for task in macs), default=1)
    raw = max((signed_bits(task.codes) for task in macs), default=1)
    room = options.weight_bits or (8 if options.fast_mac else _packing(min(centred, raw)))
    why = f"less their zero points, the weights need {centred} bits, not {room}"
    if offset := any(task.matrix == "reads" and task.fill for task in macs):
        why = "a matrix product has a zero point, which no bias can stand for"
    fast_mac = _saving("fast_mac", options.fast_mac, centred <= room and not offset, why)
    needed = centred if fast_mac else raw
    if needed > (options.weight_bits or 8):
        raise _refusal(f"weight_bits={options.weight_bits}", f"the weights need {needed} bits")
    return fast_mac, options.weight_bits or _packing(needed)


def _packing(bits: int) -> int:
    return 2 if bits <= 2 else 4 if bits <= 4 else 8


def _float_bits(scales: Sequence[Requant]) -> int:
    """The significand of their float rule; 0 if they have none."""
    found = {scale.fraction_bits for scale in scales if scale.rule in FLOAT_RULES}
    if len(found) > 1:
        raise InputError("one RTL design cannot round by both the float32 and the float64 rule")
    return max(found, default=0)


def _multiplier_bits(tasks: Sequence[Task], floats: int, precision: str | None) -> int:
    """A Q0.15 multiplier is a Q0.31 one whose low 16 bits are zero."""
    short = not floats and not any((constants.multipliers(t, 31) & 0xFFFF).any() for t in tasks)
    if precision == "q0.15" and not short:
        raise _refusal("requant_precision=q0.15", "a multiplier has more than 15 bits")
    return 15 if short and precision != "q0.31" else max(floats, 31)


def _saving(name: str, asked: bool | None, safe: bool, why_not: str) -> bool:
    if asked and not safe:
        raise _refusal(f"{name}=true", why_not)
    return safe if asked is None else asked


def _refusal(option: str, why: str) -> RefusedOptionError:
    return RefusedOptionError(f"{option} would change the results: {why}")
