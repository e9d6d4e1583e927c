"""A 512-cubed fp16 Triton matmul under `bittrue exec`, against Triton's own interpreter."""

import os
from collections.abc import Iterator
from functools import partial

from figure import Figure
from stopwatch import best_in_turn, stopwatch

SIZE, SMALL = 512, 64
_ENVIRONMENT = os.environ | {"TRITON_DEFAULT_FP_FUSION": "1"}  # or Triton warns that it is unset


def measure() -> Iterator[Figure]:
    with stopwatch("matmul", environment=_ENVIRONMENT | {"TRITON_INTERPRET": "1"}) as theirs:
        theirs(SMALL)
        for arch in ("sm_80", "sm_90"):
            command = "bittrue", "exec", "--arch", arch, "matmul.py"
            with stopwatch(*command, environment=_ENVIRONMENT) as ours:
                ours(SMALL)  # Triton compiles the kernel
                first = ours(SIZE)
                slow, fast = best_in_turn([partial(theirs, SIZE), partial(ours, SIZE)])
            yield Figure("TRITON_INTERPRET=1", slow, "s")
            yield Figure(f"exec --arch {arch}, one core, AVX2", fast, "s")
            yield Figure("  faster by", slow / fast, "times", at_least=10)
            yield Figure(
                "  on the first launch, which decodes and optimises", slow / first, "times"
            )
