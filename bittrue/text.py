"""Laying out what is printed."""

from collections.abc import Sequence

JSON_FORMAT = 1  # of every report


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: object) -> str:
    """Users' text on one line, with nothing that a terminal would act on."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in str(text))


def table(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """`align` has a "<" or ">" for each column, or a "+" for one that continues the last."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "".join(
        f" {{:<{width}}}" if side == "+" else f"  {{:{side}{width}}}"
        for side, width in zip(align, widths, strict=True)
    )
    return [layout[2:].format(*row).rstrip() for row in rows]
