"""The language that kernels are written in: Python operators that record IR."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from bittrue.isa import ir
from bittrue.isa.ir import Array, Element, Op, Operand, Statement, Type, Var
from bittrue.isa.simplify import fold, signed, tidy

BLOCK_SIZE = 128
WAVE_SIZE = 32
_PER_THREAD = frozenset({Op.THREAD, Op.DOT4})  # never uniform, whatever their sources


@dataclass(eq=False)
class Value:
    builder: "Builder"
    operand: Operand

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known until it runs: use when() or select()")


class Condition(Value):
    def select(self, if_true: "Word | int", if_false: "Word | int") -> "Word":
        return self.builder.word(Op.SELECT, self, if_true, if_false)


class Word(Value):
    """32 bits that wrap. Operators take them as signed; the unsigned forms are methods."""

    def __add__(self, other: "Word | int") -> "Word":
        return self.builder.word(Op.ADD, self, other)

    def __sub__(self, other: "Word | int") -> "Word":
        return self.builder.word(Op.SUB, self, other)

    def __rsub__(self, other: int) -> "Word":
        return self.builder.word(Op.SUB, other, self)

    def __mul__(self, other: "Word | int") -> "Word":
        return self.builder.word(Op.MUL, self, other)

    def __and__(self, other: "Word | int") -> "Word":
        return self.builder.word(Op.AND, self, other)

    def __or__(self, other: "Word | int") -> "Word":
        return self.builder.word(Op.OR, self, other)

    def __xor__(self, other: "Word | int") -> "Word":
        return self.builder.word(Op.XOR, self, other)

    def __lshift__(self, places: "Word | int") -> "Word":
        return self.builder.word(Op.SHIFT_LEFT, self, places)

    def __rlshift__(self, value: int) -> "Word":
        return self.builder.word(Op.SHIFT_LEFT, value, self)

    def __rshift__(self, places: "Word | int") -> "Word":
        return self.builder.word(Op.SHIFT_RIGHT, self, places)

    def shift_right_unsigned(self, places: "Word | int") -> "Word":
        return self.builder.word(Op.SHIFT_RIGHT_UNSIGNED, self, places)

    def __lt__(self, other: "Word | int") -> Condition:
        return self.builder.condition(Op.LESS, self, other)

    def __le__(self, other: "Word | int") -> Condition:
        return self.builder.condition(Op.LESS_EQUAL, self, other)

    def __gt__(self, other: "Word | int") -> Condition:
        return self.builder.condition(Op.LESS, other, self)

    def __ge__(self, other: "Word | int") -> Condition:
        return self.builder.condition(Op.LESS_EQUAL, other, self)

    def equals(self, other: "Word | int") -> Condition:
        return self.builder.condition(Op.EQUAL, self, other)

    def differs(self, other: "Word | int") -> Condition:
        return self.builder.condition(Op.NOT_EQUAL, self, other)

    def below(self, other: "Word | int") -> Condition:
        """Compare as unsigned, which also tests 0 <= self < other."""
        return self.builder.condition(Op.LESS_UNSIGNED, self, other)

    def min(self, other: "Word | int") -> "Word":
        return self.builder.word(Op.MIN, self, other)

    def max(self, other: "Word | int") -> "Word":
        return self.builder.word(Op.MAX, self, other)

    def clamp(self, lowest: int, highest: int) -> "Word":
        return self.max(lowest).min(highest)

    def __floordiv__(self, divisor: int) -> "Word":
        """Divide a word that is not negative, by multiplying with the reciprocal, rounded up."""
        bits = (divisor - 1).bit_length()
        if divisor == 1 << bits:
            return self >> bits
        reciprocal = -(-(1 << (31 + bits)) // divisor)
        return self.builder.word(Op.MUL_HIGH_UNSIGNED, self, reciprocal) >> (bits - 1)

    def __divmod__(self, divisor: int) -> tuple["Word", "Word"]:
        quotient = self // divisor
        if divisor.bit_count() == 1:
            return quotient, self & divisor - 1
        return quotient, self - quotient * divisor

    def __mod__(self, divisor: int) -> "Word":
        return divmod(self, divisor)[1]


class Variable(Word):
    """A word that can change, and so carry a value out of a loop or a condition."""

    operand: Var

    def set(self, value: Word | int) -> None:
        self.builder.append(ir.Compute(self.operand, Op.MOV, (_operand(value),)))

    def accumulate(self, a: Word, b: Word) -> None:
        """Add a * b. Each must fit in 24 signed bits."""
        self.set(self.builder.word(Op.MAC, a, b, self))

    def accumulate_bytes(self, a: Word, b: Word) -> None:
        """Add the four products of their signed bytes."""
        self.set(self.builder.word(Op.DOT4, a, b, self))


class Float(Value):
    """A float32."""

    def __add__(self, other: "Float") -> "Float":
        return self.builder.real(Op.FLOAT_ADD, self, other)

    def __mul__(self, other: "Float") -> "Float":
        return self.builder.real(Op.FLOAT_MUL, self, other)

    def max(self, other: "Float") -> "Float":
        return self.builder.real(Op.FLOAT_MAX, self, other)


class FloatVariable(Float):
    operand: Var

    def set(self, value: Float) -> None:
        self.builder.append(ir.Compute(self.operand, Op.MOV, (value.operand,)))

    def accumulate(self, a: Float, b: Float) -> None:
        """Add a * b, with one rounding."""
        self.set(self.builder.real(Op.FLOAT_FMA, a, b, self))


class Builder:
    """Records one kernel, which runs as `threads` threads."""

    def __init__(self, name: str, threads: int, block_size: int | None = None) -> None:
        self._name = name
        self._threads = threads
        self._block_size = block_size or min(BLOCK_SIZE, -(-threads // WAVE_SIZE) * WAVE_SIZE)
        self._arrays: list[Array] = []
        self._shared: list[Array] = []
        self._body: list[Statement] = []
        self._visible: set[Var] = set()
        self._numbers = count()

    def array(self, name: str, element: Element, *, writable: bool = False) -> Array:
        """Declare the next argument."""
        self._arrays.append(Array(name, element, writable))
        return self._arrays[-1]

    def shared(self, name: str, element: Element, length: int) -> Array:
        """Declare memory that a block's threads share. It starts undefined."""
        self._shared.append(Array(name, element, True, length * element.size))
        return self._shared[-1]

    def float_constant(self, value: float) -> Float:
        return Float(self, struct.unpack("i", struct.pack("f", value))[0])

    def float_variable(self, name: str, initial: Float) -> FloatVariable:
        variable = FloatVariable(self, self._var(Type.FLOAT, name, mutable=True))
        variable.set(initial)
        return variable

    def real(self, op: Op, *sources: Float) -> Float:
        return Float(self, self._compute(Type.FLOAT, op, sources))

    def constant(self, value: int) -> Word:
        return Word(self, _operand(value))

    def variable(self, name: str, initial: Word | int) -> Variable:
        variable = Variable(self, self._var(Type.WORD, name, mutable=True))
        variable.set(initial)
        return variable

    def word(self, op: Op, *sources: Value | int) -> Word:
        return Word(self, self._compute(Type.WORD, op, sources))

    def condition(self, op: Op, *sources: Word | int) -> Condition:
        return Condition(self, self._compute(Type.PREDICATE, op, sources))

    def load(self, array: Array, index: Word) -> Word:
        return self.load_run(array, index, 1)[0]

    def load_run(self, array: Array, index: Word, length: int, step: int = 1) -> list[Word]:
        """Load `length` elements that lie `step` apart, using as few addresses as possible."""
        return [Word(self, result) for result in self._load(array, index, length, step)]

    def load_floats(self, array: Array, index: Word, length: int = 1, step: int = 1) -> list[Float]:
        return [Float(self, result) for result in self._load(array, index, length, step)]

    def load_words(self, array: Array, index: Word, count: int, offset: int = 0) -> list[Word]:
        """Load one, two or four words, from an element whose address is aligned to their size."""
        results = tuple(self._var(Type.WORD, array.name) for _ in range(count))
        self.append(ir.LoadWords(results, array, *_reachable(array, index, offset)))
        return [Word(self, result) for result in results]

    def store(self, array: Array, index: Word, value: Value) -> None:
        self.append(ir.Store(array, index.operand, value.operand))

    def store_words(
        self, array: Array, index: Word, values: Sequence[Word], offset: int = 0
    ) -> None:
        words = tuple(map(_operand, values))
        self.append(ir.StoreWords(array, *_reachable(array, index, offset), words))

    def barrier(self) -> None:
        self.append(ir.Barrier())

    def intrinsic(
        self,
        name: str,
        results: Sequence[Type | Variable | FloatVariable] = (),
        sources: Sequence[Value | int] = (),
        arrays: Sequence[Array] = (),
    ) -> list[Var]:
        """Record an intrinsic.

        Each result is a variable to overwrite, or the type of a new value.
        """
        written = [self._var(r, name) if isinstance(r, Type) else r.operand for r in results]
        self.append(
            ir.Intrinsic(name, tuple(written), tuple(map(_operand, sources)), tuple(arrays))
        )
        return written

    @contextmanager
    def each_thread(self) -> Iterator[Word]:
        """Yield the thread's index. The last block's spare threads skip the body."""
        index = self.word(Op.THREAD)
        if self._threads > self._block_size:
            index += self.word(Op.BLOCK) * self._block_size
        with self.when(index < self._threads if self._threads % self._block_size else True):
            yield index

    @contextmanager
    def when(self, condition: Condition | bool) -> Iterator[None]:
        with self._nested() as body:
            yield
        test = _operand(condition)
        if isinstance(test, Var):
            self.append(ir.When(test, tuple(body)))
        elif test:
            self._body += body

    @contextmanager
    def loop(self, stop: int, step: int = 1) -> Iterator[Word]:
        """Yield a counter that goes through range(0, stop, step)."""
        trips = len(range(0, stop, step))
        with self._nested() as body:
            counter = self._var(Type.WORD, "counter", uniform=True)
            yield Word(self, counter if trips > 1 else 0)
        if trips > 1:
            self.append(ir.Loop(counter, stop, step, tuple(body)))
        elif trips:
            self._body += body

    def append(self, statement: Statement) -> None:
        for source in ir.reads(statement):
            if isinstance(source, Var) and source not in self._visible:
                raise _out_of_scope(source)
        self._body.append(statement)

    def finish(self) -> ir.Kernel:
        blocks = -(-self._threads // self._block_size)
        body = tidy(tuple(self._body))
        return ir.Kernel(
            self._name, tuple(self._arrays), blocks, self._block_size, body, tuple(self._shared)
        )

    @contextmanager
    def _nested(self) -> Iterator[list[Statement]]:
        outer = self._body, self._visible
        self._body, self._visible = [], set(self._visible)
        yield self._body
        self._body, self._visible = outer

    def _load(self, array: Array, index: Word, length: int, step: int) -> list[Var]:
        reach = ir.MAX_OFFSET_BYTES // (step * array.element.size) + 1
        loaded: list[Var] = []
        for first in range(0, length, reach):
            start = index + first * step if first else index
            offsets = tuple(range(0, min(reach, length - first) * step, step))
            results = tuple(self._var(array.element.type, array.name) for _ in offsets)
            self.append(ir.Load(results, array, start.operand, offsets))
            loaded += results
        return loaded

    def _compute(self, kind: Type, op: Op, values: tuple[Value | int, ...]) -> Operand:
        op, sources = fold(op, tuple(map(_operand, values)))
        if op is Op.MOV and not (isinstance(sources[0], Var) and sources[0].mutable):
            return sources[0]
        uniform = kind is Type.WORD and op not in _PER_THREAD
        for source in sources:
            if isinstance(source, Var):
                if source not in self._visible:
                    raise _out_of_scope(source)
                uniform &= source.uniform
        result = self._var(kind, "t", uniform=uniform)
        self._body.append(ir.Compute(result, op, sources))
        return result

    def _var(self, kind: Type, name: str, *, uniform: bool = False, mutable: bool = False) -> Var:
        var = Var(kind, f"{name}.{next(self._numbers)}", uniform, mutable)
        self._visible.add(var)
        return var


def _reachable(array: Array, index: Word, offset: int) -> tuple[Operand, int]:
    """Split index + offset into a new index and an offset that fits in an instruction."""
    beyond = offset - offset % ((ir.MAX_OFFSET_BYTES + 1) // array.element.size)
    return (index + beyond).operand, offset - beyond


def _out_of_scope(var: Var) -> ValueError:
    return ValueError(f"{var.name} is used outside the block that computes it")


def _operand(value: Value | int) -> Operand:
    return value.operand if isinstance(value, Value) else signed(int(value))
