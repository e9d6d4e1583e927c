"""The device's printf, against the C library's."""

import ctypes
import struct

from hypothesis import given, settings
from hypothesis import strategies as st

from bittrue.sim.machine import printing
from bittrue.sim.run import load
from bittrue.sim.semantics.printf import printf
from support import ptx

FORMAT, ARGUMENTS = 1, 2**20


class FakeThread:
    def __init__(self, format, arguments):
        self.format, self.arguments = format, arguments

    def read(self, address, size):
        return self.arguments.ljust(2**12, b"\0")[address - ARGUMENTS :][:size]

    def string(self, address, most=None):
        return (self.format if address == FORMAT else b"some text")[:most]


def ours(format, arguments):
    return printf(FakeThread(format, arguments), [FORMAT, ARGUMENTS])[0]


def specifiers(lengths, kinds):
    flags = st.text("-+ #0", max_size=3)
    widths, precisions = (
        st.sampled_from(each) for each in (["", "3", "24"], ["", ".", ".2", ".15"])
    )
    parts = st.tuples(flags, widths, precisions, st.sampled_from(lengths), st.sampled_from(kinds))
    return parts.map(lambda each: f"%{''.join(each)}")


FIELDS = st.one_of(
    st.tuples(specifiers(["", "h", "hh"], "diouxX"), st.integers(0, 2**32 - 1).map(ctypes.c_uint)),
    st.tuples(specifiers(["l", "ll"], "diouxX"), st.integers(0, 2**64 - 1).map(ctypes.c_uint64)),
    st.tuples(specifiers(["", "l"], "fFeEgGaA"), st.floats().map(ctypes.c_double)),
    st.tuples(specifiers([""], "s"), st.just(ctypes.c_char_p(b"some text"))),
)


@settings(max_examples=400)
@given(FIELDS)
def test_a_field_is_as_the_c_library_prints_it(field):
    format, value = f"%c %% {field[0]}|%*d".encode(), field[1]
    theirs = ctypes.create_string_buffer(1024)
    ctypes.CDLL(None).snprintf(theirs, 1024, format, 65, value, -4, 7)
    first = struct.pack("<i", 65).ljust(ctypes.sizeof(value), b"\0")
    assert ours(format, first + bytes(value) + struct.pack("<2i", -4, 7)) == theirs.value


@given(st.text("%*.-#019lhdsgapn\n", max_size=20), st.binary(max_size=40))
def test_any_format_gives_bounded_text(format, arguments):
    assert len(ours(format.encode(), arguments)) < 2**20


def test_what_is_printed_is_cut_at_the_limit(monkeypatch):
    monkeypatch.setattr(printing, "MAX_PRINTED_BYTES", 10)
    module = """.extern .func vprintf(.param .b64 a, .param .b64 b);
    .global .b8 text[4] = {104, 105, 10};"""
    text = ptx.listing("mov.u64 %d0, text; call vprintf, (%d0, 0);", module)
    kernel = load(text, "ptx", ptx.launch(64))
    kernel.run(ptx.buffers(64))
    assert kernel.printed.startswith("hi\nhi\nhi\nh\n[the kernel printed over")
    assert kernel.printed.endswith("left out]\n")
