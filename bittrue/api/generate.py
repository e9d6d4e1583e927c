"""Write one backend's files for a model."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bittrue.backends import selection
from bittrue.backends.base import Settings
from bittrue.backends.table import BACKENDS
from bittrue.base import files, output_folder
from bittrue.check import stimulus
from bittrue.check.run import BackendCheck, on_host
from bittrue.check.stimulus import Stimulus
from bittrue.check.verdict import Outcome, Remarks
from bittrue.errors import InputError
from bittrue.golden.analysis import ranges
from bittrue.golden.arrays import Samples
from bittrue.golden.graph import Tensors
from bittrue.golden.importers.load import Target, load, match_notes
from bittrue.rtlgen.options import read_options


class GeneratedFiles(list[Path], Outcome):
    """The paths that were written, with the warnings, caveats and unchecked work of `sim`."""

    exit_code = 0
    notes: tuple[str, ...] = ()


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
) -> GeneratedFiles:
    """Writes one backend's files for `target` into `out`, and returns their paths."""
    names, settings = selection.select(backend), Settings(read_options(lanes, options), arch, seed)
    if len(names) != 1:
        raise InputError(f"name one backend of {', '.join(BACKENDS)}, not {backend!r}")
    graph = load(target, layer, match)
    selection.inapplicable(names, graph, settings.arch)
    check = BackendCheck(names[0], graph, settings)
    with stimulus.opened(graph, input, seed) as samples:
        golden = _test_vectors(check, samples)
    contents = check.files(golden)
    paths = GeneratedFiles(output_folder.write(Path(out), names[0], contents, force))
    risks = ranges.model_risks(graph)
    paths.remarks = samples.remarks | Remarks(risks) | on_host(check.hosted.host_work)
    paths.notes = match_notes(graph)
    return paths


def _test_vectors(check: BackendCheck, samples: Stimulus) -> Tensors:
    """Return the golden tensors that the backend's files need.

    The RTL testbench needs the inputs and outputs of every sample. GPU files need only the first
    sample.
    """
    core, chunks = check.hosted.core, (golden for _, golden in samples.chunks())
    first = next(chunks)
    ports = {t: [first[t]] for t in (*core.inputs, *core.outputs) if check.name == "rtl"}
    for golden in chunks:
        for tensor, parts in ports.items():
            parts.append(golden[tensor])
    return {**first, **{tensor: np.concatenate(parts) for tensor, parts in ports.items()}}
