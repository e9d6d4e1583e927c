"""A small language for the native loop. All LLVM IR is made here.

Integers are unsigned 64-bit, alone or one to a lane; a lone one is broadcast where it meets a row.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import Any

from llvmlite import ir

from bittrue.sim.microcode.microops import ALL_LANES, LANES

WORD = ir.IntType(64)
HALF_WORD, SHORT, FLOAT, DOUBLE = ir.IntType(32), ir.IntType(16), ir.FloatType(), ir.DoubleType()
ROW, FLOATS, DOUBLES = (ir.VectorType(element, LANES) for element in (WORD, FLOAT, DOUBLE))
_BITS = {WORD: 64, DOUBLE: 64, HALF_WORD: 32, FLOAT: 32, SHORT: 16}
POINTER = ir.PointerType()
_CHUNK, _MOST_STAGED = 8, 2
Block = Any


def _lanes_of(bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), LANES)


def _is_vector(value: Any) -> bool:
    return isinstance(value.type, ir.VectorType)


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

    def choose(self, yes: Word | int, no: Word | int, element: Any = WORD) -> Word:
        """Select by a truth value. `element` is the type of the result if both are numbers."""
        vector = _is_vector(self.value)
        shape = ir.VectorType(element, self.value.type.count) if vector else element
        return self.new(self.ir.select(self.value, *self.code.alike(yes, no, default=shape)))

    def as_number(self) -> Word:
        return self.new(self.ir.zext(self.value, ROW))

    def as_bits(self) -> Word:
        """A row of truth values as a lane mask."""
        bits = self.ir.bitcast(self.value, ir.IntType(self.value.type.count))
        return self.new(self.ir.zext(bits, WORD))

    def as_lanes(self) -> Word:
        """A lane mask as a row of truth values."""
        bits = self.new(ROW([1 << lane for lane in range(LANES)]))
        return (self & bits).equals(bits)

    def resized(self, bits: int, *, signed: bool = False) -> Word:
        """Truncate or extend each element of a vector."""
        type = ir.VectorType(ir.IntType(bits), self.value.type.count)
        extend = self.ir.sext if signed else self.ir.zext
        convert = self.ir.trunc if bits < self.value.type.element.width else extend
        return self.new(convert(self.value, type))

    def viewed(self, element: Any) -> Word:
        """Reinterpret a vector's bytes as elements of another type."""
        count = self.value.type.count * _BITS[self.value.type.element] // _BITS[element]
        return self.new(self.ir.bitcast(self.value, ir.VectorType(element, count)))

    def pick(self, indices: Sequence[int], second: Word | None = None) -> Word:
        """Return a vector of the elements at these indices, which may run on into a second."""
        mask = ir.VectorType(HALF_WORD, len(indices))(list(indices))
        return self.new(self.ir.shuffle_vector(self.value, (second or self).value, mask))

    def repeated(self, count: int) -> Word:
        return self.new(self.code.lift(self, ir.VectorType(self.value.type, count)))

    def merge(self, ones: Word, zeros: Callable[[], Word]) -> Word:
        """Take the lanes of this mask from one row, and any others from a second."""
        return self.code.either(
            self.equals(ALL_LANES), lambda: ones, lambda: self.as_lanes().choose(ones, zeros())
        )

    def as_float(self) -> Word:
        return self.new(self.ir.bitcast(self.ir.trunc(self.value, _lanes_of(32)), FLOATS))

    def as_double(self) -> Word:
        return self.new(self.ir.bitcast(self.value, DOUBLES))

    def float_bits(self) -> Word:
        lanes = ROW if self.value.type == DOUBLES else _lanes_of(32)
        return self.new(self.ir.zext(self.ir.bitcast(self.value, lanes), ROW))

    def widened(self) -> Word:
        return self.new(self.ir.fpext(self.value, ir.VectorType(DOUBLE, self.value.type.count)))

    def narrowed(self) -> Word:
        return self.new(self.ir.fptrunc(self.value, ir.VectorType(FLOAT, self.value.type.count)))

    def to_double(self) -> Word:
        return self.new(self.ir.sitofp(self.value, DOUBLES))

    def to_float(self) -> Word:
        return self.new(self.ir.sitofp(self.value, ir.VectorType(FLOAT, self.value.type.count)))

    def to_integer(self) -> Word:
        """Truncate floats, which must fit, to signed 32-bit integers."""
        return self.new(self.ir.fptosi(self.value, ir.VectorType(HALF_WORD, self.value.type.count)))

    def to_unsigned(self) -> Word:
        return self.code.call("llvm.fptoui.sat.v32i64.v32f64", ROW, self.value)

    def set_host_rounding(self) -> None:
        """From the first lane: 0 toward zero, 1 to nearest, 2 up, 3 down."""
        mode = self.ir.trunc(self.ir.extract_element(self.value, WORD(0)), ir.IntType(32))
        self.code.call("llvm.set.rounding", ir.VoidType(), mode)

    def intrinsic(self, name: str, *others: Word) -> Word:
        """An LLVM intrinsic whose operands and result are rows of this one's type."""
        suffix = f"v{self.value.type.count}{self.value.type.element.intrinsic_name}"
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
        return self.code.call(
            f"llvm.vector.reduce.umax.v{self.value.type.count}i64", WORD, self.value
        )

    def union(self) -> Word:
        """Return the bits that are set in any element of a vector."""
        count, element = self.value.type.count, self.value.type.element
        name = f"llvm.vector.reduce.or.v{count}{element.intrinsic_name}"
        return self.new(self.ir.zext(self.code.call(name, element, self.value).value, WORD))

    def any_bits(self) -> Word:
        """Test whether any element is not zero. It is quicker than making a lane mask."""
        return self.union().differs(0)

    def at_least(self, other: Word | int) -> Word:
        return (self < other).choose(other, self)

    def at_most(self, other: Word | int) -> Word:
        return (self < other).choose(self, other)

    def has(self, bits: Word | int) -> Word:
        return (self & bits).differs(0)

    def lane(self, index: Word) -> Word:
        return self.new(self.ir.zext(self.ir.extract_element(self.value, index.value), WORD))

    # The methods below treat the word as a host address.

    def word(self, index: Word | int) -> Cell:
        return Cell(self.code, self.ir.inttoptr((self + index * 8).value, POINTER), WORD)

    def row(self, index: Word | int) -> Cell:
        return Cell(self.code, self.ir.inttoptr((self + index * (8 * LANES)).value, POINTER), ROW)

    def vector(self, element: Any, count: int, index: Word | int) -> Cell:
        """Return the `count` elements that start at `index`, in an array of such elements."""
        pointer = self.ir.inttoptr((self + index * (_BITS[element] // 8)).value, POINTER)
        return Cell(self.code, pointer, ir.VectorType(element, count) if count > 1 else element)

    # Hardware gathers are slow or missing on most hosts, and inline scalar code is slow to compile.

    def gather(self, offsets: Word) -> Word:
        """Read the eight bytes at each lane's offset from this address."""
        (row,) = self.code.staged(offsets)
        self.gather_in_place(row)
        return row.row(0).get()

    def gather_in_place(self, row: Word, keep: Word | int = -1) -> None:
        """Like `gather`, given the address of the offsets, which it overwrites with these bits."""
        self.code.routine("gather", _gather, self, row, keep)

    def scatter(self, offsets: Word, data: Word, size: int, lanes: Word) -> None:
        """Write `size` bytes at each lane's offset from this address, lowest lane first."""
        places, words = self.code.staged(offsets, data)
        self.scatter_rows(places, words, size, lanes)

    def scatter_rows(self, offsets: Word, data: Word, size: int, lanes: Word) -> None:
        """Like `scatter`, given the addresses of the two rows."""
        self.code.routine(f"scatter{size}", partial(_scatter, size), self, offsets, data, lanes)

    def permuted(self, lanes: Word) -> Word:
        """Read the row at this address, in the order of the lane numbers at another address."""
        return self.code.row_from(lambda lane: self.word(lanes.word(lane).get() % LANES).get())

    def read_run(self, size: int) -> Word:
        """A row from the 32 numbers of this size that start at one address."""
        pointer = self.ir.inttoptr(self.value, POINTER)
        return self.new(self.ir.zext(self.ir.load(pointer, typ=_lanes_of(8 * size), align=1), ROW))

    def write_run(self, data: Word, size: int) -> None:
        narrow = self.ir.trunc(data.value, _lanes_of(8 * size))
        self.ir.store(narrow, self.ir.inttoptr(self.value, POINTER), align=1)


def _gather(base: Word, row: Word, keep: Word) -> None:
    words = base.code.row_from(lambda lane: (base + row.word(lane).get()).word(0).get())
    row.row(0).set(words & keep)  # with no mask, LLVM stores half vectors, which reload slowly


def _scatter(size: int, base: Word, offsets: Word, data: Word, lanes: Word) -> None:
    code = base.code

    def write(lane: Word | int) -> None:
        narrow = code.ir.trunc(data.word(lane).get().value, ir.IntType(8 * size))
        pointer = code.ir.inttoptr((base + offsets.word(lane).get()).value, POINTER)
        code.ir.store(narrow, pointer, align=1)

    with code.when(lanes.equals(ALL_LANES)):
        for number in range(LANES):
            write(number)
        code.finish(0)
    with code.each(lanes) as lane:
        write(lane)


class Cell:
    """A word or a row, in memory or in a variable."""

    def __init__(self, code: Code, pointer: Any, type: Any) -> None:
        self.code, self.pointer, self.type = code, pointer, type
        self._align = 8 if type in (WORD, ROW) else 4

    def get(self) -> Word:
        return Word(self.code, self.code.ir.load(self.pointer, typ=self.type, align=self._align))

    def set(self, value: Word | int) -> None:
        self.code.ir.store(self.code.lift(value, self.type), self.pointer, align=self._align)

    def first(self) -> Cell:
        """Return the first word of a row."""
        return Cell(self.code, self.pointer, WORD)

    def add(self, amount: Word | int) -> None:
        self.set(self.get() + amount)


class Code:
    """A function from a word to a word, under construction, and the routines that it calls."""

    def __init__(self, name: str) -> None:
        self.module = ir.Module()
        self.function = ir.Function(self.module, ir.FunctionType(WORD, [WORD]), name)
        self._main, self._stages = self.function, dict[Any, Any]()
        self.ir = ir.IRBuilder(self.function.append_basic_block())
        self.argument = Word(self, self.function.args[0])

    def lift(self, word: Word | int, type: Any) -> Any:
        """Return an LLVM value of this type. A scalar is broadcast to a vector."""
        if not isinstance(type, ir.VectorType):
            return type(int(word)) if isinstance(word, int) else word.value
        if isinstance(word, int):
            return type([int(word)] * type.count)
        if _is_vector(word.value):
            return word.value
        narrows = word.value.type == WORD and type.element != WORD
        scalar = self.ir.trunc(word.value, type.element) if narrows else word.value
        first = self.ir.insert_element(type(None), scalar, WORD(0))
        return Word(self, first).pick([0] * type.count).value

    def alike(self, *words: Word | int, default: Any = WORD) -> list[Any]:
        """Bring operands to one type: that of the first vector among them, if there is one."""
        vectors = (w.value.type for w in words if isinstance(w, Word) and _is_vector(w.value))
        type = next(vectors, default)
        return [self.lift(word, type) for word in words]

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

    def export(self, routine: str) -> None:
        """Make a routine callable from Python."""
        self.module.globals[routine].linkage = ""

    @property
    def in_routine(self) -> bool:
        return self.function is not self._main

    def variable(self, *, row: bool = False) -> Cell:
        type = ROW if row else WORD
        with self.ir.goto_entry_block():
            return Cell(self, self.ir.alloca(type), type)

    def array(self, words: int) -> Word:
        """Reserve this many words on the stack, and return their address."""
        with self.ir.goto_entry_block():
            pointer = self.ir.alloca(WORD, words)
            pointer.align = 32
        return Word(self, self.ir.ptrtoint(pointer, WORD))

    def holding(self, value: Word | int) -> Cell:
        """Return a variable that starts with this value, and has its type."""
        type = WORD if isinstance(value, int) else value.value.type
        with self.ir.goto_entry_block():
            cell = Cell(self, self.ir.alloca(type), type)
        cell.set(value)
        return cell

    def word(self, number: int) -> Word:
        return Word(self, self.lift(number, WORD))

    def row_of(self, number: int) -> Word:
        return Word(self, self.lift(number, ROW))

    def row_from(self, word_of: Callable[[int], Word]) -> Word:
        """Build a row from a word for each lane."""
        row = ROW(None)
        for lane in range(LANES):
            row = self.ir.insert_element(row, word_of(lane).value, WORD(lane))
        return Word(self, row)

    def lane_numbers(self) -> Word:
        return Word(self, ROW(list(range(LANES))))

    def spill(self, row: Word) -> Word:
        """Puts a row in memory, where single lanes are cheap to reach, and gives its address."""
        address = self.array(LANES)
        address.row(0).set(row)
        return address

    def staged(self, *rows: Word) -> list[Word]:
        """Like `spill`, into memory that the next call reuses, and so stays in the cache."""
        if self.function not in self._stages:
            with self.ir.goto_entry_block():
                self._stages[self.function] = self.ir.alloca(WORD, _MOST_STAGED * LANES)
                self._stages[self.function].align = 64
        first = Word(self, self.ir.ptrtoint(self._stages[self.function], WORD))
        addresses = [first + 8 * LANES * index for index in range(_MOST_STAGED)[: len(rows)]]
        for address, row in zip(addresses, rows, strict=True):
            address.row(0).set(row)
        return addresses

    def masks(self, tests: Callable[..., Sequence[Word]], *rows: Word) -> list[Word]:
        """Apply some tests to rows, and return the mask of the lanes that pass each.

        `tests` is given eight lane numbers at a time, and those lanes of each row, so that its
        values fit in registers.
        """
        arrays, masks = self.staged(*rows), list[Cell]()
        entry = self.ir.block
        with self.count(0, self.word(LANES // _CHUNK)) as chunk:
            first = chunk * _CHUNK
            lanes = Word(self, ir.VectorType(HALF_WORD, _CHUNK)(list(range(_CHUNK)))) + first
            for passed in tests(
                lanes, *(each.vector(WORD, _CHUNK, first).get() for each in arrays)
            ):
                masks.append(self.variable())
                with self.ir.goto_block(entry):
                    masks[-1].set(0)
                masks[-1].set(masks[-1].get() | passed.as_bits() << first)
        return [mask.get() for mask in masks]

    def block(self) -> Block:
        return self.function.append_basic_block()

    def start(self, block: Block) -> None:
        self.ir.position_at_end(block)

    def jump(self, block: Block) -> None:
        self.ir.branch(block)

    def switch(self, key: Word, cases: Mapping[int, Block], common: Collection[int] = ()) -> None:
        """Jump to the key's case, which must exist, with fewer tests for the common keys.

        It is a tree of comparisons. Processors predict that far better than one jump by a table.
        """
        keys = sorted(cases)
        if len({cases[each] for each in keys}) == 1:
            self.jump(cases[keys[0]])
            return
        totals = list(accumulate(16 if each in common else 1 for each in keys))
        middle = min(range(1, len(keys)), key=lambda at: abs(2 * totals[at - 1] - totals[-1]))
        low, high = self.block(), self.block()
        self.ir.cbranch((key < keys[middle]).value, low, high)
        for block, half in ((low, keys[:middle]), (high, keys[middle:])):
            self.start(block)
            self.switch(key, {each: cases[each] for each in half}, common)

    def finish(self, result: Word | int) -> None:
        self.ir.ret(self.lift(result, WORD))

    def give_up_if(self, condition: Word) -> None:
        """Return 0 from a routine."""
        with self.when(condition):
            self.finish(0)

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
