"""Write one backend's files for a model."""

from collections.abc import Mapping
from pathlib import Path

from bittrue.backends import selection
from bittrue.backends.base import Settings
from bittrue.backends.table import BACKENDS
from bittrue.base import files, output_folder
from bittrue.check import stimulus
from bittrue.check.run import BackendCheck
from bittrue.errors import InputError
from bittrue.golden.arrays import Samples
from bittrue.golden.importers.load import Target, load
from bittrue.rtlgen.options import read_options


def generate(
    target: Target,
    backend: str,
    out: files.PathLike,
    *,
    input: Samples | None = None,
    seed: int = Settings.seed,
    layer: int | None = None,
    match: str | None = None,
    lanes: int | None = None,
    options: Mapping[str, object] | None = None,
    arch: str = Settings.arch,
    force: bool = False,
) -> list[Path]:
    """Writes one backend's files for `target` into `out`, and returns their paths."""
    names, settings = selection.select(backend), Settings(read_options(lanes, options), arch, seed)
    if len(names) != 1:
        raise InputError(f"name one backend of {', '.join(BACKENDS)}, not {backend!r}")
    graph = load(target, layer, match)
    contents = BackendCheck(names[0], graph, settings).files(
        stimulus.golden_tensors(graph, input, seed)
    )
    return output_folder.write(Path(out), names[0], contents, force)
