"""Check whether a batched run would keep its samples apart.

bittrue runs samples one at a time. That equals a runtime's dynamic batch only if no operator mixes
values along axis 0.
"""

from collections.abc import Iterable

Shape = tuple[int, ...]


def mixes_operands(batched: Iterable[Shape], fixed: Iterable[Shape], output: Shape) -> bool:
    """Whether broadcasting moves the batch from axis 0, or pairs it with anything else."""
    return any(len(x) != len(output) or x[0] != output[0] for x in batched) or any(
        len(x) == len(output) and x[0] > 1 for x in fixed
    )
