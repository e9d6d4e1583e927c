"""Finding the operators that work across a dynamic batch."""

from collections.abc import Sequence

import tflite

from bittrue.golden.batch import mixes_operands
from bittrue.golden.elementwise import Binary
from bittrue.golden.graph import Node
from bittrue.golden.layers import Layer
from bittrue.golden.movement import Concat, Pad, Transpose
from bittrue.golden.reductions import ArgMax, Mean
from bittrue.golden.tflite.views import MAX_RANK, Operator, vector


def across_batch(
    translated: Sequence[tuple[Operator, list[Node]]], batched: set[int]
) -> dict[int, str]:
    """`batched` starts as the inputs whose axis 0 is dynamic."""
    found = {}
    for operator, nodes in translated:
        if any(x.index in batched for x in operator.operands):
            if _mixes(operator, nodes[-1].layer, batched):
                found[operator.index] = operator.name
            else:
                batched.add(operator.result.index)
    return found


def _mixes(operator: Operator, layer: Layer, batched: set[int]) -> bool:
    fixed = [x.shape for x in operator.operands if x.index not in batched]
    match layer:
        case Binary():
            shapes = [x.shape for x in operator.operands if x.index in batched]
            return mixes_operands(shapes, fixed, layer.output_shape)
        case ArgMax() | Concat():
            return layer.axis == 0 or bool(fixed)
        case Mean():
            return 0 in layer.axes
        case Pad():
            return any(layer.sizes[0])
        case Transpose():
            return layer.axes[0] != 0
    rank = len(layer.input_shape)
    match operator.name:
        case "SOFTMAX":
            return rank == 1
        case "FULLY_CONNECTED":
            return len(operator.operands[0].shape) == 1
        case "RESHAPE":
            sizes = _listed(operator) or _option(operator, tflite.ReshapeOptions, "NewShape")
            return sizes[:1] != (-1,)
        case "EXPAND_DIMS":
            return not {0, -rank - 1}.isdisjoint(_listed(operator))
        case "SQUEEZE":
            axes = _option(operator, tflite.SqueezeOptions, "SqueezeDims")
            return not axes or 0 in axes or -rank in axes
    return False


def _listed(operator: Operator) -> tuple[int, ...]:
    given = [x for x in operator.constants if x.is_constant]
    return vector(given[0].constant().ravel(), MAX_RANK) if given else ()


def _option(operator: Operator, kind: type, name: str) -> tuple[int, ...]:
    options = operator.options(kind)
    return vector(getattr(options, f"{name}AsNumpy")(), MAX_RANK) if options else ()
