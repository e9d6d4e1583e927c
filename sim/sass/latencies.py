"""The fewest cycles from an instruction to one that depends on it, as measured on an H100.

Each figure is the smallest distance that was always right. A pair that is absent was not measured,
and is never reported.
"""

from enum import IntEnum, auto


class Port(IntEnum):
    """How the second instruction meets the register."""

    ALU = 0
    FMA = auto()
    WIDE_ADDEND = auto()  # the high word of C, in IMAD.WIDE and IMAD.HI
    XU = auto()
    STORE_DATA = auto()
    ADDRESS = auto()
    MMA_A = auto()
    MMA_B = auto()
    MMA_C = auto()
    UNIFORM = auto()
    GUARD = auto()
    ALU_RESULT = auto()
    UNIFORM_MOVE_RESULT = auto()
    UNMEASURED = auto()


Needs = tuple[int, ...]  # cycles for each port, and then the most of them
LONGEST = len(Port)


def _needs(*first: int, **named: int) -> Needs:
    needs = (*first, *(named.get(port.name, 0) for port in list(Port)[len(first) :]))
    return *needs, max(needs)


def sooner(needs: Needs) -> Needs:
    """An MMA's third and fourth registers can be ready a cycle before its first two."""
    return tuple(cycles - 1 for cycles in needs)


ALU = frozenset(
    [
        "MOV",
        "IADD3",
        "LOP3",
        "SHF",
        "PRMT",
        "SEL",
        "LEA",
        "VIMNMX",
        "IABS",
        "ISETP",
        "FSETP",
        "FMNMX",
        "I2FP",
        "I2IP",
    ]
)
FMA = frozenset({"IMAD", "IDP", "VIADD", "FFMA", "FADD", "FMUL"})
XU = frozenset({"MUFU", "POPC", "FLO", "BREV", "F2I", "I2F", "F2F", "FRND"})

RESULTS = {
    "ALU": _needs(4, 5, 3, 4, 4, 5, 7, 4, 2),
    "FMA": _needs(5, 4, 2, 4, 4, 5, 7, 4, 2),
    "WIDE low": _needs(3, 1, 0, 2, 2, 3, 7, 4, 1),
    "WIDE high": _needs(5, 4, 1, 4, 4, 5, 7, 4, 1),
    "CS2R": _needs(6, 6, 6, 4, 4, 0, 7, 4, 2),
    "ALU predicate": _needs(ALU=4, FMA=5, GUARD=13),
    "FMA predicate": _needs(GUARD=13),
    "ULDC": _needs(ADDRESS=2),
    "UMOV": _needs(ADDRESS=2),
    "UIADD3": _needs(UNIFORM=4, ALU=6, FMA=6, ADDRESS=8, UNIFORM_MOVE_RESULT=6),
    "UIADD3 source": _needs(UNIFORM_MOVE_RESULT=3),
    "ULEA": _needs(UNIFORM=4, ALU=6, FMA=6, ADDRESS=8),
    "R2UR": _needs(UNIFORM=8, ALU=10, FMA=10, ADDRESS=12),
    "BAR": _needs(ADDRESS=6),
}
MMA_RESULTS = {
    "IMMA.16832": _needs(13, 13, 12, 11, 11, 0, 14, 11, 9, ALU_RESULT=6),
    "HMMA.16816.F32": _needs(15, 15, 14, 13, 13, 0, 16, 13, 11),
}
BARRIER_TO_WAIT = 2  # any sooner, and a wait does not see the scoreboard barrier
