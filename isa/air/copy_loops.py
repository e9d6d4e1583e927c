"""Plain LLVM functions that replace asynchronous copies and their events.

A copy is shared out among the active lanes and is finished on return, so that a wait has only to
show each lane what the others wrote. Types are spelled as the module's own declaration has them.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

# What the bodies call, with the result and the parameters of each.
CALLED = {
    "air.simd_sum.u.i32": ("i32", "i32"),
    "air.simd_prefix_exclusive_sum.u.i32": ("i32", "i32"),
    "air.simdgroup.barrier": ("void", "i32, i32"),
    "llvm.trap": ("void", ""),
}


class Replacement(NamedTuple):
    name: str
    signature: str  # with opaque pointers
    parameters: str
    body: Callable[[str, dict[str, str]], str]  # from the result's type and each parameter's


def opaque(kind: str) -> str:
    if not kind.endswith("*"):
        return kind.removesuffix(" addrspace(0)")
    space = re.search(r"( addrspace\([1-9]\d*\))?\*$", kind)
    return "ptr" + ((space and space[1]) or "")


def _bytes(kind: str) -> str:
    return f"i8{opaque(kind)[3:]}*" if kind.endswith("*") else kind


def _loops(event: str, types: dict[str, str], locate: str) -> str:
    """Move %count elements. `locate` turns %index into %to.at, %from.at and %inside.

    Addresses are integers: once inlined, a getelementptr here could extend the caller's, and
    Apple's back end drops byte accesses through such a chain.
    """
    to, source = _bytes(types["to"]), _bytes(types["from"])
    return f"""\
  %to.base = ptrtoint {types["to"]} %to to i64
  %from.base = ptrtoint {types["from"]} %from to i64
  %rank = call i32 @air.simd_prefix_exclusive_sum.u.i32(i32 1)
  %lanes = call i32 @air.simd_sum.u.i32(i32 1)
  %first = zext i32 %rank to i64
  %stride = zext i32 %lanes to i64
  br label %test
test:
  %index = phi i64 [ %first, %start ], [ %index.next, %next ]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %element, label %done
element:
{locate}
  %to.start = mul i64 %to.at, %size
  %from.start = mul i64 %from.at, %size
  br label %byte
byte:
  %n = phi i64 [ 0, %element ], [ %n.next, %write ]
  br i1 %inside, label %read, label %write
read:
  %from.offset = add i64 %from.start, %n
  %from.address = add i64 %from.base, %from.offset
  %from.byte = inttoptr i64 %from.address to {source}
  %loaded = load i8, {source} %from.byte, align 1
  br label %write
write:
  %value = phi i8 [ %loaded, %read ], [ 0, %byte ]
  %to.offset = add i64 %to.start, %n
  %to.address = add i64 %to.base, %to.offset
  %to.byte = inttoptr i64 %to.address to {to}
  store i8 %value, {to} %to.byte, align 1
  %n.next = add i64 %n, 1
  %partial = icmp ult i64 %n.next, %size
  br i1 %partial, label %byte, label %next
next:
  %index.next = add i64 %index, %stride
  br label %test
done:
  %event = inttoptr i64 1 to {event}
  ret {event} %event"""


def _copy_1d(event: str, types: dict[str, str]) -> str:
    locate = """\
  %to.at = add i64 %index, 0
  %from.at = add i64 %index, 0
  %inside = icmp ult i64 %index, %count"""
    return f"start:\n{_loops(event, types, locate)}"


def _source_coordinate(axis: str) -> str:
    return f"""\
  %{axis}.moved = add i64 %{axis}, %offset.{axis}
  %{axis}.last = sub i64 %from.tile.{axis}, 1
  %{axis}.under = icmp slt i64 %{axis}.moved, 0
  %{axis}.raised = select i1 %{axis}.under, i64 0, i64 %{axis}.moved
  %{axis}.over = icmp sgt i64 %{axis}.raised, %{axis}.last
  %{axis}.clamped = select i1 %{axis}.over, i64 %{axis}.last, i64 %{axis}.raised
  %{axis}.from = select i1 %repeats, i64 %{axis}.clamped, i64 %{axis}.moved
  %{axis}.inside = icmp ult i64 %{axis}.from, %from.tile.{axis}"""


_LOCATE_2D = f"""\
  %x = urem i64 %index, %to.tile.x
  %y = udiv i64 %index, %to.tile.x
{_source_coordinate("x")}
{_source_coordinate("y")}
  %inside = and i1 %x.inside, %y.inside
  %to.row = mul i64 %y, %to.pitch
  %to.column = mul i64 %x, %to.step
  %to.at = add i64 %to.row, %to.column
  %from.row = mul i64 %y.from, %from.pitch
  %from.column = mul i64 %x.from, %from.step
  %from.at = add i64 %from.row, %from.column"""

# What these operands do is not known, so the kernel traps on them.
_UNKNOWN_INWARD = "  %unknown = icmp ugt i32 %mode, 1"
_UNKNOWN_OUTWARD = """\
  %odd = icmp ugt i32 %mode, 1
  %offsets = or i64 %offset.x, %offset.y
  %moved = icmp ne i64 %offsets, 0
  %wider = icmp ugt i64 %to.tile.x, %from.tile.x
  %taller = icmp ugt i64 %to.tile.y, %from.tile.y
  %larger = or i1 %wider, %taller
  %beyond = or i1 %moved, %larger
  %unknown = or i1 %odd, %beyond"""


def _copy_2d(event: str, types: dict[str, str]) -> str:
    parts = "\n".join(
        f"  %{pair}.{axis} = extractelement <2 x i64> %{pair}, i32 {n}"
        for pair in ("to.tile", "from.tile", "offset")
        for n, axis in enumerate("xy")
    )
    return f"""\
entry:
{parts}
{_UNKNOWN_OUTWARD if opaque(types["to"]) == "ptr addrspace(1)" else _UNKNOWN_INWARD}
  br i1 %unknown, label %refuse, label %start
refuse:
  call void @llvm.trap()
  unreachable
start:
  %count = mul i64 %to.tile.x, %to.tile.y
  %repeats = icmp eq i32 %mode, 1
{_loops(event, types, _LOCATE_2D)}"""


def _wait(result: str, types: dict[str, str]) -> str:
    # Device and threadgroup memory, within the simdgroup: the others may never come this way.
    return "  call void @air.simdgroup.barrier(i32 3, i32 4)\n  ret void"


def _null(event: str, types: dict[str, str]) -> str:
    return f"  ret {event} null"


def _is_null(result: str, types: dict[str, str]) -> str:
    return f"  %none = icmp eq {types['event']} %event, null\n  ret i1 %none"


REPLACEMENTS = {
    "air.wait_simdgroup_events": Replacement("wait", "void (i32, ptr)", "count events", _wait),
    "air.get_null_simdgroup_event": Replacement("no_event", "ptr ()", "", _null),
    "air.is_null_simdgroup_event": Replacement("is_no_event", "i1 (ptr)", "event", _is_null),
}
for _way, _to, _from in (("in", 3, 1), ("out", 1, 3)):
    _TILE = "i64, i64, <2 x i64>"
    REPLACEMENTS[f"air.simdgroup_async_copy_1d.p{_to}i8.p{_from}i8"] = Replacement(
        f"copy_row_{_way}",
        f"ptr (i64, i64, ptr addrspace({_to}), ptr addrspace({_from}), i64)",
        "size alignment to from count",
        _copy_1d,
    )
    REPLACEMENTS[f"air.simdgroup_async_copy_2d.p{_to}i8.p{_from}i8"] = Replacement(
        f"copy_tile_{_way}",
        f"ptr (i64, i64, ptr addrspace({_to}), {_TILE}, ptr addrspace({_from}), {_TILE}, "
        "<2 x i64>, i32)",
        "size alignment to to.pitch to.step to.tile from from.pitch from.step from.tile "
        "offset mode",
        _copy_2d,
    )
