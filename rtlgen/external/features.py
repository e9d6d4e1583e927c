"""The ways in which a piece is cut and moved, by name, for a campaign's coverage."""

from collections.abc import Iterator, Sequence

from bittrue.rtlgen.external.pieces import Located, Piece
from bittrue.rtlgen.schedule.nest import PIXEL, TILE
from bittrue.rtlgen.schedule.passes import Pass

_CUTS = ("a sum", "channels", "pixels", "a formula")
_SOURCES = ("kept on chip", "loaded in 1-D", "loaded in 2-D", "loaded in 3-D")
_RESULTS = [(how, to) for to in ("kept on chip", "stored") for how in ("dense", "strided")]

TILING_FEATURES = (
    *(f"tiling cuts {what}" for what in _CUTS),
    *(f"a tile {how}" for how in _SOURCES),
    *(f"{how} results {to}" for how, to in _RESULTS),
)


def features(
    piece: Piece, whole: Pass, sources: Sequence[Located], is_stored: bool
) -> Iterator[str]:
    for level, turns in piece.ranges.items():
        if len(turns) < whole.nest.loops[level].turns:
            group = -1 if whole.task.formula else (level >= TILE) + (level >= PIXEL)
            yield f"tiling cuts {_CUTS[group]}"
    for each in sources:
        yield f"a tile {_SOURCES[len(each.footprint.dimensions) if each.footprint else 0]}"
    if piece.results.tensor is not None:
        how, to = _RESULTS[2 * is_stored + bool(piece.results.skip)]
        yield f"{how} results {to}"
