"""The records that Python and the native loop share. Each enum numbers one record's words."""

from enum import IntEnum, auto

from bittrue.sim.microcode.microops import LANES

REGION_SHIFT, REGION_BITS = 40, 20  # where an address numbers its region of memory
SHARED_REGION, LOCAL_REGION = 1, 2
CONSTANT_TAG = 1 << (REGION_SHIFT + REGION_BITS)  # set in the addresses of constant data
BARRIERS = 16
MAX_COPIES = 1 << 18  # asynchronous stores that a block may have in flight
STEP_BITS = 22
LOG_BATCH = 4096

# A lane that cannot run has one of these in its program counter, which sorts it last.
YIELDED, MEETING, SYNCING, AT_BARRIER = (1 << bit for bit in range(59, 63))

# An origin says where undefined bits came from: the step that first read them, plus one, above a
# register's row or, with FROM_MEMORY, the region's number and an offset.
FROM_MEMORY, ORIGIN_STEP, ORIGIN_REGION = 1 << 63, 32, 24


class Stop(IntEnum):
    """Why the native loop returned."""

    DONE = auto()
    PAUSED = auto()
    RUNAWAY = auto()
    BAD_ACCESS = auto()
    BAD_JUMP = auto()
    TRAP = auto()
    REPORT = auto()
    UNDEFINED_DATA = auto()
    UNDEFINED_ADDRESS = auto()
    UNDEFINED_BRANCH = auto()
    RACE_WITH_READ = auto()
    RACE_WITH_WRITE = auto()
    PENDING_COPY = auto()
    TOO_MANY_COPIES = auto()
    BAD_BARRIER = auto()
    SPLIT_BARRIER = auto()
    SKIPPED_BARRIER = auto()
    STUCK_WAVES = auto()
    STUCK_LANES = auto()


class State(IntEnum):
    """What the native loop is given, and leaves behind to be resumed from."""

    CODE = 0
    ENTRIES = auto()  # for each step, the index of its first micro-op
    STEPS = auto()
    ROW_COUNT = auto()
    FIRST_TAGS = auto()  # for each row, the lanes in which it starts undefined
    SHADOW = auto()  # how far beyond a row its undefined bits lie
    REGIONS = auto()
    REGION_COUNT = auto()
    WAVE_TABLE = auto()  # the first WAVE_ROWS rows for each wave of a block
    WAVE_RECORDS = auto()
    BARRIER_RECORDS = auto()
    CLOCKS = auto()
    HISTORY = auto()  # for each byte of shared memory
    COPIES = auto()
    VISITS = auto()  # for each step
    WAVES = auto()
    INTERLEAVED = auto()  # whether each wave has rows of its own
    STRICT_BARRIERS = auto()
    BUDGET = auto()
    GRID_X = auto()
    GRID_Y = auto()
    END_BLOCK = auto()
    BLOCK = auto()
    WAVE = auto()
    LIVE = auto()  # masks of waves
    READY = auto()
    STARTED = auto()
    COUNT = auto()  # instructions executed
    OVERHEAD = auto()  # jumps and spinning, which count as work beside the instructions
    TURN_START = auto()
    TURN_END = auto()
    PAUSE_AT = auto()
    TIME = auto()
    BLOCK_TIME = auto()
    COPY_COUNT = auto()
    BUFFER_COPIES = auto()  # how many of the copies go to a buffer
    LAST_POLL = auto()
    POLLS = auto()  # how often running an ordered load has seen the same thing
    STOP_MICRO_OP = auto()
    STOP_LANE = auto()
    STOP_DETAIL = auto()  # an address, an origin, or what else the Stop calls for
    MESSAGE = auto()
    OTHER_STEP = auto()
    OTHER_WAVE = auto()
    TALLIES = auto()
    LOG = auto()
    LOG_COUNT = auto()
    TRACED_BLOCK = auto()
    TRACED_THREAD = auto()
    WATCHED = auto()
    WATCH_STEP = auto()  # plus one
    WATCH_BLOCK = auto()
    WATCH_THREAD = auto()


class Region(IntEnum):
    ADDRESS = 0
    HOST = auto()
    READABLE = auto()  # bytes
    WRITABLE = auto()
    STRIDE = auto()  # between the lanes' own copies
    SHADOW = auto()  # how far beyond the bytes their undefined bits lie, if they have any
    MARKS = auto()  # likewise a map of the bytes read, and as far again one of those written
    WRITTEN = auto()
    GAPS = auto()  # a map of the bytes between variables, if there are any
    LOADED = auto()  # the three arrays of a Footprint, if one is kept
    STORED = auto()
    STEPS = auto()


class Wave(IntEnum):
    ROWS = 0
    TAGS = auto()
    LOCAL = auto()
    WORK = auto()
    MOVED = auto()  # whether a lane has jumped since the wave last had none to run
    EXIT_STEP = auto()
    BARRIER = auto()  # these describe the barrier that its lanes are gathering at
    MICRO_OP = auto()
    THREADS = auto()
    VOTES = auto()


class Tag(IntEnum):
    """Beside each row. The low half of LANES marks the lanes with undefined bits.

    The high half marks those that have defined ones too, and only there is the shadow row valid.
    """

    LANES = 0
    ORIGIN = auto()


class Barrier(IntEnum):
    WAITING = 0  # a mask of waves
    ARRIVED = auto()  # how many
    THREADS = auto()
    VOTES = auto()
    VOTERS = auto()
    FIRST_WAVE = auto()


class Clock(IntEnum):
    """Rows of vector clocks: lane w holds the latest time of wave w that is known to be past."""

    WAVES = 0
    BY_BARRIERS = LANES  # what each wave knows without counting atomics and fences
    BARRIER = 2 * LANES
    ORDERED = 2 * LANES + BARRIERS
    EXITED = auto()


class History(IntEnum):
    WRITE = 0
    WRITERS = auto()  # the waves that have stored the present value
    ORDERED_WRITE = auto()
    READ = auto()
    OTHER_READ = auto()  # the latest by any other wave


class Copy(IntEnum):
    ADDRESS = 0
    SIZE = auto()
    THREAD = auto()
    GROUP = auto()
    STEP = auto()


class Visit(IntEnum):
    """The first thread of a block to make a store that no barrier can follow."""

    BLOCK = 0  # plus one
    THREAD = auto()
    PASSED = auto()


class Tally(IntEnum):
    EXECUTIONS = 0
    LANES = auto()
    DIVERGENT = auto()
    SECTORS = auto()
    SHARED_ACCESSES = auto()
    BANK_CONFLICTS = auto()


class Logged(IntEnum):
    STEP = 0
    ROW = auto()  # 0 for the start of a step, with whether the lane is active as the value
    VALUE = auto()
    UNDEFINED = auto()
