"""Add the bittrue core in this file's folder to a LiteX SoC.

from bittrue_litex import add_bittrue
add_bittrue(soc)
"""

import json
from pathlib import Path
from typing import Any

from litex.soc.integration.soc import SoCRegion
from litex.soc.interconnect import axi
from migen import ClockSignal, Instance, Module, Record, ResetSignal

FOLDER = Path(__file__).resolve().parent
REGISTER_BYTES = 0x1000  # a page; the registers repeat every 64 bytes

# Each channel's signals, apart from valid and ready.
_LITE = {"aw": "addr", "w": "data strb", "b": "resp", "ar": "addr", "r": "data resp"}
_ADDRESS = "id addr len size burst lock cache prot"
_FULL = {
    "aw": _ADDRESS,
    "w": "data strb last",
    "b": "id resp",
    "ar": _ADDRESS,
    "r": "id data resp last",
}


class BittrueCore(Module):  # type: ignore[misc]
    """`registers` is an AXI4-Lite slave, `dma` an AXI4 master, and `ev.irq` a level interrupt."""

    def __init__(self, platform: Any) -> None:
        bus_bytes = json.loads((FOLDER / "core.json").read_bytes())["core"]["bus_bytes"]
        self.registers = axi.AXILiteInterface(data_width=32, address_width=32)
        self.dma = axi.AXIInterface(data_width=8 * bus_bytes, address_width=32, id_width=1)
        # LiteX wires `ev.irq` to the CPU. The core's own registers mask and clear it.
        self.ev = Record([("irq", 1)], name="bittrue")

        ports = _ports("s_axil", self.registers, _LITE, is_master=False)
        ports |= _ports("m_axi", self.dma, _FULL, is_master=True)
        for name in ("i_s_axil_awaddr", "i_s_axil_araddr"):
            ports[name] = ports[name][:6]
        self.specials += Instance(
            "bittrue_core",
            i_aclk=ClockSignal(),
            i_aresetn=~ResetSignal(),
            o_irq=self.ev.irq,
            **ports,
        )
        for name in (FOLDER / "files.f").read_text(encoding="utf-8").split():
            platform.add_source(str(FOLDER / name))


def add_bittrue(
    soc: Any, name: str = "bittrue", origin: int | None = None, with_master: bool = True
) -> BittrueCore:
    """Add the registers at `origin` or at a free uncached address, the master and the interrupt.

    The master joins the SoC's coherent DMA bus if it has one, or else its main bus. Without
    `with_master`, connect the result's `dma` yourself, for example to a LiteDRAM AXI port.
    """
    core = BittrueCore(soc.platform)
    soc.add_module(name=name, module=core)
    region = SoCRegion(origin=origin, size=REGISTER_BYTES, cached=False)
    soc.bus.add_slave(name=name, slave=core.registers, region=region)
    if with_master:
        getattr(soc, "dma_bus", soc.bus).add_master(name=name, master=core.dma)
    if soc.irq.enabled:
        soc.irq.add(name, use_loc_if_exists=True)
    return core


def _ports(prefix: str, bus: Any, channels: dict[str, str], is_master: bool) -> dict[str, Any]:
    ports = {}
    for channel, payload in channels.items():
        sends = is_master != (channel in ("b", "r"))
        for signal in ("valid", "ready", *payload.split()):
            direction = "o" if sends != (signal == "ready") else "i"
            ports[f"{direction}_{prefix}_{channel}{signal}"] = getattr(
                getattr(bus, channel), signal
            )
    return ports
