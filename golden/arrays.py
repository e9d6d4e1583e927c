"""Convert between users' arrays, in the model's own layout and type, and a graph's tensors."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.base import array_files, files
from bittrue.base.array_files import FileArray
from bittrue.errors import InputError
from bittrue.golden.graph import Graph, Tensor, Tensors
from bittrue.golden.ops.floats import is_float
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import round_away

_TIES_EVEN = ("onnxruntime", "xnnpack")

Named = Mapping[str, ArrayLike | FileArray]
Samples = files.PathLike | ArrayLike | Named


def keys(word: str, tensors: Sequence[int]) -> dict[str, int]:
    """Name the tensors: a single one is `word`, and several are `word_0`, `word_1` and so on."""
    if len(tensors) == 1:
        return {word: tensors[0]}
    return {f"{word}_{position}": tensor for position, tensor in enumerate(tensors)}


@contextmanager
def opened(graph: Graph, given: Samples, word: str) -> Iterator[Named]:
    """Yield the "input" or "output" arrays by name. A file stays open, for partial reads."""
    wanted = keys(word, graph.inputs if word == "input" else graph.outputs)
    with ExitStack() as stack:
        content: Any = given
        if isinstance(given, str | os.PathLike):
            content = stack.enter_context(_opened_file(graph, Path(given), wanted))
        if not isinstance(content, Mapping):
            content = {word: content}
        elif list(content) == [f"arr_{n}" for n in range(len(wanted))]:  # as savez names them
            content = dict(zip(wanted, content.values(), strict=True))
        yield content


def loaded(graph: Graph, path: Path, word: str) -> dict[str, NDArray[Any]]:
    """Read all the arrays of a file into memory."""
    with opened(graph, path, word) as named, files.blaming(path):
        return {
            k: x.load() if isinstance(x, FileArray) else np.asarray(x) for k, x in named.items()
        }


def blaming(given: Samples | None) -> AbstractContextManager[None]:
    """Prefix any InputError with the file's name, if the samples came from a file."""
    return files.blaming(given) if isinstance(given, str | os.PathLike) else nullcontext()


def _opened_file(
    graph: Graph, path: Path, wanted: Mapping[str, int]
) -> AbstractContextManager[Any]:
    if (suffix := path.suffix.lower()) not in (*array_files.TABLES, *array_files.RAW):
        return array_files.opened_numpy(path)
    if len(wanted) > 1:
        raise InputError(f"{path} can hold only one tensor: give a .npz with {', '.join(wanted)}")
    (tensor,) = wanted.values()
    reader = array_files.opened_raw if suffix in array_files.RAW else array_files.opened_table
    return reader(path, graph.as_stored(tensor).shape or (1,), graph.stored_dtype(tensor))


class Series:
    """The samples that a user gave for one tensor, converted a few at a time."""

    def __init__(self, graph: Graph, key: str, tensor: int, values: ArrayLike | FileArray) -> None:
        self._graph, self._tensor = graph, tensor
        self.what = key if key.isidentifier() else repr(key)
        self._stored, self._dtype = graph.as_stored(tensor), graph.stored_dtype(tensor)
        try:
            self._array = values if isinstance(values, FileArray) else np.asarray(values)
        except ValueError:
            raise InputError(f"the {self.what} must be a rectangular array of numbers") from None
        if not math.prod(self._array.shape):
            raise InputError(f"the {self.what} is empty")
        self.shape, given = self._array.shape, self._array.dtype
        self.count = _count(self.what, self.shape, self._stored.shape)
        self.is_real = is_float(given) and self._dtype.kind in "iu" and self._dtype.itemsize <= 2
        if self.is_real and tensor not in graph.scales:
            raise InputError(
                f"the {self.what} must hold integers, not {given} values, "
                "as the target gives no scale to quantize them by"
            )
        if is_float(self._dtype) and not is_float(given):  # integers may well be quantized values
            raise InputError(f"the {self.what} must hold floats, not {given} values")
        if (
            given != self._dtype
            and given.kind in "iu"
            and given.itemsize == self._dtype.itemsize == 1
        ):
            raise InputError(f"the {self.what} must be {self._dtype}, not {given}")

    def read(self, start: int, stop: int) -> Tensor:
        """Return the samples from `start` to `stop`, converted to the graph's layout and type."""
        part = f"in samples {start:,} to {min(stop, self.count) - 1:,}"
        with files.blaming(part) if start else nullcontext():
            values = self._typed(self.as_given(start, stop))
        shaped = values.reshape(-1, *(self._stored.shape or (1,)))
        return self._stored.inward(shaped, self._graph.shapes[self._tensor])

    def as_given(self, start: int, stop: int) -> NDArray[Any]:
        size, array = math.prod(self._stored.shape), self._array
        first, last = start * size, min(stop, self.count) * size
        if isinstance(array, FileArray):
            flat = array.read(first, last)
        else:
            rows = len(array) // self.count if self.count > 1 else None
            flat = array[start * rows : stop * rows] if rows else array
        return flat.reshape(-1, *self.shape[1:]) if self.shape else flat.reshape(())

    def steps(self, reals: NDArray[Any]) -> NDArray[Any]:
        """Convert real values to signed quantized ones, without rounding or clipping."""
        scale, zero_point = self._graph.scales[self._tensor]
        return np.asarray(reals / np.float64(scale) + zero_point)

    def _typed(self, values: NDArray[Any]) -> NDArray[Any]:
        if values.dtype.kind == "f" and not self._graph.float_nodes and np.isnan(values).any():
            place = validate.first(np.isnan(values))
            raise InputError(f"the {self.what} is NaN at {place}, which cannot be quantized")
        with np.errstate(all="ignore"):
            if is_float(self._dtype):
                return np.asarray(values, self._dtype, order="C")
            if self.is_real:
                scale, zero_point = self._graph.scales[self._tensor]
                steps = np.clip(values.astype(np.float32) / np.float32(scale), -(2**16), 2**16)
                rounded = np.rint(steps) if self._graph.match in _TIES_EVEN else round_away(steps)
                ends = validate.type_range(self._dtype)
                values = np.clip(rounded + zero_point, *ends).astype(np.int32)
                values += 128 * self._stored.unsigned
        bounds = int(np.iinfo(self._dtype).min), int(np.iinfo(self._dtype).max)
        bounds = self._graph.index_ranges.get(self._tensor, bounds)
        checked = validate.integers(f"the {self._dtype} {self.what}", values, bounds)
        return np.asarray(checked, self._dtype, order="C")


def take(graph: Graph, arrays: Named, wanted: Mapping[str, int]) -> dict[int, Series]:
    """Return the `wanted` arrays, keyed by the graph's tensor."""
    if missing := [key for key in wanted if key not in arrays]:
        raise InputError(f"there is no array named {missing[0]!r}, only {list(arrays)}")
    return {tensor: Series(graph, key, tensor, arrays[key]) for key, tensor in wanted.items()}


def outputs(graph: Graph, tensors: Tensors, word: str) -> dict[str, NDArray[Any]]:
    """Return the model's outputs, with the samples on axis 0. bfloat16 becomes float32."""
    tensors = {
        t: y.astype(np.float32) if y.dtype.name == "bfloat16" else y for t, y in tensors.items()
    }
    stored = {key: (graph.as_stored(t), tensors[t]) for key, t in keys(word, graph.outputs).items()}
    return {key: form.outward(y).reshape(-1, *form.shape[1:]) for key, (form, y) in stored.items()}


def _count(what: str, given: tuple[int, ...], shape: tuple[int, ...]) -> int:
    """Count the samples in an array of shape `given`.

    They may be stacked on the batch axis of `shape` or on a new axis. One sample may omit the batch
    axis.
    """
    batch, *rest = shape = shape or (1,)
    stacked = list(given[1:]) == rest and given and given[0] % batch == 0
    if not (stacked or given[1:] == shape or (1, *given) == shape):
        wanted = ", ".join(["n" if batch == 1 else f"{batch}n", *map(str, rest)])
        raise InputError(f"the {what} must have shape ({wanted}) for n samples, not {given}")
    return math.prod(given) // math.prod(shape)
