"""Select the formula engine's instructions for an expression."""

from collections import Counter
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple, TypeAlias

from bittrue.golden.ops.expression import Expression, Op, wrap
from bittrue.golden.ops.formula import Formula
from bittrue.rtlgen.descriptor import Gather, Opcode

SMALL_NUMBERS = (0, 1, -1)  # operands that need no immediate, in the order of their codes
_MOST_PLACES_BY_PRODUCT = 14  # a left shift this short is a product by one 16-bit limb
_GATHERS = {Op.ADD: Gather.SUM, Op.MAX: Gather.MAX, Op.MIN: Gather.MIN}
_PLAIN = {Op.MIN: Opcode.MIN, Op.MAX: Opcode.MAX, Op.AND: Opcode.AND, Op.LESS: Opcode.LESS}
_UNSHIFTED = (Opcode.LOAD, Opcode.LOOK_UP, Opcode.SHIFT_LEFT, Opcode.SHIFT_RIGHT)


class Carried(Enum):
    PREVIOUS = "the result of an earlier iteration"


Source: TypeAlias = "Instruction | int | Carried"


class Read(NamedTuple):
    array: Expression  # an operand or a constant
    follows_loops: bool  # if not, it is indexed
    byte: int = 0  # of each element


@dataclass(frozen=True, eq=False)
class Instruction:
    opcode: Opcode
    a: Source = 0
    b: Source = 0
    c: Source = 0
    places: int = 0  # the result's right shift, or the left shift of a read's index, a + c
    size: int = 0  # a load takes 2**size bytes
    read: Read | None = None

    @property
    def sources(self) -> tuple[Source, Source, Source]:
        return self.a, self.b, self.c

    @property
    def immediates(self) -> set[int]:
        return {x for x in self.sources if isinstance(x, int) and x not in SMALL_NUMBERS}


class Microcode:
    """`instructions` has each after its sources, and ends with the result.

    A load takes at most `banks` bytes, so wider elements are put together from several.
    """

    def __init__(self, layer: Formula, banks: int) -> None:
        self.gather, root = _gathered(layer)
        steps = list(layer.steps)
        carries = any(step.op is Op.PREVIOUS for step in steps) and self.gather is Gather.NONE
        if carries and (root := wrap(root, 8 * layer.output_dtype.itemsize)) is not steps[-1]:
            steps.append(root)
        self.bits = max(8, *(step.bits for step in steps))
        self.factor_bits, self._banks = 2, banks
        self._made: list[Instruction] = []
        self._shared: set[Source] = set()
        uses = Counter(x for step in steps for x in step.args)
        self._values: dict[Expression, Source] = {}
        for step in steps:
            self._values[step] = self._select(step)
            if uses[step] > 1:
                self._shared.add(self._values[step])
        result = self._values[root]
        if not isinstance(result, Instruction):
            result = self._emit(Instruction(Opcode.MUL_ADD, c=result))
        self.instructions = self._needed(result)
        self.factor_bits = min(self.factor_bits, self.bits)

    def _select(self, step: Expression) -> Source:
        args = [self._values[x] for x in step.args]
        match step.op:
            case Op.CONSTANT if step.low == step.high:
                return step.low
            case Op.CONSTANT | Op.OPERAND:
                return self._read(Read(step, follows_loops=True), 0, 0)
            case Op.PREVIOUS:
                return Carried.PREVIOUS
            case Op.TAKE:
                return self._take(step.args[0], args[1])
            case Op.ADD:
                return self._add(*args)
            case Op.SUB if isinstance(args[1], int):
                return self._add(args[0], -args[1])
            case Op.SUB:
                return self._emit(Instruction(Opcode.MUL_ADD, args[1], -1, args[0]))
            case Op.MUL:
                factor, value = sorted(step.args, key=lambda x: x.bits)
                return self._multiply(self._values[value], self._values[factor], factor.bits)
            case Op.SHIFT_LEFT:
                return self._shift_left(*args)
            case Op.SHIFT_RIGHT:
                return self._shift_right(*args)
            case Op.SELECT:
                return self._emit(Instruction(Opcode.SELECT, args[1], args[2], args[0]))
            case Op.BIT_LENGTH:
                return self._emit(Instruction(Opcode.BIT_LENGTH, args[0]))
            case Op.WRAP:
                half = 1 << step.value - 1
                return self._add(self._low_bits(self._add(args[0], half), step.value), -half)
        return self._emit(Instruction(_PLAIN[step.op], args[0], args[1]))

    def _add(self, first: Source, second: Source) -> Source:
        for x, addend in ((first, second), (second, first)):
            if (made := self._unshared(x)) and made.opcode is Opcode.MUL_ADD and made.c == 0:
                fused = replace(made, c=addend)
                if len(fused.immediates) <= 1:
                    return self._emit(fused)
        return self._emit(Instruction(Opcode.MUL_ADD, first, 1, second))

    def _multiply(self, value: Source, factor: Source, factor_bits: int) -> Source:
        self.factor_bits = max(self.factor_bits, factor_bits)
        return self._emit(Instruction(Opcode.MUL_ADD, value, factor))

    def _shift_left(self, value: Source, places: Source) -> Source:
        if isinstance(places, int) and places <= min(_MOST_PLACES_BY_PRODUCT, self.bits - 2):
            return self._multiply(value, 1 << places, places + 2)
        return self._emit(Instruction(Opcode.SHIFT_LEFT, value, places))

    def _shift_right(self, value: Source, places: Source) -> Source:
        if not isinstance(places, int):
            return self._emit(Instruction(Opcode.SHIFT_RIGHT, value, places))
        made = self._unshared(value) or Instruction(Opcode.MUL_ADD, c=value)
        return self._emit(replace(made, places=places))

    def _low_bits(self, value: Source, bits: int) -> Source:
        return self._emit(Instruction(Opcode.AND, value, (1 << bits) - 1))

    def _take(self, table: Expression, index: Source) -> Source:
        read = Read(table, follows_loops=False)
        if (made := self._unshared(index)) and made.opcode is Opcode.MUL_ADD and made.b == 1:
            return self._read(read, made.a, made.c)
        return self._read(read, index, 0)

    def _read(self, read: Read, a: Source, c: Source) -> Source:
        if read.array.op is Op.CONSTANT:
            return self._emit(Instruction(Opcode.LOOK_UP, a, c=c, read=read))
        size = read.array.dtype.itemsize
        part = min(size, self._banks)
        load = Instruction(Opcode.LOAD, a, 0, c, size.bit_length() - 1, part.bit_length() - 1)
        value, *lower = (
            self._emit(replace(load, read=read._replace(byte=byte)))
            for byte in range(size - part, -1, -part)
        )
        whole: Source = value
        for piece in lower:
            whole = self._add(self._shift_left(whole, 8 * part), self._low_bits(piece, 8 * part))
        return whole

    def _unshared(self, source: Source) -> Instruction | None:
        """The instruction, if its one user may extend it and take its place."""
        if not isinstance(source, Instruction) or source in self._shared:
            return None
        return None if source.places or source.opcode in _UNSHIFTED else source

    def _emit(self, instruction: Instruction) -> Instruction:
        """An instruction has room for one immediate, so any other takes an instruction too."""
        for number in sorted(instruction.immediates)[1:]:
            held = self._emit(Instruction(Opcode.MUL_ADD, c=number))
            a, b, c = (held if x == number else x for x in instruction.sources)
            instruction = replace(instruction, a=a, b=b, c=c)
        self._made.append(instruction)
        return instruction

    def _needed(self, result: Instruction) -> list[Instruction]:
        needed: set[Source] = {result}
        for instruction in reversed(self._made):
            if instruction in needed:
                needed.update(instruction.sources)
        return [instruction for instruction in self._made if instruction in needed]


def _gathered(layer: Formula) -> tuple[Gather, Expression]:
    """The reduction that the engine can do as results leave it, and what is left to compute."""
    root = layer.expression
    users = [x for step in layer.steps for x in step.args if x.op is Op.PREVIOUS]
    if root.op in _GATHERS and len(users) == 1 and users[0] in root.args:
        (term,) = (x for x in root.args if x is not users[0])
        if root.op is Op.ADD or term.bits <= users[0].bits:  # only a sum may wrap
            return _GATHERS[root.op], term
    return Gather.NONE, root
