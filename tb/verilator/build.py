"""Compiles a design and its harness into a cocotb simulator, once for each content."""

import importlib.util
import itertools
from pathlib import Path

from bittrue.base.cache import cached_folder, digest
from bittrue.base.text import pip_install
from bittrue.errors import ToolError
from bittrue.rtlgen.emit.design import Design
from bittrue.tb.sources import bench_arguments, bench_sources, write_files
from bittrue.tb.verilator.coverage import FLAGS, instrumented
from bittrue.tb.verilator.toolchain import VERILATOR_FLAGS, Toolchain

_HERE = Path(__file__).parent


def build(
    design: Design, *, waves: bool = False, coverage: str | None = None, level: str | None = None
) -> Path:
    """The simulator's executable. It reads memory images when it starts, so they play no part."""
    tools = Toolchain()
    sources = instrumented(bench_sources(design)) if coverage else bench_sources(design)
    files = {**sources, "main.cpp": (_HERE / "main.cpp").read_text(encoding="utf-8")}
    arguments = [*VERILATOR_FLAGS, *bench_arguments(design), *sources]
    if waves:
        arguments += ["--trace-fst", "--trace-structs"]
    if coverage:
        arguments += FLAGS[coverage]
        files["main.cpp"] += (_HERE / "coverage.cpp").read_text(encoding="utf-8")
    level = level or ("-O1" if design.upload is None else "-O2")  # a writable one runs many models
    main = cocotb_main()

    def fill(folder: Path) -> None:
        write_files(folder, files)
        tools.verilate(folder, design.top, arguments)
        flags = ["-Imodel", f"-I{main.parent}"]
        flags += ["-DVM_TRACE=1", "-DVM_TRACE_FST=1"] if waves else []
        objects = tools.compile_model(folder, flags, level, main.read_bytes())
        tools.link(folder, objects, *libraries(tools, waves))

    key = digest(
        tools.identity,
        level,
        str(main),
        main.read_bytes(),
        *arguments,
        *itertools.chain(*files.items()),
    )
    return cached_folder("rtl", key, fill) / "simulator"


def cocotb_folder() -> Path:
    """Where cocotb is installed; importing it to ask would take a third of a second."""
    spec = importlib.util.find_spec("cocotb")
    if spec is None or spec.origin is None:
        raise ToolError(f"Simulating RTL needs cocotb: run `{pip_install('cocotb')}`.")
    return Path(spec.origin).parent


def cocotb_main() -> Path:
    return cocotb_folder() / "share" / "lib" / "verilator" / "verilator.cpp"


def libraries(tools: Toolchain, waves: bool, cocotb: bool = True) -> tuple[list[str], list[Path]]:
    """And the folders that hold them."""
    named, paths = (["-lcocotbvpi_verilator"], [cocotb_folder() / "libs"]) if cocotb else ([], [])
    if waves:
        # Verilator's FST writer has not always used lz4.
        named += ["-llz4", "-lz"] if (tools.include / "fstcpp").exists() else ["-lz"]
        paths += [tools.verilator.prefix / "lib"] if tools.verilator.prefix else []
    return named, paths
