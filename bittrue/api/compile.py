"""The API function of `bittrue compile`: make a model's image for a core that already exists."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bittrue.backends import selection
from bittrue.base import files, overwrite_guard
from bittrue.base.text import printable, table
from bittrue.check.run import on_host
from bittrue.check.verdict import BaseReport, Remarks
from bittrue.check.warnings import caveats
from bittrue.errors import InputError
from bittrue.golden import arrays
from bittrue.golden.analysis import ranges
from bittrue.golden.importers.load import Target, load
from bittrue.rtlgen.external.compiler import compile_for
from bittrue.rtlgen.external.core import read_core
from bittrue.rtlgen.external.image import Span, read_layout
from bittrue.rtlgen.schedule.program import Schedule


@dataclass(frozen=True)
class CompileReport(BaseReport):
    target: str
    core: str  # its id, as the CORE register holds it
    image: bytes
    region_bytes: int  # the image and its workspace
    cycles: int  # an estimate, for the reference memory
    tensors: Mapping[str, Span]  # where the inputs and outputs lie in the region
    remarks: Remarks

    @property
    def exit_code(self) -> int:
        return 0

    def _fields(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "core": self.core,
            "image_bytes": len(self.image),
            "region_bytes": self.region_bytes,
            "cycles": self.cycles,
            "tensors": {name: span._asdict() for name, span in self.tensors.items()},
        }

    def _summary(self) -> Iterator[str]:
        yield (
            f"{printable(self.target)} for core {self.core}: {len(self.image):,} bytes "
            f"in a region of {self.region_bytes:,}, about {self.cycles:,} cycles"
        )
        rows = ([name, f"{at:#x}", f"{size:,}"] for name, (at, size) in self.tensors.items())
        yield from table([["tensor", "offset", "bytes"], *rows], "<>>")
        yield from self.unchecked


def compile_image(
    target: Target,
    core: files.PathLike,
    out: files.PathLike | None = None,
    *,
    layer: int | None = None,
    match: str | None = None,
) -> CompileReport:
    """Compiles `target` for `core`, a core.json or its folder, and writes the image to `out`.

    A model that needs something that the core lacks raises InputError.
    """
    with overwrite_guard.for_output({"out": out}):
        configured, graph = read_core(Path(core)), load(target, layer, match)
        parts = selection.split("rtl", graph)
        compiled = compile_for(configured, Schedule(inner := selection.core_of(parts)))
        if out is not None:
            _write_image(Path(out), compiled.image)
    layout = read_layout(compiled.image)
    names = [*arrays.keys("input", inner.inputs), *arrays.keys("output", inner.outputs)]
    risks = ranges.model_risks(graph)
    host_work = [str(node) for node in (*parts.before, *parts.after)]
    return CompileReport(
        graph.name,
        f"{configured.id:08x}",
        compiled.image,
        compiled.region_bytes,
        compiled.cycles,
        dict(zip(names, (*layout.inputs, *layout.outputs), strict=True)),
        Remarks(risks, tuple(caveats(graph))) | on_host(host_work),
    )


def _write_image(path: Path, image: bytes) -> None:
    """Replace only another image, as a core's sources lie beside its images."""
    if path.is_file() and not overwrite_guard.is_stream(path):
        with files.writing(path), path.open("rb") as existing:
            magic = existing.read(4)
        if magic not in (b"", image[:4]):
            raise InputError(f"{path} exists and is not an image, so it is left as it is")
    files.write(path, image)
