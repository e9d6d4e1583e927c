"""Encode a CUtensorMap, the 128 bytes that describe a tensor to the tensor copy instructions.

NVIDIA calls it opaque. The fields are where the code that ptxas writes for `tensormap.replace` puts
them. The driver also fills in others, which are unknown, so a real GPU cannot use these maps.
"""

from collections.abc import Sequence
from typing import NamedTuple

from bittrue.errors import InputError

MAP_BYTES, MAP_ALIGN, MAX_RANK = 128, 64, 5
ADDRESS_BYTES = 8


class Field(NamedTuple):
    position: int  # in bits, from the start of the map
    width: int
    step: int = 0  # from one dimension's to the next

    def of(self, dimension: int) -> "Field":
        return Field(self.position + dimension * self.step, self.width)


# The rank, the sizes and the element strides are stored less one, and the strides in 16 bytes.
RANK, ELEMENT, INTERLEAVE, SWIZZLE = Field(68, 3), Field(71, 4), Field(75, 2), Field(77, 2)
NAN_FILL, TF32, ATOMICITY, ODD_SWIZZLE = Field(79, 1), Field(80, 1), Field(83, 2), Field(86, 1)
STRIDE_LOW, STRIDE_HIGH = Field(96, 32, 32), Field(224, 4, 4)
SIZE, ELEMENT_STRIDE, BOX = Field(256, 32, 32), Field(416, 3, 3), Field(440, 8, 8)

# The bytes of each type, in the order of ELEMENT's codes, which is not that of CUtensorMapDataType.
ELEMENT_BYTES = {"u8": 1, "u16": 2, "u32": 4, "s32": 4, "u64": 8, "s64": 8}
ELEMENT_BYTES |= {"f16": 2, "f32": 4, "f32.ftz": 4, "f64": 8, "bf16": 2}
SWIZZLE_BYTES = (0, 32, 64, 128)  # by SWIZZLE's code


def encode_tiled(
    element: str,
    sizes: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    *,
    swizzle: int = 0,
    element_strides: Sequence[int] | None = None,
    nan_fill: bool = False,
) -> bytes:
    """Return the 120 bytes after the tensor's address, checked as by cuTensorMapEncodeTiled.

    The innermost dimension comes first. `strides` are those of the others, and like `swizzle` are
    in bytes. As a launch argument, a map is a struct of a buffer and these bytes, aligned to 64.
    """
    rank = len(sizes)
    steps = element_strides or [1] * rank
    _need(element in ELEMENT_BYTES, f"an element type of {', '.join(ELEMENT_BYTES)}", element)
    _need(1 <= rank <= MAX_RANK, f"1 to {MAX_RANK} dimensions", rank)
    for name, given, count, low, high in (
        ("sizes", sizes, rank, 1, 2**32),
        ("strides", strides, rank - 1, 0, 2**40 - 16),
        ("box sizes", box, rank, 1, 256),
        ("element strides", steps, rank, 1, 8),
    ):
        fits = len(given) == count and all(low <= each <= high for each in given)
        _need(fits, f"{count} {name} from {low} to {high:,}", list(given))
    row = box[0] * ELEMENT_BYTES[element]
    _need(not any(each % 16 for each in strides), "strides in multiples of 16", list(strides))
    _need(row % 16 == 0, "a box whose rows are a multiple of 16 bytes", row)
    _need(swizzle in SWIZZLE_BYTES, "a swizzle of 0, 32, 64 or 128 bytes", swizzle)
    _need(row <= (swizzle or row), f"a box whose rows fit its swizzle of {swizzle} bytes", row)
    _need("f" in element or not nan_fill, "a float type to fill with NaN", element)

    values = {
        RANK: rank - 1,
        ELEMENT: list(ELEMENT_BYTES).index(element),
        SWIZZLE: SWIZZLE_BYTES.index(swizzle),
        NAN_FILL: int(nan_fill),
    }
    for field, numbers in ((SIZE, sizes), (BOX, box), (ELEMENT_STRIDE, steps)):
        values |= {field.of(n): number - 1 for n, number in enumerate(numbers)}
    for n, stride in enumerate(strides):
        values[STRIDE_HIGH.of(n)], values[STRIDE_LOW.of(n)] = divmod(stride // 16, 2**32)
    bits = sum(int(value) << field.position for field, value in values.items())
    return bits.to_bytes(MAP_BYTES, "little")[ADDRESS_BYTES:]


def _need(holds: bool, wanted: str, found: object) -> None:
    if not holds:
        raise InputError(f"a tensor map needs {wanted}, not {found}")
