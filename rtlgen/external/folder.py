"""The files that `gen` writes for a design with external memory."""

from bittrue.rtlgen.emit.streams import Bytes
from bittrue.rtlgen.external import core
from bittrue.rtlgen.external.design import ExternalDesign
from bittrue.rtlgen.hdl import identifier


def folder_files(design: ExternalDesign, inputs: Bytes, expected: Bytes) -> dict[str, bytes]:
    """Return the core's sources and record, one model's image, and that model's test vectors."""
    compiled = design.compiled
    return {
        **{name: text.encode() for name, text in design.files.items()},
        core.FILE: compiled.core.to_json(),
        f"{identifier(compiled.program.graph.name)}.bin": compiled.image,
        "vectors/input.bin": inputs.tobytes(),
        "vectors/expected.bin": expected.tobytes(),
    }
