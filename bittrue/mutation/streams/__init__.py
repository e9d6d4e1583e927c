"""Faults in generated GPU kernels: injecting them, killing them, and proving some harmless."""
