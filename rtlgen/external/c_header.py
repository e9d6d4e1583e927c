"""The C driver's copy of abi.py. `python -m bittrue.rtlgen.external.c_header` writes it."""

import json
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path

from bittrue.rtlgen.external import abi

PATH = Path(__file__).with_name("driver") / "bittrue_abi.h"


def fresh_header() -> str:
    def members(prefix: str, enum: Iterable[IntEnum]) -> list[str]:
        return [f"#define BITTRUE_{prefix}_{each.name} 0x{each.value:02x}u" for each in enum]

    fields = abi.Header._fields
    meanings = (json.dumps(abi.ERROR_MEANINGS[code]) for code in range(len(abi.Error)))
    sections = [
        ["/* Generated from bittrue's rtlgen/external/abi.py. Do not edit. */"],
        ["#ifndef BITTRUE_ABI_H", "#define BITTRUE_ABI_H"],
        [
            f"#define BITTRUE_FORMAT {abi.FORMAT}u",
            f"#define BITTRUE_CORE_MAGIC 0x{abi.CORE_MAGIC:08x}u",
            f"#define BITTRUE_IMAGE_MAGIC 0x{abi.IMAGE_MAGIC:08x}u",
            f"#define BITTRUE_ALIGNMENT {abi.ALIGNMENT}u /* of a region's bus address */",
        ],
        ["/* Byte offsets of the 32-bit registers. */", *members("REGISTER", abi.Register)],
        members("CONTROL", abi.Control),
        [*members("STATUS", abi.Status), f"#define BITTRUE_STATUS_ERROR_SHIFT {abi.ERROR_SHIFT}"],
        [
            "/* Byte offsets of the little-endian 32-bit words that start an image. */",
            *(f"#define BITTRUE_HEADER_{name.upper()} {4 * n}u" for n, name in enumerate(fields)),
            f"#define BITTRUE_HEADER_TENSOR_TABLE {4 * len(fields)}u",
        ],
        [
            "/* The errors that the core reports, and their meanings in the same order. */",
            *(f"#define BITTRUE_ERROR_{each.name} {each.value}" for each in abi.Error),
            "#define BITTRUE_ERROR_MEANINGS \\\n    " + ", \\\n    ".join(meanings),
        ],
        ["#endif"],
    ]
    return "\n\n".join(map("\n".join, sections)) + "\n"


if __name__ == "__main__":
    PATH.write_text(fresh_header(), encoding="utf-8")
