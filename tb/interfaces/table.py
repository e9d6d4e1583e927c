"""The protocols, by their names in a design file. A draft tries them in this order."""

from bittrue.tb.interfaces.axi_memory import AxiMemory
from bittrue.tb.interfaces.base import Interface
from bittrue.tb.interfaces.control import ApCtrlHs, Held, Pulsed
from bittrue.tb.interfaces.coroutine import Coroutine
from bittrue.tb.interfaces.memory import Memory
from bittrue.tb.interfaces.parallel import Parallel
from bittrue.tb.interfaces.registers import Apb, AxiLite, Wishbone
from bittrue.tb.interfaces.stream import Stream

PROTOCOLS: dict[str, type[Interface]] = {
    "axi4-lite": AxiLite,
    "axi4-master": AxiMemory,
    "apb": Apb,
    "wishbone": Wishbone,
    "ap_ctrl_hs": ApCtrlHs,
    "held": Held,
    "pulsed": Pulsed,
    "stream": Stream,
    "memory": Memory,
    "parallel": Parallel,
    "cocotb": Coroutine,
}
