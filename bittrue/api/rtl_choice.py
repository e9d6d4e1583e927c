"""Turn the arguments that say where the RTL comes from into one source."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bittrue.backends.base import Folder, Generated, Netlist, RtlSource, Settings
from bittrue.base.files import PathLike
from bittrue.errors import InputError
from bittrue.golden.importers.load import Target
from bittrue.rtlgen.synth.parts import netlist_part


@dataclass(frozen=True)
class RtlChoice:
    netlist: bool
    part: str | None
    rtl: PathLike | None
    dut: PathLike | Sequence[PathLike] | None
    top: str | None
    max_cycles: int | None

    def resolve(
        self, target: Target, backends: Sequence[str], settings: Settings, has_options: bool
    ) -> tuple[RtlSource, dict[str, object]]:
        """Return the source, and the flags that name it again."""
        if "rtl" not in backends and (self.netlist or self.rtl is not None):
            what = "a netlist" if self.netlist else "an RTL folder"
            raise InputError(f"{what} needs the rtl backend")
        part, source = netlist_part(self.netlist, self.part), settings.source
        if (self.dut, self.top, self.max_cycles) != (None, None, None):
            from bittrue.backends.dut import read_dut, source_paths

            if has_options or self.netlist or self.rtl is not None:
                raise InputError("--lanes, --option, --netlist and --rtl do not apply to --dut")
            dut = read_dut(target, self.dut, self.top, self.max_cycles)
            paths = source_paths(self.dut)
            return dut, {"dut": paths, "top": dut.top, "max-cycles": self.max_cycles}
        if self.rtl is not None:
            if has_options:
                raise InputError(
                    f"{self.rtl} keeps the lanes and options that it was generated with"
                )
            if not Path(self.rtl).is_dir():
                raise InputError(f"{Path(self.rtl)} is not a folder")
            source = Folder(Path(self.rtl))
        assert isinstance(source, Generated | Folder)
        flags = {"netlist": self.netlist, "part": self.part, "rtl": self.rtl}
        return Netlist(source, part) if part else source, {**flags}
