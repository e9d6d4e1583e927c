"""The C driver against fake registers and a fake cache. examples/riscv runs it on the RTL."""

import ctypes
import re
import subprocess
import zlib
from ctypes import CFUNCTYPE, byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p

import pytest

from bittrue.rtlgen.external import abi, c_header
from bittrue.rtlgen.external.abi import Command, Control, Error, Header, Register, Status
from bittrue.rtlgen.external.image import ImageWriter, Span, packed

SOURCE = c_header.PATH.with_name("bittrue.c")
WARNINGS = "-Wall -Wextra -Werror -pedantic -Wconversion -Wshadow -Wcast-qual -Wcast-align=strict"
CORE, REGION, BUS = 0xC0DE1234, 2048, 0x8000_0200
INPUTS, OUTPUTS = [Span(1024, 5), Span(1056, 3)], [Span(2040, 8)]
HOOKS = {
    "read": CFUNCTYPE(c_uint32, c_void_p, c_uint32),
    "write": CFUNCTYPE(None, c_void_p, c_uint32, c_uint32),
    "flush": CFUNCTYPE(None, c_void_p, c_void_p, c_size_t),
    "invalidate": CFUNCTYPE(None, c_void_p, c_void_p, c_size_t),
    "now": CFUNCTYPE(c_uint32, c_void_p),
    "idle": CFUNCTYPE(None, c_void_p),
}


def image():
    writer = ImageWriter(3)
    state = Span(writer.append(b"state"), 5)
    return writer.finish(CORE, [Command(is_last=True)], REGION, state, INPUTS, OUTPUTS)


def edited(word, value):
    """Return the image with one word changed, and a CRC to match."""
    at = 4 * (Header._fields.index(word) if isinstance(word, str) else word)
    body = image()[:at] + packed([value]) + image()[at + 4 : -4]
    return body + packed([zlib.crc32(body)])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("driver") / "driver.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, SOURCE], check=True)
    loaded = ctypes.CDLL(path)
    loaded.bittrue_describe.restype = c_char_p
    loaded.bittrue_input.restype = loaded.bittrue_output.restype = c_void_p
    return loaded


class Host:
    """Calls the driver, whose results it returns in words, and plays the core and the cache."""

    def __init__(self, library, without=()):
        self.library, self.cache, self.time, self.ends_at, self.hung = library, [], 0, None, False
        self.registers = dict.fromkeys(Register, 0) | {
            Register.MAGIC: abi.CORE_MAGIC,
            Register.FORMAT: abi.FORMAT,
            Register.CORE: CORE,
        }
        self.device, self.model = (c_uint64 * 8)(), (c_uint64 * 8)()
        self.region = ctypes.create_string_buffer(REGION)
        self._kept = {name: kind(getattr(self, name)) for name, kind in HOOKS.items()}
        self.hooks = (c_void_p * len(HOOKS))(
            *(None if n in without else ctypes.cast(f, c_void_p) for n, f in self._kept.items())
        )
        assert self("probe", self.hooks, None) == "no error"

    def __call__(self, name, *arguments):
        result = getattr(self.library, f"bittrue_{name}")(self.device, *arguments)
        return self.library.bittrue_describe(result).decode()

    def load(self, data=None, bus=BUS, size=REGION, model=None):
        self._image = data = image() if data is None else data
        place = self.region, c_uint64(bus), c_size_t(size)
        return self("load", model or self.model, data, c_size_t(len(data)), *place)

    def start(self, mode=0):
        assert self.load() == self("start", self.model, mode) == "no error"
        return self

    def tensor(self, kind, index):
        size = c_size_t(99)
        at = getattr(self.library, f"bittrue_{kind}")(self.model, index, byref(size))
        return at and at - ctypes.addressof(self.region), size.value

    def end(self, error=Error.NONE):
        self.registers[Register.STATUS] = Status.DONE | error << abi.ERROR_SHIFT

    def read(self, _, offset):
        return self.registers[offset]

    def write(self, _, offset, value):
        if offset == Register.STATUS:
            self.registers[offset] &= ~(value & Status.DONE)
        elif offset != Register.CONTROL:
            self.registers[offset] = value
        elif value == Control.START:
            self.registers[Register.STATUS] = Status.BUSY
            self.cache.append("start")
        elif self.registers[Register.STATUS] & Status.BUSY and not self.hung:
            self.end(Error.ABORTED)

    def flush(self, _, start, size):
        self.cache.append(("flush", start - ctypes.addressof(self.region), size))

    def invalidate(self, _, start, size):
        self.cache.append(("invalidate", start - ctypes.addressof(self.region), size))

    def now(self, _):
        return (10 * self.time - 25) % 2**32  # it wraps at the third poll

    def idle(self, _):
        self.time += 1
        if self.time == self.ends_at:
            self.end()


@pytest.fixture
def host(library):
    return Host(library)


def test_the_generated_header_is_fresh():
    assert c_header.PATH.read_text() == c_header.fresh_header(), (
        f"run python -m {c_header.__name__}"
    )


@pytest.mark.parametrize(
    "compiler",
    ["cc -std=c99", "c++ -x c++ -std=c++11", "riscv64-unknown-elf-gcc -march=rv32im -mabi=ilp32"],
)
def test_it_compiles_without_warnings_and_needs_no_library(compiler, tmp_path):
    command = [
        *compiler.split(),
        *WARNINGS.split(),
        "-O2",
        "-ffreestanding",
        "-fno-stack-protector",
    ]
    subprocess.run([*command, "-c", SOURCE, "-o", tmp_path / "driver.o"], check=True)
    assert subprocess.check_output(["nm", "--undefined-only", tmp_path / "driver.o"]) == b""


def test_every_result_has_words_of_its_own(library):
    names = re.search(r"BITTRUE_BUSY = 16,(.*?)}", SOURCE.with_suffix(".h").read_text(), re.S)[1]
    codes = [*Error, *range(16, 17 + len(names.split())), -1]
    words = [library.bittrue_describe(code).decode() for code in codes]
    assert words[: len(Error)] == list(abi.ERROR_MEANINGS.values())
    assert len(set(words)) == len(codes)


@pytest.mark.parametrize(
    ("register", "words"), [(Register.MAGIC, "no bittrue core"), (Register.FORMAT, "this driver")]
)
def test_probe_refuses_another_device(host, register, words):
    host.registers[register] += 1
    assert words in host("probe", host.hooks, None)


@pytest.mark.parametrize(
    ("word", "value", "words"),
    [
        ("magic", 0, "does not start with an image"),
        ("format", 2, "has a format"),
        ("core", CORE + 1, "another core"),
        ("image_bytes", 2**32 - 1, "cut short"),
        ("image_bytes", 3, "points outside"),
        ("region_bytes", 64, "points outside"),
        ("commands", 1024, "points outside"),
        ("state", 2**32 - 2, "points outside"),
        ("state_bytes", 512, "points outside"),
        ("inputs", 2**32 - 1, "points outside"),
        ("outputs", 2**29, "points outside"),
        (10, 2**32 - 1, "points outside"),
        (15, 9, "points outside"),
    ],
)
def test_a_bad_image_is_refused_and_nothing_is_written(host, word, value, words):
    assert words in host.load(edited(word, value))
    assert host.region.raw == bytes(REGION)
    assert host("start", host.model, 0) == "the model was not loaded"


def test_every_cut_and_every_flipped_byte_is_refused(host):
    good = image()
    for n in range(len(good)):
        assert host.load(good[:n]) != "no error"
        assert host.load(good[:n] + bytes([good[n] ^ 16]) + good[n + 1 :]) != "no error"
    needed = c_uint32()
    assert host("check_image", good + b"more", c_size_t(len(good) + 4), byref(needed)) == "no error"
    assert needed.value == REGION


@pytest.mark.parametrize(
    ("bus", "size"),
    [(BUS + 256, REGION), (BUS, REGION - 1), (2**32 - 1536, REGION), (2**64 - 512, REGION)],
)
def test_a_bad_region_is_refused(host, bus, size):
    assert "the region is misaligned" in host.load(bus=bus, size=size)
    assert host.load(bus=2**32 - REGION) == "no error"


def test_a_run_keeps_the_cache_coherent(host):
    host.start()
    assert host.region.raw.startswith(image())
    assert (host.registers[Register.BASE], host.registers[Register.SIZE]) == (BUS, REGION)
    assert host("poll") == "a run is under way"
    host.end()
    assert (host("poll"), host("poll")) == ("no error", "no run was started")
    flushes = [("flush", *span) for span in [(0, REGION), *INPUTS, *OUTPUTS]]
    assert host.cache == [*flushes, "start", ("invalidate", *OUTPUTS[0])]
    assert host.registers[Register.STATUS] == 0


def test_tensors_lie_within_the_region(host):
    host.load()
    assert [host.tensor("input", n) for n in range(3)] == [*INPUTS, (None, 0)]
    assert [host.tensor("output", n) for n in (0, 1, -1)] == [*OUTPUTS, (None, 0), (None, 0)]
    host.region[43] = 0x7F  # as if the core had written over the table
    assert host.tensor("input", 0) == (None, 0)


def test_nothing_disturbs_a_run(host):
    other = (c_uint64 * 8)()
    host.start()
    for _ in ("while it runs", "and until its result is collected"):
        refused = host.load(), host.load(bus=BUS + 1536, model=other), host("start", host.model, 0)
        assert {*refused, host("reset_state", host.model)} == {"a run is under way"}
        host.end()
    assert host.load(bus=BUS + REGION, model=other) == "no error"


@pytest.mark.parametrize("error", list(Error))
def test_the_cores_error_is_the_result(host, error):
    host.start().end(error)
    assert host("wait", 0) == abi.ERROR_MEANINGS[error]


def test_a_reset_of_the_core_is_no_success(host):
    host.start().registers[Register.STATUS] = 0
    assert host("wait", 5) == "the core was reset during the run"


@pytest.mark.parametrize(("without", "polls"), [((), 5), (["now", "flush", "invalidate"], 45)])
def test_wait_times_out_and_can_be_repeated(library, without, polls):
    host = Host(library, without).start()
    assert (host("wait", 45), host.time) == ("the run did not end in time", polls)
    host.ends_at = 2 * polls  # just as the time runs out
    assert host("wait", 45) == "no error"


def test_abort_frees_the_core_unless_the_bus_hangs(host):
    host.start().hung = True
    assert host("abort", 20) == "the run did not end in time"
    assert host("probe", host.hooks, None) == "no error"  # as a new program would
    assert host.load() == "a run is under way"
    host.hung = False
    assert host("abort", 20) == host("abort", 20) == "no error"
    host.start()


def test_the_handler_lowers_only_its_own_interrupt(host):
    def handle():
        claimed = host.library.bittrue_interrupt(host.device)
        return claimed, host.registers[Register.INTERRUPT_ENABLE]

    host.start(mode=1)
    assert handle() == (0, 1)
    host.end(Error.READ_FAILED)
    assert (handle(), handle()) == ((1, 0), (0, 0))
    assert host("poll") == abi.ERROR_MEANINGS[Error.READ_FAILED]


def test_state_is_reset_from_the_image(host):
    host.load()
    at = image().index(b"state")
    host.region[at : at + 6] = b"moved!"
    assert host("reset_state", host.model) == "no error"
    assert (host.region[at : at + 6], host.cache[-1]) == (b"state!", ("flush", at, 5))


def test_an_image_may_be_loaded_in_place_but_not_overlap(host):
    size = len(image())
    host.region[:size] = host.region[512 : 512 + size] = image()
    assert "overlaps" in host.load((ctypes.c_char * size).from_buffer(host.region, 512))
    assert host.load(host.region) == "no error"
    assert "initial state is gone" in host("reset_state", host.model)


def test_counters(host):
    host.registers |= {Register.CYCLES: 7, Register.STALLS: 5, Register.PASSES: 3}
    host.library.bittrue_read_counters(host.device, counters := (c_uint32 * 3)())
    assert list(counters) == [7, 5, 3]
