"""A bench's stimulus and expected outputs, cycle by cycle, and the packing of its values."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from random import Random

from bittrue.rtlgen.descriptor import FIELD_BITS, FIELDS

Trace = Callable[[str], list[int]]  # gives an output's value in each cycle
# For each port: whether it is an input, its first bit in that direction's bus, and its mask.
Places = Mapping[str, tuple[bool, int, int]]

HOST_DATA_BITS = 128
_STEP_FLAGS = (
    *("valid", "ends_tile", "in_last_tile", "ends_pixel", "ends_row", "ends_pass", "in_padding"),
)


class MismatchError(Exception):
    pass


class Draws:
    """A bench's parameters, and its random numbers."""

    def __init__(self, parameters: Mapping[str, int]) -> None:
        self.parameters, self.random = parameters, Random(0)

    def bits(self, width: int) -> int:
        return self.random.getrandbits(width)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def field(self, value: int, width: int) -> int:
        """Fill a descriptor's field at random above the `width` bits that a module keeps."""
        return value % (1 << width) | self.bits(FIELD_BITS - width) << width

    def signed(self, width: int) -> int:
        """Draw a number of any magnitude. Half lie on or beside a power of two, or an end."""
        bits = width if self.chance(0.4) else self.random.randint(1, width)
        value = wrapped(self.bits(bits), bits)
        if self.chance(0.5):
            value = self.random.choice([-1, 1]) * 2 ** (bits - 1) + self.random.randint(-2, 1)
        return min(max(value, -(2 ** (width - 1))), 2 ** (width - 1) - 1)


class Script(Draws):
    """Inputs start at 0, and hold until they are set again. Outputs are read before the edge."""

    def __init__(self, parameters: Mapping[str, int]) -> None:
        super().__init__(parameters)
        self.now = 0
        self.inputs: defaultdict[int, dict[str, int]] = defaultdict(dict)
        self.expected: list[tuple[int, str, int]] = []
        self.checks: list[Callable[[Trace], None]] = []  # of what has no fixed cycle

    def set(self, after: int = 0, **inputs: int) -> None:
        self.inputs[self.now + after] |= inputs

    def tick(self, cycles: int = 1, **inputs: int) -> None:
        self.set(**inputs)
        self.now += cycles

    def pulse(self, **inputs: int) -> None:
        """Set some inputs for one cycle, and move on to the next, in which they are 0."""
        self.set(1, **dict.fromkeys(inputs, 0))
        self.tick(**inputs)

    def expect(self, after: int = 0, **outputs: int) -> None:
        self.expected += ((self.now + after, *each) for each in outputs.items())


class Session(Draws):
    """Runs one cycle at a time, for a bench that has to react to the module.

    Indexing gives a port's value in the cycle that has just run.
    """

    def __init__(
        self, parameters: Mapping[str, int], places: Places, run: Callable[[int], int]
    ) -> None:
        super().__init__(parameters)
        self._places, self._run, self._next, self._buses = places, run, 0, (0, 0)

    def __getitem__(self, name: str) -> int:
        is_input, first, mask = self._places[name]
        return self._buses[is_input] >> first & mask

    def set(self, **inputs: int) -> None:
        self._next = with_inputs(self._next, self._places, inputs)

    def tick(self) -> None:
        self._buses = self._run(self._next), self._next

    def cycle(self, **inputs: int) -> None:
        self.set(**inputs)
        self.tick()


def with_inputs(bus: int, places: Places, inputs: Mapping[str, int]) -> int:
    for name, value in inputs.items():
        _, first, mask = places[name]
        bus ^= ((bus >> first ^ value) & mask) << first
    return bus


def ensure(holds: object, complaint: str) -> None:
    if not holds:
        raise MismatchError(complaint)


def require(what: str, got: Sequence[object], expected: Sequence[object]) -> None:
    for place, (ours, wanted) in enumerate(zip(got, expected, strict=False)):
        if ours != wanted:
            raise MismatchError(f"{what}: number {place} is {ours!r}, not {wanted!r}")
    if len(got) != len(expected):
        raise MismatchError(f"{what}: there are {len(got)}, not {len(expected)}")


def when(condition: Sequence[int], *signals: Sequence[int]) -> list[tuple[int, ...]]:
    """Return the signals' values in each cycle in which the condition holds."""
    return [tuple(each[n] for each in signals) for n, holds in enumerate(condition) if holds]


def wrapped(value: int, width: int) -> int:
    half = 1 << width - 1
    return (value + half) % (2 * half) - half


def packed(values: Iterable[int], width: int = 8) -> int:
    """Join an array's elements, with the first in the lowest bits."""
    return sum(value % 2**width << width * n for n, value in enumerate(values))


def descriptor(**fields: int) -> int:
    """Pack a pass_t."""
    whole = 0
    for name, (words, _) in FIELDS.items():
        whole = whole << words * FIELD_BITS | fields.pop(name, 0) % 2 ** (words * FIELD_BITS)
    assert not fields
    return whole


def step(**flags: int) -> int:
    """Pack a step_t."""
    return sum(bool(on) << _STEP_FLAGS[::-1].index(name) for name, on in flags.items())


def host(select: int = 0, word: int = 0, byte: int = 0, data: int | None = None) -> int:
    """Pack a host_t, which writes if it has data."""
    address = (select << 24 | word) << 9 | byte
    return (address << 1 | (data is not None)) << HOST_DATA_BITS | (data or 0)
