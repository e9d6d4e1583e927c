import random

import pytest
from llvmlite import binding as llvm

from bittrue.errors import InputError
from bittrue.isa.air.parse import parse_kernel
from bittrue.isa.air.syntax import DATA_LAYOUT, Constant, Int, Local, Space, Vector
from support.air import FIRST_BODY_LINE, air_module, mutate

# Typed pointers, numbered values, attributes and attachments, as Apple's compiler writes them.
TYPED = f"""; a comment with add and "a quote
target datalayout = "{DATA_LAYOUT}"
target triple = "air64-apple-macosx13.0.0"
%struct.Pair = type {{ i8, [3 x i32] }}
define void @other() {{
  %add = add i32 1, 2
  ret void
}}
define void @k(%struct.Pair addrspace(1)* nocapture noundef "air-buffer-no-alias" %0,
               i32 addrspace(2)* readonly align 4 dereferenceable(4) %1, <3 x i16> %2) #0 {{
  %4 = extractelement <3 x i16> %2, i64 1  ; load
  %5 = load i32, i32 addrspace(2)* %1, align 4, !tbaa !9
  switch i16 %4, label %add [
    i16 0, label %"the end"
    i16 -1, label %add
  ]

add:
  %6 = phi i32 [ %5, %3 ], [ %5, %3 ], [ %7, %add ]
  %7 = add nuw nsw i32 %6, u0x10   %8 = tail call i32 @llvm.abs.i32(i32 noundef %7, i1 false) #0
  %9 = getelementptr inbounds %struct.Pair, %struct.Pair addrspace(1)* %0, i64 0, i32 1, i16 %4
  store i32 %8, i32 addrspace(1)* %9, align 4
  %10 = icmp slt i32 %8, -3
  br i1 %10, label %add, label %"the end", !llvm.loop !10
"the end":
  ret void
}}
declare i32 @llvm.abs.i32(i32, i1 immarg) #0
attributes #0 = {{ nounwind "frame-pointer"="all" }}
!llvm.module.flags = !{{!11}}
!air.kernel = !{{!0, !1}}
!air.version = !{{!2}}
!0 = !{{void ()* @other, !{{}}, !{{}}}}
!1 = !{{void (%struct.Pair addrspace(1)*, i32 addrspace(2)*, <3 x i16>)* @k, !3, !4, !8}}
!2 = !{{i32 2, i32 5, i32 0}}
!3 = !{{}}
!4 = !{{!5, !6, !7}}
!5 = !{{i32 0, !"air.buffer", !"air.location_index", i32 1, i32 1, !"air.read_write",
       !"air.address_space", i32 1, !"air.struct_type_info", !3, !"air.arg_type_size", i32 16}}
!6 = !{{i32 1, !"air.buffer", !"air.buffer_size", i32 4, !"air.location_index", i32 0, i32 1,
       !"air.read", !"air.address_space", i32 2, !"air.arg_name", !"n"}}
!7 = !{{i32 2, !"air.thread_position_in_grid", !"air.arg_type_name", !"ushort3"}}
!8 = !{{!"air.max_work_group_size", i32 64}}
!9 = !{{!3, !3, i64 0}}
!10 = distinct !{{!10}}
!11 = !{{i32 2, !"Debug Info Version", i32 3}}
"""


def instructions(kernel):
    return [
        instruction for block in kernel.functions["k"].blocks for instruction in block.instructions
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_instructions_know_their_line(newline):
    found = instructions(parse_kernel(TYPED.replace("\n", newline).replace("  ", "\t"), "k"))
    assert [(i.line, i.opcode) for i in found] == [
        (11, "extractelement"),
        (12, "load"),
        (13, "switch"),
        (19, "phi"),
        (20, "add"),
        (20, "call"),
        (21, "getelementptr"),
        (22, "store"),
        (23, "icmp"),
        (24, "br"),
        (26, "ret"),
    ]
    assert found[8].text == "%10 = icmp slt i32 %8, -3"


def test_records():
    kernel = parse_kernel(TYPED, "k")
    _, load, switch, phi, add, call, *_ = instructions(kernel)
    assert [block.label for block in kernel.functions["k"].blocks] == ["%3", "%add", '%"the end"']
    assert load.alignment == 4
    assert switch.labels == ("%add", '%"the end"', "%add")
    assert [case.value for case in switch.operands[1:]] == [0, 0xFFFF]
    assert phi.labels == ("%3", "%3", "%add")
    assert add.flags == ("nuw", "nsw")
    assert add.operands == (Local(Int(32), "%6"), Constant(Int(32), 16))
    assert (call.callee, call.operands[1]) == ("llvm.abs.i32", Constant(Int(1), 0))
    pairs, count, position = kernel.arguments
    assert (pairs.binding, pairs.space, pairs.writable) == (1, Space.DEVICE, True)
    assert (count.binding, count.space, count.writable) == (0, Space.CONSTANT, False)
    assert position.value.type == Vector(3, Int(16))
    assert kernel.max_threads == 64


@pytest.mark.parametrize(
    "kind",
    [
        *(f"i{bits}" for bits in (1, 8, 9, 17, 24, 33, 64)),
        "<3 x i8>",
        "<3 x float>",
        "<9 x i1>",
        "[5 x <3 x half>]",
        "{}",
        "{ i8, i64, i16 }",
        "<{ i8, i64, i16 }>",
        "{ i8, [0 x i32], { i16, <3 x i32> }, ptr addrspace(1), <{ i8, i32 }> }",
    ],
)
def test_layout_is_llvms(kind):
    body = f"%p = getelementptr {kind}, ptr addrspace(1) %x, i32 1\nret void"
    ours = instructions(parse_kernel(air_module(body), "k"))[0].indexed
    module = llvm.parse_assembly(f"@g = external global {kind}")
    theirs = module.get_global_variable("g").global_value_type
    layout = llvm.create_target_data(DATA_LAYOUT)
    assert (ours.size, ours.alignment) == (
        layout.get_abi_size(theirs),
        layout.get_abi_alignment(theirs),
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("icmp slt", "icmp slow", "line 23, column 14: expected icmp predicate"),
        ("i32 %6, u0x10", "i32 %6, %8", "line 20: LLVM's verifier.*does not dominate"),
        ("[ %5, %3 ], [ %5, %3 ]", "[ %5, %3 ]", "line 19: LLVM's verifier.*PHINode"),
        ("i16 -1, label", "i16 0, label", "line 1[35].*[dD]uplicate"),
        ("(i32, i1 immarg)", "(i32)", "line 20: the call of 'llvm.abs.i32' does not match"),
        ("air64-apple", "arm64-apple", "line 3: the target .* is not air64"),
        ("air64-apple", "air64_v28-apple", "line 35: AIR 2.5 contradicts"),
        ("-i64:64:64", "-i64:32:32", "line 2: the data layout is not AIR's"),
        ("!air.version", "!air.versions", "no !air.version"),
        ("!air.kernel", "!air.kernels", "no !air.kernel"),
        ("!{!0, !1}", "!{!0}", r"no kernel named 'k' \(it has other\)"),
        ("@k, !3, !4, !8", "@k, !4", "line 34: a kernel's node must be"),
        ("!{!5, !6, !7}", "!{!5, !6}", "line 34: the kernel has 3 arguments but 2"),
        ("!{!5, !6, !7}", "!{!6, !5, !7}", "line 40: argument 0's node must open with i32 0"),
        ("!{!5, !6, !7}", "!{!5, null, !7}", "line 34: this metadata must list only nodes"),
        ("position_in_grid", "position_in_gird", "line 42: .*'air.thread_position_in_gird'"),
        ("position_in_grid", "index_in_simdgroup", "line 42: .* i16 or i32, not <3 x i16>"),
        ('space", i32 2', 'space", i32 1', "line 40: air.address_space is 1, but %1 is"),
        ('index", i32 1', 'index", i32 0', "line 40: two arguments have buffer binding 0"),
        ('index", i32 1', 'index", i32 31', "line 38: a buffer's binding is 0 to 30"),
        ('index", i32 1, i32 1', 'index", i32 1', "line 38: air.location_index takes an i32 and"),
        ('!"air.location_index", i32 1, i32 1, ', "", "line 38: .* no air.location_index"),
        ('"air.read"', '"air.write"', "line 40: a constant buffer cannot be air.write"),
        ('!"air.read", ', "", "line 40: a buffer needs exactly one of"),
        ("air.buffer_size", "air.buffer_sise", "line 40: unexpected key 'air.buffer_sise'"),
        ("max_work_group", "min_work_group", "line 43: unsupported kernel attribute"),
    ],
)
def test_a_broken_rule_is_named_with_its_line(old, new, message):
    assert old in TYPED
    with pytest.raises(InputError, match=message):
        parse_kernel(TYPED.replace(old, new), "k")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("fence seq_cst", "instruction 'fence'"),
        ("%a = load atomic i32, ptr addrspace(1) %x monotonic, align 4", "flag 'atomic'"),
        ("%a = load double, ptr addrspace(1) %x", "type 'double'"),
        ("%a = load i8, ptr @k", "address of the function 'k'"),
        ("%a = add i128 1, 2", "i128 is not supported"),
        ("call void @k()", "call of 'k' does not match"),
        ("call void %x()", "indirect|expected"),
        ("call void @llvm.read(metadata i32 0)", "'metadata' is not supported"),
        ("%a = add i32 1, 2 \0", r"unexpected character '\\x00'"),
        ("%é = add i32 1, 2", "unexpected character"),
        ('%a = add i32 1, %"\\FF"', "undefined value"),
        ("%a = freeze " + "[1 x " * 50000, "nest more than 64 deep"),
        ("%a = freeze <4000000000 x i8> splat (i8 1)", "over 1024 elements"),
        ("%a = add i32 1, " + "9" * 5000, "over 24 digits"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_what_is_unsupported_is_named_with_its_line(statement, message):
    with pytest.raises(InputError, match=f"line {FIRST_BODY_LINE}\\b.*({message})"):
        parse_kernel(air_module(statement + "\nret void"), "k")


@pytest.mark.parametrize("text", ["", "; nothing\n", "define", "\ud800", "BC\xc0\xde"], ids=ascii)
def test_text_that_is_no_module(text):
    with pytest.raises(InputError, match="line 1"):
        parse_kernel(text, "k")


def test_a_long_chain_of_metadata_is_refused():
    chain = "\n".join(f"!{n} = !{{!{n + 1}}}" for n in range(100, 6000))
    with pytest.raises(InputError, match="over 5000 types and metadata nodes"):
        parse_kernel(air_module("ret void", extra=chain), "k")


def test_the_longest_chains_allowed_do_not_overflow_the_stack():
    nodes = [f"!{n} = !{{!{n + 1}}}" for n in range(100, 5000)]
    extra = "\n".join([*nodes, "!5000 = !{}", "!chain = !{!100}"])
    assert parse_kernel(air_module("ret void", extra=extra), "k").name == "k"
    types = "%t0 = type { i8 } " + " ".join(f"%t{n + 1} = type {{ %t{n} }}" for n in range(4900))
    text = air_module("%p = getelementptr %t4900, ptr addrspace(1) %x, i32 1\nret void")
    with pytest.raises(InputError, match="line 4: types nest more than 64 deep"):
        parse_kernel(text.replace("define", types + " define"), "k")


def test_llvm_does_not_interpret_its_reserved_names():
    """LLVM would rewrite this old form of memcpy, taking its alignment for a constant."""
    body = "call void @llvm.memcpy.p0.p0.i32(ptr null, ptr null, i32 1, i32 %gid, i1 0)\nret void"
    call, _ = instructions(parse_kernel(air_module(body), "k"))
    assert (call.callee, len(call.operands)) == ("llvm.memcpy.p0.p0.i32", 5)


def test_mutated_text_is_read_or_refused():
    rng = random.Random(1)
    refused = 0
    for _ in range(400):
        try:
            parse_kernel(mutate(TYPED, rng), "k")
        except InputError:
            refused += 1
    assert 100 < refused < 380
