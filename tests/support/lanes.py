"""Runs a function of machine values on columns of operands, one row to a lane."""

import numpy as np

from bittrue.isa.launch import Buffer, Launch
from bittrue.sim.machine.kernel import LoadedKernel
from bittrue.sim.microcode.operands import BLOCK_ID, THREAD_ID
from bittrue.sim.microcode.program import EXIT, Definition, Program
from bittrue.sim.microcode.values import U64, load, store

INDEX = Definition(lambda block, thread: (block * 32 + thread) * 8, (U64, U64), (U64,))
LOAD = Definition(lambda base, offset: load(base, U64, offset), (U64, U64), (U64,))
STORE = Definition(lambda base, offset, value: store(base, value, offset), (U64, U64, U64))


def address(program, index):
    return program.constant(int.from_bytes(program.arguments[index], "little"))


def evaluate(function, src, dst, *columns):
    """One result for each row of operands, which are the low bits of 64-bit registers."""
    count = len(columns[0])
    blocks = -(-count // 32)
    arrays = {
        str(n): np.resize(np.array([int(v) % 2**64 for v in column], np.uint64), blocks * 32)
        for n, column in enumerate(columns)
    }
    p = Program(Launch("k", (blocks, 1, 1), (32, 1, 1), tuple(map(Buffer, arrays))))
    index, registers = p.register("index"), [p.register(name) for name in arrays]
    p.emit(INDEX, [index], [BLOCK_ID[0], THREAD_ID[0]])
    for n, register in enumerate(registers):
        p.emit(LOAD, [register], [address(p, n), index])
    p.emit(Definition(function, src, (dst,)), registers[:1], registers)
    p.emit(STORE, [], [address(p, 0), index, registers[0]])
    p.emit(EXIT)
    return [wrap(value, dst) for value in LoadedKernel(p).run(arrays).buffers["0"][:count].tolist()]


def wrap(value, type):
    return (int(value) - type.min) % 2**type.bits + type.min
