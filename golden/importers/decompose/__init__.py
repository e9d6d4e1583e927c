"""Decompose the operators that TFLite and ONNX share into the golden model's layers."""
