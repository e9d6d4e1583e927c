"""The previous release, unpacked from git, so that a benchmark can time it in the same run."""

import io
import os
import subprocess
import tarfile
from functools import cache

from figure import ROOT

RELEASE = "b88c839"
_SUBPACKAGES = ("golden", "isa", "rtlgen", "sim", "tb")


@cache
def release_environment() -> dict[str, str]:
    """Return environment variables under which `import bittrue` finds RELEASE."""
    folder = ROOT / "build" / RELEASE
    parents = {"bittrue": folder} | dict.fromkeys(_SUBPACKAGES, folder / "bittrue")
    for name, parent in parents.items():
        command = ["git", "archive", RELEASE, name]
        archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(parent, filter="data")
    return os.environ | {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
