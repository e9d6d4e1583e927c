import itertools
import random

import numpy as np
import pytest

from bittrue.errors import ExecutionError, InputError
from bittrue.isa.launch import Buffer, Launch, Scalar
from bittrue.sim.air.instructions import BINARY, PREDICATES
from bittrue.sim.air.intrinsics import OVERLOADED
from bittrue.sim.run import load, run
from support.air import FIRST_BODY_LINE, air_module
from support.air_jit import ODD_WIDTHS, WIDTHS, Body, RandomProgram, corners, operations, run_on_cpu

X_AND_Y = (Buffer("x"), Buffer("y"))
CONSTANT_X = (("x", 2), ("y", 1))


def interpret(text, buffers, block=(1, 1, 1), grid=(1, 1, 1), args=X_AND_Y):
    return run(text, "air", Launch("k", grid, block, args), buffers).buffers["y"]


def both(body, buffers, block, blocks):
    """What the interpreter and LLVM's JIT leave in y."""
    text = air_module(body, CONSTANT_X)
    ours = interpret(text, buffers, (block, 1, 1), (blocks, 1, 1))
    return ours, run_on_cpu(text, buffers, block * blocks)["y"]


def test_the_jit_judges_every_operation():
    within_a_lane = [name for name in OVERLOADED if not name.startswith(("air.simd", "air.quad"))]
    assert {*BINARY, *PREDICATES, *within_a_lane} <= set(operations(32))


@pytest.mark.parametrize("bits", WIDTHS + ODD_WIDTHS)
def test_operations_match_the_jit(bits):
    rng, body, names = random.Random(bits), Body(), operations(bits)
    triples = list(itertools.product(corners(bits), repeat=3))
    triples += [[rng.getrandbits(bits) for _ in "abc"] for _ in range(200 + -len(triples) % 50)]
    # The bits above the width are noise, which must never show.
    x = [[(value | rng.getrandbits(64) << bits) % 2**64 for value in row] for row in triples]
    operands = []
    for n in range(3):
        address = body.emit(f"getelementptr [3 x i64], ptr addrspace(2) %x, i32 %gid, i32 {n}")
        operands.append(body.resize(body.emit(f"load i64, ptr addrspace(2) {address}"), 64, bits))
    for n, name in enumerate(names):
        result = body.resize(body.apply(name, bits, *operands), bits, 64)
        row = f"[{len(names)} x i64], ptr addrspace(1) %y, i32 %gid"
        address = body.emit(f"getelementptr {row}, i32 {n}")
        body.lines.append(f"store i64 {result}, ptr addrspace(1) {address}")
    buffers = {"x": np.array(x, np.uint64), "y": np.zeros((len(x), len(names)), np.uint64)}
    ours, theirs = both("\n".join([*body.lines, "ret void"]), buffers, 50, len(x) // 50)
    wrong = {names[column]: triples[row] for row, column in np.argwhere(ours != theirs)}
    assert not wrong


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_match_the_jit(seed):
    buffers = {
        "x": np.random.default_rng(seed).integers(0, 256, 256, np.uint8),
        "y": np.zeros((90, 8), np.uint64),
    }
    ours, theirs = both(RandomProgram(random.Random(seed)).text, buffers, 45, 2)
    assert len(set(theirs[:, 7])) > 45
    np.testing.assert_array_equal(ours, theirs)


def test_phis_swap_and_overwrite_their_own_branch_condition():
    body = """
entry:
  br label %loop
loop:
  %a = phi i32 [ 1, %entry ], [ %b, %loop ]
  %b = phi i32 [ 2, %entry ], [ %a, %loop ]
  %n = phi i32 [ 0, %entry ], [ %next, %loop ]
  %again = phi i1 [ true, %entry ], [ %more, %loop ]
  %next = add i32 %n, 1
  %more = icmp ult i32 %n, %gid
  br i1 %again, label %loop, label %done
done:
  %tens = mul i32 %n, 10
  %both = add i32 %tens, %a
  %p = getelementptr i32, ptr addrspace(1) %y, i32 %gid
  store i32 %both, ptr addrspace(1) %p
  ret void"""
    ours, theirs = both(body, {"x": np.zeros(1), "y": np.zeros(4, np.int32)}, 4, 1)
    assert ours.tolist() == theirs.tolist() == [12, 21, 32, 41]


@pytest.mark.parametrize("bits", [8, 16, 24, 32, 40, 48, 56, 64])
def test_unaligned_fields_of_any_size_match_the_jit(bits):
    record = f"{{ i8, [2 x <{{ i8, i{bits} }}>], i32 }}"
    body = f"""
  %end = getelementptr {record}, ptr addrspace(2) %x, i64 5
  %back = sub i32 -1, %gid
  %from = getelementptr {record}, ptr addrspace(2) %end, i32 %back, i32 1, i8 -1, i32 1
  %value = load i{bits}, ptr addrspace(2) %from, align 1
  %field = getelementptr {record}, ptr addrspace(1) %y, i32 %gid, i32 1, i1 0, i32 1
  %number = ptrtoint ptr addrspace(1) %field to i64
  %to = inttoptr i64 %number to ptr addrspace(1)
  store i{bits} %value, ptr addrspace(1) %to, align 1
  ret void"""
    buffers = {"x": np.arange(1, 161, dtype=np.uint8), "y": np.zeros(160, np.uint8)}
    ours, theirs = both(body, buffers, 4, 1)
    assert np.count_nonzero(theirs) == 4 * bits // 8
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [("s.i32.s.i8", "i8", -3), ("u.i32.s.i8", "i8", -3), ("s.i32.u.i8", "i8", 253)],
)
def test_a_conversion_extends_by_its_source(name, source, expected):
    body = f"%v = call i32 @air.convert.{name}({source} -3)\nstore i32 %v, ptr addrspace(1) %y"
    buffers = {"x": np.zeros(1), "y": np.zeros(1, np.int32)}
    assert interpret(air_module(body + "\nret void"), buffers).tolist() == [expected]


GRID, BLOCK = (2, 3, 4), (5, 7, 2)
POSITION = np.moveaxis(np.indices(np.multiply(GRID, BLOCK)), 0, -1)
INDEX = (POSITION % BLOCK @ [1, BLOCK[0], BLOCK[0] * BLOCK[1]])[..., None]
VECTOR_BUILTINS = {
    "thread_position_in_grid": POSITION,
    "thread_position_in_threadgroup": POSITION % BLOCK,
    "threadgroup_position_in_grid": POSITION // BLOCK,
    "threads_per_threadgroup": BLOCK,
    "threadgroups_per_grid": GRID,
    "threads_per_grid": (10, 21, 8),
}
SCALAR_BUILTINS = {
    "thread_index_in_threadgroup": INDEX,
    "thread_index_in_simdgroup": INDEX % 32,
    "simdgroup_index_in_threadgroup": INDEX // 32,
    "simdgroups_per_threadgroup": 3,
    "threads_per_simdgroup": 32,
}


@pytest.mark.parametrize("element", ["i16", "i32"])
@pytest.mark.parametrize(
    ("name", "count"),
    [*itertools.product(VECTOR_BUILTINS, [1, 2, 3]), *itertools.product(SCALAR_BUILTINS, [1])],
)
def test_builtin_arguments(name, count, element):
    kind = element if count == 1 else f"<{count} x {element}>"
    lines = [f"%at{axis} = extractelement <3 x i32> %at, i32 {axis}" for axis in range(3)]
    for n in range(count):
        array = f"[21 x [8 x [{count} x {element}]]], ptr addrspace(1) %y"
        lines += [
            f"%c{n} = "
            + (f"extractelement {kind} %v, i8 {n}" if count > 1 else f"freeze {kind} %v"),
            f"%p{n} = getelementptr {array}, i32 %at0, i32 %at1, i32 %at2, i32 {n}",
            f"store {element} %c{n}, ptr addrspace(1) %p{n}",
        ]
    builtins = [("<3 x i32>", "at", "thread_position_in_grid"), (kind, "v", name)]
    text = air_module("\n".join([*lines, "ret void"]), builtins=builtins)
    buffers = {"x": np.zeros(1), "y": np.full((10, 21, 8, count), -1, f"int{element[1:]}")}
    expected = np.broadcast_to((VECTOR_BUILTINS | SCALAR_BUILTINS)[name], POSITION.shape)
    np.testing.assert_array_equal(interpret(text, buffers, BLOCK, GRID), expected[..., :count])


COPY = air_module(
    "%v = load i32, ptr addrspace(2) %x\nstore i32 %v, ptr addrspace(1) %y\nret void", CONSTANT_X
)


def test_arguments_go_by_binding_and_a_scalar_is_a_constant_buffer():
    text = COPY.replace('index", i32 0', 'index", i32 2')
    args = (Scalar("i32", 1), Buffer("y"), Scalar("i32", -7))
    assert interpret(text, {"y": np.zeros(1, np.int32)}, args=args).tolist() == [-7]


@pytest.mark.parametrize(
    ("text", "args", "message"),
    [
        (COPY, X_AND_Y[:1], "k takes 2 arguments.*gives 1"),
        (COPY, X_AND_Y * 2, "k takes 2 arguments.*gives 4"),
        (COPY, (Buffer("x"), Scalar("i32", 3)), "line 14: %y .* can be written.*the i32 3"),
        (air_module("ret void", [("x", 3), ("y", 3)]), (), "line 12: .*%y is a second"),
        (
            COPY.replace("!4}}", '!4}, !{!"air.max_work_group_size", i32 63}}'),
            X_AND_Y,
            "allows 63 threads in a block, but the launch has 64",
        ),
    ],
    ids=["few", "many", "scalar", "threadgroup", "threads"],
)
def test_a_launch_that_does_not_fit(text, args, message):
    with pytest.raises(InputError, match=message):
        load(text, "air", Launch("k", (1, 1, 1), (64, 1, 1), args))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("%v = call i32 @air.mul_high.s.i32(i32 1, i32 2)", "intrinsic 'air.mul_high.s.i32'"),
        ("%v = call i32 @air.min.i32(i32 1, i32 2)", "intrinsic 'air.min.i32'"),
        ("%v = call i24 @air.min.s.i24(i24 1, i24 2)", "intrinsic 'air.min.s.i24'"),
        ("%v = call i8 @llvm.bswap.i8(i8 1)", "intrinsic 'llvm.bswap.i8'"),
        (
            "%v = call i16 @air.min.s.i32(i16 1, i16 2)",
            r"is i32 \(i32, i32\), not i16 \(i16, i16\)",
        ),
        ("%v = call i32 @air.clamp.s.i32(i32 1, i32 2)", r"is i32 \(i32, i32, i32\), not"),
        ("%v = call i32 @llvm.ctlz.i32(i32 1)", r"is i32 \(i32, i1\), not i32 \(i32\)"),
        ("call void @air.wg.barrier(i32 2)", r"is void \(i32, i32\), not void \(i32\)"),
        ("%v = call i32 @air.simd_sum.i32(i32 1)", "intrinsic 'air.simd_sum.i32'"),
        ("%v = call i32 @air.fma.i32(i32 1, i32 1, i32 1)", "intrinsic 'air.fma.i32'"),
        ("%v = call float @air.min.s.f32(float 1.0, float 1.0)", "intrinsic 'air.min.s.f32'"),
        ("%v = call float @air.convert.s.f32.s.i8(i8 1)", "intrinsic 'air.convert.s.f32.s.i8'"),
        ("%v = load <8 x i1>, ptr addrspace(1) %x", "type <8 x i1> in memory"),
        ("%v = load [9999999999 x {}], ptr addrspace(1) %x", "more than 4096 numbers"),
        ("%v = alloca i8, i32 %gid", "the size of an alloca must be a constant"),
        ("call void @k(ptr addrspace(1) %x, ptr addrspace(1) %y, i32 0)", "'k' is recursive"),
        ("store i8 0, ptr addrspace(2) null", r"store to address space 2 \(constant\)"),
    ],
)
def test_what_is_unsupported_is_named_with_its_line(statement, message):
    with pytest.raises(InputError, match=f"line {FIRST_BODY_LINE} .*{message}"):
        interpret(air_module(statement + "\nret void"), {})


def test_a_store_to_a_buffer_marked_read():
    body = "%p = getelementptr i8, ptr addrspace(1) %y, i32 1\nstore i8 0, ptr addrspace(1) %p"
    text = air_module(body + "\nret void").replace("air.read_write", "air.read")
    with pytest.raises(InputError, match=r"line 5 .*a store to %y, which .* air\.read"):
        interpret(text, {})


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("%v = load i32, ptr addrspace(1) %p, align 1", "lane 5 reads 4 bytes at offset 5 of"),
        ("store i16 0, ptr addrspace(1) %p, align 2", "lane 1 writes .* not aligned to 2"),
        ("store i24 0, ptr addrspace(1) %p, align 4", "lane 1 writes .* not aligned to 4"),
        ("call void @llvm.trap()", "lane 0 traps"),
        ("unreachable", "lane 0 traps"),
    ],
)
def test_a_fault_names_its_line_and_lane(statement, message):
    body = f"%p = getelementptr i8, ptr addrspace(1) %x, i32 %gid\n{statement}\nret void"
    with pytest.raises(ExecutionError, match=f"line {FIRST_BODY_LINE + 1} .*{message}"):
        interpret(air_module(body), {"x": np.zeros(8, np.uint8), "y": np.zeros(1)}, (6, 1, 1))
