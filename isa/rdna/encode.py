"""Encode the RDNA instructions that the generator selects. This is not a general assembler."""

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from bittrue.errors import InputError
from bittrue.isa.rdna.mnemonics import spellings
from bittrue.isa.rdna.statement import plain_instruction
from bittrue.isa.rdna.syntax import Instruction, Name, Operand, Register

_NAMED = {"exec_lo": 126, "ttmp9": 117}
_LITERAL, _FIRST_VGPR = 255, 256
# The assembler encodes the bits of these floats inline, whatever the instruction does with them.
_INLINE_FLOATS = {
    struct.unpack("<I", struct.pack("<f", number))[0]: 240 + index
    for index, number in enumerate((0.5, -0.5, 1, -1, 2, -2, 4, -4, 0.15915494309189532))
}
_FAMILIES = {"2": 0, "3": 1, "3.5": 1, "4": 2}  # the generations that share their encodings


class _Fields(NamedTuple):
    family: int
    opcode: int
    codes: list[int]  # of the operands
    modifiers: Mapping[str, object]

    def number(self, modifier: str, default: int = 0) -> int:
        value = self.modifiers.get(modifier, default)
        assert isinstance(value, int)
        return value

    def sources(self) -> int:
        return sum(code << (9 * index) for index, code in enumerate(self.codes[1:]))

    def vgprs(self) -> list[int]:
        return [code - _FIRST_VGPR for code in self.codes if code >= _FIRST_VGPR]


def _sop2(f: _Fields) -> list[int]:
    return [0x8000_0000 | f.opcode << 23 | f.codes[0] << 16 | f.codes[2] << 8 | f.codes[1]]


def _sop1(f: _Fields) -> list[int]:
    *result, source = f.codes
    return [0xBE80_0000 | sum(result) << 16 | f.opcode << 8 | source]


def _sopc(f: _Fields) -> list[int]:
    return [0xBF00_0000 | f.opcode << 16 | f.codes[1] << 8 | f.codes[0]]


def _sopp(f: _Fields) -> list[int]:
    return [0xBF80_0000 | f.opcode << 16 | sum(f.codes) & 0xFFFF]


def _waitcnt(f: _Fields) -> list[int]:
    memory, lds = f.number("vmcnt", 63), f.number("lgkmcnt", 63)
    scattered = memory >> 4 << 14 | lds << 8 | 0x70 | memory & 15
    return _sopp(f._replace(codes=[memory << 10 | lds << 4 | 7 if f.family else scattered]))


def _smem(f: _Fields) -> list[int]:
    result, base, offset = f.codes
    opcode, null = f.opcode << (18, 18, 13)[f.family], 124 if f.family else 125
    return [0xF400_0000 | opcode | result << 6 | base >> 1, null << 25 | offset]


def _vop1(f: _Fields) -> list[int]:
    return [0x7E00_0000 | f.vgprs()[0] << 17 | f.opcode << 9 | f.codes[1]]


def _vop2(f: _Fields) -> list[int]:
    return [f.opcode << 25 | f.vgprs()[0] << 17 | f.vgprs()[-1] << 9 | f.codes[1]]


def _vop3(f: _Fields) -> list[int]:
    return [0xD400_0000 | f.opcode << 16 | f.codes[0] % _FIRST_VGPR, f.sources()]


def _vop3p(f: _Fields) -> list[int]:
    signed = 3 << 29 if "neg_lo" in f.modifiers else 0  # always of both factors
    return [0xCC00_4000 | f.opcode << 16 | f.vgprs()[0], signed | 3 << 27 | f.sources()]


def _access(f: _Fields, loads: bool) -> tuple[int, int, int]:
    """Return the VGPRs of the result, the address and the data."""
    first, second = f.vgprs()
    return (first, second, 0) if loads else (0, first, second)


def _lds(loads: bool) -> Callable[[_Fields], list[int]]:
    def encode(f: _Fields) -> list[int]:
        result, address, data = _access(f, loads)
        first = 0xD800_0000 | f.opcode << 18 | f.number("offset")
        return [first, result << 24 | data << 8 | address]

    return encode


def _global(loads: bool) -> Callable[[_Fields], list[int]]:
    def encode(f: _Fields) -> list[int]:
        (result, address, data), base, offset = _access(f, loads), f.codes[2], f.number("offset")
        if f.family == 2:
            return [0xEE00_0000 | f.opcode << 14 | base, data << 23 | result, offset << 8 | address]
        first = 0xDC00_0000 | f.opcode << 18 | 2 << (14, 16)[f.family] | offset
        return [first, result << 24 | base << 16 | data << 8 | address]

    return encode


# The opcodes of each format: one for all families, or one for each. The last stands for later ones.
_OPCODES: dict[Callable[[_Fields], list[int]], dict[str, tuple[int, ...]]] = {
    _sop2: {
        "s_add_i32": (2,),
        "s_sub_i32": (3,),
        "s_mul_i32": (38, 44),
        "s_mul_hi_i32": (54, 46),
        "s_mul_hi_u32": (53, 45),
        "s_and_b32": (14, 22),
        "s_or_b32": (16, 24),
        "s_xor_b32": (18, 26),
        "s_lshl_b32": (30, 8),
        "s_ashr_i32": (34, 12),
        "s_lshr_b32": (32, 10),
        "s_min_i32": (6, 18),
        "s_max_i32": (8, 20),
    },
    _sop1: {"s_mov_b32": (3, 0), "s_and_saveexec_b32": (60, 32), "s_barrier_signal": (78,)},
    _sopc: {"s_cmp_lt_i32": (4,)},
    _sopp: {
        "s_endpgm": (1, 48),
        "s_barrier": (10, 61),
        "s_cbranch_execz": (8, 37),
        "s_cbranch_scc1": (5, 34),
        "s_barrier_wait": (20,),
        "s_wait_alu": (35, 8),
        "s_wait_loadcnt": (64,),
        "s_wait_dscnt": (70,),
        "s_wait_kmcnt": (71,),
    },
    _waitcnt: {"s_waitcnt": (12, 9)},
    _smem: {"s_load_b64": (1,)},
    _vop1: {"v_mov_b32": (1,)},
    _vop2: {
        "v_cndmask_b32": (1,),
        "v_add_f32": (3,),
        "v_mul_f32": (8,),
        "v_max_f32": (16, 16, 22),
        "v_min_i32": (17,),
        "v_max_i32": (18,),
        "v_lshrrev_b32": (22, 25),
        "v_ashrrev_i32": (24, 26),
        "v_lshlrev_b32": (26, 24),
        "v_and_b32": (27,),
        "v_or_b32": (28,),
        "v_xor_b32": (29,),
        "v_add_nc_u32": (37,),
        "v_sub_nc_u32": (38,),
        "v_subrev_nc_u32": (39,),
        "v_fmac_f32": (43,),
    },
    _vop3: {
        "v_mul_lo_u32": (0x169, 0x32C),
        "v_mul_hi_i32": (0x16C, 0x32E),
        "v_mul_hi_u32": (0x16A, 0x32D),
        "v_mad_i32_i24": (0x142, 0x20A),
        "v_fma_f32": (0x14B, 0x213),
        "v_alignbit_b32": (0x14E, 0x216),
        "v_cmp_lt_i32": (0x81, 0x41),
        "v_cmp_le_i32": (0x83, 0x43),
        "v_cmp_lt_u32": (0xC1, 0x49),
        "v_cmp_eq_u32": (0xC2, 0x4A),
        "v_cmp_ne_u32": (0xC5, 0x4D),
    },
    _vop3p: {"v_dot4_i32_i8": (22,), "v_dot4_i32_iu8": (22,), "v_wmma_i32_16x16x16_iu8": (68,)},
    _lds(loads=True): {
        "ds_load_i8": (57,),
        "ds_load_i16": (59,),
        "ds_load_b32": (54,),
        "ds_load_b64": (118,),
        "ds_load_b128": (255,),
    },
    _lds(loads=False): {
        "ds_store_b8": (30,),
        "ds_store_b16": (31,),
        "ds_store_b32": (13,),
        "ds_store_b64": (77,),
        "ds_store_b128": (223,),
    },
    _global(loads=True): {
        "global_load_i8": (9, 17),
        "global_load_i16": (11, 19),
        "global_load_b32": (12, 20),
        "global_load_b64": (13, 21),
        "global_load_b128": (14, 23),
    },
    _global(loads=False): {
        "global_store_b8": (24,),
        "global_store_b16": (26, 25),
        "global_store_b32": (28, 26),
        "global_store_b64": (29, 27),
        "global_store_b128": (30, 29),
    },
}
_FORMATS = {
    spelt: (form, opcodes)
    for form, names in _OPCODES.items()
    for name, opcodes in names.items()
    for spelt in spellings(name).values()
}


def _code(operand: Operand, literals: list[int]) -> int:
    if isinstance(operand, Register):
        return operand.index + (_FIRST_VGPR if operand.file == "v" else 0)
    if isinstance(operand, Name):
        return _NAMED[operand.text]
    assert isinstance(operand, int)
    if -16 <= operand <= 64:
        return 128 + operand if operand >= 0 else 192 - operand
    if operand not in _INLINE_FLOATS:
        literals[:] = [operand]
    return _INLINE_FLOATS.get(operand, _LITERAL)


def _words(instruction: Instruction, family: int) -> list[int]:
    """Encode one instruction, leaving a branch's distance as zero."""
    name = instruction.mnemonic.removesuffix("_e32").removesuffix("_e64")
    form, opcodes = _FORMATS[name]
    opcode, literals = opcodes[min(family, len(opcodes) - 1)], list[int]()
    if form is _vop2 and instruction.mnemonic.endswith("_e64"):
        form, opcode = _vop3, opcode + 0x100
    codes = [
        each if isinstance(each, int) and form in (_sopp, _smem) else _code(each, literals)
        for each in instruction.operands
        if not name.startswith("s_cbranch")
    ]
    return form(_Fields(family, opcode, codes, instruction.modifiers)) + literals


@lru_cache(maxsize=1 << 14)
def _plain_words(text: str, family: int) -> list[int] | None:
    instruction = plain_instruction(text)
    return _words(instruction, family) if instruction else None


def encode(code: Sequence[Instruction], labels: Mapping[str, int], generation: str) -> bytes:
    words, starts, family = list[int](), [], _FAMILIES[generation]
    for instruction in code:
        starts.append(len(words))
        plain = _plain_words(instruction.text, family)
        words += plain or _words(instruction, family)
    for start, instruction in zip(starts, code, strict=True):
        if instruction.mnemonic.startswith("s_cbranch"):
            distance = starts[labels[str(instruction.operands[0])]] - start - 1
            if not -(1 << 15) <= distance < 1 << 15:
                raise InputError(f"the kernel is too long: a branch spans {abs(distance):,} words")
            words[start] |= distance & 0xFFFF
    return struct.pack(f"<{len(words)}I", *words)
