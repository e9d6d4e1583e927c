"""Fill a page's template. Every value is escaped, so users' names stay text."""

from functools import cache
from typing import TYPE_CHECKING

from bittrue.base.text import counted, printable
from bittrue.pages.drawing import draw, legend

if TYPE_CHECKING:
    from jinja2 import Environment


def render(page: str, **values: object) -> str:
    return _environment().get_template(f"{page}.html").render(values)


@cache
def _environment() -> "Environment":
    from importlib.metadata import version

    import jinja2  # most runs write no page

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bittrue.pages"),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "number": "{:,}".format, "share": _share}
    environment.globals |= {"draw": draw, "legend": legend(), "version": version("bittrue")}
    return environment


def _visible(value: object) -> object:
    """Escape control characters, which could reorder text, and path bytes that are not UTF-8."""
    if hasattr(value, "__html__"):
        return value
    return "\n".join(map(printable, str(value).split("\n")))


def _share(part: int, whole: int) -> str:
    return f"{1000 * part // max(whole, 1) / 10}%"  # rounded down, so 100% means all
