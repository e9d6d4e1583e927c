"""The files that `gen` writes for a design with external memory."""

import re
from collections.abc import Mapping
from pathlib import Path

from bittrue.errors import InputError
from bittrue.rtlgen.emit.standalone import standalone_files
from bittrue.rtlgen.emit.streams import Bytes
from bittrue.rtlgen.external import abi, core, vivado
from bittrue.rtlgen.external.design import TOP, ExternalDesign
from bittrue.rtlgen.hdl import identifier

_CORE_ID = re.compile(r"\.CoreId\(32'h([0-9a-fA-F]{8})\)")
_HERE = Path(__file__).parent
# The files that are the same for every core, and where each comes from.
_COPIED = {
    "driver/bittrue.c": "driver/bittrue.c",
    "driver/bittrue.h": "driver/bittrue.h",
    "driver/bittrue_abi.h": "driver/bittrue_abi.h",
    "bittrue_litex.py": "packaging/bittrue_litex.py",
    "vivado/package_ip.tcl": "packaging/package_ip.tcl",
}


def folder_files(design: ExternalDesign, inputs: Bytes, expected: Bytes) -> dict[str, bytes]:
    """Return the core with its driver and packaging, and one model's image and test vectors."""
    image = _image_name(design)
    texts = standalone_files(
        design,
        inputs,
        expected,
        [image],
        image=image,
        bus_bytes=design.bus_bytes,
        latency=abi.REFERENCE_LATENCY,
        start=abi.Control.START.value,
        done=abi.Status.DONE.value,
        error_shift=abi.ERROR_SHIFT,
        table_at=4 * len(abi.Header._fields),
        **{f"{name}_at": 4 * n for n, name in enumerate(abi.Header._fields)},
    )
    texts[f"vivado/{vivado.WRAPPER}.v"] = vivado.wrapper(design.sources[f"{TOP}.sv"])
    return {
        **{name: text.encode() for name, text in texts.items()},
        **{name: (_HERE / source).read_bytes() for name, source in _COPIED.items()},
        **stored_files(design),
        "vectors/input.bin": inputs.tobytes(),
        "vectors/expected.bin": expected.tobytes(),
    }


def stored_files(design: ExternalDesign) -> dict[str, bytes]:
    """Return the core's description, against which other models compile, and this model's image."""
    return {core.FILE: design.compiled.core.to_json(), _image_name(design): design.compiled.image}


def check_core_id(folder: Path, described: core.Core, sources: Mapping[str, str]) -> None:
    """Refuse a folder whose core.json describes other hardware than its sources do."""
    ids = {found.lower() for text in sources.values() for found in _CORE_ID.findall(text)}
    if ids and f"{described.id:08x}" not in ids:
        raise InputError(
            f"{folder / core.FILE} describes core {described.id:08x}, "
            f"but the sources beside it are those of core {min(ids)}"
        )


def _image_name(design: ExternalDesign) -> str:
    return f"{identifier(design.compiled.program.graph.name)}.bin"
