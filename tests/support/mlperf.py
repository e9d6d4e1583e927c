"""The MLPerf Tiny recordings."""

import numpy as np

import bittrue

CONVOLUTIONS = {"kws": range(9), "resnet8": (0, 1, 2, 4, 5, 6, 8, 9, 10), "vww": range(27)}
CLASSIFIERS = {"kws": 11, "resnet8": 14, "vww": 29}


def recorded_layer(models, name, index):
    """One layer as a graph, with the input and the output that LiteRT recorded for it."""
    graph = bittrue.load(models / f"{name}.tflite", index)
    with np.load(models / f"{name}.npz") as recorded:
        return graph, *(recorded[f"tensor_{n}"] for n in (*graph.inputs, *graph.outputs))
