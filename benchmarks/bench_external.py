"""One core with external memory and 128 lanes on an ECP5 85k: twenty minutes, until cached."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from figure import Figure

import bittrue
from bittrue.golden.graph import Graph
from bittrue.golden.ops.elementwise import CODES, Add
from bittrue.golden.ops.reductions import MaxPool, Mean

LANES = 128
EXTERNAL = {"memory": "external"}


def resnet18() -> Graph:
    """ResNet-18 at 224 x 224, with seeded weights, as no cycle depends on their values."""
    random, layers = np.random.default_rng(18), {}
    shapes = {"image": (1, 224, 224, 3)}

    def add(layer, *reads):
        layers[name := f"t{len(layers)}"] = (layer, *reads)
        shapes[name] = layer.output_shape
        return name

    def conv(x, channels, size, stride=1, relu=True):
        weights = random.integers(-127, 128, (channels, size, size, shapes[x][-1]), np.int8)
        scales = random.uniform(0.012, 0.02, channels) / np.sqrt(weights[0].size)
        options = {"stride": stride, "padding": "same", "clamp": (0 if relu else -128, 127)}
        bias = random.integers(-2000, 2000, channels)
        requant = bittrue.Requant.from_scale(scales)
        return add(bittrue.Conv2d(shapes[x], weights, requant, bias=bias, **options), x)

    x = conv("image", 64, 7, 2)
    x = add(MaxPool(shapes[x], 3, stride=2, padding="same"), x)
    terms = np.stack([CODES.astype(np.int32) << 19] * 2)
    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = 1 if channels == shapes[x][-1] else 2
        y = conv(conv(x, channels, 3, stride), channels, 3, relu=False)
        x = x if stride == 1 else conv(x, channels, 1, stride, relu=False)
        requant = bittrue.Requant.from_scale(0.7 * 2**-19)
        x = add(Add([shapes[x], shapes[y]], terms, requant, clamp=(0, 127)), x, y)
    x = add(Mean(shapes[x], (1, 2), bittrue.Requant.from_scale(1 / 49)), x)
    weights = random.integers(-127, 128, (1000, 512), np.int8)
    x = add(bittrue.Linear(shapes[x], weights, bittrue.Requant.from_scale(0.0005)), x)
    return bittrue.build_graph(layers, ["image"], [x], "resnet18")


def simulated(model: Path | Graph, **how) -> int:
    report = bittrue.simulate(model, "rtl", **how)
    if not (report.passed and (cycles := report.backends["rtl"].cycles)):
        raise SystemExit(str(report))
    return cycles


def estimate_error(estimate: int, cycles: int) -> Figure:
    return Figure("  the estimate's error", abs(100 * estimate / cycles - 100), "%", at_most=5)


def measure() -> Iterator[Figure]:
    if not os.environ.get("BITTRUE_MODELS"):
        print("  skipped: BITTRUE_MODELS does not name a folder with public/mobilenet_v2.tflite")
        return
    folder = Path(os.environ["BITTRUE_MODELS"])
    for model in (folder / "kws.tflite", folder / "resnet8.tflite"):
        cycles = simulated(model, lanes=LANES, options=EXTERNAL)
        on_chip = bittrue.info(model, lanes=LANES).rtl.cycles
        yield Figure(f"{model.stem}, on a core of its own", cycles, "cycles")
        yield Figure("  over its cycles on chip", cycles / on_chip, "times", at_most=1.3)
        yield estimate_error(bittrue.info(model, lanes=LANES, options=EXTERNAL).rtl.cycles, cycles)

    mobilenet = folder / "public/mobilenet_v2.tflite"
    with tempfile.TemporaryDirectory() as core:
        bittrue.generate(mobilenet, "rtl", core, lanes=LANES, options=EXTERNAL)
        for name, model, most in (
            ("MobileNetV2", mobilenet, 4_500_000),
            ("ResNet-18, on the same core", resnet18(), 19_000_000),
        ):
            cycles = simulated(model, rtl=core)
            yield Figure(name, cycles, "cycles", at_most=most)
            yield estimate_error(bittrue.compile_image(model, core).cycles, cycles)
    built = bittrue.synthesize(mobilenet, "ecp5-85k", lanes=LANES, mhz=85)  # raises unless it fits
    yield Figure("That core's routed clock", built.fmax_mhz, "MHz", at_least=80)
    yield Figure("  LUT4s, with carry", built.lut, "")
    yield Figure("  DSPs", built.dsp, "")
    yield Figure("  block RAMs", built.bram, "")
