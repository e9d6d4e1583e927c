"""Runs a program's waves through the native loop, and explains why it stopped."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import ExecutionError
from bittrue.sim.memory import Memory
from bittrue.sim.microops import EXITED, LANES, WAVE_ROWS, MicroOp, Op, Row, State, Stop
from bittrue.sim.native.jit import native_loop
from bittrue.sim.program import Program

SLICE = 1 << 19  # instructions between returns to Python, which is where Ctrl-C is noticed
# A wave may execute this many instructions, and more for each byte of the buffers.
BUDGET, BUDGET_PER_BYTE = 1 << 24, 256


@dataclass(frozen=True)
class Outcome:
    buffers: dict[str, NDArray[Any]]
    instructions: int  # counted once for a wave, however many lanes took part
    seconds: float  # executing only


class Kernel:
    """A decoded listing and its launch, ready to run any number of times."""

    def __init__(self, program: Program) -> None:
        self._launch, self._space = program.launch, program.memory
        self._image = program.link()
        self._waves = _wave_table(program)

    def run(self, buffers: Mapping[str, NDArray[Any]]) -> Outcome:
        """Runs on copies of the buffers."""
        loop, image, memory = native_loop(), self._image, Memory(self._space, buffers)
        rows = _aligned_rows(len(image.constants) + image.rows)
        rows[: len(image.constants)] = image.constants
        given = {
            State.CODE: image.code.ctypes.data,
            State.ENTRIES: image.entries.ctypes.data,
            State.STEPS: len(image.entries),
            State.ROWS: rows[len(image.constants) :].ctypes.data,
            State.ROW_COUNT: image.rows,
            State.REGIONS: memory.regions.ctypes.data,
            State.REGION_COUNT: len(memory.regions),
            State.WAVE_TABLE: self._waves.ctypes.data,
            State.WAVES: len(self._waves),
            State.GRID_X: self._launch.grid[0],
            State.GRID_Y: self._launch.grid[1],
            State.BLOCKS: math.prod(self._launch.grid),
        }
        state = np.array([given.get(word, 0) for word in State], dtype=np.uint64)
        budget = BUDGET + BUDGET_PER_BYTE * sum(array.nbytes for array in buffers.values())
        started = time.perf_counter()
        while True:
            state[State.PAUSE_AT] = state[State.COUNT] + SLICE
            stop = Stop(loop(state.ctypes.data))
            if stop is Stop.DONE:
                seconds = time.perf_counter() - started
                return Outcome(memory.buffers, int(state[State.COUNT]), seconds)
            if stop is not Stop.PAUSED or state[State.COUNT] - state[State.WAVE_START] > budget:
                raise self._failure(stop, state.tolist(), memory, budget)

    def _failure(self, stop: Stop, state: list[int], memory: Memory, budget: int) -> ExecutionError:
        code = self._image.code
        index = (state[State.STOP_MICRO_OP] - state[State.CODE]) // code.strides[0]
        micro_op = MicroOp(*code[index].tolist())
        if stop is Stop.BAD_ACCESS:
            verb = "reads" if micro_op.op == Op.LOAD else "writes"
            what = memory.explain(verb, state[State.STOP_ADDRESS], micro_op.size, micro_op.align)
        elif stop is Stop.PAUSED:
            what = f"is still running after {budget:,} instructions, so it is taken to loop forever"
        elif stop is Stop.DIVERGED:
            what = "waits for lanes that are at another instruction, which is unsupported"
        elif stop is Stop.BAD_JUMP:
            what = "jumps to an address that is not an instruction"
        else:
            what = "runs past the last instruction" if index == len(code) - 1 else "traps"
        z, y, x = np.unravel_index(state[State.BLOCK], self._launch.grid[::-1])
        return ExecutionError(
            f"{self._image.sources[micro_op.step]}: block ({x}, {y}, {z}), "
            f"wave {state[State.WAVE]}, lane {state[State.STOP_LANE]} {what}"
        )


def _wave_table(program: Program) -> NDArray[np.uint64]:
    width, height, depth = program.launch.block
    threads = width * height * depth
    thread = np.arange(threads + -threads % LANES).reshape(-1, LANES)
    table = np.zeros((len(thread), WAVE_ROWS, LANES), np.uint64)
    table[:, Row.THREAD_X] = thread % width
    table[:, Row.THREAD_Y] = thread // width % height
    table[:, Row.THREAD_Z] = thread // (width * height)
    table[:, Row.LANE] = thread % LANES
    table[:, Row.WAVE] = thread // LANES
    table[:, Row.PRESENT] = thread < threads
    if not program.whole_waves:
        table[:, Row.PC][thread >= threads] = EXITED
    return table


def _aligned_rows(count: int) -> NDArray[np.uint64]:
    """Rows that start on cache lines, for speed."""
    words = np.zeros(count * LANES + 8, np.uint64)
    first = -words.ctypes.data % 64 // 8
    return words[first : first + count * LANES].reshape(count, LANES)
