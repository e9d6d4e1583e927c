"""Finding the operators that work across a dynamic batch."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.importers.batch import Shape, mixes_operands
from bittrue.golden.importers.onnx import supported
from bittrue.golden.importers.onnx.builder import Builder
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.movement import listed
from bittrue.golden.importers.onnx.reductions import softmax_axis
from bittrue.golden.importers.onnx.values import Operands, Value, shape_of


@dataclass
class Batch:
    """Follows the batch through the file's operators, for as long as it stays on axis 0."""

    batched: set[str] = field(default_factory=set)
    doubled: dict[str, NDArray[Any]] = field(default_factory=dict)  # sizes, for a batch of two
    across: dict[int, str] = field(default_factory=dict)

    def follow(self, op: Operator, operands: Operands, result: Value) -> None:
        twice = [self.doubled.get(name, x) for name, x in zip(op.inputs, operands, strict=False)]
        twice += operands[len(twice) :]
        is_batched = not self.batched.isdisjoint(op.inputs)
        is_sized = not self.doubled.keys().isdisjoint(op.inputs)
        if isinstance(result, np.ndarray) and (is_batched or is_sized):
            if is_batched:  # Shape
                twice[0] = np.broadcast_to(0, _doubled(shape_of(operands[0])))
            sizes = supported.OPERATORS[op.type][0](Builder(), op, twice)
            if isinstance(sizes, np.ndarray) and not np.array_equal(sizes, result):
                self.doubled[op.outputs[0]] = sizes
        elif is_batched and op.type == "Reshape":
            self._note(op, not _keeps_rows(op, twice, result.shape))
        elif is_batched or is_sized:
            self._note(op, is_sized or self._mixes(op, operands, result.shape))

    def _note(self, op: Operator, mixes: bool) -> None:
        if mixes:
            self.across[op.index] = op.type
        else:
            self.batched.add(op.outputs[0])

    def _mixes(self, op: Operator, operands: Operands, output: Shape) -> bool:
        named = [(name in self.batched, x) for name, x in zip(op.inputs, operands, strict=False)]
        batched = [shape_of(x) for is_batched, x in named if is_batched]
        rank, get = len(batched[0]), op.attributes.get
        kind = op.type.removeprefix("com.microsoft.")
        match kind.removeprefix("QLinear"):
            case "Add" | "Mul":
                pair = named[:4:3] if kind.startswith("QLinear") else named
                fixed = [shape_of(x) for is_batched, x in pair if not is_batched]
                return mixes_operands(batched, fixed, output)
            case "Concat":
                parts = named[2::3] if kind.startswith("QLinear") else named
                return len(parts) != len(batched) or get("axis") in (0, -rank)
            case "Softmax":
                return softmax_axis(op, batched[0]) == 0
            case "ArgMax":
                return get("axis", 0) in (0, -rank)
            case "Flatten":
                return get("axis", 1) in (0, -rank)
            case "ReduceMean" | "Squeeze":
                axes = listed(op, "axes", operands[1])
                return 0 in axes or -rank in axes or not (axes or get("noop_with_empty_axes"))
            case "Unsqueeze":
                return not {0, -len(output)}.isdisjoint(listed(op, "axes", operands[1]))
            case "Pad":
                return output[0] != batched[0][0]
            case "Transpose":
                return bool(get("perm", [rank - 1])[0])
            case "Gemm" | "QGemm" | "MatMul":
                return rank == 1 or bool(get("transA"))
        return False


def _keeps_rows(op: Operator, twice: Operands, output: Shape) -> bool:
    """Whether a Reshape of two samples only doubles its result's axis 0."""
    source, sizes = _doubled(shape_of(twice[0])), listed(op, "shape", twice[1])
    sizes = [size or source[axis] for axis, size in enumerate(sizes)]
    if not output or len(sizes) != len(output):
        return False
    return all(size in (-1, wanted) for size, wanted in zip(sizes, _doubled(output), strict=True))


def _doubled(shape: Shape) -> Shape:
    return (2 * shape[0], *shape[1:])
