"""Import a .tflite model, as one of its three runtimes computes it."""

from bittrue.golden.importers.tflite.model import MATCHES, kept_operators, read_model

__all__ = ["MATCHES", "kept_operators", "read_model"]
