import copy

import pytest

from bittrue.isa import graph as gpu


@pytest.fixture
def wrong_weight(monkeypatch):
    """Given a test of a layer, spoils one weight of its channel 1 in the PTX."""

    def spoil(chosen=lambda layer: True):
        real = gpu.compile_layer

        def compile_layer(layer, isa, *rest, **options):
            if isa == "ptx" and len(getattr(layer, "weights", ())) > 1 and chosen(layer):
                layer = copy.copy(layer)
                layer.weights = layer.weights.copy()
                layer.weights[1].flat[0] = ~layer.weights[1].flat[0]
            return real(layer, isa, *rest, **options)

        monkeypatch.setattr(gpu, "compile_layer", compile_layer)

    return spoil


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BITTRUE_PROGRESS", "0")
