"""Programs from conda-forge, installed into the cache with neither root nor conda."""

import platform
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bittrue.base.cache import cached_folder, digest, find
from bittrue.errors import ToolError

CHANNEL = "conda-forge"


def install(specs: Sequence[str], keep: Sequence[str] | None = None) -> Path:
    """The prefix (holding bin/, lib/ ...) of an environment that satisfies `specs`.

    `keep` names the only packages of the solution to install, for those that would otherwise
    bring a whole compiler along. Only the first call needs the network.
    """

    def fill(prefix: Path) -> None:
        import asyncio

        print(f"Fetching {specs[0]} from {CHANNEL} into {prefix}", file=sys.stderr)
        try:
            asyncio.run(_fetch(specs, keep, prefix))
        except Exception as error:  # rattler's errors share no narrower base
            cause = " ".join(str(error).split()).rstrip(".")
            raise ToolError(f"Could not fetch {specs[0]} from {CHANNEL}: {cause}.") from error

    return cached_folder("conda", _key(specs, keep), fill, doing=f"fetching {specs[0]}, once")


def installed(specs: Sequence[str], keep: Sequence[str] | None = None) -> Path | None:
    """What `install` would give, if it would have nothing to fetch."""
    return find("conda", _key(specs, keep))


def _key(specs: Sequence[str], keep: Sequence[str] | None) -> str:
    return digest(sys.platform, platform.machine(), *specs, "keep", *(keep or ()))


async def _fetch(specs: Sequence[str], keep: Sequence[str] | None, prefix: Path) -> None:
    import rattler

    with tempfile.TemporaryDirectory(dir=prefix) as downloads:
        records = await rattler.solve(
            [CHANNEL],
            specs,
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            [record for record in records if keep is None or record.name.normalized in keep],
            prefix,
            cache_dir=Path(downloads, "packages"),
            show_progress=False,
        )
