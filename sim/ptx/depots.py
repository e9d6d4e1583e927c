"""Splits the one variable that compilers keep a function's local arrays in, so each has bounds.

LLVM takes the address of each array in that depot as `add.u64 %rd, %SPL, offset`, or from `%SP` if
it wants a generic one. Arithmetic on an address is `add.s64`, so these give where the arrays start.
"""

import math
from bisect import bisect_right

from bittrue.isa.ptx.syntax import Address, Block, Instruction, Name, Variable
from bittrue.sim.ptx.frames import instructions_in

_DEPOT = "__local_depot"
_TAKE_ADDRESS = {"%SPL": "mov.u64", "%SP": "cvta.local.u64"}


def describe(space: str, variable: str, function: str) -> str:
    """Gives a variable's name for reports. The source's names for a depot's arrays are lost."""
    if not variable.startswith(_DEPOT):
        return f"{space} variable {variable}"
    return f"the local array at byte {variable.partition('+')[2] or 0} of the frame of {function}"


def _start(instruction: Instruction) -> tuple[str, int] | None:
    match instruction.opcode, instruction.operands:
        case "add.u64", (_, Name(pointer), int(offset)) if pointer in _TAKE_ADDRESS:
            return pointer, offset
    return None


def _is_understood(instruction: Instruction) -> bool:
    """Whether it uses the depot only to set the frame's pointers, or at a fixed offset."""
    names = [each.text for each in instruction.operands if isinstance(each, Name)]
    names += [each.base for each in instruction.operands if isinstance(each, Address) and each.base]
    if any(name.startswith(_DEPOT) for name in names):
        return names[0] == "%SPL"
    used = (each for each in instruction.operands[1:] if isinstance(each, Name))
    fixed = bool(_start(instruction)) or names == ["%SP", "%SPL"]
    return fixed or all(each.text not in _TAKE_ADDRESS for each in used)


def split_depot(body: Block) -> Block:
    """A function's body with a variable for each array, if its use of the depot allows that."""
    variables = (each for each in body.statements if isinstance(each, Variable))
    depot = next((each for each in variables if each.name.startswith(_DEPOT)), None)
    if depot is None or depot.type != "b8":
        return body
    instructions = list(instructions_in(body))
    starts = sorted({0, *(found[1] for found in map(_start, instructions) if found)})
    if len(starts) < 2 or starts[0] < 0 or starts[-1] >= depot.size:
        return body
    if not all(map(_is_understood, instructions)):
        return body
    # The first keeps the depot's name, so the frame's pointers can still be set.
    arrays = {
        start: depot._replace(
            name=f"{depot.name}+{start}" if start else depot.name,
            elements=end - start,
            align=math.gcd(start, depot.align),
        )
        for start, end in zip(starts, [*starts[1:], depot.size], strict=True)
    }

    def moved(address: Address) -> Address:
        start = starts[max(bisect_right(starts, address.offset) - 1, 0)]
        return Address(arrays[start].name, address.offset - start)

    def rewrite(instruction: Instruction) -> Instruction:
        if found := _start(instruction):
            operands = instruction.operands[0], Name(arrays[found[1]].name)
            return instruction._replace(opcode=_TAKE_ADDRESS[found[0]], operands=operands)
        return instruction._replace(
            operands=tuple(
                moved(each) if isinstance(each, Address) and each.base in _TAKE_ADDRESS else each
                for each in instruction.operands
            )
        )

    def rewrite_block(block: Block) -> Block:
        statements = list(block.statements)
        for index, each in enumerate(statements):
            if isinstance(each, Instruction):
                statements[index] = rewrite(each)
            elif isinstance(each, Block):
                statements[index] = rewrite_block(each)
        return Block(tuple(statements))

    return Block((*rewrite_block(body).statements, *arrays.values()))
