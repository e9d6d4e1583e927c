"""Run LiteRT and tflite-micro in a separate process, as they log freely and may abort."""

import atexit
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from bittrue.base import files
from bittrue.check.runtimes import RuntimeRun, not_installed
from bittrue.errors import ToolError
from bittrue.golden.importers.load import cut_at
from bittrue.golden.importers.tflite import kept_operators

# Each way to run a model: its package, and its name in reports. "default" gives only the outputs.
RUNNERS = {
    "tflite-micro": ("tflite-micro", "its interpreter, with default options"),
    "litert": ("ai-edge-litert", "LiteRT's reference kernels (OpResolverType.BUILTIN_REF)"),
    **dict.fromkeys(
        ["xnnpack", "default"], ("ai-edge-litert", "LiteRT's default interpreter (XNNPACK)")
    ),
}


def run(
    path: files.PathLike, match: str, frames: Sequence[Mapping[int | str, NDArray[Any]]]
) -> list[RuntimeRun]:
    """Return each frame's inputs and operator outputs, by tensor index.

    One interpreter runs all the frames.
    """
    package, configuration = RUNNERS[match]
    try:
        version = metadata.version(package)
    except metadata.PackageNotFoundError:
        raise not_installed(package) from None
    content, cut = files.read_bytes(Path(path)), None
    if until := cut_at(path):
        cut = kept_operators(content, until), list(map(int, until))
    reply = _worker().ask((match, content, [dict(frame) for frame in frames], cut))
    if isinstance(reply, str):
        hint = "; for LiteRT, use --match xnnpack or litert" if match == "tflite-micro" else ""
        raise ToolError(f"{package} {version} cannot run {path}: {reply}{hint}")
    return [RuntimeRun(tensors, version, configuration) for tensors in reply]


class _Worker:
    """The runtime's process. It outlives a sample, as importing takes longer than running."""

    def __init__(self) -> None:
        self._resources = ExitStack()
        log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._log = self._resources.enter_context(log)
        script = Path(__file__).with_name("tflite_worker.py")
        self._process = self._resources.enter_context(
            subprocess.Popen(
                [sys.executable, "-P", script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
            )
        )
        atexit.register(self._close)

    def ask(self, request: object) -> Any:
        """Send a request. Return the tensors, or the cause of a failure as text."""
        assert self._process.stdin
        assert self._process.stdout
        self._log.seek(0)
        self._log.truncate()
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            reply = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self._process.wait()
            ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            reply = f"it crashed ({ending})"
        except BaseException:
            self._close()
            raise
        if isinstance(reply, str):
            self._log.seek(0)
            logged = self._log.read().decode(errors="replace").splitlines()[-3:]
            reply = " ".join(" ".join([reply, *logged]).split())
            self._close()  # a runtime that failed may have damaged its own memory
        return reply

    def _close(self) -> None:
        _worker.cache_clear()
        atexit.unregister(self._close)
        self._process.kill()
        with suppress(BrokenPipeError):
            self._resources.close()


_worker = cache(_Worker)
