"""One build of a board with SDRAM, in which a memory image chooses a logic fault."""

from dataclasses import replace
from functools import cache

from bittrue.bringup.programmable import climb_programmable
from bittrue.rtlgen.board.boards import load_board
from bittrue.rtlgen.board.design import DEFAULT_BAUD
from bittrue.rtlgen.board.programmable import programmable_for
from bittrue.rtlgen.board.sdram import generate_controller
from bittrue.rtlgen.options import Options
from bittrue.tb.board.faults import Edit, Faults
from bittrue.tb.board.sdram_faults import SOUND
from bittrue.tb.board.virtual import VirtualBoard
from support.bringup import CHOOSER, small_model

LOGIC_FAULTS = ("none", "layer", "hang", "mute", "count", "register", "no wait", "no refresh")
OPTIONS = Options(lanes=2, memory="external", bus_bits=32, float_rule="none")


def _when(fault):
    return f"(u_shell.fault == {LOGIC_FAULTS.index(fault)})"


def _in_top(old, new):
    return Edit("bittrue_core_board.sv", old, new)


_ZERO_POINT = ".zero_point_i(pass.zero_point[7:0]"
_COMMAND = "initialised ? command : init_command"
_EDITS = (
    Edit("bt_shell.sv", "endmodule", CHOOSER),
    Edit(
        "bt_core.sv", _ZERO_POINT, f"{_ZERO_POINT} ^ ({_when('layer')} && u_dma.passes == 1) << 4"
    ),
    Edit("bt_shell.sv", ".cycles_i(cycles)", f".cycles_i(cycles + 99 * {_when('count')})"),
    Edit("bt_sdram.sv", _COMMAND, f"{_when('no refresh')} && command == 1 ? 7 : {_COMMAND}"),
    Edit(
        "bt_sdram_init.sv",
        "TimerBits'(WaitCycles)",
        f"TimerBits'(WaitCycles >> {_when('no wait')})",
    ),
    _in_top(".m_axi_bvalid(bvalid)", f".m_axi_bvalid(bvalid && !{_when('hang')})"),
    _in_top(".wstrb_i(wstrb)", f".wstrb_i({_when('mute')} ? '0 : wstrb)"),
    _in_top(".rdata_i(lite_rdata)", f".rdata_i(lite_rdata ^ {_when('register')})"),
)


@cache
def sdram_design():
    controller = generate_controller(load_board("ulx3s").sdram, 50_000_000)
    return programmable_for(small_model(), OPTIONS, controller)[0]


def sdram_board(sdram=SOUND, logic="none", in_run=0, **faults):
    board = sdram_design()
    images = {"fault.mem": f"{LOGIC_FAULTS.index(logic):x} {in_run:x}\n"}
    rigged = replace(board, design=replace(board.design, images=images))
    return VirtualBoard(rigged, Faults(sdram=sdram, edits=_EDITS, **faults))


def climb_sdram(graph=None, **faults):
    graph = graph or small_model()
    with sdram_board(**faults) as board:
        return climb_programmable(graph, graph, board.port, DEFAULT_BAUD, random=1)
