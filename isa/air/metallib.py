"""Take one kernel's module out of a .metallib, as LLVM text.

Apple does not document the container. It is a header, a list of functions, each a group of tagged
values, and one bitcode module for each function. All integers are little-endian.
"""

import hashlib
import struct
import subprocess
import sys

from bittrue.errors import InputError

# The magic, the file's size, and the offsets of the function list and of the modules.
_HEADER = struct.Struct("<4s12xQQ40xQ8x")
_TIMEOUT = 30  # seconds
# LLVM trusts bitcode, and can abort on it or ask for all memory, so it reads it in another process.
_DISASSEMBLE = """
import resource, sys
from llvmlite import binding as llvm
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_AS)[1] < 0:
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
try:
    sys.stdout.buffer.write(str(llvm.parse_bitcode(sys.stdin.buffer.read())).encode())
except RuntimeError as error:
    sys.exit(str(error))
"""


def kernel_text(data: bytes, kernel: str) -> str:
    try:
        bitcode = _bitcode(data, kernel)
    except (struct.error, KeyError, OverflowError):
        raise InputError("the .metallib is damaged: its function list cannot be read") from None
    failure = f"LLVM cannot read the bitcode of '{kernel}'"
    command = [sys.executable, "-P", "-c", _DISASSEMBLE]
    try:
        done = subprocess.run(
            command, input=bitcode, capture_output=True, timeout=_TIMEOUT, check=False
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{failure} within {_TIMEOUT} seconds") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().splitlines() or ["it crashed"]
        raise InputError(f"{failure}: {complaint[-1]}")
    return done.stdout.decode()


def _bitcode(data: bytes, kernel: str) -> bytes:
    if len(data) < _HEADER.size or not data.startswith(b"MTLB"):
        raise InputError("this is not a .metallib: it has no MTLB header")
    _, size, position, modules = _HEADER.unpack_from(data)
    if size > len(data):
        raise InputError(f"the .metallib is cut short: it has {len(data)} of its {size} bytes")
    (count,) = struct.unpack_from("<I", data, position)
    position += 4
    functions = {}
    for _ in range(count):
        tags, position = _group(data, position)
        functions[tags[b"NAME"].rstrip(b"\0").decode(errors="replace")] = tags
    if kernel not in functions:
        listed = ", ".join(functions) or "none"
        raise InputError(f"the .metallib has no kernel named '{kernel}' (it has {listed})")
    tags = functions[kernel]
    (offset,), (length,) = struct.unpack("<16xQ", tags[b"OFFT"]), struct.unpack("<Q", tags[b"MDSZ"])
    bitcode = data[modules + offset :][:length]
    if hashlib.sha256(bitcode).digest() != tags[b"HASH"]:
        raise InputError(f"the .metallib is damaged: '{kernel}' does not match its checksum")
    return bitcode


def _group(data: bytes, position: int) -> tuple[dict[bytes, bytes], int]:
    """One function's tags, and where they end."""
    tags = {}
    position += 4  # the group's size
    while not data.startswith(b"ENDT", position):
        tag, length = struct.unpack_from("<4sH", data, position)
        position += 6 + length
        tags[tag] = data[position - length : position]
    return tags, position + 4
