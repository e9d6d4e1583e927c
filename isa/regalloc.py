"""Register allocation for the ISAs that have physical registers: liveness, then greedy colouring.

Nothing is spilled. A kernel that does not fit raises OutOfRegistersError.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from bittrue.errors import InputError


@dataclass(frozen=True)
class Pool:
    """A register file whose numbers 0 to size - 1 may be handed out."""

    name: str
    size: int


@dataclass(frozen=True, eq=False)
class Register:
    """A virtual register, or `width` consecutive ones that start at a multiple of `align`."""

    pool: Pool
    name: str = "temporary"
    width: int = 1
    align: int = 1
    fixed: int | None = None  # where the ABI puts it; the number is free again once it is dead

    def __getitem__(self, word: int) -> "Part":
        return Part(self, range(self.width)[word])


@dataclass(frozen=True)
class Part:
    """One word of a tuple."""

    register: Register
    word: int


@dataclass(frozen=True)
class Step:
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
        """The physical number, which for a tuple is that of its first word."""
        if isinstance(operand, Part):
            return self.numbers[operand.register] + operand.word
        return self.numbers[operand]

    def used(self, pool: Pool) -> int:
        """One more than the highest number taken."""
        return max((n + r.width for r, n in self.numbers.items() if r.pool == pool), default=0)


_budget: ContextVar[int | None] = ContextVar("budget", default=None)


@contextmanager
def budget(registers: int | None) -> Iterator[None]:
    """Limits what `allocate` takes from the largest pool, which is each ISA's vector registers."""
    token = _budget.set(registers)
    try:
        yield
    finally:
        _budget.reset(token)


_Word = tuple[Register, int]  # liveness is by word, so a tuple can be filled a word at a time


def allocate(steps: Sequence[Step]) -> Allocation:
    written = [set(_words(step.writes)) for step in steps]
    held = [live | words for live, words in zip(_live_after(steps, written), written, strict=True)]
    conflicts: dict[Register, set[Register]] = defaultdict(set)
    for words, others in zip(written, held, strict=True):
        for register in {register for register, _ in words}:
            for other, _ in others:
                if other is not register and other.pool == register.pool:
                    conflicts[register].add(other)
                    conflicts[other].add(register)

    appearing = dict.fromkeys(r for s in steps for r, _ in _words([*s.reads, *s.writes]))
    pools = _within_budget({register.pool for register in appearing})
    numbers: dict[Register, int] = {}
    for register in sorted(appearing, key=lambda r: (r.fixed is None, -r.width)):
        taken = {
            numbers[r] + n for r in conflicts[register] if r in numbers for n in range(r.width)
        }
        for start in _places(register, pools[register.pool]):
            if taken.isdisjoint(range(start, start + register.width)):
                numbers[register] = start
                break
        else:
            pressures = [sum(r.pool == register.pool for r, _ in words) for words in held]
            peak = pressures.index(max(pressures))
            pool = pools[register.pool]
            why = ", too scattered for its tuples," if pressures[peak] <= pool.size else ""
            raise OutOfRegistersError(
                f"the kernel does not fit in {pool.size} {pool.name} registers: "
                f"{pressures[peak]} are live{why} at instruction {peak} ({steps[peak].text})"
            )
    return Allocation(numbers)


def _within_budget(pools: set[Pool]) -> dict[Pool, Pool]:
    allowed, limit = {pool: pool for pool in pools}, _budget.get()
    if pools and limit is not None:
        largest = max(pools, key=lambda pool: pool.size)
        allowed[largest] = replace(largest, size=min(largest.size, limit))
    return allowed


def _places(register: Register, pool: Pool) -> Iterable[int]:
    starts = range(0, pool.size - register.width + 1, register.align)
    return starts if register.fixed is None else [n for n in starts if n == register.fixed]


def _words(operands: Iterable[Register | Part]) -> Iterator[_Word]:
    for operand in operands:
        if isinstance(operand, Part):
            yield operand.register, operand.word
        else:
            yield from ((operand, word) for word in range(operand.width))


def _live_after(steps: Sequence[Step], written: Sequence[set[_Word]]) -> list[set[_Word]]:
    labels = {step.label: index for index, step in enumerate(steps)}
    read = [set(_words(step.reads)) for step in steps]
    before: list[set[_Word]] = [set() for _ in range(len(steps) + 1)]
    after: list[set[_Word]] = [set() for _ in steps]
    changed = True
    while changed:
        changed = False
        for index, step in reversed(list(enumerate(steps))):
            live = before[index + 1] if step.falls_through else set()
            if step.target is not None:
                live = live | before[labels[step.target]]
            needed = live - written[index] | read[index]
            changed |= needed != before[index]
            before[index], after[index] = needed, live
    if unset := sorted(register.name for register, _ in before[0] if register.fixed is None):
        raise ValueError(f"{unset[0]} can be read before it is written")
    return after
