"""The limits on a model's size. MobileNetV2 has 66 operators, 3.5M weights and 300M MACs."""

from pathlib import Path

from bittrue.base import files
from bittrue.errors import InputError

MAX_MODEL_BYTES = 2**28
MAX_OPERATORS = 2048
MAX_OPERANDS = 256  # of one operator
MAX_WEIGHTS = 2**26  # constant elements, counted once for each operator that reads them
MAX_MODEL_MACS = 2**34
MAX_ACTIVATIONS = 2**28  # elements that pass between the layers, for one sample


def check(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise InputError(f"the model has {count:,} {what}, over the limit of {limit:,}")


def read_model_bytes(path: Path) -> bytes:
    return files.read_bytes(path, MAX_MODEL_BYTES)
