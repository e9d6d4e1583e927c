"""One sample of a whole model, from a fresh process to its verdict, and how that scales."""

import os
import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from figure import Figure, seconds

import bittrue
from bittrue.backends.table import BACKENDS
from bittrue.golden.graph import Graph, Node
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import CODES, Add
from bittrue.golden.ops.reductions import AveragePool

SMALL, LARGE = 1, 9  # residual blocks in a stage: ResNet-8 and ResNet-56


def measure() -> Iterator[Figure]:
    if folder := os.environ.get("BITTRUE_MODELS"):
        name, small = "resnet8", str(Path(folder, "resnet8.tflite").absolute())
    else:
        name, small = "resnet8's shapes (no BITTRUE_MODELS)", str(SMALL)
    large = str(LARGE)
    work = resnet(LARGE).macs / resnet(SMALL).macs
    for model in (small, large):
        _cost(model, "rtl,ptx")  # builds the simulator and the interpreter
    for backend in BACKENDS:
        time, memory = _cost(small, backend)
        yield Figure(f"{name}, {backend}", time, "s", at_most=5 if backend == "rtl" else 2)
        more_time, more_memory = _cost(large, backend)
        for what, ratio in (("time", more_time / time), ("memory", more_memory / memory)):
            yield Figure(f"  {what} for {work:.1f} times the MACs", ratio, "times", at_most=11)
    for label, model in ((name, small), ("ResNet-56", large)):
        yield Figure(f"{label}, all five, peak memory", _cost(model, "all")[1], "MB", at_most=1000)


def resnet(blocks: int) -> Graph:
    """The CIFAR-10 ResNet, with random weights and no softmax."""
    random = np.random.default_rng(0)
    shapes: dict[int, tuple[int, ...]] = {0: (1, 32, 32, 3)}
    nodes: list[Node] = []

    def append(layer: Layer, *inputs: int) -> int:
        nodes.append(Node(len(nodes), layer, inputs, len(shapes)))
        shapes[len(shapes)] = layer.output_shape
        return nodes[-1].output

    def conv(x: int, outputs: int, kernel: int = 3, stride: int = 1) -> int:
        weights = random.integers(-127, 128, (outputs, kernel, kernel, shapes[x][-1]))
        scales = random.uniform(0.008, 0.012, outputs) / np.sqrt(weights[0].size)
        requant, bias = bittrue.Requant.from_scale(scales), random.integers(-5000, 5000, outputs)
        return append(
            bittrue.Conv2d(shapes[x], weights, requant, bias=bias, stride=stride, padding="same"), x
        )

    x = conv(0, 16)
    for channels in (16, 32, 64):
        for _ in range(blocks):
            stride = channels // shapes[x][-1]
            y = conv(conv(x, channels, stride=stride), channels)
            skip = conv(x, channels, 1, stride) if stride > 1 else x
            terms, requant = [CODES << 19, CODES << 19], bittrue.Requant.from_scale(0.8 / 2**19)
            x = append(Add([shapes[y]] * 2, terms, requant), y, skip)
    x = conv(append(AveragePool(shapes[x], 8), x), 10, kernel=1)
    return Graph("resnet", shapes, tuple(nodes), (0,), (x,))


def _cost(model: str, backend: str) -> tuple[float, float]:
    """The seconds and the megabytes that a fresh process needs."""
    with tempfile.TemporaryDirectory() as folder:
        time = seconds(sys.executable, __file__, model, backend, folder)
        return time, float(Path(folder, "megabytes").read_text())


def _simulate(model: str, backend: str, folder: str) -> None:
    report = bittrue.simulate(resnet(int(model)) if model.isdigit() else model, backend, out=folder)
    if not report.passed:
        raise SystemExit(str(report))
    # Our peak plus the simulator's, as though both came at once.
    peaks = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    unit = 1 if sys.platform == "darwin" else 1024
    Path(folder, "megabytes").write_text(str(sum(peak.ru_maxrss for peak in peaks) * unit / 1e6))


if __name__ == "__main__":
    _simulate(*sys.argv[1:])
