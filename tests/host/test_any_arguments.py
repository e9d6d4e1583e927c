"""Whatever a launch file or a call gives as an argument, the result is a report or a refusal."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bittrue
from bittrue.base.demangle import split_signature
from bittrue.isa.launch import SCALAR_FORMATS

LISTING = """.version 8.0 .target sm_90 .address_size 64
.const .align 8 .b8 table[16];
.entry _Z1kPfh3Jobd(.param .u64 a, .param .u8 b, .param .align 8 .b8 c[16], .param .f64 d) { ret; }
.entry plain(.param .u64 a, .param .f32 b) { .reg .b32 r; ld.const.b32 r, [table]; ret; }"""
NUMBERS = st.integers(-(2**70), 2**70) | st.integers(-2, 300) | st.floats() | st.booleans()
WRITTEN = st.recursive(
    st.dictionaries(st.sampled_from([*SCALAR_FORMATS, "align"]), NUMBERS, min_size=1, max_size=1)
    | st.fixed_dictionaries({"bytes": st.text("0fx ", max_size=16)})
    | st.fixed_dictionaries({"buffer": st.sampled_from("xy")}, optional={"offset": NUMBERS}),
    lambda inner: st.fixed_dictionaries({"struct": st.lists(inner)}, optional={"align": NUMBERS}),
    max_leaves=4,
)
ODD_VALUES = [
    *(None, "a", b"", b"12345678", 1j, object(), {}, np.str_("a"), np.bytes_(b"a"), np.bool_(1)),
    *(np.datetime64(1, "s"), np.longdouble(1), np.complex64(1), np.float16(1), np.uint64(2**63)),
    *(
        np.zeros((), "f4"),
        np.zeros(0, "f4"),
        np.zeros(2, ">f4"),
        np.zeros(2, "O"),
        np.zeros(2, "V0"),
    ),
    *(np.zeros(2, "i8,i8"), np.zeros(1, "i8,i8")[0], np.zeros((2, 2), "f4").T, np.zeros(3, "S1")),
    *(np.zeros(9, "u1")[1:].view("f4"), np.broadcast_to(np.float32(1), 4), np.zeros(4, "f4")),
]
VALUES = st.recursive(
    NUMBERS | st.sampled_from(ODD_VALUES),
    lambda inner: st.lists(inner, max_size=2) | st.lists(inner, max_size=2).map(tuple),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    (path := tmp_path_factory.mktemp("listing") / "k.ptx").write_text(LISTING)
    return path


@settings(max_examples=200)
@given(WRITTEN, st.integers(0, 2))
def test_a_launch_file(argument, place):
    args = [{"buffer": "x"}, {"f32": 1}, {"u8": 0}]
    args[place] = argument
    launch = {"kernel": "plain", "grid": 1, "block": 1, "args": args[:2]}
    with suppress(bittrue.InputError):
        inputs = {"x": np.zeros(1)}
        assert bittrue.run(LISTING, launch | {"variables": {"table": args[2]}}, inputs, isa="ptx")


@settings(max_examples=250)
@given(VALUES, st.integers(0, 9))
def test_a_call(path, value, place):
    x, kernels = np.zeros(4, np.float32), bittrue.load_kernels(path)
    given = [x, 1, bytes(16), 1.0, x, 1.0, 1, 1, 0, np.int8(0)]
    given[place] = value
    with suppress(bittrue.InputError):
        kernels.write_variable("table", given[9])
        assert kernels.k(*given[:4], grid=1, block=1)
        assert kernels.plain(*given[4:6], grid=1, block=given[6], cluster=given[7])
        assert kernels.plain(x, 1, grid=1, block=1, shared_bytes=given[8])


@pytest.mark.parametrize(
    ("symbol", "name", "types"),
    [
        ("_Z1kv", "k", []),
        ("_Z1k3MapIifEPKf", "k", ["Map<int, float>", "float const*"]),
        ("_Z1kIXadL_Z3addffEEEvPFfffE", "k<&(add(float, float))>", ["float (*)(float, float)"]),
        ("_ZN12_GLOBAL__N_11kEi", "k", ["int"]),
        ("_Zbroken", "_Zbroken", None),
    ],
)
def test_a_symbol_is_split_at_its_own_commas(symbol, name, types):
    assert split_signature(symbol) == (name, types)
