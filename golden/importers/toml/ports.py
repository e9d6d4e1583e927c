"""The [ports] table of a layer file: what a user's own RTL calls each port."""

import re

from bittrue.base import schema
from bittrue.errors import InputError


class Ports(schema.Table, frozen=True):
    """The user's name for each default port. A port that is not listed keeps its default name."""

    clk: str | None = None
    rst: str | None = None
    rst_n: str | None = None
    start: str | None = None
    done: str | None = None
    x_addr: str | None = None
    x_dout: str | None = None
    y_addr: str | None = None
    y_we: str | None = None
    y_din: str | None = None
    s_axis_tvalid: str | None = None
    s_axis_tready: str | None = None
    s_axis_tdata: str | None = None
    s_axis_tlast: str | None = None
    m_axis_tvalid: str | None = None
    m_axis_tready: str | None = None
    m_axis_tdata: str | None = None
    m_axis_tlast: str | None = None
    tied: dict[str, int] | None = None  # further inputs, and the value to hold each at

    @property
    def names(self) -> dict[str, str]:
        values = {key: getattr(self, key) for key in self.__struct_fields__}
        return {key: name for key, name in values.items() if isinstance(name, str)}

    def check(self) -> None:
        for key, name in self.names.items():
            identifier(f"ports.{key}", name)
        for name in self.tied or ():
            identifier("a key of ports.tied", name)
        if self.rst and self.rst_n:
            raise InputError("give ports.rst or ports.rst_n, not both")


def identifier(what: str, name: str) -> str:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name)):
        raise InputError(f"{what} must be a Verilog identifier, not {name!r}")
    return name
