"""Launches kernels on the arrays of a running Python program, and changes those in place."""
