"""Small SASS programs for tests, and NVIDIA's reading of a cubin."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from bittrue.isa.sass.parse import parse_function
from bittrue.isa.sass.syntax import Immediate
from support.judges import run_tool

READERS = {"cuobjdump": ("cuobjdump", "-sass"), "nvdisasm": ("nvdisasm", "-c", "-hex")}


def function(*lines):
    """A function `k` of labels and instructions, which get a control prefix if they have none."""
    text = [
        line if line.endswith(":") else f"{line};" if line[0] == "[" else f"[stall=1] {line};"
        for line in lines
    ]
    return parse_function("\n".join(["Function : k", *text]), "k")


def inspect(cubin, *command):
    with TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(cubin)
        return run_tool(*command, path)


def meaning(parsed):
    """The instructions, less what a disassembler is free to respell."""
    rows = []
    for each in parsed.instructions:
        operands = [o.value % 2**32 if isinstance(o, Immediate) else o for o in each.operands]
        if each.opcode == "BRA":
            operands[-1] = parsed.target(each)
        mnemonic = re.sub(r"^IMAD\.(MOV|IADD|SHL)", "IMAD", each.mnemonic)
        rows.append((each.guard, mnemonic, operands, each.control))
    return rows
