"""Finds where a SASS schedule may go wrong: short stalls, missing waits and stale reuse flags."""

from collections.abc import Iterator
from functools import cache, partial

from bittrue.isa.sass.syntax import PT, Control, Function, Immediate, Instruction, Label, Register
from bittrue.isa.targets import Feature
from bittrue.sim.hazards.in_flight import ControlFlow, Fault, Watch, follow
from bittrue.sim.microcode.program import Source
from bittrue.sim.sass.latencies import LONGEST, Port
from bittrue.sim.sass.scoreboard import DependencyBarriers, cycles, drains
from bittrue.sim.sass.usage import BLOCK_BARRIER, Usage, register_name

_FOREVER = 99  # cycles: more than any fixed latency
_FLOW = frozenset({"BRA", "BRX", "CALL", "RET", "EXIT", "BPT", "WARPSYNC"})


def find_hazards(function: Function) -> list[Watch]:
    code, graph = function.instructions, _graph(function)
    known: dict[str, Usage] = {}
    usages = [known.get(each.text) or known.setdefault(each.text, Usage(each)) for each in code]
    pipeline = _Pipeline(function, graph, usages)
    stalls = pipeline.stalls() if function.gpu.has(Feature.MEASURED_LATENCIES) else ()
    return [*DependencyBarriers(code, usages).watches(graph), *stalls, *pipeline.reuse()]


@cache
def _cycles(stall: int, yields: bool) -> int:
    control = Control(stall, yields)
    return _FOREVER if drains(control) else cycles(control)


def _is_indirect(jump: Instruction) -> bool:
    return jump.opcode in ("BRX", "CALL") and any(
        isinstance(operand, Register) and operand.file in ("R", "UR") for operand in jump.operands
    )


def _graph(function: Function) -> ControlFlow:
    code = function.instructions
    flow = [(index, each) for index, each in enumerate(code) if each.opcode in _FLOW]
    returns = [index + 1 for index, each in flow if each.opcode == "CALL"]
    jumps = {}
    for index, each in flow:
        targets: list[int] = []
        if index in function.jumps:
            targets += function.jumps[index]
        elif each.opcode == "RET":
            targets += returns
        elif _is_indirect(each):
            targets += range(len(code))
        elif each.opcode == "WARPSYNC" and len(each.operands) < 2:
            continue
        elif each.operands and isinstance(each.operands[-1], Label | Immediate):
            targets += [function.target(each)] if each.opcode != "BPT" else []
        conditional = len(each.operands) > (each.opcode != "EXIT") and each.opcode != "RET"
        if conditional or each.guard not in (None, PT):
            targets.append(index + 1)
        jumps[index] = targets
    return ControlFlow(len(code), 0, jumps)


class _Pipeline:
    """Instructions of fixed latency, which nothing but the stalls keeps apart."""

    def __init__(self, function: Function, graph: ControlFlow, usages: list[Usage]) -> None:
        self._code, self._graph, self._usages = function.instructions, graph, usages
        self._cycles = [_cycles(each.control.stall, each.control.yields) for each in self._code]
        for index in graph.jumps:
            if _is_indirect(self._code[index]):  # nobody measured how long one takes
                self._cycles[index] = _FOREVER

    def stalls(self) -> Iterator[Watch]:
        usages, stalls, jumps = self._usages, self._cycles, self._graph.jumps
        touched, end = [use.reads | use.writes for use in usages], len(usages)
        for first, use in enumerate(usages):
            for needs, registers in use.results:
                # Most results are cleared by a look at the next few instructions.
                index, distance, longest = first + 1, stalls[first], needs[LONGEST]
                while distance < longest and index < end:
                    if index in jumps or (
                        touched[index] & registers
                        and any(
                            bits & registers and distance < needs[p]
                            for p, bits in usages[index].ports
                        )
                    ):
                        step = partial(self._stall_step, first, needs, longest)
                        yield from follow(self._graph, first, (stalls[first], registers), step)
                        break
                    distance += stalls[index]
                    index += 1

    def _stall_step(
        self, first: int, needs: tuple[int, ...], longest: int, state: tuple[int, int], index: int
    ) -> tuple[tuple[int, int] | None, Fault | None]:
        (distance, registers), use = state, self._usages[index]
        if self._code[first].opcode == "R2UR" and self._code[first].control.write is not None:
            return None, None  # the scoreboard's business
        fault = None
        for port, bits in use.ports:
            if bits & registers and distance < needs[port]:
                verb = (
                    "overwrites" if port in (Port.ALU_RESULT, Port.UNIFORM_MOVE_RESULT) else "reads"
                )
                shared = registers == BLOCK_BARRIER
                fault = Fault(
                    f"{verb} {'shared memory' if shared else register_name(bits & registers)} "
                    f"{distance} cycle{'s' if distance > 1 else ''} after {self._source(first)}, "
                    f"but the stalls between them must add up to {needs[port]}",
                    whatever_the_guard=port is Port.GUARD,
                )
        if not self._code[index].guard:
            registers &= ~use.writes
        distance += self._cycles[index]
        return (distance, registers) if registers and distance < longest else None, fault

    def reuse(self) -> Iterator[Watch]:
        usages = self._usages
        for first, use in enumerate(usages[:-1]):
            for slot in use.reused:
                registers, following = use.slots[slot], usages[first + 1].slots
                stale = bool(registers & use.writes)
                replaced = not stale and following and following[slot]
                if not replaced and self._cycles[first] != _FOREVER:
                    step = partial(self._reuse_step, first, slot, registers)
                    yield from follow(self._graph, first, stale, step)

    def _reuse_step(
        self, first: int, slot: int, registers: int, stale: bool, index: int
    ) -> tuple[bool | None, Fault | None]:
        """The cached copy lasts until its slot is read, or an unmeasured instruction runs."""
        use = self._usages[index]
        if use.slots and use.slots[slot] == registers and stale:
            return None, Fault(
                f"may read the old value of {register_name(registers)}: it was rewritten after "
                f"the reuse flag of {self._source(first)} cached it"
            )
        kept = not use.slots[slot] if use.slots else self._code[index].opcode == "NOP"
        if not kept or self._cycles[index] == _FOREVER:
            return None, None
        return stale or bool(registers & use.writes), None

    def _source(self, index: int) -> Source:
        return Source(self._code[index].line, self._code[index].text)
