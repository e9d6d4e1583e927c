"""Count the DSPs that a core needs, and move the lanes that a part has none for into LUTs."""

from msgspec import structs

from bittrue.rtlgen.configure.hardware import Hardware
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.schedule.nest import ceil_div
from bittrue.rtlgen.synth.parts import Part

_LIMB_BITS = 16  # of bt_multiply and bt_formula_alu


def dsps_needed(hardware: Hardware) -> int:
    """Count from the parameters alone. Synthesis may find that a constant saves a few."""
    split, arithmetic, engine = hardware.split, hardware.arithmetic, hardware.engine
    products = split.requantisers if hardware.has_product else 0
    requantisers = split.requantisers * 2 * ceil_div(arithmetic.multiplier_bits, _LIMB_BITS)
    limbs, rows = (ceil_div(n, _LIMB_BITS) for n in (engine.formula_bits, engine.factor_bits))
    formulas = sum(limbs - row for row in range(rows))
    return _dsp_lanes(hardware) + products + requantisers + formulas


def with_lut_lanes(options: Options, hardware: Hardware, part: Part) -> Options:
    """Return `options` with as many `lut_lanes` as `hardware` lacks DSPs on `part`.

    They are unchanged if they already set that, or if no number of LUT lanes would be enough.
    """
    if options.lut_lanes is not None or "dsp" not in part.capacity:
        return options
    lacking = dsps_needed(hardware) - part.capacity["dsp"]
    fits = 0 < lacking <= _dsp_lanes(hardware)
    return structs.replace(options, lut_lanes=lacking) if fits else options


def _dsp_lanes(hardware: Hardware) -> int:
    split = hardware.split
    return 0 if hardware.arithmetic.ternary else split.out_lanes * split.in_lanes - split.lut_lanes
