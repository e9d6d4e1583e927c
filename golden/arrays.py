"""Users' arrays, which are in the model's own layout and type, to and from a graph's tensors."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.base import files
from bittrue.errors import InputError
from bittrue.golden.graph import Graph, Tensor, Tensors
from bittrue.golden.ops.floats import is_float
from bittrue.golden.quant import validate

Named = Mapping[str, ArrayLike]
Samples = files.PathLike | ArrayLike | Named


def keys(word: str, tensors: Sequence[int]) -> dict[str, int]:
    """One tensor is called `word`, and several are `word_0`, `word_1` and so on."""
    if len(tensors) == 1:
        return {word: tensors[0]}
    return {f"{word}_{position}": tensor for position, tensor in enumerate(tensors)}


@contextmanager
def opened(given: Samples, word: str) -> Iterator[Named]:
    """Arrays by name, where a lone one is called `word`. Complaints about a file name it."""
    if isinstance(given, str | os.PathLike):
        content = files.read_arrays(Path(given))
        with files.blaming(given), opened(content, word) as arrays:
            yield arrays
    else:
        yield given if isinstance(given, Mapping) else {word: given}


def take(graph: Graph, arrays: Named, wanted: Mapping[str, int]) -> dict[int, Tensor]:
    """The `wanted` arrays as the graph's tensors."""
    if missing := [key for key in wanted if key not in arrays]:
        raise InputError(f"there is no array named {missing[0]!r}, only {list(arrays)}")
    tensors = {}
    for key, tensor in wanted.items():
        stored, what = graph.as_stored(tensor), key if key.isidentifier() else repr(key)
        array = _typed(what, arrays[key], graph.stored_dtype(tensor))
        if array.dtype.kind == "f" and not graph.float_nodes and np.isnan(array).any():
            place = validate.first(np.isnan(array))
            raise InputError(f"the {what} is NaN at {place}, and no code stands for that")
        tensors[tensor] = stored.inward(_shaped(what, array, stored.shape), graph.shapes[tensor])
    return tensors


def outputs(graph: Graph, tensors: Tensors, word: str) -> dict[str, NDArray[Any]]:
    """The model's outputs, with the samples stacked on axis 0. bfloat16 is widened for files."""
    tensors = {
        t: y.astype(np.float32) if y.dtype.name == "bfloat16" else y for t, y in tensors.items()
    }
    stored = {key: (graph.as_stored(t), tensors[t]) for key, t in keys(word, graph.outputs).items()}
    return {key: form.outward(y).reshape(-1, *form.shape[1:]) for key, (form, y) in stored.items()}


def _typed(what: str, values: ArrayLike, dtype: np.dtype[Any]) -> NDArray[Any]:
    if is_float(dtype):
        return _floats(what, values, dtype)
    given = np.asarray(values).dtype if hasattr(values, "dtype") else dtype
    if given != dtype and given.kind in "iu" and given.itemsize == dtype.itemsize == 1:
        raise InputError(f"the {what} must be {dtype}, not {given}")  # its codes mean other values
    bounds = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return np.asarray(validate.integers(f"the {dtype} {what}", values, bounds), dtype, order="C")


def _floats(what: str, values: ArrayLike, dtype: np.dtype[Any]) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"the {what} must be a rectangular array of floats") from None
    if not is_float(array.dtype):  # integers may well be codes
        raise InputError(f"the {what} must hold floats, not {array.dtype} values")
    if not array.size:
        raise InputError(f"the {what} is empty")
    with np.errstate(all="ignore"):
        return np.asarray(array, dtype, order="C")


def _shaped(what: str, array: NDArray[Any], shape: tuple[int, ...]) -> Tensor:
    """Samples of `shape`, stacked on its batch axis or on a new one, or one with no batch axis."""
    batch, *rest = shape = shape or (1,)
    stacked = list(array.shape[1:]) == rest and array.ndim and len(array) % batch == 0
    if not (stacked or array.shape[1:] == shape or (1, *array.shape) == shape):
        wanted = ", ".join(["n" if batch == 1 else f"{batch}n", *map(str, rest)])
        raise InputError(f"the {what} must have shape ({wanted}) for n samples, not {array.shape}")
    return array.reshape(-1, *shape)
