import hashlib
import random
import struct

import numpy as np
import pytest
from llvmlite import binding as llvm

from bittrue.errors import InputError
from bittrue.isa.air.metallib import kernel_text
from support.air import air_module, run_air

DEBUGGED = air_module(
    """
%v = add i32 %gid, 7, !dbg !94
call void @llvm.dbg.value(metadata i32 %v, metadata !95, metadata !DIExpression()), !dbg !94
store i32 %v, ptr addrspace(1) %y, !dbg !94
ret void""",
    extra="""
!llvm.dbg.cu = !{!90}
!llvm.module.flags = !{!96}
!90 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: !91, emissionKind: FullDebug)
!91 = !DIFile(filename: "a (;).metal", directory: "")
!92 = distinct !DISubprogram(name: "k", type: !93, spFlags: DISPFlagDefinition, unit: !90)
!93 = !DISubroutineType(types: !{null})
!94 = !DILocation(line: 1, scope: !92)
!95 = !DILocalVariable(name: "v", scope: !92)
!96 = !{i32 2, !"Debug Info Version", i32 3}""",
).replace("%gid) {", "%gid) !dbg !92 {")
BITCODE = llvm.parse_assembly(DEBUGGED).as_bitcode()


def library(**modules):
    listing, offset = struct.pack("<I", len(modules)), 0
    for name, bitcode in modules.items():
        tags = {
            b"NAME": name.encode() + b"\0",
            b"HASH": hashlib.sha256(bitcode).digest(),
            b"OFFT": struct.pack("<3Q", 0, 0, offset),
            b"MDSZ": struct.pack("<Q", len(bitcode)),
        }
        group = b"".join(tag + struct.pack("<H", len(value)) + value for tag, value in tags.items())
        listing += struct.pack("<I", len(group) + 8) + group + b"ENDT"
        offset += len(bitcode)
    start = 88 + len(listing)
    header = struct.pack(
        "<4s12x3Q32x2Q", b"MTLB", start + offset, 88, len(listing) - 4, start, offset
    )
    return header + listing + b"".join(modules.values())


def test_a_kernel_with_debug_information_runs_as_text_and_from_a_library():
    extracted = kernel_text(library(other=b"1234", k=BITCODE), "k")
    assert "#dbg_value" in extracted
    for text in (DEBUGGED, extracted):
        assert run_air(text, np.zeros(1), np.int32([0])) == 7


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no MTLB header"),
        (library(k=BITCODE)[:-1], "cut short"),
        (library(k=BITCODE)[:-1] + b"?", "checksum"),
        (library(k=BITCODE).replace(b"ENDT", b"END?"), "function list cannot be read"),
        (library(a=b"", b=b""), r"no kernel named 'k' \(it has a, b\)"),
        (library(k=BITCODE[:400]), "LLVM cannot read the bitcode"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_library_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        kernel_text(data, "k")


def test_mutated_bitcode_does_not_end_the_process():
    rng, refused = random.Random(0), 0
    for _ in range(8):
        bitcode = bytearray(BITCODE)
        bitcode[rng.randrange(len(bitcode))] ^= 0xFF
        try:
            kernel_text(library(k=bytes(bitcode)), "k")
        except InputError:
            refused += 1
    assert refused
