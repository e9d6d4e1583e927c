"""Cut a model for --until, and suggest a cut that leaves out unsupported operators."""

from collections.abc import Collection, Sequence

from bittrue.errors import InputError
from bittrue.golden.importers.tflite import variables
from bittrue.golden.importers.tflite.operators import Operator
from bittrue.golden.importers.tflite.tensors import QUANTIZED, Tensor


def tensor_numbers(until: Sequence[str], operators: Sequence[Operator]) -> tuple[int, ...]:
    written = {str(tensor): tensor for operator in operators for tensor in operator.outputs}
    if unknown := [name for name in until if name not in written]:
        raise InputError(
            f"--until {unknown[0]}: no operator writes a tensor with that index; "
            f"the last ones are {', '.join(list(written)[-5:])}"
        )
    return tuple(dict.fromkeys(written[name] for name in until))


def needed(operators: Sequence[Operator], tensors: Collection[int]) -> list[Operator]:
    """Return the operators that the tensors depend on, including any that set their variables."""
    names = {op.outputs[0]: variables.name_of(op) for op in operators if op.name == "VAR_HANDLE"}
    wanted, read, kept = set(tensors), set[object](), set[int]()
    while True:
        count = len(kept)
        for op in reversed(operators):
            name = names.get(op.inputs[0]) if op.inputs else None
            sets_state = (
                name in read if op.name == "ASSIGN_VARIABLE" else op.name == "CALL_ONCE" and read
            )
            if sets_state or wanted.intersection(op.outputs):
                kept.add(op.index)
                wanted.update(op.inputs)
                read |= {name} if op.name == "READ_VARIABLE" else set()
        if len(kept) == count:
            return [op for op in operators if op.index in kept]


def before(
    operators: Sequence[Operator], refused: Collection[int], outputs: Sequence[int]
) -> list[int]:
    """Return the last quantized tensors that depend on no unsupported operator."""
    lost: set[int] = set()
    good: dict[int, Tensor] = {}
    wanted = list(outputs)
    for op in operators:
        if op.index in refused or lost.intersection(op.inputs):
            if op.name in ("ASSIGN_VARIABLE", "CALL_ONCE"):
                return []
            lost.update(op.outputs)
            islands = op.subgraph.islands
            wanted += [islands[x].codes.value if x in islands else x for x in op.inputs]
        elif any(not x.is_constant for x in op.operands):
            good |= {
                y.index: y
                for y in op.results
                if y.type in QUANTIZED and y.index not in op.subgraph.islands
            }
    return sorted(good.keys() & wanted)
