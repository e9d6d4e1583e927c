"""The API function of `bittrue lower`."""

import os
from pathlib import Path

from bittrue.base import files
from bittrue.base.files import PathLike
from bittrue.errors import InputError
from bittrue.isa.air.lower import lower_copies


def lower(module: PathLike) -> str:
    """Return the AIR module at this path, with its asynchronous copies rewritten as loops."""
    if not isinstance(module, str | os.PathLike):
        raise InputError(f"the module must be a path, not {type(module).__name__}")
    if (path := Path(module)).suffix.lower() != ".ll":
        raise InputError(f"{path} is not a .ll file: only AIR text can be lowered")
    try:
        text = files.read_bytes(path).decode()  # read_text would change the line ends
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None
    with files.blaming(path):
        return lower_copies(text)
