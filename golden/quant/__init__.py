"""Quantized arithmetic: rounding rules, scales, packing, and checks of values."""
