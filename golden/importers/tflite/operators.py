"""One operator of a TFLite flatbuffer, and what its reader finds out about it."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import tflite
from numpy.typing import ArrayLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.steps import Steps
from bittrue.golden.importers.tflite.flatbuffer import BUILTIN_CODE, enum_name, int_field, vector
from bittrue.golden.importers.tflite.tensors import CODES, MAX_RANK, Subgraph, Tensor
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.expression import Expression, clip
from bittrue.golden.quant import limits, scales
from bittrue.golden.quant.rounding import SHIFTS, Requant

Reading = Layer | Expression | Sequence[Expression] | NDArray[Any] | None


class Operator:
    """One operator, with a record of the tensors that its reader has fetched.

    A reader returns a layer that reads `operands`; or an expression for each output, which may use
    `steps`; or the value of an output that is constant.
    """

    def __init__(self, subgraph: Subgraph, index: int) -> None:
        self.index, self.subgraph, self.match = index, subgraph, subgraph.match
        self._table = subgraph.table.Operators(index)
        if self._table.OpcodeIndex() >= subgraph.model.OperatorCodesLength():
            raise IndexError
        code = subgraph.model.OperatorCodes(self._table.OpcodeIndex())
        # Either field may be left out. The package's BuiltinCode() trusts the old one below 127.
        number = max(code.DeprecatedBuiltinCode(), int_field(code, BUILTIN_CODE))
        self.name = enum_name(tflite.BuiltinOperator, number)
        if self.name == "CUSTOM":
            self.name += f" {(code.CustomCode() or b'')[:80].decode(errors='replace')!r}"
        self.inputs = vector(self._table.InputsAsNumpy(), limits.MAX_OPERANDS)
        self.outputs = vector(self._table.OutputsAsNumpy(), limits.MAX_OPERANDS)
        self.operands: list[Tensor] = []
        self.constants: list[Tensor] = []
        self.steps = Steps(index, subgraph.spare)
        self.axes: Collection[int] | None = None  # those that it works across, if that is known
        self.caveat: str | None = None
        self.bound = 0
        self.feeder: Operator | None = None  # writes the first input, which nothing else reads
        self.computed_shape: tuple[int, ...] | None = None  # LiteRT's, if the layer's may differ

    @property
    def is_micro(self) -> bool:
        """Whether tflite-micro's arithmetic applies. Otherwise it is one of LiteRT's."""
        return self.match == "tflite-micro"

    @property
    def kind(self) -> str:
        return self.name.lower()

    def has_input(self, position: int) -> bool:
        """Tell whether an input is given. The file marks an omitted one with -1."""
        return position < len(self.inputs) and self.inputs[position] >= 0

    def operand(self, position: int = 0, types: tuple[str, ...] = CODES) -> Tensor:
        self.operands.append(self.input(position, "input").of_type(*types))
        return self.operands[-1]

    def parameter(self, position: int, role: str, *types: str) -> Tensor:
        self.constants.append(self.input(position, role).of_type(*types))
        return self.constants[-1]

    def output(self, *types: str) -> Tensor:
        """Return the output, refusing other types. By default it must have the first operand's."""
        return self.result.of_type(*types or [self.operands[0].type])

    @property
    def result(self) -> Tensor:
        """The one output, whatever its type."""
        if len(self.results) != 1:
            raise InputError(f"it has {len(self.results)} outputs")
        return self.results[0]

    @cached_property
    def results(self) -> list[Tensor]:
        return [Tensor(self.subgraph, index, "output") for index in self.outputs]

    def intermediate(self, position: int, role: str) -> Tensor:
        listed = vector(self._table.IntermediatesAsNumpy(), limits.MAX_OPERANDS)
        return Tensor(self.subgraph, listed[position] if position < len(listed) else -1, role)

    def quantized(self, steps: Expression, clamp: tuple[int, int] | None = None) -> Expression:
        """Add the output's zero point to a value in the output's steps, and clamp it."""
        y = self.result
        return clip(steps + y.grid.zero_point, *clamp or y.range)

    def requant(self, scale: ArrayLike, rule: str = "q0.31", largest_sum: int = 2**31) -> Requant:
        """Return the Requant for an 8-bit output.

        A scale that is too large for a Requant is capped, as it saturates every nonzero sum anyway.
        """
        if (largest := float(np.max(scale))) < 2 ** -SHIFTS[0]:
            return Requant.from_scale(scale, rule)
        if largest_sum > (limit := 2**30 / largest):
            self.add_caveat(
                f"the runtime's int32 can overflow on a sum past {limit:.0f}, "
                f"as the scale is {largest:.3g}; here such a sum saturates"
            )
        return Requant.from_scale(np.minimum(scale, 2 ** (-SHIFTS[0] - 1)), rule)

    def compute(self, expression: Expression) -> Expression:
        """Store an intermediate value as a tensor."""
        return self.steps.compute(expression, self.kind)

    def options(self, kind: type) -> Any:
        """Return the options table, or None if the file leaves it out."""
        if (table := self._table.BuiltinOptions()) is None:
            return None
        found = enum_name(tflite.BuiltinOptions, self._table.BuiltinOptionsType())
        if found != kind.__name__:
            raise InputError(f"{found} in place of {kind.__name__}")
        options = kind()
        options.Init(table.Bytes, table.Pos)
        return options

    def listed_option(self, kind: type, name: str) -> tuple[int, ...]:
        options = self.options(kind)
        return vector(getattr(options, f"{name}AsNumpy")(), MAX_RANK) if options else ()

    def required_options(self, kind: type) -> Any:
        if (options := self.options(kind)) is None:
            raise InputError(f"it has no {kind.__name__}")
        return options

    def clamp(self, options: Any, is_delegated: bool) -> tuple[int, int]:
        """Return the output's range under the activation that `options` fuses."""
        code = options.FusedActivationFunction() if options else tflite.ActivationFunctionType.NONE
        activation = enum_name(tflite.ActivationFunctionType, code)
        if activation.lower() not in scales.ACTIVATIONS:
            raise InputError(f"the fused activation {activation}")
        y = self.output()
        if is_delegated:
            return scales.xnnpack_clamp(activation.lower(), *y.grid, y.offset)
        return scales.activation_clamp(activation.lower(), *y.grid, y.range)

    def beyond_micro(self, what: str) -> None:
        """Falls back on LiteRT's arithmetic for something that tflite-micro cannot run."""
        if self.is_micro:
            self.match = "litert"
            self.add_caveat(f"tflite-micro cannot run {what}, so this follows LiteRT's reference")

    def beyond_runtime(self, what: str, rule: str) -> None:
        """Add a caveat that the runtime cannot run `what`, and that `rule` applies here."""
        self.add_caveat(f"{self.match} cannot run {what}; here {rule}")

    def add_caveat(self, text: str, bound: int = 0) -> None:
        self.bound += bound
        self.caveat = f"{self.caveat}; {text}" if self.caveat else text

    def codes(self, types: tuple[str, ...] = CODES, position: int = 0) -> tuple[Tensor, Tensor]:
        """Return the quantized input and the output, which must have the same type."""
        x = self.operand(position, types)
        if x.type == "uint8":
            self.beyond_micro(f"{self.name} on uint8")
        return x, self.output()

    def input(self, position: int, role: str) -> Tensor:
        return Tensor(
            self.subgraph, self.inputs[position] if self.has_input(position) else -1, role
        )
