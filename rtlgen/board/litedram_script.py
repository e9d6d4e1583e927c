"""Write LiteDRAM's controller as Verilog: `python litedram_script.py CHIP CLOCK_HZ BITS`.

This runs in a process of its own, as Migen names signals after the Python stack that made them.
It writes controller.v, and chip.json with what LiteDRAM knows of the chip.
"""

import json
import sys
from pathlib import Path

from litedram import modules
from litedram.core.controller import ControllerSettings, LiteDRAMController
from litedram.core.crossbar import LiteDRAMCrossbar
from litedram.phy.gensdrphy import GENSDRPHY
from litex.gen.fhdl.verilog import convert
from migen import ClockDomain, Module, Record, Signal

_PORTS = {
    "cmd": ("valid", "we", "addr", ">ready"),
    "wdata": ("we", "data", ">ready"),
    "rdata": (">valid", ">data"),
    "dfi": (
        *(">ras_n", ">cas_n", ">we_n", ">address", ">bank"),
        *(">wrdata_en", ">wrdata_mask", ">wrdata", "rddata"),
    ),
}  # ">" marks an output


def main(name: str, clock_hz: int, data_bits: int) -> None:
    known = {each.__name__: each for each in modules.SDRModule.__subclasses__()}
    if name not in known:
        Path("chip.json").write_text(json.dumps({"known": sorted(known)}), encoding="utf-8")
        return
    chip = known[name](clock_hz, "1:1")
    geometry = chip.geom_settings
    # Only the PHY's latencies are used. Its registers are in the module for the FPGA's pads.
    widths = {"a": geometry.addressbits, "ba": geometry.bankbits, "dq": data_bits}
    pads = Record([*widths.items(), ("ras_n", 1), ("cas_n", 1), ("we_n", 1)])
    phy = GENSDRPHY(pads, clock_hz).settings

    top = Module()
    top.clock_domains.cd_sys = domain = ClockDomain("sys")
    settings = ControllerSettings(cmd_buffer_depth=4, with_auto_precharge=False)
    controller = LiteDRAMController(phy, geometry, chip.timing_settings, clock_hz, settings)
    crossbar = LiteDRAMCrossbar(controller.interface)
    top.submodules += [controller, crossbar]
    port, ports = crossbar.get_port(), {domain.clk, domain.rst}
    for group, fields in _PORTS.items():
        record = controller.dfi.p0 if group == "dfi" else getattr(port, group)
        for field in fields:
            inner = getattr(record, field.lstrip(">"))
            outer = Signal(len(inner), name_override=f"{group}_{field.lstrip('>')}")
            top.comb += outer.eq(inner) if field.startswith(">") else inner.eq(outer)
            ports.add(outer)
    text = convert(top, ports, "litedram_controller").main_source
    # Outside the module are the date, which would defeat every cache, and a `timescale.
    text = text[text.index("\nmodule ") : text.index("\nendmodule")] + "\nendmodule\n"
    Path("controller.v").write_text(text, encoding="utf-8")

    times = {key: chip.get(key) for key in ("tRP", "tRCD", "tRAS", "tRFC", "tWR", "tREFI")}
    facts = {
        "geometry": {
            "row_bits": geometry.rowbits,
            "bank_bits": geometry.bankbits,
            "column_bits": geometry.colbits,
            "word_bytes": data_bits // 8,
        },
        "cas_latency": phy.cl,
        "nanoseconds": {key: time.ns if time else 0 for key, time in times.items()},
    }
    Path("chip.json").write_text(json.dumps(facts), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
