"""The cocotb tests that test_bus.py runs on a generated programmable core.

cocotbext-axi is the host and the memory. Beside it, `Watcher` checks the master's signals in every
cycle. In a four-state simulator, an X in any handshake or in an offered payload fails a test.
"""

import itertools
import logging
import os
import pickle
import random
import struct
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, First, RisingEdge, Timer
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiResp, AxiSlave

from bittrue.rtlgen.external import abi
from bittrue.rtlgen.external.abi import Control, Error, Register, Status
from bittrue.rtlgen.external.image import read_layout

JOB = pickle.loads(Path(os.environ["BUS_JOB"]).read_bytes())
PERIOD = 10  # ns
FIXED = ("id", "size", "burst", "lock", "cache", "prot")
PAYLOADS = {
    "ar": ("addr", "len", *FIXED),
    "aw": ("addr", "len", *FIXED),
    "w": ("data", "strb", "last"),
}
case = cocotb.test(timeout_time=50_000 * JOB["rounds"] * PERIOD, timeout_unit="ns")


class Watcher:
    """Checks that offers hold, and that bursts keep to 4 KB and the region. Counts what moves."""

    def __init__(self, dut):
        self.dut, self.region = dut, range(0)
        self.moved = dict.fromkeys(("ar", "aw", "w", "r", "b"), 0)  # in bursts
        self.ended_a_page, self.was_stalled = set(), 0
        for channel in self.moved:
            cocotb.start_soon(self._watch(channel))
        cocotb.start_soon(self._watch_interrupt())

    @property
    def is_quiet(self):
        moved, dut = self.moved, self.dut
        offers = dut.m_axi_arvalid.value or dut.m_axi_awvalid.value or dut.m_axi_wvalid.value
        return moved["ar"] == moved["r"] and moved["aw"] == moved["w"] == moved["b"] and not offers

    async def _watch(self, channel):
        def signal(name):
            return getattr(self.dut, f"m_axi_{channel}{name}")

        valid, ready, edge = signal("valid"), signal("ready"), RisingEdge(self.dut.aclk)
        last = signal("last") if channel in ("r", "w") else valid
        fields, held = [signal(name) for name in PAYLOADS.get(channel, ())], None
        while True:
            await edge
            if not valid.value:
                assert held is None, f"{channel}valid fell before {channel}ready"
                await valid.value_change
                continue
            payload = [int(each.value) for each in fields]
            assert held in (None, payload), f"{channel} changed from {held} to {payload}"
            if held is None and channel in ("ar", "aw"):
                self._check_burst(channel, *payload[:2])
            held = None if ready.value else payload
            self.was_stalled += bool(held)
            self.moved[channel] += bool(ready.value and last.value)

    def _check_burst(self, channel, address, length):
        last = address + (length + 1) * len(self.dut.m_axi_wstrb) - 1
        assert address // 4096 == last // 4096, f"{address:#x} to {last:#x} crosses 4 KB"
        assert address in self.region, f"{address:#x} is outside {self.region}"
        assert last in self.region, f"{last:#x} is outside {self.region}"
        if last % 4096 == 4095:
            self.ended_a_page.add(channel)

    async def _watch_interrupt(self):
        while True:
            await RisingEdge(self.dut.irq)
            assert self.is_quiet, f"the interrupt rose with bursts outstanding: {self.moved}"


class System:
    """A host and a memory around the core. The memory holds the region and nothing else."""

    def __init__(self, dut, name):
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        self.dut, self.random = dut, random.Random(f"{name}:{JOB['seed']}")
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.aclk)
        slave = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), dut.aclk, target=self)
        reads, writes = slave.read_if, slave.write_if
        self.channels = {
            "ar": reads.ar_channel,
            "r": reads.r_channel,
            "aw": writes.aw_channel,
            "w": writes.w_channel,
            "b": writes.b_channel,
        }
        self.failures, self.answered = {}, {"r": 0, "b": 0}
        for each in self.answered:
            self._add_failures(each)

    @classmethod
    async def after_reset(cls, dut, name):
        dut.aresetn.value = 0
        for each in (
            "s_axil_awvalid",
            "s_axil_wvalid",
            "s_axil_arvalid",
            "m_axi_rvalid",
            "m_axi_bvalid",
        ):
            getattr(dut, each).value = 0
        await Timer(PERIOD, "ns")
        Clock(dut.aclk, PERIOD, "ns", impl="gpi").start(start_high=False)
        await ClockCycles(dut.aclk, 1)
        dut.aresetn.value = 1
        await Timer(1, "ns")
        system = cls(dut, name)
        system.watcher = Watcher(dut)
        await system.set(Register.INTERRUPT_ENABLE, 1)
        return system

    def _add_failures(self, name):
        """Give the response `failures[name, n]` in place of a channel's n-th OKAY."""
        send = self.channels[name].send

        async def sending(answer):
            assert getattr(answer, f"{name}resp") == AxiResp.OKAY, "an access missed the memory"
            self.answered[name] += 1
            setattr(answer, f"{name}resp", self.failures.get((name, self.answered[name]), 0))
            await send(answer)

        self.channels[name].send = sending

    async def read(self, address, length):
        assert address in self.watcher.region
        return self.memory[address - self.base :][:length]

    async def write(self, address, data):
        assert address in self.watcher.region
        self.memory[address - self.base : address - self.base + len(data)] = data

    def pauses(self, chance, longest=1):
        while True:
            yield from [self.random.random() < chance] * self.random.randint(1, longest)

    def pace(self, depth=2, **pauses):
        """Give channels their pause generators, and let so many requests queue."""
        for name, channel in self.channels.items():
            channel.set_pause_generator(pauses.get(name))
            channel.pause, channel.queue_occupancy_limit = False, depth

    def pace_randomly(self):
        choice = self.random.choice
        pauses = {
            n: self.pauses(choice((0.1, 0.3, 0.5)), choice((1, 4, 30))) for n in self.channels
        }
        self.pace(choice((1, 2, 100)), **pauses)

    def pace_host(self):
        reads, writes = self.host.read_if, self.host.write_if
        for channel in (
            *(reads.ar_channel, reads.r_channel),
            *(writes.aw_channel, writes.w_channel, writes.b_channel),
        ):
            channel.set_pause_generator(self.pauses(0.5, 4))

    async def get(self, register, response=AxiResp.OKAY):
        answer = await self.host.read(register, 4)
        assert answer.resp == response, register
        return int.from_bytes(answer.data, "little")

    async def set(self, register, value, response=AxiResp.OKAY, size=4):
        answer = await self.host.write(register, value.to_bytes(size, "little"))
        assert answer.resp == response, register

    async def load(self, model="small", image=None, base=None, size=None, page_in=None):
        """Put an image and its inputs among noise, in a region that straddles a 4 KB boundary.

        The boundary falls at random, or else within the bytes at the offsets `page_in`.
        """
        self.model = model = JOB["models"][model]
        self.layout = read_layout(model["image"])
        size = self.layout.header.region_bytes if size is None else size
        if base is None:
            places = [at for at in (page_in or range(size))[1:] if at % abi.ALIGNMENT == 0]
            base = 4096 * self.random.randrange(256, 2**20 - 256) - self.random.choice(
                places or [0]
            )
        self.base, self.watcher.region = base, range(base, base + size)
        self.memory = bytearray(self.random.randbytes(max(size, self.layout.header.region_bytes)))
        self.memory[: len(model["image"])] = image or model["image"]
        given = model["input"]
        for offset, length in self.layout.inputs:
            self.memory[offset : offset + length], given = given[:length], given[length:]
        self.answered.update(r=0, b=0)
        await self.set(Register.BASE, base)
        await self.set(Register.SIZE, size)

    async def start(self):
        await self.set(Register.CONTROL, Control.START)

    async def ends_within(self, cycles):
        if not self.dut.irq.value:
            await First(RisingEdge(self.dut.irq), Timer(cycles * PERIOD, "ns"))
        return bool(self.dut.irq.value)

    async def finish(self, cycles=None):
        """Wait for the interrupt, and return the run's error."""
        assert await self.ends_within(cycles or 20 * self.model["cycles"]), "the run hung"
        moved, status = dict(self.watcher.moved), await self.get(Register.STATUS)
        await self.set(Register.STATUS, Status.DONE)
        await ClockCycles(self.dut.aclk, 8)
        assert (self.watcher.moved, self.watcher.is_quiet) == (moved, True), "the bus is still used"
        assert (status & ~Status.ERROR, self.dut.irq.value) == (Status.DONE, 0)
        return Error(status >> abi.ERROR_SHIFT)

    async def finish_right(self):
        assert await self.finish() is Error.NONE
        got = b"".join(self.memory[at : at + size] for at, size in self.layout.outputs)
        assert got == self.model["expected"]
        assert self.memory.startswith(self.model["image"]), "the image was overwritten"

    async def run_right(self, *model, **where):
        await self.load(*model, **where)
        await self.start()
        await self.finish_right()


@case
async def registers(dut):
    """It comes first, so that a register with no reset shows as an X."""
    system = await System.after_reset(dut, "registers")
    system.pace_host()
    get, put, refused = system.get, system.set, AxiResp.SLVERR
    core = read_layout(JOB["models"]["small"]["image"]).header.core
    first = dict.fromkeys(Register, 0) | {Register.INTERRUPT_ENABLE: 1, Register.CORE: core}
    first |= {Register.MAGIC: abi.CORE_MAGIC, Register.FORMAT: abi.FORMAT}
    writable = {
        Register[name] for name in ("CONTROL", "STATUS", "INTERRUPT_ENABLE", "BASE", "SIZE")
    }
    # These go out back to back, so reads and writes overlap.
    accesses = [put(n, 2**32 - 1, refused) for n in range(0, 64, 4) if n not in writable]
    accesses += [get(n, refused) for n in range(0, 64, 4) if n not in first]
    for task in [cocotb.start_soon(each) for each in accesses]:
        await task
    assert {each: await get(each) for each in Register} == first

    for register in (Register.BASE, Register.SIZE):
        await put(register, 0x11223344)
        await put(register + 1, 0xAA, size=1)
        await put(register + 2, 0xCCBB, size=2)
        assert await get(register) == 0xCCBBAA44
    for register in (Register.CONTROL, Register.INTERRUPT_ENABLE):
        await put(register + 1, 0x030303, size=3)  # byte 0 has no strobe
        assert await get(register) == first[register]
    assert await get(Register.STATUS) == 0

    await put(Register.INTERRUPT_ENABLE, 0)
    await system.load()
    await system.start()
    assert await get(Register.STATUS) == Status.BUSY
    for register in (Register.BASE, Register.SIZE, Register.CONTROL):
        await put(register, Control.START, refused)
    while (status := await get(Register.STATUS)) == Status.BUSY:
        assert not await system.ends_within(100), "the interrupt is not enabled"
    await put(Register.STATUS, 2**32 - 1 - Status.DONE)
    await put(Register.STATUS + 1, 0xFFFFFF, size=3)
    assert (status, await get(Register.STATUS), dut.irq.value) == (Status.DONE, Status.DONE, 0)
    counters = Register.CYCLES, Register.STALLS, Register.PASSES
    cycles, stalls, passes = counts = [await get(each) for each in counters]
    assert (0 < stalls < cycles, passes) == (True, system.model["passes"])
    await put(Register.INTERRUPT_ENABLE, 1)
    assert await system.ends_within(2), "DONE raises the interrupt once that is enabled"

    # START clears DONE and the counters, and an equal run counts the same.
    await system.start()
    assert (await get(Register.STATUS), dut.irq.value) == (Status.BUSY, 0)
    await system.finish_right()
    assert [await get(each) for each in counters] == counts

    # CYCLES is the time from START to the interrupt. A slow memory adds only stalls to it.
    system.channels["ar"].pause = True
    started = cocotb.start_soon(system.start())
    await RisingEdge(dut.s_axil_bvalid)
    began = get_sim_time("ns")
    await ClockCycles(dut.aclk, 100)
    system.channels["ar"].pause = False
    await RisingEdge(dut.irq)
    took = (get_sim_time("ns") - began) / PERIOD - 2  # START and the interrupt are registered
    await started
    assert took > cycles + 90
    assert [await get(each) for each in counters] == [took, stalls + took - cycles, passes]


@case
async def random_stalls(dut):
    system = await System.after_reset(dut, "stalls")
    for model in ("small", "tiled") * JOB["rounds"]:
        system.pace_randomly()
        await system.run_right(model, page_in=range(len(JOB["models"][model]["image"])))
    assert system.watcher.was_stalled
    assert "ar" in system.watcher.ended_a_page, "no read was cut at a 4 KB boundary"


@case
async def slaves_that_wait_for_the_other_write_channel(dut):
    system = await System.after_reset(dut, "order")
    moved = system.watcher.moved

    def until(condition):
        return (not condition() for _ in itertools.count())

    for pauses in (
        {"aw": until(lambda: dut.m_axi_wvalid.value or moved["w"] > moved["aw"])},
        {"aw": until(lambda: moved["w"] > moved["aw"])},  # for the whole burst
        {"w": until(lambda: moved["aw"] > moved["w"])},
    ):
        system.pace(100, **pauses)
        await system.run_right()


@case
async def writes_blocked_until_every_queue_is_full(dut):
    system = await System.after_reset(dut, "blocked")

    async def fill(model, name):
        system.pace(1000)
        at, size = read_layout(JOB["models"][model]["image"]).outputs[0]
        await system.load(model, page_in=range(at, at + size))
        system.channels[name].pause = True
        await system.start()
        limit = Timer(2 * system.model["cycles"] * PERIOD, "ns")
        await First(RisingEdge(dut.u_dma.almost_full), limit)
        assert dut.u_dma.almost_full.value, f"{model} is too short to fill the queues"
        await ClockCycles(dut.aclk, 400)

    await fill("linear", "w")
    await system.set(Register.CONTROL, Control.ABORT)
    assert not await system.ends_within(50), "the run ended with bursts outstanding"
    system.pace()
    assert await system.finish() is Error.ABORTED
    for model in JOB["large"]:
        await fill(model, {"linear": "aw", "raw sums": "b"}.get(model, "w"))
        system.pace()
        await system.finish_right()
    assert "aw" in system.watcher.ended_a_page, "no write was cut at a 4 KB boundary"


@case
async def bus_errors(dut):
    system = await System.after_reset(dut, "errors")
    await system.run_right()
    totals, errors = dict(system.answered), {"r": Error.READ_FAILED, "b": Error.WRITE_FAILED}
    for name, total in totals.items():
        places = [1, total, *system.random.choices(range(1, total + 1), k=2 * JOB["rounds"] - 1)]
        for place, response in zip(places, itertools.cycle((AxiResp.SLVERR, AxiResp.DECERR))):
            system.pace_randomly()
            system.failures = {(name, place): response}
            await system.load()
            await system.start()
            assert await system.finish() is errors[name], (name, place)

        system.pace()
        system.failures = {(name, 1): AxiResp.SLVERR}
        await system.load("linear")
        await system.start()
        assert await system.finish() is errors[name]
        assert await system.get(Register.CYCLES) < 0.7 * system.model["cycles"], "the run went on"
        system.failures = {}
        await system.run_right()


@case
async def aborts(dut):
    system = await System.after_reset(dut, "aborts")
    await system.run_right()
    cycles = await system.get(Register.CYCLES)
    for delay in (1, *system.random.sample(range(1, cycles - 20), 2 * JOB["rounds"])):
        system.pace_randomly()
        await system.load()
        await system.start()
        await ClockCycles(dut.aclk, delay)
        await system.set(Register.CONTROL, Control.ABORT)
        assert await system.finish() is Error.ABORTED
    system.pace()
    await system.set(Register.CONTROL, Control.ABORT)  # with no run, it does nothing
    assert await system.get(Register.STATUS) == Error.ABORTED << abi.ERROR_SHIFT
    await system.run_right()


@case
async def refusals(dut):
    system = await System.after_reset(dut, "refusals")
    image = JOB["models"]["small"]["image"]
    header = read_layout(image).header
    size, bus = header.region_bytes, len(dut.m_axi_wstrb)
    highest = 2**32 - size - -size % abi.ALIGNMENT

    def with_header(**changes):
        words = struct.pack("<10I", *header._replace(**changes))
        return {"image": words + image[len(words) :]}

    for error, reads, how in (
        (Error.NOT_AN_IMAGE, 1, with_header(magic=header.magic ^ 1 << 31)),
        (Error.WRONG_FORMAT, 1, with_header(format=abi.FORMAT + 1)),
        (Error.WRONG_CORE, 1, with_header(core=header.core ^ 1)),
        (Error.BAD_REGION, 0, {"base": 4096 + abi.ALIGNMENT // 2}),
        (Error.BAD_REGION, 0, {"base": 4097}),
        (Error.BAD_REGION, 0, {"base": 4096, "size": 0}),
        (Error.BAD_REGION, 0, {"size": 31}),
        (Error.BAD_REGION, 1, {"size": size - 1}),
        (Error.BAD_REGION, 0, {"base": highest + abi.ALIGNMENT}),
        (Error.BAD_REGION, 0, {"base": highest, "size": 2**32 - highest + bus}),
        (Error.OUTSIDE_REGION, 1, with_header(commands=size)),
        (Error.OUTSIDE_REGION, 1, with_header(commands=2**32 - 32)),
    ):
        before = dict(system.watcher.moved)
        await system.load(**how)
        await system.start()
        assert await system.finish(200) is error, how
        assert system.watcher.moved == before | {n: before[n] + reads for n in ("ar", "r")}, how

    # A region that ends just before the last result: that burst must not be made.
    short = (max(at + length for at, length in system.layout.outputs) - 1) // bus * bus
    await system.load(size=short, **with_header(region_bytes=short))
    await system.start()
    assert await system.finish() is Error.OUTSIDE_REGION
    await system.run_right(base=highest, size=2**32 - highest)


@case
async def corrupted_images(dut):
    """`Watcher` makes the checks. The core must be built without its own assertions."""
    system = await System.after_reset(dut, "corruption")
    rng, endings = system.random, set()
    for _ in range(8 * JOB["rounds"]):
        model = JOB["models"]["small"]
        image = bytearray(model["image"])
        for _ in range(rng.randint(1, 4)):
            at = rng.choice(rng.choice(model["targets"]))
            (old,) = struct.unpack_from("<I", image, at)
            nearby = old + rng.randint(-len(image), len(image))
            new = rng.choice((old ^ 1 << rng.randrange(32), rng.getrandbits(32), nearby, -1))
            struct.pack_into("<I", image, at, new % 2**32)
        system.pace(rng.choice((2, 8)))
        await system.load(image=image)
        await system.start()
        if not await system.ends_within(model["cycles"]):
            await system.set(Register.CONTROL, Control.ABORT)
        endings.add(await system.finish(5000))
    assert endings == {Error.NONE, Error.OUTSIDE_REGION, Error.ABORTED}
    await system.run_right()
