"""A small model with state and wide types."""

import numpy as np

from bittrue.golden.graph import Graph, Node, State
from bittrue.golden.ops.expression import operand
from bittrue.golden.ops.formula import Formula

FRAMES = np.random.default_rng(0).integers(-(2**15), 2**15, (5, 2, 3), np.int16)


def running_sum():
    """Adds int16 frames to an int32 state that starts at 100,000."""
    shape = FRAMES.shape[1:]
    widen = Formula(operand(0, shape, np.int16) + 0, np.int32, "widen")
    add = Formula(operand(1, shape, np.int32) + operand(2, shape, np.int32), np.int32, "add")
    nodes = Node(0, widen, (0,), 2), Node(1, add, (1, 2), 3)
    state = State(1, 3, np.full(shape, 100_000, np.int32))
    return Graph("sum", dict.fromkeys(range(4), shape), nodes, (0,), (3,), state=(state,))
