"""Benches of the DMA and its registers. rtlgen/external/abi.py is their specification."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bittrue.mutation.benches.axi import OKAY, SLAVE_ERROR, Memory, Registers
from bittrue.mutation.benches.bench import Bench, LiveBench
from bittrue.mutation.benches.script import HOST_DATA_BITS, Session, ensure, packed, require
from bittrue.rtlgen.descriptor import Store
from bittrue.rtlgen.external import abi
from bittrue.rtlgen.external.abi import Command, Control, Error, Register, Status

_CORE = 0x9ABC_DEF1
_BY_BYTE = 1 << Store.ACTIVATION.number
_PATIENCE = 8000  # cycles, for one run
_SPARE = 0x1000  # bytes at the region's start, which hold the image

Results = Sequence[tuple[int, int]]  # one pass's runs of results: an offset and a length


class _Load(NamedTuple):
    command: Command
    place: tuple[int, ...]  # a byte of activation memory, or a word and a beat of another memory
    data: int
    passes_released: int  # before its command


class _System:
    """A memory, a driver, and a core that takes the loads and gives random results."""

    def __init__(self, s: Session) -> None:
        self.s, self.bus, self.beat = s, s.parameters["BusBytes"], s.parameters["Requantisers"]
        self.tile_beats = -(-4 * s.parameters["OutLanes"] // self.beat)
        self.memory = Memory(s, self.bus)
        self.registers = Registers(s, "s_axil_{}", "s_axil_{}", self.tick)
        self._core: Iterator[int] = iter(())
        self._loads: Iterator[_Load] = iter(())
        self._next: _Load | None = None
        self.reset()

    def reset(self) -> None:
        self.s.set(aresetn=0)
        self.s.tick()
        valids = (
            "m_axi_arvalid",
            "m_axi_awvalid",
            "m_axi_wvalid",
            "s_axil_bvalid",
            "s_axil_rvalid",
        )
        ensure(not any(self.s[name] for name in valids), "a channel is valid during a reset")
        self.s.set(aresetn=1, to_dma=0)
        self.memory.reset()
        self._core = iter(())
        self.tick()
        ensure(not self.s["host"] >> HOST_DATA_BITS & 1, "it writes a memory after a reset")
        for register in (Register.STATUS, Register.PASSES):
            require(f"{register.name} after a reset", [self.registers.read(register)], [0])
        ensure(bool(self.s["core_rst"]), "the core runs after a reset")
        self.registers.write(Register.INTERRUPT_ENABLE, 1)

    def tick(self) -> None:
        s = self.s
        s.tick()
        self.memory.react()
        if (host := s["host"]) >> HOST_DATA_BITS & 1 and (select := host >> HOST_DATA_BITS + 34):
            word, beat = divmod(host >> HOST_DATA_BITS + 1 & 2**33 - 1, 512)
            if select != _BY_BYTE:
                self._take(select, (word, beat), host % 2**HOST_DATA_BITS)
            elif not s["to_dma"] >> 106 & 1:  # the core is not storing
                for n in (n for n in range(16) if s["from_dma"] >> n & 1):
                    self._take(select, ((word + n) % 2**24,), host >> 8 * n & 255)
        s.set(to_dma=(0 if s["core_rst"] else next(self._core, 0)) | s.chance(0.2) << 106)

    def _take(self, select: int, place: tuple[int, ...], data: int) -> None:
        ensure(self._next is not None, "it loads more than the commands say")
        assert self._next
        command, *wanted, _ = self._next
        require("a load", [select, place, data], [command.select, *wanted])
        acknowledged = sum(end <= len(self.memory.written) for end in self._ends)
        ensure(self._finished >= command.after_passes, "a load did not wait for a pass")
        ensure(acknowledged >= command.after_stores, "a load did not wait for a store")
        self._next = next(self._loads, None)

    def _expected_loads(self, base: int, commands: Sequence[Command]) -> Iterator[_Load]:
        released = 0
        for each in commands[:-1]:
            size = 1 if each.select == _BY_BYTE else self.bus
            starts = (base + each.source + run * each.pitch for run in range(each.runs))
            pieces = (at for first in starts for at in range(first, first + each.run_bytes, size))
            for n, at in enumerate(pieces):
                data = packed(self.memory.byte(at + k) ^ each.is_unsigned << 7 for k in range(size))
                word, beat = divmod(n, each.word_beats)
                place = (each.target + n,) if size == 1 else (each.target + word, beat)
                yield _Load(each, place, data, released)
            released += each.releases

    def _passes(self, base: int, passes: Sequence[Results]) -> Iterator[int]:
        """Give to_dma in each cycle. Results stop as late after almost_full as a real core's."""
        s = self.s
        for number, runs in enumerate(passes):
            yield from (0, 0, 0)
            while s["from_dma"] >> 17:
                yield 0
            early = self._next and self._next.passes_released <= number
            ensure(not early, "a pass was released before its operands were loaded")
            held = deque([0] * (2 * self.tile_beats + 44))
            for n, (offset, length) in enumerate(runs):
                end = offset + length
                while offset < end:
                    held.append(s["from_dma"] >> 16 & 1)
                    if held.popleft():
                        yield 0
                        continue
                    count = min(
                        self.beat if s.chance(0.8) else s.random.randint(1, self.beat), end - offset
                    )
                    data, closes = s.random.randbytes(8), offset + count == end
                    self.results += enumerate(data[:count], base + offset)
                    beat = ((2**count - 1) << 64 | packed(data)) << 32 | offset
                    yield beat << 2 | closes << 1 | (closes and n == len(runs) - 1)
                    offset += count
            self._ends += [len(self.results)] * bool(runs)
            yield 1 << 107
            self._finished += 1

    def start(
        self,
        program: Sequence[Command],
        passes: Sequence[Results] = (),
        base: int = 0x8000_0200,
        size: int = 0x4000_0000,
        **header: int,
    ) -> None:
        stores, memory = sum(map(bool, passes)), self.memory
        commands = [*program, Command(is_last=True, after_passes=len(passes), after_stores=stores)]
        first = {"magic": abi.IMAGE_MAGIC, "format": abi.FORMAT, "core": _CORE}
        first |= {"region_bytes": size - size % self.bus, "commands": 64} | header
        image = packed((word for each in commands for word in each.words()), 32)
        data = image.to_bytes(abi.COMMAND_BYTES * len(commands), "little")
        memory.stored = dict(enumerate(packed(first.values(), 32).to_bytes(20, "little"), base))
        memory.stored |= enumerate(data, base + first["commands"])
        memory.region, memory.written = range(base, base + size), []
        self.results, self._ends, self._finished = list[tuple[int, int]](), list[int](), 0
        self._loads, self._core = self._expected_loads(base, commands), self._passes(base, passes)
        self._next = next(self._loads, None)
        for register, value in [(Register.BASE, base), (Register.SIZE, size)]:
            self.registers.write(register, value)
        self.registers.write(Register.CONTROL, Control.START)

    def wait(self, cycles: int) -> None:
        for _ in range(cycles):
            self.tick()

    def finish(self, error: Error = Error.NONE) -> None:
        self.wait(2)
        for cycle in itertools.count():
            if self.s["irq"]:
                break
            ensure(cycle < _PATIENCE, f"a run that should end in {error.name} hangs")
            self.tick()
        ensure(not self.memory.is_busy, "a run ended with a burst outstanding")
        status = self.registers.read(Register.STATUS)
        require("STATUS", [status], [Status.DONE | error << abi.ERROR_SHIFT])
        ensure(self.s["core_rst"] and not self.memory.is_busy, "it goes on after a run")
        written = self.memory.written
        require("results", written, self.results[: len(written) if error else None])
        if not error:
            ensure(self._next is None, "a load is missing")
            require("PASSES", [self.registers.read(Register.PASSES)], [self._finished])
            stalls, cycles = map(self.registers.read, (Register.STALLS, Register.CYCLES))
            ensure(0 < (stalls or 0) <= (cycles or 0), "STALLS is out of range")

    def run(self, error: Error, *given: Sequence[object], **options: int) -> None:
        self.start(*given, **options)  # type: ignore[arg-type]
        self.finish(error)


def _random_load(s: Session, bus: int, size: int, **flags: int) -> Command:
    runs, pitch = s.random.randint(1, 3), s.random.randrange(size // 8) >> s.random.choice([0, 20])
    source, length = _SPARE + s.random.randrange(size // 8) * 5, s.random.randint(1, 3 * bus)
    source |= 500 * s.bits(1)  # so that a run crosses a block
    target, select, beats = s.random.randrange(2**24 - 4096), _BY_BYTE, 1
    if s.chance(0.4):
        source, pitch, length = (n - n % bus for n in (source, pitch, 2 * length + bus))
        select, beats = s.bits(24) & ~_BY_BYTE | 1, s.random.randint(1, 3)
    return Command(source, length, runs, pitch, target, beats, select, bool(s.bits(1)))._replace(
        **flags  # type: ignore[arg-type]
    )


def _random_runs(system: _System) -> None:
    s, bus = system.s, system.bus
    for base, size in [(0, 2**32 - 512), (2**32 - 2**20, 2**20), (2**31 + 512, 2**30 + bus - 1)]:
        system.memory.pace = {name: s.random.choice([1, 0.4]) for name in system.memory.pace}
        program, passes = [], list[Results]()
        for number in range(5):
            waits = {"after_passes": number, "after_stores": sum(map(bool, passes)) * s.bits(1)}
            program.append(_random_load(s, bus, size, **waits))
            program.append(_random_load(s, bus, size, releases=True))
            places = (s.random.randrange(size - 4096) for _ in range(s.bits(2)))
            passes.append([(at, s.random.choice([1, 2, s.bits(5) + 1, 20 * bus])) for at in places])
        system.start(program, passes, base, size, commands=(size - 1024) // 32 * 32)
        system.finish()
    system.memory.pace = dict.fromkeys(system.memory.pace, 1.0)
    whole = Command(
        _SPARE - bus, 1100 // bus * bus + 256 * bus, target=2**23, word_beats=256, select=2**23
    )
    system.run(Error.NONE, [whole, Command(_SPARE + 1, 1100, select=_BY_BYTE)])


def _blocked_channels(system: _System) -> None:
    """Fill every queue, by stopping one channel at a time for a while."""
    load = Command(_SPARE + 3, runs=50, pitch=1, select=_BY_BYTE, releases=True)
    scattered = [(_SPARE + 100 * n, 1) for n in range(330)]
    whole = [(_SPARE + 1, 90 * system.bus + 250 * system.beat)]
    for channel, results in [
        ("r", []),
        ("aw", scattered),
        ("w", whole),
        ("w", scattered),
        ("b", scattered),
    ]:
        system.start([load if channel == "r" else load._replace(runs=1)], [results])
        while channel == "r" and system.s["m_axi_araddr"] % 2**16 < _SPARE and not system.s["irq"]:
            system.tick()
        system.memory.pace[channel] = 0
        system.wait(400 + (results is whole) * 90 * system.bus // system.beat)
        system.memory.pace[channel] = 1
        system.finish()


def _capacities(system: _System) -> None:
    """Check how much each queue takes while its channel is stopped.

    The numbers are the FIFOs' depths, and the pipelines' lengths less the FIFOs' margins. They fix
    the DMA's present sizes, which change its speed and its area but no result.
    """
    memory, s = system.memory, system.s
    load = Command(_SPARE, select=_BY_BYTE, releases=True)
    system.start([load._replace(runs=50)], [[]])
    while s["m_axi_araddr"] % 2**16 < _SPARE and not s["irq"]:
        system.tick()
    memory.pace["r"] = 0
    system.wait(200)
    require("reads outstanding", [memory.reads_outstanding], [32 - 2])
    memory.pace["r"] = 1
    system.finish()

    in_flight = 48 + 2 * system.tile_beats
    beats = 2 * 2 ** (in_flight - 1).bit_length() - in_flight
    for channel, held in [("aw", 16 + 4), ("w", 64 + 4), ("b", 64 + 4)]:
        system.start([load], [[(_SPARE + 100 * n, 1) for n in range(330)]])
        memory.pace[channel] = 0
        for _ in range(_PATIENCE):
            if s["from_dma"] >> 16 & 1:
                break
            system.tick()
        require(f"results taken with {channel} stopped", [len(system.results)], [beats + held])
        memory.pace[channel] = 1
        system.finish()


def _errors(system: _System) -> None:
    bus, size = system.bus, 2**31 + 1024 + 3 * system.bus
    for bit in (1, 2**31):
        system.run(Error.NOT_AN_IMAGE, [], magic=abi.IMAGE_MAGIC ^ bit)
        system.run(Error.WRONG_FORMAT, [], format=abi.FORMAT ^ bit)
        system.run(Error.WRONG_CORE, [], core=_CORE ^ bit)
        system.run(Error.BAD_REGION, [], size=4096, region_bytes=4096 + bit)
    for base, too in [
        (1, 4096),
        (256, 4096),
        (2**32 - 512, 512 + bus),
        (2**31 + 512, 2**31),
        (0, 31),
    ]:
        system.run(Error.BAD_REGION, [], base=base, size=too)
    system.run(Error.OUTSIDE_REGION, [], base=2**32 - 512, size=32)
    release = Command(_SPARE, select=_BY_BYTE, releases=True)
    for error, past in [(Error.NONE, 0), (Error.OUTSIDE_REGION, 1), (Error.OUTSIDE_REGION, 2**30)]:
        edge = size - 2 * bus + past, 2 * bus
        system.run(error, [Command(*edge, select=_BY_BYTE)], base=512, size=size + bus - 1)
        system.run(error, [release], [[edge, (_SPARE, 1), (_SPARE + 99, 1)]], base=512, size=size)
    work = [release._replace(run_bytes=600)], [[(_SPARE, 40 * bus)]]
    for channel, error, answers in [
        ("r", Error.READ_FAILED, 0),
        ("r", Error.READ_FAILED, 20),
        ("b", Error.WRITE_FAILED, 1),
    ]:
        system.memory.failing[channel] = answers
        system.run(error, *work)
    # None of these can finish in time, so each must still be running when it is stopped.
    for huge in ("run_bytes", "runs", "after_passes", "after_stores"):
        endless = release._replace(**{huge: 2**31 + (not huge.startswith("after"))})  # type: ignore[arg-type]
        system.start([endless], base=0, size=2**32 - 512)
        system.wait(120)
        system.registers.write(Register.CONTROL, Control.ABORT)
        system.finish(Error.ABORTED)
    for delay in (60, 110, 200, 260):
        system.start(*work)
        system.wait(delay)
        system.reset()
    system.run(Error.NONE, *work)


def _dma(s: Session) -> None:
    system = _System(s)
    _random_runs(system)
    _errors(system)
    _blocked_channels(system)
    _capacities(system)


def _registers(s: Session) -> None:
    pulses: list[int] = []

    def tick() -> None:
        s.tick()
        pulses.extend(filter(None, [s["start_o"] | s["abort_o"] << 1]))
        if s["busy_i"]:
            held[Register.CYCLES] += 1
            held[Register.STALLS] += s["stalled_i"]
        if s["start_o"]:
            held.update({Register.CYCLES: 0, Register.STALLS: 0, Register.STATUS: 0})

    port, held = Registers(s, "{}_i", "{}_o", tick), dict[int, int]()
    settings = {Register.BASE: 2**32 - 1, Register.SIZE: 2**32 - 1, Register.INTERRUPT_ENABLE: 1}
    for turn in range(600):
        if turn % 50 == 0:
            s.cycle(rst_i=1)
            held = dict.fromkeys(Register, 0) | {Register.MAGIC: abi.CORE_MAGIC}
            held |= {Register.FORMAT: abi.FORMAT, Register.CORE: _CORE}
        s.cycle(done_i=(done := s.chance(0.2)), rst_i=0, stalled_i=s.bits(1))
        held[Register.STATUS] |= Status.DONE * done
        s.set(done_i=0, busy_i=(busy := s.chance(0.3)), error_i=(error := s.bits(4)))
        address = s.random.choice([4 * s.bits(4), Register.CONTROL, Register.STATUS, *settings])
        value, strobes = s.bits(32), s.bits(4)
        written = packed(255 * (strobes >> n & 1) for n in range(4))
        given, wanted, refused = value & written, [], address not in (Register.STATUS, *settings)
        if address == Register.CONTROL:
            refused = bool(busy and given & Control.START)
            wanted = [] if refused else [*filter(None, [given & 3])]
        refused |= busy and address in (Register.BASE, Register.SIZE)
        response = port.write(address + s.bits(2), value, strobes)
        require("a write's response", [response], [SLAVE_ERROR if refused else OKAY])
        if address in settings and not refused:
            held[address] = (held[address] & ~written | given) & settings[Register(address)]
        if address == Register.STATUS:
            held[address] &= ~given
        tick()
        require("START and ABORT", pulses, wanted)
        pulses.clear()
        status = held[Register.STATUS] | error << abi.ERROR_SHIFT | busy
        require("STATUS", [port.read(Register.STATUS)], [status])
        held[Register.PASSES] = s.bits(32)
        s.set(busy_i=0, error_i=0, passes_i=held[Register.PASSES])
        for other in (address, s.random.choice([*Register]), 4 * s.bits(4)):
            require(f"the register at {other}", [port.read(other + s.bits(2))], [held.get(other)])
        raised = held[Register.INTERRUPT_ENABLE] and held[Register.STATUS] == Status.DONE
        outputs = [s["base_o"], s["size_o"], s["irq_o"]]
        require("outputs", outputs, [held[Register.BASE], held[Register.SIZE], raised])


def _fifo(s: Session) -> None:
    depth, margin = s.parameters["Depth"], s.parameters["Margin"]
    queue, spare, waited, level = deque[int](), margin, 0, 0
    s.cycle(rst_i=1)
    for turn in range(3000):
        gives, takes = [(1, 0), (0.5, 0.5), (0.1, 1), (1, 1)][turn // 100 % 4]
        writes = s.chance(gives) and spare > 0
        s.cycle(rst_i=0, write_i=writes, data_i=s.bits(9), ready_i=s.chance(takes))
        require("empty_o", [s["empty_o"]], [not queue])
        waited = waited + 1 if queue and not s["valid_o"] else 0
        ensure(waited < 2, "an entry is late")
        require("almost_full_o", [s["almost_full_o"]], [level >= depth - margin - 2])
        level = len(queue) - s["valid_o"]
        if s["valid_o"]:
            require("data_o", [s["data_o"]], [*queue][:1])
            if s["ready_i"]:
                queue.popleft()
        queue += [s["data_i"]] * writes
        spare = spare - writes if s["almost_full_o"] else margin


BENCHES: list[Bench] = [
    *(
        LiveBench(
            "bt_dma", _dma, {"BusBytes": bus, "OutLanes": 8, "Requantisers": beat, "CoreId": _CORE}
        )
        for bus, beat in [(4, 8), (16, 2)]
    ),
    LiveBench("bt_registers", _registers, {"CoreId": _CORE}),
    LiveBench("bt_fifo", _fifo, {"Width": 9, "Depth": 16, "Margin": 4}),
]
