"""Run a listing on a real GPU, and compare its buffers with the interpreted and expected ones."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bittrue.base import files
from bittrue.base.files import Arrays
from bittrue.errors import ExecutionError, InputError
from bittrue.golden.ops.floats import is_float
from bittrue.listing.buffers import difference
from bittrue.listing.device.card import Card, CardKernel
from bittrue.listing.launch_file import Tolerance
from bittrue.listing.source import Source


def load_on_card(card: Card, origin: Path | str, isa: str, source: Source) -> CardKernel:
    if source.launch.variables or source.launch.variable_buffers:
        raise InputError("values for variables are not supported on a device")
    if isa == "ptx":
        return card.load(source.text, source.launch)
    if isinstance(origin, Path) and origin.suffix.lower() in (".cubin", ".fatbin"):
        return card.load(files.read_bytes(origin), source.launch)
    if source.banks or (source.launch.sass and source.launch.sass.variables):
        raise InputError("a listing with constant banks or variables needs its .cubin on a device")
    from bittrue.isa.sass.cubin import write_cubin
    from bittrue.isa.sass.parse import parse_function

    function = parse_function(source.text, source.launch.kernel)
    return card.load(write_cubin(function, source.launch), source.launch)


def card_failures(
    kernel: CardKernel,
    buffers: Arrays,
    interpreted: Arrays,
    expected: Arrays,
    tolerances: Mapping[str, Tolerance],
) -> list[str]:
    """Run the kernel on the GPU, and describe each buffer that differs."""
    try:
        results = kernel.run(buffers)
    except ExecutionError as error:
        return [f"on the GPU: {error}"]
    references = {"the interpreter's": interpreted, "the expected": expected}
    return [
        f"on the GPU, {name} against {whose}: {wrong.text}"
        for whose, reference in references.items()
        for name, result in results.items()
        if name in reference
        and (wrong := difference(result, _typed(name, reference, expected), tolerances.get(name)))
    ]


def _typed(name: str, reference: Arrays, expected: Arrays) -> np.ndarray:
    """View a reference buffer in the type that it is expected in, so that a tolerance applies."""
    array = reference[name]
    like = expected.get(name, array)
    if is_float(array.dtype) and array.size == like.size:
        return array
    return array.ravel().view(like.dtype).reshape(like.shape)
