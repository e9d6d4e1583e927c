"""The API functions of `bittrue cache`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bittrue.base import cache
from bittrue.base.text import printable, table


@dataclass(frozen=True)
class CacheInfo:
    """What the cache holds. Sizes are in bytes."""

    folder: Path
    bound: int
    kinds: Mapping[str, tuple[int, int]]  # the number of entries, and their size

    @property
    def entries(self) -> int:
        return sum(count for count, _ in self.kinds.values())

    @property
    def size(self) -> int:
        return sum(size for _, size in self.kinds.values())

    def __str__(self) -> str:
        rows = [(printable(k), f"{n:,}", _megabytes(size)) for k, (n, size) in self.kinds.items()]
        heading = (
            f"{printable(self.folder)}: {_megabytes(self.size)} of at most {self.bound / 1e9:g} GB"
        )
        if not rows:
            return f"{printable(self.folder)}: empty, with a limit of {self.bound / 1e9:g} GB"
        return "\n".join([heading, *table([("kind", "entries", "size"), *rows], "<>>")])


def cache_info() -> CacheInfo:
    """Return the cache's folder, its size limit, and the size of each kind of entry."""
    kinds: dict[str, tuple[int, int]] = {}
    for entry in cache.entries():
        count, size = kinds.get(kind := entry.folder.parent.name, (0, 0))
        kinds[kind] = count + 1, size + entry.size
    return CacheInfo(cache.cache_root(), cache.bound(), dict(sorted(kinds.items())))


def clear_cache() -> CacheInfo:
    """Empties the cache, and returns what is left: the entries that other processes are using."""
    for entry in cache.entries():
        cache.discard(entry.folder)
    return cache_info()


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
