"""A small model, and one build of its board in which a memory image chooses a logic fault."""

from dataclasses import replace

import numpy as np

from bittrue.bringup.ladder import climb
from bittrue.golden.graph import Graph
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.partition import split_at_edges
from bittrue.golden.quant.rounding import Requant
from bittrue.rtlgen.board.design import generate_board
from bittrue.rtlgen.options import read_options
from bittrue.tb.board.faults import Edit, Faults
from bittrue.tb.board.virtual import VirtualBoard

LOGIC_FAULTS = ("none", "layer", "hang", "stall", "slow", "address", "mute")


def never_finishes():
    return Edit("bt_shell.sv", ".start_o, .passes_o, .done_i", ".start_o, .passes_o, .done_i(1'b0)")


def wrong_layer(board, layer):
    """The layer of board.stops[layer] gets another zero point, which no memory shows."""
    # While a pass runs, pass_index already names the next.
    during = f"pass_index == $bits(pass_index)'({board.stops[layer].passes})"
    zero_point = ".zero_point_i(pass.zero_point[7:0]"
    return Edit("bt_core.sv", zero_point, f"{zero_point} ^ ({during} ? 8'h10 : 8'h00)")


def small_model(seed=0, name="small"):
    random = np.random.default_rng(seed)

    def weights(*shape):
        return random.integers(-127, 128, shape)

    scale = Requant.from_scale(0.002)
    layers = (
        Conv2d((1, 6, 6, 2), weights(4, 3, 3, 2), scale, input_zero_point=-3, name=name),
        Conv2d((1, 4, 4, 4), weights(3, 3, 3, 4), scale),
        Linear((1, 12), weights(5, 12), scale),
    )
    return Graph.chain(*layers)


def board_for(graph, **options):
    return generate_board(split_at_edges(graph).core, read_options(4, options))


def _when(fault):
    return f"(u_shell.fault == {LOGIC_FAULTS.index(fault)})"


CHOOSER = """
  logic [7:0] chosen[2], runs = 0, fault;  // which fault, and in which run (0 for all)
  initial $readmemh("fault.mem", chosen);
  always_ff @(posedge clk_i) if (run) runs <= runs + 1;
  assign fault = chosen[1] == 0 || chosen[1] == runs ? chosen[0] : 0;
endmodule"""
_ZERO_POINT = ".zero_point_i(pass.zero_point[7:0]"
_RUNNER = ".start_o, .passes_o, .done_i"
_EDITS = (
    Edit("bt_shell.sv", "endmodule", CHOOSER),
    Edit("bt_core.sv", _ZERO_POINT, f"{_ZERO_POINT} ^ ({_when('layer')} && pass_index == 2) << 4"),
    Edit("bt_shell.sv", _RUNNER, f"{_RUNNER}(done_i && !{_when('hang')} && !{_when('stall')})"),
    Edit(
        "bt_shell.sv",
        ".cycles_i(cycles)",
        f".cycles_i({_when('stall')} ? 7 : cycles + {_when('slow')})",
    ),
    Edit("bt_core.sv", "(host_i.word)", f"(host_i.word & ~({_when('address')} << 4))"),
    Edit("bt_shell.sv", ".write_i(y_write", f".write_i(!{_when('mute')} && y_write"),
)


def small_board(logic="none", in_run=0, seed=0, **faults):
    board = board_for(small_model())
    images = {**board.design.images, "fault.mem": f"{LOGIC_FAULTS.index(logic):x} {in_run:x}\n"}
    rigged = replace(board, design=replace(board.design, images=images))
    return VirtualBoard(rigged, Faults(edits=_EDITS, **faults), seed)


def climb_small(port, graph=None, options=None, **settings):
    graph = graph or small_model()
    return climb(board_for(graph, **options or {}), graph, port, **{"random": 2} | settings)


def failure(result, rung, exit_code=1):
    """What the ladder says, once it is sure that it stopped at that rung."""
    names = [each.name for each in result.rungs]
    at = names.index(rung)
    verdicts = ["pass"] * at + ["fail"] + ["not run"] * (len(names) - at - 1)
    assert [each.verdict for each in result.rungs] == verdicts, str(result)
    assert (result.passed, result.exit_code) == (False, exit_code)
    assert result.failed.advice
    return str(result)
