"""A virtual board, spoken to in raw frames with no retries, and two small models for it."""

import contextlib
import time

import numpy as np
import serial

from bittrue.golden.graph import Graph
from bittrue.golden.ops.elementwise import Lookup, PairLookup
from bittrue.golden.ops.expression import operand
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.weighted import Linear
from bittrue.golden.quant.rounding import Requant
from bittrue.golden.reference import evaluate_graph
from bittrue.rtlgen.board.design import generate_board
from bittrue.rtlgen.board.protocol import FLAG, Command, Status, parse_reply, request
from bittrue.rtlgen.options import Options
from bittrue.tb.board.virtual import VirtualBoard

PATIENCE = 20  # seconds; only a failing test waits so long


class Host:
    def __init__(self, board, virtual, port):
        self.board, self.virtual, self.port = board, virtual, port

    def frame(self):
        """The bytes up to the next flag."""
        frame = self.port.read_until(FLAG)
        assert frame.endswith(FLAG), "the board is silent"
        return frame[:-1]

    def exchange(self, sent):
        self.port.write(sent)
        assert self.frame() == b""
        return parse_reply(self.frame())

    def ask(self, *fields, **named):
        return self.exchange(request(1, *fields, **named))

    def read(self, memory, first=0, words=None, command=Command.READ):
        reply = self.ask(command, memory.number, first, words or memory.words, memory.width)
        return reply.data if command is Command.READ else reply.value

    def write(self, memory, data, first=0):
        words = len(data) // memory.width
        reply = self.ask(Command.WRITE, memory.number, first, words, memory.width, data)
        assert not reply.status & (Status.REFUSED | Status.BAD_DATA)

    def run(self, passes=0):
        reply = self.ask(Command.RUN, first=passes)
        deadline = time.monotonic() + PATIENCE
        while reply.status & Status.RUNNING:
            assert time.monotonic() < deadline
            reply = self.ask(Command.POLL)
        return reply

    def wrong_layers(self):
        """Stops after each layer of a random inference; those that differ from the golden model."""
        design, random = self.board.design, np.random.default_rng(3)
        graph, wrong = design.streams.program.graph, []
        inputs = {t: random.integers(-128, 128, (1, *graph.shapes[t]), "i1") for t in graph.inputs}
        expected = evaluate_graph(graph, inputs)
        self.write(self.board.input, design.streams.input(inputs, samples=1).tobytes())
        for n, stop in enumerate(self.board.stops):
            assert self.run(stop.passes).value == stop.cycles
            got = np.frombuffer(self.read(stop.memory, stop.address, stop.size), np.int8)
            if (got ^ stop.sign_flip).tobytes() != expected[stop.tensor].tobytes():
                wrong.append(n)
        assert self.run().value == design.cycles
        return wrong


@contextlib.contextmanager
def connected(board, faults=None, seed=0, baud=None):
    with (
        VirtualBoard(board, faults, seed) as virtual,
        serial.Serial(virtual.port, baud or board.wiring.baud, timeout=PATIENCE) as port,
    ):
        yield Host(board, virtual, port)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def dense(inputs, outputs, **more):
    random = np.random.default_rng(inputs)
    weights = random.integers(-100, 100, (outputs, inputs))
    requant = Requant.from_scale(random.uniform(0.001, 0.002, outputs))
    return Linear((1, inputs), weights, requant, bias=random.integers(-999, 999, outputs), **more)


def plain_board(wiring=None):
    """Three layers, whose run outlasts several requests."""
    graph = Graph.chain(dense(300, 70), dense(70, 9), dense(9, 20))
    return generate_board(graph, Options(lanes=2, in_lanes=1, banks=2), wiring)


def board_with_every_rom(writable):
    random = np.random.default_rng(1)
    graph = Graph.chain(
        PairLookup([(1, 12), (1, 12)], random.integers(-128, 128, (256, 256))),
        dense(12, 10, weight_zero_point=np.arange(10)),
        Lookup((1, 10), random.integers(-128, 128, 256)),
        Formula(operand(0, (1, 10)) * 3 + np.arange(10), np.int8),
    )
    options = Options(lanes=2, in_lanes=1, requantisers=2, fast_mac=False, writable=writable)
    return generate_board(graph, options)
