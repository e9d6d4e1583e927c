"""The instructions that can be encoded and scheduled, as a table.

NVIDIA documents none of this. Every field was read from ptxas's output or from nvdisasm, and the
tests hold the table to both. Bit positions count from 0 in the 128-bit little-endian word.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import auto

from bittrue.isa.ir import FastEnum


class Unit(FastEnum):
    """Instructions of one unit share their latencies."""

    ALU = auto()
    FMA = auto()
    WIDE = auto()
    MMA = auto()
    VARIABLE = auto()  # no stall is long enough: these need scoreboard barriers
    UNIFORM = auto()
    UNIFORM_MOVE = auto()
    FLOW = auto()


@dataclass(frozen=True)
class Slot:
    """Where one operand goes."""

    # Register files, or: imm, const, const+R, number, special, global, shared, target.
    kinds: tuple[str, ...]
    position: int = 0
    writes: bool = False
    words: int = 1  # consecutive registers; SIZED leaves it to the size modifier
    prefix: str = ""  # the one prefix that it takes
    optional: bool = False  # a predicate that is PT when left out
    suffixes: tuple[str, ...] = ()
    bits: int = 0  # of a number
    reused_as: int = 0  # the position whose reuse flag it takes, if not its own


Choice = Mapping[str, int]  # from a modifier to its bits; "" is the default, if there is one


@dataclass(frozen=True)
class Form:
    unit: Unit
    bits: int  # the opcode and the constant fields
    slots: tuple[Slot, ...] = ()
    choices: tuple[Choice, ...] = ()  # in the order in which they are written


def _choice(position: int, names: str) -> Choice:
    """Number modifiers from 0. `_` is the default, and `-` is a code that has no name here."""
    codes = {name: code << position for code, name in enumerate(names.split()) if name != "-"}
    return {name.strip("_"): bits for name, bits in codes.items()}


def _needs(name: str, bits: int = 0) -> Choice:
    return {name: bits}


def _source(position: int, kinds: str, prefix: str = "", words: int = 1) -> Slot:
    return Slot(tuple(kinds.split()), position, prefix=prefix, words=words)


def _predicate_in(position: int, file: str = "P") -> Slot:
    return Slot((file,), position, prefix="!")


def _predicate_out(position: int, file: str = "P", optional: bool = True) -> Slot:
    return Slot((file,), position, writes=True, optional=optional)


def _sum(prefix: str) -> tuple[Slot, ...]:
    sources = (replace(slot, prefix=prefix) for slot in (A, B, C))
    return (D, CARRY_OUT, _predicate_out(84), *sources)


def _uniform_sum(prefix: str) -> tuple[Slot, ...]:
    carries = _predicate_out(81, "UP"), _predicate_out(84, "UP")
    sources = _source(24, "UR", prefix), _source(32, "UR imm", prefix), _source(64, "UR", prefix)
    return (UD, *carries, *sources)


SIZED = 0
SIZE_WORDS = {"64": 2, "128": 4}
A_POSITION, B_POSITION, C_POSITION = 24, 32, 64

D = Slot(("R",), 16, writes=True)
UD = Slot(("UR",), 16, writes=True)
A = _source(A_POSITION, "R")
B = _source(B_POSITION, "R imm const UR")
C = _source(C_POSITION, "R")
ANY_C = _source(C_POSITION, "R imm const UR")
PAIR_C = _source(C_POSITION, "R const UR", "-", words=2)
PLAIN_B = _source(B_POSITION, "R")
FLOAT_A = replace(A, prefix="-")
FLOAT_B = _source(B_POSITION, "R const UR", "-")
ADDEND = replace(PLAIN_B, prefix="-", reused_as=C_POSITION)
CARRY_OUT = _predicate_out(81)
PREDICATE = _predicate_in(87)
LOADED = replace(D, words=SIZED)
STORED = replace(PLAIN_B, words=SIZED)
SHARED = Slot(("shared",))
COMPARED = (_predicate_out(81, optional=False), _predicate_out(84, optional=False), A, B, PREDICATE)

SIGNED = _choice(73, "U32 _")
SIZE = _choice(73, "U8 S8 U16 S16 _ 64 128")
CONSTANT_SIZE = _choice(73, "U8 S8 U16 S16 _ 64")
COMPARISON = (_choice(76, "- LT EQ LE GT NE GE"), SIGNED, _choice(74, "AND OR XOR"))
FLUSH = _choice(80, "_ FTZ")
FLOAT_MODES = (FLUSH, _choice(78, "_ RM RP RZ"), _choice(77, "_ SAT"))
IMAD_ALIAS = dict.fromkeys(("", "MOV", "IADD", "SHL"), 0)  # nvdisasm derives these from operands
LEA_SHIFT = Slot(("number",), 75, bits=5)
LEA_HIGH, LEA_CARRIES = _needs("HI", 1 << 80), _needs("X", 1 << 74)

NO_CARRY_IN = 0xF << 87  # !PT
NO_CARRY_OUT = 7 << 81
NO_C = 0xFF << C_POSITION
ALWAYS = 7 << 87
UNIFORM_SOURCE = 1 << 91

SPECIAL_REGISTERS = {
    "SR_LANEID": 0x00,
    "SR_TID.X": 0x21,
    "SR_TID.Y": 0x22,
    "SR_TID.Z": 0x23,
    "SR_CTAID.X": 0x25,
    "SR_CTAID.Y": 0x26,
    "SR_CTAID.Z": 0x27,
    "SR_CgaCtaId": 0x88,
}

# An opcode below 0x200 is completed by the kinds of its B and C operands.
FORMS: dict[str, tuple[Form, ...]] = {
    "MOV": (Form(Unit.ALU, 0x002 | 0xF << 72, (D, B)),),
    "IABS": (Form(Unit.ALU, 0x013, (D, B)),),
    "SEL": (Form(Unit.ALU, 0x007, (D, A, B, PREDICATE)),),
    "PRMT": (
        Form(Unit.ALU, 0x016, (D, A, B, ANY_C), (_choice(72, "_ F4E B4E RC8 ECL ECR RC16"),)),
    ),
    "IADD3": (
        Form(Unit.ALU, 0x010 | NO_CARRY_IN | 0xF << 77, _sum("-")),
        Form(Unit.ALU, 0x010, (*_sum("~"), PREDICATE, _predicate_in(77)), (_needs("X", 1 << 74),)),
    ),
    "LOP3": (
        Form(
            Unit.ALU,
            0x012,
            (CARRY_OUT, D, A, B, C, Slot(("number",), 72, bits=8), PREDICATE),
            (_needs("LUT"),),
        ),
    ),
    "SHF": (
        Form(
            Unit.ALU,
            0x019,
            (D, A, B, ANY_C),
            (
                _choice(76, "L R"),
                _choice(75, "_ W"),
                _choice(73, "S64 U64 S32 U32"),
                _choice(80, "_ HI"),
            ),
        ),
    ),
    "LEA": (
        Form(Unit.ALU, 0x011 | NO_CARRY_IN | NO_C, (D, CARRY_OUT, A, B, LEA_SHIFT)),
        Form(Unit.ALU, 0x011 | NO_CARRY_IN, (D, CARRY_OUT, A, B, C, LEA_SHIFT), (LEA_HIGH,)),
        Form(
            Unit.ALU, 0x011, (D, CARRY_OUT, A, B, C, LEA_SHIFT, PREDICATE), (LEA_HIGH, LEA_CARRIES)
        ),
    ),
    "VIMNMX": (Form(Unit.ALU, 0x048 | 0x3F << 81, (D, A, B, PREDICATE), (_choice(72, "U32 _"),)),),
    "ISETP": (
        Form(Unit.ALU, 0x00C | 7 << 68, COMPARED, COMPARISON),
        Form(Unit.ALU, 0x00C, (*COMPARED, _predicate_in(68)), (*COMPARISON, _needs("EX", 1 << 72))),
    ),
    "I2IP": (
        Form(
            Unit.ALU,
            0x239 | 1 << 74,
            (D, A, PLAIN_B, C),
            (_choice(76, "U8 S8"), _needs("S32"), _needs("SAT")),
        ),
    ),
    "IMAD": (
        Form(
            Unit.FMA,
            0x024 | NO_CARRY_IN | NO_CARRY_OUT,
            (D, A, B, replace(ANY_C, prefix="-")),
            (IMAD_ALIAS, SIGNED),
        ),
        Form(
            Unit.FMA,
            0x024 | NO_CARRY_OUT,
            (D, A, B, replace(ANY_C, prefix="~"), PREDICATE),
            (SIGNED, _needs("X", 1 << 74)),
        ),
        Form(
            Unit.WIDE,
            0x025 | NO_CARRY_IN,
            (replace(D, words=2), CARRY_OUT, A, B, PAIR_C),
            (_needs("WIDE"), SIGNED),
        ),
        Form(Unit.WIDE, 0x027 | NO_CARRY_IN, (D, CARRY_OUT, A, B, PAIR_C), (_needs("HI"), SIGNED)),
    ),
    "VIADD": (Form(Unit.FMA, 0x036, (D, A, replace(B, prefix="-"))),),
    "IDP": (
        Form(
            Unit.FMA,
            0x226,
            (D, A, PLAIN_B, C),
            (_needs("4A"), _choice(73, "U8 S8"), _choice(74, "U8 S8")),
        ),
    ),
    "FADD": (Form(Unit.FMA, 0x221, (D, FLOAT_A, ADDEND), FLOAT_MODES),),
    "FMUL": (Form(Unit.FMA, 0x020 | 1 << 86, (D, FLOAT_A, FLOAT_B), FLOAT_MODES),),
    "FFMA": (
        Form(
            Unit.FMA,
            0x023,
            (D, FLOAT_A, FLOAT_B, replace(FLOAT_B, position=C_POSITION)),
            FLOAT_MODES,
        ),
    ),
    "FMNMX": (Form(Unit.ALU, 0x009, (D, FLOAT_A, FLOAT_B, PREDICATE), (FLUSH,)),),
    "IMMA": (
        Form(
            Unit.MMA,
            0x237 | 1 << 74,
            (
                replace(D, words=4),
                replace(A, words=4, suffixes=("ROW",)),
                replace(PLAIN_B, words=2, suffixes=("COL",)),
                replace(C, words=4),
            ),
            (
                _needs("16832", 1 << 75 | 1 << 86),
                _choice(76, "U8 S8"),
                _choice(78, "U8 S8"),
                _choice(82, "_ SAT"),
            ),
        ),
    ),
    "UMOV": (Form(Unit.UNIFORM_MOVE, 0x082, (UD, _source(B_POSITION, "UR imm"))),),
    "ULDC": (
        Form(
            Unit.UNIFORM_MOVE,
            0xAB9,
            (replace(UD, words=SIZED), _source(B_POSITION, "const")),
            (CONSTANT_SIZE,),
        ),
    ),
    "UIADD3": (
        Form(Unit.UNIFORM, 0x090 | UNIFORM_SOURCE | NO_CARRY_IN | 0xF << 77, _uniform_sum("-")),
    ),
    "S2R": (Form(Unit.VARIABLE, 0x919, (D, Slot(("special",), 72))),),
    "S2UR": (Form(Unit.VARIABLE, 0x9C3, (UD, Slot(("special",), 72))),),
    "LDC": (Form(Unit.VARIABLE, 0xB82, (LOADED, Slot(("const+R",))), (CONSTANT_SIZE,)),),
    "LDG": (
        Form(
            Unit.VARIABLE,
            0x981 | 0xC1E1000 << 64,
            (LOADED, Slot(("global",), B_POSITION)),
            (_needs("E", 1 << 72), SIZE, _choice(79, "_ CONSTANT")),
        ),
    ),
    "STG": (
        Form(
            Unit.VARIABLE,
            0x986 | 0xC101000 << 64,
            (Slot(("global",), C_POSITION), STORED),
            (_needs("E", 1 << 72), SIZE),
        ),
    ),
    "LDS": (Form(Unit.VARIABLE, 0x984, (LOADED, SHARED), (SIZE,)),),
    "STS": (Form(Unit.VARIABLE, 0x388, (SHARED, STORED), (SIZE,)),),
    "BAR": (
        Form(
            Unit.FLOW,
            0xB1D,
            (Slot(("number",), 54, bits=4),),
            (_needs("SYNC"), _needs("DEFER_BLOCKING", 1 << 80)),
        ),
    ),
    "BRA": (Form(Unit.FLOW, 0x947, (replace(PREDICATE, optional=True), Slot(("target",)))),),
    "EXIT": (Form(Unit.FLOW, 0x94D | ALWAYS),),
    "NOP": (Form(Unit.FLOW, 0x918),),
}
