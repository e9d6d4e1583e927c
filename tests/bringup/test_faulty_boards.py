from types import SimpleNamespace

import pytest

from bittrue.bringup import contact, memories
from bittrue.check import stimulus
from bittrue.golden.graph import Graph
from bittrue.golden.ops.weighted import Linear
from bittrue.rtlgen.board import protocol
from bittrue.tb.board.faults import Bit, Faults, Moment, Noise
from bittrue.tb.board.port import BoardError
from bittrue.tb.board.virtual import VirtualBoard
from support.bringup import board_for, climb_small, failure, small_board, small_model, wrong_layer

BOARD = board_for(small_model())
HIDDEN = sum(stop.memory is BOARD.activations for stop in BOARD.stops)
DIRECTED, RANDOM = 10, 2


def climbed(*logic, **faults):
    with small_board(*logic, **faults) as virtual:
        return climb_small(virtual.port)


@pytest.mark.parametrize("wire", ["to_board", "to_host"])
@pytest.mark.parametrize("damage", ["drop", "double", "flip"])
def test_damaged_bytes_are_retried_and_counted(wire, damage):
    with small_board(**{wire: Noise(**{f"{damage}_at": (4, 150, 400, 700)})}) as virtual:
        result = climb_small(virtual.port)
        assert virtual.panel.damaged == 4
    assert result.passed, str(result)
    assert result.retries >= 2  # damage to a flag can be harmless
    assert f"had to repeat {result.retries} requests" in str(result)


def test_a_line_that_is_noisy_both_ways_is_survived():
    noise = Noise(drop=0.002, double=0.002, flip=0.002)
    result = climbed(to_board=noise, to_host=noise)
    assert result.passed, str(result)
    assert result.retries > 10


@pytest.mark.parametrize("error", [-0.02, 0.02])
def test_a_baud_rate_two_percent_off_is_survived(error):
    assert climbed(clock_error=error).passed


def test_a_wrong_baud_rate_is_met_with_the_right_one():
    with small_board() as virtual:
        said = failure(climb_small(virtual.port, baud=115_200), "link")
    assert "answers at 1,000,000 baud, not at 115,200" in said
    assert "--baud 1000000" in said


def test_a_clock_at_half_speed_shows_as_half_the_baud_rate():
    assert "answers at 500,000 baud" in failure(climbed(clock_error=-0.5), "link")


@pytest.mark.parametrize(
    ("moment", "rung"),
    [
        (Moment("byte in", 150), "memory test"),
        (Moment("byte out", 30), "identity"),
        (Moment("run", 3, BOARD.design.cycles // 2), "directed vectors"),
        (Moment("run", DIRECTED + HIDDEN + 1, BOARD.design.cycles // 2), "random vectors"),
    ],
)
def test_a_reset_and_an_unplug_are_each_called_that(moment, rung):
    assert "was reset in mid-run" in failure(climbed(reset=moment), rung)
    assert "as when a board is unplugged" in failure(climbed(unplug=moment), rung, exit_code=3)


@pytest.mark.parametrize(
    ("graph", "options", "cause"),
    [
        (small_model(seed=1, name="other"), {}, "another model, small, not other"),
        (small_model(seed=1), {}, "stale bitstream of small: its weights"),
        (small_model(), {"banks": 8}, "stale bitstream of small: it was built for other options"),
        (small_model(), {"writable": True}, "it was built without writable=true"),
    ],
    ids=["model", "weights", "options", "writable"],
)
def test_the_wrong_bitstream(graph, options, cause):
    with small_board() as virtual:
        assert cause in failure(climb_small(virtual.port, graph, options), "identity")


def test_another_protocol_version(monkeypatch):
    with small_board() as virtual:
        monkeypatch.setattr(protocol, "VERSION", 99)
        said = failure(climb_small(virtual.port), "identity")
    assert "speaks protocol version 1, and this bittrue 99" in said


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize(
    "memory", [BOARD.input, BOARD.output, BOARD.activations], ids=lambda m: m.name
)
def test_a_stuck_bit_is_named(memory, level):
    last, banks = memory.words - 1, BOARD.plan.hardware.split.banks
    said = failure(climbed(stuck=Bit(memory, last, 5), stuck_at=level), "memory test")
    bank = f" (bank {banks - 1}, row {last // banks})" * (memory is BOARD.activations)
    assert f"{memory.name} memory, address {last}{bank}: bit 5 is stuck at {level}" in said


def test_a_wrong_checksum_fails_even_if_the_words_then_read_back_right():
    link = SimpleNamespace(checksums=lambda *_: [(range(5), 1234)], read=lambda *_: b"right")
    with pytest.raises(BoardError, match="does not repeat"):
        memories.held(link, BOARD.output, b"right")


def test_an_address_fault_is_named():
    said = failure(climbed("address"), "memory test")
    assert "a write to address 16 changes it, so address bit 4 is faulty" in said


@pytest.mark.parametrize("size", [1, 2, 256, 257, 65_536, 70_000])
def test_the_patterns_tell_all_addresses_apart_and_turn_every_bit(size):
    patterns = list(memories.patterns(size))
    histories = set(zip(*patterns, strict=True))
    assert len(histories) == size
    assert all(first ^ second == 0xFF for first, second, *_ in histories)


@pytest.mark.parametrize("rom", BOARD.roms, ids=lambda rom: rom.name)
def test_a_flipped_rom_bit_is_traced_to_its_word_and_layer(rom):
    last = rom.words - 1
    right = rom.contents[last * rom.width] >> 2 & 1
    said = failure(climbed(flipped=Bit(rom, last, 2)), "ROM checksums")
    assert (
        f"{rom.name}, word {last}, of layer 2 (linear): "
        f"bit 2 reads {1 - right} and should be {right}\n"
    ) in said


def test_a_wrong_output_is_traced_to_the_first_bad_layer():
    result = climbed("layer")
    assert "a ramp gave the same wrong output twice" in failure(result, "directed vectors")
    assert result.mismatch.layer == 1
    assert result.mismatch.got - result.mismatch.expected == 16


@pytest.mark.parametrize(
    ("run", "rung"),
    [
        (1, "directed vectors"),
        (DIRECTED + HIDDEN + RANDOM, "random vectors"),
        (DIRECTED + HIDDEN + RANDOM + 1, "first vector again"),
    ],
)
def test_a_fault_in_one_run_fails_and_is_said_not_to_repeat(run, rung):
    result = climbed("layer", run)
    assert "does not repeat (a second run was right)" in failure(result, rung)
    assert result.vectors == (run - 1 - HIDDEN if run > DIRECTED else 0)


def test_the_suites_own_vectors_are_run():
    own = [("mine", stimulus.Stimulus(small_model(), None, seed=5))]
    with small_board("layer", DIRECTED + 1) as virtual:
        said = failure(climb_small(virtual.port, vectors=own), "directed vectors")
    assert "mine gave a wrong output" in said


def test_an_output_left_by_the_run_before_cannot_pass():
    own = [("twice", stimulus.Stimulus(small_model(), None, seed=5))] * 2
    with small_board("mute", DIRECTED + 2) as virtual:
        said = failure(climb_small(virtual.port, vectors=own), "directed vectors")
    assert "wrote no output at all" in said


def test_a_hang_is_told_by_the_boards_own_count():
    said = failure(climbed("hang"), "directed vectors")
    assert f"not finished after {BOARD.design.cycle_limit:,} cycles; layer 0 (conv2d) is" in said


def test_a_counter_that_stands_still_is_no_reason_to_wait():
    assert "its cycle count stands at 7" in failure(climbed("stall"), "directed vectors")


@pytest.mark.parametrize(
    ("run", "rung", "where"),
    [
        (0, "cycle count", "first differ in layer 0"),
        (4, "cycle count", "they agree"),
        (DIRECTED + HIDDEN + RANDOM + 1, "first vector again", "they agree"),
    ],
)
def test_one_cycle_too_many_fails(run, rung, where):
    said, cycles = failure(climbed("slow", run), rung), BOARD.design.cycles
    assert f"took {cycles + 1:,} cycles, and simulation takes {cycles:,}" in said
    assert where in said


def test_a_board_left_hanging_is_ready_for_the_next_climb():
    with small_board("hang", 1) as virtual:
        assert "after a reset, each layer finished" in str(climb_small(virtual.port))
        assert contact.identity_at(virtual.port, BOARD.wiring.baud) == BOARD.identity
        assert climb_small(virtual.port).passed


def test_a_wrong_layer_that_no_output_shows_is_found():
    *convs, last = (node.layer for node in small_model().nodes)
    graph = Graph.chain(*convs, Linear((1, 12), 0 * last.weights, last.requant))
    board = board_for(graph)
    with VirtualBoard(board, Faults(edits=(wrong_layer(board, 1),))) as virtual:
        result = climb_small(virtual.port, graph)
    said = failure(result, "directed vectors")
    assert f"the right output and a wrong hidden tensor, in\n  {graph.nodes[1]}" in said


def test_a_hidden_tensor_that_is_wrong_only_once_fails():
    said = failure(climbed("layer", DIRECTED + HIDDEN), "directed vectors")
    assert "wrong hidden tensor" in said
    assert "does not repeat" in said
