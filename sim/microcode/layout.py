"""The records that Python and the native loop share. Each enum numbers one record's words."""

from enum import IntEnum, auto

from bittrue.sim.microcode.microops import Op

REGION_SHIFT, REGION_BITS = 40, 20  # where an address numbers its region of memory
SHARED_REGION, LOCAL_REGION = 1, 2
CONSTANT_TAG = 1 << (REGION_SHIFT + REGION_BITS)  # set in the addresses of constant data
# In a launch with clusters, the next regions are the shared memory of each rank. An offset into one
# of them has a mark and the rank in its top byte.
FIRST_PEER, PEER_MARK, RANK_SHIFT = 3, 0x80, 24
CLUSTER_BARRIERS = "the cluster's barrier"  # the name of the region that holds them
BARRIERS, HIDDEN_BARRIERS = 16, 8  # a listing can name the first; each warpgroup has another
MAX_COPIES = 1 << 18  # asynchronous accesses that a block may have in flight
STEP_BITS = 22
LOG_BATCH = 4096
WORD_GRAIN = 2  # a history starts with a cell for every four bytes
SCRATCH_ROWS = 32  # after a wave's registers, for the intermediate values of a segment

# A lane that cannot run has one of these in its program counter, which sorts it last.
YIELDED, MEETING, SYNCING, AT_BARRIER = (1 << bit for bit in range(59, 63))

# An origin says where undefined bits came from: the step that first read them, plus one, above a
# register's row or, with FROM_MEMORY, the region's number and an offset.
# With FROM_MESSAGE, that step made them, and the number of a message says how.
FROM_MEMORY, FROM_MESSAGE, ORIGIN_STEP, ORIGIN_REGION = 1 << 63, 1 << 62, 32, 24

# An event is one thread's access, in a word. From the lowest bit: the thread's number in its block,
# a mark, whether the value was tested, a `Strength`, the site (which step it was) and the time.
THREAD_MASK, WAVE_MASK, TESTED_EVENT = 0x3FF, 0x3E0, 1 << 11
IN_FLIGHT = MANY_WAVES = 1 << 10  # the mark: the second meaning is that in Plane.REPEAT
STRENGTH_SHIFT, SITE_SHIFT, TIME_SHIFT = 12, 14, 32
MAX_SITES, MAX_TIME = 1 << (TIME_SHIFT - SITE_SHIFT), (1 << (64 - TIME_SHIFT)) - 1024
SITE_MASK = MAX_SITES - 1 << SITE_SHIFT
SPAN_SHIFT = 4  # time is given to blocks in spans of 16 ticks, so a time tells the block
# An asynchronous operation's span has this bit in place of a block, then its block above a name.
ASYNC_BLOCK, ASYNC_NAME_BITS = 1 << 63, 32
BUCKETS = 1 << 12  # in the index of a search among nodes
ORDER_WINDOW = 64  # a seed shuffles the blocks in groups of this many
ALWAYS = 1 << 62  # as a region's CREDIT


class Stop(IntEnum):
    """Why the native loop returned."""

    DONE = auto()
    PAUSED = auto()
    WAITING = auto()  # for another block, it seems
    UNRECORDED = auto()  # a store to a buffer whose loads were not all recorded
    NO_MEMORY = auto()
    NO_TIME = auto()
    RUNAWAY = auto()
    BAD_ACCESS = auto()
    BAD_JUMP = auto()
    TRAP = auto()
    REPORT = auto()
    COPIED_JUNK = auto()
    UNDEFINED_DATA = auto()
    UNDEFINED_ADDRESS = auto()
    UNDEFINED_BRANCH = auto()
    RACE_WITH_READ = auto()
    RACE_WITH_WRITE = auto()
    LOST_UPDATE = auto()
    TOO_MANY_COPIES = auto()
    UNFENCED = auto()  # an access through a proxy that has not seen an ordinary store
    BAD_BARRIER = auto()
    SPLIT_BARRIER = auto()
    SKIPPED_BARRIER = auto()
    BYPASSED_BARRIER = auto()
    STUCK_WAVES = auto()
    STUCK_LANES = auto()


RACES = (Stop.RACE_WITH_READ, Stop.RACE_WITH_WRITE)
UNDEFINED = (Stop.UNDEFINED_DATA, Stop.UNDEFINED_ADDRESS, Stop.UNDEFINED_BRANCH, Stop.COPIED_JUNK)


class Tolerance(IntEnum):
    """Which uses of undefined bits let the run go on."""

    NONE = 0
    COMPUTED = auto()  # all but copying them to a buffer as they are
    ALL = auto()


class Queue(IntEnum):
    """The top two bits of an asynchronous operation's name: the kind of group that it joins."""

    NONE = 0  # it signals an mbarrier
    PRODUCTS = auto()
    BULK_LOADS = auto()
    BULK_STORES = auto()


class Proxy(IntEnum):
    """The paths to memory that see ordinary stores only after a fence."""

    ASYNC_SHARED = 0
    ASYNC_GLOBAL = auto()
    TENSOR_MAP = auto()


class Apart(IntEnum):
    """What two threads are different ones of, at the widest."""

    NOT = 0
    LANES = auto()
    WAVES = auto()
    BLOCKS = auto()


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
    HELD = auto()  # for each wave, then each barrier, then the waves that have exited
    CLOCKS = auto()  # a row for each `Clock` of each wave, then of each barrier
    FLOORS = auto()  # the least time in each wave's clocks, or less
    LANE_CLOCKS = auto()  # a row for each thread
    REACHES = auto()  # for each site of each wave
    VISITS = auto()  # likewise
    COPIES = auto()
    NOTES = auto()
    REWRITES = auto()  # for each site, a load of what threads then stored there alike
    HEAT = auto()  # for each step, how often whole waves have run it without a segment,
    HOT = auto()  # up to this limit
    WAVES = auto()
    INTERLEAVED = auto()  # whether each wave has rows of its own
    STRICT_BARRIERS = auto()
    LOCKSTEP = auto()  # these three are the `MemoryModel`
    IMPLICIT_ACQUIRE = auto()
    IMPLICIT_RELEASE = auto()
    POLLS = auto()  # whether the kernel has loads that could wait for another thread
    HANDS_OVER = auto()  # whether fences matter to it
    UNMARKED_FLAGS = auto()  # whether it polls with unmarked loads
    GRACE = auto()  # how long a wave runs on after it has set a flag
    BUDGET = auto()  # a wave is stopped once it has done this much work,
    PATIENCE = auto()  # and its block this much since reaching new addresses
    SEED = auto()
    DEAD_LOADS = auto()  # if any: for each site and wave, the lanes taken not to use their value
    IGNORED = auto()  # the `Apart` up to which threads may race
    TOLERANCE = auto()
    JUNK = auto()  # what is undefined holds this,
    JUNK_STRIDE = auto()  # plus a multiple of this that differs from place to place
    BLOCKS = auto()
    GRID_X = auto()
    GRID_Y = auto()
    END_BLOCK = auto()
    CHOSEN_BLOCK = auto()  # plus one: with clusters, Python says which block is next
    ISSUER = auto()  # plus one: the lane that the active ones are acting for
    PAUSE_BEFORE = auto()  # if any: the loop returns once before it starts this block
    MAY_WAIT = auto()  # whether there is another block to run in the meantime
    ALONE_UNTIL = auto()  # the block does not give way while CHANGES is below this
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
    TURNS = auto()
    SLOWNESS = auto()  # what atomics and barriers take beyond the work that they count as
    LAST_REACH = auto()  # the sum of the two when a wave last reached a new address
    SPUN = auto()  # the waves that have been found spinning since memory last changed,
    SPINS = auto()  # and how often
    LEAST_SPINS = auto()  # before the block gives way
    POLLS_BUFFER = auto()  # whether it has polled what another block could change
    YIELDING = auto()
    SPLIT_BARRIERS = auto()  # whether its waves signal a barrier before they wait for it
    BLOCK_TIME = auto()  # when the block started
    RESUME_TIME = auto()  # when it last took over from another
    COPY_ROOM = auto()
    COPY_COUNT = auto()
    COPY_LANES = auto()  # of all those copies together
    LAST_SHARED_READ = auto()  # the latest time in the block's history of shared memory
    LAST_SHARED_WRITE = auto()
    BLOCK_START = auto()  # COUNT when the block started
    COARSEN = auto()  # whether the next block's shared history should go back to whole words
    RELEASER = auto()  # who made the last release, while nothing else refers to its nodes;
    RELEASE_FIRST = auto()  # NODE_COUNT before it and after;
    RELEASE_LAST = auto()
    RELEASED_IN_BLOCK = auto()  # and what its wave had released until then
    RELEASED = auto()
    LEAVER = (
        auto()
    )  # of the threads that exited since the last barrier, the most bypasses plus one,
    STAYERS = auto()  # above that thread's number; and the most of those that wait at the next
    STOP_MICRO_OP = auto()
    STOP_LANES = auto()
    STOP_DETAIL = auto()  # an address, an origin, or what else the Stop calls for
    MESSAGE = auto()
    OTHER_STEP = auto()
    OTHER_WAVE = auto()
    EVENT = auto()  # the two of a race
    OTHER_EVENT = auto()
    TALLIES = auto()
    LOG = auto()
    TRACED_BLOCK = auto()
    TRACED_THREAD = auto()
    WATCHED = auto()
    # From here on, the words belong to the launch, and pass from one resident block to the next.
    NEXT_BLOCK = auto()  # how many have been started
    CHANGES = auto()  # how many stores have changed memory
    JUNK_FROM_END = auto()  # the first block that has used undefined bits, counted from the end,
    JUNK_END = auto()  # and the last, plus one
    TIME = auto()
    SPANS = auto()  # the block that each span of time was given to
    SPAN_ROOM = auto()
    SHARED_FENCED = auto()  # when each `Proxy` was last fenced
    GLOBAL_FENCED = auto()
    MAP_FENCED = auto()
    NODES = auto()
    NODE_ROOM = auto()
    NODE_COUNT = auto()  # node 0 is not counted: it stands for knowing nothing
    SEARCH = auto()  # a number for the present search among nodes,
    SEARCH_ROOT = auto()  # the nodes that it started from,
    SEARCH_OBSERVED = auto()
    SEARCH_TIME = auto()  # the time that it has gone back to,
    SEARCH_LEFT = auto()  # a list of the older nodes that it has met,
    SEARCH_INDEX = auto()  # the lists of those that it has visited,
    SEARCH_HIT = auto()  # and the one that last gave an answer
    LOG_COUNT = auto()
    WATCH_STEP = auto()  # plus one
    WATCH_BLOCK = auto()
    WATCH_THREAD = auto()


class Note(IntEnum):
    """What a run has accepted without being sure. All cores share these, and only ever set them."""

    EARLY_EXIT = 0  # a barrier did without threads that had exited
    PADDING = auto()


class Region(IntEnum):
    ADDRESS = 0
    HOST = auto()
    READABLE = auto()  # bytes
    WRITABLE = auto()
    STRIDE = auto()  # between the lanes' own copies
    SHADOW = auto()  # how far beyond the bytes their undefined bits lie, if they have any
    WRITTEN = auto()
    GAPS = auto()  # a map of the bytes between variables, if there are any
    LOADED = auto()  # the three arrays of a Footprint, if one is kept
    STORED = auto()
    STEPS = auto()
    CREDIT = auto()  # how many more loads are recorded, unless a store comes
    UNRECORDED = auto()  # whether a load came after that
    LOW = auto()  # the range of offsets that have a history of cells
    END = auto()
    LINE_STRIDE = auto()  # the shape of the lines outside it, once there are any
    LINE_SIZE = auto()
    LINE_PHASE = auto()
    GRAIN = auto()  # a cell of history stands for 2 ** GRAIN bytes
    HISTORY = auto()  # the address of its row of the table of planes


class Plane(IntEnum):
    """A region's history: the addresses of arrays with a word for each cell, or 0 until needed.

    The last four have a word for each line instead. All but two hold events.
    """

    WRITE = 0  # the last plain store that changed the value
    REPEAT = auto()  # the last since then that did not
    STRONG = auto()  # the last strong store since then,
    OTHER_STRONG = auto()  # and the earlier one that is likeliest to race
    READ = auto()
    OTHER_READ = auto()
    RELEASED = auto()  # two nodes: what the value carries to its block, below that to any block
    LINE_WRITE = auto()
    LINE_REPEATS = auto()  # the lanes in which that store changed nothing
    LINE_READ = auto()
    LINE_OTHER_READ = auto()


class Strength(IntEnum):
    PLAIN = 0
    UNMARKED = auto()  # a store that may have been atomic in the source
    BLOCK = auto()
    DEVICE = auto()


class Node(IntEnum):
    """Knowledge of the past: that of two older nodes, and what some threads did up to a time."""

    LEFT = 0
    RIGHT = auto()
    MADE = auto()  # when
    BLOCK = auto()
    THREADS = auto()  # a mask of waves above a mask of lanes
    TIME = auto()
    SEARCH = auto()  # the last to have met it
    NEXT = auto()  # in one of that search's lists


class Held(IntEnum):
    """The nodes that a wave holds, and that a barrier gathers from its waves."""

    ACQUIRED = 0  # a wave has this one for each lane, in a row
    OBSERVED_IN_BLOCK = auto()  # carried by values that it has read, and not yet acquired
    OBSERVED = auto()
    RELEASED_IN_BLOCK = auto()  # what its strong stores will carry
    RELEASED = auto()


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
    POLL = auto()  # a hash of what it has polled since it last jumped back,
    MARKED_POLL = auto()  # that of an earlier iteration,
    POLLS = auto()  # how many since have had the same,
    ITERATIONS = auto()  # and how many have polled since it was last found spinning
    SIGNAL_TIME = auto()  # when it last signalled a barrier
    LANE_TIME = auto()  # when some of its lanes last synchronised without the rest
    ASYNC_TIME = auto()  # of its present asynchronous operation's loads; its stores' is a span on
    AWAITED = auto()  # the address of the mbarrier whose phase it last found unfinished
    STORING = auto()  # whether it has stored to a buffer since it last released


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
    """Vector clocks: lane w holds the time up to which wave w's accesses of a kind are past."""

    READS = 0
    SHARED_WRITES = auto()
    BUFFER_WRITES = auto()


class Copy(IntEnum):
    """An asynchronous access. A row of its offsets and a row of its groups follow."""

    REGION = 0
    SIZE = auto()
    EVENT = auto()
    LANES = auto()  # those that are still in flight
    READS = auto()


class Reach(IntEnum):
    """The range of addresses that a wave has accessed at one site."""

    BLOCK = 0  # plus one
    LOW = auto()
    HIGH = auto()


class Visit(IntEnum):
    """The first thread of a block to make an access that no barrier can follow."""

    BLOCK = 0  # plus one
    THREAD = auto()
    PASSED = auto()


class TileFormat(IntEnum):
    """The bytes that describe a float type to TILE_PRODUCT: A's, then B's, then C's.

    A last byte of 1 rounds the sums to odd, so that they can be rounded again to a shorter format.
    """

    BITS = 0
    FRACTION = auto()


class SegmentField(IntEnum):
    """One operation of a segment. The fields mean what they do in a `MicroOp`.

    A TILE_PRODUCT has its formats in SIGN.
    """

    KIND = 0  # twice an `Op` or a `SegmentOp`, plus one if the result is signed
    DST = auto()
    A = auto()
    B = auto()
    C = auto()
    KEEP = auto()
    SIGN = auto()


class SegmentOp(IntEnum):
    """The operations that only segments have. They are numbered after the micro-ops of the ALU."""

    REQUIRE_DEFINED = Op.GUARD  # give up if a row that any field names has undefined bits
    REQUIRE_TRUE = auto()  # give up unless a holds in every lane
    FINISH = auto()  # the segment stood for b micro-ops, in which c instructions start
    # Likewise, leaving active the lanes in which a holds. With none, skip `dst` more micro-ops.
    FINISH_GUARDED = auto()
    # Likewise, before a branch. If a holds in no lane, go on after it; if in all, `dst` further on.
    # A loop that needs no more checks has the address of its first operation in `keep`.
    FINISH_AND_BRANCH = auto()
    # Like FINISH. Then try the load that comes next, and go on at the address `keep`.
    FINISH_AND_LOAD = auto()
    MEET = auto()  # do once what each MEET among the micro-ops would
    CONSTANT = auto()  # the value of `keep`
    JOIN = auto()  # the low words of a and b, side by side
    MUL_WORDS = auto()  # the product of the low words, as unsigned numbers
    MUL_SIGNED_WORDS = auto()
    UNEQUAL_WORDS = auto()
    LESS_WORDS = auto()
    LESS_SIGNED_WORDS = auto()


# The operations that a segment may hold. The rest are too rare to be worth compiling twice.
SEGMENT_MICRO_OPS = frozenset(op for op in Op if op < Op.BEGIN) - {
    *(Op.DIV, Op.DIV_SIGNED, Op.POPCOUNT, Op.LEADING_ZEROS, Op.REVERSE_BITS, Op.SET_ROUNDING),
    *(Op.DOUBLE_DIV, Op.DOUBLE_SQRT, Op.DOUBLE_TO_UNSIGNED, Op.DOUBLE_FROM_SIGNED),
    *(Op.DOUBLE_NEAREST, Op.DOUBLE_FLOOR, Op.DOUBLE_TRUNCATE),
}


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
