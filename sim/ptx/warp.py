"""PTX shuffles, votes, matches and reductions across a warp.

Members may come to different instructions of one kind. So each posts its value in a register that
all those instructions share, waits for the rest, reads theirs, and waits until they have read too.
"""

from functools import cache, partial
from operator import add

from bittrue.isa.ptx.syntax import Instruction
from bittrue.sim.microcode.functions import popcount
from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition, move
from bittrue.sim.microcode.values import (
    BOOL,
    U32,
    Type,
    Value,
    ballot_everywhere,
    constant,
    lane_id,
    read_lane,
    report,
    select,
)
from bittrue.sim.ptx.arithmetic import EXTREMES, WORDS, Binary
from bittrue.sim.ptx.bits import LOGIC
from bittrue.sim.ptx.floats import Operation, flag
from bittrue.sim.ptx.operands import bind
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.table import instruction
from bittrue.sim.semantics import floats, nvidia
from bittrue.sim.semantics.sync import await_lanes

KINDS = {name: kind for kind, name in enumerate(("shfl", "vote", "match", "redux", "elect"), 1)}


@cache
def _post(type: Type, kind: int) -> Definition:
    def post(value: Value, members: Value) -> tuple[Value, Value]:
        check_member(members)
        await_lanes(members, kind)
        return value, members

    return Definition(post, (type, U32), (type, U32))


@cache
def _wait(kind: int) -> Definition:
    return Definition(lambda members: await_lanes(members, kind), (U32,))


def collective(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    """Each has the value that others read as its first source, and the mask as its last."""
    program, kind = scope.program, KINDS[instruction.opcode.partition(".")[0]]
    definition, dst, src = bind(scope, instruction)
    posted, members = program.state("posted"), program.state("members")
    program.emit(_post(definition.src[0], kind), [posted, members], [src[0], src[-1]], guard)
    # The result may replace the guard, so that is kept too.
    if guard:
        program.emit(move(BOOL), [program.state("takes part")], [guard])
        guard = program.state("takes part")
    program.emit(definition, dst, [posted, *src[1:]], guard)
    program.emit(_wait(kind), (), [members], guard)


def _present(members: Value) -> Value:
    """Those that have not exited."""
    return members & ballot_everywhere(constant(1, BOOL))


def check_member(members: Value) -> None:
    report(~(members >> lane_id()).to(BOOL), "is not in its own mask of members")


@instruction("shfl.sync.{mode}.b32", "b32 pred = b32 s32 s32 b32", mode=" ".join(nvidia.SHUFFLES))
def shuffle(a: Value, b: Value, c: Value, members: Value, *, mode: str) -> tuple[Value, Value]:
    return nvidia.shuffle(mode, _present(members), a, b, c)


@instruction("vote.sync.ballot.b32", "b32 = pred b32")
def vote(a: Value, members: Value) -> Value:
    return ballot_everywhere(a) & members


@instruction("vote.sync.{mode}.pred", "pred = pred b32", mode="all any uni")
def poll(a: Value, members: Value, *, mode: str) -> Value:
    none_for, none_against = vote(a, members) == 0, vote(~a, members) == 0
    return {"all": none_against, "any": ~none_for, "uni": none_for | none_against}[mode]


# Before sm_70 these had no .sync: the lanes that are together take part.
@instruction("shfl.{mode}.b32", "b32 pred = b32 s32 s32", mode=" ".join(nvidia.SHUFFLES))
def shuffle_together(a: Value, b: Value, c: Value, *, mode: str) -> tuple[Value, Value]:
    return shuffle(a, b, c, nvidia.active_lanes(), mode=mode)


@instruction("vote.ballot.b32", "b32 = pred")
@instruction("vote.{mode}.pred", "pred = pred", mode="all any uni")
def vote_together(a: Value, *, mode: str = "") -> Value:
    return poll(a, nvidia.active_lanes(), mode=mode) if mode else vote(a, nvidia.active_lanes())


@instruction("activemask.b32", "b32 =")
def active_lanes() -> Value:
    return nvidia.active_lanes()


@instruction("match.any.sync.{t}", "b32 = t b32", t="b32 b64")
def match_any(a: Value, members: Value) -> Value:
    present, same = _present(members), constant(0, U32)
    for lane in range(LANES):
        same |= (read_lane(a, lane) == a).to(U32) << lane
    return same & present


@instruction("match.all.sync.{t}", "b32 pred = t b32", t="b32 b64")
def match_all(a: Value, members: Value) -> tuple[Value, Value]:
    same = match_any(a, members)
    everyone = same == _present(members)
    return select(everyone, same, 0), everyone


@instruction("redux.sync.{op}.{t}", "t = t b32", op={"add": add} | EXTREMES, t=WORDS)
@instruction("redux.sync.{op}.b32", "b32 = b32 b32", op=LOGIC)
def reduce(a: Value, members: Value, *, op: Binary) -> Value:
    others, total = _present(members) & ~(1 << lane_id()), a
    for lane in range(LANES):
        total = select((others >> lane).to(BOOL), op(total, read_lane(a, lane)), total)
    return total


@instruction(
    "redux.sync.{op}.{sizes}.{nan}.f32",
    "f32 = f32 b32",
    op={"min": floats.minimum, "max": floats.maximum},
    sizes=flag("abs"),
    nan=flag("NaN"),
)
def reduce_floats(a: Value, members: Value, *, op: Operation, sizes: bool, nan: bool) -> Value:
    return reduce(abs(a) if sizes else a, members, op=partial(op, propagate=nan))


@instruction("elect.sync", "b32 pred = b32")
def elect(members: Value) -> tuple[Value, Value]:
    present = _present(members)
    leader = popcount((present & -present) - 1)
    return leader, lane_id() == leader
