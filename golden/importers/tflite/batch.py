"""Finding the operators that work across a dynamic batch."""

from collections.abc import Sequence

from bittrue.golden.graph import Node
from bittrue.golden.importers.batch import mixes_operands
from bittrue.golden.importers.tflite.moving import reshape_argument
from bittrue.golden.importers.tflite.views import Operator
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import Binary
from bittrue.golden.ops.movement import Concat, Pad, Transpose
from bittrue.golden.ops.reductions import ArgMax, Mean


def across_batch(
    translated: Sequence[tuple[Operator, list[Node]]], batched: set[int]
) -> dict[int, str]:
    """`batched` starts as the inputs whose axis 0 is dynamic."""
    found = {}
    for operator, nodes in translated:
        if any(x.index in batched for x in operator.operands):
            if _mixes(operator, [*operator.stages, nodes[-1].layer][0], batched):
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
            return reshape_argument(operator)[:1] != (-1,)
        case "EXPAND_DIMS":
            return not {0, -rank - 1}.isdisjoint(reshape_argument(operator))
        case "SQUEEZE":
            axes = reshape_argument(operator)
            return not axes or 0 in axes or -rank in axes
    return False
