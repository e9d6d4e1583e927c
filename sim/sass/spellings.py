"""What the tables call an instruction: sm_90's spelling, without its hints for the caches."""

from functools import cache

from bittrue.sim.sass.table import UNIFORM_OPCODES

_OLDER_OPCODES = {"IMNMX": "VIMNMX", "RED": "REDG"}
CACHE_HINTS = frozenset({"EF", "EL", "LU", "EU", "NA", "BYPASS", "LTC64B", "LTC128B", "LTC256B"})
_HINTED = frozenset({"LD", "LDG", "LDL", "ST", "STG", "STL", "LDGSTS", "ATOM", "ATOMG", "REDG"})
_WEAK_SCOPES = frozenset({"CTA", "SM", "GPU", "SYS", "PRIVATE"})  # sm_75 gives every access a scope


@cache
def table_name(opcode: str, modifiers: tuple[str, ...]) -> str:
    opcode = _OLDER_OPCODES.get(opcode) or UNIFORM_OPCODES.get(opcode, opcode)
    words = list(modifiers)
    if opcode in _HINTED:
        is_weak = "STRONG" not in words and "MMIO" not in words
        dropped = CACHE_HINTS | _WEAK_SCOPES if is_weak else CACHE_HINTS | {"PRIVATE"}
        words = [word for word in words if word not in dropped]
    elif opcode == "LDS" and words[:1] == ["U"]:  # sm_75 says so if lanes may share an address
        del words[0]
    elif opcode == "DMMA" and words[:1] == ["884"]:
        words[0] = "8x8x4"
    elif opcode == "F2FP" and "F32" not in words:
        for layout in {"PACK_AB", "MERGE_C"}.intersection(words):
            at = words.index(layout)
            words[at:at] = ["F32"] if "BF16" in words else ["F16", "F32"]
    return ".".join((opcode, *words))
