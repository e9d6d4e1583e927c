"""Whether a design fits its part, and what to change if not."""

from bittrue.errors import InputError
from bittrue.rtlgen.synth.parts import PARTS, Part, Usage

_LESS_LOGIC = "lower --lanes or set --option requantisers=1"
_REMEDIES = {
    "lut": _LESS_LOGIC,
    "ff": _LESS_LOGIC,
    "dsp": f"{_LESS_LOGIC} (a lane takes one DSP, a requantizer several)",
    "bram": "lower --lanes for narrower memories, or use a model with fewer or narrower weights",
    "spram": "use a model with a smaller input and output",
}


def check_fit(top: str, used: Usage, part: Part) -> None:
    if not (short := _shortages(used, part)):
        return
    needs = " and ".join(
        f"{used[each]:,} {part.resources[each]} (it has {part.capacity[each]:,})" for each in short
    )
    remedies = list(dict.fromkeys(_REMEDIES[each] for each in short))
    if "bram" in short and used.get("spram"):
        remedies.append("only weights that are --option writable=true can go in SPRAM")
    relatives = (other for other in PARTS.values() if other.family is part.family)
    if larger := next((other for other in relatives if not _shortages(used, other)), None):
        remedies.append(f"or use a larger FPGA, such as --part {larger.name}")
    raise InputError(f"{top} does not fit {part.name}, needing {needs}: {'; '.join(remedies)}")


def _shortages(used: Usage, part: Part) -> list[str]:
    return [resource for resource, most in part.capacity.items() if used[resource] > most]
