"""Verilator's lint."""

import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.synth.yosys import Sources
from bittrue.tb.sources import bench_arguments, bench_sources, write_files
from bittrue.tb.verilator.tools import find_verilator


def lint(design: Design | Sources) -> str:
    """What `verilator --lint-only -Wall` says of `design`: nothing, if it is clean."""
    return _lint(design.sources, ["--top-module", design.top])


def lint_harness(design: Design) -> str:
    """The same, for the harness with `design` inside."""
    return _lint(bench_sources(design), bench_arguments(design))


def first_error(design: Design) -> str | None:
    """What would stop Verilator from building the harness with `design` inside."""
    arguments = [*bench_arguments(design), "--assert", "--no-timing", "-Wno-fatal"]
    found = re.search(r"^%Error[\w-]*: (.*)", _lint(bench_sources(design), arguments), re.MULTILINE)
    return found[1] if found else None


def _lint(sources: Mapping[str, str], arguments: Sequence[str]) -> str:
    verilator = find_verilator()
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), sources)
        result = subprocess.run(
            [verilator.program, "--lint-only", "-Wall", "--quiet", *arguments, *sources],
            cwd=folder,
            env=verilator.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    if result.returncode and not result.stdout:
        return f"Verilator ended with status {result.returncode}.\n"
    return result.stdout
