"""Samples run one by one. That equals a dynamic batch only if axis 0 keeps them apart."""

from collections.abc import Iterable

Shape = tuple[int, ...]


def mixes_operands(batched: Iterable[Shape], fixed: Iterable[Shape], output: Shape) -> bool:
    """Whether broadcasting moves the batch from axis 0, or pairs it with anything else."""
    return any(len(x) != len(output) or x[0] != output[0] for x in batched) or any(
        len(x) == len(output) and x[0] > 1 for x in fixed
    )
