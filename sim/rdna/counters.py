"""The wait counters: how many instructions of each queue a wait leaves in flight.

The queues are vector loads ("memory"), vector stores, LDS and scalar loads.
"""

from bittrue.isa.rdna.syntax import Instruction
from bittrue.isa.targets import Feature, GpuTarget

MOST = 63  # that a counter holds

_QUEUES = {
    "vmcnt": ("memory",),
    "vscnt": ("stores",),
    "lgkmcnt": ("lds", "scalar"),
    "loadcnt": ("memory",),
    "storecnt": ("stores",),
    "dscnt": ("lds",),
    "kmcnt": ("scalar",),
}
_JOINT, _SPLIT = (
    {queue: name for name in names for queue in _QUEUES[name]}
    for names in (("vmcnt", "vscnt", "lgkmcnt"), ("loadcnt", "storecnt", "dscnt", "kmcnt"))
)


def counter_of(queue: str, target: GpuTarget) -> str:
    return (_SPLIT if target.has(Feature.SPLIT_COUNTERS) else _JOINT)[queue]


def allowed_in_flight(wait: Instruction, target: GpuTarget) -> dict[str, int]:
    """Return the limit for each queue that the instruction waits for."""
    counts = _counts(wait, target) if wait.mnemonic.startswith("s_wait") else {}
    return {queue: n for name, n in counts.items() if n <= MOST for queue in _QUEUES.get(name, ())}


def _counts(wait: Instruction, target: GpuTarget) -> dict[str, int]:
    match wait.mnemonic.split("_")[1:], wait.operands:
        case ["wait", "idle"], _:
            return dict.fromkeys(_QUEUES, 0)
        case ["waitcnt"], _ if target.has(Feature.SPLIT_COUNTERS):  # which ignores the operand
            return dict.fromkeys(_QUEUES, 0)
        case ["waitcnt"], (int(bits),) if target.has(Feature.SCATTERED_VMCNT):
            return {"vmcnt": bits & 15 | bits >> 10 & 48, "lgkmcnt": bits >> 8 & MOST}
        case ["waitcnt"], (int(bits),):
            return {"vmcnt": bits >> 10 & MOST, "lgkmcnt": bits >> 4 & MOST}
        case ["waitcnt"], _:
            return {name: n for name, n in wait.modifiers.items() if isinstance(n, int)}
        case [_, name], (*_, int(count)):
            return {name: count & MOST}
        case [_, first, second], (int(bits),):
            return {first: bits >> 8 & MOST, second: bits & MOST}
    return {}
