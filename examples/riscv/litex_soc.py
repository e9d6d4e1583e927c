"""Write the Verilog of a LiteX SoC with PicoRV32 and the bittrue core: litex_soc.py FIRMWARE OUT"""

import os
import sys
from pathlib import Path

from bittrue_litex import add_bittrue
from litex.build.generic_platform import Pins
from litex.build.io import CRG
from litex.build.sim import SimPlatform
from litex.soc.integration.common import get_mem_data
from litex.soc.integration.soc import SoCRegion
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect import wishbone

firmware, out = sys.argv[1:]
pins = {"clk": 1, "console_write": 1, "console_exits": 1, "console_data": 32}
platform = SimPlatform("sim", [(name, 0, Pins(bits)) for name, bits in pins.items()])
soc = SoCCore(
    platform,
    clk_freq=100e6,
    cpu_type="picorv32",
    integrated_rom_size=256 * 1024,
    integrated_rom_mode="rwx",  # one RAM holds everything
    integrated_rom_init=get_mem_data(firmware, endianness="little"),
    integrated_sram_size=0,
    with_uart=False,
    with_timer=False,
)
soc.crg = CRG(platform.request("clk"))

add_bittrue(soc, origin=0x9000_0000)

console = wishbone.Interface(data_width=32, address_width=32, addressing="word")
soc.bus.add_slave("console", console, SoCRegion(origin=0x8000_0000, size=8, cached=False))
soc.comb += [
    console.ack.eq(console.cyc & console.stb),
    platform.request("console_write").eq(console.ack & console.we),
    platform.request("console_exits").eq(console.adr[0]),
    platform.request("console_data").eq(console.dat_w),
]

soc.finalize()
platform.finalize(fragment := soc.get_fragment())
verilog = platform.get_verilog(fragment, name="litex_soc")
Path(out).mkdir(parents=True, exist_ok=True)
os.chdir(out)  # the memory's contents are written to the working directory
verilog.write("litex_soc.v")
