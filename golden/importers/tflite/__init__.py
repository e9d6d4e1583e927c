"""Reading .tflite models."""

from bittrue.golden.importers.tflite.model import MATCHES, read_model

__all__ = ["MATCHES", "read_model"]
