"""Overruns from one variable towards the next, and the bytes of one that were never written."""

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from support.air import air_module, run_air
from support.ptx import results


def declared(space):
    return f".{space} .align 4 .b8 a[16]; .{space} .align 4 .b8 b[16]; mov.u32 %r0, 7;"


@pytest.mark.parametrize("space", ["shared", "local"])
@pytest.mark.parametrize("access", ["ld.{}.u32 %r1, [{}];", "st.{}.u32 [{}], 1;"])
@pytest.mark.parametrize(("name", "offset"), [("a", 16), ("b", -4)])
def test_an_overrun_is_reported(space, access, name, offset):
    fill = f"st.{space}.u32 [a+12], 1; st.{space}.u32 [b], 1;"
    with pytest.raises(ExecutionError, match=f"offset {offset} of .*{name}, outside its 16 bytes"):
        results(declared(space) + fill + access.format(space, f"{name}+{offset}"))


def test_a_load_may_be_widened_to_the_alignment():
    body = """.shared .align 16 .b8 a[12]; .shared .b8 b[4]; st.shared.u32 [a], 7;
    st.shared.u8 [b], 1; ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [a];"""
    assert results(body) == [7]


def test_gaps_do_not_count_towards_the_limit():
    body = f""".shared .align 4 .b8 a[{(227 << 10) - 4}]; .shared .align 4 .b8 b[4];
    st.shared.u32 [a], 1; st.shared.u32 [b], 7; ld.shared.u32 %r0, [b];"""
    assert results(body) == [7]


def test_padding_may_be_copied_but_cannot_come_first():
    assert (
        results(declared("shared") + "st.shared.u8 [a], 1; ld.shared.u32 %r0, [a];")[0] & 255 == 1
    )
    with pytest.raises(ExecutionError, match="stores an undefined value"):
        results(declared("shared") + "st.shared.u8 [a+1], 1; ld.shared.u32 %r0, [a];")


def test_an_overrun_is_reported_in_air():
    text = air_module("""
entry:
%a = alloca i32
%b = alloca i32
store i32 1, ptr %b
%past = getelementptr i32, ptr %a, i32 1
store i32 2, ptr %past
ret void""")
    with pytest.raises(ExecutionError, match=r"writes 4 bytes at offset 4 .* outside its 4 bytes"):
        run_air(text, np.zeros(1, np.int32), np.zeros(1, np.int32))
