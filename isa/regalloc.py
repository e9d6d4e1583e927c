"""Register allocation for the ISAs that have physical registers: liveness, then greedy colouring.

Nothing is spilled. A kernel that does not fit raises OutOfRegistersError.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

from bittrue.errors import InputError


class Pool(NamedTuple):
    """A register file whose numbers 0 to size - 1 may be handed out."""

    name: str
    size: int


@dataclass(eq=False, slots=True)
class Register:
    """A virtual register, or `width` consecutive ones that start at a multiple of `align`."""

    pool: Pool
    name: str = "temporary"
    width: int = 1
    align: int = 1
    fixed: int | None = None  # where the ABI puts it; the number is free again once it is dead

    def __getitem__(self, word: int) -> "Part":
        return Part(self, range(self.width)[word])


class Part(NamedTuple):
    """One word of a tuple."""

    register: Register
    word: int


class Step(NamedTuple):
    """What the allocator must know of one machine instruction, or of a label.

    A result may be given the register of a source that dies here. An instruction that only
    sometimes writes a register, because it is guarded, lists it under `reads` as well.
    """

    text: str = ""  # for the error message
    writes: Sequence[Register | Part] = ()
    reads: Sequence[Register | Part] = ()
    label: str | None = None  # the name that branches to this step use
    target: str | None = None  # where it may branch to
    falls_through: bool = True


class OutOfRegistersError(InputError):
    """A smaller tile, or fewer fused layers, may still fit."""


@dataclass(frozen=True)
class Allocation:
    numbers: dict[Register, int]

    def __getitem__(self, operand: Register | Part) -> int:
        """Return the physical number, which for a tuple is that of its first word."""
        if isinstance(operand, Part):
            return self.numbers[operand.register] + operand.word
        return self.numbers[operand]

    def used(self, pool: Pool) -> int:
        """Return one more than the highest register number taken from `pool`."""
        return max((n + r.width for r, n in self.numbers.items() if r.pool == pool), default=0)


_budget: ContextVar[int | None] = ContextVar("budget", default=None)


@contextmanager
def budget(registers: int | None) -> Iterator[None]:
    """Limit what `allocate` takes from the largest pool, which is each ISA's vector registers."""
    token = _budget.set(registers)
    try:
        yield
    finally:
        _budget.reset(token)


class _Masks(dict[Register | Part, int]):
    """Gives each word of each register a bit, so that a set of words is an integer.

    Liveness is tracked by word, so a tuple can be filled one word at a time.
    """

    def __init__(self) -> None:
        self.registers: list[Register] = []  # in order of appearance
        self._words = 0

    def __missing__(self, operand: Register | Part) -> int:
        if isinstance(operand, Part):
            whole = self[operand.register]
            mask = (whole & -whole) << operand.word
        else:
            mask = ((1 << operand.width) - 1) << self._words
            self._words += operand.width
            self.registers.append(operand)
        self[operand] = mask
        return mask

    def union(self, operands: Iterable[Register | Part]) -> int:
        mask = 0
        for operand in operands:
            mask |= self[operand]
        return mask


def allocate(steps: Sequence[Step]) -> Allocation:
    masks = _Masks()
    accesses = [(masks.union(step.reads), masks.union(step.writes)) for step in steps]
    held, live_at_entry = _liveness(steps, accesses)
    unset = [r.name for r in masks.registers if masks[r] & live_at_entry and r.fixed is None]
    if unset:
        raise ValueError(f"{min(unset)} can be read before it is written")
    # The words that are live where each register is written.
    clobbers = dict.fromkeys(masks.registers, 0)
    for step, words in zip(steps, held, strict=True):
        for operand in step.writes:
            clobbers[operand.register if isinstance(operand, Part) else operand] |= words

    pools = _within_budget({register.pool for register in masks.registers})
    # For each physical register: the words that were put in it, and those that they clobber.
    files = {pool: ([0] * pool.size, [0] * pool.size) for pool in pools}
    numbers: dict[Register, int] = {}
    for register in sorted(masks.registers, key=lambda r: (r.fixed is None, -r.width)):
        own, clobbered, width = masks[register], clobbers[register], register.width
        occupants, excluded = files[register.pool]
        for start in _places(register, pools[register.pool]):
            if occupants[start] & clobbered or excluded[start] & own:
                continue
            rest = range(start + 1, start + width)
            if not rest or not any(occupants[n] & clobbered or excluded[n] & own for n in rest):
                break
        else:
            peers = masks.union(r for r in masks.registers if r.pool == register.pool)
            raise _out_of_registers(pools[register.pool], steps, [each & peers for each in held])
        numbers[register] = start
        for number in range(start, start + width):
            occupants[number] |= own
            excluded[number] |= clobbered
    return Allocation(numbers)


def _out_of_registers(pool: Pool, steps: Sequence[Step], held: list[int]) -> OutOfRegistersError:
    pressures = [words.bit_count() for words in held]
    peak = pressures.index(max(pressures))
    why = ", too scattered for its tuples," if pressures[peak] <= pool.size else ""
    return OutOfRegistersError(
        f"the kernel does not fit in {pool.size} {pool.name} registers: "
        f"{pressures[peak]} are live{why} at instruction {peak} ({steps[peak].text})"
    )


def _within_budget(pools: set[Pool]) -> dict[Pool, Pool]:
    allowed, limit = {pool: pool for pool in pools}, _budget.get()
    if pools and limit is not None:
        largest = max(pools, key=lambda pool: pool.size)
        allowed[largest] = largest._replace(size=min(largest.size, limit))
    return allowed


def _places(register: Register, pool: Pool) -> Iterable[int]:
    starts = range(0, pool.size - register.width + 1, register.align)
    return starts if register.fixed is None else [n for n in starts if n == register.fixed]


def _liveness(steps: Sequence[Step], accesses: Sequence[tuple[int, int]]) -> tuple[list[int], int]:
    """Return the words that each step writes or leaves live, and those live before the first."""
    at_label = {step.label: 0 for step in steps if step.label is not None}
    while True:
        held, live, earlier = [], 0, dict(at_label)
        for step, (read, written) in zip(reversed(steps), reversed(accesses), strict=True):
            if not step.falls_through:
                live = 0
            if step.target is not None:
                live |= at_label[step.target]
            held.append(live | written)
            live = live & ~written | read
            if step.label is not None:
                at_label[step.label] = live
        if at_label == earlier:
            return held[::-1], live
