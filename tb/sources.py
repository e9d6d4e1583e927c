"""A design and the harness around it, as files and as Verilator's arguments."""

from collections.abc import Mapping
from pathlib import Path

from bittrue.rtlgen import hdl
from bittrue.rtlgen.emit.design import Design

HARNESS = Path(__file__).with_name("harness")
HARNESS_TOP = "bt_bench"


def bench_sources(design: Design) -> dict[str, str]:
    """Return the design's sources and then the harness's, by relative path."""
    harness = sorted([*HARNESS.glob("*.sv"), *(HARNESS / design.interface).glob("*.sv")])
    return {
        **design.sources,
        **({"harness/bt_axi_memory.sv": hdl.module("bt_axi_memory")} if design.bus_bytes else {}),
        **{f"harness/{file.name}": file.read_text(encoding="utf-8") for file in harness},
    }


def bench_arguments(design: Design) -> list[str]:
    """Return the Verilator arguments that describe the design to the harness."""
    addresses = f"-GXAddressBits={design.x_address_bits}", f"-GYAddressBits={design.y_address_bits}"
    return [
        *("--top-module", HARNESS_TOP),
        f"-DBT_DESIGN={design.top}",
        *([f"-DBT_STATE={design.state_signal}"] if design.state_signal else []),
        *([f"-DBT_PASS={design.pass_signal}"] if design.pass_signal else []),
        *([] if design.upload is None else ["-DBT_WRITABLE"]),
        *([f"-DBT_PROBE={design.probe}"] if design.probe else []),
        f"-DBT_PROBE_LANES={design.probe_lanes}",
        *([f"-DBT_STREAM_BYTES={design.stream_bytes}"] if design.stream_bytes > 1 else []),
        *(addresses if design.interface == "memory" else []),
        *([addresses[0], f"-GBusBytes={design.bus_bytes}"] if design.bus_bytes else []),
    ]


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
