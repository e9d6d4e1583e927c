"""Find the operators that mix the samples of a dynamic batch."""

from collections.abc import Iterable

from bittrue.golden.importers.batch import mixes_operands
from bittrue.golden.importers.tflite.operators import Operator
from bittrue.golden.importers.tflite.readers import PER_SAMPLE


def across_batch(operators: Iterable[Operator], batched: set[int]) -> dict[int, str]:
    """Return their names, by index. `batched` starts as the inputs whose axis 0 is dynamic."""
    found = {}
    for operator in operators:
        if any(x.index in batched for x in operator.operands):
            if _mixes(operator, batched):
                found[operator.index] = operator.name
            else:
                batched.update(operator.outputs)
    return found


def _mixes(operator: Operator, batched: set[int]) -> bool:
    if operator.name not in PER_SAMPLE and (operator.axes is None or 0 in operator.axes):
        return True
    if len(operator.operands) == 1 or operator.name in ("GATHER", "EMBEDDING_LOOKUP"):
        return False
    # What is computed from a shape may well follow the batch, as a transformer's class token does.
    fixed = [x.shape for x in operator.operands if x.index not in batched and not x.is_folded]
    if operator.name in ("CONCATENATION", "PACK"):
        return bool(fixed)
    shapes = [x.shape for x in operator.operands if x.index in batched]
    if operator.name == "BATCH_MATMUL":
        fixed = [shape for shape in fixed if len(shape) > 2]
    return mixes_operands(shapes, fixed, operator.result.shape)
