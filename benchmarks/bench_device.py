"""Models, random layers and a large linear layer on a real GPU."""

import os
import statistics
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path

import numpy as np
from figure import Figure

import bittrue
from bittrue.check import stimulus
from bittrue.isa.compile import compile_layer
from bittrue.listing.device.card import ISAS, Card

SIZE, FUZZED, LAUNCHES, ROUNDS = 4096, 3000, 10, 7


def measure() -> Iterator[Figure]:
    try:
        card = Card()
    except bittrue.ToolError as error:
        print(f"  not measured: {error}")
        return
    print(f"  on {card.name}")
    isas = ISAS if card.arch == "sm_90" else ("ptx",)
    yield from _linear(card, isas)
    folder = os.environ.get("BITTRUE_MODELS")
    models = sorted(Path(folder).glob("*.tflite")) if folder else []
    if not models:
        print("  models not measured: BITTRUE_MODELS names no folder of them")
    for model in models:
        for name, row in bittrue.simulate(model, isas, device=True).rows.items():
            if row.card:
                exact = row.compared if row.passed else 0
                yield Figure(f"{model.stem}, {name}, exact", exact, "outputs", at_least=1)
    report = bittrue.fuzz(isas, examples=FUZZED, device=True, progress=True)
    if not report:
        print(report)
    for name, passed in report.examples.items():
        exact = passed - sum(each.count for each in report.failures if each.backend == name)
        yield Figure(f"random models, {name}, exact", exact, "models", at_least=FUZZED)


def _linear(card: Card, isas: tuple[str, ...]) -> Iterator[Figure]:
    random = np.random.default_rng(0)
    x, weights = random.integers(-127, 128, (2, SIZE, SIZE), np.int8)
    requant = bittrue.Requant.from_scale(random.uniform(0.5e-4, 1.5e-4, SIZE))
    bias = random.integers(-5000, 5000, SIZE)
    layer = bittrue.Linear(x.shape, weights, requant, bias=bias, input_zero_point=-3)
    graph = bittrue.load(layer)
    expected = stimulus.golden_tensors(graph, x, 0)[graph.outputs[0]][0]
    rates = {}
    for isa in isas:
        program = compile_layer(layer, isa)
        buffers = {**program.constants, program.inputs[0]: x, program.output: ~expected}
        with card.load(program.device_code, program.launch).staged(buffers) as staged:
            rates[isa] = _tops(card, staged.start)
            wrong = np.count_nonzero(staged.finish()[program.output] != expected)
        yield Figure(f"{SIZE}-cubed linear with requantisation, {isa}", rates[isa], "TOPS")
        yield Figure("  wrong", wrong, "outputs", at_most=0)
    try:
        torch = import_module("torch")
    except ImportError:
        torch = None
    if torch is None or not torch.cuda.is_available():
        print("  torch._int_mm not measured: it needs a CUDA build of PyTorch")
        return
    a, b = torch.from_numpy(x).cuda(), torch.from_numpy(weights).cuda().t()
    theirs = _tops(card, lambda: torch._int_mm(a, b))
    yield Figure("torch._int_mm, with no requantisation", theirs, "TOPS")
    yield Figure("  our faster kernel beside it", max(rates.values()) / theirs, "times", 0.5)


def _tops(card: Card, start: Callable[[], object]) -> float:
    """Timed by events on the default stream, which PyTorch uses too. The first round warms up."""
    call, milliseconds = card.driver.call, []
    before, after = call("cuEventCreate", 0), call("cuEventCreate", 0)
    for _ in range(1 + ROUNDS):
        call("cuEventRecord", before, 0)
        for _ in range(LAUNCHES):
            start()
        call("cuEventRecord", after, 0)
        call("cuCtxSynchronize")
        milliseconds.append(call("cuEventElapsedTime", before, after) / LAUNCHES)
    for event in (before, after):
        call("cuEventDestroy", event)
    return 2 * SIZE**3 / statistics.median(milliseconds[1:]) / 1e9
