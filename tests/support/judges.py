"""The outside tools that decide whether a listing is real: the vendors' assemblers, and LLVM."""

import subprocess
from functools import cache
from importlib.metadata import files
from pathlib import Path
from tempfile import TemporaryDirectory

from bittrue.tb.verilator import conda

WHEELS = {
    "ptxas": "nvidia-cuda-nvcc",
    "nvdisasm": "nvidia-cuda-nvdisasm",
    "cuobjdump": "nvidia-cuda-cuobjdump",
}


class RejectedError(Exception):
    """A judge failed or warned."""


@cache
def tool(name):
    """The path of ptxas, nvdisasm, cuobjdump, or one of LLVM's tools such as llvm-mc."""
    if name in WHEELS:
        return next(Path(file.locate()) for file in files(WHEELS[name]) if file.name == name)
    return conda.install(["llvm-tools 22.*"]) / "bin" / name


def run_tool(name, *args):
    """The tool's standard output."""
    done = subprocess.run(
        [tool(name), *args],
        capture_output=True,
        text=True,
        env={"PATH": str(tool(name).parent)},  # cuobjdump runs the nvdisasm beside it
    )
    if done.returncode or done.stderr:
        raise RejectedError(f"{name}: {done.stderr or done.stdout}")
    return done.stdout


def assemble_ptx(text, arch="sm_90"):
    """The cubin that ptxas makes."""
    return _assemble(text, "ptxas", f"-arch={arch}")


def assemble_rdna(text, arch, *options):
    """The object file that llvm-mc makes."""
    target = "-triple=amdgcn-amd-amdhsa", f"-mcpu={arch}"
    return _assemble(text, "llvm-mc", *target, *options, "-filetype=obj")


def verify_air(text):
    from llvmlite import binding

    try:
        binding.parse_assembly(text, binding.create_context()).verify()
    except RuntimeError as error:
        raise RejectedError(f"LLVM: {error}") from error


def _assemble(text, name, *options):
    with TemporaryDirectory() as folder:
        source, output = Path(folder, "listing"), Path(folder, "binary")
        source.write_text(text)
        run_tool(name, *options, source, "-o", output)
        return output.read_bytes()
