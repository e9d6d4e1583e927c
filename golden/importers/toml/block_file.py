"""The target files that only --dut takes: a matrix product, and a requantizer on its own."""

from pathlib import Path

import numpy as np

from bittrue.base import files, schema
from bittrue.golden.importers.toml.file_keys import FORMAT, SIZES
from bittrue.golden.ops.base import checked_macs, checked_shape
from bittrue.golden.ops.blocks import Block, Operand, multiplier_bits
from bittrue.golden.ops.weighted import Linear
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import FRACTION_BITS, SHIFTS, Requant

MAX_BITS = 16  # so that the golden model's sums, in float64, stay exact
_MAX_DEPTH = 2**20


class BlockFile(schema.Table, frozen=True, kw_only=True):
    kind: str
    format: int = FORMAT
    description: str = ""

    def build(self, name: str) -> Block:
        raise NotImplementedError


class MatMulFile(BlockFile, frozen=True, kw_only=True):
    """c = a @ b, exactly."""

    shape: list[int]
    bits: int | list[int] = 8  # of both, or of a and of b
    signed: bool | tuple[bool, bool] = True

    def build(self, name: str) -> Block:
        rows, depth, columns = checked_shape("shape", self.shape, ("rows", "depth", "columns"))
        validate.integer("the depth", depth, (1, _MAX_DEPTH))
        checked_macs(rows * depth * columns)
        widths = validate.pair("bits", self.bits, (1, MAX_BITS))
        signs = (self.signed,) * 2 if isinstance(self.signed, bool) else self.signed
        a, b = (
            validate.signed_range(bits) if signed else (0, 2**bits - 1)
            for bits, signed in zip(widths, signs, strict=True)
        )
        weights = np.zeros(checked_shape("b's shape", (columns, depth)), np.int8)
        operands = {
            "a": Operand("input", (rows, depth), a, a, widths[0]),
            "b": Operand("weights", (depth, columns), b, b, widths[1], transposed=True),
        }
        layer = Linear((rows, depth), weights, Requant(0, 0), name=name)
        return Block(self.kind, layer, operands, "c", raw=True)


class RequantizeFile(BlockFile, frozen=True, kw_only=True):
    """output = clamp(requant(accumulator) + zero_point). Omitted values arrive at run time."""

    size: int = 16  # values in a sample
    rounding: str = "q0.31"
    multiplier: int | None = None
    shift: int | None = None
    zero_point: int = 0
    clamp: tuple[int, int] = validate.INT8

    def build(self, name: str) -> Block:
        size = validate.integer("size", self.size, SIZES)
        rule = schema.choose("rounding", self.rounding, FRACTION_BITS)
        requant = Requant(self.multiplier or 0, self.shift or 0, rule)
        weights, int8, int32 = np.zeros((size, 1), np.int8), validate.INT8, validate.INT32
        layer = Linear(
            (1, 1), weights, requant, output_zero_point=self.zero_point, clamp=self.clamp, name=name
        )

        def operand(
            role: str, tried: tuple[int, int], limits: tuple[int, int], bits: int, own: int | None
        ) -> Operand:
            constant = None if own is None else np.full(size, own)
            wide = min(tried[0], own or tried[0]), max(tried[1], own or tried[1])
            return Operand(role, (size,), wide, limits, bits, constant)

        multipliers = (0, 2**requant.fraction_bits - 1)
        operands = {
            "accumulator": operand("bias", int32, int32, 32, None),
            "multiplier": operand(
                "multiplier", multipliers, multipliers, multiplier_bits(requant), self.multiplier
            ),
            "shift": operand("shift", (0, SHIFTS[1]), SHIFTS, 8, self.shift),
            "zero_point": operand("output_zero_point", int8, int8, 8, self.zero_point),
        }
        return Block(self.kind, layer, operands, "output", raw=False)


KINDS: dict[str, type[BlockFile]] = {"matmul": MatMulFile, "requantize": RequantizeFile}


def read(path: Path) -> Block | None:
    """Read a matmul or requantize target. Return None if the file holds another kind."""
    table = schema.read_table(path, FORMAT)
    if (kind := KINDS.get(str(table.get("kind")))) is None:
        return None
    with files.blaming(path):
        return schema.convert(table, kind).build(path.stem)
