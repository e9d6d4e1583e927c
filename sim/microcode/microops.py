"""The contract between Python and the native loop: micro-ops and fixed rows.

A row is one 64-bit word in each of a wave's 32 lanes. Registers, constants and an instruction's
intermediate values are all rows. A micro-op reads up to three rows and writes at most one.
"""

from enum import IntEnum, IntFlag, auto
from typing import NamedTuple

LANES = 32
ALL_LANES = (1 << LANES) - 1
EXITED = (1 << 64) - 1  # the program counter of a lane that has finished
JUNK = 0xCDCD_CDCD_CDCD_CDCD  # what a register holds until it is written


class Op(IntEnum):
    """Their meanings are in native/alu.py and, from BEGIN on, in the rest of native/."""

    MOVE = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    DIV_SIGNED = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    SHIFT_RIGHT_SIGNED = auto()
    EQUAL = auto()
    UNEQUAL = auto()
    LESS = auto()
    LESS_SIGNED = auto()
    SELECT = auto()
    BLEND = auto()
    DOT_UNSIGNED = auto()
    DOT_MIXED = auto()  # the bytes of a are signed, and those of b are not
    DOT_SIGNED = auto()
    POPCOUNT = auto()
    LEADING_ZEROS = auto()
    REVERSE_BITS = auto()
    FLOAT_ADD = auto()
    FLOAT_MUL = auto()
    FLOAT_DIV = auto()
    FLOAT_FMA = auto()
    FLOAT_EQUAL = auto()
    FLOAT_LESS = auto()
    FLOAT_SQRT = auto()
    FLOAT_TO_DOUBLE = auto()
    DOUBLE_ADD = auto()
    DOUBLE_MUL = auto()
    DOUBLE_DIV = auto()
    DOUBLE_FMA = auto()
    DOUBLE_SQRT = auto()
    DOUBLE_EQUAL = auto()
    DOUBLE_LESS = auto()
    DOUBLE_NEAREST = auto()
    DOUBLE_FLOOR = auto()
    DOUBLE_TRUNCATE = auto()
    DOUBLE_TO_FLOAT = auto()
    DOUBLE_TO_UNSIGNED = auto()
    DOUBLE_FROM_SIGNED = auto()
    SET_ROUNDING = auto()

    BEGIN = auto()
    DEFINED = auto()
    UNDEFINED_IF = auto()
    BALLOT = auto()
    READ_LANE = auto()
    TRANSPOSE = auto()
    TILE_PRODUCT = auto()
    GUARD = auto()
    ITERATION = auto()
    START_ASYNC = auto()
    LOAD = auto()
    STORE = auto()
    FIRST_LANE = auto()
    NEXT_LANE = auto()
    FENCE = auto()
    ORDER_LANES = auto()
    SIGNAL_BARRIER = auto()
    WAIT_COPIES = auto()
    REPEAT = auto()
    ENLIST = auto()
    END_REPEAT = auto()
    FINISH_ASYNC = auto()
    FENCE_PROXY = auto()
    ARRIVE_ON = auto()
    TEST_PHASE = auto()
    MEET = auto()
    TRAP = auto()
    REPORT = auto()
    BRANCH = auto()
    SYNC_LANES = auto()
    BARRIER = auto()
    COUNT_STEP = auto()
    COUNT_BRANCH = auto()
    COUNT_ACCESS = auto()
    LOG = auto()
    WATCH = auto()


ACCESSES = (Op.LOAD, Op.STORE)
DOTS = (Op.DOT_UNSIGNED, Op.DOT_MIXED, Op.DOT_SIGNED)  # by how many factors are signed


def has_result(op: int) -> bool:
    return op <= Op.LOAD and op not in (Op.BEGIN, Op.GUARD)


class Flag(IntFlag):
    # Of an access:
    STRONG = auto()  # it does not race with another strong access that is within its scope
    NARROW = auto()  # its scope, or a fence's, is the block and not the device
    UPDATE = auto()  # it is one half of an atomic read-modify-write
    VOLATILE = auto()  # it bypasses the caches, so it needs no acquire
    UNMARKED = auto()  # the ISA spells it the same whether it is plain, volatile or atomic
    TESTED = auto()  # the kernel decides what to do from the value that it reads
    IF_UNIFORM = auto()  # in shared memory, it is strong only if all lanes read one address
    COPY = auto()  # it is in flight until its group is waited for
    ASYNC = auto()  # it belongs to its wave's present asynchronous operation
    ASYNC_PROXY = auto()  # it sees only the ordinary stores that a proxy fence has followed
    MAP_PROXY = auto()  # likewise, as a tensor map is read
    OPAQUE = auto()  # though it is strong, its value carries no releases
    TAIL = auto()  # no barrier can follow it
    MERGED = auto()  # and waves that returned early may come to it too
    WAVE_SUM = auto()  # it stores a sum that half of the lanes may have rounded differently
    FOLLOWS = auto()  # it is not the first store of its step
    UPPER = auto()  # it is for lanes 32 to 63 of a wave, and the site before is for the others
    FLOAT = auto()  # it stores a float, of which no part is padding
    INCREMENT = auto()  # it stores a sum with what its thread loaded from that address
    # Of a barrier, among waves or lanes:
    WAIT = auto()
    ALIGNED = auto()  # the lanes of a wave must all come to this instruction
    BLOCK_ALIGNED = auto()  # and so must the other waves
    SKIPS_SHARED = auto()  # it does not order writes to shared memory
    SKIPS_BUFFERS = auto()
    UNORDERED = auto()  # it is a hidden one, which makes waves wait but orders nothing
    # Of a fence:
    ACQUIRE = auto()  # an atomic has it too, if such a fence comes next
    RELEASE = auto()
    CUMULATIVE = auto()  # its release also passes on what the wave has seen, but not yet acquired
    # Of a branch:
    DISPATCH = auto()  # it is one case of a computed jump, such as a return
    BYPASS_IF_TAKEN = auto()  # one way goes round a barrier, to where another may follow
    BYPASS_UNLESS_TAKEN = auto()  # a barrier has it too, for the lanes that its guard stops
    # Of a ballot:
    EVERY_LANE = auto()  # it counts the lanes that are at other steps too
    # Of a guard:
    MAY_SKIP = auto()  # the rest of its step does nothing if no lane is active


SKIPS_MEMORY = Flag.SKIPS_SHARED | Flag.SKIPS_BUFFERS


class MicroOp(NamedTuple):
    op: int
    dst: int = 0
    a: int = 0
    b: int = 0
    c: int = 0
    keep: int = 0  # the result is cut to these bits,
    sign: int = 0  # extended from this one,
    force: int = 0  # and written in these lanes as well as the active ones
    size: int = 0  # bytes accessed; for BEGIN, how many of the listing's instructions start here
    align: int = 0  # for TILE_PRODUCT, its `TileFormat`s
    step: int = 0  # index of the step (one emitted definition) that it belongs to
    width: int = 0  # a mask of the source bits that count; for an access, its site
    flags: int = 0
    segment: int = 0  # the host address of an optimised segment that starts here, if any


def sources(op: MicroOp) -> tuple[int, ...]:
    """The rows that a micro-op may read. Those that it has no use for are mostly constants."""
    return (op.a,) if op.op == Op.MOVE else (op.a, op.b, op.c)


def column(field: str) -> int:
    return MicroOp._fields.index(field)


class Row(IntEnum):
    """The first rows of a wave. Registers follow them; constants have negative indices."""

    THREAD_X = 0
    THREAD_Y = auto()
    THREAD_Z = auto()
    LANE = auto()
    WAVE = auto()
    PRESENT = auto()
    PC = auto()
    BLOCK_X = auto()
    BLOCK_Y = auto()
    BLOCK_Z = auto()
    STALLED_PC = auto()  # PC when the wave last had no lane to run
    VOTES = auto()
    VOTERS = auto()
    COPY_GROUP = auto()
    MEMBERS = auto()  # the mask that a lane waits for, below the kind of instruction that waits
    ACQUIRED = auto()  # the node that holds what a lane has acquired
    PASSED = auto()  # how many barriers of the whole block, above the step of the last one
    BYPASSED = auto()  # how many it has gone round since then


WAVE_ROWS = Row.PC + 1  # this many rows start the same in every block
