"""A small language for the native loop. All LLVM IR is made here.

Integers are unsigned 64-bit, alone or one to a lane; a lone one is broadcast where it meets a row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from bittrue.sim.microcode.microops import LANES

WORD = ir.IntType(64)
ROW = ir.VectorType(WORD, LANES)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
POINTER = ir.PointerType()
Block = Any


def _lanes_of(bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), LANES)


def _operator(name: str) -> Callable[[Word, Word | int], Word]:
    def apply(self: Word, other: Word | int) -> Word:
        return self.new(getattr(self.ir, name)(*self.code.alike(self, other)))

    return apply


def _comparison(method: str, relation: str) -> Callable[[Word, Word | int], Word]:
    def apply(self: Word, other: Word | int) -> Word:
        return self.new(getattr(self.ir, method)(relation, *self.code.alike(self, other)))

    return apply


class Word:
    """An integer, a truth value or a float; one, or a row of them."""

    def __init__(self, code: Code, value: Any) -> None:
        self.code, self.ir, self.value = code, code.ir, value

    def new(self, value: Any) -> Word:
        return Word(self.code, value)

    __add__ = _operator("add")
    __sub__ = _operator("sub")
    __mul__ = _operator("mul")
    __floordiv__ = _operator("udiv")
    __mod__ = _operator("urem")
    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")
    __lt__ = _comparison("icmp_unsigned", "<")
    __ge__ = _comparison("icmp_unsigned", ">=")
    equals = _comparison("icmp_unsigned", "==")
    differs = _comparison("icmp_unsigned", "!=")
    signed_less = _comparison("icmp_signed", "<")
    signed_shift = _operator("ashr")
    signed_divide = _operator("sdiv")
    float_add = _operator("fadd")
    float_multiply = _operator("fmul")
    float_divide = _operator("fdiv")
    float_equals = _comparison("fcmp_ordered", "==")
    float_less = _comparison("fcmp_ordered", "<")

    def __invert__(self) -> Word:
        return self.new(self.ir.not_(self.value))

    def choose(self, yes: Word | int, no: Word | int) -> Word:
        if not isinstance(self.value.type, ir.VectorType):
            return self.new(self.ir.select(self.value, *self.code.alike(yes, no)))
        return self.new(self.ir.select(*self.code.alike(self, yes, no)))

    def as_number(self) -> Word:
        return self.new(self.ir.zext(self.value, ROW))

    def as_bits(self) -> Word:
        """A row of truth values as a lane mask."""
        return self.new(self.ir.zext(self.ir.bitcast(self.value, ir.IntType(LANES)), WORD))

    def as_lanes(self) -> Word:
        """A lane mask as a row of truth values."""
        return self.new(self.ir.bitcast(self.ir.trunc(self.value, ir.IntType(LANES)), _lanes_of(1)))

    def as_float(self) -> Word:
        return self.new(self.ir.bitcast(self.ir.trunc(self.value, _lanes_of(32)), FLOATS))

    def as_double(self) -> Word:
        return self.new(self.ir.bitcast(self.value, DOUBLES))

    def float_bits(self) -> Word:
        lanes = ROW if self.value.type == DOUBLES else _lanes_of(32)
        return self.new(self.ir.zext(self.ir.bitcast(self.value, lanes), ROW))

    def widened(self) -> Word:
        return self.new(self.ir.fpext(self.value, DOUBLES))

    def narrowed(self) -> Word:
        return self.new(self.ir.fptrunc(self.value, FLOATS))

    def to_double(self) -> Word:
        return self.new(self.ir.sitofp(self.value, DOUBLES))

    def to_unsigned(self) -> Word:
        return self.code.call("llvm.fptoui.sat.v32i64.v32f64", ROW, self.value)

    def set_host_rounding(self) -> None:
        """From the first lane: 0 toward zero, 1 to nearest, 2 up, 3 down."""
        mode = self.ir.trunc(self.ir.extract_element(self.value, WORD(0)), ir.IntType(32))
        self.code.call("llvm.set.rounding", ir.VoidType(), mode)

    def intrinsic(self, name: str, *others: Word) -> Word:
        """An LLVM intrinsic whose operands and result are rows of this one's type."""
        suffix = f"v32{self.value.type.element.intrinsic_name}"
        values = (word.value for word in (self, *others))
        return self.code.call(f"llvm.{name}.{suffix}", self.value.type, *values)

    def leading_zeros(self) -> Word:
        return self.code.call("llvm.ctlz.v32i64", ROW, self.value, ir.IntType(1)(0))

    def lowest_lane(self) -> Word:
        """The first lane in a mask."""
        return self.code.call("llvm.cttz.i64", WORD, self.value, ir.IntType(1)(0))

    def population(self) -> Word:
        """How many lanes a mask has."""
        return self.code.call("llvm.ctpop.i64", WORD, self.value)

    def bit(self) -> Word:
        """The mask of this one lane."""
        return self.code.word(1) << self

    def smallest(self) -> Word:
        return self.code.call("llvm.vector.reduce.umin.v32i64", WORD, self.value)

    def largest(self) -> Word:
        return self.code.call("llvm.vector.reduce.umax.v32i64", WORD, self.value)

    def at_least(self, other: Word | int) -> Word:
        return (self < other).choose(other, self)

    def at_most(self, other: Word | int) -> Word:
        return (self < other).choose(self, other)

    def has(self, bits: Word | int) -> Word:
        return (self & bits).differs(0)

    def lane(self, index: Word) -> Word:
        return self.new(self.ir.extract_element(self.value, index.value))

    # The methods below treat the word as a host address.

    def word(self, index: Word | int) -> Cell:
        return Cell(self.code, self.ir.inttoptr((self + index * 8).value, POINTER), WORD)

    def row(self, index: Word | int) -> Cell:
        return Cell(self.code, self.ir.inttoptr((self + index * (8 * LANES)).value, POINTER), ROW)

    def gather(self) -> Word:
        """The eight bytes at each lane's address."""
        every = _lanes_of(1)([1] * LANES)
        name = "llvm.masked.gather.v32i64.v32p0"
        return self.code.call(name, ROW, self._pointers(), ir.IntType(32)(1), every, ROW(None))

    def scatter(self, data: Word, size: int, lanes: Word) -> None:
        narrow = self.ir.trunc(data.value, _lanes_of(8 * size))
        name = f"llvm.masked.scatter.v32i{8 * size}.v32p0"
        mask = lanes.as_lanes().value
        self.code.call(name, ir.VoidType(), narrow, self._pointers(), ir.IntType(32)(1), mask)

    def read_run(self, size: int) -> Word:
        """A row from the 32 numbers of this size that start at one address."""
        pointer = self.ir.inttoptr(self.value, POINTER)
        return self.new(self.ir.zext(self.ir.load(pointer, typ=_lanes_of(8 * size), align=1), ROW))

    def write_run(self, data: Word, size: int) -> None:
        narrow = self.ir.trunc(data.value, _lanes_of(8 * size))
        self.ir.store(narrow, self.ir.inttoptr(self.value, POINTER), align=1)

    def _pointers(self) -> Any:
        return self.ir.inttoptr(self.value, ir.VectorType(POINTER, LANES))


class Cell:
    """A word or a row, in memory or in a variable."""

    def __init__(self, code: Code, pointer: Any, type: Any) -> None:
        self.code, self.pointer, self.type = code, pointer, type

    def get(self) -> Word:
        return Word(self.code, self.code.ir.load(self.pointer, typ=self.type, align=8))

    def set(self, value: Word | int) -> None:
        self.code.ir.store(self.code.lift(value, self.type == ROW), self.pointer, align=8)

    def add(self, amount: Word | int) -> None:
        self.set(self.get() + amount)


class Code:
    """A function from a word to a word, under construction, and the routines that it calls."""

    def __init__(self, name: str) -> None:
        self.module = ir.Module()
        self.function = ir.Function(self.module, ir.FunctionType(WORD, [WORD]), name)
        self.ir = ir.IRBuilder(self.function.append_basic_block())
        self.argument = Word(self, self.function.args[0])

    def lift(self, word: Word | int, as_row: bool) -> Any:
        if isinstance(word, int):
            return ROW([int(word)] * LANES) if as_row else WORD(int(word))
        if not as_row or isinstance(word.value.type, ir.VectorType):
            return word.value
        first = self.ir.insert_element(ROW(None), word.value, WORD(0))
        return self.ir.shuffle_vector(first, first, _lanes_of(32)([0] * LANES))

    def alike(self, *words: Word | int) -> list[Any]:
        types = (word.value.type for word in words if isinstance(word, Word))
        as_row = any(isinstance(type, ir.VectorType) for type in types)
        return [self.lift(word, as_row) for word in words]

    def call(self, name: str, result: Any, *values: Any) -> Word:
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(result, [v.type for v in values]), name)
        return Word(self, self.ir.call(self.module.globals[name], values))

    def library(self, name: str, *arguments: Word | int) -> Word:
        """Calls a function of the C library whose arguments are all addresses or sizes."""
        return self.call(name, WORD, *self.alike(*arguments))

    def routine(self, name: str, body: Callable[..., Word | None], *arguments: Word | int) -> Word:
        """Calls a function that `body` writes, once. It sees `argument`, but no variable."""
        if name not in self.module.globals:
            caller = self.function, self.ir, self.argument
            type = ir.FunctionType(WORD, [WORD] * (1 + len(arguments)))
            self.function = ir.Function(self.module, type, name)
            self.function.linkage = "internal"
            self.function.attributes.add("noinline")
            self.ir = ir.IRBuilder(self.function.append_basic_block())
            self.argument, *parameters = (Word(self, each) for each in self.function.args)
            self.finish(body(*parameters) or 0)
            self.function, self.ir, self.argument = caller
        return self.call(name, WORD, *self.alike(self.argument, *arguments))

    @property
    def in_routine(self) -> bool:
        return bool(self.function.linkage == "internal")

    def variable(self, *, row: bool = False) -> Cell:
        type = ROW if row else WORD
        with self.ir.goto_entry_block():
            return Cell(self, self.ir.alloca(type), type)

    def holding(self, value: Word | int) -> Cell:
        """A variable that starts with this value."""
        cell = self.variable()
        cell.set(value)
        return cell

    def word(self, number: int) -> Word:
        return Word(self, self.lift(number, as_row=False))

    def row_of(self, number: int) -> Word:
        return Word(self, self.lift(number, as_row=True))

    def lane_numbers(self) -> Word:
        return Word(self, ROW(list(range(LANES))))

    def spill(self, row: Word) -> Word:
        """Puts a row in memory, where single lanes are cheap to reach, and gives its address."""
        cell = self.variable(row=True)
        cell.set(row)
        return Word(self, self.ir.ptrtoint(cell.pointer, WORD))

    def block(self) -> Block:
        return self.function.append_basic_block()

    def start(self, block: Block) -> None:
        self.ir.position_at_end(block)

    def jump(self, block: Block) -> None:
        self.ir.branch(block)

    def switch(self, key: Word, cases: Mapping[int, Block]) -> None:
        """Jumps to the key's case, or else to the first."""
        switch = self.ir.switch(key.value, next(iter(cases.values())))
        for number, block in cases.items():
            switch.add_case(WORD(int(number)), block)

    def finish(self, result: Word | int) -> None:
        self.ir.ret(self.lift(result, as_row=False))

    @contextmanager
    def when(self, condition: Word) -> Iterator[None]:
        with self.ir.if_then(condition.value):
            yield

    def either(self, condition: Word, yes: Callable[[], Word], no: Callable[[], Word]) -> Word:
        """One of two rows. Only that one is worked out."""
        row = self.variable(row=True)
        with self.ir.if_else(condition.value) as arms:
            for arm, value in zip(arms, (yes, no), strict=True):
                with arm:
                    row.set(value())
        return row.get()

    @contextmanager
    def rarely(self, condition: Word) -> Iterator[None]:
        with self.ir.if_then(condition.value, likely=False):
            yield

    @contextmanager
    def distinct(self, row: Word, lanes: Word) -> Iterator[tuple[Word, Word]]:
        """A loop over the different values in some lanes of a row, each with its lanes."""
        left = self.holding(lanes)
        with self.while_any(left):
            value = row.lane(left.get().lowest_lane())
            same = row.equals(value).as_bits() & left.get()
            left.set(left.get() & ~same)
            yield value, same

    @contextmanager
    def while_any(self, mask: Cell) -> Iterator[None]:
        head = self.block()
        self.jump(head)
        self.start(head)
        with self.when(mask.get().differs(0)):
            yield
            self.jump(head)

    @contextmanager
    def each(self, mask: Word) -> Iterator[Word]:
        """A loop over the lanes in a mask, lowest first."""
        left = self.variable()
        left.set(mask)
        with self.while_any(left):
            yield left.get().lowest_lane()
            left.set(left.get() & left.get() - 1)

    @contextmanager
    def count(self, first: Word | int, end: Word) -> Iterator[Word]:
        """A loop over first, first + 1, ..., end - 1."""
        index, head = self.variable(), self.block()
        index.set(first)
        self.jump(head)
        self.start(head)
        with self.when(index.get() < end):
            yield index.get()
            index.set(index.get() + 1)
            self.jump(head)
