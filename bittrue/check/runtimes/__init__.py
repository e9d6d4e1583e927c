"""The real runtimes, against which the golden model is checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from bittrue.base.text import pip_install
from bittrue.errors import ToolError


@dataclass(frozen=True)
class RuntimeRun:
    tensors: Mapping[int | str, NDArray[Any]]  # by `Stored.key`, in the file's layout and type
    version: str
    configuration: str
    notes: Sequence[str] = ()  # which can explain a difference


def not_installed(package: str) -> ToolError:
    return ToolError(f"{package} is not installed: run `{pip_install('bittrue[runtimes]')}`")
