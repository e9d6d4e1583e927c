"""Feeds `bittrue.run` damaged listings and launches. Each must give a report or an InputError.

For a long run, from tests/: python -m support.listing_fuzz ISA FIRST_SEED COUNT
"""

import faulthandler
import json
import random
import re
import sys
import traceback
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import bittrue
from support import silicon

SUFFIXES = {"ptx": ".ptx", "sass": ".sass", "rdna": ".s", "air": ".ll"}
MAX_STEPS, HANG_SECONDS = 20_000, 120
NUMBERS = [0, 1, -1, 3, 31, 33, 63, 64, 255, 256, 1025, 2**16, 2**31, 2**32, -(2**31), 2**63, 2**64]
JUNK = [*"{}[]()<>,;:.%@!-+|\"'\\*=# \n\0é²٣", "/*", "//", "0x", "1e999", "9" * 5000, "(" * 2000]
TOKEN = re.compile(r"\w+|[^\w\s]")
NUMBER = re.compile(r"0x[\da-f]+|\d+")


@cache
def originals(isa):
    """(text, launch, inputs) for the recordings, and for generated kernels."""
    found = [read(path) for path in sorted(silicon.ROOT.glob(f"*/*{SUFFIXES[isa]}"))]
    for target in ("linear", "int4", "depthwise"):
        with TemporaryDirectory() as folder:
            bittrue.generate(target, isa, folder)
            found.append(read(Path(folder, f"kernel{SUFFIXES[isa]}")))
    return found


def read(listing):
    launch = json.loads(listing.with_name("launch.json").read_text())
    with np.load(listing.with_name("inputs.npz")) as inputs:
        return listing.read_text(), launch | {"grid": [1, 1, 1]}, dict(inputs)


def damage_text(rng, text):
    lines = text.split("\n")
    code = [n for n, line in enumerate(lines) if re.search(r"[,:]|^\s*[.@A-Za-z]", line)] or [0]
    at, other = rng.choice(code), lines[rng.choice(code)]
    line = lines[at]

    def swap(pattern, choices):
        if not (spans := [found.span() for found in pattern.finditer(line)]) or not choices:
            return line
        start, end = rng.choice(spans)
        return f"{line[:start]}{rng.choice(choices)}{line[end:]}"

    if rng.random() < 0.03:
        return text[: rng.randrange(len(text) + 1)]
    lines[at] = rng.choice(
        [
            "",
            other,
            f"{line}\n{line}",
            swap(NUMBER, [*NUMBERS, *map(hex, NUMBERS)]),
            swap(NUMBER, range(40)),
            swap(NUMBER, range(40)),
            swap(TOKEN, TOKEN.findall(other)),
            swap(TOKEN, TOKEN.findall(line)),
            swap(TOKEN, JUNK),
            swap(TOKEN, [""]),
        ]
    )
    return "\n".join(lines)


def damage_launch(rng, launch, inputs):
    args, number, name = list(launch["args"]), rng.choice(NUMBERS), rng.choice(list(inputs))
    at = rng.randrange(len(args))
    scalar = {rng.choice(["i32", "u32", "i64", "u64", "f32", "f64"]): number}
    if rng.random() < 0.2:
        return launch, inputs | {name: inputs[name].ravel()[: rng.choice([0, 1, 7, 100])]}
    change = rng.choice(
        [
            {"args": args[:at] + args[at + 1 :]},
            {"args": [*args[:at], scalar, *args[at + 1 :]]},
            {"args": [*args[:at], rng.choice(args), *args[at + 1 :]]},
            {"block": [rng.choice([1, 7, 33, 1024, number]), rng.choice([1, 1, 3])]},
            {"grid": rng.choice([[2, 2, 2], 0, [1, 2**16], 2**31])},  # a huge valid one is no hang
            {"shared_bytes": number},
            {"sass": {rng.choice(["registers", "static_shared_bytes", "stack_bytes"]): number}},
            {rng.choice(list(launch)): rng.choice([None, "", [], {}, 1.5])},
        ]
    )
    return launch | change, inputs


def attempt(isa, seed):
    rng = random.Random(seed)
    text, launch, inputs = rng.choice(originals(isa))
    if rng.random() < 0.2:
        launch, inputs = damage_launch(rng, launch, inputs)
    else:
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            text = damage_text(rng, text)
    before = {name: array.tobytes() for name, array in inputs.items()}
    probes = rng.choice([{}, {}, {"stats": True}, {"trace": 0, "on_trace": str}])
    try:
        report = bittrue.run(text, launch, inputs, isa=isa, max_steps=MAX_STEPS, **probes)
    except bittrue.InputError:
        return "refused"
    str(report)
    assert before == {name: array.tobytes() for name, array in inputs.items()}
    return "finished" if report else "hazard"


def main(isa, first, count):
    """Prints each seed before trying it, so that the last line names a crash; then the totals."""
    faulthandler.enable()
    endings = Counter()
    for seed in range(first, first + count):
        print(seed, flush=True)
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            endings[attempt(isa, seed)] += 1
        except Exception:
            endings["traceback"] += 1
            print(f"{isa}, seed {seed}: {traceback.format_exc(-4)}", file=sys.stderr)
    faulthandler.cancel_dump_traceback_later()
    print(json.dumps(endings))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
