"""Wraps a function body in an AIR module."""

import re

from bittrue.isa.air.syntax import DATA_LAYOUT
from bittrue.isa.launch import Buffer, Launch
from bittrue.sim.run import run

TRIPLE = "air64_v28-apple-macosx26.0.0"
FIRST_BODY_LINE = 4
GID = ("i32", "gid", "thread_position_in_grid")


def air_module(body, buffers=(("x", 1), ("y", 1)), builtins=(GID,), extra=""):
    """A kernel `k`. Buffers are (name, address space); builtins are (type, name, kind)."""
    parameters, nodes = [], []
    for binding, (name, space) in enumerate(buffers):
        access = "air.read" if space == 2 else "air.read_write"
        parameters.append(f"ptr addrspace({space}) %{name}")
        nodes.append(
            f'!"air.buffer", !"air.location_index", i32 {binding}, i32 1, !"{access}", '
            f'!"air.address_space", i32 {space}, !"air.arg_name", !"{name}"'
        )
    for kind, name, builtin in builtins:
        parameters.append(f"{kind} %{name}")
        nodes.append(f'!"air.{builtin}", !"air.arg_name", !"{name}"')
    return "\n".join(
        [
            f'target datalayout = "{DATA_LAYOUT}"',
            f'target triple = "{TRIPLE}"',
            f"define void @k({', '.join(parameters)}) {{",
            body.strip("\n"),
            "}",
            *declarations(body + extra),
            extra,
            "!air.kernel = !{!0}",
            "!air.version = !{!1}",
            f"!0 = !{{ptr @k, !{{}}, !{{{', '.join(f'!{n + 2}' for n in range(len(nodes)))}}}}}",
            "!1 = !{i32 2, i32 8, i32 0}",
            *(f"!{n + 2} = !{{i32 {n}, {node}}}" for n, node in enumerate(nodes)),
            "",
        ]
    )


def run_air(text, x, y, threads=1, blocks=1, **options):
    """What the kernel `k` leaves in y."""
    launch = Launch("k", (blocks, 1, 1), (threads, 1, 1), (Buffer("x"), Buffer("y")), **options)
    return run(text, "air", launch, {"x": x, "y": y}).buffers["y"]


def mutate(text, rng):
    pieces = re.findall(r'\s+|"[^"\n]*"|[-\w.%@!#]+|.', text)
    for _ in range(rng.choice([1, 1, 2, 3])):
        position = rng.randrange(len(pieces))
        alike = [piece for piece in pieces if piece[:1] == pieces[position][:1]]
        pieces[position] = rng.choice(["", "null", rng.choice(pieces), *rng.choices(alike, k=4)])
    return "".join(pieces)


def declarations(body):
    """One declaration for each intrinsic that the body calls."""
    found = {}
    calls = re.findall(r"call (?:fast )?(.+?) (@(?:air|llvm)\.[\w.]+)\((.*)\)", body)
    for result, name, operands in calls:
        types = re.findall(r"(?:^|, )(<[^>]*>|ptr addrspace\(\d\)|\w+) (?:<[^>]*>)?", operands)
        found.setdefault(name, f"declare {result} {name}({', '.join(types)})")
    return list(found.values())
