"""Build the nodes that one operator is decomposed into."""

from collections.abc import Iterator

from numpy.typing import DTypeLike

from bittrue.golden.graph import Node
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.expression import Expression, operand
from bittrue.golden.ops.formula import Formula


class Steps:
    """Collects one operator's nodes. Tensors are expressions, so that formulas can use them."""

    def __init__(self, index: int, spare: Iterator[int]) -> None:
        """`spare` gives tensor numbers that are not in use."""
        self.index, self.spare = index, spare
        self.nodes: list[Node] = []

    def add(self, layer: Layer, *reads: Expression) -> Expression:
        """Append a layer that reads `reads`, and return its output. A formula needs no `reads`."""
        inputs = layer.tensors if isinstance(layer, Formula) else tuple(x.value for x in reads)
        self.nodes.append(Node(self.index, layer, inputs, next(self.spare)))
        return operand(self.nodes[-1].output, layer.output_shape, layer.output_dtype)

    def compute(
        self, expression: Expression, kind: str, dtype: DTypeLike | None = None
    ) -> Expression:
        """Store an expression as a tensor, by default in the narrowest type that holds it."""
        return self.add(Formula(expression, expression.dtype if dtype is None else dtype, kind))
