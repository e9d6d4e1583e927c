"""An AXI4 memory and an AXI4-Lite master in Python, which check the other side's protocol."""

from collections import deque
from collections.abc import Callable, Iterator

from bittrue.mutation.benches.script import MismatchError, Session, ensure
from bittrue.rtlgen.external import abi

OKAY, SLAVE_ERROR = 0, 2
_ANSWERS_WITHIN = 40  # cycles


class Memory:
    """It spans 4 GiB. A byte that is not in `stored` is a function of its address."""

    def __init__(self, s: Session, bus_bytes: int) -> None:
        self._s, self._size = s, bus_bytes
        self.stored: dict[int, int] = {}
        self.region = range(0)
        self.pace = dict.fromkeys(("ar", "r", "aw", "w", "b"), 1.0)  # the chance to move
        self.failing = {"r": -1, "b": -1}  # answers before one that is an error
        self.written: list[tuple[int, int]] = []  # each address and byte, once it is acknowledged
        self.reset()

    def reset(self) -> None:
        self._reads: deque[tuple[int, bool]] = deque()  # each word's address, and if it is last
        self._bursts: deque[range] = deque()
        self._words: deque[tuple[int, ...]] = deque()
        self._answers: deque[list[tuple[int, int]]] = deque()
        self._offered: dict[str, tuple[int, ...]] = {}
        self._s.set(m_axi_rvalid=0, m_axi_bvalid=0)

    @property
    def is_busy(self) -> bool:
        return any((self._reads, self._bursts, self._words, self._answers, self._offered))

    @property
    def reads_outstanding(self) -> int:
        return sum(is_last for _, is_last in self._reads)

    def byte(self, address: int) -> int:
        return self.stored.get(address, address * 0x9E3779B1 >> 24 & 255)

    def react(self) -> None:
        """Take in the cycle that has just run, and drive the next."""
        s = self._s
        if self._taken("ar", "addr", "len"):
            burst = self._burst("ar", abi.ALIGNMENT)
            self._reads += ((address, address == burst[-1]) for address in burst)
        if self._taken("aw", "addr", "len"):
            self._bursts.append(self._burst("aw", abi.WRITE_BURST * self._size))
        if word := self._taken("w", "data", "strb", "last"):
            self._words.append(word)
        if self._bursts and len(self._words) >= len(self._bursts[0]):
            self._answers.append([*self._bytes_of(self._bursts.popleft())])
        if s["m_axi_bvalid"] and s["m_axi_bready"]:
            self.written += self._answers.popleft()
        if s["m_axi_rvalid"] and s["m_axi_rready"]:
            self._reads.popleft()
        self._answer("b", bool(self._answers))
        if self._answer("r", bool(self._reads)):
            address, last = self._reads[0]
            data = bytes(map(self.byte, range(address, address + self._size)))
            s.set(m_axi_rdata=int.from_bytes(data, "little"), m_axi_rlast=last)

    def _taken(self, channel: str, *fields: str) -> tuple[int, ...] | None:
        s, prefix, before = self._s, f"m_axi_{channel}", self._offered.pop(channel, None)
        offer = tuple(s[prefix + name] for name in fields) if s[f"{prefix}valid"] else None
        ensure(before in (None, offer), f"{prefix} changed while it waited")
        ready = s[f"{prefix}ready"]
        s.set(**{f"{prefix}ready": s.chance(self.pace[channel])})
        if offer and not ready:
            self._offered[channel] = offer
        return offer if ready else None

    def _answer(self, channel: str, has_one: bool) -> bool:
        s, valid = self._s, f"m_axi_{channel}valid"
        if s[valid] and not s[f"m_axi_{channel}ready"]:
            return False
        gives = has_one and s.chance(self.pace[channel])
        fails = gives and not self.failing[channel]
        self.failing[channel] -= gives
        s.set(**{valid: gives, f"m_axi_{channel}resp": SLAVE_ERROR * fails})
        return gives

    def _burst(self, channel: str, block: int) -> range:
        fields = ("addr", "len", "size", "burst", "cache", "id", "lock", "prot")
        first, length, size, *kind = (self._s[f"m_axi_{channel}{name}"] for name in fields)
        last = first + (length + 1) * self._size - 1
        ensure((1 << size, *kind) == (self._size, 1, 2, 0, 0, 0), "a burst is of the wrong kind")
        ensure(not first % self._size and first // block == last // block, "a burst is misplaced")
        ensure(first in self.region and last in self.region, "a burst leaves the region")
        return range(first, last, self._size)

    def _bytes_of(self, burst: range) -> Iterator[tuple[int, int]]:
        for address in burst:
            data, strobes, last = self._words.popleft()
            ensure(last == (address == burst[-1]), "m_axi_wlast is wrong")
            for n, byte in enumerate(data.to_bytes(self._size, "little")):
                ensure(bool(strobes >> n & 1 or not byte), "a byte with no strobe is not zero")
                if strobes >> n & 1:
                    yield address + n, byte


class Registers:
    """`inputs` and `outputs` format an AXI signal's name as a port's, and `tick` runs a cycle."""

    def __init__(self, s: Session, inputs: str, outputs: str, tick: Callable[[], None]) -> None:
        self._s, self._inputs, self._outputs, self._tick = s, inputs, outputs, tick

    def _set(self, **inputs: int) -> None:
        self._s.set(**{self._inputs.format(name): value for name, value in inputs.items()})

    def _get(self, name: str) -> int:
        return self._s[self._outputs.format(name)]

    def _exchange(self, requests: set[str], answer: str, *fields: str) -> tuple[int, ...]:
        s, offered, seen = self._s, set[str](), None
        for _ in range(_ANSWERS_WITHIN):
            offered |= {each for each in sorted(requests) if s.chance(0.6)}
            self._set(**{f"{each}valid": 1 for each in offered})
            self._set(**{f"{answer}ready": (ready := s.chance(0.6))})
            self._tick()
            values = tuple(map(self._get, fields)) if self._get(f"{answer}valid") else None
            ensure(not (values and requests), "a register answered before it was asked")
            ensure(seen in (None, values), "a register's answer changed while it waited")
            if (seen := values) and ready:
                return seen
            for each in [each for each in offered if self._get(f"{each}ready")]:
                offered, requests = offered - {each}, requests - {each}
                self._set(
                    **{f"{each}valid": 0, "wdata" if each == "w" else f"{each}addr": s.bits(6)}
                )
        raise MismatchError("a register did not answer")

    def write(self, address: int, value: int, strobes: int = 15) -> int:
        """Return the response."""
        self._set(awaddr=address, wdata=value, wstrb=strobes)
        return self._exchange({"aw", "w"}, "b", "bresp")[0]

    def read(self, address: int) -> int | None:
        """Return the value, or None for an error."""
        self._set(araddr=address)
        response, value = self._exchange({"ar"}, "r", "rresp", "rdata")
        ensure(
            (response, value) == (SLAVE_ERROR, 0) or response == OKAY, "a read's response is wrong"
        )
        return value if response == OKAY else None
