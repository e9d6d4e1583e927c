import pickle
from contextlib import closing

import numpy as np
import pytest

from bittrue.bringup.ladder import RUNGS, climb
from bittrue.golden.graph import Graph
from bittrue.golden.importers.load import load
from bittrue.golden.partition import split_at_edges
from bittrue.rtlgen.board.design import generate_board
from bittrue.rtlgen.options import read_options
from bittrue.tb.board.link import Link
from bittrue.tb.board.port import Port
from bittrue.tb.board.virtual import VirtualBoard
from support import tflite_models
from support.bringup import board_for, climb_small, small_board, small_model
from support.rtl import streaming
from support.slow import long


def climbs(target, match=None):
    graph = target if isinstance(target, Graph) else load(target, match=match)
    board = generate_board(split_at_edges(graph).core, read_options(None, None))
    with VirtualBoard(board) as virtual:
        result = climb(board, graph, virtual.port, random=1)
    assert [rung.verdict for rung in result.rungs] == ["pass"] * len(RUNGS), str(result)
    assert (result.exit_code, result.cycles) == (0, board.design.cycles)
    return result, board


@pytest.mark.parametrize("target", [long("conv2d"), "linear"])
def test_a_kernel_passes(target):
    climbs(target)


@pytest.mark.long
def test_tinyconv_passes(examples):
    climbs(examples / "tinyconv.tflite")


@pytest.mark.long
def test_kws_passes_with_its_softmax(models):
    result, _ = climbs(models / "kws.tflite")
    assert result.unchecked == []


def test_state_carries_over_on_a_board_and_a_reset_restores_it():
    result, _ = climbs(streaming())
    assert result.rungs[-1].detail == "the same output and cycles, after a reset"


def test_a_repeated_request_does_not_run_a_frame_twice():
    board = generate_board(streaming(), read_options(None, None))
    with VirtualBoard(board) as virtual, closing(Port(virtual.port, board.wiring.baud)) as port:
        link = Link(port)
        link.hello()
        link.write(board.input, 0, bytes([1, 2, 3]))
        outputs = []
        for tags in ([1], [1, 1], [2]):
            link._tags = iter(tags)
            for _ in tags:
                link.run(board.design.cycle_limit)
            outputs.append(link.read(board.output, 0, board.output.words))
    assert outputs[0] == outputs[1] != outputs[2]


def test_a_uint8_model_with_several_inputs_and_outputs_passes(tmp_path):
    path, names = tmp_path / "ports.tflite", ["ADD", "CONV_2D", "SOFTMAX", "MAX_POOL_2D"]
    path.write_bytes(tflite_models.build("litert", names, 2, np.uint8).content)
    _, board = climbs(path, "litert")
    passes = board.plan.passes
    assert [run.load.unsigned for run in passes if run.load] == [True, True]
    assert [run.send.unsigned for run in passes if run.send] == [True, True]


def test_a_writable_board_takes_a_retrained_model_and_refuses_other_hardware():
    writable = {"writable": True}
    with VirtualBoard(board_for(small_model(), **writable)) as virtual:
        for seed in (1, 0):
            result = climb_small(virtual.port, small_model(seed), writable)
            assert result.passed, str(result)
            assert "uploaded" in result.rungs[RUNGS.index("ROM checksums")].detail
        other = climb_small(virtual.port, small_model(), writable | {"banks": 8})
        assert other.failed.name == "identity"
        assert "built with writable=true" in climb_small(virtual.port).failed.detail


def test_a_rung_with_nothing_to_run_says_so():
    with small_board() as virtual:
        result = climb_small(virtual.port, random=0)
    verdicts = {rung.name: rung.verdict for rung in result.rungs}
    assert verdicts == dict.fromkeys(RUNGS, "pass") | {"random vectors": "not run"}
    assert (result.passed, result.vectors) == (True, 10 + 1)


def test_a_failure_survives_a_worker_process():
    with small_board("layer") as virtual:
        result = climb_small(virtual.port)
    copy = pickle.loads(pickle.dumps(result))
    assert (str(copy), copy.exit_code, copy.error.advice) == (str(result), 1, result.failed.advice)
